"""The relay's process: its parts, and the loop that joins them.

The loop owns every pin and never waits on disk, socket or network. It sleeps until the next
deadline, a job from another thread, or a message from the worker.
"""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from irisd.access.credentials import ForReader
from irisd.access.events import Event, EventKind, Part
from irisd.access.reasons import Denial
from irisd.access.status import Status
from irisd.config import Config, load_config
from irisd.daemon import messages, systemd
from irisd.daemon.camera_loan import CameraLoan
from irisd.daemon.clock import ASKING_SECONDS, DoorClock, TimeSource
from irisd.daemon.launch import Launch, check_polarity, check_reload
from irisd.daemon.relay.controller import Controller
from irisd.daemon.relay.handle import DoorHandle
from irisd.daemon.relay.linking import Links
from irisd.daemon.relay.supervisor import (
    StartWorker,
    Supervisor,
    WorkerProcess,
    start_worker_process,
)
from irisd.daemon.safe_level import note_levels
from irisd.daemon.server import Server
from irisd.daemon.storage.admin_process import AdminProcess
from irisd.daemon.storage.thread import StoreThread
from irisd.daemon.threads import Inbox, SerialExecutor
from irisd.devices.gpio_chip import ChipFactory, find_chip
from irisd.devices.keypad import FileKeypad, Keypad, WiegandKeypad
from irisd.devices.pins import PinFactory, Pins, SimulatedFactory, safe_levels
from irisd.errors import Fault, IrisdError, error_for
from irisd.store.store import Store

WATCHDOG_SECONDS = 1.0
RELOAD_RETRY_SECONDS = 10.0
NEEDED_TO_START = (Part.STORE, Part.WORKER, Part.CAMERA)
LOCK_WAIT_SECONDS = 5.0  # for a command that is using the store


class Daemon:
    """Holds the store, the pins and the socket until `close`, which also locks the door.

    The arguments after `on_event` stand in for the machine, in tests and benchmarks.
    """

    flush_seconds: float | None = 1.0  # how long `close` waits for the disk, and for a terminal
    clock_type = DoorClock
    has_camera = True  # which can hang, so that a silent worker must be replaced

    def __init__(
        self,
        config: Config,
        launch: Launch,
        on_event: Callable[[Event], None],
        pin_factory: PinFactory | None = None,
        time_source: TimeSource = time,
        *,
        start_worker: StartWorker = start_worker_process,
        admin_process: Callable[[Store], AdminProcess] = AdminProcess,
        system_root: Path = Path("/"),
    ) -> None:
        self.launch = launch
        self.config = config = launch.adapt(config)
        self._links = Links(config, None if launch.camera_only else launch.state_dir)
        self._running = True
        self._was_ready = self._announced = False
        self._failure: IrisdError | None = None
        self._config_error: str | None = None
        self._reload_at, self._rest_told = math.inf, 0.0
        self._watchdog_at = self._ask_hardware_at = -math.inf
        self.clock = self.clock_type(config, launch.simulate, time_source, system_root)
        with ExitStack() as held:
            store = held.enter_context(Store(launch.state_dir, wait_s=LOCK_WAIT_SECONDS))
            self._pins = held.enter_context(self._take_pins(pin_factory))
            self.inbox = Inbox()
            held.callback(self.inbox.close)
            self.controller = Controller(config, self._pins, self.clock, launch.simulate, self)
            self._camera = CameraLoan(self._lend_camera)
            self.handle = handle = DoorHandle(
                self.inbox, self.controller, self._links, self._camera, self.set_fault, on_event
            )
            self.store_thread = handle.store_thread = StoreThread(
                store, admin_process(store), self.clock, handle, launch.simulate
            )
            self._supervisor = Supervisor(
                self.start_message(), start_worker, self._load, self._on_loss, self.has_camera
            )
            self._errands = SerialExecutor("errands")
            handle.keypad = self.open_keypad()
            if handle.keypad:
                held.callback(handle.keypad.close)
            self._server = Server(launch.state_dir, config.control, handle.serve)
            held.pop_all()
        if actor := self.store_thread.unsaved.lockdown_by:
            handle.set_lockdown(True, actor)
        self._links.start(handle, self.controller.status)
        self._supervisor.tick(self.clock.monotonic())

    def run(self) -> None:
        systemd.notify("READY=1")
        while self._running:
            self.turn()
        if self._failure:
            raise self._failure

    def turn(self, longest_wait: float = math.inf) -> None:
        deadline = min(self.controller.deadline, self._supervisor.deadline)
        wait = min(deadline - self.clock.monotonic(), longest_wait)
        worker = self._supervisor.worker
        worker_spoke = self.inbox.wait(wait, worker.channel.socket if worker else None)
        self.inbox.run_jobs()
        if worker_spoke:
            for message in self._supervisor.receive(self.clock.monotonic()):
                self.hear(message)
                self.controller.tick(self.clock.monotonic())
        now = self.clock.monotonic()
        self._supervisor.tick(now)
        self.controller.tick(now)
        self.store_thread.tick(now)
        if (rest := self.controller.lights.resting_until) > self._rest_told:
            self._rest_told = rest
            self._supervisor.send(messages.LightsResting(rest - now))
        if now >= self._watchdog_at:
            self._watchdog_at = now + WATCHDOG_SECONDS
            systemd.notify("WATCHDOG=1")
            self._show_config_fault()
        if now >= self._reload_at:
            self.reload()
        if now >= self._ask_hardware_at and not self.launch.simulate:
            self._ask_hardware_at = now + ASKING_SECONDS
            self._errands.submit(self.clock.ask_hardware)

    def stop(self, failure: IrisdError | None = None) -> None:
        """The first reason stands."""
        if self._running:
            self._running, self._failure = False, failure

    def close(self) -> None:
        with self._pins:
            self.controller.shut()
        systemd.notify("STOPPING=1")
        if self._was_ready:
            self.controller.log(EventKind.STOPPED)
        self._server.close()
        self._camera.end(Fault("the daemon is stopping"))
        self.inbox.close()
        if self.handle.keypad:
            self.handle.keypad.close()
        self._supervisor.close(self.flush_seconds)
        self.store_thread.flush(self.flush_seconds)
        self._links.stop()
        self.store_thread.close(self.flush_seconds)
        self._errands.close()
        self.handle.output.close(self.flush_seconds)

    # Faults.

    def set_fault(
        self, part: Part, cause: str | None, exit_status: int = Fault.exit_status
    ) -> None:
        if cause and part in NEEDED_TO_START and not self.outlives_faults():
            self.stop(error_for(cause, exit_status))
        else:
            self.controller.set_fault(part, cause)

    def outlives_faults(self) -> bool:
        """A door stays up, so that the exit button works and it can recover.

        But someone who is starting it by hand is better served by the cause and an exit status.
        """
        return self._was_ready or systemd.under_systemd()

    def _show_config_fault(self) -> None:
        access, hours = self.controller.door.access, self.config.door.office_hours
        cause = self._config_error
        if not cause and hours and access.known and not access.calendar.spelling(hours):
            cause = f"[door] office_hours: there is no schedule called '{hours}'"
        self.set_fault(Part.CONFIG, cause)

    # Reloading.

    def reload(self) -> None:
        """A configuration that cannot be used is shown as a fault, and tried again later."""
        self._reload_at = math.inf
        self._errands.submit(self._read_config)

    def _read_config(self) -> None:
        """Runs outside the loop, since it reads files and waits for links to stop."""
        try:
            config = self.launch.adapt(load_config(self.launch.config_file))
            check_reload(self.config, config)
            links = self._links.prepare(config)
        except IrisdError as error:
            self.inbox.submit(self._refuse_config, str(error))
            return
        self._links.apply(links)
        self.inbox.submit(self._apply_config, config).result()

    def _refuse_config(self, cause: str) -> None:
        self._reload_at = self.clock.monotonic() + RELOAD_RETRY_SECONDS
        self._config_error = f"{cause} (the last good configuration still applies)"
        self._show_config_fault()

    def _apply_config(self, config: Config) -> None:
        self.config = self.clock.config = config
        self.controller.configure(config)
        self._forget_worker("the configuration was reloaded")
        self._supervisor.restart(self.clock.monotonic(), self.start_message())
        self._config_error = None
        self._show_config_fault()
        self.controller.log(EventKind.RELOADED)

    # Devices.

    def _take_pins(self, factory: PinFactory | None) -> Pins:
        unused = self.launch.unused_pins(self.config)
        if factory is None and self.launch.simulate:
            factory = SimulatedFactory()
        elif factory is None:
            chip, _ = find_chip()
            if "relay" not in unused:
                check_polarity(self.config)
            note_levels(safe_levels(self.config.pins, unused))
            factory = ChipFactory(chip)
        return Pins(self.config.pins, factory, unused)

    def open_keypad(self) -> Keypad | None:
        config, present = self.config.keypad, self.handle.present
        if config is None:
            return None
        if self.launch.simulate:  # which takes no real pin
            return FileKeypad(Path(config.device), present) if config.device else Keypad(present)
        report = partial(self.handle.set_fault, Part.KEYPAD)
        return WiegandKeypad(find_chip()[0], (config.data0, config.data1), present, report)

    # The worker.

    def start_message(self) -> messages.Start:
        return messages.Start(self.config)

    def hear(self, message: messages.FromWorker) -> None:
        controller = self.controller
        match message:
            case messages.SetLights():
                controller.lights.follow(message.steps)
            case messages.Seen():
                controller.act(controller.door.visit, message)
                controller.guide(None)
            case messages.Guide():
                controller.guide(message.signal)
            case messages.Ready():
                controller.set_worker_ready(True)
                controller.set_fault(Part.WORKER, None)
                self._announce()
            case messages.Trouble():
                self.set_fault(Part(message.part), message.cause)
            case messages.SessionOutput() | messages.SessionEnded():
                self._camera.hear(message)
            case _ if isinstance(message, messages.ForStoreThread):
                self.store_thread.hear(message)

    def _announce(self) -> None:
        controller = self.controller
        if controller.worker_ready and controller.door.access.known and not self._announced:
            self._announced = self._was_ready = True
            if not controller.faults.is_flapping(Part.WORKER):
                controller.log(EventKind.READY)

    def _load(self, worker: WorkerProcess) -> None:
        self.store_thread.load(worker.send)

    def _on_loss(self, failure: messages.Failed) -> None:
        self._forget_worker(failure.cause)
        self.set_fault(Part.WORKER, failure.cause, failure.exit_status)

    def _forget_worker(self, cause: str) -> None:
        self._announced = False
        self.controller.set_worker_ready(False)
        self._camera.end(Fault(cause))

    def _lend_camera(self, message: messages.ToWorker) -> None:
        """Called from a client's thread."""
        if isinstance(message, messages.OpenSession) and self._supervisor.worker is None:
            cause = self.controller.status.faults.get(Part.WORKER, "it is starting: try again")
            raise Fault(f"the camera is not available: {cause}")
        self.inbox.submit(self._supervisor.send, message)

    # The controller's outputs.

    def log(self, events: list[Event]) -> None:
        self.store_thread.log(events)

    def show_status(self, status: Status) -> None:
        self._links.on_status(status)
        systemd.notify(f"STATUS={systemd.summary(status)}")
        self._announce()

    def keep_office_hours_off(self, off: bool) -> None:
        self.store_thread.keep_office_hours_off(off)

    def tell_reader(self, message: ForReader) -> None:
        self._supervisor.send(message)

    def send_card(self, card: int) -> None:
        if self._links.send_card(card):  # the panel went in the moment since the decision
            self.controller.log(EventKind.CARD_DROPPED, reason=Denial.PANEL_OFFLINE)
