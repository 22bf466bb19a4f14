"""Eye candidates: the pairs of nearly concentric circles that explain the edges round a point.

This is Daugman's integro-differential operator, worked on a log-polar map:

1. Rays are cast from the point. Each step on each ray gets its evidence of a ring-shaped edge.
2. Every circle near the point is scored by the mean evidence along it: once as a pupil's rim,
   which may be darker or brighter inside, and once as a limbus, which shows only at the sides.
3. Every rim is paired with every limbus, less a penalty for unlikely sizes. The best pairs win.

A ring that is clear all the way round scores about 0.6, so a clear eye scores a little over 1.
Lengths are in pixels of the shrunk picture whose gradients are given.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from irisd.vision.curves import (
    SideArcs,
    along_ray,
    circle_bank,
    clear_of_liner,
    column_maxima,
    offset_grid,
    peak,
    positive_part,
    ray_angles,
)
from irisd.vision.types import Circle, Floats
from irisd.vision.voting import Gradients

# The log-polar map: radii from 2 to 64 pixels, each 5.5% more than the last, on 32 rays.
_LOG_STEP = 0.055
_RADII = 2 * np.exp(_LOG_STEP * np.arange(64, dtype=np.float32))
_ANGLES = ray_angles(32)
_COS, _SIN = (np.outer(wave(_ANGLES), np.ones_like(_RADII)) for wave in (np.cos, np.sin))
_RAY_X, _RAY_Y = _COS * _RADII, _SIN * _RADII

# Stretches of a ray, in steps.
_CREST_SPAN = along_ray(7)  # in which only the steepest point counts as an edge
_TROUGH_SPAN = along_ray(15)  # in which the slope must also die away
_LINER_SPAN = 9  # the widest stroke of eye-liner
_LINER_DARKENING = 1.67  # mean gradients; an edge just past so steep a fall counts half
_FULL_PROMINENCE = 1.5  # a crest counts in full once the slope falls by 1/1.5 of it nearby
_HALF_STRENGTH = 0.25  # mean gradients; an edge this faint counts half
_LEAST_FACING = np.full_like(_COS, 0.1)  # a cosine

_PUPIL_OFFSETS = offset_grid(0.24, 0.24, 0.08)  # pupil radii by which the point may be off
_LASHES_WEIGHT = 0.3  # of the rays through the top of the pupil, which lids and lashes cross
_RIMS = circle_bank(
    _PUPIL_OFFSETS, _ANGLES, _LOG_STEP, np.where(np.sin(_ANGLES) < -0.6, _LASHES_WEIGHT, 1)
)
_IRIS_OFFSETS = offset_grid(0.15, 0.1, 0.05)  # iris radii; a pupil lies a little towards the nose
_LIMBI = SideArcs(_IRIS_OFFSETS, _ANGLES, _LOG_STEP)
_FIRST_PUPIL = int(_RADII.searchsorted(2.6))  # pixels; smaller rings are lost in the smoothing
_FIRST_IRIS = int(_RADII.searchsorted(8.8))  # and a smaller iris has no room for a pupil
_ROOM_FOR_IRIS = 6  # steps that the widest pupil leaves at the edge of the map
_PUPIL_RADII, _IRIS_RADII = _RADII[_FIRST_PUPIL:-_ROOM_FOR_IRIS], _RADII[_FIRST_IRIS:]

# A limbus's score has two parts, weighted so that a clear limbus counts about as a clear rim does.
_BOTH_SIDES_WEIGHT = 0.38  # of the root of their sum, which keeps a faint limbus in the running
_WEAKER_SIDE_WEIGHT = 0.3  # since the corner of a lid has only one good side

# Penalties, in units of the score.
_BRIGHT_PUPIL_PENALTY = 0.07  # it is the rarer kind, and a glint looks like one
_OFF_CENTRE_PENALTIES = 4 * np.square(_IRIS_OFFSETS).sum(1, keepdims=True)
_SAME_CIRCLE = 3  # steps within which two radii lead to the same traced boundary
_TRACING_REACH = 0.2  # the same in radii, for a change of centre and radius together
_SIZE_CHANGE = (0.35, 0.17)  # in log radius: how far a followed pupil and iris may have changed


def _size_penalties() -> Floats:
    """For each pupil radius (rows) with each iris radius (columns)."""
    pupil, iris = _PUPIL_RADII[:, None], _IRIS_RADII
    # Pupils are at least 13% of the iris, and two edges any closer than this are one blurred edge.
    possible = (pupil > 0.13 * iris) & (iris > 1.15 * pupil + 2)
    # The usual pupil is 38% of the iris. Half or twice that costs 0.07.
    unusual_dilation = 0.15 * np.log(pupil / iris / 0.38) ** 2
    chance_circles = 0.5 / pupil + 1 / iris  # a small ring of edges often turns up by accident
    return np.where(possible, unusual_dilation + chance_circles, np.inf).astype(np.float32)


_SIZE_PENALTIES = _size_penalties()


class EyeCandidate(NamedTuple):
    """An eye, roughly."""

    pupil: Circle
    iris: Circle
    score: float  # about 1 for a clear eye

    def moved(self, right: float, down: float, scale: float = 1) -> "EyeCandidate":
        """The same eye in a picture that is `scale` times the size, and then shifted."""
        pupil, iris = self.pupil.moved(right, down, scale), self.iris.moved(right, down, scale)
        return EyeCandidate(pupil, iris, self.score)

    def repeats(self, other: "EyeCandidate") -> bool:
        """Whether tracing would bend both to the same boundaries."""
        return all(
            math.dist(own[:2], theirs[:2]) + abs(own.r - theirs.r) < _TRACING_REACH * own.r
            for own, theirs in ((self.pupil, other.pupil), (self.iris, other.iris))
        )


def candidates_at(
    slopes: Gradients, x: float, y: float, radii: tuple[float, float] | None, least: float
) -> Iterator[EyeCandidate]:
    """The distinct candidates round a point that score over `least`, the best first.

    `radii` are those of the pupil and the iris, where an earlier frame has shown them.
    """
    evidence, unlined = _ring_evidence(slopes, x, y)
    rims = _RIMS.score(evidence, _FIRST_PUPIL, _FIRST_PUPIL + len(_PUPIL_RADII))
    dark, bright = column_maxima(rims), column_maxima(-rims) - _BRIGHT_PUPIL_PENALTY
    both_sides, weaker_side = _LIMBI.score(evidence * unlined, _FIRST_IRIS)
    both_sides = np.sqrt(positive_part(both_sides))
    limbi = cv2.addWeighted(both_sides, _BOTH_SIDES_WEIGHT, weaker_side, _WEAKER_SIDE_WEIGHT, 0)
    limbi -= _OFF_CENTRE_PENALTIES
    pairs = np.maximum(dark, bright)[:, None] + column_maxima(limbi)
    pairs -= _SIZE_PENALTIES
    if radii:
        pairs[np.abs(np.log(_PUPIL_RADII / radii[0])) > _SIZE_CHANGE[0]] = -np.inf
        pairs[:, np.abs(np.log(_IRIS_RADII / radii[1])) > _SIZE_CHANGE[1]] = -np.inf

    while True:
        inner, outer = peak(pairs)
        if (score := pairs.item(inner, outer)) <= least:
            return
        rim = rims[:, inner].argmax() if dark[inner] >= bright[inner] else rims[:, inner].argmin()
        yield EyeCandidate(
            _circle(x, y, _PUPIL_OFFSETS[rim], _PUPIL_RADII[inner]),
            _circle(x, y, _IRIS_OFFSETS[limbi[:, outer].argmax()], _IRIS_RADII[outer]),
            score,
        )
        pairs[_around(inner), _around(outer)] = -np.inf


def _ring_evidence(slopes: Gradients, x: float, y: float) -> tuple[Floats, Floats]:
    """Two maps of rays by radii.

    The first is near 1 on the crest of an edge that faces the point with its dark side, and near
    -1 if with its bright side. The second is near 0 just beyond a sharp darkening, where such an
    edge is the far side of eye-liner, and otherwise near 1.
    """
    columns, rows = _RAY_X + x, _RAY_Y + y
    across = cv2.remap(slopes.across, columns, rows, cv2.INTER_LINEAR)
    down = cv2.remap(slopes.down, columns, rows, cv2.INTER_LINEAR)
    outward = across * _COS + down * _SIN
    size = cv2.magnitude(across, down) + 1
    usual = cv2.mean(size)[0]
    steepness = np.abs(outward) + 1e-3

    # The cosine between the gradient and the ray, to the fourth power: does the edge face us?
    # The floor keeps high powers clear of denormal numbers, which are very slow.
    facing = np.square(np.square(np.maximum(steepness / size, _LEAST_FACING)))
    # 1 where the ray is steepest, and less on either side.
    crest = steepness / cv2.dilate(steepness, _CREST_SPAN)
    evidence = np.square(facing * crest)
    # A bowl of smooth shading faces its centre at every radius, and a rim at only one.
    trough = cv2.erode(crest, _TROUGH_SPAN)
    evidence *= np.minimum(_FULL_PROMINENCE * (crest - trough), crest)
    # Saturating lets a faint rim count for nearly as much as black eye-liner.
    evidence *= size / (size + max(_HALF_STRENGTH * usual, slopes.faint))
    unlined = clear_of_liner(outward, _LINER_SPAN, _LINER_DARKENING * usual)
    return np.copysign(evidence, outward), unlined


def _circle(x: float, y: float, offset: Floats, radius: float) -> Circle:
    radius, (right, down) = float(radius), offset.tolist()
    return Circle(x + right * radius, y + down * radius, radius)


def _around(step: int) -> slice:
    return slice(max(step - _SAME_CIRCLE, 0), step + _SAME_CIRCLE + 1)
