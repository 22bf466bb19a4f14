"""Runs the CLI's operations in a child process.

A thread would not do. One call into C, such as a regular expression on an unlucky text, holds the
whole interpreter, and the relay's loop with it; and memory that a large import took is seldom
given back. The child starts with the first operation, and goes when there has been none for a
while. It inherits the store's lock, and the store's thread waits for it, so there is one writer.
"""

import fcntl
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from msgspec import Struct, structs

from irisd.access.decision import DoorState
from irisd.access.roles import Role
from irisd.admin import dispatch
from irisd.admin.bans import HeldBans
from irisd.admin.dispatch import Outcome
from irisd.daemon.children import reap, spawn
from irisd.daemon.heap import favour_speed
from irisd.daemon.protocol import MAX_OPERATION_BYTES, OPERATION_SECONDS
from irisd.daemon.threads import report_bug
from irisd.daemon.wire import Channel
from irisd.errors import BadInput, Fault
from irisd.store.store import Store

IDLE_SECONDS = 30.0  # longer than the pause between the pages of a backup, or a script's commands
SECONDS_BELOW_ADMIN = 60.0  # so that a slow report cannot hold up a ban for long
_EVENTS_A_MESSAGE = 200  # decoding one holds the relay's interpreter for under a millisecond
_MODULE = "irisd.daemon.storage.admin_process"


class Circumstances(Struct, frozen=True):
    """The keyword arguments of `dispatch.perform`."""

    actor: str
    roles: frozenset[Role]
    now: datetime
    clock_trusted: bool
    simulated: bool
    in_lockdown: bool
    door: DoorState
    held_bans: HeldBans


class _Job(Struct, frozen=True):
    circumstances: Circumstances
    store_was_there: bool  # so that one which has vanished is not replaced by an empty one


class _OutcomePart(Struct, frozen=True):
    """An outcome travels in parts: all but the first hold only further events."""

    outcome: Outcome
    last: bool


def perform_in_file(store: Store, file: int, circumstances: Circumstances) -> Outcome:
    """Replaces the request in a memory file with the reply, which the outcome then lacks."""
    with os.fdopen(file, "r+b", closefd=False) as stream:
        stream.seek(0)
        request = stream.read(MAX_OPERATION_BYTES)
        outcome = dispatch.perform(store, request, **structs.asdict(circumstances))
        stream.seek(0)
        stream.write(outcome.reply)
        stream.truncate()
    return structs.replace(outcome, reply=b"")


def check_file(file: int) -> None:
    """Any other kind of file, such as a pipe, could keep its reader waiting for ever."""
    try:
        fcntl.fcntl(file, fcntl.F_GET_SEALS)
    except OSError:
        raise BadInput("malformed request: an operation comes in a memory file") from None
    if os.fstat(file).st_size > MAX_OPERATION_BYTES:
        raise BadInput(f"a request may hold at most {MAX_OPERATION_BYTES >> 20} MB")


class AdminProcess:
    """Used by the store's thread, except for `interrupt`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._child: tuple[subprocess.Popen[bytes], Channel] | None = None
        self._last_used = 0.0

    def perform(self, file: int, circumstances: Circumstances) -> Iterator[Outcome]:
        """The outcome, in parts. Raises Fault if the child is lost, whatever it had done."""
        database = self._store.database
        database.close()  # it will have to read the file afresh
        patience = OPERATION_SECONDS if Role.ADMIN in circumstances.roles else SECONDS_BELOW_ADMIN
        finished = False
        try:
            channel = self._channel()
            channel.send(_Job(circumstances, database.was_there), file)
            while not finished and (part := channel.receive(patience)):
                finished = part.last
                yield part.outcome
            cause = f"took more than {patience:g} s"
        except (EOFError, OSError):
            cause = "was cut short, perhaps for lack of memory"
        finally:
            self._last_used = time.monotonic()
            if not finished:
                self.stop()
        if not finished:
            raise Fault(f"the command {cause}: `irisd log` shows whether it was carried out")

    def stop_if_idle(self) -> None:
        if time.monotonic() - self._last_used >= IDLE_SECONDS:
            self.stop()

    def stop(self) -> None:
        if self._child:
            (process, channel), self._child = self._child, None
            channel.close()
            reap(process)

    def interrupt(self) -> None:
        """Makes `perform` give up, so that the daemon can stop. Safe from any thread."""
        if child := self._child:
            with suppress(OSError):
                child[1].socket.shutdown(socket.SHUT_RDWR)

    def _channel(self) -> Channel:
        if self._child and self._child[0].poll() is not None:
            self.stop()
        if self._child is None:
            ours, theirs = socket.socketpair()
            store = self._store
            try:
                process = spawn(
                    _MODULE, theirs, str(store.lock), str(store.state_dir), lock=store.lock
                )
            except OSError:
                ours.close()
                raise
            self._child = process, Channel(ours, _OutcomePart)
        return self._child[1]


def _serve(channel: Channel, store: Store) -> None:
    while True:
        job: _Job = channel.receive()
        file = channel.take_file()
        assert file is not None
        store.database.was_there |= job.store_was_there
        outcome = perform_in_file(store, file, job.circumstances)
        os.close(file)
        store.database.close()  # the daemon writes next
        events = outcome.events
        for start in range(0, max(len(events), 1), _EVENTS_A_MESSAGE):
            end = start + _EVENTS_A_MESSAGE
            part = structs.replace(outcome if start == 0 else Outcome(), events=events[start:end])
            channel.send(_OutcomePart(part, last=end >= len(events)))


def _main(descriptor: str, lock: str, state_dir: str) -> None:
    with suppress(OSError):  # if memory runs out, the kernel should end this process first
        Path("/proc/self/oom_score_adj").write_text("1000")
    favour_speed()
    channel = Channel(socket.socket(fileno=int(descriptor)), _Job, takes_file=True)
    try:
        with Store(Path(state_dir), lock=int(lock)) as store:
            _serve(channel, store)
    except (EOFError, ConnectionError):
        pass  # the daemon has no more use for it
    except Exception as error:
        report_bug(error)
        sys.exit(Fault.exit_status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
