"""Watching an eye that matched for a sign of living tissue: the pupil's reflex, or a blink."""

import math
from collections.abc import Sequence

from irisd.devices.cameras.frames import Frame
from irisd.reader.backlog import Backlog
from irisd.reader.eyes import SeenEye
from irisd.reader.identity import IdentityCheck, MatchedEye
from irisd.vision.blink import BlinkDetector
from irisd.vision.liveness import Sign
from irisd.vision.reflex import LEAST_SHRINKAGE, ReflexDetector
from irisd.vision.types import SHRINK, Capture, Circle, Grey, Segmentation

_STIRRING_SHRINKAGE = 0.04  # of the pupil's width: more than its unrest, and less than a reflex
_SHORTEST_BLINK_SECONDS = 0.06  # out of sight; any less is a flicker of the picture
_USUAL_BLINK_SECONDS = 0.35  # an eye that stays hidden for longer may only have changed its look
_RISING_SECONDS = 0.1  # for which a lid goes on rising after the eye shows again
_AS_WIDE = 0.95  # of the iris that showed before: it varies about so much in an open eye
_PUPIL_GAP_SECONDS = 0.09  # between measurements of a pupil that has not begun to shrink
_PUPIL_SHARE = 0.15  # of the time, while a blink is awaited
_CONFIRMING_GAP_SECONDS = 0.25  # between checks that the open eye is still the one that matched
_AFTER_BLINK_SECONDS = 0.5  # within which the lid must have opened on that iris


class TissueWatch:
    """Watches one eye for a reflex or a blink, and makes sure that it is the iris that matched."""

    def __init__(
        self,
        matched: MatchedEye,
        frame: Frame,
        identity: IdentityCheck,
        backlog: Backlog,
        takes_blink: bool,
    ) -> None:
        self._eye, self._matched = matched
        self._identity, self._backlog = identity, backlog
        self.sign: Sign | None = None
        self.half_blinked = False
        self.missed_at = -math.inf  # when the eye last opened from what did not count as a blink
        self.confirmed_at = -math.inf  # when that iris was last seen, with the eye open
        self.is_first = True  # whether the reader follows this eye before the other
        self._baseline = self._eye.grey, self._eye.capture.segmentation
        self._reflex: ReflexDetector | None = None
        self._lid: BlinkDetector | None = None
        self._blinked_at = self._taken_at = self._followed_at = -math.inf
        self._hidden_at = math.inf  # the first frame in which the lid's detector lost the open eye
        self._open_area = 0.0  # the share of the iris that showed at `confirmed_at`
        self._takes_blink = takes_blink
        self._least_gap = 0.0  # seconds between measurements of the pupil
        if self._eye.capture is self._matched or self._is_theirs(self._eye.capture):
            self._confirm(frame)

    @property
    def may_be_blinking(self) -> bool:
        """Whether the eye has gone from sight so lately that a look for it would be wasted."""
        return 0 <= self._followed_at - self._hidden_at < _USUAL_BLINK_SECONDS and not self.sign

    @property
    def lid_is_up(self) -> bool:
        """Whether no blink is under way, or has only just ended."""
        since_blink = self._followed_at - max(self._blinked_at, self.missed_at)
        return not (self.may_be_blinking or since_blink < _RISING_SECONDS)

    @property
    def reflex_is_near(self) -> bool:
        shrunk = self._reflex is not None and self._reflex.shrinkage >= LEAST_SHRINKAGE
        return shrunk and not self.sign

    @property
    def pupil_stirs(self) -> bool:
        return self._reflex is not None and self._reflex.shrinkage >= _STIRRING_SHRINKAGE

    def take_baseline(self, grey: Grey, place: Segmentation) -> None:
        """A picture in white light, taken before the pupil could react."""
        self._baseline = grey, place

    def follow_lid(self, frame: Frame) -> None:
        """Call it for every frame."""
        self._followed_at = frame.time
        if not self._lid or self.sign:
            return
        if blink := self._lid.add(frame.time, frame.small):
            if not blink.covered_iris:
                self.half_blinked = True
            elif not blink.could_be_finger:
                self._blinked_at = frame.time
        was_shut = frame.time - self._hidden_at >= _SHORTEST_BLINK_SECONDS
        if was_shut and not self._lid.eye_hidden and self._blinked_at != frame.time:
            self.missed_at = frame.time
        self._hidden_at = min(self._hidden_at, frame.time) if self._lid.eye_hidden else math.inf

    def has_blinked(self, time: float) -> bool:
        """Whether it did so lately enough for a look at the iris now to make that the sign."""
        return not self.sign and time - self._blinked_at <= _AFTER_BLINK_SECONDS

    def await_blink(self, look_seconds: float) -> None:
        """From now on the pupil gets only a small share of the time, lest a blink be missed."""
        self._least_gap = look_seconds / _PUPIL_SHARE

    def wants_look(self, time: float, in_white_light: bool) -> bool:
        """Whether the eye is worth capturing in this frame, which costs more than `follow_lid`."""
        if self.sign or self.may_be_blinking:
            return False
        gap = max(0 if self.pupil_stirs else _PUPIL_GAP_SECONDS, self._least_gap)
        gap = 0 if self.reflex_is_near else gap
        pupil_due = in_white_light and time - self._taken_at >= gap
        rested = time - self._taken_at >= _PUPIL_GAP_SECONDS
        return pupil_due or self.has_blinked(time) or (rested and self._is_confirmation_due(time))

    def take(self, frame: Frame, eyes: Sequence[SeenEye], in_white_light: bool) -> None:
        eye = next((each for each in eyes if each.is_near(self._eye)), None)
        self.is_first = eye is not None and eye is eyes[0]
        if eye is None or not self.wants_look(frame.time, in_white_light):
            return
        self._eye, self._taken_at, found = eye, frame.time, eye.capture.segmentation
        reflex = False
        if in_white_light:
            self._backlog.keep_up()
            self._reflex = self._reflex or ReflexDetector(*self._baseline)
            reflex = self._reflex.shows_reflex(eye.grey, found)
        blinked = self.has_blinked(frame.time)
        # The lids are followed from a picture of the open eye, so it must not be one of a blink.
        as_wide = eye.capture.quality.usable_area >= _AS_WIDE * self._open_area
        overdue = frame.time - self.confirmed_at >= 2 * _CONFIRMING_GAP_SECONDS
        is_open = as_wide or (overdue and self._hidden_at == math.inf)
        wanted = reflex or blinked or (is_open and self._is_confirmation_due(frame.time))
        if not (wanted and self._is_theirs(eye.capture)):
            return
        if reflex or blinked:
            self.sign = Sign.REFLEX if reflex else Sign.BLINK
        else:
            self._confirm(frame)

    def _confirm(self, frame: Frame) -> None:
        """From here on, the lid is followed from this picture of the right iris."""
        self.confirmed_at, self._hidden_at = frame.time, math.inf
        self._open_area = self._eye.capture.quality.usable_area
        if self._takes_blink:
            self._backlog.keep_up()
            # A pixel of the small stream lies in the middle of those that it stands for.
            x, y = ((at + 0.5) / SHRINK - 0.5 for at in self._eye.place)
            iris = Circle(x, y, self._eye.capture.segmentation.iris.r / SHRINK)
            if self._lid:
                self._lid.renew(frame.time, frame.small, iris)
            else:
                self._lid = BlinkDetector(frame.time, frame.small, iris)

    def _is_confirmation_due(self, time: float) -> bool:
        return self.lid_is_up and time - self.confirmed_at >= _CONFIRMING_GAP_SECONDS

    def _is_theirs(self, capture: Capture) -> bool:
        self._backlog.keep_up()
        if not self._identity.same_eye(self._matched, capture):
            return False
        self._backlog.keep_up()
        return self._identity.is_enrolled(capture)
