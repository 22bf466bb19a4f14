"""The door's own encoder: the sign of the iris's pattern once all its bands are equally strong.

Focus and resolution decide how strong each band of spatial frequency is, so whitening the spectrum
takes the camera out. It also leaves neighbouring bits nearly independent, which keeps strangers'
distances close together. The spectrum is a Fourier series round the iris and a cosine series
across it. The constants are those that gave the fewest errors on real eyes, both as they were
taken and made small, dark and noisy.
"""

import math
from functools import cache

import cv2
import numpy as np

from irisd.vision.code import SUREST, Code
from irisd.vision.contrast import COLUMNS, ROWS, normalise_contrast, reliability
from irisd.vision.curves import at_most, count
from irisd.vision.types import Floats, NormalisedIris

REVISION = 5
STRANGER_TAIL = (0.378, 0.012)

_RINGS = slice(1, 37)  # the rows beyond hold the pupil's rim and the limbus
_HARMONICS = 64  # all that a stored code's 128 columns can hold
_SPECTRUM_WINDOW = (7, 17)  # harmonics and cosines over which a band's power is measured
_SPECTRUM_FLOOR = 0.025  # of the mean power, so that a band of bare noise is not amplified
_WHITENING = 0.6  # exponent of the power; over 0.5, since a strong band is often a lash's

# The pass band. Coarser detail is shading, and finer detail is more the sensor's than the eye's.
_COARSEST = 4.5  # cycles round the iris
_FINEST_ALONG = 48  # cycles round the iris
_FINEST_ACROSS = 16.5  # half-cycles from the pupil to the limbus

_AMPLITUDE_WINDOW = np.full((1, 5), 1 / 5, np.float32)  # a mean over about half a cycle
_AMPLITUDE_FLOOR = 0.3  # of the mean power: a response far under it is mostly noise
_WEIGHT_SCALE = 5.0  # the weight of a response as strong as its surroundings

# An iris does not stretch evenly: as the pupil widens, its pattern sinks towards the pupil's rim.
_USUAL_DILATION = 0.42
_SINKING = 3.5  # rows for each unit of pupil radius over iris radius


@cache
def _cosines(rows_moved: float) -> Floats:
    """The orthonormal cosine series by (row, cosine), sampled that much further from the pupil."""
    rows = np.arange(ROWS) + 0.5 + rows_moved
    cosines = np.sqrt(2 / ROWS) * np.cos(np.pi / ROWS * np.outer(rows, np.arange(ROWS)))
    cosines[:, 0] /= np.sqrt(2)
    return cosines.astype(np.float32)


def _pass_band() -> Floats:
    """The gain by (cosine, harmonic)."""
    across, along = np.ogrid[:ROWS, :_HARMONICS]
    fineness = (along / _FINEST_ALONG) ** 2 + (across / _FINEST_ACROSS) ** 2
    gain = np.exp(-(fineness**2) / 2) * (1 - np.exp(-((along / _COARSEST) ** 2) / 2))
    return np.maximum(gain, 1e-6).astype(np.float32)  # smaller numbers are slow to multiply


_PASS_BAND = _pass_band()


def encode(normalised: NormalisedIris) -> Code:
    pattern = normalise_contrast(normalised)
    shows = pattern.visible[_RINGS]
    response = _whitened(pattern.detail, normalised.dilation)
    response *= shows
    # Dividing by the local amplitude leaves the phase, as in Daugman's codes. A response near a
    # zero-crossing flips at the least noise, so its bit weighs little.
    power = response * response
    floor = _AMPLITUDE_FLOOR * cv2.sumElems(power)[0] / (count(shows) + 1) + 1e-12
    amplitude = np.sqrt(cv2.filter2D(power, -1, _AMPLITUDE_WINDOW, delta=floor))
    response *= reliability(pattern)[_RINGS]
    response /= amplitude
    weights = cv2.convertScaleAbs(response, alpha=_WEIGHT_SCALE)  # rounded, as uint8
    return Code(((response > 0) & (weights > 0))[None], at_most(weights, SUREST)[None])


def _whitened(detail: Floats, dilation: float) -> Floats:
    """The pass band on the code's rings, as it would lie at the usual pupil size."""
    # OpenCV's transform is the quicker. It packs a row as harmonic 0, which is real, and then each
    # other harmonic's real and imaginary part. A blank column in front lines the pairs up.
    packed = cv2.dft(detail, flags=cv2.DFT_ROWS)[:, : 2 * _HARMONICS - 1]
    parts = _cosines(0).T.dot(cv2.copyMakeBorder(packed, 0, 0, 1, 0, cv2.BORDER_CONSTANT))
    spectrum = parts.view(np.complex64)
    squares = parts * parts
    power = cv2.blur(squares[:, ::2] + squares[:, 1::2], _SPECTRUM_WINDOW)
    floor = _SPECTRUM_FLOOR * cv2.mean(power)[0] + 1e-9
    spectrum *= _PASS_BAND * cv2.pow(power + floor, -_WHITENING)
    sunk = 0 if math.isnan(dilation) else round(10 * _SINKING * (dilation - _USUAL_DILATION)) / 10
    rings = _cosines(-sunk)[_RINGS].dot(parts)[:, 1:]
    packed = cv2.copyMakeBorder(rings, 0, 0, 0, COLUMNS - rings.shape[1], cv2.BORDER_CONSTANT)
    return cv2.idft(packed, flags=cv2.DFT_ROWS | cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
