"""A person's rights over their data: to be given all of it, and to have it erased.

Both reach exactly one person, who may have been removed already.
"""

from msgspec import Struct

from irisd.access.events import Event, EventKind
from irisd.access.people import Consent
from irisd.admin.base import Context, Operation
from irisd.admin.history import ids_in_log, log_pages
from irisd.admin.people import Member, as_member
from irisd.admin.transfer import Caller
from irisd.errors import BadInput
from irisd.store.log import LogQuery
from irisd.store.reader import StoreReader
from irisd.store.records import Tombstone, WholeEye


class Subject(Struct, frozen=True):
    id: str
    name: str


class FindSubject(Operation[Subject]):
    """By name, id or member id. A name that two people have had is refused."""

    name: str

    def run(self, context: Context) -> Subject:
        return _subject(context, self.name)


class ErasePerson(Operation[int]):
    """Removes a person, if still listed, and takes them out of the log. Counts their events."""

    name: str  # or better an id, which cannot have passed to someone else since it was confirmed

    def run(self, context: Context) -> int:
        store, person_id = context.store, _subject(context, self.name).id
        events = store.count_events(person_id)
        tombstone = Tombstone(person_id, erased=True)
        with context.banning(tombstone), store.transaction():
            context.remove(person_id)
            store.bury(tombstone)
            context.log(EventKind.ERASED)
        return events


class Holdings(Struct, frozen=True):
    person: Member | None
    consent: Consent | None
    eyes: list[WholeEye]


class Disclosure(Struct, frozen=True):
    """All that is held on someone. Its JSON is the public form."""

    ids: list[str]
    person: Member | None
    consent: Consent | None
    events: list[Event]
    eyes: list[WholeEye]


class ReadHoldings(Operation[Holdings]):
    person_id: str

    def run(self, context: Context) -> Holdings:
        store = context.store
        person = store.person(self.person_id)
        if person is None:
            return Holdings(None, None, [])
        eyes = store.enrollments(person.id)
        wholes = [whole for eye in eyes if (whole := store.whole_eye(eye.id))]
        return Holdings(as_member(person, [eye.side for eye in eyes]), person.consent, wholes)


def disclosure(door: Caller, subject: Subject) -> Disclosure:
    held = door.call(ReadHoldings(subject.id))
    events = [event for page in log_pages(door, LogQuery((subject.id,))) for event in page]
    return Disclosure([subject.id], held.person, held.consent, events, held.eyes)


def _subject(context: Context, name: str) -> Subject:
    store, ids = context.store, ids_in_log(context, name)
    if len(ids) > 1:
        choices = "; ".join(f"{id_} ({_tell_apart(store, id_)})" for id_ in ids)
        raise BadInput(f"'{name}' could be {len(ids)} people, so give one of their ids: {choices}")
    person = store.person(ids[0])
    return Subject(ids[0], person.name if person else store.logged_name(ids[0]) or name)


def _tell_apart(store: StoreReader, person_id: str) -> str:
    if person := store.person(person_id):
        return f"listed now, as member {person.member_id}" if person.member_id else "listed now"
    last = store.events(LogQuery((person_id,), limit=1, newest=True))
    return f"removed, last logged on {last[0].time:%Y-%m-%d}" if last else "removed"
