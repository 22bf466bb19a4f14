from dataclasses import replace

import pytest

from irisd.config import Config, LivenessConfig
from irisd.doctor import optics
from irisd.reader.outcomes import LivenessFailure
from irisd.reader.views import LightTest
from irisd.synthetic.eyes import eye_image
from irisd.vision.capture import capture_iris


def test_a_dead_led_is_named_with_its_pin():
    finding = optics.judge_lights(LightTest(12, 80, 12.5, 30, True, None), Config())
    assert (finding.result, finding.detail[-24:]) == ("failed", "infrared_right (GPIO 27)")


def test_liveness_that_is_off_or_failing_is_not_passed():
    lights, off = LightTest(12, 80, 80, 30, True, "no glints"), LivenessConfig("off")
    assert optics.judge_liveness(lights, Config()).result == "failed"
    assert optics.judge_liveness(lights, Config(liveness=off)).result == "warning"


@pytest.mark.parametrize(
    ("failure", "result", "advice"),
    [
        (LivenessFailure.GLINTS, "failed", "two glints"),
        (LivenessFailure.REFLEX, "failed", "white LED"),
        (LivenessFailure.NO_BLINK, "warning", "blink once"),
    ],
)
def test_the_advice_fits_the_sign_that_was_missed(failure, result, advice):
    finding = optics.judge_liveness(LightTest(5, 50, 50, 30, True, failure.value), Config())
    assert (finding.result, finding.detail) == (result, failure)
    assert advice in finding.fix


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ({}, []),
        ({"blur": 4}, ["focus"]),
        ({"iris_radius": 55}, ["iris size"]),
        ({"exposure": 0.3}, ["exposure"]),
    ],
)
def test_each_flaw_of_the_picture_is_found_by_its_own_check(change, failed):
    findings = optics.judge_eye([capture_iris(eye_image(1, **change), gate=None).quality])
    assert [finding.check for finding in findings if finding.fix] == failed


@pytest.mark.parametrize(("diameter", "result"), [(180, "ok"), (110, "warning"), (70, "failed")])
def test_a_small_iris_fails_only_if_nobody_could_enrol(diameter, result):
    quality = replace(capture_iris(eye_image(1)).quality, diameter=diameter)
    assert {each.check: each.result for each in optics.judge_eye([quality])}["iris size"] == result
