"""Taking in another door's people. The result does not depend on order or repetition.

`take_person`, `take_eye` and `take_removal` are the rules, one record at a time, at a cost that
does not grow with the store. A site's sync calls them as records arrive. A merge of a bundle
calls them too, once it has set aside whoever clashes with someone here.
"""

from collections.abc import Callable, Container, Iterator
from datetime import datetime
from typing import Literal, Protocol

from msgspec import UNSET, Struct, UnsetType, structs

from irisd.access.edits import check_history, merged
from irisd.access.events import EventKind
from irisd.access.people import Person, name_key
from irisd.admin.bans import Ban
from irisd.admin.base import Context, Operation
from irisd.admin.people import card_holders, is_retired, save_change
from irisd.admin.transfer import Caller, Stage, staging
from irisd.errors import Refused
from irisd.store.log import LogQuery
from irisd.store.reader import StoreReader
from irisd.store.records import Batch, Eye, Setting, Table, Tombstone, WholeEye
from irisd.store.staging import Staging

ELSEWHERE = "at another door"
_MERGED_BEFORE = Setting("merged", bool, False)
# For each newcomer whom a merge set aside, the id of the person here with whom they clashed.
# The key is not the bare id, so that the record outlives either of them.
_CLASHES: Table[str] = Table("clashes", str)
_CLASH_KEY = "with/{}"
_PAGE_TEXTURE_BYTES = 4_000_000  # about a hundred eyes; a page is copied several times on its way
_PAGE_PEOPLE = 2000


def take_person(context: Context, theirs: Person, where: str = ELSEWHERE) -> Person | None:
    """Merges one record. Gives the person as they now are, or None if they were removed."""
    if context.store.is_removed(theirs.id):
        return None
    check_history(theirs)
    ours = context.store.person(theirs.id)
    person = merged(ours, theirs) if ours else theirs
    save_change(context, ours, person, where)
    return person


def take_eye(context: Context, whole: WholeEye, where: str = ELSEWHERE) -> bool:
    """Adds an eye of someone who is here, or mends a damaged copy. False if it is not wanted."""
    store, eye = context.store, whole.eye
    person = store.person(eye.person)
    if person is None or whole.damaged or not _is_wanted(store, eye, person):
        return False
    with store.transaction():
        for older in _format_1_rivals(store, eye):
            store.remove_eye(older.id)
        store.add_eye(structs.replace(whole, mask=None))  # masks are each door's own
        context.changed_people.add(person.id)
        context.log(EventKind.ENROLLED, person, eye=eye.side, detail=where)
    return True


def take_removal(context: Context, tombstone: Tombstone, where: str = ELSEWHERE) -> bool:
    """Removes or erases someone. False if they were not here."""
    store = context.store
    known = store.tombstone(tombstone.id)
    if known and known.joined(tombstone) == known:
        return False
    person = store.person(tombstone.id)
    with store.transaction():
        if person:
            context.log(EventKind.REMOVED, person, detail=where)
        store.bury(tombstone)  # after the event, so that an erasure takes the name out of it too
        context.changed_people.add(tombstone.id)
    if tombstone.erased:
        context.events[:] = [event for event in context.events if event.person != tombstone.id]
    return person is not None


def take_ban(context: Context, ban: Ban) -> None:
    """Saves an order that the store once refused. It lists nobody whom a restore has dropped."""
    where = ", ".join(filter(None, [ban.where, "saved late"]))
    if ban.tombstone:
        is_own_erasure = ban.tombstone.erased and not ban.where
        with context.store.transaction():
            if is_own_erasure and not context.store.is_erased(ban.person_id):
                context.log(EventKind.ERASED, detail=where)
            take_removal(context, ban.tombstone, where)
    elif ban.person and context.store.person(ban.person.id):
        take_person(context, ban.person, where)


def wants_eye(store: StoreReader, eye: Eye) -> bool:
    """Whether this door lacks a sound copy of an eye, and would keep one."""
    return _is_wanted(store, eye, store.person(eye.person))


def has_exchanged(store: StoreReader) -> bool:
    """Whether this door has ever written or merged a bundle."""
    bundled = LogQuery(kinds=(EventKind.BUNDLED,), limit=1)
    return store.get(_MERGED_BEFORE) or bool(store.events(bundled))


def _is_wanted(store: StoreReader, eye: Eye, person: Person | None) -> bool:
    if person is None:
        return not store.is_removed(eye.person)
    if is_retired(eye, person):
        return False
    if own := store.eye(eye.id):
        return own.person == eye.person and store.is_damaged(eye.id)
    return not _is_outdated(store, eye)


def _format_1_rivals(store: StoreReader, eye: Eye) -> list[Eye]:
    """Format 1 did not record which eye an enrolment replaced: the higher version stays."""
    if not eye.version:
        return []
    same_side = (own for own in store.enrollments(eye.person) if own.side == eye.side)
    return [own for own in same_side if own.id != eye.id and own.version not in (0, eye.version)]


def _is_outdated(store: StoreReader, eye: Eye) -> bool:
    return any(own.version > eye.version for own in _format_1_rivals(store, eye))


class Conflict(Struct, frozen=True, omit_defaults=True):
    name: str  # as the bundle has it
    shares: Literal["name", "member_id", "eye", "leaver"]  # the last: perhaps someone removed here
    other: str  # the person at this door


class Merged(Struct):
    added: int = 0
    changed: int = 0
    removed: int = 0
    eyes: int = 0
    conflicts: list[Conflict] = []
    unknown_schedules: list[str] = []  # their people are refused here until they are defined
    shared_cards: list[int] = []
    # People with two enrolments of one side from format 1, of which only the later is kept.
    replaced_eyes: list[str] | UnsetType = UNSET
    # People here who clashed with someone who has since been removed at the other door.
    possible_leavers: list[str] | UnsetType = UNSET


class WantedEyes(Operation[list[str]]):
    """The ids of those that this door would take."""

    eyes: list[Eye]

    def run(self, context: Context) -> list[str]:
        # An eye of format 1 that has been outdated is staged too, so that the merge can say so.
        store = context.store
        return [
            eye.id
            for eye in self.eyes
            if wants_eye(store, eye) or (_format_1_rivals(store, eye) and not store.eye(eye.id))
        ]


class Merge(Operation[Merged]):
    """Merges a staged bundle: all of it, or none."""

    token: str
    twins: dict[str, str]  # a staged eye's id: the id of an eye here that matches it
    checked_up_to: int | None  # the serial of the last eye here, when twins were looked for
    readmit: tuple[str, ...] = ()  # names or ids of newcomers to add though they may be leavers

    def run(self, context: Context) -> Merged:
        context.require_manager()
        store = context.store
        if self.checked_up_to is not None and store.last_serial() > self.checked_up_to:
            raise Refused("someone enrolled during the merge; nothing was changed: try again")
        with Staging(store.state_dir, self.token) as staged:
            plan = _MergePlan(store, staged)
            plan.set_aside_twins(self.twins)
            plan.set_aside_leavers({name_key(typed) for typed in self.readmit})
            plan.set_aside_namesakes()
            plan.set_aside_second_records()
            with store.transaction():
                return plan.carry_out(context)


class _MergePlan:
    """Whom of a bundle to take in."""

    def __init__(self, store: StoreReader, staged: Staging) -> None:
        self.store, self.staged, self.result = store, staged, Merged()
        self.removals = {stone.id: stone for stone in staged.tombstone_records()}
        self.removed_here = store.tombstones()
        self.gone = self.removed_here | self.removals.keys()
        self.ours = {person.id: person for person in store.people() if person.id not in self.gone}
        self.theirs = {p.id: p for p in staged.people() if p.id not in self.gone}
        self.eyes = staged.enrollments()
        self.known_clashes = store.records(_CLASHES)
        self.clashes: dict[str, str] = {}

    def set_aside_twins(self, twins: dict[str, str]) -> None:
        """An eye that is someone else's here stays out, and so does a newcomer who has one."""
        refused = set()
        for eye in self.eyes:
            twin = self.store.eye(twins[eye.id]) if eye.id in twins else None
            if twin is None or twin.person == eye.person or twin.person not in self.ours:
                continue
            owner = self._afterwards(twin.person)
            if eye.person in self.theirs and not is_retired(twin, owner):
                refused.add(eye.id)
                self._clash(self.theirs[eye.person], "eye", self.ours[twin.person])
        self.eyes = [eye for eye in self.eyes if eye.id not in refused]

    def set_aside_leavers(self, readmit: Container[str]) -> None:
        """Someone enrolled separately at two doors has two ids, and a removal names only one."""
        newcomers = [person for person in self.theirs.values() if person.id not in self.ours]
        leavers = self._leavers_by_name() if newcomers else {}
        for person in newcomers:
            clashed = self.known_clashes.get(_CLASH_KEY.format(person.id)) in self.gone
            # Someone who rejoins enrols after the removal, at a door that has heard of it.
            rejoined = person.consent.time if person.consent else None
            namesake = any(
                id_ not in self.removals or (rejoined is not None and rejoined < removed)
                for id_, removed in leavers.get(name_key(person.name), [])
            )
            if (clashed or namesake) and not (
                person.id in readmit or name_key(person.name) in readmit
            ):
                self.result.conflicts.append(Conflict(person.name, "leaver", "someone removed"))
                del self.theirs[person.id]

    def set_aside_namesakes(self) -> None:
        """Unless member ids tell namesakes apart, a newcomer stays out, and a rename waits."""
        while clashes := self._name_clashes():  # a rename that waits may clash in turn
            for person, other in clashes:
                self._clash(person, "name", other)
                if ours := self.ours.get(person.id):
                    self.theirs[person.id] = _with_name_of(ours, self.theirs[person.id])

    def set_aside_second_records(self) -> None:
        """A member who is listed here under another name would escape their bans and limits."""
        members = {p.member_id: p for p in self.ours.values() if p.id not in self.theirs}
        for person in [p for p in self.theirs.values() if p.member_id and p.id not in self.ours]:
            if other := members.get(person.member_id):
                self._clash(person, "member_id", other)

    def carry_out(self, context: Context) -> Merged:
        store, result = context.store, self.result
        for theirs in self.theirs.values():
            before = self.ours.get(theirs.id)
            if before != theirs:
                after = take_person(context, theirs)
                result.added += before is None
                result.changed += before is not None and before != after
        replaced = []
        for eye in self.eyes:
            if eye.person in self.theirs:
                if _format_1_rivals(store, eye):
                    replaced.append(self.theirs[eye.person].name)
                whole = self.staged.whole_eye(eye.id)
                result.eyes += whole is not None and take_eye(context, whole)
        for tombstone in self.removals.values():
            result.removed += take_removal(context, tombstone)
        for key, other in self.clashes.items() - self.known_clashes.items():
            store.put(_CLASHES, key, other)
        if not store.get(_MERGED_BEFORE):
            store.set(_MERGED_BEFORE, True)
        result.replaced_eyes = replaced or UNSET
        self._add_warnings()
        return result

    def _afterwards(self, person_id: str) -> Person:
        ours, theirs = self.ours.get(person_id), self.theirs.get(person_id)
        return merged(ours, theirs) if ours and theirs else ours or self.theirs[person_id]

    def _clash(
        self, person: Person, shares: Literal["name", "member_id", "eye"], other: Person
    ) -> None:
        self.result.conflicts.append(Conflict(person.name, shares, other.name))
        if person.id not in self.ours:
            self.clashes[_CLASH_KEY.format(person.id)] = other.id
            del self.theirs[person.id]

    def _name_clashes(self) -> list[tuple[Person, Person]]:
        """Each who would newly take the name of someone here, with that someone."""
        by_name: dict[str, list[Person]] = {}
        for person in map(self._afterwards, self.ours | self.theirs):
            by_name.setdefault(name_key(person.name), []).append(person)
        clashes = []
        for key, namesakes in by_name.items():
            for person in namesakes if len(namesakes) > 1 else ():
                before = self.ours.get(person.id)
                if before is None or name_key(before.name) != key:
                    # Namesakes who are both in the bundle were let stand at that door.
                    rivals = (p for p in namesakes if p is not person and not self._sent_as(p, key))
                    if other := next(filter(person.may_be, rivals), None):
                        clashes.append((person, other))
        return clashes

    def _sent_as(self, person: Person, key: str) -> bool:
        return person.id in self.theirs and name_key(self.theirs[person.id].name) == key

    def _leavers_by_name(self) -> dict[str, list[tuple[str, datetime]]]:
        """The id and time of each removal that the log still has a name for."""
        leavers: dict[str, list[tuple[str, datetime]]] = {}
        query = LogQuery(kinds=(EventKind.REMOVED,))
        while page := self.store.events(query):
            for event in page:
                if event.name and event.person in self.removed_here:
                    removal = event.person or "", event.time
                    leavers.setdefault(name_key(event.name), []).append(removal)
            query = structs.replace(query, after=page[-1].seq)
        return leavers

    def _add_warnings(self) -> None:
        result, calendar, people = self.result, self.store.calendar(), self.store.people()
        schedules = {name for person in people if person.schedule for name in person.schedules}
        result.unknown_schedules = sorted(n for n in schedules if not calendar.spelling(n))
        result.shared_cards = [card for card, held in card_holders(people).items() if len(held) > 1]
        news = self.removals.keys() - self.removed_here
        others = (self.known_clashes.get(_CLASH_KEY.format(id_), "") for id_ in news)
        result.possible_leavers = [
            self.ours[id_].name for id_ in others if id_ in self.ours
        ] or UNSET


def _with_name_of(ours: Person, theirs: Person) -> Person:
    history = {field: edits for field, edits in theirs.history.items() if field != "name"}
    if "name" in ours.history:
        history["name"] = ours.history["name"]
    return structs.replace(theirs, name=ours.name, history=history)


class TwinFinder(Protocol):
    """The matcher, as a merge needs it: see `gallery.StoredGallery`."""

    last_serial: int

    def catch_up(self, leave_out: Container[str] = ()) -> None: ...

    def twins_of(self, eyes: list[WholeEye]) -> dict[str, str]: ...


def merge_bundle(
    door: Caller,
    make_finder: Callable[[], TwinFinder],
    batches: Iterator[Batch],
    readmit: tuple[str, ...] = (),
) -> Merged:
    """Stages a bundle a page at a time, looking for twins meanwhile, and then merges it."""
    head = next(batches, Batch())
    twins: dict[str, str] = {}
    finder = None  # it is slow to load, and most merges bring no new eye
    with staging(door) as token:
        door.call(Stage(token, Batch(removed=head.removed)))
        for page in _pages(batches):
            wanted = set(door.call(WantedEyes([whole.eye for whole in page.eyes])))
            eyes = [whole for whole in page.eyes if whole.eye.id in wanted]
            if eyes:
                if finder is None:
                    finder = make_finder()
                    finder.catch_up(leave_out={tombstone.id for tombstone in head.removed})
                twins |= finder.twins_of(eyes)
            door.call(Stage(token, Batch(people=page.people, eyes=eyes)))
        checked_up_to = finder.last_serial if finder else None
        del finder  # the merge needs its memory
        return door.call(Merge(token, twins, checked_up_to, readmit))


def _pages(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Joins small batches, since the search for twins costs less for many eyes at once."""
    page, size = Batch(), 0
    for batch in batches:
        page.people.extend(batch.people)
        page.eyes.extend(batch.eyes)
        size += sum(len(whole.textures or b"") for whole in batch.eyes)
        if size > _PAGE_TEXTURE_BYTES or len(page.people) > _PAGE_PEOPLE:
            yield page
            page, size = Batch(), 0
    yield page


def bundle_batches(head: Batch, people: Iterator[Batch]) -> Iterator[Batch]:
    """What a bundle carries: people, their sound eyes without masks, and removals."""
    yield Batch(head.taken, removed=head.removed)
    for batch in people:
        eyes = [structs.replace(whole, mask=None) for whole in batch.eyes if not whole.damaged]
        yield Batch(people=batch.people, eyes=eyes)
