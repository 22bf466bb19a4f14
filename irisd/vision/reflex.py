"""The pupil's light reflex, seen in the iris's own pattern.

A pupil that shrinks proves little: it may belong to an eye behind a hole in a print. In a living
iris the pattern is drawn inwards too, most at the pupil and not at all at the limbus (Daugman's
rubber sheet). So each picture is fitted to one from before the reflex in two ways, as a rubber
sheet and as a rigid sheet that may shift, turn, tilt and recede. The rubber sheet must fit better.
"""

import math

import cv2
import numpy as np

from irisd.vision.types import Floats, Grey, Segmentation

# The pupil is smallest after about a second. Older eyes start later and move more slowly.
REFLEX_SECONDS = 1.3
# Of the pupil's diameter. A young pupil loses about a third, so this leaves room for old ones.
LEAST_SHRINKAGE = 0.07

_RADIUS = 48  # pixels: pictures are scaled to this iris radius, the smallest that the door sees
_SMOOTHING = 0.9  # pixels: evens out noise and small changes of focus
# Where the pattern is sampled, from the pupil (0) to the limbus (1). Both edges are left out.
_DEPTHS = np.linspace(0.16, 0.84, 16, dtype=np.float32)[:, None]
# Rings across the limbus, in iris radii. It tells a pattern drawn inwards from an eye that recedes.
_LIMBUS = np.linspace(0.9, 1.14, 7, dtype=np.float32)[:, None]
_LIMBUS_WEIGHT = 0.7  # against the pattern, whatever the contrast of each
_ANGLES = np.linspace(0, math.tau, 128, endpoint=False, dtype=np.float32)
_SHADING_SAMPLES = 9  # round the iris, about 25 degrees: anything wider is lighting, not pattern
_LID_MARGIN = 0.12  # iris radii, for the lashes and the lid's shadow
_GLINT = 0.22  # in log brightness, above the iris round about
_STRONGEST_DETAIL = 2.5  # in standard deviations: a stray lash must not outvote the pattern
_LEAST_SAMPLES = 200
_FITTING_STEPS = 4
_SETTLED = 0.002  # a step that adds less than this to the correlation is the last
_LEAST_CORRELATION = 0.5  # with the earlier pattern; another iris gives about 0.1
# The share of the rigid fit's misfit that the rubber sheet must explain. A print gives under 0.
_LEAST_GAIN = 0.1
# The same for the iris's outer half alone, and for its lower half. Otherwise the living iris that
# shows through a wide hole, or above half a print, could answer for the paper.
_LEAST_PART_GAIN = 0.03


class ReflexDetector:
    """Compares pictures of an eye with one taken before its pupil could react to a white light.

    Take that one with the light just on, since the pattern looks different in visible light. No
    pupil moves within 0.18 s.
    """

    def __init__(self, grey: Grey, segmentation: Segmentation) -> None:
        self._dilation = segmentation.pupil.r / segmentation.iris.r
        pupil, iris = segmentation.pupil, segmentation.iris
        outwards = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])[:, None]
        centre = np.array([iris.x - pupil.x, iris.y - pupil.y], np.float32)[:, None, None] / iris.r
        pattern = (1 - _DEPTHS) * self._dilation * outwards + _DEPTHS * (centre + outwards)
        # x and y of each sample, in iris radii from the pupil's centre, ring by ring.
        self._points = np.concatenate([pattern, centre + _LIMBUS * outwards], axis=1)
        self._stretch = np.concatenate([1 - _DEPTHS, 0 * _LIMBUS]) * outwards
        self._before = _Iris(grey, segmentation)
        self._in_a_row = 0
        self.shrinkage = 0.0  # of the pupil's diameter, in the latest picture

    def shows_reflex(self, grey: Grey, segmentation: Segmentation) -> bool:
        """Takes the next picture. True once two in a row show the pattern drawn in."""
        self.shrinkage = 1 - segmentation.pupil.r / segmentation.iris.r / self._dilation
        drawn_in = self.shrinkage >= LEAST_SHRINKAGE and self._drawn_in(_Iris(grey, segmentation))
        self._in_a_row = self._in_a_row + 1 if drawn_in else 0
        return self._in_a_row >= 2

    def _drawn_in(self, after: "_Iris") -> bool:
        stretched = self._points - self.shrinkage * self._dilation * self._stretch
        usable = self._before.shows(self._points) * after.shows(self._points)
        usable *= after.shows(stretched)
        usable[len(_DEPTHS) :] = usable[len(_DEPTHS) :].min(axis=0)
        outer, lower = usable.copy(), usable * (np.sin(_ANGLES) > -0.1)
        outer[: len(_DEPTHS) // 2] = 0
        parts = (usable, _LEAST_GAIN), (outer, _LEAST_PART_GAIN), (lower, _LEAST_PART_GAIN)
        return all(self._gain(after, stretched, part) >= least for part, least in parts)

    def _gain(self, after: "_Iris", stretched: Floats, usable: Floats) -> float:
        """How much better the rubber sheet fits than the rigid one: 1 at most, and 0 for a tie."""
        if usable[: len(_DEPTHS)].sum() < _LEAST_SAMPLES:
            return 0.0
        fit = _AffineFit(self._before, self._points, usable)
        rubber, places = fit.best(after, stretched)
        if rubber < _LEAST_CORRELATION:
            return 0.0
        # The rigid sheet also starts from the rubber one's place, lest it lose by a poor start.
        rigid = max(fit.best(after, start)[0] for start in (self._points, fit.rigid(places)))
        return (rubber - rigid) / (1 - rigid + 1e-6)


class _Iris:
    """A picture's log brightness, to be sampled in iris radii from the pupil's centre."""

    def __init__(self, grey: Grey, segmentation: Segmentation) -> None:
        pupil, radius = segmentation.pupil, segmentation.iris.r
        side = round(2.6 * radius)
        around = cv2.getRectSubPix(grey, (side, side), (pupil.x, pupil.y), patchType=cv2.CV_32F)
        size = round(2.6 * _RADIUS)
        level = cv2.log(cv2.resize(around, (size, size), interpolation=cv2.INTER_AREA) + 8)
        self._middle, self._scale = (size - 1) / 2, radius * size / side
        self.level = cv2.GaussianBlur(level, (0, 0), _SMOOTHING)

        spots = cv2.morphologyEx(level, cv2.MORPH_TOPHAT, np.ones((9, 9), np.uint8))
        hidden = cv2.dilate((spots > _GLINT + np.median(spots)).view(np.uint8), np.ones((5, 5)))
        steps = (np.arange(size) - self._middle) / self._scale * radius
        x, y = pupil.x + steps, pupil.y + steps[:, None]
        shows = (hidden == 0) & (x > 0) & (y > 0) & (x < grey.shape[1]) & (y < grey.shape[0])
        for lid, side in ((segmentation.upper_lid, 1), (segmentation.lower_lid, -1)):
            if lid is not None:
                edge = lid.y + lid.slope * (x - lid.x) + lid.bend * (x - lid.x) ** 2
                shows &= side * (y - edge) > _LID_MARGIN * radius
        self._shows = shows.astype(np.float32)

    def sample(self, picture: Floats, points: Floats) -> Floats:
        x, y = (points * self._scale + self._middle).astype(np.float32, copy=False)
        return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def shows(self, points: Floats) -> Floats:
        """1 where no lid or glint is in the way, and otherwise 0."""
        return (self.sample(self._shows, points) > 0.99).astype(np.float32)

    def slopes(self, points: Floats) -> list[Floats]:
        """Of the log brightness along x and y, for each iris radius."""
        return [
            self.sample(cv2.Sobel(self.level, -1, dx, 1 - dx, scale=self._scale / 8), points)
            for dx in (1, 0)
        ]


class _AffineFit:
    """Lucas-Kanade alignment of a later picture to the earlier pattern, by an affine map."""

    def __init__(self, before: _Iris, points: Floats, usable: Floats) -> None:
        self._usable = usable
        self._neighbours = np.maximum(_round_the_iris(usable), 1e-3)
        self._basis = np.stack([np.ones_like(points[0]), *points]).reshape(3, -1)
        samples = before.sample(before.level, points)
        self._limbus_scale = 1.0
        inner, outer = np.split(self._detail(samples), [len(_DEPTHS) * len(_ANGLES)])
        self._limbus_scale = _LIMBUS_WEIGHT * _norm(inner) / _norm(outer)
        pattern = self._detail(samples)
        self._pattern, contrast = _standardised(pattern, usable), _norm(pattern)
        slopes = [self._detail(slope) / contrast for slope in before.slopes(points)]
        jacobian = np.concatenate([slope * self._basis for slope in slopes])
        inverse = np.linalg.inv(jacobian @ jacobian.T + 1e-3 * np.eye(6))
        self._solve = inverse.astype(np.float32) @ jacobian

    def best(self, after: _Iris, points: Floats) -> tuple[float, Floats]:
        """The highest correlation near these points, and the points at which it is reached."""
        best = -1.0, points
        for _ in range(_FITTING_STEPS + 1):
            seen = _standardised(self._detail(after.sample(after.level, points)), self._usable)
            correlation = float(seen @ self._pattern)
            gained = correlation - best[0]
            if gained > 0:
                best = correlation, points
            if abs(gained) < _SETTLED:
                break
            # Noise weakens what the two have in common, and would shorten the step by as much.
            step = self._solve @ (self._pattern - seen / max(correlation, _LEAST_CORRELATION))
            points = points + (step.reshape(2, 3) @ self._basis).reshape(points.shape)
        return best

    def rigid(self, points: Floats) -> Floats:
        """The affine map of the earlier points that comes nearest to these."""
        weighted = self._basis * self._usable.ravel()
        affine = np.linalg.solve(weighted @ self._basis.T, weighted @ points.reshape(2, -1).T)
        return (affine.T @ self._basis).reshape(points.shape)

    def _detail(self, samples: Floats) -> Floats:
        """Without shading or rings, such as the rim of a hole, which say nothing of the pattern."""
        shading = _round_the_iris(samples * self._usable) / self._neighbours
        limbus = samples[len(_DEPTHS) :]
        detail = samples - shading
        detail[len(_DEPTHS) :] = self._limbus_scale * (limbus - limbus.sum(axis=0) / len(limbus))
        return (detail * self._usable).ravel()


def _round_the_iris(samples: Floats) -> Floats:
    """A running mean along each ring."""
    reach = _SHADING_SAMPLES // 2
    wrapped = cv2.copyMakeBorder(samples, 0, 0, reach, reach, cv2.BORDER_WRAP)
    return cv2.blur(wrapped, (_SHADING_SAMPLES, 1))[:, reach:-reach]


def _standardised(detail: Floats, usable: Floats) -> Floats:
    limit = _STRONGEST_DETAIL * _norm(detail) / math.sqrt(usable.sum())
    clipped = detail.clip(-limit, limit)
    return clipped / _norm(clipped)


def _norm(values: Floats) -> float:
    return math.sqrt(float(values @ values)) + 1e-9
