"""From a frame to the normalised irises of its eyes, and their quality.

A picture from a file and a camera's frame go through the same search. They differ only in that a
camera has already shrunk its frame, and that only the parts which are needed are read from it.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from irisd.vision.candidates import EyeCandidate
from irisd.vision.detection import Pyramid, search, search_for_other_eye, search_near, track
from irisd.vision.normalisation import normalise
from irisd.vision.one_core import one_core
from irisd.vision.quality import ENTRY, Gate, check, measure
from irisd.vision.segmentation import SURE, SegmentedEye, choose_eye, segment, trace
from irisd.vision.types import Capture, Circle, Crop, Grey, Segmentation, Window

_WEAKENING = 0.05  # of edge support; it varies about so much from frame to frame of a steady eye


class FoundEye(NamedTuple):
    window: Window  # in the full frame
    grey: Grey  # what the window holds
    capture: Capture  # its positions are within the window


class Located(Protocol):
    """An eye that has been found, such as a FoundEye."""

    @property
    def window(self) -> Window: ...

    @property
    def grey(self) -> Grey: ...

    @property
    def capture(self) -> Capture: ...


@one_core()
def capture_iris(grey: Grey, gate: Gate | None = ENTRY) -> Capture:
    """The best eye of a picture. Raises PoorCapture; with no gate, only if no iris is found."""
    capture = _capture(grey, segment(grey))
    if gate is not None:
        check(capture.quality, gate)
    return capture


def find_eyes(small: Grey, crop: Crop, thorough: bool = True) -> Iterator[FoundEye]:
    """Up to two eyes of any quality, the clearer first. The second is sought only if asked for.

    `small` is the frame shrunk by SHRINK. A search that is not thorough gives up unless the
    likeliest place looks like an eye, which suits a door that nobody is at.
    """
    pyramid = Pyramid(small, crop)
    with one_core():
        first = _if_an_eye(choose_eye(pyramid, search(pyramid, thorough)))
    if first:
        yield first
        if second := find_other_eye(small, crop, first):
            yield second


@one_core()
def find_other_eye(small: Grey, crop: Crop, first: Located) -> FoundEye | None:
    """The other eye of a face, one of whose eyes is known."""
    pyramid = Pyramid(small, crop)
    others = search_for_other_eye(pyramid, _as_candidate(first))
    return next(filter(None, (_if_an_eye(trace(pyramid, other)) for other in others)), None)


@one_core()
def follow_eye(small: Grey, crop: Crop, last: Located) -> FoundEye | None:
    """The eye of an earlier frame, if it is still near that place and about that size."""
    pyramid = Pyramid(small, crop)
    before = _as_candidate(last)
    if pyramid.is_too_small:
        return None
    # Most often it has only moved a little, and can be traced again without any search.
    eye = trace(pyramid, track(pyramid, last.grey, last.window, before))
    if eye.segmentation.edge_support < min(
        last.capture.segmentation.edge_support - _WEAKENING, SURE
    ):
        candidate = search_near(pyramid, before)
        return _if_an_eye(trace(pyramid, candidate)) if candidate else None
    return _if_an_eye(eye)


def _capture(grey: Grey, segmentation: Segmentation) -> Capture:
    normalised = normalise(grey, segmentation)
    return Capture(segmentation, normalised, measure(grey, segmentation, normalised))


def _if_an_eye(eye: SegmentedEye | None) -> FoundEye | None:
    if eye is None or eye.segmentation.edge_support < ENTRY.min_edge_support:
        return None
    found = FoundEye(eye.window, eye.grey, _capture(eye.grey, eye.segmentation))
    return found if found.capture.quality.edge_support >= ENTRY.min_edge_support else None


def _as_candidate(eye: Located) -> EyeCandidate:
    found = eye.capture.segmentation
    rough = EyeCandidate(Circle(*found.pupil[:3]), Circle(*found.iris[:3]), found.candidate_score)
    return rough.moved(eye.window.left, eye.window.top)
