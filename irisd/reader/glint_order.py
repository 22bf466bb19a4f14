"""One run through a random order of the infrared LEDs, which the glints must follow.

Each step has one frame, and a frame that is missed spoils the order. So the frames are examined in
short pieces of work, each begun only if it will end before the camera replaces the next frame. A
slow processor falls behind, and finishes after the last step.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
# Daylight shows as an eye that stays this bright with no LED, or with one.
_DAYLIT_SHARES = (0.7, 0.88)
_EVENLY_LIT_SHARE = 0.85  # of that brightness; one LED alone gives about 0.73 in the dark
_GAMMA = 2.2  # of most cameras


class _Step(NamedTuple):
    lit: Pair
    time: float  # at which its frame begins


class _Sighting(NamedTuple):
    """One eye in one step."""

    step: _Step
    grey: Grey
    place: Segmentation  # where the glints' tracker found it
    matched: Capture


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
        self._lit_brightness = _brightness(self._eyes[0].eye.grey, frame)
        return times[0], times[-1]

    def examine(self, on_step: Callable[[float], None]) -> LivenessFailure | None:
        """Ends at the first wrong step. `on_step` is given each step's time, as its frame comes."""
        self._on_step = on_step
        try:
            return self._examine()
        except _FrameMissed:
            return LivenessFailure.LATE

    def _examine(self) -> LivenessFailure | None:
        trackers = [self._tracker(eye.grey, eye.capture.segmentation) for eye, _ in self._eyes]
        steps = self._steps
        answered: list[list[Pair]] = [[] for _ in trackers]  # the lights that each has seen
        if self._starts_white:
            steps = steps[1:]
            for index, grey in enumerate(self._next_pictures()):
                if baseline := self._baseline(grey, trackers[index], self._eyes[index].matched):
                    self.baselines[index], trackers[index] = baseline, self._tracker(*baseline)
                else:
                    answered[index].append(_BOTH)
        sightings = []
        for step in steps:
            for index, grey in enumerate(self._next_pictures()):
                answered[index].append(step.lit)
                with self._piece_of_work():
                    place = trackers[index].follow(grey)
                    if not trackers[index].followed(answered[index]):
                        return LivenessFailure.GLINTS
                sightings.append(_Sighting(step, grey, place, self._eyes[index].matched))
        # This comes last, since a search or a borderline match takes as long as several steps.
        return None if self._shows_member(sightings) else LivenessFailure.SWAPPED

    def _tracker(self, grey: Grey, place: Segmentation) -> GlintTracker:
        with self._piece_of_work():
            return GlintTracker(grey, place)

    def _baseline(
        self, grey: Grey, tracker: GlintTracker, matched: Capture
    ) -> tuple[Grey, Segmentation] | None:
        """The first picture in white light, if it shows the iris that matched."""
        with self._piece_of_work():
            place = tracker.follow(grey)
        return (grey, place) if self._iris_at(grey, place, matched) else None

    def _shows_member(self, sightings: Sequence[_Sighting]) -> bool:
        """Whether the iris that gave those glints is the one that matched, and the member's."""
        identity, tried = self._identity, False
        identity.start_afresh()
        # Whoever takes the eye's place part of the way through is still there in these steps.
        last_lit = [
            next(step for step in reversed(self._steps) if sum(step.lit) in leds)
            for leds in ({1}, {1, 2})
        ]
        for step, grey, place, matched in sightings:
            # Paint cannot imitate a frame that is lit by one LED, so these must match afresh.
            to_recognise = sum(step.lit) == 1 and not identity.recognised
            if not (to_recognise or step in last_lit):
                continue
            ways = [self._iris_at, self._iris_near]
            if to_recognise and tried:  # the iris may have changed its size
                ways.reverse()
            if not (capture := ways[0](grey, place, matched) or ways[1](grey, place, matched)):
                return False
            if to_recognise:
                self._backlog.keep_up()
                identity.recognise(capture)
                tried = True
        return identity.recognised

    def _iris_at(self, grey: Grey, place: Segmentation, matched: Capture) -> Capture | None:
        """The iris that lies there, if it is the one that matched."""
        with self._piece_of_work():
            tone = find_tone(grey, Circle(*place.iris[:3]))  # one LED gives half the light
            place = replace(place, tone=tone)
            capture = replace(matched, segmentation=place, normalised=normalise(grey, place))
        with self._piece_of_work():
            return capture if self._identity.same_eye(matched, capture) else None

    def _iris_near(self, grey: Grey, place: Segmentation, matched: Capture) -> Capture | None:
        """Close to the reader, a sway changes the iris's size, which only a fresh search finds."""
        self._backlog.keep_up()
        try:
            capture = capture_iris(grey, gate=None)
        except PoorCapture:
            return None
        self._backlog.keep_up()
        in_place = math.dist(capture.segmentation.iris[:2], place.iris[:2]) < place.iris.r / 4
        return capture if in_place and self._identity.same_eye(matched, capture) else None

    @contextmanager
    def _piece_of_work(self) -> Iterator[None]:
        """Takes frames until there is time for the work, and then times it."""
        pace = self._reader.pace
        if not self._coming:
            self._backlog.keep_up()
        while self._coming and not pace.has_time_before(self._coming[0].time):
            self._take_frame()
        with pace.timing_piece():
            yield

    def _next_pictures(self) -> list[Grey]:
        if not self._taken:
            self._take_frame()
        return self._taken.popleft()

    def _take_frame(self) -> None:
        lit, time = self._coming.popleft()
        frame = self._frame_at(time)
        greys = [frame.crop(*each.eye.window) for each in self._eyes]
        self._taken.append(greys)
        share = _brightness(greys[0], frame) / self._lit_brightness
        self.in_daylight |= lit != _BOTH and share > _DAYLIT_SHARES[sum(lit)]
        # In strong daylight the lids show in every step, and a blink that spoils it can count.
        if lit == _BOTH or share > _EVENLY_LIT_SHARE:
            self._backlog.keep(frame)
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


def _brightness(grey: Grey, frame: Frame) -> float:
    """The mean grey that it would have at a standard exposure."""
    return float(cv2.mean(grey)[0] / frame.settings.sensitivity ** (1 / _GAMMA))
