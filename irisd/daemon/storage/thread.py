"""The store's thread: the only part of the daemon that waits on the disk.

It writes the log, saves what the worker learns, and has operations run one at a time. After each
it brings the door and the worker up to date, and only then is the operation answered.
A ban that the store refuses holds all the same, and is saved as soon as it can be.
"""

import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from msgspec import structs

from irisd.access.decision import AccessList, DoorState
from irisd.access.events import Event, EventKind, Part
from irisd.access.roles import Role
from irisd.admin.bans import Ban, HeldBans
from irisd.admin.base import Context
from irisd.admin.dispatch import Outcome, outcome_of
from irisd.admin.merge import take_ban
from irisd.admin.settings import SetLockdown
from irisd.daemon import heap, messages
from irisd.daemon.clock import DoorClock
from irisd.daemon.storage.admin_process import AdminProcess, Circumstances
from irisd.daemon.storage.gallery_sync import GallerySync, SendToWorker
from irisd.daemon.storage.logbook import Logbook
from irisd.daemon.storage.unsaved import UnsavedOrders
from irisd.daemon.threads import SerialExecutor
from irisd.errors import Fault
from irisd.store.database import Unreadable
from irisd.store.records import Scope, Setting
from irisd.store.reserve import LEAST_FREE_BYTES
from irisd.store.store import Store

T = TypeVar("T")

RETRY_SECONDS = 5.0
HOUSEKEEPING_SECONDS = 3600.0
STALL_MINUTES = 2  # longer than a large import or restore
TEMPLATES_A_WRITE = 100
OFFICE_HOURS_OFF = Setting("office-hours-off", bool, False, scope=Scope.DOOR)
LENS_OFFSET: Setting[float | None] = Setting("lens-offset", float | None, None, scope=Scope.DOOR)


class Reports(Protocol):
    """What the store's thread tells, and asks of, the rest of the daemon."""

    @property
    def door_state(self) -> DoorState: ...

    def set_access_list(self, access: AccessList) -> None:
        """Returns once the door decides by it."""

    def call_off_office_hours(self) -> None: ...

    def set_fault(self, part: Part, cause: str | None) -> None: ...

    def log(self, kind: EventKind, **facts: Any) -> None: ...

    def publish(self, events: list[Event]) -> None:
        """Events that are in the log, or that the disk has refused."""

    def on_store_change(self, people: list[str] | None) -> None:
        """After an order has changed these people or the settings. None means anything at all."""


class StoreThread:
    """Its public methods queue work for the thread. Only `flush` and `close` wait for it."""

    def __init__(
        self, store: Store, admin: AdminProcess, clock: DoorClock, reports: Reports, simulated: bool
    ) -> None:
        self.store = store
        self.executor = SerialExecutor("store")
        self.unsaved = UnsavedOrders(store.state_dir)
        self._admin, self._clock, self._reports = admin, clock, reports
        self._simulated = simulated
        self._logbook = Logbook(store, clock, reports.publish)
        self._sync = GallerySync(store, partial(self.executor.submit, self._send_more))
        self._rebuilt: list[messages.Rebuilt] = []
        self._logged_unusable: set[str] = set()
        self._write_error: str | None = None
        self._disk_fault: str | None = None
        self._unsaved_lockdown: Callable[[], None] | None = None  # tries again
        self._round: Future[None] | None = None  # the last job that `tick` queued
        self._stalled_at = 0.0  # on the system's clock: the disk does not follow a simulated one
        self._tick_at = clock.monotonic() + RETRY_SECONDS
        self._housekeeping_at = clock.monotonic() + HOUSEKEEPING_SECONDS

    def log(self, events: list[Event]) -> None:
        self._logbook.add(events)
        self.executor.submit(self._write_log)

    def load(self, to_worker: SendToWorker) -> None:
        self.executor.submit(self._load, to_worker)

    def hear(self, message: messages.ForStoreThread) -> None:
        self.executor.submit(self._hear, message)

    def operate(self, file: int, actor: str, roles: frozenset[Role]) -> Future[None]:
        """A client's operation. Its reply replaces its request in the file."""
        return self.executor.submit(self._operate, file, actor, roles)

    def run(self, job: Callable[[Context], T], actor: str) -> Future[T]:
        """The daemon's own work. It shares the relay's interpreter, so keep each step small."""
        return self.executor.submit(self._run, job, actor)

    def save_lockdown(self, on: bool, actor: str, then: Callable[[], object]) -> Future[None]:
        return self.executor.submit(self._save_lockdown, on, actor, then)

    def keep_office_hours_off(self, off: bool) -> None:
        self.executor.submit(self._keep, OFFICE_HOURS_OFF, off)

    def flush(self, wait_seconds: float | None) -> None:
        """An operation that is still running after that long is cut short."""
        written = self.executor.submit(self._write_log)
        if wait([written], wait_seconds).not_done:
            self._admin.interrupt()
            wait([written], wait_seconds)

    def close(self, wait_seconds: float | None) -> None:
        self.executor.submit(self._admin.stop)
        self.executor.submit(self.store.close)
        self.executor.close(wait_seconds)

    def tick(self, now: float) -> None:
        if now < self._tick_at:
            return
        self._tick_at = now + RETRY_SECONDS
        if self._round and not self._round.done():
            if time.monotonic() >= self._stalled_at:
                self._show_disk(f"the disk has not answered for {STALL_MINUTES} minutes")
            return
        self._stalled_at = time.monotonic() + 60 * STALL_MINUTES
        is_owed = self._write_error or self._unsaved_lockdown or self.unsaved.bans
        troubled = is_owed or not self._sync.access.known
        if troubled or now >= self._housekeeping_at:
            self._housekeeping_at = now + HOUSEKEEPING_SECONDS
            self._round = self.executor.submit(self._tend)
        else:
            self._round = self.executor.submit(self._look_round)

    def _load(self, to_worker: SendToWorker) -> None:
        offset = None
        with suppress(Fault):  # catching up shows it, and the reader can learn the offset again
            offset = self.store.get(LENS_OFFSET)
        self._save_rebuilt()
        self._sync.attach(to_worker, messages.Loaded(offset))
        self._catch_up()

    def _tend(self) -> None:
        self._admin.stop_if_idle()
        self._catch_up()
        self._save_bans()
        self._write_log()
        if self._sync.access.known:
            with self._writing():
                self._logbook.prune()
            if self._unsaved_lockdown:
                self._unsaved_lockdown()

    def _look_round(self) -> None:
        self._admin.stop_if_idle()
        self._report_disk()
        heap.give_back()

    def _catch_up(self, changed: list[str] | None = None) -> None:
        """Brings the door and the worker into step with the store, or else shuts the door."""
        was_known = self._sync.access.known
        try:
            if (changed is None or not was_known) and self.store.exists():
                self.store.check()  # a start that fails makes no store
                self._logbook.recall_time()
            if not was_known and self.store.get(OFFICE_HOURS_OFF):
                self._reports.call_off_office_hours()
            self._sync.read_access_list(self.unsaved.bans, changed)
        except Fault as error:
            self._shut_door(error)
        else:
            self._reports.set_access_list(self._sync.access)
        self._send_more()
        if self._sync.access.known:
            self._reports.set_fault(Part.STORE, None)
            if not was_known:
                self._reports.on_store_change(None)

    def _send_more(self) -> None:
        try:
            for eye in self._sync.send_more():
                self._report_unusable(eye)
        except Fault as error:
            self._shut_door(error)
            self._sync.send_more()  # the worker must still hear that no more is coming
        self._reports.set_fault(Part.TEMPLATES, self._sync.problem)

    def _shut_door(self, error: Fault) -> None:
        """Until `tick` finds the store readable again."""
        self._sync.forget_access_list()
        self._reports.set_access_list(self._sync.access)
        self._reports.set_fault(Part.STORE, str(error))

    def _write_log(self) -> None:
        with self._writing():
            if self._logbook.write():
                self._write_error = None

    def _report_disk(self) -> None:
        cause = self._write_error
        with suppress(OSError):
            if not cause and shutil.disk_usage(self.store.state_dir).free < LEAST_FREE_BYTES:
                cause = f"the disk that holds {self.store.state_dir} is full"
        if bans := self.unsaved.bans:
            people = f"{len(bans):,} {'person' if len(bans) == 1 else 'people'}"
            cause = f"{cause or next(iter(bans)).cause}; bans on {people} hold, but are not saved"
        self._show_disk(cause)

    def _show_disk(self, cause: str | None) -> None:
        if cause != self._disk_fault:
            self._disk_fault = cause
            self._reports.set_fault(Part.DISK, cause)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A write that fails is shown, but keeps members out only if the store itself is lost."""
        try:
            yield
        except Fault as error:
            if isinstance(error, Unreadable) and self._sync.access.known:
                self._catch_up()
            if not isinstance(error, Unreadable) or self._sync.access.known:
                self._write_error = str(error)
        self._report_disk()

    def _hear(self, message: messages.ForStoreThread) -> None:
        match message:
            case messages.Learnt():
                self._save_rebuilt()  # first, since saving a template discards its mask
                with self._writing(), self.store.transaction(routine=True):
                    self.store.save_mask(message.eye, message.mask)
            case messages.LensLearnt():
                self._keep(LENS_OFFSET, message.dioptres)
            case messages.Outdated():
                self._sync.note_outdated(message.eyes)
            case messages.Rebuilt():
                self._sync.send_rebuilt(message.eye, message.template)
                self._rebuilt.append(message)
            case messages.Unusable():
                self._report_unusable(message.eye)
        self._send_more()
        if len(self._rebuilt) >= TEMPLATES_A_WRITE or not self._sync.is_rebuilding:
            self._save_rebuilt()

    def _keep(self, setting: Setting[T], value: T) -> None:
        with self._writing():
            self.store.set(setting, value)

    def _save_rebuilt(self) -> None:
        rebuilt, self._rebuilt = self._rebuilt, []
        if rebuilt:
            with self._writing(), self.store.transaction(routine=True):
                for each in rebuilt:
                    self.store.save_template(each.eye, each.template)

    def _report_unusable(self, eye: str) -> None:
        self._sync.mark_unusable(eye)
        access = self._sync.access
        if (person := access.owner_of(eye)) and eye not in self._logged_unusable:
            self._logged_unusable.add(eye)  # once, however often the worker is restarted
            self._reports.log(
                EventKind.EYE_DAMAGED,
                person=person.id,
                name=person.name,
                eye=access.owners[eye].side,
                detail="enrol this eye again",
            )

    def _circumstances(self, actor: str, roles: frozenset[Role]) -> Circumstances:
        clock, door = self._clock, self._reports.door_state
        in_lockdown = self._sync.access.lockdown or door.lockdown
        now = clock.date(), clock.trusted()
        return Circumstances(
            actor, roles, *now, self._simulated, in_lockdown, door, self.unsaved.bans
        )

    def _context(self, actor: str) -> Context:
        circumstances = self._circumstances(actor, frozenset({Role.ADMIN}))
        return Context(self.store, **structs.asdict(circumstances))

    def _operate(self, file: int, actor: str, roles: frozenset[Role]) -> None:
        # First these, so that the operation sees, and follows, all that has happened.
        self._save_bans()
        self._write_log()
        parts = self._admin.perform(file, self._circumstances(actor, roles))
        if held := self._follow(parts, announce=True):
            raise Fault(self._explain(held[0]))

    def _explain(self, ban: Ban) -> str:
        in_site = self._sync.access.calendar.door
        return (
            f"the order holds at this door, but is not saved ({ban.cause}). "
            f"{'Nothing is deleted yet. ' if ban.tombstone else ''}"
            f"It will be saved as soon as the store can be written; until then {self.unsaved.risk}"
            f"{'. Other doors have not heard: give it at a sound manager too' if in_site else ''}"
        )

    def _run(self, job: Callable[[Context], T], actor: str, announce: bool = False) -> T:
        self._write_log()
        context = self._context(actor)
        try:
            result = job(context)
        except Exception as error:
            self._hold(context.refused_bans)
            # One of its transactions may have been committed before another failed.
            if isinstance(error, Fault) or context.changed_people or context.settings_changed:
                self._catch_up()
            raise
        self._follow([outcome_of(context)], announce)
        return result

    def _follow(self, parts: Iterable[Outcome], announce: bool) -> list[Ban]:
        """Catches up with what an operation did, and publishes its events. Gives the bans held."""
        people: list[str] | None = []
        held: list[Ban] = []
        changed = False
        try:
            for part in parts:
                self._hold(part.refused_bans)
                held += part.refused_bans
                restored = any(event.event == EventKind.RESTORED for event in part.events)
                if restored:
                    self._sync.resend_all()
                if restored or part.store_failed:  # it may have failed only after the commit
                    people, changed = None, True
                    self._catch_up()
                elif part.people or part.settings_changed:
                    people, changed = part.people, True
                    self._catch_up(people)
                self._reports.publish(part.events)
        except Fault:
            people, changed = None, True
            self._catch_up()
            raise
        finally:
            if changed and announce:
                self._reports.on_store_change(people)
        return held

    def _hold(self, bans: list[Ban]) -> None:
        if bans:
            self.unsaved.set_bans(self.unsaved.bans.adding(bans))
            self._catch_up(list({ban.person_id for ban in bans}))
            self._report_disk()

    def _save_bans(self) -> None:
        """Each in a transaction of its own, since a full disk has room for only a small one."""
        waiting = deque(self.unsaved.bans)
        if not (waiting and self._sync.access.known):
            return
        with self._writing():
            try:
                while waiting:
                    ban = waiting[0]
                    context = self._context(ban.actor)
                    context = replace(context, now=ban.time, clock_trusted=ban.clock_trusted)
                    take_ban(context, ban)
                    waiting.popleft()
                    self._follow([outcome_of(context)], announce=True)
            finally:
                self.unsaved.set_bans(HeldBans().adding(waiting))

    def _save_lockdown(self, on: bool, actor: str, then: Callable[[], object]) -> None:
        if on:
            self._unsaved_lockdown = partial(self._save_lockdown, on, actor, then)
        try:
            self._run(SetLockdown(on).run, actor, announce=True)
        except Fault as fault:
            if on:
                self.unsaved.set_lockdown(actor)
                raise Fault(
                    f"the lockdown holds, but is not saved ({fault}). It will be saved as soon as "
                    f"the store can be written; until then {self.unsaved.risk}"
                ) from None
            access = self._sync.access
            if not self._unsaved_lockdown or access.lockdown or not access.known:
                raise
            # Only memory holds it, so it can be ended with no write.
            self._reports.log(EventKind.LOCKDOWN_ENDED, actor=actor, detail="it was never saved")
        self._unsaved_lockdown = None
        self.unsaved.set_lockdown(None)
        then()
