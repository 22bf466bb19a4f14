"""Telling an iris from the reader's own reflection in a pupil.

A ring of glints can pass for a pupil, and the true pupil for its iris. The code would then be made
of the reflection, which is the same in everyone's eye, and strangers would match. Glints alone
prove nothing, since they often lie on a true iris. What gives the mistake away is the ground that
they lie on: inside the supposed rim and outside it, that is one and the same pupil.
"""

from itertools import pairwise

import numpy as np

from irisd.vision.curves import count, quantile, ray_angles, sample
from irisd.vision.tone import camera_level, log_level, stretch_table
from irisd.vision.types import Boundary, Flags, Floats, Grey, Segmentation


def _rings(radii: list[float], angles: Floats) -> Floats:
    """x and y of points round the origin."""
    return np.array([np.outer(radii, wave(angles)) for wave in (np.cos, np.sin)], np.float32)


_CORE = _rings([0.2, 0.4, 0.7], ray_angles(16))  # in pupil radii
_BESIDE = _rings([1.12, 1.2], np.array([-0.2, 0, 0.2, 0.4, 2.74, 2.94, 3.14, 3.34]))  # iris radii

_SECTORS = 4  # of the ring's lower half
_GROUND = 0.2  # the quantile of the ring's pixels that lies between its glints and their halos
_NEARLY = 0.8  # of the level beside the ring, which even a blurred glint reaches
_PALEST_IRIS = 1.4  # times its ground, in the camera's levels; few collarettes are paler
_OUTSHINING = 1.05  # times the level beside the ring: a glint, however slight haze makes the step
_FEWEST_SAMPLES = 16  # between the lids, from which to tell the ground
_WHITE = 215  # a stretched grey level that only a glint reaches, however bright the ring

# These part true irises from rings drawn in real pupils. Steps are in log brightness, and glare is
# the share that glints cover of the ring's second cleanest sector.
_MOST_GLARE = 0.14  # six glints on a true iris cover under half this; much more cannot be masked
_LEAST_RIM = 0.3  # of the step at the limbus
_HALO = 2.0  # times the glare: the step that glints make by their halos alone
_WIDEST_GLINT = 0.28  # of the supposed iris's radius
_DAZZLING = 0.9  # a step down from the pupil that few bright pupils make
_DARKEST_BESIDE = 0.8  # an iris is this much darker than a bright pupil; more is eye-liner
_NO_GLARE = 0.04  # of the worst sector
_PUPIL_GLINTS = 0.1  # of the pupil: a glint or two, which belong there


def is_reflection(grey: Grey, segmentation: Segmentation, pixels: Grey, shows: Flags) -> bool:
    """Whether the ring could be part of a pupil. `shows` marks its `pixels` between the lids."""
    rows, columns = pixels.shape
    tone = segmentation.tone
    # The lower half has few lashes, and the outermost rows may hold some sclera.
    part = np.s_[: 6 * rows // 7, : columns // 2]
    ring_pixels, shown = pixels[part], shows[part]
    ground = _ground(ring_pixels, shown)
    beside = quantile(_levels(grey, segmentation.iris, _BESIDE), 0.5)
    stretch = stretch_table(tone)
    surround = int(stretch[int(beside)])
    # Under a lid's shadow the ground is so dark that plain iris is twice as bright.
    glint = min(max(2 * ground + 10, _NEARLY * surround), _WHITE)
    # A ring of LEDs glints all round the pupil, and a spectacle lens only in a patch or two.
    shares = _glare_by_sector(ring_pixels, shown, glint)
    glare = shares[1]
    core, dark = core_level(grey, segmentation.pupil), camera_level(tone, ground)
    ring = log_level(tone, dark)
    rim = ring - log_level(tone, core)
    # A small or dazzling pupil may itself be a glint, and then its fellows lie all to one side.
    suspect = segmentation.pupil.r < _WIDEST_GLINT * segmentation.iris.r or rim < -_DAZZLING
    if suspect and core > camera_level(tone, glint):
        # A bright pupil leaves nothing black in the eye, so the stretch makes the palest part of
        # its iris look like a glint. The camera's own levels tell them apart, unless it is hazy.
        palest_iris = int(stretch[min(max(int(_PALEST_IRIS * dark), 0), 255)])
        fellow = max(glint, min(palest_iris, _OUTSHINING * surround, _WHITE))
        glare = max(glare, _glare_by_sector(ring_pixels, shown, fellow)[-1])
    if glare > _MOST_GLARE:
        return True

    limbus = max(log_level(tone, beside) - ring, -_DARKEST_BESIDE)
    if abs(rim) >= _LEAST_RIM * abs(limbus) + _HALO * glare:
        return False
    # A hazy pupil may be as grey as a dark iris. With no glints to be alike, that does no harm.
    in_pupil = np.mean(_levels(grey, segmentation.pupil, _CORE) > camera_level(tone, glint))
    return bool(limbus < 0 or shares[-1] > _NO_GLARE or in_pupil > _PUPIL_GLINTS)


def core_level(grey: Grey, pupil: Boundary) -> float:
    """The grey level of the darker part of a pupil, between its glints."""
    return quantile(_levels(grey, pupil, _CORE), 0.1)


def _ground(pixels: Grey, shown: Flags) -> float:
    """The level of the ring between its glints. A lid, which may be painted black, is left out."""
    some = np.s_[3 * len(pixels) // 10 :: 3, ::4]  # clear of the halo of whatever is inside the rim
    levels = pixels[some][shown[some]]
    if levels.size < _FEWEST_SAMPLES:
        levels = pixels[some]
    return quantile(levels.astype(np.float32), _GROUND)


def _glare_by_sector(pixels: Grey, shown: Flags, glint: float) -> list[float]:
    """The share of each sector that is brighter than `glint`, the cleanest first."""
    glinting = shown & (pixels > int(glint))
    edges = [shown.shape[1] * sector // _SECTORS for sector in range(_SECTORS + 1)]
    return sorted(
        [count(glinting[:, a:b]) / (count(shown[:, a:b]) + 1) for a, b in pairwise(edges)]
    )


def _levels(grey: Grey, circle: Boundary, points: Floats) -> Grey:
    offsets = points * circle.r
    return sample(grey, offsets[0] + circle.x, offsets[1] + circle.y)
