"""The SQLite connection: its settings, its format version, and its failures as faults."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from irisd.errors import Fault
from irisd.store import files, migrations, schema
from irisd.store.records import REPLICA, Record
from irisd.store.sealing import KEY_BYTES, Sealer

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

_BUSY_TIMEOUT_S = 30
_FURTHEST_FORMAT = schema.FORMAT_VERSION + 3
# What SQLite answers when it cannot undo an interrupted write, because the card is read-only.
_CANNOT_ROLL_BACK = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
# SQLite's own message is not UTF-8 when it quotes a damaged schema.
_FAILURES = (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError, OSError)


class Unreadable(Fault):
    """The database or its key is missing or damaged; only a restore can mend it."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}: put a backup back with `irisd restore FILE`")
        self.cause = cause


class DiskFull(Fault):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"the disk that holds {folder} is full")


class _AsFaults:
    """A class, since a generator's context would cost as much as a small statement."""

    def __init__(self, convert: Callable[[Exception], Fault]) -> None:
        self._convert = convert

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error and isinstance(error, _FAILURES):
            raise self._convert(error) from error


class Database:
    """Opens on first use, and again after a failure, so a mended store needs no restart.

    A writable one migrates an old format as it opens. With `salvage`, damage to the schema or to
    a row hides only what it has hit, and raises nothing.
    """

    def __init__(
        self, path: Path, key_path: Path, *, writable: bool, salvage: bool = False
    ) -> None:
        self.path = path
        self.key_path = key_path
        self.was_there = False  # a store that has since vanished is lost, not new
        self._writable, self._salvage = writable, salvage
        self._connection: sqlite3.Connection | None = None
        self._opened: object = None  # which file the connection belongs to
        self._sealer: Sealer | None = None
        self._unwritable: Fault | None = None  # why the connection shows only a copy
        self._faults = _AsFaults(self._failed)

    @property
    def in_transaction(self) -> bool:
        return self._connection is not None and self._connection.in_transaction

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Runs a statement to its end, so that no reader keeps the writer waiting."""
        with self.faults():
            return self.connection().execute(sql, parameters).fetchall()

    def insert(self, sql: str, row: Sequence[object]) -> int | None:
        """Gives the new rowid. RETURNING would make the statement twice as slow."""
        with self.faults():
            return self.connection().execute(sql, row).lastrowid

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def checked_rows(
        self, table: str, clause: str = "", *parameters: object
    ) -> list[tuple[schema.Row, bytes]]:
        """Rows of a checksummed table, each with its record."""
        sql = f"SELECT {schema.CHECKED_COLUMNS[table]} FROM {table} {clause}"
        rows = self.rows(sql, parameters)
        sound = [(row, record) for row in rows if (record := schema.checked_record(row))]
        if len(sound) < len(rows) and not self._salvage:
            raise self.damaged(f"a record in `{table}` fails its checksum")
        return sound

    def connection(self) -> sqlite3.Connection:
        if self._connection and self._connection.in_transaction:
            return self._connection
        if self._connection is None or self._file_state() != self._opened:
            self.close()
            self._connection = self._connect()
            self._opened = self._file_state()
        return self._connection

    def connection_for_writing(self) -> sqlite3.Connection:
        if self._unwritable:
            self.close()  # the disk may have recovered
        connection = self.connection()
        if self._unwritable:
            raise self._unwritable
        return connection

    def sealer(self) -> Sealer:
        if self._sealer is None:
            check = self.value("SELECT sealed FROM key_check")
            with self.faults():
                sealer = Sealer(self.read_key())
            if sealer.open(check, schema.KEY_CHECK) is None:
                raise Unreadable(f"{self.key_path} is not the key of this store")
            self._sealer = sealer
        return self._sealer

    def read_key(self) -> bytes:
        key = self.key_path.read_bytes() if self.key_path.exists() else b""
        if len(key) != KEY_BYTES:
            raise Unreadable(f"the store's key {self.key_path} is missing or damaged")
        return key

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._sealer = self._unwritable = None

    def damaged(self, cause: object) -> Unreadable:
        return Unreadable(f"the store {self.path} is damaged ({cause})")

    def faults(self) -> AbstractContextManager[None]:
        """Turns whatever goes wrong with the store's files into a Fault."""
        return self._faults

    def _failed(self, error: Exception) -> Fault:
        self.close()  # which also rolls back
        return self._fault(error)

    def _fault(self, error: Exception) -> Fault:
        if isinstance(error, OSError):
            return Fault(f"cannot use the store in {self.path.parent}: {error.strerror}")
        code = _primary_code(error)
        if code in _DAMAGE:
            return self.damaged(error)
        if code == sqlite3.SQLITE_FULL:
            return DiskFull(self.path.parent)
        if code == sqlite3.SQLITE_READONLY:
            return self._read_only()
        return Fault(f"cannot use the store in {self.path.parent}: {error}")

    def _read_only(self) -> Fault:
        return Fault(f"cannot write to the store in {self.path.parent}: it is read-only")

    def _file_state(self) -> object:
        """Changes when a restore replaces the file, or when a copy of it goes out of date."""
        if not self.path.exists():
            return None
        facts = self.path.stat()
        return (
            (facts.st_ino, facts.st_mtime_ns, facts.st_size) if self._unwritable else facts.st_ino
        )

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            if self.key_path.exists():
                raise Unreadable(f"the store {self.path} is missing, but not its key")
            if self.was_there:
                raise Unreadable(f"the store {self.path} has vanished")
            return _empty_stand_in()
        self.was_there = True
        try:
            return self._open(self.path)
        except sqlite3.Error as error:
            journal = files.journal_of(self.path)
            if _primary_code(error) not in _CANNOT_ROLL_BACK or not journal.exists():
                raise
            self._unwritable = self._read_only()
            copy = _rolled_back_copy(self.path, journal.stat().st_mtime_ns)
            return self._open(Path(copy.name, self.path.name))

    def _open(self, path: Path) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode={'rw' if self._writable else 'ro'}",
            uri=True,
            timeout=_BUSY_TIMEOUT_S,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            if self._salvage:  # has SQLite pass over any statement that it cannot parse
                connection.execute("PRAGMA writable_schema = ON")
            # A rollback journal rather than WAL: a commit is on the card when it returns, and
            # deleted rows linger in no side file.
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")
            version = self._format_version(connection)
            if version != schema.FORMAT_VERSION:
                self._migrate(connection, version)
            elif not self._salvage:
                self._check_schema(connection)
            connection.execute("PRAGMA foreign_keys = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def _format_version(self, connection: sqlite3.Connection) -> int:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        if application != schema.APPLICATION_ID and not self._salvage:
            raise self.damaged("it is empty or not irisd's")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        # Formats rise by one, so a number far ahead that is one bit from ours is ours, damaged.
        flipped = version > _FURTHEST_FORMAT and (version ^ schema.FORMAT_VERSION).bit_count() == 1
        if self._salvage and (flipped or version < 0):
            return schema.FORMAT_VERSION
        if version > schema.FORMAT_VERSION and not flipped:
            raise Fault(
                f"the store {self.path} has format {version}, from a newer irisd; this one reads "
                f"format {schema.FORMAT_VERSION}: upgrade irisd"
            )
        if version != schema.FORMAT_VERSION and version not in migrations.OLD_FORMATS:
            raise self.damaged(f"there is no format {version}")
        return int(version)

    def _check_schema(self, connection: sqlite3.Connection) -> None:
        if not set(schema.statements()) <= set(schema.statements_in(connection)):
            raise self.damaged("its schema has changed")

    def _migrate(self, connection: sqlite3.Connection, version: int) -> None:
        """A store that cannot be written, on a full or read-only disk, is migrated in memory."""
        fault = self._unwritable or self._read_only()
        if self._writable and not self._unwritable:
            try:
                migrations.migrate(connection, version, in_memory=False)
                self._check_schema(connection)
            except sqlite3.Error as error:
                fault = self._fault(error)
                if isinstance(fault, Unreadable):
                    raise
                connection.rollback()
            else:
                return
        connection.execute("PRAGMA temp_store = MEMORY")
        migrations.migrate(connection, version, in_memory=True)
        self._unwritable = fault


def create_database(path: Path, key: bytes, replica: str) -> None:
    """Makes an empty store at a path that nothing reads yet."""
    files.create_private(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(
            f"""PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
            PRAGMA application_id = {schema.APPLICATION_ID};
            PRAGMA user_version = {schema.FORMAT_VERSION};
            {schema.script()}"""
        )
        check = Sealer(key).seal(os.urandom(16), schema.KEY_CHECK)
        connection.execute("INSERT INTO key_check VALUES (?)", [check])
        record = Record(REPLICA.name, None, schema.to_json(replica), REPLICA.scope)
        row = schema.record_row(record, record.json)
        connection.execute(f"INSERT {schema.insertion('settings')}", row)
        connection.execute("COMMIT")
    files.sync(path)


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF


@lru_cache(maxsize=1)
def _rolled_back_copy(path: Path, _journal_time_ns: int) -> "TemporaryDirectory[str]":
    """A private folder, deleted when the process ends, with the store as it was last committed.

    The key is not copied.
    """
    import shutil
    from tempfile import TemporaryDirectory

    folder = TemporaryDirectory(prefix="irisd-")
    for source in (path, files.journal_of(path)):
        shutil.copyfile(source, Path(folder.name, source.name))
    with closing(sqlite3.connect(Path(folder.name, path.name))) as connection:
        connection.execute("PRAGMA user_version")  # the first read plays the journal back
    return folder


def _empty_stand_in() -> sqlite3.Connection:
    """Answers questions about a folder with no store in it, without making one."""
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    connection.executescript(f"{schema.script()} PRAGMA query_only = ON")
    return connection
