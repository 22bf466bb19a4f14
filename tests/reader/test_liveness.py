"""A visit or two of each kind at the simulated door. scripts/liveness_trial.py makes many more."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from irisd.access.credentials import Seen
from irisd.access.lights import Illumination
from irisd.access.status import Signal
from irisd.config import Config, LivenessConfig, PinsConfig
from irisd.daemon.messages import Exempt, GalleryEye, Guide, Learnt
from irisd.devices.images import list_folder, read_grey, read_video
from irisd.evaluation.simulated_door import SimulatedDoor
from irisd.reader.challenge import GUESSES, LONG_GUESSES, LONG_STEPS
from irisd.reader.outcomes import LivenessFailure
from irisd.recognition.enrollment import enroll
from irisd.synthetic.attacks import ATTACKS, Attacker
from irisd.synthetic.people import IRIS_ALBEDO, Visitor
from irisd.synthetic.scene import DAYLIGHT, Cornea, Picture, Placed
from irisd.vision.capture import capture_iris
from irisd.vision.liveness import STEPS, GlintTracker, Sign
from tests.reader.doors import door_with, first, logged, portrait, results, standing, stored
from tests.reader.spoofing import framing, orders, present

NO_WHITE = Config()
WHITE = Config(pins=PinsConfig(white=12))
GLINTS = Config(pins=PinsConfig(white=12), liveness=LivenessConfig("glints"))
PUPIL = Config(pins=PinsConfig(white=12), liveness=LivenessConfig("glints+pupil"))
CM = 18  # far enough to be quick to draw


def door_for(config, light="indoors", cm=CM):
    return door_with(1, config=config, daylight=DAYLIGHT[light], size=framing(10 * cm).size)


def member(closure=lambda time: 0):
    """One whose pupil does not react, and whose lid does only as it is told."""
    head = standing(1, cm=CM)
    return lambda time, _: head.scene(time, closure=float(closure(time)))


def unblinking():
    """One whose pupil answers the light."""
    return Visitor([portrait(1)], 10 * CM, seed=1, walks=False, heeds=False)


def visit(door, subject, seconds=8):
    [seen] = door.run(subject, seconds, first()).said(Seen)
    return seen


def attack(name, config):
    door = door_for(config)
    return door, present(door, ATTACKS[name], portrait(1), portrait(2), 10 * CM)


def asked_to_blink(door):
    return [time for time, message in door.sent if message == Guide(Signal.BLINK)]


def white_times(door):
    door.lit_at(door.clock.monotonic() + 0.01)
    return [time for time, lit in door.switchings if lit.white]


def test_the_reflex_runs_with_the_glints_and_ends_as_soon_as_it_is_seen():
    door = door_for(WHITE)
    seen = visit(door, unblinking())
    assert (seen.result, seen.sign) == ("match", Sign.REFLEX)
    began = orders(door)[0][0].at
    assert white_times(door)[0] == pytest.approx(began, abs=0.01)
    assert door.times(Seen)[0] - began < 0.7
    assert not door.switchings[-1][1].white
    assert not asked_to_blink(door)


@pytest.mark.parametrize(
    ("config", "light", "cm"),
    [(NO_WHITE, "dark", 9), (WHITE, "shade", 22)],
    ids=["no white", "daylight"],
)
def test_a_blink_is_asked_for_at_once_with_no_white_led_or_in_daylight(config, light, cm):
    door = door_for(config, light, cm)
    seen = visit(door, standing(1, cm=cm, seed=1))
    assert (seen.result, seen.sign) == ("match", Sign.BLINK)
    assert asked_to_blink(door)[0] < orders(door)[0][-1].at


def test_a_pupil_that_does_not_react_is_asked_for_a_blink():
    door, head = door_for(WHITE), standing(1, cm=CM, seed=1)
    seen = visit(door, lambda time, felt: head(time, felt._replace(lit=Illumination())))
    assert (seen.result, seen.sign) == ("match", Sign.BLINK)


def test_a_member_who_is_slow_to_blink_is_asked_again_and_not_slowed_down():
    door = door_for(NO_WHITE)
    slow = member(closure=lambda time: np.interp(time, [6.5, 6.58, 6.8], [0, 1, 0]))
    door.run(slow, 9, lambda _: door.door.unlocked)
    assert logged(door) == ["no-blink", "granted"]
    assert door.said(Seen)[0].detail == LivenessFailure.NO_BLINK
    assert len(asked_to_blink(door)) > 3


def test_half_a_blink_is_not_enough():
    half = member(closure=lambda time: np.interp(time % 1.5, [1, 1.08, 1.3], [0, 0.5, 0]))
    assert visit(door_for(NO_WHITE), half).detail == LivenessFailure.HALF_BLINK


@pytest.mark.parametrize("light", ["indoors", "shade"])
def test_a_blink_that_spoils_an_order_costs_another_and_counts_as_the_sign(light):
    door = door_for(NO_WHITE, light)

    def closure(time):
        began = orders(door)[0][2].at if orders(door) else np.inf
        return np.interp(time - began, [0, 0.08, 0.12, 0.3], [0, 1, 1, 0])

    assert visit(door, member(closure=closure)).sign == Sign.BLINK
    assert (results(door), len(orders(door))) == (["match"], 2)
    assert closure(orders(door)[1][0].at - 0.05) == 0  # the glints were taken from an open eye


def test_in_daylight_a_blink_counts_though_it_is_over_before_the_order_is_judged(monkeypatch):
    door, follow = door_for(NO_WHITE, "shade"), GlintTracker.follow
    monkeypatch.setattr(GlintTracker, "follow", lambda *a: door.clock.sleep(0.045) or follow(*a))

    def closure(time):
        began = orders(door)[0][2].at if orders(door) else np.inf
        return np.interp(time - began, [0, 0.08, 0.1, 0.22], [0, 1, 1, 0])

    seen = visit(door, member(closure=closure))
    assert (seen.result, seen.sign) == ("match", Sign.BLINK)


def test_a_blink_that_did_not_count_is_asked_for_again_at_once():
    door = door_for(NO_WHITE)

    def closure(time):
        began = asked_to_blink(door)[0] + 0.4 if asked_to_blink(door) else np.inf
        return np.interp(time - began, [0, 0.08, 0.3], [0, 0.6, 0])

    door.run(member(closure=closure), 2.2)
    first_time, second_time, *_ = asked_to_blink(door)
    assert 0.6 < second_time - first_time < 0.9


def test_an_exempt_member_gives_no_sign_but_a_print_of_them_is_still_refused():
    door = door_for(WHITE)
    person = door.access.people["person-1"]
    door.access.people[person.id] = structs.replace(person, liveness_exempt=True)
    door.at(0, Exempt([person.id]))
    assert visit(door, member()).sign == Sign.EXEMPT
    assert logged(door) == ["granted"]
    assert not white_times(door)
    door.at(0, Exempt([person.id]))
    assert present(door, ATTACKS["painted_print"], portrait(1), portrait(2)).result == "not-live"


def test_glints_alone_take_three_tenths_of_a_second_and_pass_a_print_behind_a_lens():
    door, seen = attack("lens_print", GLINTS)
    assert (seen.result, seen.sign) == ("match", Sign.GLINTS)
    assert door.times(Seen)[0] - orders(door)[0][0].at < 0.3
    assert not white_times(door)


def test_glints_and_pupil_take_a_reflex_and_no_blink_in_its_place():
    assert visit(door_for(PUPIL), unblinking()).result == "match"
    door = door_for(PUPIL)
    blinking = member(closure=lambda time: np.interp(time % 0.9, [0.6, 0.68, 0.9], [0, 1, 0]))
    seen = visit(door, blinking)
    assert (seen.result, seen.detail) == ("not-live", LivenessFailure.REFLEX)
    assert not asked_to_blink(door)


@pytest.mark.parametrize(
    "name", ["still", "painted_print", "video", "many_glints", "swap", "blended_swap"]
)
def test_an_attack_without_true_glints_is_refused_and_teaches_nothing(name):
    door, seen = attack(name, WHITE)
    assert seen.result == "not-live"
    assert 1 <= len(orders(door)) <= LONG_GUESSES
    assert not door.said(Learnt)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("lens_print_waved", NO_WHITE),
        ("cut_out", WHITE),
        ("folded_print_covered", WHITE),
        ("half_print", NO_WHITE),
        ("late_swap", WHITE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_attack_with_true_glints_gives_no_sign(name, config):
    door, seen = attack(name, config)
    assert (seen.result, seen.sign) == ("no-blink", Sign.BLINK)
    assert not door.door.unlocked


def in_step(door, time, step):
    """Whether it is that step of an order."""
    return any(steps[step].at <= time < steps[step + 1].at for steps in orders(door)[-1:])


@pytest.mark.parametrize("step", range(STEPS))
def test_one_wrong_step_is_enough_to_refuse(step):
    door, eye = door_for(GLINTS), member()

    def subject(time, felt):
        scene = eye(time, felt)
        if not in_step(door, time, step):
            return scene
        return replace(scene, corneas=(), spots=glints(not felt.lit.left, felt.lit.right))

    assert visit(door, subject).detail == LivenessFailure.GLINTS
    assert len(orders(door)) == GUESSES


def glints(left, right):
    return Attacker(portrait(1), portrait(2), 10 * CM, 0, bool).glints(left, right)


def test_a_stranger_cannot_answer_the_end_of_the_order():
    door, own, stranger = door_for(GLINTS), member(), standing(2, cm=CM)

    def subject(time, felt):
        swapped = any(in_step(door, time, step) for step in range(3, STEPS))
        return stranger.scene(time) if swapped else own(time, felt)

    assert visit(door, subject).result == "not-live"


class Rewired(SimulatedDoor):
    """`wiring` takes the lights that the reader asks for, and gives those that shine."""

    def lit_at(self, when):
        return self.wiring(super().lit_at(when))


@pytest.mark.parametrize(
    ("wiring", "result"),
    [
        (lambda lit: Illumination(lit.right, lit.left), "match"),
        (lambda lit: lit._replace(right=False), "not-live"),
    ],
    ids=["crossed", "one dead"],
)
def test_the_leds_may_be_wired_either_way_round_but_both_must_work(wiring, result):
    door = Rewired(GLINTS, [stored(1)])
    door.hardware, door.wiring = framing(10 * CM), wiring
    assert visit(door, member()).result == result


def test_the_manuals_counts_of_orders_are_right():
    page = (Path(__file__).parents[2] / "docs/liveness.md").read_text()
    for steps in (STEPS, LONG_STEPS):
        # All orders, less those that never light the left LED alone, or never the right.
        assert f"{4**steps - 2 * 3**steps + 2**steps:,} orders" in page


def shown(grey_at, config, lens=False, glow=None):
    """The result of showing real pictures, with the first of them enrolled."""
    capture = capture_iris(grey_at(0), gate=None)
    door = SimulatedDoor(config, [GalleryEye("eye", "person", enroll([capture]).template, None)])
    door.hardware = framing(120)
    iris, pupil, hand = capture.segmentation.iris, capture.segmentation.pupil, standing(1, cm=12)
    pixels_per_mm, (height, width) = iris.r / 5.9, grey_at(0).shape
    x, y = (np.array([width, height]) / 2 - pupil[:2]) / pixels_per_mm
    iris_grey = grey_at(0)[round(iris.y), round(iris.x + (iris.r + pupil.r) / 2)]

    @lru_cache(maxsize=1)
    def picture(frame):
        albedo = IRIS_ALBEDO * (grey_at(frame) / np.float32(iris_grey)) ** 2.2
        return Picture(np.minimum(albedo, 0.95), pixels_per_mm, glow=glow)

    def subject(time, _):
        scene = hand.scene(time)
        layers = [*scene.layers[:-1], Placed(picture(int(10 * time)), x, y)]
        return replace(scene, layers=layers, corneas=[Cornea(0, 0)] * lens)

    return visit(door, subject, 12).result


@pytest.mark.parametrize("number", [0, 2])
def test_a_real_print_matches_and_is_refused_even_behind_a_lens(real_eyes, number):
    paper = read_grey(list_folder(real_eyes / "prints")[number])
    assert shown(lambda _: paper, WHITE) == "not-live"
    assert shown(lambda _: paper, WHITE, lens=True) in ("not-live", "no-blink")


@pytest.mark.parametrize(("video", "start"), [("gaze.mp4", 1050), ("pupil-reflex.mp4", 50)])
def test_a_real_video_matches_and_is_refused(real_eyes, video, start):
    frames = [grey for _, grey in read_video(real_eyes / "video" / video)][start:]
    assert shown(lambda frame: frames[frame % len(frames)], NO_WHITE, glow=7) == "not-live"
