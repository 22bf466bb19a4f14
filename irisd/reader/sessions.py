"""Shows the camera to an administrator: previews, live enrolment, calibration and light tests."""

import math
import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from irisd.access.lights import Illumination
from irisd.devices.cameras.frames import Frame
from irisd.errors import Refused
from irisd.reader.challenge import try_on
from irisd.reader.eyes import SeenEye, eyes_in
from irisd.reader.illuminator import INFRARED, OFF
from irisd.reader.outcomes import LivenessResult
from irisd.reader.reader import CameraWanted, Reader
from irisd.reader.views import Calibration, LightTest, TestLights, View, Watch
from irisd.reader.visits import VisitLoop, advice_signal
from irisd.vision.quality import ENROLLMENT, shortfall
from irisd.vision.types import Reason

LONGEST_LOAN_SECONDS = 300  # for which the door may be kept from recognising anyone
_VIEW_GAP_SECONDS = 0.09
_BEST_PATIENCE_SECONDS = 2.0  # after which an enrolment takes any frame that passes its gate
_SETTLING_SECONDS = 1.5  # for the exposure to suit the scene before the LEDs are measured
_STRETCH_SECONDS = 0.3  # between choices of flashing or steady light
_TEST_SECONDS = 0.4
_EYE_TEST_SECONDS = 2.5  # to find an eye for the liveness check
_CALIBRATION_SECONDS, _CALIBRATION_PATIENCE_SECONDS = 3.0, 20.0  # with an eye in view; and in all


def serve_door(reader: Reader) -> None:
    """The whole camera loop: visits, and between them the sessions. It ends only with a Fault."""
    sessions, visits = CameraSessions(reader), VisitLoop(reader)
    reader.onlooker = sessions.show
    while True:
        with suppress(CameraWanted):
            visits.watch()
        reader.lent = True
        sessions.lend_camera()
        reader.lent = False
        with suppress(CameraWanted):
            visits.let_leave()


class CameraSessions:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._link = reader.link
        self._next_view = -math.inf
        self._impatient_at = math.inf

    def show(self, frame: Frame) -> None:
        """Sends a view of one of the door's frames, if somebody is watching."""
        watch = self._link.request
        if isinstance(watch, Watch) and frame.time >= self._next_view:
            self._send_view(frame, list(eyes_in(frame)), watch)

    def lend_camera(self) -> None:
        """Returns once the session has ended. Until then the door sees nobody."""
        link = self._link
        end = link.clock.monotonic() + LONGEST_LOAN_SECONDS
        self._impatient_at = math.inf
        while (request := link.request) and request.exclusive:
            link.guide(None)
            if link.clock.monotonic() >= end:
                minutes = LONGEST_LOAN_SECONDS // 60
                link.end_session(Refused(f"the door took its camera back after {minutes} min"))
            elif isinstance(request, Watch):
                self._sit(request, end)
            else:
                is_test = isinstance(request, TestLights)
                reply = self._test_lights() if is_test else self._calibrate()
                if reply and link.request is request:
                    link.reply(reply)
                    link.request = None
        link.guide(None)

    def _sit(self, watch: Watch, end: float) -> None:
        """Sends views for an enrolment, with the door's own focus and exposure."""
        for frame, eyes in self._attend(end, Illumination(white=watch.white)):
            if frame.time >= self._next_view:
                self._send_view(frame, eyes, watch)

    def _attend(
        self, end: float, light: Illumination = INFRARED, rocking: bool = False
    ) -> Iterator[tuple[Frame, list[SeenEye]]]:
        """Frames and their eyes, until this time or the next request.

        While no eye shows the reader idles, so that a slow start does not use up the LEDs' duty.
        """
        reader, link, request = self._reader, self._link, self._link.request
        reader.expect_visitor()
        while (now := link.clock.monotonic()) < end:
            present = reader.follower.has_eye(now)
            for frame in reader.lit_frames(_STRETCH_SECONDS, light if present else None):
                if link.request is not request:
                    return
                yield (
                    frame,
                    reader.look(frame, rocking=rocking) if present else reader.glance(frame),
                )
            if link.request is not request:
                return

    def _send_view(self, frame: Frame, eyes: list[SeenEye], watch: Watch) -> None:
        self._next_view = frame.time + _VIEW_GAP_SECONDS
        eye, side = _choose(eyes, watch.side)
        reason = eye.reason if eye else Reason.NO_IRIS
        if watch.enrolling:
            reason = self._enrollment_shortfall(frame, eye) if eye else reason
            self._link.guide(advice_signal(reason) if eye else None)
        picture = None if watch.enrolling else eye.grey if eye else frame.small
        self._link.reply(View(eye.capture if eye else None, reason, side, frame.settings, picture))

    def _enrollment_shortfall(self, frame: Frame, eye: SeenEye) -> Reason | None:
        if reason := shortfall(eye.capture.quality, ENROLLMENT):
            return self._reader.focus.advice(replace(eye, reason=reason))
        if self._reader.is_at_its_best(frame, eye):
            self._impatient_at = math.inf
            return None
        self._impatient_at = min(self._impatient_at, frame.time + _BEST_PATIENCE_SECONDS)
        return None if frame.time >= self._impatient_at else Reason.BLURRED

    def _calibrate(self) -> Calibration | None:
        """Rocks the lens about the focus of an eye, and takes the lens's offset from the blur."""
        reader, link = self._reader, self._link
        seconds_seen, last_time = 0.0, math.inf
        request, end = link.request, link.clock.monotonic() + _CALIBRATION_PATIENCE_SECONDS
        for frame, eyes in self._attend(end, rocking=True):
            if frame.time >= self._next_view:
                self._send_view(frame, eyes, Watch())
            if eyes and reader.follower.is_still:
                seconds_seen += max(frame.time - last_time, 0)
            last_time = frame.time
            if seconds_seen >= _CALIBRATION_SECONDS and eyes and eyes[0].reason is None:
                reader.learn_lens(afresh=True)
                return Calibration(reader.focus.offset, frame.settings)
        if link.request is request:
            link.end_session(
                Refused("no eye was seen clearly: look into the reader, and keep still")
            )
        return None

    def _test_lights(self) -> LightTest:
        reader = self._reader
        period = math.nan
        for frame in reader.lit_frames(_SETTLING_SECONDS, INFRARED):
            reader.look(frame)
            period = frame.period
        lights = OFF, Illumination(right=False), Illumination(left=False)
        dark, left, right = map(self._brightness, lights)
        life = self._test_liveness()
        sign = life.sign.description if life and life.sign and not life.failure else None
        return LightTest(dark, left, right, 1 / period, bool(life), life and life.failure, sign)

    def _brightness(self, lit: Illumination) -> float:
        levels = [float(each.small.mean()) for each in self._reader.lit_frames(_TEST_SECONDS, lit)]
        return statistics.median(levels) if levels else math.nan

    def _test_liveness(self) -> LivenessResult | None:
        """None if no good eye showed."""
        reader = self._reader
        for frame in reader.lit_frames(_EYE_TEST_SECONDS, INFRARED):
            for eye in reader.look(frame):
                if eye.reason is None and reader.follower.is_still:
                    return try_on(eye, reader, frame)
        return None


def _choose(eyes: list[SeenEye], side: str | None) -> tuple[SeenEye | None, str | None]:
    """The eye to show, and which of the person's it is, which takes both to tell."""
    if len(eyes) < 2:
        return next(iter(eyes), None), None
    # Facing the camera, a person has their right eye on the picture's left.
    right, left = sorted(eyes, key=lambda eye: eye.window.left)
    side = side or ("right" if eyes[0] is right else "left")
    return right if side == "right" else left, side
