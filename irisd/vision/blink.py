"""Finding a blink, and telling it from a print that is waved, shaded or covered.

The eye is followed by template matching. When it drops out of sight and comes back, the pictures
in between are compared with the open eye, and must pass three tests:

- The face stays. Whatever is held before a print has to cross the brow, the cheek or a corner of
  the eye on its way, and a print that is waved takes them along.
- Something comes down from above, on both sides at once, as quickly as a lid does.
- It looks like a lid: skin, with a line of lashes.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from irisd.vision.curves import square
from irisd.vision.types import Circle, Flags, Floats, Grey

# A blink takes 0.1 to 0.4 s, and one made on request is longer. Past a second it is a rest.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.09, 1.0
# The lid comes down in about 0.08 s. This leaves room for old lids, and for 10 pictures a second.
_CLOSING_SECONDS = 0.35
# It goes up in 0.1 s or more, so pictures this close together must catch it on its way.
_OPENING_SECONDS = 0.045

# Pictures are scaled to this iris radius, in pixels. Other lengths are in iris radii (about 6 mm)
# from the iris's centre, with y downwards.
_RADIUS = 14
_X = np.arange(-54, 55, dtype=np.float32)[None] / _RADIUS
_Y = np.arange(-58, 41, dtype=np.float32)[:, None] / _RADIUS
_CLOSE_UP_HEIGHT = 5.5  # a taller picture has room for what lies above the lid
_MOST_DRIFT = 1.2  # of the head, during the blink
_SWAY_PIXELS = 4  # by which the head may move between pictures, or leave a straight path
_JERK_PIXELS = 7  # by which a jerked print may be out of line, with its face still seeming to stay

# Likenesses to the open eye, where 1 is the same.
_OPEN_LIKENESS, _OPEN_EDGE_LIKENESS = 0.8, 0.7  # of the whole eye, and of its upright edges
_HIDDEN_LIKENESS = 0.7  # of the limbus: over 0.9 while it shows, and mostly under 0.4 if hidden
_NEARLY_SHUT = 0.05  # above the least likeness of the whole eye
# A lid leaves the bottom of the eye for last: in some picture that still shows, and leads the top.
# It is untouched when the eye is widest, and for as long as the top shows.
_UNTOUCHED_LIKENESS, _SHOWING_LIKENESS, _PART_WAY_LEAD = 0.87, 0.5, 0.1
_MOST_PRINT_LIKENESS = 0.88  # of the eye, moved or tipped; real lids give up to 0.82
_KEPT_LIKENESS = 0.7  # of a part of the face

# Brightness is compared as a logarithm, so 0.1 is about a tenth, whatever the exposure.
_CHANGE = 0.08  # more than noise and shifting light make, and less than an edge
_MOST_CHANGED = 0.35  # share of any patch of the face, a finger wide
_SHADOW = 0.2  # by which a lid may shade what it does not cover
_FAINT = 0.015  # contrast under this may be noise
_NOISE = 0.002  # the slope of brightness, for each pixel, on blank skin
_MOST_ERASED = 4.0  # times less detail: a real blink gives up to 2.2, and a finger 6 or more
_LEAST_BAND_CONTRAST = 0.025  # of a line across the face, against the skin above or below it
_LEAST_BALANCE = 0.22  # a real lid gives 0.3 or more, and a slanting finger about 0.1
_SKIN_TOLERANCE = 0.45  # between the lid and the skin round the eye
_LEAST_LIFT = 0.1  # by which even dark lashes brighten the pupil's place; a shadow darkens it
_LEAST_LASH_LINE = 0.06  # fair lashes, blurred by their own speed, give little more
_MOST_UPRIGHT_EDGE = 0.045  # real lids give up to 0.03
_LEAST_LID_SHADING = 0.05  # real lids give 0.1 or more

_Box = tuple[slice, slice]  # rows and columns of a view


def _box(left: float, right: float, top: float, bottom: float) -> _Box:
    rows, columns = np.searchsorted(_Y[:, 0], [top, bottom]), np.searchsorted(_X[0], [left, right])
    return slice(*rows), slice(*columns)


def _both_sides(inner: float, outer: float, top: float, bottom: float) -> list[_Box]:
    return [_box(-outer, -inner, top, bottom), _box(inner, outer, top, bottom)]


def _widened(box: _Box, pixels: int) -> _Box:
    rows, columns = (slice(side.start - pixels, side.stop + pixels) for side in box)
    return rows, columns


_WHOLE = slice(0, _Y.size), slice(0, _X.size)
_EYE, _TOP, _BOTTOM = (_box(-1.3, 1.3, *rows) for rows in ((-0.9, 0.9), (-0.9, 0), (0.3, 1.1)))
# The pupil is left out of these, because it may belong to an eye behind a hole in a print.
_UPPER_LIMBUS = _both_sides(0.4, 1.3, -0.5, 0)
_LOWER_LIMBUS = _both_sides(0.75, 1.4, 0.1, 0.55)
_FINGER_SIDES = _both_sides(1, 2.1, -1, -0.5)
_BANDS_ABOVE = [_both_sides(0, 1.2, top, top + 0.8) for top in (-3.9, -3.2, -2.5, -2.1)]
# Beyond the reach of the lids, their lashes and the fold above them.
_FACE = (np.abs(_X) > 3.0) | (_Y < -2.4) | (_Y > 1.8)
# Views are lined up by the top of the cheek as well, since the rest of a face may be blank.
_STEADY = _FACE | (_Y > 1.2)
# Nearer in, the corners of the eye and the lower lid may change in a blink, but keep their detail.
_FACE_AND_RIM = (np.abs(_X) > 2.3) | (_Y < -2.9) | (_Y > 1.4)


class LidClosure(NamedTuple):
    start: float  # seconds: the last picture of the open eye before it
    end: float  # and the first after it
    # Many natural blinks stop half way, and so would a lid that went behind half a print.
    covered_iris: bool
    could_be_finger: bool  # the eye so fills the picture that a finger's sides would be outside it


@dataclass
class _FaceView:
    """The eye and the face round it, at a standard size."""

    time: float
    iris: Circle  # where in the picture the view is centred
    level: Floats  # log brightness, without glints
    inside: Flags  # False beyond the picture's edge
    close_up: bool  # whether the picture is too small to show the face

    @cached_property
    def detail(self) -> Floats:
        return _without_shading(self.level, 15)

    @cached_property
    def upright_edges(self) -> Floats:
        """These are strong across an open eye, and weak across a lid."""
        return cv2.Sobel(self.level, -1, 1, 0)

    @cached_property
    def roughness(self) -> Floats:
        """The mean slope of the level, over patches an iris radius wide."""
        slopes = cv2.magnitude(self.upright_edges, cv2.Sobel(self.level, -1, 0, 1))
        return cv2.blur(slopes, (13, 13)) / 8 + _NOISE

    @cached_property
    def dark_lines(self) -> Floats:
        """How far each pixel lies below those above and beneath it (a black top-hat)."""
        return cv2.morphologyEx(self.level, cv2.MORPH_BLACKHAT, np.ones((11, 1), np.uint8))

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and highest level within three pixels, which is as far as skin may shift."""
        return cv2.erode(self.level, square(7)), cv2.dilate(self.level, square(7))


class BlinkDetector:
    """Watches one eye in evenly lit pictures, which need show the iris only 20 pixels across.

    It starts from a picture of the open eye, which is good for about a second: `renew` it
    whenever the eye has been seen open, and found to be the right one.
    """

    def __init__(self, time: float, grey: Grey, iris: Circle) -> None:
        self._earlier = self._open = self._last_open = _view(time, grey, iris)
        self._hidden: list[_FaceView] = []

    def renew(self, time: float, grey: Grey, iris: Circle) -> None:
        """Takes a later picture of the open eye."""
        # A finger may already be on its way in this one, so the one before it is kept too.
        self._earlier, self._open = self._open, _view(time, grey, iris)
        self._last_open, self._hidden = self._open, []

    @property
    def eye_hidden(self) -> bool:
        """Whether a blink may be under way."""
        views = self._hidden
        return bool(views) and views[-1].time - self._last_open.time <= _LONGEST_SECONDS

    def add(self, time: float, grey: Grey) -> LidClosure | None:
        """Takes the next picture, and returns the blink that ends with it, if any."""
        open_eye, view = self._open, _view(time, grey, self._last_open.iris)
        if (place := _find_open_eye(open_eye, view)) is None:
            if self.eye_hidden or not self._hidden:
                self._hidden.append(view)
            return None
        (right, down), (x, y, radius) = place, view.iris
        iris = Circle(x + right * radius / _RADIUS, y + down * radius / _RADIUS, radius)
        start, hidden = self._last_open.time, self._hidden
        self._last_open, self._hidden = replace(view, iris=iris), []
        if not hidden or not _SHORTEST_SECONDS <= time - start <= _LONGEST_SECONDS:
            return None
        if math.hypot(right, down) > _MOST_DRIFT * _RADIUS:
            return None
        shares = [(each.time - start) / (time - start) for each in hidden]
        views = [
            _lined_up(each, open_eye, share * right, share * down)
            for each, share in zip(hidden, shares, strict=True)
        ]
        return _blink(open_eye, _lined_up(self._earlier, open_eye, 0, 0), views, start, time)


def _blink(
    open_eye: _FaceView, earlier: _FaceView, views: list[_FaceView], start: float, end: float
) -> LidClosure | None:
    """The blink that these views of the hidden eye show, if they show one."""
    showing = np.array([_likeness(open_eye, view, _EYE) for view in views])
    shut = views[int(showing.argmin())]
    ajar = showing - showing.min()
    closed_at = views[int((ajar < _NEARLY_SHUT).argmax())].time
    top, bottom = (
        np.array([_likeness(open_eye, view, half) for view in views]) for half in (_TOP, _BOTTOM)
    )
    comes_down = (
        closed_at - start <= _CLOSING_SECONDS
        and (ajar[-1] >= _NEARLY_SHUT or end - views[-1].time >= _OPENING_SECONDS)
        and any(_is_hidden(open_eye, view, _UPPER_LIMBUS) for view in views)
        and ((bottom >= _SHOWING_LIKENESS) & (bottom - top >= _PART_WAY_LEAD)).any()
        and all(_balance(open_eye, view) >= _LEAST_BALANCE for view in views)
    )
    if not (comes_down and _looks_like_lid(open_eye, views, shut)):
        return None
    if not (_face_stayed(earlier, open_eye) and all(_face_stayed(open_eye, v) for v in views)):
        return None
    covered_iris = any(_covers_iris(open_eye, view) for view in views)
    if _clear_above(open_eye, [earlier, *views]):
        return LidClosure(start, end, covered_iris, could_be_finger=False)
    # A close-up has no face to tell of a cover or a tipped print, so the lid alone must do.
    is_lid = (
        open_eye.close_up
        and bottom[top >= min(_SHOWING_LIKENESS, top.max())].min() >= _UNTOUCHED_LIKENESS
        and _is_rounded(open_eye, shut)
        and not _only_tipped(open_eye, views)
    )
    could_be_finger = not any(shut.inside[side].all() for side in _FINGER_SIDES)
    return LidClosure(start, end, covered_iris, could_be_finger) if is_lid else None


def _view(time: float, grey: Grey, iris: Circle) -> _FaceView:
    size, scale = (_X.size, _Y.size), iris.r / _RADIUS
    middle = iris.x, iris.y + float(_Y[0, 0] + _Y[-1, 0]) / 2 * iris.r
    around = cv2.getRectSubPix(grey, (round(size[0] * scale), round(size[1] * scale)), middle)
    scaled = cv2.resize(around, size, interpolation=cv2.INTER_AREA)
    without_glints = cv2.morphologyEx(scaled, cv2.MORPH_OPEN, square(3))
    level = cv2.GaussianBlur(cv2.log(without_glints.astype(np.float32) + 16), (3, 3), 0)
    x, y = iris.x + _X * iris.r, iris.y + _Y * iris.r
    inside = ((x >= 0) & (x < grey.shape[1])) & ((y >= 0) & (y < grey.shape[0]))
    return _FaceView(time, iris, level, inside, grey.shape[0] < _CLOSE_UP_HEIGHT * iris.r)


def _find_open_eye(open_eye: _FaceView, view: _FaceView) -> tuple[int, int] | None:
    """Its pixels to the right of and below the view's centre."""
    edges = open_eye.upright_edges[_EYE]
    # Nearly always it is where it was, and looking there first is much quicker.
    for rows, columns in (_widened(_EYE, _SWAY_PIXELS), _WHOLE):
        best, (x, y) = _best_match(view.detail[rows, columns], open_eye.detail[_EYE])
        if best >= _OPEN_LIKENESS:
            x, y = x + columns.start, y + rows.start
            # A narrow eye's lashes look much the same when it is shut, but its iris's edges do not.
            there = view.upright_edges[y : y + edges.shape[0], x : x + edges.shape[1]]
            is_open = _best_match(there, edges)[0] >= _OPEN_EDGE_LIKENESS
            return (int(x - _EYE[1].start), int(y - _EYE[0].start)) if is_open else None
    return None


def _best_match(picture: Floats, part: Floats) -> tuple[float, tuple[int, int]]:
    """The highest correlation, and the place of the part's top left corner for it."""
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(picture, part, cv2.TM_CCOEFF_NORMED))
    return best, (x, y)


def _lined_up(view: _FaceView, open_eye: _FaceView, right: float, down: float) -> _FaceView:
    """With its face on the open eye's, near where the head is expected, and as bright overall."""
    reach = _SWAY_PIXELS
    face = (open_eye.detail * (_STEADY & open_eye.inside))[reach:-reach, reach:-reach]
    agreement = cv2.matchTemplate(_shifted(view.detail, right, down), face, cv2.TM_CCORR)
    # A face with nothing to hold on to stays where it was expected.
    steps = np.arange(-reach, reach + 1, dtype=np.float32) ** 2
    _, _, _, (x, y) = cv2.minMaxLoc(agreement - 0.002 * (steps + steps[:, None]))
    right, down = round(right) + x - reach, round(down) + y - reach
    level = _shifted(view.level, right, down)
    inside = _shifted(view.inside.view(np.uint8), right, down, cv2.BORDER_CONSTANT).view(bool)
    changes = (level - open_eye.level)[open_eye.inside & _STEADY][::5]
    drift = np.median(changes) if changes.size else 0
    return replace(view, level=level - drift, inside=inside)


def _shifted(
    picture: Floats | Grey, right: float, down: float, border: int = cv2.BORDER_REPLICATE
) -> Floats:
    """Centred that many pixels further on."""
    move = np.array([[1, 0, -round(right)], [0, 1, -round(down)]], np.float32)
    size = _X.size, _Y.size
    return cv2.warpAffine(picture, move, size, flags=cv2.INTER_NEAREST, borderMode=border)


def _likenesses(open_eye: _FaceView, view: _FaceView, box: _Box, reach: int) -> Floats:
    """At each shift up to `reach`. A shadow is allowed for, but a faint ghost gives little."""
    mean = open_eye.level[box].mean()
    before, near = open_eye.level[box] - mean, view.level[_widened(box, reach)] - mean
    after = np.lib.stride_tricks.sliding_window_view(near, before.shape).reshape(-1, before.size)
    after = after - after.mean(axis=1, keepdims=True).clip(-_SHADOW, _SHADOW)
    energy = (before**2).sum() + (after**2).sum(axis=1)
    floor = 2 * _FAINT**2 * before.size  # so that two blank patches are alike
    return ((2 * after @ before.ravel() + floor) / (energy + floor)).reshape(2 * reach + 1, -1)


def _likeness(open_eye: _FaceView, view: _FaceView, box: _Box) -> float:
    """Give or take two pixels."""
    return float(_likenesses(open_eye, view, box, 2).max())


def _is_hidden(open_eye: _FaceView, view: _FaceView, sides: list[_Box]) -> bool:
    return sum(_likeness(open_eye, view, side) for side in sides) / 2 < _HIDDEN_LIKENESS


def _covers_iris(open_eye: _FaceView, view: _FaceView) -> bool:
    """Whether the lower limbus is gone, and has not just moved, as in a print that is jerked."""
    if not _is_hidden(open_eye, view, _LOWER_LIMBUS):
        return False
    # The two sides move together, but for a pixel as the print recedes.
    left, right = (
        cv2.dilate(_likenesses(open_eye, view, side, _JERK_PIXELS), square(3))
        for side in _LOWER_LIMBUS
    )
    return bool((left + right).max() / 2 <= _MOST_PRINT_LIKENESS)


def _balance(open_eye: _FaceView, view: _FaceView) -> float:
    """The change on one side of the eye, as a share of that on the side that changed more."""
    # Faint changes are noise, and one dark streak of lashes must not outweigh the rest.
    changes = [
        (np.abs(view.level[side] - open_eye.level[side]) - 0.06).clip(0, 0.3).mean() + 0.003
        for side in _both_sides(0.5, 1.5, -1.2, 0.6)
    ]
    return float(min(changes) / max(changes))


def _looks_like_lid(open_eye: _FaceView, views: list[_FaceView], shut: _FaceView) -> bool:
    """Whether skin hides the pupil, and a new dark line runs along most of the eye."""
    around = open_eye.inside & (np.abs(_X) < 2) & (np.abs(_Y) > 0.8) & (np.abs(_Y) < 2.4)
    if not around.any():
        return False
    lid, middle = _box(-1, 1, -1, -0.2), _box(-0.6, 0.6, -0.6, -0.1)
    unlike_skin = abs(np.quantile(shut.level[lid], 0.7) - np.quantile(open_eye.level[around], 0.7))
    pupil = open_eye.level[middle] <= np.quantile(open_eye.level[middle], 0.05)
    lift = max((view.level[middle] - open_eye.level[middle])[pupil].mean() for view in views)
    old_lines = cv2.dilate(open_eye.dark_lines, square(3))
    lash_line = max(
        min(
            np.median((view.dark_lines[side] - old_lines[side]).max(axis=0))
            for side in _both_sides(0, 1.6, -0.7, 1.2)
        )
        for view in views
    )
    return bool(
        unlike_skin <= _SKIN_TOLERANCE and lift >= _LEAST_LIFT and lash_line >= _LEAST_LASH_LINE
    )


def _face_stayed(before: _FaceView, after: _FaceView) -> bool:
    """Whether no patch of it has changed in brightness, or has lost its detail.

    A finger of the skin's own grey does only the second.
    """
    seen = before.inside & after.inside
    changed = np.zeros_like(seen)
    for one, other in ((before, after), (after, before)):
        lowest, highest = other.bounds
        changed |= (one.level < lowest - _CHANGE) | (one.level > highest + _CHANGE)
    area, changed_area = (
        cv2.blur((_FACE & seen & part).astype(np.float32), (2 * _RADIUS, 2 * _RADIUS))
        for part in (seen, changed)
    )
    erased = cv2.erode(before.roughness, square(5)) / after.roughness
    well_inside = cv2.erode(seen.view(np.uint8), square(15), borderValue=(0,))
    return bool(
        (changed_area / np.maximum(area, 0.3)).max() <= _MOST_CHANGED
        and (erased * well_inside * _FACE_AND_RIM).max() <= _MOST_ERASED
    )


def _clear_above(open_eye: _FaceView, views: list[_FaceView]) -> bool:
    """Whether some line across the face above the eye, the brow or the fold, showed throughout.

    A finger that is held there already runs up and down instead.
    """

    def stayed(box: _Box) -> bool:
        before = open_eye.detail[box]
        return (
            all(view.inside[box].all() for view in (open_eye, *views))
            and np.ptp(np.median(open_eye.level[box], axis=1)) >= _LEAST_BAND_CONTRAST
            and all(
                _best_match(view.detail[_widened(box, 2)], before)[0] >= _KEPT_LIKENESS
                for view in views
            )
        )

    return any(stayed(left) and stayed(right) for left, right in _BANDS_ABOVE)


def _is_rounded(open_eye: _FaceView, shut: _FaceView) -> bool:
    """Whether the lid is shaded across, unlike a card, and has no sides, unlike a finger."""
    shading = np.median(np.ptp(shut.level[_box(-0.9, 0.9, -1, -0.2)], axis=1))
    above = _box(-3, 3, -2, -0.5)
    rows = shut.inside[above].any(axis=1)
    if shading < _LEAST_LID_SHADING or not rows.any():
        return False
    profiles = (np.median(view.level[above][rows], axis=0)[None] for view in (shut, open_eye))
    edges, old_edges = (np.abs(profile - cv2.blur(profile, (9, 1))) for profile in profiles)
    new_edges = edges - cv2.dilate(old_edges, np.ones((1, 5), np.uint8))
    return bool(new_edges.max() <= _MOST_UPRIGHT_EDGE)


def _only_tipped(open_eye: _FaceView, views: list[_FaceView]) -> bool:
    """Whether some view shows the open eye still, but squashed or elsewhere, as in a print."""
    rows, columns = _box(-1.1, 1.1, -1, 1)
    pictures = [_without_shading(view.level, 7) for view in views]
    for height in (1, 0.8, 0.64, 0.5, 0.4):
        tipped = cv2.resize(open_eye.level, None, fx=1, fy=height, interpolation=cv2.INTER_AREA)
        eye = _without_shading(tipped, 7)[round(rows.start * height) : round(rows.stop * height)]
        if any(_best_match(each, eye[:, columns])[0] > _MOST_PRINT_LIKENESS for each in pictures):
            return True
    return False


def _without_shading(level: Floats, pixels: int) -> Floats:
    return level - cv2.blur(level, (pixels, pixels))
