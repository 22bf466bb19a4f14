"""People for the simulated camera: eyes whose pupils and lids move, in a face that walks up."""

import math
import weakref
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from irisd.access.status import Signal
from irisd.synthetic.eyes import Shot, lid_margins, paint_eye, true_circles
from irisd.synthetic.scene import Cornea, Picture, Placed, Pose, Scene, Shape, Stimulus, Subject
from irisd.vision.lids import lid_height
from irisd.vision.types import Circle, Floats, Grey, Segmentation

IRIS_ALBEDO, SKIN_ALBEDO = 0.12, 0.4  # at 850 nm
START_MM = 450.0  # where a visitor comes into view

_PHOTOGRAPH_GAMMA = 2.2
# In iris radii: half the sides of a portrait, and the border over which it fades into plain skin.
_HALF_WIDTH, _HALF_HEIGHT, _FADE = 2.9, 2.2, 0.6
_CORNER = 2.4  # from the iris to where the lids meet
_LID_SKIN = 1.0  # the height of the skin that stretches in a blink
_DILATION_STEP = 0.002  # a quarter of a pixel at the closest; pictures are cached by it

_IRIS_MM, _EYES_APART_MM = (11.0, 12.5), (54.0, 72.0)
_WALK_SECONDS = (0.9, 1.6)
_AIM_MM = 6.0  # standard deviation of where people put their face, sideways and in height
_SWAY_MM = np.array([2.0, 2.0, 4.0])
_BLINK_EVERY_SECONDS = (3.0, 5.0)
_LID_DOWN_SECONDS, _LID_UP_SECONDS = 0.08, (0.12, 0.22)
_REACTION_SECONDS = (0.4, 1.0)  # from being asked to blink
_REFLEX_LATENCY_SECONDS = (0.2, 0.35)
_REFLEX_SHRINKAGE = (0.2, 0.3)  # of the pupil's width, in dim light
_NARROWING_SECONDS, _WIDENING_SECONDS = 0.35, 1.5  # time constants
_DAYLIGHT_SHRINKAGE = 0.35  # of the pupil's width, in the brightest light
_HALF_DAZZLING = 7.0  # W/m² of daylight that give half of that, and leave half of the reflex
_NARROWEST_PUPIL = 0.18  # of the iris
_HIPPUS = 0.012  # the pupil's slow unrest, as a share of its width


class Portrait:
    """One eye as an albedo with no glints. The middle of each of its pictures is the iris's."""

    def __init__(
        self, grey: Grey, pupil: Circle, iris: Circle, lids: tuple[Floats, Floats], iris_mm: float
    ) -> None:
        """`lids` has the row of the upper and of the lower margin, for each column of `grey`."""
        half_width, half_height = (4 * round(iris.r * s / 4) for s in (_HALF_WIDTH, _HALF_HEIGHT))
        left, top = round(iris.x) - half_width, round(iris.y) - half_height
        columns = np.arange(left, left + 2 * half_width).clip(0, grey.shape[1] - 1)
        rows = np.arange(top, top + 2 * half_height).clip(0, grey.shape[0] - 1)
        self.pupil = Circle(pupil.x - left, pupil.y - top, pupil.r)
        self.iris = Circle(iris.x - left, iris.y - top, iris.r)
        self.upper_lid, self.lower_lid = (lid[columns].astype(np.float32) - top for lid in lids)
        self.dilation = pupil.r / iris.r
        self.pixels_per_mm = 2 * iris.r / iris_mm
        self._box = tuple(slice(int(at - iris.r), int(at + iris.r) + 2) for at in self.iris[1::-1])
        self._y, self._x = np.mgrid[self._box].astype(np.float32)
        self._from_pupil = np.hypot(self._x - self.pupil.x, self._y - self.pupil.y) + 1e-3
        to_limbus = iris.r - np.hypot(self._x - self.iris.x, self._y - self.iris.y)
        self._limbus = self._from_pupil + to_limbus
        upper, lower = self.upper_lid[self._box[1]], self.lower_lid[self._box[1]]
        self._bare = (to_limbus > 0) & (self._y > upper) & (self._y < lower)
        self._albedo = self._as_albedo(grey[np.ix_(rows, columns)])
        # Through a proxy, or the cycle would keep 8 MB of pictures until a full collection.
        self._picture = lru_cache(maxsize=8)(partial(Portrait._draw, weakref.proxy(self)))

    @classmethod
    def synthetic(cls, identity: int, iris_mm: float = 11.8, dilation: float = 0.42) -> "Portrait":
        shot = Shot(lights=(False, False), dilation=dilation)
        grey = cv2.GaussianBlur(paint_eye(identity, shot), (0, 0), 0.6)
        pupil, iris = (Circle(*map(float, circle)) for circle in true_circles(identity, shot))
        return cls(grey, pupil, iris, lid_margins(identity, shot), iris_mm)

    @classmethod
    def photographed(cls, grey: Grey, found: Segmentation, iris_mm: float = 11.8) -> "Portrait":
        """From a real picture, whose own glints are painted out."""
        pupil, iris = Circle(*found.pupil[:3]), Circle(*found.iris[:3])
        columns = np.arange(grey.shape[1], dtype=np.float32)
        # The lids are known only near the iris, so they are made to meet at the usual corners.
        arc = 1.3 * iris.r * (1 - ((columns - iris.x) / (_CORNER * iris.r)) ** 2)
        upper, lower = iris.y - arc, iris.y + arc
        if found.upper_lid:
            upper = np.maximum(upper, lid_height(found.upper_lid, columns))
        if found.lower_lid:
            lower = np.minimum(lower, lid_height(found.lower_lid, columns))
        return cls(_without_glints(grey, pupil, iris), pupil, iris, (upper, lower), iris_mm)

    def picture(self, dilation: float | None = None, closure: float = 0.0) -> Picture:
        """With this pupil/iris ratio, and the upper lid this share of the way down."""
        change = 0 if dilation is None else round((dilation - self.dilation) / _DILATION_STEP)
        return self._picture(self.dilation + change * _DILATION_STEP, round(float(closure), 2))

    def cornea(self, x: float = 0.0, y: float = 0.0, closure: float = 0.0) -> Cornea:
        """For a picture placed at x, y. Someone who looks at the lens has glints in the pupil."""
        column = round(self.pupil.x)
        upper, lower = self.upper_lid[column], self.lower_lid[column]
        clearance = (self.pupil.y - upper - closure * (lower - upper)) / self.pixels_per_mm
        right, down = np.subtract(self.pupil[:2], self.iris[:2]) / self.pixels_per_mm
        return Cornea(x + right, y + down, float(np.clip(0.5 + clearance / 0.4, 0, 1)))

    def _as_albedo(self, grey: Grey) -> Floats:
        linear = (grey.astype(np.float32) / 255) ** _PHOTOGRAPH_GAMMA
        tissue = self._bare & (self._from_pupil > self.pupil.r)
        level = np.median(linear[self._box][tissue] if tissue.any() else linear)
        albedo = np.minimum(linear * (IRIS_ALBEDO / max(float(level), 1e-3)), 0.9)
        down, across = (
            np.minimum(np.minimum(np.arange(n), np.arange(n)[::-1]) / (_FADE * self.iris.r), 1)
            for n in grey.shape
        )
        return (SKIN_ALBEDO + (albedo - SKIN_ALBEDO) * np.outer(down, across)).astype(np.float32)

    def _draw(self, dilation: float, closure: float) -> Picture:
        albedo = self._albedo
        if dilation != self.dilation:
            albedo = albedo.copy()
            np.copyto(albedo[self._box], self._stretched(dilation), where=self._bare)
        return Picture(self._lidded(albedo, closure) if closure else albedo, self.pixels_per_mm)

    def _stretched(self, dilation: float) -> Floats:
        """The iris as a rubber sheet, held at the limbus and drawn along by the pupil's rim."""
        old, new = self.pupil.r, float(dilation * self.iris.r)
        depth = (self._from_pupil - new) / np.maximum(self._limbus - new, 1)
        outside = old + depth * (self._limbus - old)
        scale = np.where(depth < 0, np.float32(old / new), outside / self._from_pupil)
        x, y, _ = self.pupil
        across, down = x + (self._x - x) * scale, y + (self._y - y) * scale
        return cv2.remap(self._albedo, across, down, cv2.INTER_LINEAR)

    def _lidded(self, albedo: Floats, closure: float) -> Floats:
        """The skin above the eye stretches down over it, and carries the lashes along."""
        height, width = albedo.shape
        rows = np.arange(height, dtype=np.float32)[:, None]
        drop = closure * np.maximum(self.lower_lid - self.upper_lid, 0)
        skin = _LID_SKIN * self.iris.r
        along = (rows - self.upper_lid + skin) / (skin + drop)
        source = rows - drop * along * ((along > 0) & (along < 1))
        columns = np.tile(np.arange(width, dtype=np.float32), (height, 1))
        return cv2.remap(albedo, columns, source, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


class Visitor:
    """A `Subject` who walks up, stands and sways, blinks, and whose pupils answer light.

    `eyes` are one portrait, which is held before the lens, or two, from the picture's left.
    """

    def __init__(
        self,
        eyes: Sequence[Portrait],
        stop_mm: float = 120.0,
        seed: int = 0,
        *,
        arrives: float = 0.0,
        walks: bool = True,
        heeds: bool = True,
    ) -> None:
        """Someone who `heeds` blinks when asked to. Without `walks`, they appear at their stop."""
        rng = self._rng = np.random.default_rng([seed, 7])
        self.eyes = eyes
        apart = rng.uniform(*_EYES_APART_MM)
        self.places = [0.0] if len(eyes) == 1 else [-apart / 2, apart / 2]
        self.arrives = arrives
        self.still_at = arrives + walks * rng.uniform(*_WALK_SECONDS)
        self._start = np.array([*rng.normal(0, 30, 2), max(START_MM, stop_mm)])
        self._stop = np.array([*rng.normal(0, _AIM_MM, 2).clip(-12, 12), stop_mm])
        self._roll = rng.normal(0, 2.5)
        self._hertz, self._phase = rng.uniform(0.2, 0.7, 4), rng.uniform(0, math.tau, 4)
        self._face = _face(apart, 0 if len(eyes) == 2 else apart / 2)
        self._heeds, self._asked = heeds, False
        self._blink_at = arrives + rng.uniform(0, rng.uniform(*_BLINK_EVERY_SECONDS))
        self._lid_up_seconds = rng.uniform(*_LID_UP_SECONDS)
        self._latency = rng.uniform(*_REFLEX_LATENCY_SECONDS)
        self._shrinkage = rng.uniform(*_REFLEX_SHRINKAGE)
        # When the pupil began to answer each switching of the white LED, and from what state.
        self._reflexes = [(-math.inf, False, 0.0)]

    def __call__(self, time: float, stimulus: Stimulus) -> Scene | None:
        if time < self.arrives:
            return None
        return self.scene(time, self._narrowing(time, stimulus), self._closure(time, stimulus))

    def scene(self, time: float, narrowing: float = 0.0, closure: float = 0.0) -> Scene:
        """With the pupils narrower by this share, and the lids this share of the way down."""
        layers: list[Placed | Shape] = [*self._face]
        corneas = []
        for eye, x in zip(self.eyes, self.places, strict=True):
            dilation = max(eye.dilation * (1 - narrowing), min(_NARROWEST_PUPIL, eye.dilation))
            layers.append(Placed(eye.picture(dilation, closure), x))
            corneas.append(eye.cornea(x, 0, closure))
        pose, soon = self.pose(time), self.pose(time + 0.001)
        return Scene(pose, layers, corneas, (), (1e3 * (soon.x - pose.x), 1e3 * (soon.y - pose.y)))

    def pose(self, time: float) -> Pose:
        walked = 1.0
        if time < self.still_at:  # already on the move, and slowing to a stop
            walked = math.sin(math.pi / 2 * (time - self.arrives) / (self.still_at - self.arrives))
        sway = _SWAY_MM * np.sin(math.tau * self._hertz[:3] * time + self._phase[:3])
        x, y, distance = (self._start + walked * (self._stop - self._start) + sway).tolist()
        return Pose(x, y, distance, self._roll)

    def _narrowing(self, time: float, stimulus: Stimulus) -> float:
        if stimulus.lit.white != self._reflexes[-1][1]:
            onset = time + self._latency
            self._reflexes = [
                *self._reflexes[-15:],
                (onset, stimulus.lit.white, self._reflex(onset)),
            ]
        dazzled = stimulus.daylight / (stimulus.daylight + _HALF_DAZZLING)
        reflex = self._shrinkage * (1 - dazzled) * self._reflex(time)
        unrest = _HIPPUS * math.sin(math.tau * self._hertz[3] * time + self._phase[3])
        return 1 - (1 - _DAYLIGHT_SHRINKAGE * dazzled) * (1 - reflex) * (1 + unrest)

    def _reflex(self, time: float) -> float:
        """From 0 to 1: a first-order response, quicker to narrow than to widen."""
        begun = (reflex for reflex in reversed(self._reflexes) if reflex[0] <= time)
        onset, white, level = next(begun, (-math.inf, False, 0.0))
        seconds = _NARROWING_SECONDS if white else _WIDENING_SECONDS
        return white + (level - white) * math.exp((onset - time) / seconds)

    def _closure(self, time: float, stimulus: Stimulus) -> float:
        while time > self._blink_at + _LID_DOWN_SECONDS + self._lid_up_seconds:
            self._blink_at += self._rng.uniform(*_BLINK_EVERY_SECONDS)
        asked = self._heeds and stimulus.signal is Signal.BLINK
        if asked and not self._asked:
            self._blink_at = min(self._blink_at, time + self._rng.uniform(*_REACTION_SECONDS))
        self._asked = asked
        since = time - self._blink_at
        if since < _LID_DOWN_SECONDS:
            return math.sin(math.pi / 2 * max(since, 0) / _LID_DOWN_SECONDS) ** 2
        return (1 - (since - _LID_DOWN_SECONDS) / self._lid_up_seconds) ** 2


def iris_mm(seed: int) -> float:
    """The size of one person's irises."""
    return float(np.random.default_rng([seed, 8]).uniform(*_IRIS_MM))


def visitor_named_in(path: Path) -> Subject:
    """Whoever is named in the file stands at the reader: one synthetic eye's number, or two."""

    @lru_cache(maxsize=1)
    def visitor(*identities: int) -> Visitor:
        return Visitor([Portrait.synthetic(identity) for identity in identities], walks=False)

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        numbers = path.read_bytes().split() if path.is_file() else []
        if 1 <= len(numbers) <= 2 and all(number.isdigit() for number in numbers):
            return visitor(*map(int, numbers))(time, stimulus)
        visitor.cache_clear()
        return None

    return subject


def _without_glints(grey: Grey, pupil: Circle, iris: Circle) -> Grey:
    rows, columns = np.ogrid[: grey.shape[0], : grey.shape[1]]
    in_pupil = np.hypot(columns - pupil.x, rows - pupil.y) < pupil.r - 1
    in_cornea = np.hypot(columns - iris.x, rows - iris.y) < 0.9 * iris.r
    widest, halo = (np.ones((round(iris.r * share) | 1,) * 2, np.uint8) for share in (0.2, 0.07))
    spots = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, widest) > 60
    bright = spots & in_cornea & (in_pupil | (grey > 200))
    glints = cv2.dilate(bright.view(np.uint8), halo).view(bool)
    bare = grey.copy()
    if in_pupil.any():
        bare[glints & in_pupil] = np.median(grey[in_pupil])
    return cv2.inpaint(bare, (glints & ~in_pupil).view(np.uint8), 3, cv2.INPAINT_TELEA)


def _face(eyes_apart: float, middle: float) -> list[Shape]:
    """Shoulders, hair, skin, brows, nostrils and mouth, as ovals round the eyes."""
    turn = np.linspace(0, math.tau, 32, endpoint=False)
    circle = np.stack([np.cos(turn), np.sin(turn)], axis=1)
    ovals: list[tuple[float, ...]]  # x, y, half width, half height, albedo
    ovals = [(0, 260, 210, 150, 0.3), (0, -10, 84, 112, 0.1), (0, 15, 74, 105, SKIN_ALBEDO)]
    for side in (-1, 1):
        ovals += [(side * eyes_apart / 2, -21, 20, 3.5, 0.15), (side * 10, 42, 5, 2.5, 0.05)]
    ovals.append((0, 68, 25, 4, 0.25))
    return [Shape(circle * (a, b) + (middle + x, y), albedo) for x, y, a, b, albedo in ovals]
