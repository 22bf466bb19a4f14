"""A disk that takes no writes. SQLite is made to refuse them, since root ignores files' modes."""

import sqlite3


class Disk:
    """Set `error_code` to that of a full or a read-only disk, and back to None to mend it.

    It fails at the start of a transaction if `fails_at` is "BEGIN", as a card does that was
    read-only when the store was opened. Otherwise it fails at the first write, or at "COMMIT".
    """

    def __init__(self, monkeypatch, state_dir):
        self.error_code, self.fails_at = None, ("INSERT", "UPDATE", "DELETE")
        disk, connect = self, sqlite3.connect

        class Connection(sqlite3.Connection):
            def execute(self, statement, parameters=()):
                if statement.startswith("BEGIN"):
                    self.changes_before = self.total_changes
                writes = statement != "COMMIT" or self.total_changes > self.changes_before
                if disk.error_code and writes and statement.startswith(disk.fails_at):
                    error = sqlite3.OperationalError()
                    error.sqlite_errorcode = disk.error_code
                    raise error
                return super().execute(statement, parameters)

        def connect_to(path, **how):
            is_on_it = str(path).startswith(f"{state_dir.as_uri()}/")
            return connect(path, **how, **({"factory": Connection} if is_on_it else {}))

        monkeypatch.setattr(sqlite3, "connect", connect_to)
