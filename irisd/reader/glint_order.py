"""One run through a random order of the infrared LEDs, which the glints must follow.

Each step has one frame, and a frame that is missed spoils the order. So the frames are examined in
short pieces of work, each begun only if it will end before the camera replaces the next frame. A
slow processor falls behind, and finishes after the last step.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import cv2

from irisd.access.lights import Illumination
from irisd.devices.cameras.frames import Frame
from irisd.reader.backlog import Backlog
from irisd.reader.identity import IdentityCheck, MatchedEye
from irisd.reader.outcomes import LivenessFailure
from irisd.reader.reader import Reader
from irisd.vision.capture import capture_iris
from irisd.vision.liveness import GlintTracker, Pair, random_order
from irisd.vision.normalisation import normalise
from irisd.vision.tone import find_tone
from irisd.vision.types import Capture, Circle, Grey, PoorCapture, Segmentation

_BOTH = (True, True)
_FRAME_WAIT_SECONDS = 2.0  # for a step's frame, from a camera whose clock is wrong
_FADING = 0.95  # of the slowest piece of work, with each later one
_SEARCH_PIECES = 4  # that take as long as searching a window for its iris
# Daylight shows as an eye that stays this bright with no LED, or with one.
_DAYLIT_SHARES = (0.7, 0.88)


class _Step(NamedTuple):
    lit: Pair
    time: float  # at which its frame begins


class _FrameMissed(Exception):
    pass


class GlintOrder:
    def __init__(
        self, reader: Reader, eyes: Sequence[MatchedEye], identity: IdentityCheck, backlog: Backlog
    ) -> None:
        self._reader, self._clock = reader, reader.link.clock
        self._eyes, self._identity, self._backlog = eyes, identity, backlog
        self._steps: list[_Step] = []
        self._coming: deque[_Step] = deque()
        self._taken: deque[list[Grey]] = deque()  # for each step, a picture of each eye
        self._on_step: Callable[[float], None] = lambda time: None
        self._starts_white = False
        self.in_daylight = False
        # By eye: a picture in white light, taken before the pupil could react, and the iris in it.
        self.baselines: dict[int, tuple[Grey, Segmentation]] = {}

    def start(
        self, length: int, frame: Frame, steady: Illumination, starts_white: bool
    ) -> tuple[float, float]:
        """Sets the lights going. Returns the times of the first step and of the last."""
        order = random_order(self._reader.rng, length)
        if starts_white:  # this step shows the iris and the glints as they look in white light
            order.insert(0, _BOTH)
        lights = [Illumination(*pair, steady.white) for pair in order]
        times = self._reader.illuminator.run_through(lights, frame, then=steady)
        self._steps = [_Step(*step) for step in zip(order, times, strict=True)]
        self._coming, self._starts_white = deque(self._steps), starts_white
        return times[0], times[-1]

    def examine(self, on_step: Callable[[float], None]) -> LivenessFailure | None:
        """Ends at the first wrong step. `on_step` is given each step's time, as its frame comes."""
        self._on_step = on_step
        self._identity.start_afresh()
        try:
            return self._examine()
        except _FrameMissed:
            return LivenessFailure.LATE

    def _examine(self) -> LivenessFailure | None:
        identity = self._identity
        trackers = [_EyeTracker(eye, identity, self._piece_of_work) for eye in self._eyes]
        # Whoever takes the eye's place part of the way through is still there in these steps.
        last_lit = {
            max(time for lit, time in self._steps if sum(lit) in leds) for leds in ({1}, {1, 2})
        }
        for number, (lit, time) in enumerate(self._steps):
            if not self._taken:
                self._take_frame()
            for index, grey in enumerate(self._taken.popleft()):
                tracker = trackers[index]
                if self._starts_white and number == 0:
                    if place := tracker.start_afresh(grey):
                        self.baselines[index] = grey, place
                elif not tracker.follows_lights(grey, lit):
                    return LivenessFailure.GLINTS
                elif time in last_lit or (sum(lit) == 1 and not identity.recognised):
                    if (capture := tracker.same_iris()) is None:
                        return LivenessFailure.SWAPPED
                    # Paint cannot imitate a frame that is lit by one LED.
                    if sum(lit) == 1 and not identity.recognised:
                        with self._piece_of_work(1):
                            identity.recognise(capture)
        return None if identity.recognised else LivenessFailure.SWAPPED

    @contextmanager
    def _piece_of_work(self, pieces: float) -> Iterator[None]:
        """Takes frames until there is time for so many of the usual pieces, and times the work."""
        reader, clock = self._reader, self._clock
        if not self._coming:
            self._backlog.keep_up()
        needed = pieces * (reader.piece_seconds or reader.quickest_look)
        while self._coming and needed > reader.seconds_to_spare(self._coming[0].time):
            self._take_frame()
        began = clock.monotonic()
        yield
        taken = (clock.monotonic() - began) / pieces
        reader.piece_seconds = max(taken, _FADING * reader.piece_seconds)

    def _take_frame(self) -> None:
        lit, time = self._coming.popleft()
        frame = self._frame_at(time)
        greys = [frame.crop(*each.eye.window) for each in self._eyes]
        self._taken.append(greys)
        if lit == _BOTH:
            self._backlog.keep(frame)
        else:
            share = cv2.mean(greys[0])[0] / cv2.mean(self._eyes[0].eye.grey)[0]
            self.in_daylight |= share > _DAYLIT_SHARES[sum(lit)]
        self._on_step(time)

    def _frame_at(self, time: float) -> Frame:
        give_up = max(time, self._clock.monotonic()) + _FRAME_WAIT_SECONDS
        while self._clock.monotonic() < give_up:
            frame = self._reader.read()
            if frame.time >= time + frame.period / 2:
                break
            if frame.time > time - frame.period / 2:
                return frame
        raise _FrameMissed


class _EyeTracker:
    """Follows an eye through an order, so that its iris is taken from the glints' own frames."""

    def __init__(
        self,
        matched: MatchedEye,
        identity: IdentityCheck,
        piece_of_work: Callable[[float], AbstractContextManager[None]],
    ) -> None:
        eye, self._matched = matched
        self._identity, self._piece_of_work = identity, piece_of_work
        self._grey, self._place = eye.grey, eye.capture.segmentation  # of the latest frame
        self._take_glints()

    def follows_lights(self, grey: Grey, lit: Pair) -> bool:
        """Takes the next frame. Whether the glints have been right in all of them."""
        with self._piece_of_work(1):
            self._grey, self._place = grey, self._glints.follow(grey)
            self._order.append(lit)
            return self._glints.followed(self._order)

    def start_afresh(self, grey: Grey) -> Segmentation | None:
        """Takes the glints from this frame, lit by both LEDs, if it shows the same iris."""
        self.follows_lights(grey, _BOTH)
        if self.same_iris() is None:
            return None
        self._take_glints()
        return self._place

    def same_iris(self) -> Capture | None:
        """The latest frame's, if it is the one that matched."""
        grey, matched = self._grey, self._matched
        with self._piece_of_work(1):
            tone = find_tone(grey, Circle(*self._place.iris[:3]))  # one LED gives half the light
            place = replace(self._place, tone=tone)
            latest = replace(matched, segmentation=place, normalised=normalise(grey, place))
        with self._piece_of_work(1):
            if self._identity.same_eye(matched, latest):
                return latest
        # Close to the reader, a sway changes the iris's size, which only a fresh search finds.
        with self._piece_of_work(_SEARCH_PIECES), suppress(PoorCapture):
            latest = capture_iris(grey, gate=None)
            in_place = math.dist(latest.segmentation.iris[:2], place.iris[:2]) < place.iris.r / 4
            if in_place and self._identity.same_eye(matched, latest):
                return latest
        return None

    def _take_glints(self) -> None:
        with self._piece_of_work(1):
            self._glints = GlintTracker(self._grey, self._place)
        self._order: list[Pair] = []
