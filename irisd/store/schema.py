"""The present format of the database: its tables, and how a value becomes a checksummed row."""

import sqlite3
import zlib
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from irisd.access.people import Person, name_key
from irisd.store.records import Eye, Record, Tombstone, record_label
from irisd.store.sealing import Sealer

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"iris")
KEY_CHECK = "key-check"  # the label under which it is sealed
SEALED_MARK = b"!"  # before a person's record that is not plain JSON
_CHECKSUM_BYTES = 4

Row = tuple[Any, ...]

# The columns of each checksummed table, in the order in which the checksum covers them.
CHECKED_COLUMNS = {
    "settings": "kind, key, scope, sealed, record",
    "records": "kind, key, scope, sealed, record",
    "people": "id, name_key, member_id, card, record",
    "tombstones": "id, record",
    "eyes": "id, person, record",
}


def script() -> str:
    return Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")


def statements_in(connection: sqlite3.Connection) -> list[tuple[str, str]]:
    """Each CREATE statement of a database, after the name of the table that it concerns."""
    return connection.execute(
        "SELECT tbl_name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite%' ORDER BY rowid"
    ).fetchall()


@cache
def statements() -> list[tuple[str, str]]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(script())
        return statements_in(connection)


@cache
def insertion(table: str) -> str:
    columns = CHECKED_COLUMNS[table]
    return f"INTO {table} ({columns}) VALUES ({', '.join('?' for _ in columns.split())})"


def checksummed(*columns: Any) -> Row:
    """A row with a CRC-32 after its last column, which is bytes.

    SQLite does not notice a flipped bit, and one is enough to move an end date by ten years.
    """
    *keys, record = columns
    return (*keys, record + _checksum(keys, record))


def checked_record(row: Row) -> bytes | None:
    """The last column without its checksum, or None if any column is damaged."""
    stored = row[-1]
    if not isinstance(stored, bytes):
        return None
    record = stored[:-_CHECKSUM_BYTES]
    return record if stored[-_CHECKSUM_BYTES:] == _checksum(row[:-1], record) else None


def _checksum(keys: Row | list[Any], record: bytes) -> bytes:
    start = zlib.crc32("\0".join(map(str, keys)).encode())
    return zlib.crc32(record, start).to_bytes(_CHECKSUM_BYTES)


def person_row(person: Person, sealer: Sealer | None = None) -> Row:
    """With a sealer the record is encrypted, as it must be when it holds a PIN's hash."""
    card = None if person.card is None else str(person.card)
    record = to_json(person)
    if sealer:
        record = SEALED_MARK + sealer.seal(record, record_label("people", person.id))
    return checksummed(person.id, name_key(person.name), person.member_id, card, record)


def eye_row(eye: Eye) -> Row:
    return checksummed(eye.id, eye.person, to_json(eye))


def tombstone_row(tombstone: Tombstone) -> Row:
    return checksummed(tombstone.id, to_json(tombstone))


def record_row(record: Record, content: bytes) -> Row:
    """The content is the record's JSON, sealed if it asks to be."""
    options = record.scope.value, int(record.sealed)
    return checksummed(record.kind, record.key or "", *options, content)


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, order="deterministic")
