"""Reading the store. Any thread or process may have a reader of its own."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from irisd.access.events import Event
from irisd.access.people import Person, Side, name_key
from irisd.access.schedules import Calendar
from irisd.errors import Fault
from irisd.store import files, log, schema
from irisd.store.database import Database
from irisd.store.migrations import new_replica_id
from irisd.store.records import (
    CALENDAR,
    CURSORS,
    LOCKDOWN,
    REPLICA,
    Eye,
    EyePart,
    Record,
    Scope,
    Setting,
    StoredEye,
    Table,
    Tombstone,
    WholeEye,
    record_label,
    seal_label,
)

T = TypeVar("T")

PAGE_EYES = 100
_BOARD_SERIAL = Path("/sys/firmware/devicetree/base/serial-number")  # a Raspberry Pi has one
_LOGGED_NAME = """(SELECT record ->> 'name' FROM events WHERE person = {id} AND json_valid(record)
    AND record ->> 'name' NOT NULL ORDER BY seq DESC LIMIT 1)"""


class StoreReader:
    """Every method raises Fault if the store cannot be read."""

    def __init__(self, state_dir: Path, database: Database | None = None) -> None:
        self.state_dir = state_dir
        self.database = database or Database(
            state_dir / files.DATABASE, state_dir / files.KEY, writable=False
        )
        self._first_replica = new_replica_id()  # what a store that is yet to be made will have

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # People and tombstones

    def people(self) -> list[Person]:
        return self._read("people", Person, "ORDER BY name_key")

    def people_after(self, person_id: str, limit: int) -> list[Person]:
        return self._read("people", Person, "WHERE id > ? ORDER BY id LIMIT ?", person_id, limit)

    def person(self, person_id: str) -> Person | None:
        return next(iter(self._read("people", Person, "WHERE id = ?", person_id)), None)

    def people_named(self, name: str) -> list[Person]:
        return self._read("people", Person, "WHERE name_key = ?", name_key(name))

    def people_with_member_id(self, member_id: str) -> list[Person]:
        return self._read("people", Person, "WHERE member_id = ?", member_id)

    def people_with_card(self, card: int) -> list[Person]:
        return self._read("people", Person, "WHERE card = ?", str(card))

    def people_disabled_or_unenrolled(self) -> list[Person]:
        """At a large door they are few, so SQLite passes over the rest unless they are sealed."""
        unenrolled = "NOT EXISTS (SELECT 1 FROM eyes WHERE person = people.id)"
        marked = "instr(record, ?) OR instr(record, ?) OR substr(record, 1, 1) = ?"
        marks = b'"enabled":false', b'"hold":{', schema.SEALED_MARK
        found = self._read("people", Person, f"WHERE {unenrolled} OR {marked}", *marks)
        enrolled = self.eye_counts() if any(person.active for person in found) else {}
        wanted = (person for person in found if person.id not in enrolled or not person.active)
        return sorted(wanted, key=lambda person: name_key(person.name))

    def people_with_word(self, word: str) -> list[Person]:
        """Those whose name, as `name_key` has it, holds this text."""
        return self._read("people", Person, "WHERE instr(name_key, ?) ORDER BY name_key", word)

    def has_member_ids(self) -> bool:
        return bool(self.database.value("SELECT 1 FROM people WHERE member_id > '' LIMIT 1"))

    def tombstones(self) -> set[str]:
        """The ids of all who were removed."""
        return {tombstone.id for tombstone in self.tombstone_records()}

    def tombstone_records(self) -> list[Tombstone]:
        return self._read("tombstones", Tombstone)

    def tombstone(self, id_: str) -> Tombstone | None:
        return next(iter(self._read("tombstones", Tombstone, "WHERE id = ?", id_)), None)

    def is_removed(self, id_: str) -> bool:
        return self.tombstone(id_) is not None

    def is_erased(self, person_id: str) -> bool:
        tombstone = self.tombstone(person_id)
        return tombstone is not None and tombstone.erased

    def counts(self) -> tuple[int, int]:
        """Of people, and of eyes."""
        ((people, eyes),) = self.database.rows(
            "SELECT count(*), (SELECT count(*) FROM eyes) FROM people"
        )
        return people, eyes

    # Eyes

    def sides(self) -> dict[str, list[Side]]:
        """Which eyes each person has enrolled, by id."""
        sides: dict[str, list[Side]] = {}
        for eye in self.enrollments():
            sides.setdefault(eye.person, []).append(eye.side)
        return sides

    def eye_counts(self) -> dict[str, int]:
        return dict(self.database.rows("SELECT person, count(*) FROM eyes GROUP BY person"))

    def enrollments(self, person_id: str | None = None) -> list[Eye]:
        where = ("WHERE person = ?", person_id) if person_id else ()
        eyes = self._read("eyes", Eye, *where)
        return sorted(eyes, key=lambda eye: (eye.person, eye.side, eye.id))

    def eye(self, eye_id: str) -> Eye | None:
        return next(iter(self._read("eyes", Eye, "WHERE id = ?", eye_id)), None)

    def eyes(self, person_ids: Iterable[str] | None = None, after: int = 0) -> Iterator[StoredEye]:
        """The templates and masks of some people, or of every eye after a serial."""
        if person_ids is not None:
            for person_id in person_ids:
                yield from self._stored_eyes("person = ?", person_id)
            return
        serial = after
        while page := self.eyes_after(serial):
            yield from page
            serial = max(eye.serial for eye in page)

    def eyes_after(self, serial: int) -> list[StoredEye]:
        page = self._stored_eyes(f"serial > ? ORDER BY serial LIMIT {PAGE_EYES}", serial)
        if any(eye.serial <= serial for eye in page):  # or paging would never end
            raise self.database.damaged("the eyes are out of order")
        return page

    def last_serial(self) -> int:
        return int(self.database.value("SELECT coalesce(max(serial), 0) FROM eyes"))

    def whole_eye(self, eye_id: str) -> WholeEye | None:
        found = self._with_parts(("templates", "textures", "masks"), "id = ?", eye_id)
        return next((WholeEye(eye, *parts) for _, eye, parts in found), None)

    def is_damaged(self, eye_id: str) -> bool:
        """Whether the eye is here, but its template or its textures fail to decrypt."""
        whole = self.whole_eye(eye_id)
        return whole is not None and whole.damaged

    def textures(self, eye_id: str) -> bytes:
        whole = self.whole_eye(eye_id)
        if whole is None or whole.textures is None:
            raise Fault(f"the textures of eye {eye_id} are missing or damaged: enrol it again")
        return whole.textures

    # Settings and records

    def get(self, setting: Setting[T]) -> T:
        """Checks every setting, or a lockdown whose name was damaged would pass for none."""
        for row, content in self.database.checked_rows("settings"):
            if row[0] == setting.name:
                value: T = self._decode(self._record(row, content, None).json, setting.type)
                return value
        return setting.default

    def record(self, table: Table[T], key: str) -> T | None:
        return self._records(table, "AND key = ?", key).get(key)

    def records(self, table: Table[T]) -> dict[str, T]:
        return self._records(table, "")

    def records_in(self, scope: Scope) -> list[Record]:
        """Every setting and record of a scope, whatever its type."""
        return [
            self._record(row, content, row[1] if table == "records" else None)
            for table in ("settings", "records")
            for row, content in self.database.checked_rows(table)
            if row[2] == scope
        ]

    def calendar(self) -> Calendar:
        return self.get(CALENDAR) or Calendar(zone=system_zone())

    def lockdown(self) -> bool:
        return self.get(LOCKDOWN)

    def cursor(self, name: str) -> int:
        """A number that some part of the daemon keeps across restarts."""
        return self.cursors().get(name, 0)

    def cursors(self) -> dict[str, int]:
        return self.get(CURSORS)

    def replica(self) -> str:
        """A random id that no other store has had. A restore makes a new store, with a new id."""
        return self.get(REPLICA) or self._first_replica

    def author_id(self) -> str:
        """What marks this door's edits: the replica id, told apart from any copy of the store.

        A second door is often made by copying the first one's card. Were both to edit under one
        id, the later order would pass for having seen the earlier, and could undo a ban.
        """
        place = os.fsencode(f"{os.uname().nodename}:{self.state_dir.resolve()}")
        with suppress(OSError):
            place += _BOARD_SERIAL.read_bytes()
        return f"{self.replica()}{zlib.crc32(place):08x}"

    # The log

    def events(self, query: log.LogQuery) -> list[Event]:
        return log.search(self.database, query)

    def events_after(self, seq: int, limit: int = log.PAGE_EVENTS) -> list[Event]:
        return self.events(log.LogQuery(after=seq, limit=limit))

    def last_seq(self) -> int:
        return self.database.value("SELECT coalesce(max(seq), 0) FROM events")

    def kinds_of_event(self) -> list[str]:
        """Steps from one kind to the next in the index, where DISTINCT would read it all."""
        kinds = [""]
        while kind := self.database.value(
            "SELECT min(event) FROM events WHERE event > ?", kinds[-1:]
        ):
            kinds.append(kind)
        return kinds[1:]

    def count_events(self, person_id: str) -> int:
        return int(self.database.value("SELECT count(*) FROM events WHERE person = ?", [person_id]))

    def logged_name(self, person_id: str) -> str | None:
        """What the log last called someone."""
        name = self.database.value(f"SELECT {_LOGGED_NAME.format(id='?')}", [person_id])
        return None if name is None else str(name)

    def former_ids(self, name: str) -> list[str]:
        """The ids of removed people whom the log still calls by this name."""
        sql = f"SELECT id, {_LOGGED_NAME.format(id='tombstones.id')} FROM tombstones"
        rows, key = self.database.rows(sql), name_key(name)
        return [id_ for id_, logged in rows if logged and name_key(str(logged)) == key]

    def _read(self, table: str, of_type: type[T], clause: str = "", *values: object) -> list[T]:
        records = [
            self._unseal(record[1:], table, row[0]) if record[:1] == schema.SEALED_MARK else record
            for row, record in self.database.checked_rows(table, clause, *values)
        ]
        # One call for all of them is several times as fast as one for each.
        decoded: list[T] = self._decode(b"[%b]" % b",".join(records), list[of_type])  # type: ignore[valid-type]
        return decoded

    def _decode(self, json: bytes, of_type: Any) -> Any:
        with self.database.faults():
            return msgspec.json.decode(json, type=of_type)

    def _records(self, table: Table[T], test: str, *values: str) -> dict[str, T]:
        rows = self.database.checked_rows("records", f"WHERE kind = ? {test}", table.name, *values)
        return {
            row[1]: self._decode(self._record(row, content, row[1]).json, table.type)
            for row, content in rows
        }

    def _record(self, row: schema.Row, content: bytes, key: str | None) -> Record:
        kind, _, scope, sealed, _ = row
        json = self._unseal(content, kind, key or "") if sealed else content
        return Record(kind, key, json, Scope(scope), bool(sealed))

    def _unseal(self, content: bytes, kind: str, key: str) -> bytes:
        json = self.database.sealer().open(content, record_label(kind, key))
        if json is None:
            raise self.database.damaged(f"a record of `{kind}` fails to decrypt")
        return json

    def _stored_eyes(self, test: str, value: object) -> list[StoredEye]:
        return [
            StoredEye(eye.id, eye.person, eye.side, template, mask, serial)
            for serial, eye, (template, mask) in self._with_parts(
                ("templates", "masks"), test, value
            )
        ]

    def _with_parts(
        self, parts: tuple[EyePart, ...], test: str, value: object
    ) -> Iterator[tuple[int, Eye, list[bytes | None]]]:
        """Eyes with their serials and decrypted parts. A missing or damaged part is None."""
        columns = ", ".join(f"{part}.sealed" for part in parts)
        joins = " ".join(f"LEFT JOIN {part} USING (serial)" for part in parts)
        sql = f"SELECT serial, id, person, record, {columns} FROM eyes {joins} WHERE {test}"
        for serial, eye_id, person_id, stored, *sealed in self.database.rows(sql, [value]):
            json = schema.checked_record((eye_id, person_id, stored))
            if json is None:
                raise self.database.damaged("a record in `eyes` fails its checksum")
            sealer = self.database.sealer()
            opened = [
                None
                if content is None
                else sealer.open(content, seal_label(part, person_id, eye_id))
                for part, content in zip(parts, sealed, strict=True)
            ]
            yield serial, self._decode(json, Eye), opened


def system_zone() -> str:
    """The name of this machine's time zone, which a new store starts with."""
    link = Path("/etc/localtime")
    target = str(link.readlink()) if link.is_symlink() else ""
    return target.partition("zoneinfo/")[2] or "UTC"
