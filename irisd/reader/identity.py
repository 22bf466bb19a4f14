"""Whether the iris that answers the liveness check is the one that matched, and the member's.

Comparing it with the frames that matched is not enough: a print can blend two irises, so as to
match both the member and whoever holds it. So the enrolled iris is asked too.
"""

from collections.abc import Sequence
from typing import NamedTuple

from irisd.matching.budget import same_eye_distance
from irisd.matching.comparison import compare
from irisd.matching.gallery import Gallery
from irisd.reader.eyes import SeenEye
from irisd.recognition.visit import Visit
from irisd.vision.encoders.registry import DEFAULT_ENCODER
from irisd.vision.template import Template, make_template
from irisd.vision.types import Capture


class MatchedEye(NamedTuple):
    """An eye in view, and the capture of it that matched."""

    eye: SeenEye
    matched: Capture


class IdentityCheck:
    """For one visit, in which it encodes no capture twice. With no name, any eye is a member's."""

    def __init__(self, gallery: Gallery, name: str | None) -> None:
        self._gallery, self._name = gallery, name
        # By the id of the normalised iris, which its template keeps alive, and by encoder.
        self._templates: dict[tuple[int, str], Template] = {}
        self.start_afresh()

    def find(self, captures: Sequence[Capture], eyes: Sequence[SeenEye]) -> list[MatchedEye]:
        """One for each eye that the captures came from, or none at all if any is missing."""
        found: dict[int, MatchedEye] = {}
        for capture in captures:
            # The eye that this very capture came from needs no comparison, so it goes first.
            for index, eye in sorted(enumerate(eyes), key=lambda e: e[1].capture is not capture):
                if eye.capture is capture or self.same_eye(capture, eye.capture):
                    found[index] = MatchedEye(eye, capture)
                    break
            else:
                return []
        return list(found.values())

    def same_eye(self, one: Capture, other: Capture) -> bool:
        templates = (self._template(capture, DEFAULT_ENCODER) for capture in (one, other))
        return compare(*templates) < same_eye_distance(DEFAULT_ENCODER)

    def is_enrolled(self, capture: Capture) -> bool:
        """Whether it is as like the member's enrolment as two pictures of one eye are."""
        if self._name is None:
            return True
        encoder = self._gallery.encoder
        match = self._gallery.nearest(self._template(capture, encoder), self._name)
        return match is not None and (match.accepted or match.distance < same_eye_distance(encoder))

    def start_afresh(self) -> None:
        """Forgets the captures that `recognise` has had."""
        self.recognised = self._name is None
        self._visit = Visit(self._gallery, self._name)

    def recognise(self, capture: Capture) -> None:
        """Sets `recognised` once such captures match the member as strictly as a visit's must."""
        if self.recognised:
            return
        if verdict := self._visit.add(capture, self._template(capture, self._gallery.encoder)):
            self.start_afresh()
            self.recognised = verdict.match is not None

    def _template(self, capture: Capture, encoder: str) -> Template:
        key = id(capture.normalised), encoder
        if key not in self._templates:
            self._templates[key] = make_template(capture.normalised, encoder)
        return self._templates[key]
