"""Moving a store's contents out and in, a batch at a time, so that the door is never held up."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Protocol

from msgspec import Struct, structs

from irisd.access.events import EventKind
from irisd.access.people import checked_name
from irisd.admin.base import Context, Operation, Result
from irisd.admin.people import eyes_in_force
from irisd.errors import IrisdError
from irisd.store.records import Batch, Scope, WholeEye
from irisd.store.staging import Staging, begin_staging, discard_staging

_BATCH_PEOPLE = 200
_BATCH_BYTES = 2_000_000


class Caller(Protocol):
    """A way to run operations at a door, such as the command line's connection."""

    def call(self, operation: Operation[Result]) -> Result: ...


class Totals(Struct):
    """What has passed into or out of an archive."""

    people: int = 0
    eyes: int = 0
    events: int = 0
    damaged: list[str] = []  # such as 'the left eye of Ada'

    def count(self, batch: Batch) -> Batch:
        self.people += len(batch.people)
        self.eyes += len(batch.eyes)
        self.events += len(batch.events)
        names = {person.id: person.name for person in batch.people}
        self.damaged += [
            f"the {whole.eye.side} eye of {names.get(whole.eye.person)}"
            for whole in batch.eyes
            if whole.damaged
        ]
        return batch


class ReadHead(Operation[Batch]):
    """All but the people and the log.

    This and `ReadPeople` include the orders that the store has refused, since a backup of a failing
    card is what the next card starts from.
    """

    def run(self, context: Context) -> Batch:
        store = context.store
        if store.exists():
            store.check()  # damage that hides a row must not pass into an archive unseen
        removed = {stone.id: stone for stone in store.tombstone_records()}
        for stone in filter(None, (ban.tombstone for ban in context.held_bans)):
            removed[stone.id] = stone.joined(removed.get(stone.id, stone))
        return Batch(
            taken=context.now,
            calendar=store.calendar(),
            lockdown=store.lockdown() or context.door.lockdown,
            removed=list(removed.values()),
            records=store.records_in(Scope.BACKUP) + store.records_in(Scope.SITE),
        )


class ReadPeople(Operation[Batch]):
    """The next people by id, with all of their eyes."""

    after: str = ""

    def run(self, context: Context) -> Batch:
        batch, size = Batch(), 0
        # So many more that no run of removed people passes for the end.
        stored = context.store.people_after(self.after, _BATCH_PEOPLE + len(context.held_bans))
        for person in islice(context.held_bans.applied_to_all(stored), _BATCH_PEOPLE):
            batch.people.append(person)
            for eye in eyes_in_force(context, person):
                if whole := context.store.whole_eye(eye.id):
                    batch.eyes.append(whole)
                    size += _size(whole)
            if size > _BATCH_BYTES:
                break
        return batch


class Strangers(Operation[int]):
    """Counts the ids that are neither listed here nor removed."""

    ids: list[str]

    def run(self, context: Context) -> int:
        store = context.store
        return sum(not (store.person(id_) or store.is_removed(id_)) for id_ in self.ids)


class NoteExport(Operation[None]):
    """Logs that eyes have left the store, and who took them."""

    event: EventKind
    person_id: str | None = None

    def run(self, context: Context) -> None:
        context.log(self.event, context.store.person(self.person_id or ""))


class BeginStaging(Operation[str]):
    def run(self, context: Context) -> str:
        return begin_staging(context.store.database)


class Stage(Operation[None]):
    token: str
    batch: Batch

    def run(self, context: Context) -> None:
        people = [structs.replace(p, name=checked_name(p.name)) for p in self.batch.people]
        with Staging(context.store.state_dir, self.token) as staging:
            staging.add(structs.replace(self.batch, people=people))


class DiscardStaging(Operation[None]):
    token: str

    def run(self, context: Context) -> None:
        with context.store.database.faults():
            discard_staging(context.store.state_dir, self.token)


def people_batches(door: Caller) -> Iterator[Batch]:
    """Everyone with their eyes. The door keeps running, and each person is read whole."""
    after = ""
    while (batch := door.call(ReadPeople(after))).people:
        yield batch
        after = batch.people[-1].id


@contextmanager
def staging(door: Caller) -> Iterator[str]:
    """Gives the token of a staging store, which is discarded afterwards unless it was installed."""
    token = door.call(BeginStaging())
    try:
        yield token
    finally:
        with suppress(IrisdError):
            door.call(DiscardStaging(token))


def _size(whole: WholeEye) -> int:
    return sum(len(part or b"") for part in (whole.template, whole.textures, whole.mask))
