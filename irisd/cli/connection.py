"""Running operations: through the daemon if it is there, and otherwise here."""

import os
import time
from contextlib import suppress
from functools import cached_property

from irisd.access.decision import DoorState
from irisd.admin import dispatch
from irisd.admin.base import Operation, Result
from irisd.cli.options import Options
from irisd.config import Config
from irisd.daemon import client
from irisd.daemon.clock import clock_is_trusted
from irisd.daemon.launch import door_policy
from irisd.daemon.protocol import actor_name
from irisd.daemon.storage.unsaved import orders_left
from irisd.errors import BadInput, Fault
from irisd.store.files import Busy
from irisd.store.store import Store

_PATIENCE_SECONDS = 60


class Connection:
    """Takes the store's lock for one call at a time, so a daemon can start between two calls."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def call(self, operation: Operation[Result]) -> Result:
        return dispatch.decode_reply(operation, self._send(dispatch.encode_request(operation)))

    def next_card(self) -> int:
        """Waits for a card at the running door's keypad."""
        with client.connect_or_fail(self._options.state_dir) as daemon:
            return daemon.next_card()

    def _send(self, request: bytes) -> bytes:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            if daemon := client.connect(self._options.state_dir):
                with daemon:
                    return daemon.operate(request)
            try:
                return self._perform(request)
            except Busy:  # another command, or a daemon that is not listening yet
                if time.monotonic() > deadline:
                    raise

    def _perform(self, request: bytes) -> bytes:
        trusted, policy = self._clock_trusted, door_policy(self._config or Config())
        actor = actor_name(os.geteuid(), client.sudo_user())
        with Store(self._options.state_dir, wait_s=0.2) as store:
            left = orders_left(store.state_dir)
            door = DoorState(policy, lockdown=left.lockdown_by is not None)
            outcome = dispatch.perform(
                store, request, actor=actor, clock_trusted=trusted, door=door, held_bans=left.bans
            )
        if outcome.refused_bans:
            raise Fault(
                f"{outcome.refused_bans[0].cause}. The order does not hold. A running daemon can "
                "hold it all the same: start the door, and give the order again"
            )
        return outcome.reply

    @cached_property
    def _clock_trusted(self) -> bool:
        return clock_is_trusted(self._config) if self._config else False

    @cached_property
    def _config(self) -> Config | None:
        if self._options.config_file:
            return self._options.config
        # A typing mistake in the system's configuration must not stop anyone removing a leaver.
        with suppress(BadInput):
            return self._options.config
        return None


def connect(options: Options) -> Connection:
    return Connection(options)
