import numpy as np
import pytest

import irisd
from irisd.recognition.visit import Result, Visit
from irisd.synthetic.eyes import eye_image
from irisd.vision.types import Reason
from tests.matching.eyes import capture, noisy_between, template

LEFT, RIGHT, GRACE, STRANGER = 1, 2, 3, 4


@pytest.fixture
def gallery():
    """Without the blob stage, which would rescue some of the frames that must fail alone."""
    gallery = irisd.Gallery(1e-8, cascade=False)
    for name, eye in (("ada", LEFT), ("ada", RIGHT), ("grace", GRACE)):
        gallery.enroll(name, template(eye))
    return gallery


def near_miss(gallery, eye, seed=1):
    accept = gallery.band.accept
    return noisy_between(gallery, eye, accept + 0.002, accept + 0.012, seed)


def decide(gallery, *captures):
    visit = Visit(gallery)
    *earlier, last = (visit.add(frame) for frame in captures)
    assert not any(earlier)
    return last or visit.finish()


def test_a_member_is_admitted_at_the_first_good_frame(gallery):
    frame = capture(LEFT, 1)
    verdict = Visit(gallery).add(frame)
    assert (verdict.result, verdict.name, verdict.frames) == (Result.MATCH, "ada", 1)
    assert verdict.captures == (frame,)
    assert "the code matched" in verdict.explanation


def test_a_stranger_gets_three_frames_and_no_more(gallery):
    visit = Visit(gallery)
    verdicts = [visit.add(capture(STRANGER, seed)) for seed in range(3)]
    assert verdicts[:2] == [None, None]
    assert (verdicts[2].result, verdicts[2].name) == (Result.NO_MATCH, None)
    assert visit.add(capture(LEFT, 1)) is verdicts[2]
    assert visit.nearest == verdicts[2].nearest


def test_poor_frames_do_not_use_up_a_visit(gallery):
    visit = Visit(gallery)
    for reason in (Reason.TOO_FAR, Reason.BLURRED, Reason.BLURRED, Reason.COVERED):
        visit.add_poor(reason)
    assert (visit.finish().result, visit.finish().reason) == (Result.POOR_CAPTURE, Reason.BLURRED)
    assert visit.add(capture(LEFT, 1)).name == "ada"


def test_with_nobody_enrolled_a_good_frame_is_no_match():
    verdict = decide(irisd.Gallery(), capture(LEFT))
    assert (verdict.result, verdict.distance) == (Result.NO_MATCH, None)


def test_a_claim_limits_the_search(gallery):
    assert Visit(gallery, "ada").add(capture(GRACE, 1)) is None
    assert Visit(gallery, "grace").add(capture(GRACE, 1)).name == "grace"


def test_frames_that_miss_alone_match_when_fused():
    gallery = irisd.Gallery(1e-8, cascade=False)
    gallery.enroll("ada", template(LEFT, noise=16))
    frames = [near_miss(gallery, LEFT, seed) for seed in (1, 2)]
    assert not any(decide(gallery, frame).match for frame in frames)
    verdict = decide(gallery, *frames)
    assert verdict.name == "ada"
    assert {id(frame) for frame in verdict.captures} == {id(frame) for frame in frames}


def test_two_eyes_that_miss_alone_match_together(gallery):
    verdict = decide(gallery, near_miss(gallery, LEFT), near_miss(gallery, RIGHT))
    assert (verdict.name, len(verdict.captures)) == ("ada", 2)
    assert verdict.margin > 0
    assert gallery.learn(verdict.match) is None


def test_a_narrow_miss_needs_less_of_the_other_eye_than_a_wide_one(gallery):
    weak = noisy_between(gallery, RIGHT, 0.348, 0.355)
    assert decide(gallery, near_miss(gallery, LEFT), weak).name == "ada"
    assert not decide(gallery, noisy_between(gallery, LEFT, 0.335, 0.345), weak).match


def test_near_misses_of_two_people_do_not_add_up(gallery):
    assert not decide(gallery, near_miss(gallery, LEFT), near_miss(gallery, GRACE)).match


def test_a_near_miss_and_a_strangers_eye_do_not_add_up(gallery):
    assert not decide(gallery, near_miss(gallery, LEFT), capture(STRANGER)).match


def test_repeating_a_frame_adds_nothing(gallery):
    assert not decide(gallery, *[near_miss(gallery, LEFT)] * 3).match


def test_an_eye_removed_in_mid_visit_no_longer_counts(gallery):
    visit, left, right = Visit(gallery), near_miss(gallery, LEFT), near_miss(gallery, RIGHT)
    visit.add(left)
    gallery.remove(gallery.eyes_of("ada")[0])
    gallery.enroll("alan", template(9))
    assert visit.add(right) is None


def test_pictures_go_all_the_way_to_a_verdict():
    gallery = irisd.Gallery()
    gallery.enroll("ada", irisd.extract(eye_image(1)))
    visit = Visit(gallery)
    assert visit.look(np.full((480, 640), 90, np.uint8)) is None
    assert visit.look(eye_image(2)) is None
    assert visit.look(eye_image(1, 1)).name == "ada"
