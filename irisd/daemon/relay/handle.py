"""The door as other threads see it: the control socket, the links, the store and the keypad."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec import Raw, msgpack, structs

from irisd.access.credentials import ShownCard, TypedPin
from irisd.access.decision import AccessList, DoorState
from irisd.access.events import Event, EventKind, Part
from irisd.access.reasons import Denial
from irisd.access.roles import Role
from irisd.access.status import Status
from irisd.admin.base import Context
from irisd.daemon import protocol
from irisd.daemon.camera_loan import CameraLoan
from irisd.daemon.relay.controller import Controller
from irisd.daemon.relay.linking import Links
from irisd.daemon.server import Peer
from irisd.daemon.storage.admin_process import check_file
from irisd.daemon.storage.thread import StoreThread
from irisd.daemon.threads import Inbox, SerialExecutor
from irisd.devices.keypad import Keypad
from irisd.errors import BadInput, Fault, Refused
from irisd.links.interface import PanelLights

T = TypeVar("T")

_UNLOCK_REFUSALS: dict[str | None, str] = {
    Denial.LOCKDOWN: "the door is in lockdown: end it first, with `irisd lockdown --end`",
    Denial.PANEL_DECIDES: "the access panel drives this lock: do that at the panel",
    Denial.TAMPER: "the door cannot stand open while the reader's case is open",
    Denial.STORE_FAULT: "the door cannot stand open while its store cannot be read",
    Denial.CLOCK_UNTRUSTED: "the door cannot stand open while its clock is not trusted",
}
MANY_EVENTS, PRINTING_SECONDS, STALLED_BACKLOG = 100, 0.5, 4  # see `publish`
LOCKDOWN_SAVE_SECONDS = 60.0  # behind a large import, or a disk that has stalled
_OWN_ORDER = "own order"  # of the reasons for holding a lockdown; each of a site's is another
_PEER_CHECK_SECONDS = 0.2  # how often a wait for a card looks whether its client has gone


class DoorHandle:
    """Hands each call to the thread that may act on it. Never call it from the relay's loop."""

    # These need the handle in order to be made, so the daemon sets them afterwards.
    store_thread: StoreThread
    keypad: Keypad | None = None

    def __init__(
        self,
        inbox: Inbox,
        controller: Controller,
        links: Links,
        camera: CameraLoan,
        set_fault: Callable[[Part, str | None], None],
        on_event: Callable[[Event], None],
    ) -> None:
        self._submit = inbox.submit
        self._controller, self._door = controller, controller.door
        self._links, self._camera = links, camera
        self._set_fault, self._on_event = set_fault, on_event
        self.output = SerialExecutor("output")  # a terminal may stop reading
        self._lockdown_orders = 0
        self._lockdown_holds: set[object] = set()  # what keeps the door shut, ahead of the store
        self._store_turn = threading.Lock()
        self._wanted_card: Future[int] | None = None
        self._card_turn = threading.Lock()

    # For the control socket.

    def serve(self, request: protocol.Request, peer: Peer) -> None:
        actor, reply = peer.actor, None
        match request:
            case protocol.GetStatus():
                # Through the loop, so that one that has hung does not report a sound door.
                _reply(peer, self._submit(self._status).result())
            case protocol.Unlock():
                self._submit(self._order_unlock, actor, request.for_seconds).result()
            case protocol.LockNow():
                self._submit(self._order_lock, actor).result()
                _reply(peer, self._submit(self._status).result())
            case protocol.Lockdown(site=False):
                self._order_lockdown(request.on, actor)
            case protocol.Lockdown():
                reply = self._order_site_lockdown(request.on, actor)
            case protocol.Operate():
                self._operate(peer)
            case protocol.AskSite():
                reply = self._links.ask_site(request.request, actor)
            case protocol.NextCard():
                _reply(peer, self._next_card(peer))
            case protocol.UseCamera():
                self._camera.serve(request.request, peer.channel, Role.ADMIN not in peer.roles)
        if reply is not None:
            _reply(peer, reply)

    def _status(self) -> Status:
        """Runs in the relay's loop."""
        counts = self.keypad.counts if self.keypad else None
        return structs.replace(self._controller.fresh_status(), keypad=counts)

    def _order_unlock(self, actor: str, seconds: float | None) -> None:
        """Runs in the relay's loop. Someone with an account may open a door whose store is lost."""
        store_lost = Part.STORE in self._controller.faults.causes
        if not (self._door.access.known or store_lost):
            raise Fault("the daemon has yet to read whether there is a lockdown: try again")
        (outcome,) = self._controller.act(self._door.order_unlock, actor, seconds, store_lost)
        if outcome.event == EventKind.DENIED:
            raise Refused(_UNLOCK_REFUSALS[outcome.reason])

    def _order_lock(self, actor: str) -> None:
        """Runs in the relay's loop."""
        if self._door.policy.panel_decides:
            raise Refused(_UNLOCK_REFUSALS[Denial.PANEL_DECIDES])
        self._controller.act(self._door.order_lock, actor)

    def _order_lockdown(self, on: bool, actor: str) -> None:
        saved = self._submit(self._begin_saving_lockdown, on, actor).result()
        try:
            saved.result(LOCKDOWN_SAVE_SECONDS if on else None)
        except TimeoutError:
            raise Fault(
                "the lockdown holds, but the store is busy and has yet to save it"
            ) from None

    def _order_site_lockdown(self, on: bool, actor: str) -> bytes:
        """This door shuts first, whatever becomes of the order to the others."""
        if on:
            self._submit(self._begin_saving_lockdown, on, actor).result()
        reply = self._links.site_lockdown(on, actor)
        if not on:
            self._order_lockdown(on, actor)
        return reply

    def _begin_saving_lockdown(self, on: bool, actor: str) -> Future[None]:
        """Runs in the relay's loop, so that orders reach the door and the disk in one order."""
        hold = partial(self._set_lockdown_hold, _OWN_ORDER)
        self._lockdown_orders += 1
        number = self._lockdown_orders
        if on:
            hold(True)

        def release() -> None:
            if number == self._lockdown_orders:
                hold(False)

        return self.store_thread.save_lockdown(on, actor, lambda: wait([self._submit(release)]))

    def _set_lockdown_hold(self, reason: object, on: bool) -> None:
        """Runs in the relay's loop."""
        holds = self._lockdown_holds
        if on:
            holds.add(reason)
        else:
            holds.discard(reason)
        self._controller.act(self._door.set_unsaved_lockdown, bool(holds))

    def _operate(self, peer: Peer) -> None:
        """Operations wait here and not in the store's queue, where a lockdown would be behind."""
        file = peer.channel.take_file()
        if file is None:
            raise BadInput("malformed request: no operation came with it")
        try:
            check_file(file)
            if not self._store_turn.acquire(timeout=protocol.OPERATION_SECONDS):
                raise Fault("the store is busy, and nothing was changed: try again")
            try:
                peer.channel.receive(0)  # raises if they have given up meanwhile
                self.store_thread.operate(file, peer.actor, peer.roles).result()
            finally:
                self._store_turn.release()
        finally:
            os.close(file)

    def _next_card(self, peer: Peer) -> int:
        if self.keypad is None:
            raise BadInput("this door has no [keypad]: give the card's number")
        if not self._card_turn.acquire(blocking=False):
            raise Refused("another command is waiting for a card")
        card = self._wanted_card = Future()
        try:
            for _ in range(round(protocol.CARD_WAIT_SECONDS / _PEER_CHECK_SECONDS)):
                with suppress(TimeoutError):
                    return card.result(_PEER_CHECK_SECONDS)
                peer.channel.receive(0)  # raises if they have given up
        finally:
            self._wanted_card = None
            self._card_turn.release()
        raise Refused(f"no card was shown within {protocol.CARD_WAIT_SECONDS:g} s")

    # For the keypad.

    def present(self, credential: ShownCard | TypedPin) -> None:
        wanted = self._wanted_card
        if wanted and not wanted.done() and isinstance(credential, ShownCard):
            wanted.set_result(credential.number)
        else:
            self._submit(self._controller.act, self._door.present, credential)

    # For the store's thread.

    @property
    def door_state(self) -> DoorState:
        return self._door.state

    def set_access_list(self, access: AccessList) -> None:
        wait([self._submit(self._controller.act, self._door.set_access_list, access)])

    def call_off_office_hours(self) -> None:
        self._submit(self._controller.recall_office_hours_off)

    def log(self, kind: EventKind, **facts: Any) -> None:
        self._submit(partial(self._controller.log, kind, **facts))

    def set_fault(self, part: str, cause: str | None) -> None:
        self._submit(self._set_fault, Part(part), cause)

    def publish(self, events: list[Event]) -> None:
        for event in events:
            self._links.on_event(event)
        if not events:
            return
        backlog = self.output.backlog
        printed = self.output.submit(self._print, events)
        # Printing sets the pace of a large import's events, or they would all wait in memory.
        # A longer backlog means a terminal that has stopped reading, which is not waited for.
        if len(events) >= MANY_EVENTS and backlog < STALLED_BACKLOG:
            wait([printed], PRINTING_SECONDS)

    def _print(self, events: list[Event]) -> None:
        for event in events:
            self._on_event(event)

    def on_store_change(self, people: list[str] | None) -> None:
        self._links.on_store_change(people)

    # For the links.

    def run_on_store(self, job: Callable[[Context], T], actor: str) -> Future[T]:
        return self.store_thread.run(job, actor)

    def events_after(self, seq: int, limit: int) -> list[Event]:
        return self._ask_store(self.store_thread.store.events_after, seq, limit)

    def cursor(self, name: str) -> int | None:
        return self._ask_store(self.store_thread.store.cursors).get(name)

    def set_cursor(self, name: str, seq: int) -> None:
        self._ask_store(self.store_thread.store.set_cursor, name, seq)

    def _ask_store(self, method: Callable[..., T], *arguments: object) -> T:
        return self.store_thread.executor.submit(method, *arguments).result()

    def record(self, event: str, reason: str) -> None:
        self.log(EventKind(event), reason=reason)

    def unlock(self, actor: str) -> None:
        self._submit(self._controller.act, self._door.order_unlock, actor)

    def lock(self, actor: str) -> None:
        self._submit(self._controller.act, self._door.order_lock, actor)

    def set_lockdown(self, on: bool, actor: str) -> None:
        self._submit(self._begin_saving_lockdown, on, actor)

    def hold_lockdown(self) -> Callable[[], object]:
        hold = partial(self._submit, self._set_lockdown_hold, object())
        hold(True)
        return partial(hold, False)

    def show(self, lights: PanelLights | None) -> None:
        self._submit(self._controller.show_panel, lights)


def _reply(peer: Peer, payload: object) -> None:
    peer.channel.send(protocol.Reply(Raw(msgpack.encode(payload))))
