"""Focus that follows an eye: its range sets the lens, and its blur corrects the setting.

An iris is much the same size in everyone, so its width in pixels gives the range, and with that
the lens's nominal setting. The true setting differs by an offset, which is partly the lens's own
and partly this iris's departure from the usual size. The offset is found by depth from defocus:
blur grows with the distance from it, on either side. A Bayesian filter over a grid of offsets
weighs every frame, and the lens goes to the likeliest. If that was the wrong side, the blur grows
and the filter turns to the other. The lens's own part is carried from one visit to the next.
"""

import math
from collections import deque

import numpy as np

from irisd.config import CameraConfig
from irisd.devices.cameras.frames import Abilities, Frame
from irisd.reader.defocus import sharp_glint_width, sharp_rim_width
from irisd.reader.eyes import SeenEye
from irisd.vision.types import Floats, Reason

_IRIS_MM = 11.8
_IRIS_SPREAD = 0.04  # standard deviation between people, as a share of that

# The blur disc of a Camera Module 3, for each dioptre of error and each pixel of focal length.
_APERTURE_M = 0.00263
# The filter's grid: the offset in dioptres, a factor on the width that a measure gives at the best
# focus, and one on the aperture. The factors allow for other eyes and other lenses.
_OFFSETS = np.arange(-6, 6.01, 0.125, dtype=np.float32)
_FLOORS = np.geomspace(0.45, 2.2, 14, dtype=np.float32)[:, None]
_APERTURES = np.array([0.65, 0.95, 1.3], np.float32)[:, None, None]
_FLOOR_PRIOR = -((np.log(_FLOORS) / 0.3) ** 2) / 2  # log-normal, as real eyes' are
_BLUR_NOISE = 0.1  # standard deviation of the logarithm of one measurement
_UNMEASURABLE_SHARE = 0.075  # of the iris's width: a rim too blurred to measure is at least so wide
_MEMORY_SECONDS = 1.0  # time constant in which the filter forgets
_UNKNOWN_SPREAD, _KNOWN_SPREAD = 1.2, 0.25  # dioptres, of a lens before and after learning
_FAR_OFF = -4.0  # the least log prior of any offset, so that evidence can always overrule it
_OTHER_EYE = 0.4  # a leap in the logarithm of the range, after which old evidence is void
_NARROWEST_IRIS = 60  # pixels, below which blur cannot be measured
# The shares by which an iris grows in a second in a sway, a usual walk and the briskest.
_SWAY_GROWTH, _USUAL_GROWTH, _WALK_GROWTH = 0.2, 1.0, 2.0

# Frames give the setting that was asked for, and the lens takes time to get there.
_LENS_DELAY_SECONDS = 0.17
_ARRIVED_DIOPTRES = 0.6  # a larger change in one frame may not be complete
_DEAD_BAND_DIOPTRES = 0.1
_CRISP = 1.4  # times the usual width of a rim or a glint in focus
_SOFT_RIM_SHARE = 0.058  # of the iris's width: some pupils have no sharper a rim
_SHARP_SHARE = 0.02  # of the iris's width: a disc of defocus this small costs a match nothing
_SHARP_PIXELS = 2.2  # or one this small, which hides in the lens's own blur
# While a still eye leaves the offset in doubt, the lens tries either side of its estimate.
_PROBES, _PROBE_SECONDS = (0.0, 0.8, -0.8), 0.13

_FARTHEST_DIOPTRES = 3.8  # 26 cm. An iris any further is too small, and will come nearer.
_WAITING_DIOPTRES = 4.5  # 22 cm, from where an approaching eye is found in good time
# Something near that shows no eye may be far out of focus, so the lens tries each of these.
_SCAN_DIOPTRES, _SCAN_SECONDS = (_WAITING_DIOPTRES, 7.5, 10.5, 3.0, 5.5, 13.0), 0.13
_LOST_WALKER_SECONDS = 0.3  # at the first of those, since they may only have blinked
_FRUITLESS_SECONDS = 1.2  # of following an eye with no crisp frame, between such scans

_FIXED_FOCUS_DIAMETER = 185.0  # pixels of an iris in focus, until sharp ones have been seen
_SIZE_TOLERANCE = 1.12  # irises differ in size by about this much
_SIZE_LEARNING_RATE = 0.2


class FixedFocus:
    """A lens with no motor, or one that the owner has set. The person must move instead."""

    offset: float | None = None

    def __init__(self, dioptres: float) -> None:
        self.wanted = dioptres
        self._sharp_diameter: float | None = None

    def follow(
        self, frame: Frame, eye: SeenEye, growth: float, is_still: bool, rocking: bool
    ) -> None:
        if eye.reason is None:
            earlier = self._sharp_diameter or eye.diameter
            self._sharp_diameter = earlier + _SIZE_LEARNING_RATE * (eye.diameter - earlier)

    def wait(self, frame: Frame, scanning: bool) -> None:
        pass

    def is_sharp(self, frame: Frame, eye: SeenEye) -> bool:
        return eye.rim_width < _CRISP * sharp_rim_width(eye.diameter)

    def advice(self, eye: SeenEye) -> Reason | None:
        """A blurred iris of another size than the sharp ones is out of range."""
        size = eye.diameter / (self._sharp_diameter or _FIXED_FOCUS_DIAMETER)
        if eye.reason is Reason.BLURRED and not 1 / _SIZE_TOLERANCE <= size <= _SIZE_TOLERANCE:
            return Reason.TOO_FAR if size < 1 else Reason.TOO_CLOSE
        return eye.reason

    def learn(self, afresh: bool = False) -> None:
        pass


class AutoFocus:
    def __init__(self, limits: tuple[float, float], focal_pixels: float, offset: float | None):
        self.offset: float | None = offset  # the lens's own, in dioptres, if it is known
        self._spread = _UNKNOWN_SPREAD if offset is None else _KNOWN_SPREAD
        self._limits, self._focal_pixels = limits, focal_pixels
        self._pixels_per_dioptre = _APERTURE_M * focal_pixels
        self.wanted = self._within_limits(_WAITING_DIOPTRES + (offset or 0))
        self._evidence = np.zeros((2, len(_APERTURES), len(_FLOORS), len(_OFFSETS)), np.float32)
        self._estimate, self._doubt = offset or 0.0, self._spread  # this visit's offset
        self._nominal = _WAITING_DIOPTRES
        self._last_seen = self._crisp_at = -math.inf
        self._last_frame, self._last_lens = 0.0, math.nan
        self._asked: deque[tuple[float, float]] = deque(maxlen=8)  # times and settings
        self._probe_at = self._next_step_at = math.inf
        self._scan_step, self._was_still = 0, True

    def follow(
        self, frame: Frame, eye: SeenEye, growth: float, is_still: bool, rocking: bool
    ) -> None:
        """`growth` is the share by which the iris grows in a second."""
        lens, earlier = frame.settings.lens_dioptres, self._nominal
        self._nominal = self._dioptres_of(eye)
        self._evidence *= math.exp(-min(frame.time - self._last_seen, 30) / _MEMORY_SECONDS)
        if abs(math.log(self._nominal / earlier)) > _OTHER_EYE:
            self._evidence[:] = 0
        frames = min(round((frame.time - self._last_frame) / frame.period), 3)
        arrived = abs(lens - self._last_lens) <= _ARRIVED_DIOPTRES * max(frames, 1)
        if arrived and eye.diameter >= _NARROWEST_IRIS and abs(growth) < _WALK_GROWTH:
            self._weigh(lens - self._nominal, eye)
        if frame.time - self._last_seen > _FRUITLESS_SECONDS or _is_crisp(eye):
            self._crisp_at = frame.time
        self._last_seen, self._last_frame, self._last_lens = frame.time, frame.time, lens
        self._estimate, self._doubt = _peak_and_spread(self._belief(self._prior()))
        # A glint as small as it ever is settles the matter, whatever earlier frames left open.
        if arrived and eye.glint_width < _CRISP * sharp_glint_width(eye.diameter):
            self._doubt = min(self._doubt, abs(lens - self._nominal - self._estimate))
        # What never comes into focus may not be what it seems, and so not at that range.
        if (frame.time - self._crisp_at) // _FRUITLESS_SECONDS % 2:
            self.wait(frame, scanning=True)
            return
        self._next_step_at, self._was_still = math.inf, is_still
        in_doubt = is_still and self._doubt > self._tolerance(eye)
        self._probe_at = min(self._probe_at, frame.time + _PROBE_SECONDS) if in_doubt else math.inf
        probe = 0.0
        if rocking or frame.time >= self._probe_at:
            probe = _PROBES[int(frame.time / _PROBE_SECONDS) % len(_PROBES)]
        coming = max(self._nominal * lookahead(growth), _FARTHEST_DIOPTRES)
        self._want(coming + self._estimate + probe)
        self._asked.append((frame.time, self.wanted))

    def wait(self, frame: Frame, scanning: bool) -> None:
        """For a frame with no eye. A scan may bring one that is far out of focus into view."""
        self._last_frame, self._last_lens = frame.time, frame.settings.lens_dioptres
        if not scanning:
            self._scan_step, self._next_step_at = 0, math.inf
        elif self._next_step_at == math.inf:
            self._scan_step, seconds = self._first_step(frame.time)
            self._next_step_at = frame.time + seconds
        elif frame.time >= self._next_step_at:  # one step only, however long a search has taken
            self._scan_step = (self._scan_step + 1) % len(_SCAN_DIOPTRES)
            self._next_step_at = frame.time + _SCAN_SECONDS
        self._want(_SCAN_DIOPTRES[self._scan_step] + (self.offset or 0))

    def is_sharp(self, frame: Frame, eye: SeenEye) -> bool:
        """Whether moving the lens would gain nothing."""
        best = self._within_limits(self._dioptres_of(eye) + self._estimate)
        # Moves that are still on their way would spoil the liveness check that follows.
        coming = [lens for time, lens in self._asked if frame.time - time < _LENS_DELAY_SECONDS]
        error = max(abs(lens - best) for lens in (frame.settings.lens_dioptres, *coming))
        return math.hypot(error, self._doubt) < self._tolerance(eye)

    def advice(self, eye: SeenEye) -> Reason | None:
        if eye.reason is Reason.BLURRED and self._nominal + self._estimate > self._limits[1]:
            return Reason.TOO_CLOSE
        return eye.reason

    def learn(self, afresh: bool = False) -> None:
        """Moves the lens's offset towards this eye's, as a Kalman filter would.

        Call it only for a real eye: a small print would teach it nonsense.
        """
        found, doubt = _peak_and_spread(self._belief(np.zeros_like(_OFFSETS)))
        variance = doubt**2 + (_IRIS_SPREAD * self._nominal) ** 2
        weight = 1.0 if afresh else self._spread**2 / (self._spread**2 + variance)
        self.offset = round((1 - weight) * (self.offset or 0) + weight * found, 2)
        self._spread = max(math.sqrt(1 - weight) * self._spread, _KNOWN_SPREAD)

    def _first_step(self, time: float) -> tuple[int, float]:
        """Of a scan, and its seconds. For a walker who was just lost, it is where they will be."""
        seconds = time - self._last_seen
        if self._was_still or not 0 < seconds < _FRUITLESS_SECONDS:
            return 0, _SCAN_SECONDS
        expected = self._nominal * math.exp(_USUAL_GROWTH * (seconds + _LENS_DELAY_SECONDS))
        step = min(range(3), key=lambda step: abs(_SCAN_DIOPTRES[step] - expected))
        return step, _LOST_WALKER_SECONDS

    def _tolerance(self, eye: SeenEye) -> float:
        """The error in dioptres that does no harm."""
        return max(_SHARP_SHARE * eye.diameter, _SHARP_PIXELS) / self._pixels_per_dioptre

    def _dioptres_of(self, eye: SeenEye) -> float:
        return 1000 * eye.diameter / (_IRIS_MM * self._focal_pixels)

    def _weigh(self, tried: float, eye: SeenEye) -> None:
        """Adds the log likelihood of the blur, with the lens `tried` beyond its nominal place."""
        defocus = (_APERTURES * self._pixels_per_dioptre * (tried - _OFFSETS)) ** 2
        widths = eye.rim_width, eye.glint_width
        floors = sharp_rim_width(eye.diameter), sharp_glint_width(eye.diameter)
        for index, (width, floor) in enumerate(zip(widths, floors, strict=True)):
            at_least = math.isnan(width)
            if at_least and (index or eye.reason is not Reason.BLURRED):
                continue
            width = _UNMEASURABLE_SHARE * eye.diameter if at_least else max(width, 0.5)
            surprise = np.log(((_FLOORS * floor) ** 2 + defocus) / width**2) / (2 * _BLUR_NOISE)
            surprise = np.minimum(surprise, 0) if at_least else surprise
            # Cauchy's heavy tails, since a lash or a blink spoils a measurement now and then.
            self._evidence[index] -= np.log1p(surprise**2 / 2)

    def _prior(self) -> Floats:
        variance = self._spread**2 + (_IRIS_SPREAD * self._nominal) ** 2
        away = np.abs(_OFFSETS - (self.offset or 0))
        return np.maximum(-(away**2) / (2 * variance), _FAR_OFF - away)

    def _belief(self, prior: Floats) -> Floats:
        """The probability of each offset."""
        logs = self._evidence + _FLOOR_PRIOR
        logs -= logs.max(axis=(1, 2, 3), keepdims=True)
        # Each measure has a floor and an aperture of its own, so they combine only here.
        rim, glint = np.exp(np.maximum(logs, -25)).sum(axis=(1, 2))
        belief = rim.astype(float) * glint * np.exp(prior)
        return belief / belief.sum()

    def _want(self, dioptres: float) -> None:
        if abs((dioptres := self._within_limits(dioptres)) - self.wanted) > _DEAD_BAND_DIOPTRES:
            self.wanted = round(dioptres, 2)

    def _within_limits(self, dioptres: float) -> float:
        return min(max(dioptres, self._limits[0]), self._limits[1])


Focus = FixedFocus | AutoFocus


def focus_for(config: CameraConfig, abilities: Abilities, learnt: float | None) -> Focus:
    if config.lens_dioptres is not None or abilities.lens_dioptres is None:
        return FixedFocus(config.lens_dioptres or 0.0)
    offset = learnt if learnt is not None else config.lens_offset_dioptres or None
    return AutoFocus(abilities.lens_dioptres, abilities.focal_pixels, offset)


def lookahead(growth: float) -> float:
    """The factor by which an iris will have grown when the camera obeys.

    People slow down as they arrive, so only two thirds of the lens's delay is allowed for. A mere
    sway counts for nothing.
    """
    return 1 + 2 / 3 * _LENS_DELAY_SECONDS * min(max(growth - _SWAY_GROWTH, 0), _WALK_GROWTH)


def _is_crisp(eye: SeenEye) -> bool:
    rim, glint = sharp_rim_width(eye.diameter), sharp_glint_width(eye.diameter)
    if eye.reason is None and eye.rim_width < _SOFT_RIM_SHARE * eye.diameter:
        return True
    return eye.rim_width < _CRISP * rim or eye.glint_width < _CRISP * glint


def _peak_and_spread(belief: Floats) -> tuple[float, float]:
    """The likeliest offset, and the root of the mean squared error of choosing it."""
    peak = float(_OFFSETS[belief.argmax()])
    return peak, math.sqrt(float(belief @ (_OFFSETS - peak) ** 2))
