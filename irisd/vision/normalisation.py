"""Normalisation: the iris unwrapped by Daugman's rubber-sheet model, with what hides it masked."""

from functools import cache

import cv2
import numpy as np

from irisd.vision.curves import quantile, ray_angles, sample
from irisd.vision.lids import between_lids
from irisd.vision.outlines import outline
from irisd.vision.reflection import is_reflection
from irisd.vision.tone import stretch_table
from irisd.vision.types import Flags, Floats, Grey, NormalisedIris, Segmentation

# Stored eyes are kept as normalised irises, so these can never change.
ROWS, COLUMNS = 40, 256
_CROWDING = 1.3  # the power that crowds the rows towards the pupil, where the texture is richest
_INNER_GAP = 0.02  # of the way to the limbus; keeps the pupil's rim out of the first row

_UPPER_MARGIN = 0.12  # iris radii below the upper lid, for its shadow and the roots of its lashes
_LOWER_MARGIN = 0.06  # and above the lower lid, for its film of tears

# A glint or a thick lash stands out by its level, in spreads of the iris's own log brightness.
_GLINT = 3.0
_LASH = 6.0
_LEAST_SPREAD = 0.04  # so that a smooth iris does not lose what texture it has
# Thin lashes and the halo of a glint stand out by their local variance, in multiples of that of a
# calm part of the iris. So do crypts, which are the best of the texture. The limit is therefore
# strict where lashes are likely, above the pupil and far from it, and lax where crypts are.
_BUSY_ABOVE, _BUSY_BELOW = 11.0, 26.0
_BUSY_INNER, _BUSY_OUTER = 3.2, 0.3  # factors on those, for the first row and the last
_CALM_SHARE = 0.195  # the quantile of local variance that counts as calm
_DETAIL = (
    np.array([[-1, -1, 4, -1, -1]], np.float32) / 5
)  # a pixel less the mean of five in its row
_VARIANCE_WINDOW = (9, 3)  # columns and rows
_FEWEST_SAMPLES = 16  # of the lower half, from which to tell what this iris looks like
_PIXELS_PER_ROW = 2.2  # a ring that is wider than this is sampled twice for each row

_LOG = np.log(np.arange(256, dtype=np.float32) + 10)


def normalise(
    grey: Grey, segmentation: Segmentation, rows: int = ROWS, columns: int = COLUMNS
) -> NormalisedIris:
    """Nothing is visible if the ring turns out to be no iris, but the reader's reflection."""
    pupil, iris = segmentation.pupil, segmentation.iris
    # Sampling twice round for each column, and averaging, keeps noise and aliasing out.
    finer = 1 + (iris.r - pupil.r > _PIXELS_PER_ROW * rows)
    edges = np.array([outline(pupil, 2 * columns), outline(iris, 2 * columns)])
    # From (boundary, x or y, column, first or second sample) to positions for each sample.
    edges = edges.reshape(2, 2, columns, 2).transpose(1, 3, 0, 2).copy()
    points = (_blend(finer * rows) @ edges).reshape(2, -1, columns)
    fine = sample(grey, points[0], points[1])
    stretched = cv2.LUT(fine, stretch_table(segmentation.tone))
    averaged = cv2.addWeighted(stretched[: finer * rows], 0.5, stretched[finer * rows :], 0.5, 0)
    if finer > 1:
        averaged = cv2.addWeighted(averaged[::2], 0.5, averaged[1::2], 0.5, 0)

    x, y = points[0, : finer * rows : finer], points[1, : finer * rows : finer]
    lids = segmentation.upper_lid, segmentation.lower_lid
    shows = between_lids(x, y, lids, _UPPER_MARGIN * iris.r, _LOWER_MARGIN * iris.r)
    height, width = grey.shape
    if min(iris.x, iris.y, width - iris.x, height - iris.y) < 1.3 * iris.r:
        shows &= (x >= 0) & (y >= 0) & (x <= width - 1) & (y <= height - 1)
    if is_reflection(grey, segmentation, averaged, shows):
        shows[:] = False
    return NormalisedIris(averaged, _less_lashes_and_glints(averaged, shows), pupil.r / iris.r)


@cache
def _blend(rows: int) -> Floats:
    """For each row, the shares of the pupil's edge and of the limbus in its position."""
    even = (np.arange(rows, dtype=np.float32) + 0.5) / rows
    outward = _INNER_GAP + (1 - _INNER_GAP) * even**_CROWDING
    return np.column_stack([1 - outward, outward])


def _less_lashes_and_glints(pixels: Grey, shows: Flags) -> Flags:
    """Hide what is too bright, dark or busy, judged by the lower half, which has few lashes."""
    half = pixels.shape[1] // 2
    lower = (slice(2, -2, 2), slice(0, half, 3))
    clean = shows[lower]
    if np.count_nonzero(clean) < _FEWEST_SAMPLES:
        return shows
    level = cv2.LUT(pixels, _LOG)
    levels = level[lower][clean]
    middle = quantile(levels, 0.5)
    # A quarter of a normal distribution lies within 0.32 deviations of its middle.
    spread = max(quantile(np.abs(levels - middle), 0.25) / 0.32, _LEAST_SPREAD)
    detail: Floats = cv2.filter2D(level, -1, _DETAIL)
    detail *= detail
    busyness = cv2.blur(detail, _VARIANCE_WINDOW)
    calm = quantile(busyness[lower][clean], _CALM_SHARE) + 1e-6

    usual = (level <= middle + _GLINT * spread) & (level >= middle - _LASH * spread)
    return shows & usual & (busyness <= calm * _busy_limits(*pixels.shape))


@cache
def _busy_limits(rows: int, columns: int) -> Floats:
    height = np.sin(ray_angles(columns))  # 1 at the bottom
    by_column = np.interp(height, (-0.3, 0.5), (_BUSY_ABOVE, _BUSY_BELOW))
    return np.outer(np.geomspace(_BUSY_INNER, _BUSY_OUTER, rows), by_column).astype(np.float32)
