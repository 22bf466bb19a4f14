"""The door on a slow processor. Each test charges the fake clock a fixed time for some work."""

import numpy as np
import pytest

from irisd.access.credentials import Seen
from irisd.matching.gallery import Gallery
from irisd.reader import eyes, identity
from irisd.reader.outcomes import LivenessFailure
from irisd.vision.blink import BlinkDetector
from irisd.vision.liveness import GlintTracker, Sign
from tests.reader.doors import door_with
from tests.reader.spoofing import orders
from tests.reader.test_liveness import NO_WHITE, WHITE, asked_to_blink, door_for, member, visit
from tests.reader.test_visits import busy_street

PERIOD = 1 / 30


@pytest.fixture
def charge(monkeypatch):
    def slow_down(door, seconds, owner, name):
        work = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *arguments: door.clock.sleep(seconds) or work(*arguments)
        )

    return slow_down


@pytest.mark.parametrize("periods", [0.6, 1.2, 2.5])
def test_an_order_loses_no_frame_and_daylight_is_noticed_while_it_runs(charge, periods):
    door = door_for(WHITE, "shade")
    charge(door, periods * PERIOD, eyes, "follow_eye")
    charge(door, periods * PERIOD, GlintTracker, "follow")
    charge(door, periods * PERIOD, GlintTracker, "__init__")
    assert visit(door, member(), 10).detail == LivenessFailure.SMALL_PUPIL_NO_BLINK
    [order] = orders(door)
    assert asked_to_blink(door)[0] < order[-1].at


def test_the_lids_are_followed_in_the_frames_that_come_during_a_look(charge, monkeypatch):
    door, times, add = door_for(NO_WHITE), [], BlinkDetector.add
    for owner, name in (eyes, "follow_eye"), (identity, "compare"), (Gallery, "nearest"):
        charge(door, 0.8 * PERIOD, owner, name)
    monkeypatch.setattr(
        BlinkDetector, "add", lambda self, time, grey: times.append(time) or add(self, time, grey)
    )
    blinks = member(closure=lambda time: np.interp(time, [2.5, 2.58, 2.8], [0, 1, 0]))
    assert visit(door, blinks).sign == Sign.BLINK
    assert door.said(Seen)[0].result == "match"
    after_order = [time for time in times if time > orders(door)[0][-1].at]
    assert len(after_order) > 30
    assert np.diff(after_order) == pytest.approx(PERIOD)


def test_a_processor_too_slow_for_every_frame_still_looks_at_the_iris(charge):
    door = door_for(NO_WHITE)
    charge(door, 1.3 * PERIOD, BlinkDetector, "add")
    blinks = member(closure=lambda time: np.interp(time, [2.5, 2.6, 2.7, 2.95], [0, 1, 1, 0]))
    assert visit(door, blinks).result == "match"


def test_thorough_searches_get_only_a_share_of_the_time(monkeypatch):
    door, began = door_with(1, daylight=10), []

    def find_eyes(small, crop, thorough):
        if thorough:
            began.append(door.clock.monotonic())
            door.clock.sleep(0.4)
        return iter(())

    monkeypatch.setattr(eyes, "find_eyes", find_eyes)
    door.run(busy_street, 4)
    assert len(began) > 2
    assert np.diff(began).min() > 1
