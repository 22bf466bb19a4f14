"""Carries the site's protocol over the broker, and answers the command line's questions."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import DecodeError, msgpack, structs

from irisd.access.events import Event, EventKind, Part
from irisd.access.people import new_id
from irisd.access.status import Status
from irisd.admin.base import Context
from irisd.admin.site import NO_SITE, Identity, JoinStage, read_identity
from irisd.admin.site_members import SiteDoor
from irisd.config import MqttConfig
from irisd.errors import BadInput, Fault, IrisdError, Refused
from irisd.links.broker import BrokerConnection, BrokerThread, Publication, find_broker
from irisd.links.interface import DoorPort, is_in_site
from irisd.links.site.exchange import EVERYONE, LATEST, Packet
from irisd.links.site.intake import OwnerFinder, find_here
from irisd.links.site.messages import DoorSummary, LogPage, address
from irisd.links.site.protocol import SiteProtocol
from irisd.links.site.replica import LOCKDOWNS
from irisd.links.site.reports import AskDoors, AskEvents, DoorEvents, DoorReport, SiteQuestion

T = TypeVar("T")

ACTOR = "site"
TICK_SECONDS = 0.5
ANSWER_SECONDS = 2.0  # a door that is there answers in milliseconds
CONFIRM_SECONDS = 10.0  # for a door that answers, but is still taking a large change
LOG_SECONDS = 5.0
ASK_AGAIN_SECONDS = 0.05  # at first; it doubles
RESTART_SECONDS = 5.0  # after a failure, since starting again reads the whole store
INBOX_BYTES = 16_000_000  # what comes beyond this is dropped, and mended later like any loss
PAGE_EVENTS = 20_000  # of all doors together, well within one reply on the control socket


class SiteLink:
    """Idle, and unconnected, until the door is in a site or has an invitation to one.

    The protocol lives on the store's thread. The link's own thread hands it one message at a time,
    so that a command never waits behind a queue of them. Only a lockdown goes round that thread,
    both ways, since an import may keep it busy for minutes.
    """

    def __init__(self, config: MqttConfig, find_owners: OwnerFinder = find_here) -> None:
        self._find_owners = find_owners
        self._broker = find_broker(config)
        self.settings: object = self._broker.settings
        self._protocol: SiteProtocol | None = None
        self._last_protocol: SiteProtocol | None = None  # even if it has failed, for lockdowns
        self._held_lockdowns: set[str] = set()  # heard of, and waiting for the store's thread
        self._changes: list[list[str] | None] = []  # that the protocol has yet to hear of
        self._status: Status | None = None
        self._topics: tuple[str, str] | None = None  # the site's prefix, and this door's address
        self._inbox: deque[bytes] = deque()
        self._bytes_in = self._bytes_done = 0  # each written by one thread
        self._outbox: deque[Packet] = deque()
        self._is_connected = False
        self._failure: str | None = None
        self._restart_at = 0.0
        self._answered = threading.Condition()
        self._thread = BrokerThread("site", self._broker, self._connect, self._serve, self._show)

    def start(self, door: DoorPort) -> None:
        self._door = door
        self._thread.start()
        self._submit(lambda *_: None)

    def stop(self) -> None:
        self._thread.stop()

    def on_event(self, event: Event) -> None:
        if event.event == EventKind.EYE_DAMAGED and (person := event.person):
            self._submit(lambda protocol, context: protocol.eye_damaged(context, person))

    def on_status(self, status: Status) -> None:
        self._status = status

    def on_store_change(self, people: list[str] | None) -> None:
        """On the store's thread. The protocol hears of it before its next step."""
        self._changes.append(people)
        self._submit(lambda *_: None)

    # On the store's thread

    def _submit(
        self, step: Callable[[SiteProtocol, Context], T], actor: str = ACTOR
    ) -> Future[T | None]:
        """The result is None if the door is in no site."""
        packets: list[Packet] = []
        future = self._door.run_on_store(partial(self._run, step, packets), actor)
        # Only once the door decides by what the step did may others hear that it was done.
        future.add_done_callback(partial(self._after, packets))
        return future

    def _run(
        self, step: Callable[[SiteProtocol, Context], T], packets: list[Packet], context: Context
    ) -> T | None:
        if self._thread.stopping.is_set():
            return None
        try:
            if protocol := self._follow_store(context):
                protocol.status = self._status
                result = step(protocol, context)
                packets += protocol.outgoing
                protocol.outgoing.clear()
                return result
        except Refused:
            raise
        except Exception as error:
            self._fail(context, str(error) if isinstance(error, IrisdError) else repr(error))
            raise
        finally:
            if (last := self._last_protocol) and last.intake.must_lock_down:
                last.intake.must_lock_down = False
                self._door.set_lockdown(True, ACTOR)  # which holds, whatever the disk does
        return None

    def _check_lockdowns(self, orders: set[str], context: Context) -> None:
        """If the protocol could not save them, the door begins a lockdown of its own."""
        self._held_lockdowns.difference_update(orders)
        with suppress(Fault):
            if orders <= context.store.records(LOCKDOWNS).keys():
                return
        self._door.set_lockdown(True, ACTOR)

    def _fail(self, context: Context, cause: str) -> None:
        self._protocol, self._restart_at = None, time.monotonic() + RESTART_SECONDS
        self._failure = cause
        with suppress(Fault):  # a store that cannot be read has a fault of its own
            if is_in_site(context):
                self._show(cause)

    def _follow_store(self, context: Context) -> SiteProtocol | None:
        """Tells the protocol what administrators have done since its last step."""
        changes, self._changes = self._changes, []
        protocol, now = self._protocol, time.monotonic()
        if not changes and (protocol or now < self._restart_at):
            return protocol
        identity = read_identity(context.store)
        people = [id_ for ids in changes for id_ in ids or []]
        if identity is None:
            protocol = None
        elif protocol and None not in changes and _is_same_door(protocol.identity, identity):
            protocol.changed(context, now, identity, people)
        else:
            protocol = SiteProtocol(context, identity, self._find_owners)
            protocol.connected(context, now)
        self._protocol = self._last_protocol = protocol
        self._failure = None
        prefix = f"irisd/site/{identity.site}/" if identity else ""
        self._topics = (prefix, address(protocol.id)) if protocol else None
        return protocol

    def _after(self, packets: list[Packet], _future: object) -> None:
        if self._is_connected:
            self._outbox += packets
        self._thread.news.set()
        with self._answered:
            self._answered.notify_all()

    # On the link's thread

    def _show(self, cause: str | None) -> None:
        self._door.set_fault(Part.SITE, cause)

    def _connect(self) -> BrokerConnection:
        while self._topics is None:
            if self._thread.stopping.is_set():
                raise ConnectionError("stopping")
            if not self._thread.news.wait(RESTART_SECONDS if self._failure else None):
                wait([self._submit(lambda *_: None)])
            self._thread.news.clear()
        client_id = f"irisd-site-{os.urandom(6).hex()}"
        return BrokerConnection(self._broker, client_id, None, self._receive, self._thread.news.set)

    def _receive(self, message: Publication) -> None:
        """On paho's thread."""
        if orders := self._new_lockdowns(message):
            self._held_lockdowns.update(orders)
            release = self._door.hold_lockdown()
            self._submit(partial(_hand_over, message.payload))
            checked = self._door.run_on_store(partial(self._check_lockdowns, orders), ACTOR)
            checked.add_done_callback(lambda _: release())
        elif message.payload and self._bytes_in - self._bytes_done < INBOX_BYTES:
            self._bytes_in += len(message.payload)
            self._inbox.append(message.payload)
            self._thread.news.set()

    def _new_lockdowns(self, message: Publication) -> set[str]:
        """What is sent to this door alone is an answer, and may be too large to open twice."""
        protocol = self._last_protocol
        if protocol is None or message.topic.endswith(address(protocol.id)):
            return set()
        return protocol.intake.new_lockdowns(message.payload) - self._held_lockdowns

    def _serve(self, connection: BrokerConnection) -> None:
        topics = self._topics
        if topics is None:
            return
        prefix, own = topics
        for leaf in (EVERYONE, own, f"{LATEST}/+"):
            connection.subscribe(prefix + leaf, hear_self=False)
        self._outbox.clear()
        self._is_connected = True
        try:
            self._relay(connection, topics)
        finally:
            self._is_connected = False
        if self._topics is None:
            self._show(None)

    def _relay(self, connection: BrokerConnection, topics: tuple[str, str]) -> None:
        """A step that fails is not looked at here: `_run` has kept it as the fault to show."""
        step = self._submit(lambda protocol, context: protocol.connected(context, time.monotonic()))
        tick_at = 0.0
        while self._topics == topics:
            self._thread.news.clear()
            packets = [self._outbox.popleft() for _ in range(len(self._outbox))]
            connection.send(Publication(topics[0] + p.topic, p.payload, p.retain) for p in packets)
            if self._thread.stopping.is_set():
                return
            if not step.done():
                self._thread.news.wait(TICK_SECONDS)
            elif time.monotonic() >= tick_at:
                tick_at = time.monotonic() + TICK_SECONDS
                protocol = self._protocol
                self._thread.working(protocol.problem if protocol else self._failure)
                step = self._submit(_tick)
            elif self._inbox:
                payload = self._inbox.popleft()
                self._bytes_done += len(payload)
                step = self._submit(partial(_hand_over, payload))
            else:
                self._thread.news.wait(tick_at - time.monotonic())

    # On a thread of the control socket

    def ask(self, request: bytes) -> bytes:
        try:
            question = msgpack.decode(request, type=SiteQuestion)
        except (DecodeError, UnicodeError) as error:
            raise BadInput(f"malformed request: {error}") from None
        if isinstance(question, AskEvents):
            return msgpack.encode(self._events(question))
        assert isinstance(question, AskDoors)
        return msgpack.encode(self._reports(question.confirm))

    def lockdown(self, on: bool, actor: str) -> bytes:
        begun, last = new_id() if on else None, self._last_protocol
        packets = last.lockdown_packets(begun) if begun and last and self._is_connected else []
        self._outbox += packets
        self._thread.news.set()

        def order(protocol: SiteProtocol, context: Context) -> bool:
            protocol.order_lockdown(context, time.monotonic(), begun)
            return True

        try:
            self._call(order, actor)
        except Fault as fault:
            if not on:
                raise
            others = "was sent to the other doors" if packets else "has reached no other door"
            raise Fault(
                f"the lockdown holds here and {others}, but is neither saved nor confirmed "
                f"({fault}): `irisd site status` shows where it holds"
            ) from None
        return msgpack.encode(self._reports(confirm=True))

    def _call(self, step: Callable[[SiteProtocol, Context], T], actor: str = ACTOR) -> T:
        result = self._submit(step, actor).result()
        if result is None:
            raise Fault(self._failure) if self._failure else BadInput(NO_SITE)
        return result

    def _gather(
        self, protocol: SiteProtocol, nonce: bytes, doors: Collection[str], seconds: float
    ) -> dict[str, DoorSummary | LogPage]:
        answers = protocol.answers[nonce]
        with self._answered:
            self._answered.wait_for(
                lambda: answers.keys() >= set(doors), seconds * self._is_connected
            )
        return dict(protocol.answers.pop(nonce))

    def _reports(self, confirm: bool) -> list[DoorReport]:
        protocol, keys = self._call(
            lambda protocol, _: (_as_member(protocol), protocol.news.recent_keys())
        )
        doors = protocol.identity.members.live
        reports: dict[str, DoorReport] = {}
        waiting = set(doors) - {protocol.id}
        # What a door that is no manager changes is small, and is taken at once or not at all.
        patience = CONFIRM_SECONDS if doors[protocol.id].manager else ANSWER_SECONDS
        give_up_at, pause = time.monotonic() + patience, ASK_AGAIN_SECONDS
        while True:
            protocol, nonce, own = self._call(partial(_call_roll, waiting, keys))
            answers = self._gather(protocol, nonce, waiting, ANSWER_SECONDS) | {protocol.id: own}
            for id_ in waiting | {protocol.id}:
                reports[id_] = _report(doors[id_], own, answers.get(id_))
            waiting = {id_ for id_ in waiting if id_ in answers and not reports[id_].confirmed}
            if not (confirm and waiting) or time.monotonic() > give_up_at:
                return sorted(reports.values(), key=lambda report: report.door)
            time.sleep(pause)
            pause = min(2 * pause, ANSWER_SECONDS)

    def _events(self, question: AskEvents) -> list[DoorEvents]:
        def ask(protocol: SiteProtocol, context: Context) -> tuple[SiteProtocol, bytes, list[str]]:
            if not _as_member(protocol).replica.is_manager:
                raise Refused("only a manager door can read the site's log: run this at a manager")
            doors = protocol.identity.members.live
            wanted = question.continuing or dict.fromkeys(doors, question.query)
            most = PAGE_EVENTS // len(wanted)
            queries = {
                id_: structs.replace(query, limit=min(query.limit, most))
                for id_, query in wanted.items()
                if id_ in doors
            }
            return protocol, protocol.ask_log(context, queries), list(queries)

        protocol, nonce, asked = self._call(ask)
        pages = self._gather(protocol, nonce, asked, LOG_SECONDS)
        names = protocol.identity.members.known.doors
        return [
            DoorEvents(id_, names[id_].name, page.events if isinstance(page, LogPage) else None)
            for id_, page in ((id_, pages.get(id_)) for id_ in asked)
        ]


def _is_same_door(running: Identity, stored: Identity) -> bool:
    return (running.keys, running.stage) == (stored.keys, stored.stage)


def _tick(protocol: SiteProtocol, context: Context) -> None:
    protocol.tick(context, time.monotonic())


def _hand_over(payload: bytes, protocol: SiteProtocol, context: Context) -> None:
    protocol.receive(context, time.monotonic(), payload)


def _as_member(protocol: SiteProtocol) -> SiteProtocol:
    if protocol.identity.stage not in (JoinStage.CATCHING_UP, JoinStage.MEMBER):
        raise Refused(protocol.problem or "this door has not finished joining its site")
    return protocol


def _call_roll(
    doors: set[str], keys: list[str], protocol: SiteProtocol, context: Context
) -> tuple[SiteProtocol, bytes, DoorSummary]:
    own = structs.replace(_as_member(protocol).summary(context), status=protocol.status)
    return protocol, protocol.call_roll(context, doors, keys), own


def _report(door: SiteDoor, own: DoorSummary, theirs: DoorSummary | LogPage | None) -> DoorReport:
    if not isinstance(theirs, DoorSummary):
        return DoorReport(door.name, door.manager, here=False, online=False, in_step=False)
    same_doors = theirs.members == own.members
    agrees = same_doors and theirs.root == own.root
    health = ("ready", "tamper", "clock_trusted", "standing_open", "people", "eyes", "faults")
    return DoorReport(
        door.name,
        door.manager,
        here=theirs is own,
        online=True,
        in_step=agrees and theirs.caught_up and not theirs.missing_eyes,
        confirmed=agrees or (same_doors and theirs.has_digests),
        missing_eyes=theirs.missing_eyes,
        lockdown=theirs.lockdown,
        **{name: getattr(theirs.status, name) for name in health if theirs.status},
    )
