"""A picture's gradients, and the centres that its edges curve around.

The method is the radial symmetry transform of Loy and Zelinsky, with all radii in one tally: each
edge votes along its normal, so the pupil's rim and the limbus agree on one place. Lengths are in
pixels of whatever picture is given.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from irisd.vision.curves import exact_peak, halve, peak, quantile, square, without_glints
from irisd.vision.types import Floats, Grey

# The square root evens out shot noise, and lets an edge in shadow count as much as one in light.
_ROOT_LEVELS = (255 * np.sqrt((np.arange(256) + 8) / 263)).astype(np.float32)
_GLINT_SIZE = 5  # pixels; any larger, and the white of a small eye goes too
_GLINT_HEIGHT = 80  # grey levels of the stretched picture; skin and sclera seldom stand so high
_FAINT = 8.0  # in Scharr's units, which is a quarter of a grey level a pixel: mere shading

_LEVEL_EDGES = 0.7  # the weight of horizontal edges, which are mostly lids
_QUIET = 20  # in Scharr's units: added to an edge's surroundings, so that noise does not stand out
_LEAST_CREST = 1.15  # of its surroundings; a picture with none so high is only shading and noise
_FLATTEST_CREST = 0.3  # of its surroundings; keeps the blank parts of a picture from voting


def _spaced(nearest: float, farthest: float, count: int) -> Floats:
    """Closer together near the edge, or a small circle's few voters would never win."""
    return np.linspace(nearest**0.3, farthest**0.3, count, dtype=np.float32) ** (1 / 0.3)


# Pixels from an edge: to its dark side for a limbus or dark pupil, the other way for a bright one.
_DISTANCES = np.concatenate([-_spaced(1.5, 21, 11), _spaced(2, 10, 4)])
_ALONG_NORMAL = np.column_stack([_DISTANCES, np.ones_like(_DISTANCES)])


class Gradients(NamedTuple):
    across: Floats
    down: Floats
    faint: float  # a gradient that mere shading could have

    def halved(self) -> "Gradients":
        return Gradients(halve(self.across), halve(self.down), self.faint)


def gradients(grey: Grey) -> Gradients:
    """Of a picture stretched to full contrast, with glints and lashes taken out."""
    darkest, brightest, _, _ = cv2.minMaxLoc(grey)
    gain = 255 / max(brightest - darkest, 1)
    stretched = cv2.convertScaleAbs(grey, alpha=gain, beta=-gain * darkest)
    clean = without_glints(stretched, _GLINT_SIZE, _GLINT_HEIGHT)
    without_lashes = cv2.morphologyEx(clean, cv2.MORPH_CLOSE, square(3))
    levels = cv2.GaussianBlur(cv2.LUT(without_lashes, _ROOT_LEVELS), (3, 3), 0)
    return Gradients(cv2.Scharr(levels, -1, 1, 0), cv2.Scharr(levels, -1, 0, 1), _FAINT * gain)


def plain_gradients(grey: Grey) -> Gradients:
    """Of a picture so far shrunk that its glints and lashes have gone by themselves."""
    levels = cv2.LUT(grey, _ROOT_LEVELS)
    return Gradients(cv2.Scharr(levels, -1, 1, 0), cv2.Scharr(levels, -1, 0, 1), _FAINT)


def tally_votes(slopes: Gradients, voters: int) -> Floats:
    """The votes for each pixel as a centre. More voters means fainter edges."""
    height, width = slopes.across.shape
    edges = _strongest_edges(slopes, voters)
    if not len(edges):
        return np.zeros((height, width), np.float32)
    # For each edge, down and then across: the unit normal, and the position.
    rays = np.empty((2, 2, len(edges)), np.float32)
    down, across = slopes.down.take(edges), slopes.across.take(edges)
    size = np.hypot(across, down) + 1e-3
    rays[0, 0], rays[1, 0] = down / size, across / size
    rays[0, 1], rays[1, 1] = np.divmod(edges, width)
    rows, columns = _ALONG_NORMAL.dot(rays[0]), _ALONG_NORMAL.dot(rays[1])
    bounds = [-0.5, height - 0.5, -0.5, width - 0.5]
    tally = cv2.calcHist([rows, columns], [0, 1], None, [height, width], bounds)
    return cv2.GaussianBlur(tally, (3, 3), 0)


def voted_centres(slopes: Gradients, voters: int, apart: int) -> Iterator[tuple[float, float]]:
    """The x and y of every place with votes, the most first, and no two within `apart` pixels."""
    votes = tally_votes(slopes, voters)
    unclaimed = votes.copy()
    while True:
        row, column = peak(unclaimed)
        if unclaimed[row, column] <= 0:
            return
        yield exact_peak(votes, row, column)
        cv2.circle(unclaimed, (column, row), apart, (0,), cv2.FILLED)


def _strongest_edges(slopes: Gradients, count: int) -> Floats:
    """Flat indices of about `count` pixels on the crests that most outdo their neighbours."""
    strength = cv2.magnitude(slopes.across, _LEVEL_EDGES * slopes.down)
    # Judged against their neighbours, or the outline of a face would take every vote.
    crests: Floats = strength / (cv2.blur(strength, (3, 3)) + _QUIET)
    if cv2.norm(crests[2:-2, 2:-2], cv2.NORM_INF) < _LEAST_CREST:  # but for the picture's border
        return np.empty(0, int)
    least = quantile(crests.ravel()[::7], max(1 - count / crests.size, 0.5))
    return (crests.ravel() > max(least, _FLATTEST_CREST)).nonzero()[0]
