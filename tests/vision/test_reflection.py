import cv2
import numpy as np
import pytest

from irisd.devices.cameras.frames import frame_of, shrink
from irisd.devices.images import read_grey
from irisd.evaluation.alterations import ALTERATIONS
from irisd.synthetic.eyes import eye_image
from irisd.vision.capture import capture_iris, find_eyes
from irisd.vision.normalisation import normalise
from irisd.vision.quality import ENROLLMENT
from irisd.vision.tone import find_tone
from irisd.vision.types import Boundary, Circle, Lid, PoorCapture, Reason, Segmentation


def with_a_ring_of_glints(grey, pupil, pupil_grey=25, size=0.13, reach=0.4):
    x, y, radius = pupil[:3]
    cv2.circle(grey, (round(x), round(y)), round(0.9 * radius), pupil_grey, cv2.FILLED)
    for angle in np.arange(8) * np.pi / 4:
        place = round(x + reach * radius * np.cos(angle)), round(y + reach * radius * np.sin(angle))
        cv2.circle(grey, place, round(size * radius), 255, cv2.FILLED)
    return cv2.GaussianBlur(grey, (0, 0), 1)


@pytest.mark.parametrize(("identity", "scale"), [(0, 2.5), (1, 3), (2, 3), (3, 3.5)])
def test_the_pupil_of_a_close_eye_is_not_taken_for_its_iris(identity, scale):
    grey = eye_image(identity, dilation=0.35)
    true = capture_iris(grey).segmentation
    close = cv2.resize(with_a_ring_of_glints(grey.copy(), true.pupil), None, fx=scale, fy=scale)
    found = capture_iris(close, gate=None).segmentation
    assert found.iris.r == pytest.approx(scale * true.iris.r, rel=0.1)
    with pytest.raises(PoorCapture) as poor:
        capture_iris(close)
    assert poor.value.reason is Reason.TOO_CLOSE
    frame = frame_of(close, shrink(close), 0, 0, 0)
    for at_a_glance in find_eyes(frame.small, frame.crop, thorough=False):
        assert at_a_glance.capture.segmentation.iris.r == pytest.approx(found.iris.r, rel=0.1)


def test_an_eye_that_fills_a_large_photograph_is_too_close():
    with pytest.raises(PoorCapture) as poor:
        capture_iris(cv2.resize(eye_image(1), None, fx=6, fy=6))
    assert poor.value.reason is Reason.TOO_CLOSE


@pytest.mark.parametrize("pupil_grey", [24, 70, 190])
@pytest.mark.parametrize("rim", [0.25, 0.4, 0.6], ids=["inside", "on", "outside"])
def test_a_ring_of_glints_that_was_taken_for_the_pupil_leaves_nothing_to_match(rim, pupil_grey):
    grey = eye_image(1, iris_radius=180, dilation=0.5, pupil_grey=pupil_grey)
    true = capture_iris(grey).segmentation
    pupil = true.pupil._replace(harmonics=())
    ringed = with_a_ring_of_glints(grey, pupil, pupil_grey)
    tone = find_tone(ringed, Circle(*pupil[:3]))
    mistaken = Segmentation(pupil._replace(r=rim * pupil.r), pupil, tone=tone)
    assert normalise(ringed, true).visible.mean() > 0.5
    assert not normalise(ringed, mistaken).visible.any()


def test_glints_whose_halos_fill_the_supposed_iris_leave_nothing_to_match():
    grey = eye_image(1, iris_radius=420, dilation=0.25, offset=(0, 0))
    ringed = with_a_ring_of_glints(grey, (320, 240, 105), size=0.17, reach=0.6)
    halos = cv2.GaussianBlur(np.uint8(ringed == 255) * 255, (0, 0), 14)
    ringed = cv2.add(ringed, halos)
    tone = find_tone(ringed, Circle(320, 240, 100))
    mistaken = Segmentation(Boundary(320, 240, 40), Boundary(320, 240, 100), tone=tone)
    assert not normalise(ringed, mistaken).visible.any()


@pytest.mark.parametrize("seed", range(4))
def test_rows_of_glints_on_the_iris_are_masked_and_the_rest_enrols(seed):
    grey = eye_image(seed, dilation=0.25)
    clean = capture_iris(grey).normalised
    glinting = ALTERATIONS["glints"](grey, np.random.default_rng(seed))
    normalised = capture_iris(glinting, ENROLLMENT).normalised
    glints = (normalised.pixels == 255) & clean.visible
    assert glints.sum() > 100
    assert not normalised.visible[glints].any()
    assert normalised.visible.mean() > 0.75 * clean.visible.mean()


def test_a_patch_of_glare_from_glasses_leaves_the_rest_of_the_iris():
    grey = eye_image(1, offset=(0, 0), exposure=0.5)
    cv2.rectangle(grey, (355, 250), (420, 310), 255, cv2.FILLED)
    assert 0.4 < capture_iris(grey).quality.usable_area < 0.75


def plain_eye(pupil, iris, sclera):
    grey = np.full((480, 640), sclera, np.uint8)
    cv2.circle(grey, (320, 240), 110, iris, cv2.FILLED)
    return cv2.circle(grey, (320, 240), 40, pupil, cv2.FILLED)


def share_shown(grey, lower_lid=None):
    tone = find_tone(grey, Circle(320, 240, 110))
    true = Segmentation(Boundary(320, 240, 40), Boundary(320, 240, 110), None, lower_lid, tone=tone)
    return normalise(grey, true).visible.mean()


@pytest.mark.parametrize(("level", "is_iris"), [(183, True), (235, False)], ids=["pale", "glint"])
def test_a_pale_collarette_beside_a_bright_pupil_is_told_from_a_second_glint(level, is_iris):
    grey = plain_eye(pupil=235, iris=135, sclera=195)
    cv2.ellipse(grey, (320, 240), (51, 51), 0, -60, 60, level, 19)
    assert share_shown(grey) > 0.5 if is_iris else share_shown(grey) == 0


def test_a_black_lower_lid_is_not_taken_for_the_ground_between_glints():
    grey = plain_eye(pupil=80, iris=150, sclera=165)
    grey[295:] = 5
    assert share_shown(grey, Lid(320, 295, 0, 0)) > 0.5


def test_a_camera_with_six_glints_beside_the_pupil_can_enrol(real_eyes):
    for path in (real_eyes / "usb-ir" / "4").rglob("*.jpeg"):
        assert capture_iris(read_grey(path), ENROLLMENT).quality.usable_area > 0.4
