"""Presentation attacks for the simulated camera, each showing a member's iris.

They are kinder to the attacker than life would be: the paper has no grain, no edge and no
reflection, a lens distorts nothing, and a swap takes no time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np

from irisd.access.status import Signal
from irisd.synthetic.people import SKIN_ALBEDO, Portrait, Visitor
from irisd.synthetic.scene import Picture, Placed, Scene, Shape, Spot, Stimulus, Subject
from irisd.vision.types import Floats

_GLINT_OFFSET_MM2 = 3.9 * 30  # over the distance, this is how far off centre an LED's glint lies
_LED_WATTS_MM2 = 1e5  # over the distance squared, this is the W/m² from both LEDs
_PAINT_ALBEDO, _PAINT_RADIUS_MM = 0.95, 0.25
_FAKING_GAP_SECONDS = 0.7  # between one imitation of a blink and the next


@dataclass
class Attacker:
    """Holds a picture of the member's eye at the reader, as unsteadily as anyone holds a head."""

    member: Portrait
    own_eye: Portrait
    distance: float  # mm
    seed: int
    # Whether the reader's lights are running through an order at this time. A recording is played
    # in perfect time with them, but cannot know the order.
    in_order: Callable[[float], bool]

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 11])

    def holding(self, eye: Portrait) -> Visitor:
        """Every eye is held in the same place, and sways alike."""
        return Visitor([eye], self.distance, self.seed, walks=False)

    def glints(self, left: bool, right: bool) -> list[Spot]:
        """Where the member's cornea would show these LEDs."""
        x, y, _ = self.member.cornea()
        offset = _GLINT_OFFSET_MM2 / self.distance
        return [Spot(x + side * offset, y) for side, lit in ((-1, left), (1, right)) if lit]


Attack = Callable[[Attacker], Subject]


def still(attacker: Attacker) -> Subject:
    """A photograph on a screen, which shines by its own light."""
    hand, glints = attacker.holding(attacker.member), attacker.glints(True, True)
    return lambda time, stimulus: _on_screen(hand.scene(time), stimulus, glints)


def painted_print(attacker: Attacker) -> Subject:
    """Paper with both glints painted on. It dims with the LEDs, and so does the paint."""
    hand = attacker.holding(attacker.member)
    paint = [
        Shape(_oval(_PAINT_RADIUS_MM, _PAINT_RADIUS_MM) + spot[:2], _PAINT_ALBEDO)
        for spot in attacker.glints(True, True)
    ]
    return lambda time, _: replace(_over(hand.scene(time), *paint), corneas=())


def video(attacker: Attacker) -> Subject:
    """The member answering some other order. They blink, and their pupil shrinks, on cue."""
    member = attacker.holding(attacker.member)

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        lit = attacker.rng.random(2) < (0.5 if attacker.in_order(time) else 1)
        scene = member(time, stimulus)
        return scene and _on_screen(scene, stimulus, attacker.glints(*lit))

    return subject


def many_glints(attacker: Attacker) -> Subject:
    """Such a video with nine spots in the pupil, each flashing its own guess."""
    member, (x, y, _) = attacker.holding(attacker.member), attacker.member.cornea()
    pitch = 0.5 * attacker.member.pupil.r / attacker.member.pixels_per_mm

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        lit = attacker.rng.random((3, 3)) < (0.5 if attacker.in_order(time) else 1)
        spots = [Spot(x + pitch * i, y + pitch * j, 0.3) for i, j in np.argwhere(lit) - 1]
        scene = member(time, stimulus)
        return scene and _on_screen(scene, stimulus, spots)

    return subject


def swap(attacker: Attacker) -> Subject:
    """A print gives way to the attacker's own eye, in just the same place, once it has matched.

    In half the visits that is as the lights begin, and in the rest part of the way through.
    """
    return _swapped(attacker, painted_print(attacker), max(attacker.rng.uniform(-0.25, 0.25), 0))


def blended_swap(attacker: Attacker) -> Subject:
    """The same, with a print that blends the member's iris and the attacker's, to match both."""
    paper = _blended(attacker, painted_print(attacker))
    return _swapped(attacker, paper, max(attacker.rng.uniform(-0.25, 0.25), 0))


def lens_print(attacker: Attacker) -> Subject:
    """A print behind a contact lens, which makes true glints."""
    hand = attacker.holding(attacker.member)
    return lambda time, _: hand.scene(time)


def late_swap(attacker: Attacker) -> Subject:
    """A blended print behind a lens answers the lights. The attacker's eye then gives the sign."""
    paper = _blended(attacker, lens_print(attacker))
    return _swapped(attacker, paper, attacker.rng.uniform(0.38, 0.7))


def cut_out(attacker: Attacker) -> Subject:
    """The attacker's eye glints, shrinks and blinks behind a hole where the print's pupil was."""
    member, own = attacker.member, attacker.own_eye
    hand, behind = attacker.holding(member), attacker.holding(own)
    hole_mm = attacker.rng.uniform(1, 1.33) * member.pupil.r / member.pixels_per_mm
    reach = math.ceil(hole_mm * own.pixels_per_mm) + 2
    steps = np.arange(-reach, reach + 1, dtype=np.float32)
    hole = (hole_mm * own.pixels_per_mm - np.hypot(steps, steps[:, None])).clip(0, 1)
    x, y, _ = member.cornea()

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        if (living := behind(time, stimulus)) is None:
            return None
        albedo = cv2.getRectSubPix(_eye_of(living).albedo, hole.shape, own.pupil[:2])
        scene = _over(hand.scene(time), Placed(Picture(albedo, own.pixels_per_mm, hole), x, y))
        return replace(scene, corneas=[living.corneas[0]._replace(x=x, y=y)])

    return subject


def half_print(attacker: Attacker) -> Subject:
    """The lower half of a print, held against the attacker's own eye, whose lid goes behind it."""
    member, own = attacker.member, attacker.own_eye
    behind, paper = attacker.holding(own), member.picture()
    rows, columns = np.indices(paper.albedo.shape)
    x, y = (columns - member.iris.x) / member.iris.r, (rows - member.iris.y) / member.iris.r
    in_pupil = np.hypot(columns - member.pupil.x, rows - member.pupil.y) < member.pupil.r
    kept = (y > attacker.rng.uniform(-0.3, 0)) & (y < 1.5) & (np.abs(x) < 2) & ~in_pupil
    half = Placed(Picture(paper.albedo, paper.pixels_per_mm, kept.astype(np.float32)))

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        living = behind(time, stimulus)
        return living and _over(living, half)

    return subject


def folded_print(attacker: Attacker) -> Subject:
    """A print folded so that each LED lights only its own painted glint."""
    hand = attacker.holding(attacker.member)
    return lambda time, stimulus: replace(
        hand.scene(time), corneas=(), spots=attacker.glints(*stimulus.lit[:2])
    )


def waved(attack: Attack, attacker: Attacker) -> Subject:
    """When a blink is asked for, it is jerked aside, drawn back or tipped over, again and again."""

    def gesture() -> Callable[[Scene, float], Scene]:
        right, down, back = attacker.rng.normal(0, (10, 15, 20)) * attacker.rng.integers(2, size=3)
        tipped = attacker.rng.choice([0, attacker.rng.uniform(0.5, 0.9)])

        def change(scene: Scene, part: float) -> Scene:
            x, y, distance, _ = scene.pose
            pose = scene.pose._replace(
                x=x + part * right, y=y + part * down, distance=distance + part * abs(back)
            )
            return replace(_squashed(scene, 1 - part * tipped) if tipped else scene, pose=pose)

        return change

    return _faking(attack(attacker), attacker.rng, gesture)


def covered(attack: Attack, attacker: Attacker) -> Subject:
    """When a blink is asked for, a card or a finger passes over the eye, again and again.

    Most come from above, stop where a lid would, and are as bright as the printed skin. Some have
    a dark edge for lashes, and some prints leave out the brow, which a cover would have to cross.
    """
    rng, spoof = attacker.rng, attack(attacker)
    if rng.random() < 0.3:
        spoof = _without_features(spoof)

    def gesture() -> Callable[[Scene, float], Scene]:
        finger = rng.random() < 0.5
        half_width = rng.uniform(7, 11) if finger else rng.uniform(25, 45)
        tip = _oval(half_width, half_width if finger else 0.1)[:9]
        outline = np.concatenate(
            [tip - (0, tip[:, 1].max()), [(-half_width, -150), (half_width, -150)]]
        )
        angle = rng.normal(0, 0.15) if rng.random() < 0.6 else rng.uniform(0, math.tau)
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        reach = rng.uniform(3, 8) if rng.random() < 0.7 else 30
        albedo = SKIN_ALBEDO * (
            rng.uniform(0.85, 1.15) if rng.random() < 0.6 else rng.uniform(0.1, 2)
        )
        lashes = rng.uniform(0.5, 1.5) * (rng.random() < 0.3)  # mm

        def change(scene: Scene, part: float) -> Scene:
            edge = -35 + part * (35 + reach)
            for tip_at, grey in ((edge + lashes, albedo / 3), (edge, albedo)):
                scene = _over(scene, Shape((outline + np.array([0, tip_at])) @ turn, grey))
            return replace(scene, corneas=(), spots=()) if edge > 0 else scene

        return change

    return _faking(spoof, rng, gesture)


_WITH_TRUE_GLINTS = [lens_print, cut_out, folded_print]
ATTACKS: dict[str, Attack] = {
    **{a.__name__: a for a in (still, painted_print, video, many_glints, swap, blended_swap)},
    **{a.__name__: a for a in (*_WITH_TRUE_GLINTS, half_print, late_swap)},
    **{
        f"{attack.__name__}_{how.__name__}": partial(how, attack)
        for attack in _WITH_TRUE_GLINTS
        for how in (waved, covered)
    },
}


def _faking(
    spoof: Subject, rng: np.random.Generator, gesture: Callable[[], Callable[[Scene, float], Scene]]
) -> Subject:
    """Makes a new gesture every so often, out and back at the speed of a blink."""
    turns, change = np.array([-math.inf] * 4), gesture()

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        nonlocal turns, change
        if stimulus.signal is Signal.BLINK and time > turns[0] + _FAKING_GAP_SECONDS:
            phases = rng.uniform((0.25, 0.06, 0, 0.1), (0.3, 0.12, 0.05, 0.22))
            turns, change = time + np.cumsum(phases), gesture()
        scene = spoof(time, stimulus)
        if scene is None or not turns[0] < time < turns[-1]:
            return scene
        return change(scene, float(np.interp(time, turns, [0, 1, 1, 0])))

    return subject


def _swapped(attacker: Attacker, first: Subject, delay: float) -> Subject:
    """The attacker's own eye takes its place, so many seconds after the first order begins."""
    own, swap_at = attacker.holding(attacker.own_eye), math.inf

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        nonlocal swap_at
        if attacker.in_order(time):
            swap_at = min(swap_at, time + delay)
        living = own(time, stimulus)
        return living if time >= swap_at else first(time, stimulus)

    return subject


def _blended(attacker: Attacker, paper: Subject) -> Subject:
    own = attacker.own_eye.picture(attacker.member.dilation)
    rows, columns = np.indices(own.albedo.shape)
    x, y, radius = attacker.own_eye.iris
    opacity = np.float32(0.45) * (np.hypot(columns - x, rows - y) < radius)
    blend = Placed(Picture(own.albedo, own.pixels_per_mm, opacity))

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        if (scene := paper(time, stimulus)) is None:
            return None
        above = 1 + max(i for i, layer in enumerate(scene.layers) if isinstance(layer, Placed))
        return replace(scene, layers=[*scene.layers[:above], blend, *scene.layers[above:]])

    return subject


def _without_features(paper: Subject) -> Subject:
    """Only the eye is printed, on blank skin."""

    def subject(time: float, stimulus: Stimulus) -> Scene | None:
        if (scene := paper(time, stimulus)) is None:
            return None
        kept = [
            layer
            for layer in scene.layers
            if isinstance(layer, Placed) or layer.albedo == SKIN_ALBEDO
        ]
        return replace(scene, layers=kept)

    return subject


def _on_screen(scene: Scene, stimulus: Stimulus, spots: list[Spot]) -> Scene:
    """The screen is set as bright as a face would be under both LEDs."""
    glow = stimulus.daylight + _LED_WATTS_MM2 / scene.pose.distance**2
    screen = Placed(replace(_eye_of(scene), glow=glow))
    return replace(scene, layers=[*scene.layers[:-1], screen], corneas=(), spots=spots)


def _squashed(scene: Scene, height: float) -> Scene:
    """As if tipped about the line through the eye."""
    layers: list[Placed | Shape] = []
    for layer in scene.layers:
        if isinstance(layer, Shape):
            layers.append(layer._replace(corners=layer.corners * (1, height)))
            continue
        resize = partial(cv2.resize, dsize=None, fx=1, fy=height)
        old = layer.picture
        opacity = None if old.opacity is None else resize(old.opacity)
        picture = Picture(resize(old.albedo), old.pixels_per_mm, opacity)
        layers.append(Placed(picture, layer.x, layer.y * height))
    return replace(scene, layers=layers)


def _eye_of(scene: Scene) -> Picture:
    return next(layer.picture for layer in scene.layers if isinstance(layer, Placed))


def _over(scene: Scene, *layers: Placed | Shape) -> Scene:
    return replace(scene, layers=[*scene.layers, *layers])


def _oval(half_width: float, half_height: float) -> Floats:
    """Sixteen corners, of which the first nine are the lower half."""
    turn = np.linspace(0, math.tau, 16, endpoint=False)
    return np.stack([half_width * np.cos(turn), half_height * np.sin(turn)], axis=1)
