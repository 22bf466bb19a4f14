"""The orders that hold although the store has not taken them: bans, and a lockdown.

They are copied to the service's runtime folder, which is in memory. So they outlast a restart of
the daemon even when the card takes no write at all, but not a reboot. While the service is
stopped, commands and a daemon that is started by hand go by the copy that it left.
"""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from irisd.admin.bans import HeldBans
from irisd.daemon.protocol import socket_folder
from irisd.store import files

_FILE = "unsaved-orders"


class Orders(Struct, frozen=True):
    bans: HeldBans = HeldBans()
    lockdown_by: str | None = None  # the account that ordered it


def orders_left(state_dir: Path) -> Orders:
    """Those that the service of this store held when it stopped."""
    return _read(socket_folder(state_dir) / _FILE)


def _read(path: Path) -> Orders:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a folder that is closed)
        return Orders()
    try:
        return msgpack.decode(path.read_bytes(), type=Orders)
    except (OSError, DecodeError, UnicodeError):
        return Orders(lockdown_by="irisd")  # someone was banned, and nothing says who


class UnsavedOrders:
    """Used by the store's thread."""

    def __init__(self, state_dir: Path) -> None:
        folder = os.environ.get("RUNTIME_DIRECTORY")
        # A daemon that is started by hand writes no copy: the service might not be able to read it.
        self._may_copy = bool(folder)
        self._path = Path(folder or socket_folder(state_dir), _FILE)
        self._orders = _read(self._path)
        self._is_copied = True

    @property
    def bans(self) -> HeldBans:
        return self._orders.bans

    @property
    def lockdown_by(self) -> str | None:
        return self._orders.lockdown_by

    @property
    def risk(self) -> str:
        """What would lose them, to end a sentence."""
        if self._is_copied:
            return "a reboot or a power cut would lose it, but not a restart of the service"
        return "it would not survive a restart of the daemon"

    def set_bans(self, bans: HeldBans) -> None:
        self._keep(Orders(bans, self.lockdown_by))

    def set_lockdown(self, actor: str | None) -> None:
        self._keep(Orders(self.bans, actor))

    def _keep(self, orders: Orders) -> None:
        if orders == self._orders:
            return
        self._orders, self._is_copied = orders, False
        with suppress(OSError):
            if orders == Orders():
                self._path.unlink(missing_ok=True)
            elif self._may_copy:
                with files.replacing(self._path) as file:
                    file.write(msgpack.encode(orders))
                self._is_copied = True
