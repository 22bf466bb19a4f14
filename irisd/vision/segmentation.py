"""From a frame to the boundaries of an eye: trace the best few candidates, and choose.

Two circles are easily found in the wrong place: the collarette for the pupil, the pupil for the
iris, the whole iris for a hazy pupil, eye-liner for the limbus. So candidates are traced at full
size, lids and all, and the one that best explains a whole eye wins.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from irisd.vision.boundaries import Traced, fit_iris, fit_pupil
from irisd.vision.candidates import EyeCandidate
from irisd.vision.curves import count, halve, ray_angles
from irisd.vision.detection import RIVAL_MARGIN, SMALLEST_FRAME, Pyramid, search
from irisd.vision.lids import Lids, find_lids, rays_between_lids
from irisd.vision.reflection import core_level
from irisd.vision.tone import find_tone, log_level
from irisd.vision.types import SHRINK, Circle, Grey, PoorCapture, Reason, Segmentation, Tone, Window

_WINDOW_REACH = 1.8  # iris radii: room for the lids, and for a wrong first guess
_LEAST_REACH = 160  # pixels, so that the eye stays in its window over the next few frames

_MOST_TRACED = 5  # in one round; the winner is nearly always among the first three
_HOPELESS = 0.5  # a candidate's score under which it is traced only if there is no other
_NO_EYE = 0  # edge support with a round pupil, under which it is not even a turned eye
SURE = 0.78  # edge support that ends the search; few wrong candidates reach it
# An eye with narrow lids seldom gets that far. Less will do for a good candidate if little
# suggests a mistake: its penalties are then taken off again, times the caution.
_FAIR_SUPPORT, _FAIR_CANDIDATE, _FAIR_CAUTION = 0.6, 0.75, 1.5

# The weights of the edge support, in which the limbus's own support counts 1. They are rounded
# from a logistic regression of right against wrong candidates, on real eyes and altered copies.
_RIM_WEIGHT = 0.58
_SIDES_WEIGHT = 0.6
_CANDIDATE_WEIGHT = 0.35
_SUPPORT_OFFSET = 1.18  # brings a clear eye to about 1
_LEAST_STEP = 0.05  # of the range from black to white; a smaller step may be noise
_BRIGHT_PUPIL_PENALTY = 0.13  # it is the rarer kind, and a glint looks like one
_ELLIPSE_PENALTY = 0.04  # an ellipse has more freedom to fit a lid or a shadow

_HEIGHTS = np.sin(ray_angles(48))
_SIDES = (_HEIGHTS > -0.3) & (_HEIGHTS < 0.72)  # of the limbus, which an open eye shows


class _Ramp(NamedTuple):
    """A penalty that starts at one value of a measure, and grows evenly to its most at another."""

    start: float
    end: float
    most: float

    def penalty(self, value: float) -> float:
        return self.most * min(max((value - self.start) / (self.end - self.start), 0), 1)


# Each starts about where true eyes end. `_penalties` says which mistake it is for.
_FAINT_RIM = _Ramp(0.3, 0, 0.4)  # the rim's share of the steps from pupil to sclera
_DARK_CORE = _Ramp(0.3, 0.7, 0.3)  # the share of the step from pupil to iris that is inside the rim
_BRIGHT_COLLAR = _Ramp(0.15, 0.6, 0.2)  # log brightness
_FAINT_LIMBUS = _Ramp(0.03, 0, 0.1)  # log brightness
_WIDE_PUPIL = _Ramp(0.62, 0.87, 1)  # dilation
_HIDDEN_SIDES = _Ramp(0.5, 0.3, 0.2)  # the share of the limbus's sides that shows
_TINY_IRIS = _Ramp(44, 14, 0.45)  # pixels of radius


class SegmentedEye(NamedTuple):
    window: Window  # in the full frame
    grey: Grey  # what the window holds
    segmentation: Segmentation  # its positions are within the window
    is_sure: bool  # that no further search would find a better one


def segment(grey: Grey) -> Segmentation:
    """The best eye of a picture. Raises PoorCapture if nothing in it is at all like one."""
    if min(grey.shape) >= SMALLEST_FRAME:
        pyramid = Pyramid(halve(halve(grey)), lambda *window: Window(*window).crop(grey))
        if eye := choose_eye(pyramid, search(pyramid)):
            return eye.segmentation.moved(eye.window.left, eye.window.top)
    raise PoorCapture(Reason.NO_IRIS)


def choose_eye(pyramid: Pyramid, rounds: Iterable[list[EyeCandidate]]) -> SegmentedEye | None:
    """Trace each round's best few, until one is beyond doubt or the rounds run out."""
    best = None
    traced: list[EyeCandidate] = []
    for candidates in rounds:
        most = len(traced) + _MOST_TRACED
        least = max(candidates[0].score - RIVAL_MARGIN, _HOPELESS)
        for candidate in candidates:
            if len(traced) == most or (traced and candidate.score < least):
                break
            if not any(candidate.repeats(earlier) for earlier in traced):
                traced.append(candidate)
                eye = trace(pyramid, candidate)
                if not best or eye.segmentation.edge_support > best.segmentation.edge_support:
                    best = eye
        if best and best.is_sure:
            break
    return best


def trace(pyramid: Pyramid, candidate: EyeCandidate) -> SegmentedEye:
    """The lids and the exact boundaries of a candidate, in a window round it."""
    side = 2 * max(_WINDOW_REACH * candidate.iris.r, _LEAST_REACH)
    window = pyramid.window(candidate.iris[:2], side, side, SHRINK)
    grey = pyramid.crop(*window)
    rough = candidate.moved(-window.left, -window.top)
    half, tone = halve(grey), find_tone(grey, rough.iris)
    lids = find_lids(half, tone, rough.pupil, rough.iris)
    traced = []
    for rim in fit_pupil(grey, rough.pupil, lids):
        if any(rim.boundary.squeeze):  # the ellipse's ends may have passed for lids
            x, y, radius, _, squeeze = rim.boundary
            lids = find_lids(half, tone, Circle(x, y, radius * (1 + squeeze.size)), rough.iris)
        limbus = fit_iris(half, tone, rim.boundary, rough.iris, lids)
        penalties = _penalties(grey, tone, rim, limbus)
        support = _edge_support(rough, rim, limbus, lids) - penalties
        is_fair = (
            rough.score >= _FAIR_CANDIDATE and support - _FAIR_CAUTION * penalties >= _FAIR_SUPPORT
        )
        found = Segmentation(rim.boundary, limbus.boundary, *lids, support, tone, rough.score)
        traced.append(SegmentedEye(window, grey, found, is_fair or support >= SURE))
        if support < _NO_EYE:
            break
    return max(traced, key=lambda eye: eye.segmentation.edge_support)


def _edge_support(rough: EyeCandidate, rim: Traced, limbus: Traced, lids: Lids) -> float:
    """How well edges bear out the boundaries: about 1 if clearly, and under 0.5 if hardly."""
    support = limbus.support + _RIM_WEIGHT * rim.support + _CANDIDATE_WEIGHT * rough.score
    # If the lids hide its sides, what passed for the limbus was the corners of the eye.
    shows = rays_between_lids(limbus.boundary, len(_SIDES), lids, 0, 0)
    sides = count(shows & _SIDES) / count(_SIDES)
    support += _SIDES_WEIGHT * sides - _HIDDEN_SIDES.penalty(sides)
    return support - _SUPPORT_OFFSET


def _penalties(grey: Grey, tone: Tone, rim: Traced, limbus: Traced) -> float:
    """What to take off the support where the sizes and grey levels are not those of an eye."""
    core = core_level(grey, rim.boundary)
    is_bright = rim.inside > rim.outside
    step_inside_rim, step_at_rim = max(rim.inside - core, 0), abs(rim.outside - rim.inside)
    noise = _LEAST_STEP * (tone.white - tone.black)

    pupil = log_level(tone, rim.inside if is_bright and core > limbus.inside else core)
    collar, iris = log_level(tone, rim.outside), log_level(tone, limbus.inside)
    rim_step, limbus_step = abs(iris - pupil), max(log_level(tone, limbus.outside) - iris, 0)
    return (
        _BRIGHT_PUPIL_PENALTY * is_bright
        + _ELLIPSE_PENALTY * any(rim.boundary.squeeze)
        # A pupil with a darker one inside it is the collarette, or the whole iris.
        + _DARK_CORE.penalty(step_inside_rim / (step_inside_rim + step_at_rim + noise))
        # An iris as dark as its pupil, and much darker than what surrounds it, is itself the pupil.
        + _FAINT_RIM.penalty(rim_step / (rim_step + limbus_step + 0.02))
        # A pupil edged with something far brighter than the iris is the gap in a ring of glints.
        + _BRIGHT_COLLAR.penalty(collar - iris)
        # With no step at all at the limbus, it is a dark spot on skin, such as a nostril.
        + _FAINT_LIMBUS.penalty(limbus_step)
        # The two sides of one blurred edge can pass for a wide pupil and its limbus.
        + _WIDE_PUPIL.penalty(rim.boundary.r / limbus.boundary.r)
        # Rings of a few pixels turn up by chance among glints and crypts.
        + _TINY_IRIS.penalty(limbus.boundary.r)
    )
