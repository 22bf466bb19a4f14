"""The camera, its lens and its lights as one source of frames that are lit, new and sound."""

import math
import random
import zlib
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from irisd.access.lights import Illumination
from irisd.devices.cameras.frames import Camera, Frame, Settings
from irisd.errors import Fault
from irisd.reader.exposure import ExposureControl
from irisd.reader.eyes import EyeFollower, MotionGate, SeenEye
from irisd.reader.focus import focus_for, lookahead
from irisd.reader.health import PATIENCE_SECONDS, WHITE, LightWatch, exposure_fault, thumbnail
from irisd.reader.host import Host
from irisd.reader.illuminator import INFRARED, Illuminator
from irisd.reader.pace import Pace
from irisd.vision.types import Reason

# A Pi's new rate waits behind the requests already queued, at the old rate.
_SPEEDING_UP_SECONDS = 1.5
_FRAMES_REMEMBERED = 8  # a stalled driver may hand back each of its old buffers in turn


class CameraWanted(Exception):
    """An administrator needs the camera to themselves."""


class Reader:
    def __init__(
        self,
        camera: Camera,
        illuminator: Illuminator,
        link: Host,
        rng: random.Random | None = None,
    ) -> None:
        """`rng` orders the lights of the liveness check. Only a simulation may choose it."""
        self.camera = camera
        self.illuminator = illuminator
        self.link = link
        self.rng = rng or random.SystemRandom()
        config = link.config.camera
        self.focus = focus_for(config, camera.abilities, link.lens_offset)
        self.exposure = ExposureControl(config, camera.abilities)
        self.follower = EyeFollower(link.clock)
        self.pace = Pace(link.clock)
        self.sees_eye = False  # at the last look, though it may not have moved since
        self.lent = False  # to an administrator
        self.onlooker: Callable[[Frame], None] = lambda _: None
        self._thumbnail = np.zeros((1, 1), np.uint8)  # of the latest lit frame
        self._motion = MotionGate()
        self._light = LightWatch()
        self._checksums: deque[int] = deque(maxlen=_FRAMES_REMEMBERED)
        self._repeating_since: float | None = None
        self._new_frames = 0
        self._rate = config.idle_frame_rate
        self._rate_changed = -math.inf
        self._asked: Settings | None = None
        self._adjust()
        camera.set_frame_rate(self._rate)
        illuminator.hold()

    def read(self) -> Frame:
        """The next frame, however it was lit."""
        frame = self.camera.read()
        self.pace.note_frame(frame)
        self.link.serve()
        return frame

    def lit_frames(self, seconds: float, steady: Illumination | None = None) -> Iterator[Frame]:
        """At the full rate under a steady light, or else at the idle rate under flashes.

        When someone may be arriving, the camera speeds up between the flashes. Its controls are
        late by so many frames, so that brings them three times sooner.
        """
        end = self.link.clock.monotonic() + seconds
        while self.link.clock.monotonic() < end:
            if frame := self._read_lit(steady):
                yield frame

    def frames(
        self, seconds: float = math.inf, steady: Illumination | None = None
    ) -> Iterator[Frame]:
        """The lit frames that are fit for the door. Raises CameraWanted."""
        return filter(self._is_fit, self.lit_frames(seconds, steady))

    def read_fit(self, steady: Illumination) -> Frame | None:
        """The next frame, if it is one that `frames` would give."""
        frame = self._read_lit(steady)
        return frame if frame and self._is_fit(frame) else None

    def look(self, frame: Frame, both: bool = True, rocking: bool = False) -> list[SeenEye]:
        """Follows the eyes, and steers focus and exposure by them. Both LEDs must have shone.

        With `rocking`, the lens keeps trying either side of the best focus.
        """
        began = self.link.clock.monotonic()
        eyes = self.follower.eyes_in(frame, both)
        if eyes:
            self.pace.note_look(self.link.clock.monotonic() - began)
        self.sees_eye = bool(eyes)
        self._steer(frame, eyes, rocking)
        return eyes

    def glance(self, frame: Frame) -> list[SeenEye]:
        """As `look`, for an idle door: a picture that has not changed gives no eyes."""
        self._motion.watch(frame, self._thumbnail)
        eyes = []
        if self._motion.wants_search(frame.time, self._thumbnail):
            thorough = self.sees_eye or self._motion.wants_thorough_search(frame.time)
            eyes = self.follower.eyes_in(frame, both=False, thorough=thorough)
            eyes = eyes if self.follower.lead else []
            self.sees_eye = bool(eyes)
        if eyes or not self.sees_eye:
            self._steer(frame, eyes)
        return eyes

    def expect_visitor(self) -> None:
        """Searches as if someone had just arrived, since they may be standing there already."""
        self._motion.alert(self.link.clock.monotonic())

    def is_up_to_speed(self, frame: Frame) -> bool:
        """Whether the camera has taken up the rate that was last asked for, or never will."""
        waited = self.link.clock.monotonic() - self._rate_changed
        expected = max(frame.duration, 1 / self._rate)
        return frame.period <= 1.1 * expected or waited > _SPEEDING_UP_SECONDS

    def is_at_its_best(self, frame: Frame, eye: SeenEye) -> bool:
        """Whether the eye is still, in focus and well exposed, so that waiting would not help."""
        well_exposed = self.exposure.suits(frame, eye.capture.quality.brightness)
        return self.follower.is_still and well_exposed and self.focus.is_sharp(frame, eye)

    def learn_lens(self, afresh: bool = False) -> None:
        """Call it while a real eye is in view. With `afresh`, earlier ones count for nothing."""
        self.focus.learn(afresh)
        if self.focus.offset is not None:
            self.link.keep_lens_offset(self.focus.offset)

    def _read_lit(self, steady: Illumination | None) -> Frame | None:
        config = self.link.config.camera
        hurry = steady or self._motion.is_alert(self.link.clock.monotonic())
        self._set_rate(config.frame_rate if hurry else config.idle_frame_rate)
        if steady:
            self.illuminator.hold(steady)
        frame = self.read()
        if not steady:
            self.illuminator.flash(frame)
        if not self.illuminator.shone_on(frame, steady or INFRARED):
            return None
        self._thumbnail = thumbnail(frame.small)
        return frame if self._is_new() else None

    def _is_fit(self, frame: Frame) -> bool:
        if self.link.request and self.link.request.exclusive and not self.lent:
            raise CameraWanted
        usable = self._light.is_usable(self._thumbnail, frame.time, frame.settings.sensitivity)
        self.link.report("lighting", self._light.fault)
        self.onlooker(frame)
        if not usable:
            self._steer(frame, [])
            if exposure_fault(self._thumbnail) == WHITE and not self.exposure.has_settled(frame):
                self._motion.alert(frame.time)
        return usable

    def _steer(self, frame: Frame, eyes: list[SeenEye], rocking: bool = False) -> None:
        if lead := self.follower.lead if eyes else None:
            growth = self.follower.growth
            self.focus.follow(frame, lead, growth, self.follower.is_still, rocking)
            if lead.reason is Reason.TOO_FAR:  # to suit it now would wash it out on arrival
                self.exposure.meter_scene(frame, self._thumbnail)
            else:
                self.exposure.meter_iris(frame, lead, lookahead(growth))
        elif not self.follower.may_be_blinking(frame.time):
            attended = self.illuminator.is_steady
            self.focus.wait(frame, scanning=attended or self._motion.has_arrived(frame.time))
            self.exposure.meter_scene(frame, self._thumbnail)
        self._adjust()

    def _adjust(self) -> None:
        if (wanted := Settings(*self.exposure.wanted, self.focus.wanted)) != self._asked:
            self._asked = wanted
            self.camera.adjust(wanted)

    def _is_new(self) -> bool:
        """Raises Fault if the camera has only repeated itself for a while."""
        checksum, now = zlib.crc32(self._thumbnail.data), self.link.clock.monotonic()
        # A working sensor's noise never repeats, except where it is clipped to black or white.
        if checksum not in self._checksums or exposure_fault(self._thumbnail):
            self._checksums.append(checksum)
            self._repeating_since = None
            self._new_frames += 1
            if self._new_frames > _FRAMES_REMEMBERED:
                self.link.report("camera", None)
        elif self._repeating_since is None:
            self._repeating_since = now
        elif now - self._repeating_since >= PATIENCE_SECONDS:
            raise Fault("the camera keeps sending the same frame")
        return self._repeating_since is None

    def _set_rate(self, rate: float) -> None:
        if rate != self._rate:
            self._rate, self._rate_changed = rate, self.link.clock.monotonic()
            self.camera.set_frame_rate(rate)
