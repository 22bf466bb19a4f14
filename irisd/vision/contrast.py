"""Contrast normalisation: the normalised iris with its lighting and its camera taken out.

Codes, sketches and blobs are all made from the result. Windows are (columns, rows) of the
normalised iris, and their sizes are those that gave the fewest errors on real eyes.
"""

from typing import NamedTuple

import cv2
import numpy as np

from irisd.vision.curves import positive_part, quantile
from irisd.vision.normalisation import COLUMNS, ROWS
from irisd.vision.types import Flags, Floats, Grey, NormalisedIris

__all__ = ["COLUMNS", "ROWS", "Pattern", "normalise_contrast", "reliability"]

_BRIGHTNESS_WINDOW = (17, 3)  # flat, since the brightness changes quickly from ring to ring
_CONTRAST_WINDOW = (15, 7)  # a larger one matches a little better, but lets edges through
_CONTRAST_FLOOR = 0.5  # of the mean contrast, so that the noise of a smooth patch stays small
_CLIP = 2.5  # local contrasts: one lash or glint must not outweigh its surroundings

# Any two eyes could share bare shading, or the rim of a lid or a pupil, so those are hidden.
_FLAT = 0.45  # mean departure in grey levels, under which there is nothing but rounding
_TERRACED = 0.2  # share of pixels unlike the next, under which there is only rounded shading
_EDGE = 2.2  # median contrasts, over which a patch is an edge and not the iris's pattern

_RIM_WINDOW = (9, 3)  # over which trust fades towards a hidden area
_SLANT_WINDOW = (11, 5)  # in pixels of the iris at half size
_SLANT = 0.55  # of all the gradient's energy: a patch that slants this much counts half
_SHADE = 0.7  # in the logarithm of the grey level: a patch this far under the median counts half

_LOG = np.log(np.arange(256, dtype=np.float32) + 8)  # the 8 keeps black from being infinite
_ROUNDING = _FLAT / np.exp(_LOG)  # _FLAT on that logarithmic scale, for each grey level


class Pattern(NamedTuple):
    detail: Floats  # each pixel's departure from its surroundings, in local contrasts; 0 if hidden
    visible: Flags  # the pixels that show any pattern
    brightness: Floats  # the logarithm of the surroundings' grey level


def normalise_contrast(normalised: NormalisedIris) -> Pattern:
    pixels = normalised.pixels
    weight: Floats = normalised.visible.astype(np.float32)
    if pixels.shape != (ROWS, COLUMNS):
        pixels = cv2.resize(pixels, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
        weight = cv2.resize(weight, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA).round()
    detail: Floats = cv2.LUT(pixels, _LOG)
    detail *= weight
    brightness = _brightness(detail, weight)
    detail -= brightness
    detail *= weight
    size = np.abs(detail)
    contrast = _mean_of_visible(size, weight, _CONTRAST_WINDOW)
    floor = _CONTRAST_FLOOR * cv2.sumElems(size)[0] / (cv2.sumElems(weight)[0] + 1) + 1e-6
    visible = (weight > 0) & (contrast > cv2.LUT(pixels, _ROUNDING)) & _varied(pixels)
    visible &= contrast < _EDGE * _rough_median(contrast, visible)
    contrast += floor
    detail /= contrast
    detail *= visible
    return Pattern(detail.clip(-_CLIP, _CLIP, detail), visible, brightness)


def reliability(pattern: Pattern) -> Floats:
    """How far each pixel can be trusted to look the same next time, from 0 to 1.

    Pixels beside a hidden area hold some of whatever hid it. And the mask misses some lashes. They
    show as shade, or as parallel slanting lines, which the structure tensor finds: an iris's own
    furrows run along the rows or the columns.
    """
    detail, visible, brightness = pattern
    one = _local_energy(detail[1::2, ::2] - detail[::2, 1::2])  # along the two diagonals
    other = _local_energy(detail[1::2, 1::2] - detail[::2, ::2])
    slant = (one - other) / cv2.addWeighted(one, _SLANT, other, _SLANT, 1e-3)
    shade = positive_part(_rough_median(brightness, visible) - brightness[::2, ::2])
    doubt: Floats = cv2.addWeighted(slant * slant, 1, shade, 1 / _SHADE, 1)
    # The mask is blurred as bytes, which is quicker, so the division also takes out their 255.
    shown: Grey = visible.view(np.uint8) * 255
    trust: Floats = cv2.resize((1 / 255) / doubt, (COLUMNS, ROWS))
    shown &= cv2.blur(shown, _RIM_WINDOW)
    trust *= shown
    return trust


def _local_energy(steps: Floats) -> Floats:
    return cv2.blur(steps * steps, _SLANT_WINDOW)


def _rough_median(values: Floats, visible: Flags) -> float:
    sample = values[::3, ::7][visible[::3, ::7]]
    return quantile(sample, 0.5) if len(sample) else 0.0


def _varied(pixels: Grey) -> Flags:
    steps = cv2.compare(pixels[:, 1:], pixels[:, :-1], cv2.CMP_NE)
    steps = cv2.copyMakeBorder(steps, 0, 0, 1, 0, cv2.BORDER_CONSTANT)
    return cv2.blur(steps, _CONTRAST_WINDOW) > round(255 * _TERRACED)


def _mean_of_visible(values: Floats, weight: Floats, window: tuple[int, int]) -> Floats:
    """The local mean of values that are 0 wherever the weight is."""
    share: Floats = cv2.blur(weight, window)
    share += 1e-4
    return cv2.blur(values, window) / share


def _brightness(level: Floats, weight: Floats) -> Floats:
    """The window wraps round the iris, or every code would have the same mark at the seam."""
    reach = _BRIGHTNESS_WINDOW[0] // 2
    level = cv2.copyMakeBorder(level, 0, 0, reach, reach, cv2.BORDER_WRAP)
    weight = cv2.copyMakeBorder(weight, 0, 0, reach, reach, cv2.BORDER_WRAP)
    return _mean_of_visible(level, weight, _BRIGHTNESS_WINDOW)[:, reach:-reach]
