"""The orders that hold although the store has not taken them: bans, and a lockdown.

They are copied to the service's runtime folder, which is in memory. So they outlast a restart of
the daemon even when the card takes no write at all, but not a reboot.
"""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from irisd.admin.bans import HeldBans
from irisd.store import files

_FILE = "unsaved-orders"


class _Orders(Struct, frozen=True):
    bans: HeldBans = HeldBans()
    lockdown_by: str | None = None  # the account that ordered it


class UnsavedOrders:
    """Used by the store's thread."""

    def __init__(self) -> None:
        folder = os.environ.get("RUNTIME_DIRECTORY")
        self._path = Path(folder, _FILE) if folder else None
        self._orders = self._recall()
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
        self._keep(_Orders(bans, self.lockdown_by))

    def set_lockdown(self, actor: str | None) -> None:
        self._keep(_Orders(self.bans, actor))

    def _keep(self, orders: _Orders) -> None:
        if orders == self._orders:
            return
        self._orders, self._is_copied = orders, False
        if self._path is None:
            return
        with suppress(OSError):
            if orders == _Orders():
                self._path.unlink(missing_ok=True)
            else:
                with files.replacing(self._path) as file:
                    file.write(msgpack.encode(orders))
            self._is_copied = True

    def _recall(self) -> _Orders:
        try:
            if self._path and self._path.exists():
                return msgpack.decode(self._path.read_bytes(), type=_Orders)
        except (OSError, DecodeError, UnicodeError):
            return _Orders(lockdown_by="irisd")  # someone was banned, and nothing says who
        return _Orders()
