"""The values that pass between the stages of vision.

Positions are 0-based pixels, x to the right and y down. Angles start at three o'clock and run
clockwise in the picture, so a quarter turn is the lower lid and three quarters the upper.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from irisd.errors import Refused

# OpenCV's stubs do not track element types, so these names only tell the reader.
Grey = NDArray[Any]  # 2-D uint8
Floats = NDArray[Any]  # float32
Flags = NDArray[Any]  # bool
Crop = Callable[[int, int, int, int], Grey]  # the frame's pixels at left, top, width, height

SHRINK = 4  # how many times smaller the frame is in which eyes are sought


class Circle(NamedTuple):
    x: float
    y: float
    r: float

    def moved(self, right: float, down: float, scale: float = 1) -> "Circle":
        """The same circle in a picture that is `scale` times the size, and then shifted."""
        half = (scale - 1) / 2  # a pixel's position is that of its middle
        return Circle(right + self.x * scale + half, down + self.y * scale + half, self.r * scale)


class Window(NamedTuple):
    """A rectangle of a frame."""

    left: int
    top: int
    width: int
    height: int

    def crop(self, grey: Grey) -> Grey:
        return grey[self.top : self.top + self.height, self.left : self.left + self.width]


class Squeeze(NamedTuple):
    """The foreshortening of a turned eye: the matrix [[1 + plus, cross], [cross, 1 - plus]]."""

    plus: float = 0
    cross: float = 0

    @property
    def size(self) -> float:
        """The share by which the long axis exceeds the mean radius."""
        return math.hypot(*self)


class Boundary(NamedTuple):
    """A circle, how far the real edge departs from it, and how both are foreshortened.

    `harmonics` adds to the radius: the weights of cos 2a, sin 2a, cos 3a, sin 3a... in pixels.
    """

    x: float
    y: float
    r: float
    harmonics: tuple[float, ...] = ()
    squeeze: Squeeze = Squeeze()


class Lid(NamedTuple):
    """The parabola y + slope * (column - x) + bend * (column - x) ** 2."""

    x: float
    y: float
    slope: float
    bend: float


class Tone(NamedTuple):
    """The camera's grey levels that are stretched to 0 and 255."""

    black: float = 0
    white: float = 255


UNTOUCHED = Tone()


@dataclass(frozen=True)
class Segmentation:
    pupil: Boundary
    iris: Boundary
    upper_lid: Lid | None = None
    lower_lid: Lid | None = None
    edge_support: float = 1.0  # how well the picture bears out both boundaries: about 1 if clearly
    tone: Tone = UNTOUCHED
    candidate_score: float = 1.0  # of the rough eye that was traced; it is part of the support

    def moved(self, right: float, down: float) -> "Segmentation":
        """The same eye in a picture that has been shifted."""
        pupil, iris = (Boundary(b.x + right, b.y + down, *b[2:]) for b in (self.pupil, self.iris))
        upper, lower = (
            lid and Lid(lid.x + right, lid.y + down, *lid[2:])
            for lid in (self.upper_lid, self.lower_lid)
        )
        return Segmentation(
            pupil, iris, upper, lower, self.edge_support, self.tone, self.candidate_score
        )


@dataclass(frozen=True)
class NormalisedIris:
    """The iris unwrapped: row 0 lies at the pupil, and the columns go once round."""

    pixels: Grey
    visible: Flags  # False under lids, lashes and glints
    dilation: float = math.nan  # pupil radius over iris radius; NaN where it is not known


class Reason(StrEnum):
    """Why a frame cannot be used."""

    NO_IRIS = "no-iris"
    TOO_DARK = "too-dark"
    TOO_BRIGHT = "too-bright"
    TOO_FAR = "too-far"
    TOO_CLOSE = "too-close"
    OFF_CENTRE = "off-centre"
    BLURRED = "blurred"
    COVERED = "covered"
    LOW_CONTRAST = "low-contrast"
    DILATED = "dilated"
    LOOKING_AWAY = "looking-away"

    @property
    def advice(self) -> str:
        return _ADVICE[self]


_ADVICE = {
    Reason.NO_IRIS: "no iris found: look into the camera",
    Reason.TOO_DARK: "too dark: check the infrared light",
    Reason.TOO_BRIGHT: "too bright: shade the reader or shorten the exposure",
    Reason.TOO_FAR: "the iris is too small: come closer",
    Reason.TOO_CLOSE: "the iris is too large: move back",
    Reason.OFF_CENTRE: "the iris is cut off: move to the middle of the picture",
    Reason.BLURRED: "blurred: hold still",
    Reason.COVERED: "too little iris shows: open the eye wide, and take off glasses",
    Reason.LOW_CONTRAST: "too little contrast: face the light and take off glasses",
    Reason.DILATED: "the pupil is too wide: look at a light for a moment",
    Reason.LOOKING_AWAY: "the eye is turned away: look straight into the camera",
}


class PoorCapture(Refused):
    """The frame shows no iris that is worth matching."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return self.reason.advice


@dataclass(frozen=True)
class Quality:
    """Measures after ISO/IEC 29794-6."""

    diameter: float  # of the iris, in pixels
    usable_area: float  # share of the iris that shows, 0 to 1
    sharpness: float  # about 0 when defocused, 1 and over when crisp
    brightness: float  # mean grey level of the iris
    contrast: float  # spread of the iris's texture, in grey levels
    turn: float  # of the eye from the camera, in degrees; 0 where the pupil is nearly round
    dilation: float  # pupil radius over iris radius
    concentricity: float  # 1 less the distance between the centres, in iris radii
    margin: float  # from the iris to the frame's nearest edge, in iris radii; negative if cut off
    edge_support: float  # how well the picture bears out both boundaries: about 1 if clearly


@dataclass(frozen=True)
class Capture:
    """One eye in one frame."""

    segmentation: Segmentation
    normalised: NormalisedIris
    quality: Quality
