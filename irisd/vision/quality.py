"""Measuring a capture after ISO/IEC 29794-6, and the gates that refuse a poor one."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from irisd.vision.curves import column_maxima, count, quantile, sample
from irisd.vision.outlines import harmonic_basis, outline
from irisd.vision.tone import camera_level
from irisd.vision.types import Grey, NormalisedIris, PoorCapture, Quality, Reason, Segmentation

# The pupil's rim is sampled on 64 rays, which are averaged in fours against noise.
_RIM_RAYS = 64
_RAYS_PER_ARC = 4
_RIM_ARCS = _RIM_RAYS // _RAYS_PER_ARC
_ACROSS_RIM = np.linspace(-0.105, 0.105, 15, dtype=np.float32)  # iris radii; twice a fatal blur
_OUTWARD = harmonic_basis(_RIM_RAYS)[1:3, None] * _ACROSS_RIM[:, None]
_ONTO_ARCS = np.eye(_RIM_ARCS, dtype=np.float32).repeat(_RAYS_PER_ARC, axis=0) / _RAYS_PER_ARC
_CRISP_RISE = 0.5  # of the whole step from pupil to iris, within 3% of the iris's radius
_SOFT_ARCS = 0.4  # the quantile of the arcs that is taken, as motion blurs only some of them
_FAINTEST_RIM = 3  # grey levels, and
_SHADING = 0.05  # this share of the brightness: what smooth shading alone does not reach
_CLEAR_RIM = 1.5  # times the contrast of the texture, which noise alone does not reach
_SLOPE_ROWS = np.s_[9:34:8]  # of the normalised iris: clear of the rim's blur and the limbus's
_STEEPEST_IRIS = 0.3  # of the rim's height: few irises brighten steadily by more across those rows


@dataclass(frozen=True)
class Gate:
    """The limits of each measure in Quality.

    Those for entry lie about where spoilt copies of real eyes stop matching.
    """

    min_edge_support: float = 0.38  # an eye that is half shut has little more
    min_diameter: float = 80
    max_diameter: float = 440
    min_margin: float = -0.7
    min_brightness: float = 6
    max_brightness: float = 248
    min_usable_area: float = 0.22
    min_sharpness: float = 0.6  # a blur disc of 5.5% of the iris's diameter: half such frames match
    min_contrast: float = 0.45
    max_dilation: float = 0.78
    min_concentricity: float = 0.8
    max_turn: float = 36


ENTRY = Gate()
# Stricter, because these frames are used for years.
ENROLLMENT = Gate(
    min_edge_support=0.48,
    min_diameter=90,
    min_margin=-0.4,
    min_brightness=15,
    max_brightness=240,
    min_usable_area=0.35,
    min_sharpness=0.62,  # any stricter, and a soft camera whose pictures match could enrol nobody
    min_contrast=0.8,
    max_dilation=0.72,
    min_concentricity=0.85,
    max_turn=29,
)


def measure(grey: Grey, segmentation: Segmentation, normalised: NormalisedIris) -> Quality:
    pupil, iris, tone = segmentation.pupil, segmentation.iris, segmentation.tone
    visible = normalised.visible.view(np.uint8)
    shown = count(normalised.visible)
    level = cv2.mean(normalised.pixels, visible if shown else None)[0]
    # Between points a little way apart round the iris, so that shading counts for nothing.
    pixels, shows = normalised.pixels[2::4], visible[2::4]
    change = cv2.mean(cv2.absdiff(pixels[:, 4:], pixels[:, :-4]), shows[:, 4:] & shows[:, :-4])[0]
    height, width = grey.shape
    squeeze = pupil.squeeze.size
    contrast = camera_level(tone, change) - tone.black
    sharpness, rim_height = _pupil_rim(grey, segmentation)
    if sharpness < 1:
        # A dark patch on a wall has a soft rim too, but there the rise goes on right across the
        # ring. It is all one step, of which the rim is only the start.
        slope = (camera_level(tone, _steady_rise(normalised)) - tone.black) / max(rim_height, 1)
        sharpness /= 1 + max(slope - _STEEPEST_IRIS, 0)
    # A rim that is no higher than the texture or the shading beside it was drawn by noise.
    brightness = camera_level(tone, level)
    least_rim = _CLEAR_RIM * contrast + _FAINTEST_RIM + _SHADING * brightness
    standing_out = min(rim_height / least_rim, 1) ** 2
    return Quality(
        diameter=2 * iris.r * (1 + squeeze),
        usable_area=shown / visible.size,
        sharpness=sharpness,
        brightness=brightness,
        contrast=contrast,
        turn=math.degrees(math.acos((1 - squeeze) / (1 + squeeze))),
        dilation=pupil.r / iris.r,
        concentricity=1 - math.hypot(pupil.x - iris.x, pupil.y - iris.y) / iris.r,
        margin=min(iris.x, iris.y, width - iris.x, height - iris.y) / iris.r - 1,
        edge_support=segmentation.edge_support * standing_out,
    )


def _pupil_rim(grey: Grey, segmentation: Segmentation) -> tuple[float, float]:
    """How abrupt the rim is, and how high in grey levels.

    Its abruptness is the sharpness: unlike fine detail, it owes little to noise or to the eye.
    """
    points = _OUTWARD * segmentation.iris.r
    points += outline(segmentation.pupil, _RIM_RAYS)[:, None]
    levels = sample(grey, points[0], points[1]).astype(np.float32).dot(_ONTO_ARCS)
    step = levels[-1] - levels[0]
    rises = column_maxima((levels[5:-3] - levels[3:-5]) * np.sign(step))
    abruptness = quantile(rises / (np.abs(step) + 1), _SOFT_ARCS) / _CRISP_RISE
    # Glints inside the rim reverse the step on some arcs, so the height is not the median's.
    return abruptness, max(quantile(step, 0.7), -quantile(step, 0.3))


def _steady_rise(normalised: NormalisedIris) -> float:
    """How much the ring brightens outwards, at the rate of its flattest part."""
    shown = normalised.visible[_SLOPE_ROWS, ::4].all(axis=0)
    if not shown.any():
        return 0
    rises = np.diff(normalised.pixels[_SLOPE_ROWS, ::4][:, shown].astype(np.float32), axis=0)
    return len(rises) * min(quantile(rise, 0.5) for rise in rises)


def check(quality: Quality, gate: Gate) -> None:
    """Raise PoorCapture with the first thing to put right."""
    if reason := shortfall(quality, gate):
        raise PoorCapture(reason)


def shortfall(quality: Quality, gate: Gate) -> Reason | None:
    """The first thing to put right, if there is one."""
    failures = (
        (quality.edge_support < gate.min_edge_support, Reason.NO_IRIS),
        (quality.brightness < gate.min_brightness, Reason.TOO_DARK),
        (quality.brightness > gate.max_brightness, Reason.TOO_BRIGHT),
        (quality.diameter < gate.min_diameter, Reason.TOO_FAR),
        (quality.diameter > gate.max_diameter, Reason.TOO_CLOSE),
        (quality.turn > gate.max_turn, Reason.LOOKING_AWAY),
        (quality.margin < gate.min_margin, Reason.OFF_CENTRE),
        (quality.sharpness < gate.min_sharpness, Reason.BLURRED),
        (quality.usable_area < gate.min_usable_area, Reason.COVERED),
        (quality.contrast < gate.min_contrast, Reason.LOW_CONTRAST),
        (quality.dilation > gate.max_dilation, Reason.DILATED),
        (quality.concentricity < gate.min_concentricity, Reason.LOOKING_AWAY),
    )
    return next((reason for failed, reason in failures if failed), None)
