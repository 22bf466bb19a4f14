"""Evening out exposure and haze, so that later limits mean the same on every camera."""

import math
from functools import lru_cache

import cv2
import numpy as np

from irisd.vision.types import Circle, Grey, Tone

_REACH = 1.2  # iris radii: the iris, and a little of the sclera and the lids
_DARK_SHARE = 0.06  # of the pixels: about the pupil's level
_LIGHT_SHARE = 0.9  # about the skin's
_FOOTROOM = 0.3  # of the span between the two, left below the dark one
_LIGHT_LEVEL = 200  # the grey level that skin is stretched to, which leaves room for glints
_LOG_FLOOR = 0.1  # of the range; keeps the noise of black from counting as steps
_LEVELS = np.arange(256, dtype=np.uint8)


def find_tone(grey: Grey, iris: Circle) -> Tone:
    """The grey levels that count as black and white in and around this iris."""
    reach, step = _REACH * iris.r, max(int(iris.r / 12), 1)
    top, left = max(int(iris.y - reach), 0), max(int(iris.x - reach), 0)
    around = grey[top : int(iris.y + reach) : step, left : int(iris.x + reach) : step]
    if not around.size:
        return Tone()
    levels = around.flatten()
    levels.sort(kind="stable")  # which for bytes is a quick radix sort
    dark = levels.item(int(_DARK_SHARE * levels.size))
    light = levels.item(int(_LIGHT_SHARE * levels.size))
    span = max(light - dark, 8)
    black = dark - _FOOTROOM * span
    return Tone(black, black + (dark + span - black) * 255 / _LIGHT_LEVEL)


@lru_cache(maxsize=1)
def stretch_table(tone: Tone) -> Grey:
    """For cv2.LUT: from the camera's grey levels to the full range."""
    gain = 255 / (tone.white - tone.black)
    return cv2.addWeighted(_LEVELS, gain, _LEVELS, 0, -gain * tone.black).ravel()


def log_level(tone: Tone, level: float) -> float:
    """A camera's grey level on a scale where a step counts alike in light and in shadow."""
    return math.log(min(max((level - tone.black) / (tone.white - tone.black), 0), 1) + _LOG_FLOOR)


def camera_level(tone: Tone, stretched: float) -> float:
    return tone.black + stretched * (tone.white - tone.black) / 255
