"""Writing to a store's database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from irisd.access.events import Event
from irisd.access.people import Person
from irisd.access.schedules import Calendar
from irisd.errors import Fault
from irisd.store import log, schema
from irisd.store.reader import StoreReader
from irisd.store.records import (
    CALENDAR,
    CURSORS,
    LOCKDOWN,
    EyePart,
    Record,
    Scope,
    Setting,
    Table,
    Tombstone,
    WholeEye,
    record_label,
    seal_label,
)

T = TypeVar("T")


class StoreWriter(StoreReader):
    """Each method is atomic, and on the disk when it returns, unless a transaction is open."""

    def transaction(self, *, routine: bool = False) -> AbstractContextManager[None]:
        """A routine write is one that takes nobody's rights away, and can wait for a full disk."""
        return self.database.faults() if self.database.in_transaction else self._begin(routine)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """A transaction for work that may only need to read, and can do so on a read-only card."""
        with ExitStack() as stack:
            with suppress(Fault):  # any write will raise it again
                stack.enter_context(self.transaction())
            yield

    @contextmanager
    def _begin(self, routine: bool) -> Iterator[None]:
        with self.database.faults(), self._outer_transaction(routine):
            yield

    @contextmanager
    def _outer_transaction(self, routine: bool) -> Iterator[None]:
        connection = self.database.connection_for_writing()
        connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            connection.execute("COMMIT")
        except BaseException:
            self.database.close()  # which rolls back
            raise

    # People and tombstones

    def save_person(self, person: Person) -> None:
        with self.transaction():
            sealer = self.database.sealer() if person.has_secrets else None
            # REPLACE would delete the old row, and their eyes with it.
            self._write(
                f"""INSERT {schema.insertion("people")} ON CONFLICT (id) DO UPDATE SET
                name_key = excluded.name_key, member_id = excluded.member_id,
                card = excluded.card, record = excluded.record""",
                schema.person_row(person, sealer),
            )

    def remove_person(self, person_id: str) -> None:
        self.bury(Tombstone(person_id))

    def remove_eye(self, eye_id: str) -> None:
        """Overwrites it. Only the person's `retired_eyes` keep a merge from bringing it back."""
        self.forget(eye_id)

    def bury(self, tombstone: Tombstone) -> None:
        """Overwrites a person with their eyes, and leaves the tombstone."""
        with self.transaction():
            earlier = self.tombstone(tombstone.id)
            tombstone = tombstone.joined(earlier or tombstone)
            if tombstone.erased:
                self.anonymise_events(tombstone.id)
            if tombstone != earlier:
                row = schema.tombstone_row(tombstone)
                self._write(f"INSERT OR REPLACE {schema.insertion('tombstones')}", row)
            self.forget(tombstone.id)

    def forget(self, id_: str) -> None:
        """Overwrites a person with their eyes, or one eye, and leaves no tombstone."""
        with self.transaction():
            eyes = self._write("DELETE FROM eyes WHERE id = ?1 OR person = ?1 RETURNING id", [id_])
            self._write("DELETE FROM people WHERE id = ?", [id_])
            for key in {id_, *(eye_id for (eye_id,) in eyes)}:
                self._write("DELETE FROM records WHERE key = ?", [key])

    # Eyes

    def add_eye(self, whole: WholeEye) -> None:
        """Keeps the person's other eyes, even of the same side. One of the same id is replaced."""
        eye = whole.eye
        with self.transaction():
            self._write("DELETE FROM eyes WHERE id = ?", [eye.id])
            self._write(f"INSERT {schema.insertion('eyes')}", schema.eye_row(eye))
            self._seal("templates", eye.id, whole.template)
            self._seal("textures", eye.id, whole.textures)
            self._seal("masks", eye.id, whole.mask)

    def save_mask(self, eye_id: str, mask: bytes) -> None:
        """Does nothing if the eye was removed while the mask was on its way."""
        self._seal("masks", eye_id, mask)

    def save_template(self, eye_id: str, template: bytes) -> None:
        """Keeps a rebuilt template. The mask belonged to the old one, and goes with it."""
        with self.transaction(routine=True):
            self._seal("templates", eye_id, template)
            self._write(
                "DELETE FROM masks WHERE serial = (SELECT serial FROM eyes WHERE id = ?)", [eye_id]
            )

    # Settings and records

    def set(self, setting: Setting[T], value: T) -> None:
        self._put(setting, None, value)

    def put(self, table: Table[T], key: str, value: T) -> None:
        self._put(table, key, value)

    def delete(self, table: Table[T], key: str) -> None:
        self._write("DELETE FROM records WHERE kind = ? AND key = ?", [table.name, key])

    def drop_records(self, scope: Scope) -> None:
        with self.transaction():
            for table in ("settings", "records"):
                self._write(f"DELETE FROM {table} WHERE scope = ?", [scope])

    def save_record(self, record: Record) -> None:
        key, content = record.key or "", record.json
        table = "settings" if record.key is None else "records"
        with self.transaction():
            if record.sealed:
                content = self.database.sealer().seal(content, record_label(record.kind, key))
            self._write(
                f"INSERT OR REPLACE {schema.insertion(table)}", schema.record_row(record, content)
            )

    def set_calendar(self, calendar: Calendar) -> None:
        self.set(CALENDAR, calendar)

    def set_lockdown(self, on: bool) -> None:
        self.set(LOCKDOWN, on)

    def set_cursor(self, name: str, value: int) -> None:
        with self.transaction(routine=True):
            self.set(CURSORS, self.cursors() | {name: value})

    # The log

    def append(self, events: Iterable[Event]) -> list[Event]:
        """Logs events, and returns them with their sequence numbers and boot id."""
        logged = []
        with self.transaction(routine=True):
            for event in events:
                event = structs.replace(event, boot=event.boot or boot_id())
                row = event.seq, *log.to_row(event)
                seq = self.database.insert("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)
                logged.append(structs.replace(event, seq=seq))
        return logged

    def anonymise_events(self, person_id: str) -> int:
        """Takes a person out of the log, leaving that the door opened. Returns how many events."""
        return self._rewrite_events(person_id, log.anonymous)

    def reassign_events(self, old_id: str, new_id: str) -> None:
        """When two records turn out to be one person, so that one erasure reaches all of theirs."""
        self._rewrite_events(old_id, lambda event: structs.replace(event, person=new_id))

    def _rewrite_events(self, person_id: str, rewrite: Callable[[Event], Event]) -> int:
        count, query = 0, log.LogQuery(people=(person_id,))
        with self.transaction():
            while page := self.events(query):
                self.database.connection().executemany(
                    "UPDATE events SET time = ?, event = ?, person = ?, record = ? WHERE seq = ?",
                    ((*log.to_row(rewrite(event)), event.seq) for event in page),
                )
                count += len(page)
                query = structs.replace(query, after=page[-1].seq)
        return count

    def _write(self, sql: str, parameters: Sequence[object]) -> list[schema.Row]:
        with self.transaction():
            return self.database.rows(sql, parameters)

    def _put(self, place: Setting[T] | Table[T], key: str | None, value: T) -> None:
        self.save_record(Record(place.name, key, schema.to_json(value), place.scope, place.sealed))

    def _seal(self, part: EyePart, eye_id: str, plain: bytes | None) -> None:
        rows = self.database.rows("SELECT serial, person FROM eyes WHERE id = ?", [eye_id])
        if rows and plain is not None:
            serial, person_id = rows[0]
            sealed = self.database.sealer().seal(plain, seal_label(part, person_id, eye_id))
            with self.transaction(routine=True):
                self._write(f"INSERT OR REPLACE INTO {part} VALUES (?, ?)", [serial, sealed])


@cache
def boot_id() -> str | None:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else None
