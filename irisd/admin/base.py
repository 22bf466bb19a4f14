"""What every operation is, and what it is given to work with."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from irisd.access.decision import DoorState
from irisd.access.events import Event
from irisd.access.people import MAX_NAME_LENGTH, Person, name_key
from irisd.access.roles import Role
from irisd.access.versions import Author
from irisd.admin.bans import Ban, HeldBans
from irisd.errors import BadInput, Fault, Refused
from irisd.store.records import Scope, Setting, Tombstone
from irisd.store.store import Store

Result = TypeVar("Result")

_LONGEST_KEY = 18 * MAX_NAME_LENGTH  # normalising turns one character into at most 18
# False at a door of a site that may only take rights away.
MANAGER = Setting("manager", bool, True, scope=Scope.SITE)


@dataclass
class Context:
    """One operation's view of the door, and the record of what it changed."""

    store: Store
    actor: str
    now: datetime
    clock_trusted: bool
    simulated: bool = False
    in_lockdown: bool = False  # as a running door remembers it, should the store be lost
    roles: frozenset[Role] = frozenset({Role.ADMIN})
    door: DoorState = field(default_factory=DoorState)
    held_bans: HeldBans = field(default_factory=HeldBans)  # in force, but not in the store
    refused_bans: list[Ban] = field(default_factory=list)  # for a running door to hold
    events: list[Event] = field(default_factory=list)
    changed_people: set[str] = field(default_factory=set)
    settings_changed: bool = False

    @cached_property
    def author(self) -> Author:
        return Author(self.store.author_id(), self.now)

    def call(self, operation: "Operation[Result]") -> Result:
        return operation.run(self)

    def require_manager(self) -> None:
        """Whatever gives rights begins with this.

        Nothing is given while a ban is held. It could undo or get round one that the store lacks.
        """
        if not self.store.get(MANAGER):
            raise Refused("only a manager door can give rights: run this at a manager")
        if ban := next(iter(self.held_bans), None):
            raise Fault(
                f"no rights can be given until this door's bans are saved ({ban.cause}). "
                "A running daemon saves them as soon as the store can be written"
            )

    def log(self, event: str, person: Person | None = None, **fields: Any) -> None:
        """Logs who did what, in the transaction that does it."""
        if person:
            fields |= {"person": person.id, "name": person.name}
        self.events += self.store.append([self.stamp(event, **fields)])

    def stamp(self, event: str, **fields: Any) -> Event:
        fields |= {"simulated": self.simulated, "actor": self.actor}
        return Event(event, self.now, self.clock_trusted, **fields)

    def save(self, person: Person) -> None:
        """Saves a record as it is, with no check and no event: see `people.save_change`."""
        self.store.save_person(person)
        self.changed_people.add(person.id)

    def remove(self, person_id: str) -> None:
        self.store.remove_person(person_id)
        self.changed_people.add(person_id)

    @contextmanager
    def banning(self, record: Person | Tombstone) -> Iterator[None]:
        """Goes round the writing of an order that only takes rights away, in case that fails."""
        try:
            yield
        except Fault as fault:
            self.hold(record, fault)
            raise

    def hold(self, record: Person | Tombstone, fault: Fault, where: str | None = None) -> None:
        """Asks the running door to decide by a record that the store has refused."""
        person = record if isinstance(record, Person) else None
        tombstone = record if isinstance(record, Tombstone) else None
        facts = self.actor, self.now, self.clock_trusted, where, str(fault)
        self.refused_bans.append(Ban(person, tombstone, *facts))

    def people_called(self, typed: str) -> list[Person]:
        """Everyone who has that name, id or member id."""
        store, word = self.store, typed.strip()
        if len(name_key(word)) > _LONGEST_KEY:
            raise BadInput(f"a name may have at most {MAX_NAME_LENGTH} characters")
        found = [store.person(word), *store.people_named(word), *store.people_with_member_id(word)]
        return list({person.id: person for person in found if person}.values())

    def find(self, typed: str) -> Person:
        """Exactly one person, by name, id or member id, as any held bans leave them.

        Someone whose removal is held is still found, since their data is still there to erase.
        """
        people = self.people_called(typed)
        if len(people) == 1:
            return self.held_bans.applied_to(people[0]) or people[0]
        if people:
            raise ambiguous(typed, people)
        if self.store.is_removed(typed) or self.store.former_ids(typed):
            raise BadInput(f"'{typed}' has been removed; `irisd log --person` shows when")
        hint = suggestion(typed, [known.name for known in self.store.people()])
        raise BadInput(f"nobody is called '{typed}'{hint or '; `irisd list` shows everyone'}")


class Operation(Struct, Generic[Result], tag=True, forbid_unknown_fields=True):
    """A request. It crosses the socket as data, and runs wherever the store's writer is."""

    role: ClassVar[Role] = Role.ADMIN  # the least that may ask for it

    def run(self, context: Context) -> Result:
        raise NotImplementedError


def ambiguous(typed: str, people: list[Person]) -> BadInput:
    ids = [f"{p.id} (member id {p.member_id})" if p.member_id else p.id for p in people]
    return BadInput(f"'{typed}' could mean {len(people)} people: use the id, {some_of(ids)}")


def some_of(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def suggestion(typed: str, names: list[str], likeness: float | None = None) -> str:
    """The end of a sentence that offers the names most like a mistyped one, or nothing.

    Given a `likeness` (difflib's ratio), it offers only a name that is at least so alike.
    """
    from difflib import get_close_matches

    by_key = {name_key(name): name for name in names}
    key = name_key(typed)[:MAX_NAME_LENGTH]
    close = [known for known in by_key if key and key in known and likeness is None]
    if not close:
        # difflib is slow on thousands of names, so it sees only those that share most trigrams.
        trigrams = [key[at : at + 3] for at in range(len(key) - 2)]
        likely = sorted(by_key, key=lambda known: -sum(map(known.__contains__, trigrams)))[:300]
        close = get_close_matches(key, likely, n=1, cutoff=likeness or 0.6)
    offers = [repr(by_key[key]) for key in close[:3]]
    if len(close) > len(offers):
        offers[2:] = [f"one of {len(close) - 2:,} more"]
    return f"; did you mean {' or '.join(offers)}?" if offers else ""
