from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from msgspec import structs

from irisd.access.credentials import Seen, ShownCard
from irisd.access.status import Signal
from irisd.config import CameraConfig, Config, DoorConfig, LightsConfig, PinsConfig
from irisd.daemon import messages
from irisd.daemon.messages import Guide, Learnt, LensLearnt
from irisd.reader import eyes
from irisd.synthetic.scene import DAYLIGHT, Picture, Placed, Pose, Scene, Shape, nobody
from tests.reader.doors import (
    NO_LIVENESS,
    door_with,
    during,
    enrollment,
    first,
    logged,
    results,
    standing,
    stored,
    walking,
)

# Fewer frames keep the long scenes quick.
UNHURRIED = structs.replace(NO_LIVENESS, camera=CameraConfig(frame_rate=10, idle_frame_rate=5))
FACE = (1536, 896)


def with_camera(**keys):
    return structs.replace(NO_LIVENESS, camera=CameraConfig(**keys))


def spied(door):
    """The settings of every frame, as a list that fills while the door runs."""
    settings = []

    def wrap(camera):
        read = camera.read
        camera.read = lambda: settings.append((frame := read()).settings) or frame
        return camera

    door.wrap_camera = wrap
    return settings


@pytest.mark.parametrize(
    ("cm", "light", "lens_error"),
    [
        (9, "dark", 1.5),
        (12, "shade", 0),
        (18, "window", -1.5),
        (22, "dark", -1.5),
        (22, "shade", 1.5),
    ],
)
def test_a_member_walks_up_and_is_let_in(cm, light, lens_error):
    config = Config(pins=PinsConfig(white=12))
    door = door_with(1, config=config, daylight=DAYLIGHT[light], lens_error=lens_error, size=FACE)
    visitor = walking(1, cm=cm, arrives=4)
    assert logged(door.run(visitor, visitor.still_at + 3, first())) == ["granted"]


@pytest.mark.parametrize(
    "hardware",
    [{"gamma": 1.6}, {"full_well": 5000}, {"lens_delay": 9, "sensor_delay": 3}, {"lens_error": 4}],
)
def test_another_make_of_camera_does_as_well(hardware):
    visitor = walking(1, cm=17)
    door = door_with(1, size=FACE, **hardware).run(visitor, visitor.still_at + 3, first())
    assert logged(door) == ["granted"]


def test_the_offset_of_the_lens_is_learnt_from_members_and_not_from_strangers():
    door = door_with(1, lens_error=-1.5)
    assert not door.run(standing(2), 4, first()).said(LensLearnt)
    door.run(standing(1), 4, first(LensLearnt))
    assert door.lens_offset == pytest.approx(-1.5, abs=0.5)


def test_values_that_the_owner_has_set_are_held():
    door = door_with(1, config=with_camera(exposure_us=4000, gain=3, lens_dioptres=7.25))
    settings = spied(door)
    assert results(door.run(standing(1), 3, first())) == ["match"]
    assert set(settings) == {(4000, 3, 7.25)}


def test_a_camera_with_no_motor_still_has_its_exposure_controlled():
    door = door_with(1, fixed_focus=7.1, daylight=DAYLIGHT["shade"])
    assert results(door.run(standing(1), 4, first())) == ["match"]


@pytest.mark.parametrize(
    ("cm", "signal", "reason"),
    [(19, Signal.COME_CLOSER, "too-far"), (7, Signal.MOVE_BACK, "too-close")],
)
def test_out_of_a_fixed_focus_is_advice_and_never_a_stranger(cm, signal, reason):
    door = door_with(1, config=UNHURRIED, fixed_focus=8.5).run(standing(1, cm=cm), 7)
    assert logged(door) == [reason]
    assert signal in [guide.signal for guide in door.said(Guide)]
    assert door.door.throttle.until == 0


def test_a_granted_visit_teaches_the_mask_once():
    door = door_with(1).run(standing(1), 2.5)
    assert [(seen.result, seen.eye) for seen in door.said(Seen)] == [("match", "eye-1")]
    assert [learnt.eye for learnt in door.said(Learnt)] == ["eye-1"]


def test_someone_refused_on_rights_teaches_nothing_and_is_let_in_when_they_change():
    door = door_with(1, config=UNHURRIED)
    member = door.access.people["person-1"]
    allowed = replace(door.access, people={member.id: member})
    door.access.people[member.id] = structs.replace(member, enabled=False)
    door.at(5, lambda: door.act(door.door.set_access_list, allowed))
    door.run(standing(1), 8)
    assert logged(door) == ["disabled", "granted"]
    assert all(time > 5 for time in door.times(Learnt))


def card_door():
    door = door_with(
        1, 2, config=structs.replace(UNHURRIED, door=DoorConfig(credentials="iris+card"))
    )
    for card in (1, 2):
        person = door.access.people[f"person-{card}"]
        door.access.people[person.id] = structs.replace(person, card=card)
        door.access.cards[card] = (person.id,)
    return door


@pytest.mark.parametrize(("card", "result"), [(1, "match"), (2, "no-match")])
def test_a_card_has_the_eye_verified_against_its_holder_alone(card, result):
    door = card_door()
    door.at(0.1, lambda: door.act(door.door.present, ShownCard(card)))
    (seen,) = door.run(standing(1), 5, first()).said(Seen)
    assert (seen.result, seen.claimed) == (result, f"person-{card}")


@pytest.mark.parametrize(("card", "lessons"), [(1, 1), (2, 0)])
def test_an_eye_shown_before_the_card_teaches_only_after_the_whole_grant(card, lessons):
    door = card_door()
    door.at(3.5, lambda: door.act(door.door.present, ShownCard(card)))
    door.run(during((0, 3, standing(1))), 4.5)
    assert door.times(Seen)[0] < 3.5
    assert [time >= 3.5 for time in door.times(Learnt)] == [True] * lessons


def test_a_stranger_is_refused_without_a_challenge():
    door = door_with(1, config=Config()).run(standing(2), 5, first())
    assert results(door) == ["no-match"]
    assert all(lit.left == lit.right for _, lit in door.switchings)


def test_a_member_who_lingers_is_one_visit_and_one_who_returns_is_two():
    door = door_with(1, config=UNHURRIED).run(during((0, 6, standing(1)), (9, 13, standing(1))), 13)
    assert [time // 9 for time in door.times(Seen)] == [0, 1]


def test_the_next_in_the_queue_need_not_wait_for_a_gap():
    queue = during((0, 3, standing(1)), (3, 9, standing(2)))
    door = door_with(1, 2, config=UNHURRIED).run(queue, 7)
    assert [seen.eye for seen in door.said(Seen)] == ["eye-1", "eye-2"]


def test_no_visit_starts_while_the_door_says_to_wait():
    door = door_with(1, config=UNHURRIED)
    door.at(0, lambda: [door.door.throttle.fail(0) for _ in range(4)])
    one, two = door.run(standing(2), 9).times(Seen)
    assert two - one > 4


@pytest.mark.parametrize("face", [(1, 2), (2, 1)])
def test_either_eye_of_a_whole_face_opens_the_door_once(face):
    door = door_with(1, config=UNHURRIED, size=FACE).run(standing(*face), 6)
    assert results(door) == ["match"]


def test_a_passer_by_leaves_no_trace():
    door = door_with(1, config=UNHURRIED).run(during((1, 1.8, standing(1, cm=26.5))), 6)
    assert not results(door)
    assert [guide.signal for guide in door.said(Guide)][-2:] == [Signal.COME_CLOSER, None]


def test_a_fixture_that_looks_like_an_eye_is_soon_ignored():
    knob = standing(9, cm=27).scene(0)
    door = door_with(1, config=UNHURRIED).run(lambda *_: knob, 16)
    assert results(door) == ["poor-capture"]
    assert max(door.times(Guide)) < 10


def test_an_enrolment_and_a_removal_count_at_once():
    door = door_with(1, config=UNHURRIED)
    door.at(0.5, messages.PutEyes([stored(2)]))
    door.at(5.5, messages.DropEyes(["eye-2"]))
    door.run(during((1, 4, standing(2)), (6, 10, standing(2))), 10)
    assert results(door)[:2] == ["match", "no-match"]


def test_a_damaged_template_is_rebuilt_or_set_aside_and_locks_nobody_else_out():
    door = door_with(1)
    door.at(0, messages.PutEyes([messages.GalleryEye(e, "x", b"junk", None) for e in ("a", "b")]))
    door.at(0, messages.Rebuild("a", enrollment(2).textures))
    door.at(0, messages.Rebuild("b", b""))
    door.run(standing(1), 3, first())
    assert door.said(messages.Unusable) == [messages.Unusable("b")]
    assert door.said(messages.Rebuilt) == [messages.Rebuilt("a", enrollment(2).template)]
    assert results(door) == ["match"]


@pytest.fixture
def searches(monkeypatch):
    """Whether each search for eyes was thorough."""
    made = []
    monkeypatch.setattr(
        eyes, "find_eyes", lambda small, crop, thorough: made.append(thorough) or iter(())
    )
    return made


def test_an_empty_scene_is_searched_once_and_the_worker_stays_heard(searches):
    times = [time for time, _ in door_with(1).run(nobody, 30).sent]
    assert len(searches) == 1
    assert max(b - a for a, b in pairwise(times)) < messages.HEARTBEAT_SECONDS


@pytest.mark.parametrize("seed", [9, 14])
def test_the_shading_of_a_blurred_wall_is_no_visitor(seed):
    patches = np.random.default_rng(seed).uniform(0.05, 0.5, (6, 8)).astype(np.float32)
    wall = Picture(cv2.resize(patches, (576, 432), interpolation=cv2.INTER_CUBIC), 0.7)
    door = door_with(1, config=UNHURRIED, daylight=DAYLIGHT["shade"], size=FACE)
    assert not door.run(lambda *_: Scene(Pose(0, 0, 800), [Placed(wall)]), 3).said(Guide)


def busy_street(time, _):
    post = np.array([(-20, -400), (20, -400), (20, 400), (-20, 400)])
    return Scene(Pose(60 * np.sin(3 * time), 0, 500), [Shape(post, 0.8)])


def test_a_busy_street_is_soon_searched_thoroughly_only_once_a_second(searches):
    door = door_with(1, daylight=10)
    door.at(8, searches.clear)
    door.run(busy_street, 12)
    assert 3 <= sum(searches) <= 5 < len(searches)


@pytest.mark.parametrize("scene", [nobody, busy_street])
def test_idle_lights_stay_well_within_their_duty(scene):
    door = door_with(1, size=(384, 320)).run(scene, 5)
    lit = [door.lit_at(time).left for time in np.arange(2, 5, 0.0037)]
    assert 0.3 < np.mean(lit) < 0.4 < Config().lights.duty


def test_someone_who_stays_for_ever_cannot_hold_the_lights_on():
    door = door_with(1, config=structs.replace(UNHURRIED, lights=LightsConfig(5, 0.5)))
    door.run(standing(1, cm=27), 14)
    lit = [door.lit_at(time).left for time in np.arange(0, 14, 0.0037)]
    assert 14 * np.mean(lit) <= 5 + 0.5 * (14 - 5) + 0.1
