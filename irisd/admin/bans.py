"""Bans that the store would not take, which a running door holds until it does.

A ban here is any order that takes rights away. It is kept as the record that the order would have
written. Records merge by their history, so saving one late, or twice, undoes no later order.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec import Struct

from irisd.access.edits import merged
from irisd.access.people import Person
from irisd.store.records import Tombstone


class Ban(Struct, frozen=True):
    """It has the person as the order leaves them, or else their tombstone."""

    person: Person | None
    tombstone: Tombstone | None
    actor: str
    time: datetime
    clock_trusted: bool
    where: str | None  # for the log, if it came from another door
    cause: str  # why it is not saved

    @property
    def person_id(self) -> str:
        record = self.person or self.tombstone
        assert record
        return record.id


class HeldBans(Struct, frozen=True):
    by_person: dict[str, tuple[Ban, ...]] = {}  # oldest first

    def __len__(self) -> int:
        """How many people they bear on."""
        return len(self.by_person)

    def __contains__(self, person_id: str) -> bool:
        return person_id in self.by_person

    def __iter__(self) -> Iterator[Ban]:
        return (ban for bans in self.by_person.values() for ban in bans)

    def adding(self, bans: Iterable[Ban]) -> "HeldBans":
        by_person = dict(self.by_person)
        for ban in bans:
            by_person[ban.person_id] = (*by_person.get(ban.person_id, ()), ban)
        return HeldBans(by_person)

    def applied_to(self, person: Person) -> Person | None:
        """A stored person as they will be once the bans are saved. None if they are removed."""
        for ban in self.by_person.get(person.id, ()):
            if ban.person is None:
                return None
            person = merged(person, ban.person)
        return person

    def applied_to_all(self, people: Iterable[Person]) -> Iterable[Person]:
        return filter(None, map(self.applied_to, people)) if self else people
