import numpy as np
import pytest

import irisd
from irisd.evaluation.comparators import reinforce
from irisd.matching.alignment import as_stored
from irisd.matching.budget import code_tail
from irisd.matching.packed import Lessons
from irisd.matching.record import unpack_record
from irisd.matching.reliability import (
    adapt,
    pack_weights,
    unpack_weights,
    weighted_distance,
)
from irisd.vision.template import make_template
from irisd.vision.types import NormalisedIris
from tests.matching.eyes import iris, noisy_between, template


@pytest.fixture
def gallery():
    gallery = irisd.Gallery()
    gallery.enroll("ada", template(1, noise=6))
    return gallery


def ada(gallery):
    return gallery.enrolled(*gallery.eyes_of("ada"))


def record(gallery):
    return unpack_record("bands", ada(gallery).template, ada(gallery).mask)


def impose(gallery, weights):
    eye, shaped = ada(gallery), record(gallery)
    shaped.lessons[0] = Lessons(1, pack_weights(weights))
    gallery.add(eye.id, eye.name, eye.template, shaped.pack_mask())


def test_the_worked_example_of_rathgeb_and_uhl():
    probe = np.array([1, 1, 0, 1, 0, 0, 0, 1])
    stored = np.array([1, 1, 1, 0, 1, 0, 0, 0])
    weights = np.array([3, 1, 2, 2, 1, 2, 3, 1], np.uint8)
    agreed = probe == stored
    distance, _ = weighted_distance(np.where(agreed, 1.0, -1.0) * weights)
    assert distance == pytest.approx(6 / 15)
    assert reinforce(weights, agreed).tolist() == [4, 2, 2, 2, 1, 3, 4, 1]


def test_uneven_weights_count_as_fewer_bits():
    assert weighted_distance(np.full(100, 7.0))[1] == pytest.approx(100)
    assert weighted_distance(np.array([15.0] * 10 + [1.0] * 90))[1] < 25


def test_weights_pack_two_to_a_byte():
    weights = np.arange(16, dtype=np.uint8)
    assert pack_weights(weights).hex() == "0123456789abcdef"
    assert unpack_weights(pack_weights(weights)).tolist() == weights.tolist()


def test_weights_stay_in_four_bits_and_hidden_ones_stay_hidden():
    weights, agreement = np.meshgrid(np.arange(16, dtype=np.uint8), np.arange(-7, 8, dtype=np.int8))
    for updated in (adapt(weights, agreement, 3), reinforce(weights, agreement > 0)):
        assert updated.max() == 15
        assert ((updated == 0) == (weights == 0)).all()
        assert (updated == weights)[agreement == 0].all()


def test_learning_brings_an_unseen_picture_closer(gallery):
    unseen = template(1, 99, noise=6)
    before = gallery.identify(unseen).distance
    for seed in range(1, 6):
        assert gallery.learn(gallery.identify(template(1, seed, noise=6)))
    assert gallery.identify(unseen).distance < before - 0.02


def test_after_a_thousand_entries_good_bits_stand_out_and_strangers_stay_out(gallery):
    def with_lashes(seed):
        normalised = iris(1, seed, noise=6)
        lashes = iris(1000 + seed).pixels[:, :64]
        return make_template(
            NormalisedIris(np.hstack([lashes, normalised.pixels[:, 64:]]), normalised.visible)
        )

    for seed in range(1, 1001):
        assert gallery.learn(gallery.identify(with_lashes(seed)))
    weights = np.abs(record(gallery).signed(0))
    bad, good = (part[part > 0].mean() for part in (weights[4:28], weights[36:80]))
    assert good > 2 * bad
    found = np.array([gallery.nearest(template(other)).distance for other in range(2, 302)])
    assert np.mean(found < code_tail("bands").score_at(1e-2)) <= 1e-2
    assert found.min() > gallery.band.reject


def test_a_match_teaches_once(gallery):
    match = gallery.identify(template(1, 1))
    mask = gallery.learn(match)
    assert gallery.learn(match) is None
    assert ada(gallery).mask == mask


def test_only_the_best_candidate_learns(gallery):
    other = gallery.enroll("grace", template(2))
    gallery.learn(gallery.identify(template(1, 1)))
    assert ada(gallery).mask and gallery.enrolled(other).mask is None


def test_a_narrow_match_opens_the_door_but_teaches_nothing(gallery):
    narrow = noisy_between(gallery, 1, gallery.budget().lesson_distance, gallery.band.accept)
    match = gallery.identify(make_template(narrow.normalised))
    assert match and gallery.learn(match) is None


def test_misses_and_removed_eyes_teach_nothing(gallery):
    assert gallery.learn(gallery.identify(template(2))) is None
    assert gallery.learn(gallery.nearest(template(2))) is None
    match = gallery.identify(template(1, 1))
    gallery.remove(match.eye)
    assert gallery.learn(match) is None


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("stranger", range(2, 7))
def test_one_wrong_lesson_does_not_hand_over_the_identity(stranger, frames):
    gallery = irisd.Gallery()
    gallery.enroll("ada", [template(1, seed, noise=6) for seed in range(frames)])
    # A freak picture, enough like Ada to be beyond doubt, and otherwise the stranger's own.
    own, hers = iris(stranger), iris(1)
    freak = NormalisedIris(np.hstack([hers.pixels[:, :100], own.pixels[:, 100:]]), own.visible)
    assert gallery.learn(gallery.identify(make_template(freak)))
    assert not any(gallery.identify(template(stranger, seed)) for seed in range(1, 10))
    assert gallery.identify(template(1, 9)).name == "ada"


def test_even_a_mask_shaped_to_a_stranger_does_not_admit_them(gallery):
    stranger, signed = template(2), record(gallery).signed(0)
    agreed = signed.astype(int) * as_stored(stranger.code) > 0
    impose(gallery, np.where(agreed, 15, signed != 0).astype(np.uint8))
    assert gallery.identify(stranger) is None


def test_what_only_the_mask_admits_cannot_teach_it(gallery):
    narrow = make_template(
        noisy_between(gallery, 1, gallery.band.accept, gallery.band.accept + 0.005).normalised
    )
    signed = record(gallery).signed(0)
    impose(gallery, adapt(abs(signed), np.sign(signed) * as_stored(narrow.code), 1))
    match = gallery.identify(narrow)
    assert match.distance < gallery.budget().lesson_distance
    assert gallery.learn(match) is None
