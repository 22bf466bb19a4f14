"""Automatic exposure, metered on the iris, or on the middle of the picture until there is one.

Each correction starts from the settings that the metered frame was taken with, never from those
last asked for. So it does not matter how late the camera obeys, and the loop cannot oscillate.
"""

import cv2

from irisd.config import CameraConfig
from irisd.devices.cameras.frames import LONGEST_EXPOSURE_US, Abilities, Frame
from irisd.reader.eyes import SeenEye
from irisd.vision.types import Grey

# A little under the usual gamma of 2.2, so that corrections settle on a linear camera too.
_CORRECTION_POWER = 1.8

_IRIS_GREY = 100  # skin, three times as bright, then stays well under white
_GOOD_IRIS_GREYS = (55, 160)
_BRIGHTEST_SKIN = 215
# With no eye in view: the grey for the brighter part of the picture's middle, as for skin.
_SCENE_GREY, _SCENE_SHARE = 150, 0.75
_CLIPPED_GREY, _CLIPPED_STEP = 245, 5  # white hides how much too bright it is, so guess
_LARGEST_RISE = 8
# Exposure in µs times gain that suits an eye 17 cm from the reference reader's LEDs. A dark porch
# gets no more, or the next face to come near would be washed out.
_READY_SENSITIVITY = 20_000.0
_DEAD_BAND = 1.25  # smaller corrections are not made


class ExposureControl:
    def __init__(self, config: CameraConfig, abilities: Abilities) -> None:
        shortest, longest = abilities.exposure_us
        fixed_us, fixed_gain = config.exposure_us, config.gain
        longest = min(longest, LONGEST_EXPOSURE_US)
        self._exposures_us = (fixed_us, fixed_us) if fixed_us else (shortest, longest)
        self._gains = (fixed_gain, fixed_gain) if fixed_gain else abilities.gain
        self.wanted = self._split(_READY_SENSITIVITY)  # exposure in µs, and gain

    def meter_iris(self, frame: Frame, eye: SeenEye, nearing: float) -> None:
        """`nearing` is the factor by which the iris will have grown when the camera obeys."""
        grey = eye.capture.quality.brightness
        # A very dark iris is left darker, as far as need be to keep its lids from going white.
        skin = _level(eye.grey[::8, ::8], _SCENE_SHARE)
        # Clipped skin is taken to be only just so. A bolder guess makes the exposure swing.
        skin = min(skin, _CLIPPED_GREY - 1)
        for_skin = max(_correction(skin, _BRIGHTEST_SKIN), _correction(grey, _GOOD_IRIS_GREYS[0]))
        correction = min(_correction(grey, _IRIS_GREY), for_skin)
        # The LEDs' light grows with the square of the iris's size.
        self._want(frame.settings.sensitivity * correction / nearing**2)

    def meter_scene(self, frame: Frame, thumbnail: Grey) -> None:
        height, width = thumbnail.shape
        middle = thumbnail[height // 6 : height - height // 6, width // 4 : width - width // 4]
        grey = _level(middle, _SCENE_SHARE)
        sensitivity = frame.settings.sensitivity * _correction(grey, _SCENE_GREY)
        self._want(min(sensitivity, _READY_SENSITIVITY))

    def suits(self, frame: Frame, grey: float) -> bool:
        """Whether an iris of this grey is well exposed, or as well as the camera can do."""
        darkest, brightest = _GOOD_IRIS_GREYS
        return darkest <= grey <= brightest or self.has_settled(frame)

    def has_settled(self, frame: Frame) -> bool:
        return self._is_near(frame.settings.sensitivity)

    def _want(self, sensitivity: float) -> None:
        exposure_us, gain = self._split(sensitivity)
        if not self._is_near(exposure_us * gain):
            self.wanted = exposure_us, gain

    def _is_near(self, sensitivity: float) -> bool:
        exposure_us, gain = self.wanted
        return 1 / _DEAD_BAND < sensitivity / (exposure_us * gain) < _DEAD_BAND

    def _split(self, sensitivity: float) -> tuple[int, float]:
        """Time comes before gain, since it gathers more light and so less noise."""
        (shortest, longest), (least, most) = self._exposures_us, self._gains
        exposure_us = round(min(max(sensitivity / least, shortest), longest))
        return exposure_us, round(min(max(sensitivity / exposure_us, least), most), 2)


def _level(picture: Grey, share: float) -> int:
    """The grey that this share of the pixels do not exceed."""
    counts = cv2.calcHist([picture], [0], None, [256], [0, 256]).cumsum()
    return int(counts.searchsorted(share * counts[-1]))


def _correction(grey: float, target: float) -> float:
    if grey >= _CLIPPED_GREY:
        return float(min((target / grey) ** _CORRECTION_POWER, 1 / _CLIPPED_STEP))
    return float(min((target / max(grey, 1)) ** _CORRECTION_POWER, _LARGEST_RISE))
