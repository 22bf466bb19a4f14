"""Keeps the door's access list and the worker's gallery in step with the store.

Eyes go to the worker a page at a time, and the next only when the last has gone. So a large
gallery is never all in this process's memory, and a slow worker holds up no other work of the
store's thread, such as a ban.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import islice

from msgspec import structs

from irisd.access.decision import AccessList, Owner
from irisd.access.people import Person
from irisd.admin.bans import HeldBans
from irisd.admin.people import is_retired
from irisd.daemon import messages
from irisd.store.store import Store

EYES_A_MESSAGE = 25  # about 1.5 MB
REBUILDS_AT_ONCE = 8  # enough to keep the worker busy
FEW_PEOPLE = 250  # beyond this it is quicker to read everyone
PEOPLE_A_READ = 500

# Sends to one life of the worker. The future ends when the message has gone, or the worker has.
SendToWorker = Callable[[messages.ToWorker], Future[None]]


class GallerySync:
    """Runs in the store's thread. A method that raises Fault can simply be called again.

    `on_room` is called from another thread, when `send_more` has room to go on.
    """

    def __init__(self, store: Store, on_room: Callable[[], object]) -> None:
        self._store, self._on_room = store, on_room
        self._to_worker: SendToWorker | None = None
        self._last_page: Future[None] | None = None
        self._loaded: messages.Loaded | None = None  # to follow the first whole gallery
        self._eyes_of: dict[str, tuple[str, ...]] = {}  # by person
        # The ids of eyes. A dict serves as a set that keeps its order.
        self._unsent: dict[str, None] = {}
        self._sent: set[str] = set()  # to this worker
        self._outdated: dict[str, None] = {}  # the worker is waiting for their textures
        self._rebuilding: set[str] = set()  # it has those, and owes their templates
        self._unusable: set[str] = set()
        # The ids of people.
        self._exempt: set[str] = set()
        self._exempt_sent: set[str] = set()
        self.access = AccessList()

    @property
    def problem(self) -> str | None:
        """Names nobody, since faults are logged and published."""
        if count := sum(eye in self.access.owners for eye in self._unusable):
            return f"{count} of the enrolled eyes cannot be read: `irisd log` names them"
        return None

    @property
    def is_rebuilding(self) -> bool:
        return bool(self._outdated or self._rebuilding)

    # The access list.

    def read_access_list(self, bans: HeldBans, changed: list[str] | None = None) -> None:
        """Reads the settings again, and the people named or else everyone, with the bans.

        The relay's loop is reading the last list meanwhile, so that one is never altered.
        """
        store, old = self._store, self.access
        people: Iterator[Person]
        if changed is None or len(changed) > FEW_PEOPLE or not old.known:
            changed, people, eyes = list(self._eyes_of), self._everyone(), store.enrollments()
        else:
            people = filter(None, map(store.person, changed))
            eyes = [eye for id_ in changed for eye in store.enrollments(id_)]
        fresh, banned = [], {}
        for person in bans.applied_to_all(people):
            fresh.append(_for_deciding(person))
            if person.id in bans:
                banned[person.id] = person
        calendar = store.calendar()
        calendar.zone_info()  # read from the disk now, and not by the relay's loop
        new = AccessList(
            old.people.copy(), old.owners.copy(), calendar, store.lockdown(), True, old.cards.copy()
        )
        former_eyes = [eye for id_ in changed for eye in self._unlist(new, id_)]
        for person in fresh:
            self._list(new, person)
        for eye in eyes:
            if eye.person in bans and (
                eye.person not in banned or is_retired(eye, banned[eye.person])
            ):
                continue
            new.owners[eye.id] = Owner(eye.person, eye.side)
            self._eyes_of[eye.person] = (*self._eyes_of.get(eye.person, ()), eye.id)
            # An unusable eye may have been mended from another door's copy.
            if eye.id not in self._sent or eye.id in self._unusable:
                self._unsent[eye.id] = None
        self.access = new
        self._drop([eye for eye in former_eyes if eye not in new.owners])

    def forget_access_list(self) -> None:
        """The store cannot be read. A lockdown that it held is remembered.

        Eyes that were being rebuilt are sent afresh once it can, and the worker asks again.
        """
        self.access = AccessList(calendar=self.access.calendar, lockdown=self.access.lockdown)
        self._drop([*self._outdated, *self._rebuilding])

    def _everyone(self) -> Iterator[Person]:
        after = ""
        while page := self._store.people_after(after, PEOPLE_A_READ):
            yield from page
            after = page[-1].id

    def _unlist(self, access: AccessList, person_id: str) -> tuple[str, ...]:
        """Returns the eyes that they had."""
        self._exempt.discard(person_id)
        person = access.people.pop(person_id, None)
        if person and person.card is not None:
            others = tuple(id_ for id_ in access.cards.pop(person.card) if id_ != person_id)
            if others:
                access.cards[person.card] = others
        eyes = self._eyes_of.pop(person_id, ())
        for eye in eyes:
            access.owners.pop(eye, None)
        return eyes

    def _list(self, access: AccessList, person: Person) -> None:
        access.people[person.id] = person
        self._eyes_of[person.id] = ()
        if person.card is not None:
            access.cards[person.card] = (*access.cards.get(person.card, ()), person.id)
        if person.liveness_exempt:
            self._exempt.add(person.id)

    # The gallery.

    def attach(self, to_worker: SendToWorker, loaded: messages.Loaded) -> None:
        """A new worker, which has nothing yet."""
        self._to_worker, self._loaded, self._last_page = to_worker, loaded, None
        self._sent, self._exempt_sent, self._outdated, self._rebuilding = set(), set(), {}, set()
        self.resend_all()

    def resend_all(self) -> None:
        self._drop(list(self._sent))
        self._unsent = dict.fromkeys(self.access.owners)
        self._unusable.clear()

    def send_more(self) -> list[str]:
        """Sends what there is room for. Returns the eyes that turned out to be damaged."""
        damaged = []
        if self.access.known:
            if self._exempt != self._exempt_sent:
                self._exempt_sent = set(self._exempt)
                self._send(messages.Exempt(sorted(self._exempt)))
            if self._unsent and (self._last_page is None or self._last_page.done()):
                damaged = self._send_page()
            self._send_textures()
        if self._loaded and not (self._unsent and self.access.known):
            self._send(self._loaded)
            self._loaded = None
        return damaged

    def note_outdated(self, eye_ids: list[str]) -> None:
        """The worker needs their textures, to make their templates again."""
        self._outdated |= dict.fromkeys(eye for eye in eye_ids if eye in self._sent)
        if not self.access.known:
            self.forget_access_list()

    def send_rebuilt(self, eye_id: str, template: bytes) -> None:
        if eye_id in self._rebuilding:
            self._rebuilding.remove(eye_id)
            person = self.access.owners[eye_id].person
            self._send(messages.PutEyes([messages.GalleryEye(eye_id, person, template, None)]))

    def mark_unusable(self, eye_id: str) -> None:
        self._rebuilding.discard(eye_id)
        self._unusable.add(eye_id)

    def _send_page(self) -> list[str]:
        page = set(islice(self._unsent, EYES_A_MESSAGE))
        people = {owner.person for eye in page if (owner := self.access.owners.get(eye))}
        stored = [eye for eye in self._store.eyes(people) if eye.id in page]
        whole = [
            messages.GalleryEye(eye.id, eye.person, eye.template, eye.mask)
            for eye in stored
            if eye.template is not None
        ]
        for eye_id in page:
            del self._unsent[eye_id]
        self._sent.update(eye.id for eye in stored)
        self._unusable.difference_update(eye.id for eye in whole)
        if self._to_worker:
            self._last_page = self._to_worker(messages.PutEyes(whole))
            self._last_page.add_done_callback(lambda _: self._on_room())
        return [eye.id for eye in stored if eye.template is None]

    def _send_textures(self) -> None:
        for eye_id in list(islice(self._outdated, REBUILDS_AT_ONCE - len(self._rebuilding))):
            whole = self._store.whole_eye(eye_id)
            del self._outdated[eye_id]
            self._rebuilding.add(eye_id)
            # The worker waits for every answer, and calls an empty one unusable.
            self._send(messages.Rebuild(eye_id, (whole and whole.textures) or b""))

    def _drop(self, eye_ids: list[str]) -> None:
        if held := [eye for eye in eye_ids if eye in self._sent]:
            self._send(messages.DropEyes(held))
        for eye in eye_ids:
            self._sent.discard(eye)
            self._rebuilding.discard(eye)
            self._unsent.pop(eye, None)
            self._outdated.pop(eye, None)

    def _send(self, message: messages.ToWorker) -> None:
        if self._to_worker:
            self._to_worker(message)


def _for_deciding(person: Person) -> Person:
    """Less the history of their edits, which is most of a record. Only rival edits bind them."""
    rivals = {
        field: edits for field, edits in person.history.items() if any(e.value for e in edits)
    }
    return structs.replace(person, history=rivals, consent=None, retired_eyes=())
