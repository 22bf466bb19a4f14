"""The eyelids, as the parabolas across the iris that horizontal edges bear out best."""

from typing import NamedTuple

import cv2
import numpy as np

from irisd.vision.curves import (
    CurveBank,
    column_maxima,
    filter_matrix,
    peak,
    sample,
    without_glints,
)
from irisd.vision.outlines import harmonic_basis
from irisd.vision.tone import stretch_table
from irisd.vision.types import Boundary, Circle, Flags, Floats, Grey, Lid, Tone

Lids = tuple[Lid | None, Lid | None]  # the upper and the lower

# The lids are sought in an upright patch, measured in iris radii from the iris's centre. Each of
# its rays runs downwards, and is a weighted mean of five columns, so that single lashes fade.
_STEP = 0.035
_ACROSS = np.linspace(-1.1, 1.1, 45, dtype=np.float32)
_DOWN = (_STEP * np.arange(-36, 37)).astype(np.float32)
_RAY_X = _ACROSS[1::3]
_PATCH_X, _PATCH_Y = np.meshgrid(_ACROSS, _DOWN, indexing="ij")
_ONTO_RAYS = filter_matrix(len(_ACROSS), np.array([1, 4, 6, 4, 1])).T[1::3].copy()
_DOWNWARD_SLOPES = filter_matrix(len(_DOWN), np.array([-1, -4.5, -6.4, 0, 6.4, 4.5, 1]) / 70)
_LOG = np.log(np.arange(256, dtype=np.float32) + 20)  # an edge counts alike in light and shadow

_GLINT_SIZE = 7  # steps; a row of glints would otherwise pass for the lower lid
_GLINT_HEIGHT = 0.35  # of the range from black to white
_PUPIL_MARGIN = 0.1  # iris radii round the pupil, whose own edge is no lid
_PUPIL_COVERED = (0.3, 0.7)  # pupil radii above and below its centre that the lids stop short of

# Scores are mean evidence: about 0.5 for a clear lid, and 0.1 for the best line across bare iris.
_LEAST_UPPER = 0.15  # lashes blur it, and it is nearly always there
_LEAST_LOWER = 0.25
_INWARD_BONUS = 0.05 * (1 + _DOWN)  # a line too low costs some iris, and one too high lets skin in
_HIGH_LOWER_PENALTY = 0.2 * np.maximum(0.85 - _DOWN, 0)  # a lower lid seldom covers much
_RIVAL_SHARE = 0.6  # of the best score, at which a line nearer the pupil is preferred
_LEAST_RIVAL = 0.3


class _Parabolas(NamedTuple):
    shapes: list[tuple[float, float]]  # slope and bend
    bank: CurveBank


def _parabolas(bends: list[float]) -> _Parabolas:
    """With slopes for a head rolled by up to 18 degrees. The middle of a lid counts most."""
    shapes = [(slope, bend) for slope in np.linspace(-0.33, 0.33, 7).tolist() for bend in bends]
    departures = np.array(shapes) @ [_RAY_X, _RAY_X**2] / _STEP
    return _Parabolas(shapes, CurveBank(departures, 1.3 - 0.5 * _RAY_X**2))


_UPPER = _parabolas([0.06, 0.12, 0.18, 0.24, 0.3, 0.37])
_LOWER = _parabolas([-0.03, -0.11, -0.19, -0.27])


def find_lids(half: Grey, tone: Tone, pupil: Circle, iris: Circle) -> Lids:
    """The lids that cross the iris, from the picture at half size."""
    evidence = _horizontal_edges(half, tone, pupil, iris)
    top, bottom = (
        round((pupil.y + reach * pupil.r - iris.y) / iris.r / _STEP) + len(_DOWN) // 2
        for reach in (-_PUPIL_COVERED[0], _PUPIL_COVERED[1])
    )
    return (
        _upper_lid(evidence, min(max(top, 1), len(_DOWN)), iris),
        _lower_lid(evidence, min(max(bottom, 0), len(_DOWN) - 1), iris),
    )


def lid_height(lid: Lid, x: Floats, lowered: float = 0) -> Floats:
    across = x - lid.x
    height = lid.bend * across
    height += lid.slope
    height *= across
    height += lid.y + lowered
    return height


def between_lids(x: Floats, y: Floats, lids: Lids, above: float, below: float) -> Flags:
    """Which points lie clear of the upper lid by `above` pixels, and of the lower by `below`."""
    upper, lower = lids
    shows = y > lid_height(upper, x, above) if upper else np.ones(x.shape, bool)
    return shows & (y < lid_height(lower, x, -below)) if lower else shows


def rays_between_lids(ring: Boundary, rays: int, lids: Lids, above: float, below: float) -> Flags:
    """`between_lids` for evenly spaced points of a circle, at a third of the cost.

    Round a circle, the height over a parabola has only the first two harmonics.
    """
    wide, tall = ring.r * (1 + ring.squeeze.plus), ring.r * (1 - ring.squeeze.plus)
    clearances = []
    for lid, margin, sign in ((lids[0], above, 1), (lids[1], below, -1)):
        x, y, slope, bend = lid or Lid(ring.x, ring.y - 2 * sign * (tall + margin), 0, 0)
        across, sag = ring.x - x, bend * wide**2 / 2
        mean = ring.y - y - (bend * across + slope) * across - sag
        tilt = (2 * bend * across + slope) * wide
        clearances.append((sign * mean - margin, -sign * tilt, sign * tall, -sign * sag))
    by_ray = np.array(clearances, np.float32).dot(harmonic_basis(rays, 4))
    return np.minimum(by_ray[0], by_ray[1]) > 0


def _horizontal_edges(half: Grey, tone: Tone, pupil: Circle, iris: Circle) -> Floats:
    """Rays by heights: towards 1 where the picture brightens downwards, and -1 upwards."""
    x, y, radius = iris.moved(0, 0, 0.5)
    patch = sample(half, _PATCH_X * radius + x, _PATCH_Y * radius + y)
    patch = without_glints(patch, _GLINT_SIZE, _GLINT_HEIGHT * (tone.white - tone.black))
    slope = _ONTO_RAYS.dot(cv2.LUT(patch, _LOG.take(stretch_table(tone)))).dot(_DOWNWARD_SLOPES)
    across, down = _RAY_X - (pupil.x - iris.x) / iris.r, _DOWN - (pupil.y - iris.y) / iris.r
    slope *= np.square(down) >= (pupil.r / iris.r + _PUPIL_MARGIN) ** 2 - np.square(across)[:, None]
    # Saturating lets a long faint line beat a short strong one.
    steepness = np.abs(slope)
    return slope / (steepness + (2 * cv2.mean(steepness)[0] + 1e-4))


def _upper_lid(evidence: Floats, stop: int, iris: Circle) -> Lid | None:
    scores = np.abs(_UPPER.bank.score(evidence, 0, stop))
    by_height = (column_maxima(scores) + _INWARD_BONUS[:stop]).tolist()
    if (best := max(by_height)) < _LEAST_UPPER:
        return None
    # The fold above the lid is often the stronger line, so a fair rival nearer the pupil wins.
    step, fair = by_height.index(best), min(max(_RIVAL_SHARE * best, _LEAST_RIVAL), best)
    rival = next(at for at in reversed(range(stop)) if by_height[at] >= fair)
    if rival > step + 2:
        step = rival if by_height[rival] > by_height[rival - 1] else rival - 1
    return _lid(_UPPER, int(scores[:, step].argmax()), step, iris)


def _lower_lid(evidence: Floats, start: int, iris: Circle) -> Lid | None:
    scores = np.abs(_LOWER.bank.score(evidence, start)) - _HIGH_LOWER_PENALTY[start:]
    shape, step = peak(scores)
    return _lid(_LOWER, shape, start + step, iris) if scores[shape, step] >= _LEAST_LOWER else None


def _lid(parabolas: _Parabolas, shape: int, step: int, iris: Circle) -> Lid:
    slope, bend = parabolas.shapes[shape]
    return Lid(iris.x, iris.y + _DOWN.item(step) * iris.r, slope, bend / iris.r)
