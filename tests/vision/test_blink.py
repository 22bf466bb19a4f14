"""The blink detector, on made-up eyes and, with IRISD_DATA, on real blinks and real prints."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from irisd.devices.images import list_folder, read_grey, read_video
from irisd.synthetic.eyes import Shot, render_eye, true_circles
from irisd.vision.blink import BlinkDetector
from irisd.vision.capture import capture_iris
from irisd.vision.segmentation import segment
from irisd.vision.types import Circle, PoorCapture

FACE = Shot(size=(200, 220), iris_radius=21)  # as the camera's small stream shows it
# To the right and down, in iris radii, and the share of its height that a print loses as it tips.
WAVES = [(0, 1.6, 0), (0, -2, 0), (3, 0, 0), (0, 0, 0.85), (0, 0.4, 0.6), (0.5, 0.7, 0.7)]


def blinks(picture, iris, rate=30, down=0.08, shut=0.04, up=0.2):
    """`picture` takes the time, and how far the lid or its imitation has come, from 0 to 1."""
    detector = BlinkDetector(0, picture(0, 0), iris)
    turns = np.cumsum([0.1, down, shut, up])
    times = np.arange(1, (turns[-1] + 0.15) * rate) / rate
    found = (
        detector.add(time, picture(time, np.interp(time, turns, [0, 1, 1, 0]))) for time in times
    )
    return [blink for blink in found if blink]


def living(shot, reach, time, closure):
    swayed = 0.3 * shot.iris_radius * np.sin([3 * time, 4 * time])
    changes = {"exposure": 1 - 0.2 * time, "blur": 0.5 + 0.3 * time, "seed": round(100 * time)}
    return render_eye(
        1, replace(shot, offset=tuple(swayed), openness=1 - reach * closure, **changes)
    )


def living_blinks(shot=FACE, reach=1, **timing):
    return blinks(partial(living, shot, reach), Circle(*true_circles(1, shot)[1]), **timing)


def fakes(paper, iris):
    """Ways to hide a printed eye for a moment, each a `picture` for `blinks`."""
    rows, columns = np.indices(paper.shape)
    x, y = (columns - iris.x) / iris.r, (rows - iris.y) / iris.r
    skin = np.median(paper[(np.abs(x) < 2) & (np.abs(y) > 1)])

    def moved(right, down, squash, _, part):
        height = 1 - squash * part
        shift = np.array([right, down]) * part * iris.r + (0, iris.y * (1 - height))
        warp = np.column_stack([np.diag([1, height]), shift])
        return cv2.warpAffine(paper, warp, paper.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    def covered(along, width, reach, cover, _, part):
        across = y if along is x else x
        edge = -5 + part * (5 + reach)
        shadow = np.where(along < edge + 0.15, 0.7, 1)
        grey = np.where(along < edge, cover, paper * shadow)
        return np.where(np.abs(across) < width, grey, paper).astype(np.uint8)

    yield from (partial(moved, *way) for way in WAVES)
    for cover in (skin, 0.4 * skin, min(1.4 * skin, 255), 0.3 * paper):
        for way in [(y, 9, 0.8), (y, 9, 5), (y, 1.5, 0.8), (x, 9, 2), (-y, 9, 1)]:
            yield partial(covered, *way, cover)
    yield lambda _, part: np.where(np.hypot(x, y) < 0.55 * (part > 0.5), skin, paper).astype(
        np.uint8
    )


@pytest.mark.parametrize("rate", [10, 30])
@pytest.mark.parametrize("radius", [12, 29])
def test_a_blink_is_found_at_any_distance_and_frame_rate(rate, radius):
    [blink] = living_blinks(Shot(size=(9 * radius, 10 * radius), iris_radius=radius), rate=rate)
    assert blink.covered_iris
    assert 0.1 <= blink.start < blink.end <= 0.5


def test_a_slow_blink_made_on_request_counts():
    assert living_blinks(down=0.2, shut=0.3, up=0.35)[0].covered_iris


def test_half_a_blink_does_not_cover_the_iris():
    [blink] = living_blinks(reach=0.6)
    assert not blink.covered_iris


@pytest.mark.parametrize("timing", [{"down": 0.9, "up": 0.1}, {"shut": 1.2}])
def test_what_is_slower_than_a_lid_is_no_blink(timing):
    assert not living_blinks(**timing)


def test_a_print_cannot_be_made_to_blink():
    paper, iris = render_eye(1, FACE), Circle(*true_circles(1, FACE)[1])
    assert not any(blinks(fake, iris) for fake in fakes(paper, iris))


@pytest.mark.parametrize("seen_coming", [True, False])
def test_a_skin_coloured_finger_that_waits_over_the_brow_is_no_lid(seen_coming):
    paper, iris = render_eye(1, FACE), Circle(*true_circles(1, FACE)[1])
    rows, columns = np.indices(paper.shape)
    x, y = (columns - iris.x) / iris.r, (rows - iris.y) / iris.r

    def picture(tip):
        finger = np.hypot(x, (y - tip + 1.6).clip(0)) < 1.6
        return np.where(finger, paper[round(iris.y + 2 * iris.r), round(iris.x)], paper)

    detector = BlinkDetector(0, picture(-9 if seen_coming else -2), iris)
    detector.renew(0.25, picture(-2), iris)
    tips = [-1, 0.4, 0.9, 0.9, 0.4, 0, -0.5, -1, -2, -2]
    assert not any(detector.add(0.25 + n / 30, picture(tip)) for n, tip in enumerate(tips, 1))


@pytest.mark.parametrize("degrees", range(0, 360, 20))
@pytest.mark.parametrize("brow", [True, False])
def test_a_finger_of_the_skins_own_grey_is_no_lid_from_any_side(degrees, brow):
    paper, iris = render_eye(1, FACE), Circle(*true_circles(1, FACE)[1])
    rows, columns = np.indices(paper.shape)
    x, y = (columns - iris.x) / iris.r, (rows - iris.y) / iris.r
    skin = paper[round(iris.y + 2 * iris.r), round(iris.x)]
    paper = np.where(brow | (y > -2), paper, skin)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along, across = y * cos + x * sin, x * cos - y * sin

    def picture(_, part):
        from_axis = np.hypot(across, (along + 6.4 - 5.8 * part).clip(0))
        rim = (from_axis < 1.55) & (along > -6.4 + 5.8 * part)
        return np.where(from_axis < 1.4, skin, np.where(rim, skin // 2, paper))

    assert not any(blinks(picture, iris, rate) for rate in (10, 30))


@pytest.mark.parametrize("top", [-0.3, 0])
def test_a_lid_that_goes_behind_half_a_print_does_not_cover_the_iris(top):
    paper, (pupil, iris) = render_eye(2, FACE), (Circle(*c) for c in true_circles(2, FACE))
    rows, columns = np.indices(paper.shape)
    half = (rows > iris.y + top * iris.r) & (np.hypot(columns - pupil.x, rows - pupil.y) > pupil.r)

    def picture(_, closure):
        return np.where(half, paper, render_eye(2, replace(FACE, openness=1 - closure)))

    assert not any(blink.covered_iris for blink in blinks(picture, iris))


@pytest.mark.parametrize("slip", [(0, 8), (-8, 5), (9, 0), (7, -6)])
def test_half_a_print_that_slips_during_a_blink_is_not_taken_for_covered(slip):
    paper, iris = render_eye(2, FACE), Circle(*true_circles(2, FACE)[1])
    rows, columns = np.indices(paper.shape)
    half = (rows > iris.y) & (rows < iris.y + 1.2 * iris.r) & (abs(columns - iris.x) < 2 * iris.r)

    def picture(_, closure):
        slipped = np.roll(paper, np.multiply(slip[::-1], closure > 0.8), (0, 1))
        return np.where(half, slipped, render_eye(2, replace(FACE, openness=1 - closure)))

    assert [blink.covered_iris for blink in blinks(picture, iris)] == [False]


def quarter(grey, iris):
    small = cv2.resize(grey, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return small, Circle(iris.x / 4, iris.y / 4, iris.r / 4)


@pytest.mark.parametrize(
    ("video", "whole"),
    [
        ("pupil-reflex.mp4", {2.9: False, 3.2: True, 7.6: True}),
        ("gaze.mp4", {37.4: False, 41.7: False, 43.3: True}),
    ],
)
def test_the_real_blinks_are_found_and_nothing_else(real_eyes, video, whole):
    """The times are model-labelled: when the lid is lowest, if it nears the pupil's middle."""
    detector, started, found = None, -1, []
    for time, grey in read_video(real_eyes / "video" / video):
        if detector and (blink := detector.add(time, quarter(grey, Circle(0, 0, 0))[0])):
            found.append(blink)
        if time - started >= 0.2 and not (detector and detector.eye_hidden):
            with suppress(PoorCapture):
                iris = capture_iris(grey).segmentation.iris
                detector = detector or BlinkDetector(time, *quarter(grey, iris))
                detector.renew(time, *quarter(grey, iris))
                started = time
    for time, blink in zip(whole, found, strict=True):
        assert blink.start < time < blink.end
        assert blink.covered_iris == whole[time]
        assert blink.could_be_finger == (video == "gaze.mp4")  # there the iris fills the picture


@pytest.mark.parametrize("rate", [10, 30])
def test_a_real_print_cannot_be_made_to_blink(real_eyes, rate):
    papers = [read_grey(path) for path in list_folder(real_eyes / "prints")]
    assert len(papers) == 8
    for paper in papers:
        small, iris = quarter(paper, segment(paper).iris)
        assert not any(blinks(fake, iris, rate) for fake in fakes(small, iris))


@pytest.mark.parametrize("hole", [0.6, 0.75, 0.9])
def test_a_lid_that_shuts_behind_a_wide_hole_does_not_cover_the_iris(hole):
    paper, iris = render_eye(2, FACE), Circle(*true_circles(2, FACE)[1])
    rows, columns = np.indices(paper.shape)
    inside = np.hypot(columns - iris.x, rows - iris.y) < hole * iris.r

    def eye(_, closure):
        return render_eye(2, replace(FACE, openness=1 - closure))

    assert [blink.covered_iris for blink in blinks(eye, iris)] == [True]
    behind = blinks(lambda *moment: np.where(inside, eye(*moment), paper), iris)
    assert not any(blink.covered_iris for blink in behind)
