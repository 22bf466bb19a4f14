"""A whole door on a fake clock: the worker's own loop, a simulated camera, and the real `Door`.

It stands where the relay's process would, at the other end of the worker's link.
"""

import bisect
import math
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from irisd.access.credentials import ForReader, Seen
from irisd.access.decision import AccessList, Owner
from irisd.access.door import Action, Door
from irisd.access.events import Event
from irisd.access.lights import Illumination, Lights, LightStep
from irisd.access.people import Person
from irisd.access.status import Moment
from irisd.config import Config
from irisd.daemon import messages
from irisd.daemon.launch import door_policy
from irisd.daemon.worker.link import RelayLink
from irisd.daemon.worker.loop import watch
from irisd.devices.cameras.frames import Camera, Frame
from irisd.reader.illuminator import OFF
from irisd.synthetic.camera import REFERENCE, Hardware, SimulatedCamera
from irisd.synthetic.scene import Subject

_LATEST_SWITCH_SECONDS = 0.003  # by which the relay's loop may be late with the lights
_EPOCH = datetime(2026, 1, 5, 12, tzinfo=UTC)


class FakeClock:
    """Time passes in `sleep` and, `slowdown` times over, while the process computes."""

    def __init__(self, slowdown: float = 0.0) -> None:
        self._slowdown = slowdown
        self._slept = -slowdown * time.process_time()
        self._stopped_at: float | None = None

    def monotonic(self) -> float:
        if not self._slowdown:
            return self._slept
        return self._slept + self._slowdown * (self._stopped_at or time.process_time())

    def sleep(self, seconds: float, /) -> None:
        self._slept += seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """For the simulation's own computing, which a real door would not do."""
        if self._stopped_at or not self._slowdown:
            yield
            return
        began = self._stopped_at = time.process_time()
        try:
            yield
        finally:
            self._stopped_at = None
            self._slept -= self._slowdown * (time.process_time() - began)


class SimulatedDoor:
    """Every run starts a fresh camera, a fresh `Door` and the clock at 0. The gallery stays."""

    def __init__(self, config: Config, eyes: Iterable[messages.GalleryEye] = ()) -> None:
        self.config = config
        self.hardware: Hardware = REFERENCE
        self.daylight = 0.0  # W/m²
        self.slowdown = 0.0  # how many times slower than this computer; 0 takes no time at all
        self.wrap_camera: Callable[[SimulatedCamera], Camera] = lambda camera: camera
        self.access = AccessList(known=True)
        self.lens_offset: float | None = None  # as the store would keep it
        self._due: list[tuple[float, Callable[[], object]]] = []
        self._until: Callable[[Any], bool]
        self._tick_at: float
        self._reset(0)
        self._members = RelayLink(self, config, self.clock).members
        for eye in eyes:
            self.put(eye)

    def put(self, eye: messages.GalleryEye) -> None:
        self._members.put([eye])
        self.access.people.setdefault(eye.person, Person(eye.person, eye.person))
        self.access.owners[eye.id] = Owner(eye.person, "left")

    def drop(self, eye: str) -> None:
        self._members.drop([eye])

    def at(self, seconds: float, happening: messages.ToWorker | Callable[[], object]) -> None:
        """In the next run, gives the worker a message at this time, or calls a function."""
        do = happening if callable(happening) else lambda: self._inbox.append(happening)
        bisect.insort(self._due, (seconds, do), key=lambda due: due[0])

    def act(self, change: Callable[..., Iterable[Action]], *arguments: object) -> None:
        """Applies one of the `Door`'s methods now."""
        now = self.clock.monotonic()
        for action in change(Moment(now, _EPOCH + timedelta(seconds=now), True), *arguments):
            if isinstance(action, Event):
                self.events.append((now, action))
            elif isinstance(action, ForReader):
                self._inbox.append(action)

    def run(
        self,
        subject: Subject,
        seconds: float,
        until: Callable[[Any], bool] = lambda message: False,
        seed: int = 0,
    ) -> "SimulatedDoor":
        """Ends early at the first of the worker's messages for which `until` is true."""
        self._reset(seed)
        self._end, self._until = seconds, until
        self.act(self.door.set_access_list, self.access)
        link = self.link = RelayLink(self, self.config, self.clock, self._members)
        link.lens_offset = self.lens_offset

        def open_camera(*_: object) -> Camera:
            camera = SimulatedCamera(
                subject, self.lit_at, self.clock, self.hardware, self.daylight, lambda: link.signal
            )
            return _Untimed(self.wrap_camera(camera), self.clock)

        with suppress(EOFError):
            watch(link, open_camera, random.Random(f"order {seed}"))
        self._due = []
        return self

    def said(self, kind: type) -> list[Any]:
        return [message for _, message in self.sent if isinstance(message, kind)]

    def times(self, kind: type) -> list[float]:
        return [when for when, message in self.sent if isinstance(message, kind)]

    def lit_at(self, when: float) -> Illumination:
        """For a time that has passed."""
        self._play_lights(when)
        return self.switchings[bisect.bisect(self.switchings, when, key=lambda s: s[0]) - 1][1]

    def send(self, message: Any) -> None:
        with self.clock.stopped():
            now = self.clock.monotonic()
            self.sent.append((now, message))
            match message:
                case messages.SetLights():
                    self._play_lights(now)
                    self._lights.follow([self._wired(step, now) for step in message.steps])
                case Seen():
                    self.act(self.door.visit, message)
                case messages.LensLearnt():
                    self.lens_offset = message.dioptres
        if self._until(message):
            raise EOFError

    def receive(self, timeout: float | None = None) -> Any:
        with self.clock.stopped():
            now = self.clock.monotonic()
            if now > self._end:
                raise EOFError
            while self._due and self._due[0][0] <= now:
                self._due.pop(0)[1]()
            if now >= self._tick_at:
                self._tick_at = now + 0.25
                self.act(self.door.tick)
            self._play_lights(now)
            if self._inbox:
                return self._inbox.popleft()
            self.clock.sleep(timeout or 0)
            return None

    def _reset(self, seed: int) -> None:
        self.clock = FakeClock(self.slowdown)
        self.door = Door(door_policy(self.config))
        self.sent: list[tuple[float, Any]] = []  # the worker's messages, with their times
        self.events: list[tuple[float, Event]] = []  # the log
        self.switchings = [(-math.inf, OFF)]  # of the lights
        self._lights = Lights(self.config.lights.max_on_seconds, self.config.lights.duty)
        self._lights_time = self._tick_at = 0.0
        self._inbox: deque[messages.ToWorker] = deque()
        self._jitter = random.Random(seed)
        self._end = math.inf
        self._until = lambda message: False

    def _wired(self, step: LightStep, now: float) -> LightStep:
        at = max(step.at, now) + self._jitter.uniform(0, _LATEST_SWITCH_SECONDS)
        return step._replace(at=at, white=step.white and "white" in self.config.pins.wired)

    def _play_lights(self, until: float) -> None:
        lights = self._lights
        while (due := max(lights.deadline, self._lights_time)) <= until:
            self._lights_time, resting_until = due, lights.resting_until
            lights.advance(due)
            self.switchings.append((due, Illumination(*lights.shown[1:])))
            if lights.resting_until != resting_until:
                self._inbox.append(messages.LightsResting(lights.resting_until - due))


class _Untimed:
    """A camera whose drawing costs the door no time. Copying its pixels does, as on a Pi."""

    def __init__(self, camera: Camera, clock: FakeClock) -> None:
        self.abilities = camera.abilities
        self.set_frame_rate, self.adjust = camera.set_frame_rate, camera.adjust
        self.close = camera.close
        self._read, self._untimed = clock.stopped()(camera.read), clock.stopped()

    def read(self) -> Frame:
        frame = self._read()
        small, crop = self._untimed(frame.copy_small), self._untimed(frame.crop)
        return replace(
            frame, copy_small=lambda: small().copy(), crop=lambda *window: crop(*window).copy()
        )
