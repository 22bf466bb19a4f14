"""The liveness check at the door: switch the lights, and watch the eyes that matched.

First the infrared LEDs run through a random order, which the glints must follow. The white LED, if
there is one, comes on with that order, so that the pupil is already shrinking when it ends. Then
the reader watches for one sign of living tissue: that reflex, or a blink.
"""

import math
from collections.abc import Iterator, Sequence

from irisd.access.lights import Illumination
from irisd.access.status import Signal
from irisd.devices.cameras.frames import Frame
from irisd.reader.backlog import Backlog
from irisd.reader.eyes import SeenEye
from irisd.reader.glint_order import GlintOrder
from irisd.reader.identity import IdentityCheck, MatchedEye
from irisd.reader.illuminator import INFRARED
from irisd.reader.outcomes import LivenessFailure, LivenessResult
from irisd.reader.reader import Reader
from irisd.reader.signs import TissueWatch
from irisd.vision.liveness import STEPS, Sign
from irisd.vision.reflex import REFLEX_SECONDS
from irisd.vision.types import Capture

GUESSES = 2  # orders in a visit: a blink spoils the first now and then
# A recording can blink, so only the order stops it. While a sign is awaited anyway, two more steps
# cost no time. They make a guess sixteen times less likely, which leaves room for another order.
LONG_STEPS, LONG_GUESSES = STEPS + 2, GUESSES + 1
BLINK_WAIT_SECONDS = 4.0  # people blink about this often, even unasked

_WHITE = Illumination(white=True)
_MISSES = 8  # good pictures without the eye that matched
_RETRY_SECONDS = 2.0  # to find the eye again for another order
_REOPENING_SECONDS = 0.15  # before another order, for the blink that spoiled the last to end
_REFLEX_LOOKS = 3  # before another order: two in a row show a reflex, and one may be poor
_LOOKING_GAP_SECONDS = 0.05  # between pictures that count as misses

# A pupil under this share of the iris, about 3.3 mm, has little room to shrink.
_SMALL_PUPIL = 0.28
# A blink is asked for if the pupil has not stirred so many seconds after the light came on, or has
# shown no reflex by the later time. The reflex may still settle it.
_SLUGGISH_SECONDS, _PATIENCE_SECONDS = 0.5, 0.8
_ASKING_SECONDS, _PAUSE_SECONDS = 1.3, 0.1  # most people have answered within the first
_REACTION_SECONDS = 0.2  # nobody answers a signal sooner, so it may show before the order ends
_REFOCUS_SECONDS = 0.6  # without any eye: longer than an ordinary blink
_GONE_SECONDS = 1.5  # without that iris: longer than the longest blink


def check_liveness(
    name: str, captures: Sequence[Capture], reader: Reader, frame: Frame, eyes: Sequence[SeenEye]
) -> LivenessResult:
    """Whether every capture came from this person's living eye.

    `eyes` are the good ones in `frame`.
    """
    return _Challenge(reader, name, captures).run(frame, eyes)


def try_on(eye: SeenEye, reader: Reader, frame: Frame) -> LivenessResult:
    """The same check on anyone's eye, enrolled or not."""
    return _Challenge(reader, None, [eye.capture]).run(frame, [eye])


class _Challenge:
    """One visit's check. With no name, the eye need not be anyone's in the gallery."""

    def __init__(self, reader: Reader, name: str | None, captures: Sequence[Capture]) -> None:
        self._reader, self._captures = reader, captures
        self._link = link = reader.link
        self._identity = IdentityCheck(link.gallery, name)
        self._backlog = Backlog(reader, self._steady_light)
        check = link.config.liveness.check
        self._exempt = check == "living-iris" and name is not None and link.is_exempt(name)
        self._takes_blink = check == "living-iris" and not self._exempt
        self._takes_reflex = check == "glints+pupil" or (
            self._takes_blink and "white" in link.config.pins.wired
        )
        self._small_pupil = captures[0].quality.dilation < _SMALL_PUPIL
        self._white_at = -math.inf  # when the white LED came on
        self._asked_at: float | None = None  # for a blink
        self._sharp = True  # whether an eye passed the gate at the last look
        self._eye_seen_at = link.clock.monotonic()
        self._watches: list[TissueWatch] = []

    def run(self, frame: Frame, eyes: Sequence[SeenEye]) -> LivenessResult:
        try:
            if failure := self._check_glints(frame, eyes):
                return LivenessResult(Sign.GLINTS, failure)
            if self._takes_reflex or self._takes_blink:
                return self._await_sign()
            return LivenessResult(Sign.EXEMPT if self._exempt else Sign.GLINTS)
        finally:
            self._reader.illuminator.cancel()

    def _check_glints(self, frame: Frame, eyes: Sequence[SeenEye]) -> LivenessFailure | None:
        """Runs an order whenever the eyes that matched are in view, until one settles it."""
        failure, guesses, misses = LivenessFailure.LOST, 0, 0
        later_frames = self._frames_until(self._link.clock.monotonic() + _RETRY_SECONDS)
        while True:
            gap = _LOOKING_GAP_SECONDS
            if matched := self._identity.find(self._captures, eyes):
                self._reader.follower.keep_to([each.eye for each in matched])
                if len(self._watches) != len(matched):
                    self._watches = [self._watch(eye, frame) for eye in matched]
                if (outcome := self._run_order(matched, frame)) is None:
                    return None
                self._reader.illuminator.cancel(self._steady_light(self._link.clock.monotonic()))
                self._link.guide(Signal.HOLD_STILL)
                failure, gap, self._asked_at = outcome, _REOPENING_SECONDS, None
                # An order that lost a frame could not have passed, so it is no guess.
                guesses += failure is not LivenessFailure.LATE
            elif eyes:
                misses += 1
            if guesses == (LONG_GUESSES if self._takes_blink else GUESSES) or misses == _MISSES:
                return failure
            both = misses > 0 or len(self._watches) != 1
            if (look := self._look_again(later_frames, gap, both)) is None:
                return failure
            frame, eyes = look

    def _look_again(
        self, frames: Iterator[Frame], gap: float, both: bool
    ) -> tuple[Frame, list[SeenEye]] | None:
        """A frame at least `gap` seconds on, and its good eyes. None if the frames run out."""
        due, looks = self._link.clock.monotonic() + gap, 0
        for frame in frames:
            # The blink that spoiled an order may itself be the sign.
            if any(watch.has_blinked(frame.time) for watch in self._watches):
                self._look(frame, both)
                continue
            # The glints are taken from the frame that an order starts at, so its eye must be open.
            if frame.time < due or not all(watch.lid_is_up for watch in self._watches):
                continue
            eyes, looks = self._look(frame, both), looks + 1
            # The white LED may be out by the end of another order, so the reflex goes first.
            reflex_is_near = any(watch.reflex_is_near for watch in self._watches)
            if not reflex_is_near or looks == _REFLEX_LOOKS:
                return frame, [eye for eye in eyes if eye.reason is None]
        return None

    def _run_order(self, eyes: Sequence[MatchedEye], frame: Frame) -> LivenessFailure | None:
        order = GlintOrder(self._reader, eyes, self._identity, self._backlog)
        starts_white = self._takes_reflex and self._white_at == -math.inf
        steady = _WHITE if starts_white else self._steady_light(self._link.clock.monotonic())
        length = LONG_STEPS if self._takes_blink else STEPS
        first, last = order.start(length, frame, steady, starts_white)
        if starts_white:
            self._white_at = first

        def on_step(time: float) -> None:
            self._small_pupil |= order.in_daylight
            if last - time < _REACTION_SECONDS:
                self._ask_for_blink_if_due(time)

        failure = order.examine(on_step)
        for index, baseline in order.baselines.items():
            self._watches[index].take_baseline(*baseline)
        return failure

    def _await_sign(self) -> LivenessResult:
        """Ends as soon as every eye that matched has given a sign."""
        began = self._link.clock.monotonic()
        end = began + BLINK_WAIT_SECONDS if self._takes_blink else self._white_at + REFLEX_SECONDS
        frames = self._frames_until(end)
        while waiting := [watch for watch in self._watches if watch.sign is None]:
            last_seen = max(began, min(watch.confirmed_at for watch in waiting))
            if (frame := next(frames, None)) is None or frame.time - last_seen > _GONE_SECONDS:
                return self._missed()
            self._ask_for_blink_if_due(frame.time)
            in_white_light = self._steady_light(frame.time).white
            if any(watch.wants_look(frame.time, in_white_light) for watch in waiting):
                self._look(frame, both=not all(watch.is_first for watch in waiting))
        return LivenessResult(self._watches[0].sign or Sign.GLINTS)

    def _frames_until(self, end: float) -> Iterator[Frame]:
        """The newest frames, once the lids have been followed through every one up to them."""
        for frame in self._backlog.frames_until(end):
            for watch in self._watches:
                watch.follow_lid(frame)
            if self._reader.pace.is_newest(frame):
                yield frame

    def _steady_light(self, time: float) -> Illumination:
        return _WHITE if time < self._white_at + REFLEX_SECONDS else INFRARED

    def _watch(self, eye: MatchedEye, frame: Frame) -> TissueWatch:
        return TissueWatch(eye, frame, self._identity, self._backlog, self._takes_blink)

    def _look(self, frame: Frame, both: bool) -> list[SeenEye]:
        """Leaves focus and exposure alone while they serve, lest the lens hunt during a blink."""
        if self._sharp:
            eyes = self._reader.follower.eyes_in(frame, both)
        else:
            eyes = self._reader.look(frame, both)
        if eyes:
            self._sharp = any(eye.reason is None for eye in eyes)
        elif frame.time - self._eye_seen_at > _REFOCUS_SECONDS:
            self._sharp = False
        self._eye_seen_at = frame.time if eyes else self._eye_seen_at
        for watch in self._watches:
            watch.take(frame, eyes, self._steady_light(frame.time).white)
        return eyes

    def _ask_for_blink_if_due(self, time: float) -> None:
        if not self._takes_blink or all(watch.sign for watch in self._watches):
            return
        if self._asked_at is None:
            stirring = any(watch.pupil_stirs for watch in self._watches)
            patience = _PATIENCE_SECONDS if stirring else _SLUGGISH_SECONDS
            if self._takes_reflex and not self._small_pupil and time < self._white_at + patience:
                return
            self._asked_at = time
            if self._small_pupil:
                for watch in self._watches:
                    watch.await_blink(self._reader.pace.look_seconds)
        # The signal stops and starts again: after a blink that did not count, and now and then.
        self._asked_at = max(self._asked_at, *(w.missed_at + _PAUSE_SECONDS for w in self._watches))
        pausing = (time - self._asked_at) % _ASKING_SECONDS > _ASKING_SECONDS - _PAUSE_SECONDS
        self._link.guide(Signal.HOLD_STILL if pausing else Signal.BLINK)

    def _missed(self) -> LivenessResult:
        if not self._takes_blink:
            return LivenessResult(Sign.REFLEX, LivenessFailure.REFLEX)
        if any(watch.half_blinked for watch in self._watches):
            return LivenessResult(Sign.BLINK, LivenessFailure.HALF_BLINK)
        if not self._takes_reflex:
            return LivenessResult(Sign.BLINK, LivenessFailure.NO_BLINK)
        if self._small_pupil:
            return LivenessResult(Sign.BLINK, LivenessFailure.SMALL_PUPIL_NO_BLINK)
        return LivenessResult(Sign.BLINK, LivenessFailure.NO_REFLEX_OR_BLINK)
