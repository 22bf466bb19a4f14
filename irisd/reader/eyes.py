"""Notices that something has come, finds its eyes, and follows them from frame to frame."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from irisd.devices.cameras.frames import Clock, Frame
from irisd.reader import defocus
from irisd.vision.capture import FoundEye, find_eyes, find_other_eye, follow_eye
from irisd.vision.quality import ENTRY, Gate, shortfall
from irisd.vision.types import Capture, Grey, Reason, Window

_SEARCH_GAP_SECONDS = 0.29  # between searches for a second eye, and between thorough ones
# Of the time, at most. On a slow processor a thorough search lasts for ten frames or more, in which
# nobody steers the lens, and a blurred eye is found sooner by moving the lens than by searching.
_THOROUGH_SHARE = 0.33
_LOST_GAP_SECONDS = 0.09  # between searches while there is no eye to follow
_BLINK_SECONDS = 0.4  # for which an eye that has gone is expected back
_MEMORY_SECONDS = 2.0  # for which a place is remembered without a look, as in a liveness check
_SAME_EYE_DIAMETERS = 2.5  # a person's eyes are some five iris diameters apart
_CONVINCING_AREA = 0.3  # share of an iris that must show at first; half will do to follow it
# Glints are sought this many iris diameters about the pupil's centre, in a patch of 20 pixels.
_GLINT_REACH, _WIDEST_GLINT = 0.3, np.ones((7, 7), np.uint8)
_FAINTEST_GLINT = 20  # grey levels above its surroundings
_PALEST_PUPIL = 0.8  # of the iris's grey, in an eye that shows no glint
_WIDEST_SHARP_GLINT = 0.08  # of the iris's width
_LEAST_IRIS_RADIUS = 20  # pixels, at 50 cm
# Points in a pupil of radius 1, on two rings in its core and two further out.
_RINGS = np.outer([0.1, 0.25, 0.6, 0.72], np.exp(1j * np.arange(16) * math.tau / 16)).astype("c8")
# A ratio and a difference of grey levels, which noise and the sky's reflection do not reach.
_CORE_CONTRAST, _CORE_MARGIN = 1.4, 6
_USUAL_DILATION = 0.38
_SIZE_ERROR = 0.05  # as a share, in one measurement; a still eye is held to this and its sway
_SIZE_JUMP = 0.25  # logarithm of the ratio of an iris's size to the size expected
_WALKING_GROWTH = 1.5  # share by which the iris of someone walking up grows in a second
_SPEED_SECONDS = 0.13  # over which speed is measured, so that a pixel's error counts for little
# The speeds of someone who has stopped, and only sways: in iris diameters a second across the
# picture, and in the share by which the iris grows in a second.
_STILL_ACROSS, _STILL_GROWTH = 2.5, 0.3

_LEAST_CHANGE = 10  # grey levels, over a few pixels of the thumbnail
_ARRIVAL_SHARE = 0.03  # of the picture changes at once; a face at 45 cm fills a sixth
_ALERT_SECONDS = 2.5  # after the last such change: time to try the lens at every distance
_STOPPED_SECONDS, _WALK_SECONDS = 0.35, 1.0  # without such a change; and from the first
_TOO_FAR_SECONDS = 0.25  # from the first, while a walker's eyes are too small to find
_EAGER_SECONDS = 5.0  # of an alert, after which it is a busy street and no arrival
_BUSY_GAP_SECONDS = 1.0  # between thorough searches of such a street


@dataclass(frozen=True)
class SeenEye:
    window: Window  # in the large stream
    grey: Grey  # what the window held
    capture: Capture
    reason: Reason | None  # why the capture is not good enough

    @property
    def place(self) -> tuple[float, float]:
        """Of the iris's centre, in the large stream."""
        iris = self.capture.segmentation.iris
        return self.window.left + iris.x, self.window.top + iris.y

    @property
    def diameter(self) -> float:
        return self.capture.quality.diameter

    @cached_property
    def rim_width(self) -> float:
        return defocus.rim_width(self.grey, self.capture)

    @cached_property
    def glint_width(self) -> float:
        width = defocus.glint_width(self.grey, self.capture)
        # Something much wider than the rim is blurred is no LED's glint, but a window's.
        return math.nan if width > 1.6 * self.rim_width else width

    @cached_property
    def has_glint(self) -> bool:
        """Whether a bright spot lies in the pupil or beside it, as a nostril's never does."""
        patch = self._round_pupil(_GLINT_REACH * self.diameter)
        spots = cv2.morphologyEx(patch, cv2.MORPH_TOPHAT, _WIDEST_GLINT)
        return bool(spots[4:-4, 4:-4].max() >= _FAINTEST_GLINT)

    def pupil_is_an_iris(self) -> bool:
        """Whether what was taken for the pupil has a darker core, as a far eye's iris has."""
        pupil = self.capture.segmentation.pupil
        if pupil.r < _LEAST_IRIS_RADIUS:
            return False
        x, y = pupil.x + pupil.r * _RINGS.real, pupil.y + pupil.r * _RINGS.imag
        rings = np.sort(cv2.remap(self.grey, x, y, cv2.INTER_LINEAR), axis=1).astype(int)
        # Glints and lids only add light, so the darker part of each ring speaks for it.
        core, outer = rings[:2, 3].min(), rings[2:, 5].min()
        return bool(outer > _CORE_CONTRAST * core + _CORE_MARGIN)

    def is_illusion(self) -> bool:
        """A door sees far more blurred walls and faces than sharp eyes, and some look like one."""
        if not self.has_glint:
            pupil = self._round_pupil(0.7 * self.capture.segmentation.pupil.r)
            if cv2.mean(pupil)[0] > _PALEST_PUPIL * self.capture.quality.brightness:
                return True
        # Far out of focus, a whole eye can pass for a pupil, and its socket for a sharp iris.
        unmeasurable = self.reason is None and math.isnan(self.rim_width)
        return unmeasurable and not self.glint_width < _WIDEST_SHARP_GLINT * self.diameter

    def is_convincing(self) -> bool:
        """Whether it is surely an eye, with no earlier frame to vouch for it."""
        if self.reason is None:
            return True
        has_rim = self.reason is Reason.BLURRED and not math.isnan(self.rim_width)
        return self.capture.quality.usable_area >= _CONVINCING_AREA and (self.has_glint or has_rim)

    def is_near(self, other: "SeenEye") -> bool:
        """Whether the two are one eye, going by their places in frames close together."""
        return math.dist(self.place, other.place) < _SAME_EYE_DIAMETERS * self.diameter

    def _round_pupil(self, reach: float) -> Grey:
        """The square that reaches so far from the pupil's centre, as 20 pixels by 20."""
        pupil, side = self.capture.segmentation.pupil, max(round(2 * reach), 1)
        square = cv2.getRectSubPix(self.grey, (side, side), (pupil.x, pupil.y))
        return cv2.resize(square, (20, 20), interpolation=cv2.INTER_AREA)


def eyes_in(frame: Frame, gate: Gate = ENTRY, thorough: bool = True) -> Iterator[SeenEye]:
    """Up to two, the clearer first. The second costs nothing unless it is asked for."""
    return (_judged(found, gate) for found in find_eyes(frame.small, frame.crop, thorough))


def _judged(found: FoundEye, gate: Gate = ENTRY) -> SeenEye:
    return SeenEye(found.window, found.grey, found.capture, shortfall(found.capture.quality, gate))


class EyeFollower:
    """Looks where the eyes last were, which is several times cheaper than searching the frame."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.last_seen = -math.inf
        self._missed_at = math.inf  # the first look since then that found nothing
        self.growth = 0.0  # of the iris, as a share a second; positive when someone comes nearer
        self.is_still = self._has_speed = False
        self._eyes: list[SeenEye] = []
        self._searched_at = self._thorough_due = self._paired_at = -math.inf
        self._velocity = (0.0, 0.0)  # pixels a second
        # The latest frame's eye that focus and exposure may go by. Far out of focus, a glint or a
        # whole socket can pass for an iris, and steering by that would make matters worse.
        self.lead: SeenEye | None = None
        self._doubted: SeenEye | None = None
        self._path: deque[tuple[float, SeenEye]] = deque()  # of the lead

    def has_eye(self, time: float) -> bool:
        """Whether one was in view at the last look, or so lately that it may only have blinked."""
        return time - self._missed_at < _BLINK_SECONDS and time - self.last_seen < _MEMORY_SECONDS

    def may_be_blinking(self, time: float) -> bool:
        """Whether a still eye has gone so lately that it is expected back in the same place."""
        return self.is_still and self.has_eye(time)

    def eyes_in(self, frame: Frame, both: bool = True, thorough: bool = True) -> list[SeenEye]:
        """The eye that was first stays first, for as long as it can be followed."""
        eyes = self._followed(frame, 2 if both else 1)
        if self._wants_search(frame.time, eyes):
            eyes = self._search(frame, thorough and frame.time >= self._thorough_due) or eyes
        if both and len(eyes) == 1 and frame.time - self._paired_at >= _SEARCH_GAP_SECONDS:
            self._paired_at = frame.time
            eyes += _checked(frame, find_other_eye(frame.small, frame.crop, eyes[0]))
        self.lead = next((eye for eye in eyes if self._is_credible(frame.time, eye)), None)
        if eyes:
            self._doubted = None if self.lead else eyes[0]
        if self.lead:
            self._measure_speed(frame.time, self.lead)
            self._eyes = [self.lead, *(eye for eye in eyes if eye is not self.lead)]
            self.last_seen, self._missed_at = frame.time, math.inf
        else:
            self._missed_at = min(self._missed_at, frame.time)
        return eyes

    def keep_to(self, eyes: Sequence[SeenEye]) -> None:
        """Follows these of the latest frame's eyes from now on, and in this order."""
        self._eyes = list(eyes)

    def _search(self, frame: Frame, thorough: bool) -> list[SeenEye]:
        self._searched_at, began = frame.time, self._clock.monotonic()
        eyes = _checked(frame, next(find_eyes(frame.small, frame.crop, thorough), None))
        if thorough:
            taken = self._clock.monotonic() - began
            self._thorough_due = frame.time + max(_SEARCH_GAP_SECONDS, taken / _THOROUGH_SHARE)
        return eyes

    def _followed(self, frame: Frame, most: int) -> list[SeenEye]:
        if not self.has_eye(frame.time):
            return []
        # A slow processor sees few frames, between which a walker goes far.
        seconds = self._coasting(frame.time)
        right, down = (round(speed * seconds) for speed in self._velocity)
        eyes = []
        for last in self._eyes[:most]:
            left, top, width, height = last.window
            expected = replace(last, window=Window(left + right, top + down, width, height))
            eyes += _checked(frame, follow_eye(frame.small, frame.crop, expected))
        return eyes

    def _coasting(self, time: float) -> float:
        """For how many seconds the eye is taken to have kept its speed since it was last seen."""
        return 0.0 if self.is_still else min(time - self.last_seen, _BLINK_SECONDS)

    def _wants_search(self, time: float, followed: list[SeenEye]) -> bool:
        """A search costs as much as following an eye through several frames."""
        since = time - self._searched_at
        if not followed:
            return since >= _LOST_GAP_SECONDS and not self.may_be_blinking(time)
        # What is poor and shows no glint may be no eye at all.
        doubtful = all(eye.reason and math.isnan(eye.glint_width) for eye in followed)
        # And what stays out of range may be only the pupil of an eye, or its whole socket.
        doubtful |= self.is_still and followed[0].reason in (Reason.TOO_FAR, Reason.TOO_CLOSE)
        return since >= (2 if self.lead else 1) * _SEARCH_GAP_SECONDS and doubtful

    def _is_credible(self, time: float, eye: SeenEye) -> bool:
        """An iris does not change its size at a bound, unless two frames agree that it has."""
        convincing = eye.is_convincing()
        if not self.has_eye(time):
            return convincing
        sizes = [self._expected_diameter(time, eye)]
        if convincing and eye.diameter < sizes[0] / 2 and not math.isnan(eye.glint_width):
            return True  # the real eye, within an illusion
        if convincing and _is_pupil_of(self._eyes[0], eye):
            return True  # the real eye, round an illusion
        if convincing and self._doubted and eye.diameter < 2 * sizes[0]:
            sizes.append(self._doubted.diameter)
        swayed = _SIZE_ERROR + _STILL_GROWTH * (time - self.last_seen)
        limit = min(swayed, _SIZE_JUMP) if self.is_still else _SIZE_JUMP
        fits = any(abs(math.log(eye.diameter / size)) < limit for size in sizes)
        return fits and eye.capture.quality.usable_area >= _CONVINCING_AREA / 2

    def _expected_diameter(self, time: float, eye: SeenEye) -> float:
        """At the speed last measured. With none, at whichever walking speed suits this eye best."""
        last, seconds = self._eyes[0].diameter, self._coasting(time)
        if self._has_speed:
            return last * math.exp(self.growth * seconds)
        return min(max(eye.diameter, last), last * math.exp(_WALKING_GROWTH * seconds))

    def _measure_speed(self, time: float, eye: SeenEye) -> None:
        path = self._path
        if path:
            then, last = path[-1]
            jump = abs(math.log(eye.diameter / self._expected_diameter(time, eye)))
            if time - then > _MEMORY_SECONDS or jump >= _SIZE_JUMP or not eye.is_near(last):
                path.clear()
        path.append((time, eye))
        while len(path) > 1 and time - path[1][0] >= _SPEED_SECONDS:
            path.popleft()
        seconds, earlier = time - path[0][0], path[0][1]
        self._has_speed = seconds >= _SPEED_SECONDS / 2
        if not self._has_speed:
            self.growth, self.is_still, self._velocity = 0.0, False, (0.0, 0.0)
            return
        self.growth = math.log(eye.diameter / earlier.diameter) / seconds
        (x, y), (old_x, old_y) = eye.place, earlier.place
        self._velocity = (x - old_x) / seconds, (y - old_y) / seconds
        across = math.hypot(*self._velocity) / eye.diameter
        self.is_still = abs(self.growth) < _STILL_GROWTH and across < _STILL_ACROSS


def _is_pupil_of(inner: SeenEye, outer: SeenEye) -> bool:
    """Whether what was taken for one eye's iris is the other's pupil."""
    pupil = outer.capture.segmentation.pupil
    concentric = math.dist(inner.place, outer.place) < pupil.r
    return concentric and abs(math.log(2 * pupil.r / inner.diameter)) < _SIZE_JUMP


def _checked(frame: Frame, found: FoundEye | None) -> list[SeenEye]:
    """The eye, or the smaller one whose iris was taken for its pupil, or else nothing."""
    eye = found and _judged(found)
    if eye and eye.pupil_is_an_iris():
        outer = eye.capture.segmentation
        pupil = outer.pupil._replace(r=_USUAL_DILATION * outer.pupil.r)
        guess = replace(eye.capture, segmentation=replace(outer, pupil=pupil, iris=outer.pupil))
        found = follow_eye(frame.small, frame.crop, replace(eye, capture=guess))
        eye = found and _judged(found)
    return [eye] if eye and not eye.is_illusion() else []


class MotionGate:
    """Says when an idle door's picture is worth searching, and when someone may be arriving.

    That keeps an idle door cool, and stops a poster or a door knob from paying endless visits.
    """

    def __init__(self) -> None:
        self.last_motion = -math.inf
        self._alert_since = self._thorough_at = -math.inf
        self._searched: Grey | None = None
        self._previous: tuple[Grey, float] | None = None  # a thumbnail, and its sensitivity

    def is_alert(self, time: float) -> bool:
        return time - self.last_motion < _ALERT_SECONDS

    def has_arrived(self, time: float) -> bool:
        """Whether whatever moved has had time to come up to the reader."""
        stopped = time - self.last_motion > _STOPPED_SECONDS
        walked = self._is_eager(time) and time - self._alert_since > _WALK_SECONDS
        return self.is_alert(time) and (stopped or walked)

    def alert(self, time: float) -> None:
        if not self.is_alert(time):
            self._alert_since = time
        self.last_motion = time

    def watch(self, frame: Frame, thumbnail: Grey) -> None:
        """Takes every lit frame of an idle door."""
        previous, self._previous = self._previous, (thumbnail, frame.settings.sensitivity)
        if previous and math.isclose(previous[1], frame.settings.sensitivity, rel_tol=0.05):
            changed = _change(previous[0], thumbnail) >= _LEAST_CHANGE
            if np.count_nonzero(changed) > _ARRIVAL_SHARE * changed.size:
                self.alert(frame.time)

    def wants_search(self, time: float, thumbnail: Grey) -> bool:
        """If so, this picture is the one that later ones are compared with."""
        earlier = None if self._is_eager(time) else self._searched
        if earlier is not None and _change(earlier, thumbnail).max() < _LEAST_CHANGE:
            return False
        self._searched = thumbnail
        return True

    def wants_thorough_search(self, time: float) -> bool:
        if self.is_alert(time) and time - self._alert_since < _TOO_FAR_SECONDS:
            return False
        if self._is_eager(time) or time - self._thorough_at >= _BUSY_GAP_SECONDS:
            self._thorough_at = time
            return True
        return False

    def _is_eager(self, time: float) -> bool:
        return self.is_alert(time) and time - self._alert_since < _EAGER_SECONDS


def _change(one: Grey, other: Grey) -> Grey:
    return cv2.blur(cv2.absdiff(one, other), (3, 3))
