"""Telling a living eye from a picture of one, by how it answers the lights.

The cornea is a small convex mirror, so each LED shows in it as a glint, which goes out when that
LED does. Paint stays, and a recording cannot know the order in which the LEDs will be switched.
"""

import math
import random
from collections.abc import Sequence
from enum import StrEnum

import cv2
import numpy as np

from irisd.vision.types import Flags, Floats, Grey, Segmentation

Pair = tuple[bool, bool]  # whether the left and the right LED are lit

STEPS = 8  # of an order, one a frame
LEFT_ALONE, RIGHT_ALONE = (True, False), (False, True)

# Pictures are scaled to this iris radius, and the lengths below are in its pixels.
_RADIUS = 48
_CORNEA = 36  # how far from the pupil's centre a glint may lie
_WIDEST_GLINT = np.ones((13, 13), np.uint8)
_GLINT_DRIFT = 4  # against the pupil, as the eye turns by a few degrees
_CELL_SHARE = 0.3  # of the way to the next glint: any nearer, and its halo would count
_PEAK_SMOOTHING = 1.3  # rounds off a saturated glint's flat top

_MOST_GLINTS = 6  # two LEDs, the white one, and a few windows or lamps
_FAINTEST_GLINT = 30  # grey levels above its surroundings: far off, in daylight
_FAINTEST_SHARE = 0.35  # of the brightest one
# Shares of a glint's first strength. It is out at the first, and must dip by the second when its
# LED goes off. Paint is as bright under one LED as under the other, and does not dip at all.
_OUT, _LEAST_DIP = 0.3, 0.3
_LEAST_LIKENESS = 0.5  # correlation with the first picture, for the eye to count as found


class Sign(StrEnum):
    """What showed that an eye was alive. Every sign includes the glints."""

    GLINTS = "glints"
    REFLEX = "reflex"
    BLINK = "blink"
    EXEMPT = "exempt"

    @property
    def description(self) -> str:
        return {
            Sign.GLINTS: "the glints followed the lights",
            Sign.REFLEX: "the glints followed the lights, and the pupil shrank in white light",
            Sign.BLINK: "the glints followed the lights, and the eye blinked",
            Sign.EXEMPT: "the glints followed the lights, and the person is exempt from the rest",
        }[self]


def random_order(rng: random.Random, steps: int = STEPS) -> list[Pair]:
    while True:
        order = [(rng.random() < 0.5, rng.random() < 0.5) for _ in range(steps)]
        if LEFT_ALONE in order and RIGHT_ALONE in order:
            return order


class GlintTracker:
    """Follows one eye through pictures of the same window, and notes which glints shine.

    It starts from a picture with both LEDs lit, and is never told of the lights after that. So a
    recording gives one fixed answer, however many spots it flashes.
    """

    def __init__(self, grey: Grey, segmentation: Segmentation) -> None:
        self._segmentation = segmentation
        self._scale = _RADIUS / segmentation.iris.r
        picture = self._scaled(grey)
        pupil = segmentation.pupil
        self._start = self._place = round(pupil.x * self._scale), round(pupil.y * self._scale)
        without_glints, glints = _separate(picture)
        self._pattern = _coarse_detail(without_glints, self._start, _RADIUS)
        cornea = _around(glints, self._start, _CORNEA)
        self._cells = _glint_cells(cornea)
        self._first = self._strengths(cornea)
        self._history: list[Floats] = []

    def follow(self, grey: Grey) -> Segmentation:
        """Takes the next picture, and says where the eye is in it."""
        without_glints, glints = _separate(self._scaled(grey))
        nearby = _coarse_detail(without_glints, self._place, 2 * _RADIUS)
        likeness = cv2.matchTemplate(nearby, self._pattern, cv2.TM_CCOEFF_NORMED)
        # Back at full size, with the places in between filled in.
        _, best, _, (x, y) = cv2.minMaxLoc(cv2.pyrUp(likeness))
        # In the dark the eye cannot be seen, and is taken to have stayed where it was.
        if best >= _LEAST_LIKENESS:
            self._place = self._place[0] + x - _RADIUS, self._place[1] + y - _RADIUS
        self._history.append(self._strengths(_around(glints, self._place, _CORNEA)) / self._first)
        right, down = (np.subtract(self._place, self._start) / self._scale).tolist()
        return self._segmentation.moved(right, down)

    def followed(self, order: Sequence[Pair]) -> bool:
        """Whether some glint followed each LED, and no other flashed to an order of its own."""
        strengths = np.array(self._history).T  # a row for each glint
        left, right = np.array(order).T
        follows_left, follows_right = _follows(strengths, left), _follows(strengths, right)
        steady = (strengths[:, left | right] > _OUT).all(axis=1)  # a window, say
        explained = follows_left | follows_right | steady
        return bool(follows_left.any() and follows_right.any() and explained.all())

    def _scaled(self, grey: Grey) -> Grey:
        return cv2.resize(grey, None, fx=self._scale, fy=self._scale, interpolation=cv2.INTER_AREA)

    def _strengths(self, cornea: Grey) -> Floats:
        return np.array([cornea[cell].max() for cell in self._cells], np.float32)


def _follows(strengths: Floats, lit: Flags) -> Flags:
    """For each glint, whether it shone in just those steps in which an LED was lit."""
    dimmest = strengths[:, lit].min(axis=1, initial=1)
    brightest = strengths[:, ~lit].max(axis=1, initial=0)
    # A glint on a window's reflection never goes quite out. Only the two brightest are excused
    # that, or a recording could try a different guess with each of many half-steady spots.
    excused = np.arange(len(strengths)) < 2
    return (dimmest - brightest >= _LEAST_DIP) & (excused | (brightest <= _OUT))


def _separate(picture: Grey) -> tuple[Grey, Grey]:
    """The picture without its small bright spots, and the spots alone."""
    smooth = cv2.morphologyEx(picture, cv2.MORPH_OPEN, _WIDEST_GLINT)
    return smooth, cv2.subtract(picture, smooth)


def _coarse_detail(picture: Grey, place: tuple[int, int], reach: int) -> Floats:
    """Round a place, at half size for speed, and without shading, which changes with the LEDs."""
    margin = 6  # pixels at half size, from which the shading at the edge is taken
    side = 2 * margin + 1
    values = cv2.pyrDown(_around(picture, place, reach + 2 * margin)).astype(np.float32)
    return (values - cv2.blur(values, (side, side)))[margin:-margin, margin:-margin]


def _around(picture: Grey, place: tuple[int, int], reach: int) -> Grey:
    return cv2.getRectSubPix(picture, (2 * reach + 1, 2 * reach + 1), place)


def _glint_cells(cornea: Grey) -> list[Flags]:
    """For each of the brightest glints, the pixels in which to look for it later.

    A glint is a peak and not a blob, since it may touch the other glint or a window's reflection.
    """
    rows, columns = np.ogrid[: cornea.shape[0], : cornea.shape[1]]
    inside = (rows - _CORNEA) ** 2 + (columns - _CORNEA) ** 2 <= _CORNEA**2
    smooth = cv2.GaussianBlur(cornea.astype(np.float32), (0, 0), _PEAK_SMOOTHING)
    bright = inside & (cornea >= max(_FAINTEST_SHARE * cornea[inside].max(), _FAINTEST_GLINT))
    peaks = np.argwhere(bright & (smooth == cv2.dilate(smooth, np.ones((5, 5), np.uint8))))
    places = peaks[np.argsort(-smooth[*peaks.T])[:_MOST_GLINTS]]
    cells = []
    for row, column in places:
        apart = np.hypot(*(places - (row, column)).T)
        reach = min(_GLINT_DRIFT, _CELL_SHARE * apart[apart > 0].min(initial=math.inf))
        cells.append((rows - row) ** 2 + (columns - column) ** 2 <= reach**2)
    return cells
