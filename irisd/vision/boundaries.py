"""The exact edges of the pupil and the iris, from a rough candidate.

Each is found on a narrow log-polar band round the rough circle: first the best circle, then a
contour that bends to the edge. A pupil that no circle fits is tried as an ellipse, and the limbus
is then sought with the same foreshortening.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from irisd.vision.curves import (
    SideArcs,
    along_ray,
    at_most,
    at_the_sides,
    circle_bank,
    circle_departures,
    clear_of_liner,
    filter_matrix,
    offset_grid,
    peak,
    positive_part,
    quantile,
    ray_angles,
    sample,
)
from irisd.vision.lids import Lids, between_lids, rays_between_lids
from irisd.vision.outlines import (
    Bending,
    boundary_through,
    fit_ellipse,
    follow_edge,
    ray_directions,
)
from irisd.vision.types import Boundary, Circle, Flags, Floats, Grey, Squeeze, Tone


class _PolarBand(NamedTuple):
    """The radii of a log-polar band, in steps from a circle's own."""

    log_step: float
    inward: int
    outward: int

    def radii(self) -> Floats:
        return np.exp(self.log_step * np.arange(-self.inward, self.outward + 1)).astype(np.float32)


_RAYS = 64
_ANGLES = ray_angles(_RAYS)
_SIN = np.sin(_ANGLES)
_HIDDEN_WEIGHT = np.float32(1e-3)  # of a ray under a lid; not 0, as all of them may be

# The pupil's band has steps of 2%, and reaches as far as a candidate's radius and centre may err.
_PUPIL_STEP = 0.02
_PUPIL_BAND = _PolarBand(_PUPIL_STEP, 16, 16)
_PUPIL_RADII = _PUPIL_BAND.radii()
_PUPIL_EDGE = 6  # steps at each end of the band, which only an off-centre circle reaches
_PUPIL_OFFSETS = offset_grid(0.12, 0.12, 0.04)  # pupil radii
_PUPIL_WEIGHTS = np.where(_SIN < -0.6, 0.45, 1).astype(np.float32)  # lashes cross the top
_PUPIL_BANK = circle_bank(_PUPIL_OFFSETS, _ANGLES[::2], _PUPIL_STEP, _PUPIL_WEIGHTS[::2])
_PUPIL_SHAPES = circle_departures(_PUPIL_OFFSETS, _ANGLES, _PUPIL_STEP).astype(np.float32)
# Stiffness is in rays' worth of evidence. Real pupils are lumpy, so it is slight.
_PUPIL_BENDING = Bending(
    np.diag(np.array([0, 0, 0, 2, 2, 12, 12, 25, 25], np.float32) + 1e-3),
    window=1.95,
    tolerance=0.8,
)
_FIRST_DEPARTURE = 0.6  # of the way to the iris's level; edges past that are the iris's texture
_PUPIL_BLUR = 1.8  # pixels of smoothing along a ray, against noise
_PUPIL_LID_MARGIN = 0.2  # pupil radii below the upper lid, where its shadow hides the rim
_UNDER_LID = np.array([0.1, 1], np.float32)  # factors on a hidden ray's evidence, and a shown one's
_LEAST_GLINT = 30  # grey levels over the iris
_GLINT_HALO = along_ray(9)  # steps

# A turned pupil may reach from 0.55 to 2.4 times the radius of a circle that fits one end of it.
_WIDE_BAND = _PolarBand(0.04, 15, 22)
_WIDE_RADII = _WIDE_BAND.radii()
# A pupil is round if it has either of these: the least support, and the most that its second
# harmonic may be as a share of its radius. Any other is compared with an ellipse.
_ROUND = ((0.62, 0.022), (0.5, 0.01))
_LEAST_SQUEEZE = 0.04  # a turn of 23 degrees; pupils that face the camera are often nearly as oval

# The limbus's band has steps of 1.5%.
_IRIS_STEP = 0.015
_IRIS_BAND = _PolarBand(_IRIS_STEP, 18, 18)
_IRIS_RADII = _IRIS_BAND.radii()
_IRIS_OFFSETS = offset_grid(0.15, 0.1, 0.05)  # iris radii from the pupil's centre
# The first guess takes the rays in pairs, which halves its cost.
_IRIS_ARCS = SideArcs(_IRIS_OFFSETS, _ANGLES[::2] + np.pi / _RAYS, _IRIS_STEP)
_SIDE_RAYS = np.flatnonzero(at_the_sides(_ANGLES))
_IRIS_SHAPES = circle_departures(_IRIS_OFFSETS, _ANGLES, _IRIS_STEP).astype(np.float32)
_IRIS_WEIGHTS = np.where(at_the_sides(_ANGLES), 1, np.where(_SIN > 0, 0.5, 0.12)).astype(np.float32)
# The lids hide the limbus's top and bottom, so its centre is held near the pupil's height.
# These are penalties for the square of a move across, a move down, and a change of log radius.
_IRIS_PENALTIES = _IRIS_OFFSETS**2 @ np.array([[1], [9]], np.float32) + (
    0.3 * np.log(_IRIS_RADII) ** 2
)
_IRIS_PULL = np.array([0, 1, 8, 0, 0], np.float32)  # in rays, towards the pupil's centre
_IRIS_PULLS = _IRIS_PULL * np.pad(_IRIS_OFFSETS, ((0, 0), (1, 2))) / np.float32(-_IRIS_STEP)
_IRIS_BENDING = Bending(
    np.diag(np.array([0.1, 0.1, 1.95, 13, 13], np.float32) + _IRIS_PULL), window=4.5, tolerance=2.0
)
_IRIS_BLUR = 1.5  # steps of smoothing along a ray
_LINER_SPAN = 14  # steps: the widest stroke of eye-liner
_LINER_FALL = 0.18  # in log brightness; an edge just past such a fall counts half
_IRIS_LID_MARGINS = (0.1, 0.05)  # iris radii below the upper lid and above the lower
# Takes off part of any slow rise, such as the shading of the eyeball, which is no edge.
_SHARPENING = np.eye(len(_IRIS_RADII), dtype=np.float32) - filter_matrix(
    len(_IRIS_RADII), np.full(13, 0.3 / 13)
)


class Traced(NamedTuple):
    boundary: Boundary
    support: float  # share of the rays between the lids that have an edge on it
    inside: float  # the usual grey level a little way inside it
    outside: float


def fit_pupil(grey: Grey, rough: Circle, lids: Lids) -> Iterator[Traced]:
    """The pupil as a near circle; and as an ellipse, if that fits it better."""
    circle = _trace_pupil(grey, Boundary(*rough), lids)
    yield circle
    x, y, radius, harmonics, _ = circle.boundary
    ovality = math.hypot(*harmonics[:2]) / radius
    if any(circle.support >= least and ovality < most for least, most in _ROUND):
        return
    guess = _pupil_ellipse(grey, Boundary(x, y, radius), lids)
    if guess and guess.squeeze.size >= _LEAST_SQUEEZE:
        ellipse = _trace_pupil(grey, guess, lids)
        if ellipse.support > circle.support:
            yield ellipse


def fit_iris(half: Grey, tone: Tone, pupil: Boundary, rough: Circle, lids: Lids) -> Traced:
    """The limbus, from the picture at half size. The rough circle fits its sides."""
    radius = rough.r / (1 + pupil.squeeze.plus)
    radii = radius * _IRIS_RADII
    halved = Circle(pupil.x, pupil.y, radius).moved(0, 0, 0.5)
    polar = _polar(half, halved, pupil.squeeze, _IRIS_BAND)
    # The logarithm makes an edge count alike in light and in shadow.
    span = tone.white - tone.black
    level = cv2.log(at_most(positive_part(polar - tone.black), span) + 0.08 * span)
    slope = level.dot(_slopes(len(radii), _IRIS_BLUR))
    first = min(bisect_left(radii, 1.2 * pupil.r + 4), len(radii) - 1)  # clear of the rim
    slope[:, :first] = 0
    slope *= clear_of_liner(slope, _LINER_SPAN, _LINER_FALL)
    steepness = np.abs(slope)
    steepness += 2 * cv2.mean(steepness.take(_SIDE_RAYS, 0))[0] + 1e-4
    evidence = (slope / steepness).dot(_SHARPENING)

    both_sides, weaker_side = _IRIS_ARCS.score(evidence[::2] + evidence[1::2], first)
    scores = cv2.addWeighted(both_sides, 0.15, weaker_side, 0.2, 0)
    shape, step = peak(scores - _IRIS_PENALTIES[:, first:])
    start = _IRIS_SHAPES[shape] + (first + step)
    above, below = _IRIS_LID_MARGINS
    edge = first + step
    reach, (right, down) = radii.item(edge), _IRIS_OFFSETS[shape].tolist()
    circle = Boundary(pupil.x + right * reach, pupil.y + down * reach, reach, (), pupil.squeeze)
    shows = rays_between_lids(circle, _RAYS, lids, above * radius, below * radius)
    weights = _IRIS_WEIGHTS * (shows + _HIDDEN_WEIGHT)
    steps, support = follow_edge(
        positive_part(evidence), start, weights, _IRIS_BENDING, _IRIS_PULLS[shape]
    )
    sides = polar.take(_SIDE_RAYS, 0)
    inside, outside = sides[:, max(edge - 10, 0)], sides[:, min(edge + 10, len(radii) - 1)]
    limbus = boundary_through(pupil, radii.item(0) * np.exp(steps * _IRIS_STEP), 5)
    return Traced(limbus, support, quantile(inside, 0.5), quantile(outside, 0.5))


def _trace_pupil(grey: Grey, rough: Boundary, lids: Lids) -> Traced:
    polar = _polar(grey, rough, rough.squeeze, _PUPIL_BAND)
    # The low quantile finds the pupil's level even where glints line its rim.
    inside, beyond = quantile(polar[:, 0:10:2], 0.37), polar[:, 24:32:2]
    departure, glints = _departure_from_pupil(polar, inside, beyond)
    blur = round(10 * max(1.2, _PUPIL_BLUR / rough.r / _PUPIL_STEP)) / 10
    evidence = positive_part(departure.dot(_slopes(len(_PUPIL_RADII), min(blur, 12))))
    evidence[glints] = 0
    shows = rays_between_lids(rough, _RAYS, lids, _PUPIL_LID_MARGIN * rough.r, 0)
    evidence *= _UNDER_LID.take(shows)[:, None]

    last = len(_PUPIL_RADII) - _PUPIL_EDGE
    shape, step = peak(_PUPIL_BANK.score(np.sqrt(evidence[::2]), _PUPIL_EDGE, last))
    step += _PUPIL_EDGE
    weights = _PUPIL_WEIGHTS * (shows + _HIDDEN_WEIGHT)
    steps, support = follow_edge(evidence, _PUPIL_SHAPES[shape] + step, weights, _PUPIL_BENDING)
    rim = boundary_through(rough, rough.r * _PUPIL_RADII.item(0) * np.exp(steps * _PUPIL_STEP), 9)
    return Traced(rim, support, inside, quantile(beyond[: _RAYS // 2], 0.5))


def _pupil_ellipse(grey: Grey, circle: Boundary, lids: Lids) -> Boundary | None:
    """The ellipse through the points where rays from the circle's centre first leave the pupil."""
    radii = circle.r * _WIDE_RADII
    polar = _polar(grey, circle, circle.squeeze, _WIDE_BAND)
    departure, glints = _departure_from_pupil(
        polar, quantile(polar[:, 0:6:2], 0.5), polar[:, 20:26:2]
    )
    outside = departure >= _FIRST_DEPARTURE
    first = outside.argmax(1)
    x, y = ray_directions(circle.squeeze, _RAYS) * radii[first]
    x, y = x + circle.x, y + circle.y
    clean = (
        (first > 0) & ~glints[np.arange(_RAYS), first] & between_lids(x, y, lids, 0.1 * circle.r, 0)
    )
    if np.count_nonzero(clean) < _RAYS // 2:  # a short arc fits any number of ellipses
        return None
    return fit_ellipse(circle, x, y, _PUPIL_WEIGHTS * clean)


def _departure_from_pupil(polar: Floats, level: float, iris: Floats) -> tuple[Floats, Flags]:
    """How far each level has gone from the pupil's towards the iris's, and where glints lie.

    A grey pupil may be darker than the iris below it and brighter than the shadow above. So its
    edge is where the picture first departs from the pupil's own level, in either direction.
    """
    span = quantile(np.abs(iris - level), 0.5) + 2
    glints = polar > level + span + max(span, _LEAST_GLINT)
    departure = at_most(np.abs(polar - level) / span, _FIRST_DEPARTURE)
    return departure, cv2.dilate(glints.view(np.uint8), _GLINT_HALO).view(bool)


def _polar(grey: Grey, circle: Circle | Boundary, squeeze: Squeeze, band: _PolarBand) -> Floats:
    """Rays by radii, each ray the mean of three so that noise and single lashes fade."""
    across, down = _unit_band(squeeze, band)
    levels = sample(grey, across * circle.r + circle.x, down * circle.r + circle.y)
    levels = levels.astype(np.float32)
    beside = levels[_RAYS:-1] + levels[_RAYS + 1 :]
    return cv2.addWeighted(levels[:_RAYS], 0.5, beside, 0.25, 0)


@lru_cache(maxsize=8)
def _unit_band(squeeze: Squeeze, band: _PolarBand) -> tuple[Floats, Floats]:
    """x and y round a unit circle: on the rays, and then half a ray before and after each."""
    order = np.concatenate([np.arange(0, 2 * _RAYS, 2), np.arange(-1, 2 * _RAYS, 2)])
    across, down = ray_directions(squeeze, 2 * _RAYS).take(order, 1)[..., None] * band.radii()
    return across, down


@cache
def _slopes(steps: int, sigma: float) -> Floats:
    """The matrix that turns levels along a ray into their slopes, smoothed by a Gaussian."""
    taps = np.arange(-np.ceil(2.5 * sigma), np.ceil(2.5 * sigma) + 1)
    kernel = taps * np.exp(-0.5 * (taps / sigma) ** 2)
    return filter_matrix(steps, 2 * kernel / np.abs(kernel).sum())
