"""One approach to the reader, from its frames to its verdict.

The daemon, the commands and the evaluation all decide here.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from irisd.matching.budget import same_eye_distance
from irisd.matching.comparison import compare
from irisd.matching.fusion import fuse
from irisd.matching.gallery import CascadeStage, Gallery, Match
from irisd.vision.capture import capture_iris
from irisd.vision.template import Template, make_template
from irisd.vision.types import Capture, Grey, PoorCapture, Reason


class Result(StrEnum):
    MATCH = "match"
    NO_MATCH = "no-match"
    POOR_CAPTURE = "poor-capture"


@dataclass(frozen=True)
class Verdict:
    """How a visit ended, and why."""

    result: Result
    nearest: Match | None = None  # the best candidate, even if refused
    reason: Reason | None = None  # of a poor capture
    frames: int = 0  # that were good enough to score
    # Those that a match rests on. Liveness must hold for every one.
    captures: tuple[Capture, ...] = field(default=(), repr=False)

    @property
    def match(self) -> Match | None:
        return self.nearest if self.result is Result.MATCH else None

    @property
    def name(self) -> str | None:
        return self.match.name if self.match else None

    @property
    def stage(self) -> CascadeStage | None:
        return self.nearest.stage if self.nearest else None

    @property
    def distance(self) -> float | None:
        return self.nearest.distance if self.nearest else None

    @property
    def margin(self) -> float | None:
        return self.nearest.margin if self.nearest else None

    @property
    def explanation(self) -> str:
        """One line for the owner. It holds scores, so it is never shown at the door."""
        if self.reason:
            return self.reason.advice
        if not self.nearest:
            return "no enrolled eye to compare with"
        score = f"distance {self.nearest.distance:.3f}, threshold {self.nearest.threshold:.3f}"
        if len(self.captures) > 1:
            score += f", from {len(self.captures)} frames"
        if self.nearest.blob_score is not None:
            outcome = "agreed" if self.match else "did not agree"
            blobs = f"score {self.nearest.blob_score:.1f}, needed {self.nearest.blob_threshold:.1f}"
            return f"the code was borderline ({score}) and the blobs {outcome} ({blobs})"
        return f"the code {'matched' if self.match else 'did not match'} ({score})"


class _Scored(NamedTuple):
    capture: Capture
    match: Match


class Visit:
    """Give it frames until it returns a verdict, or call `finish` when there are no more.

    A frame that does not match alone is tried fused with the earlier frames of the same eye, and
    then together with a frame of the other eye. With `claimed`, only that person is considered.
    """

    def __init__(self, gallery: Gallery, claimed: str | None = None) -> None:
        self._gallery, self._claimed = gallery, claimed
        self._frames = 0
        self._scored: list[_Scored] = []
        self._nearest: Match | None = None
        self._poor: Counter[Reason] = Counter()
        self._verdict: Verdict | None = None

    @property
    def begun(self) -> bool:
        """Whether any frame has shown an eye, however poorly."""
        return bool(self._frames or self._poor.keys() - {Reason.NO_IRIS})

    @property
    def nearest(self) -> Match | None:
        """The best candidate so far, even if refused."""
        return self._verdict.nearest if self._verdict else self._nearest

    def look(self, grey: Grey) -> Verdict | None:
        try:
            capture = capture_iris(grey)
        except PoorCapture as poor:
            self.add_poor(poor.reason)
            return self._verdict
        return self.add(capture)

    def add_poor(self, reason: Reason) -> None:
        """A poor frame is not scored, so it does not use up the visit."""
        self._poor[reason] += 1

    def add(self, capture: Capture, template: Template | None = None) -> Verdict | None:
        """Once there is a verdict it stands: the budget allows for no more tries.

        A caller who has already made the capture's template can give it.
        """
        if self._verdict is None:
            self._frames += 1
            template = template or make_template(capture.normalised, self._gallery.encoder)
            self._verdict = self._score(capture, template)
        if self._frames >= self._gallery.frames:
            return self.finish()
        return self._verdict

    def finish(self) -> Verdict:
        if self._verdict is None and self._frames:
            self._verdict = Verdict(Result.NO_MATCH, self._nearest, frames=self._frames)
        commonest = max(self._poor, key=self._poor.__getitem__, default=Reason.NO_IRIS)
        return self._verdict or Verdict(Result.POOR_CAPTURE, reason=commonest)

    def _score(self, capture: Capture, template: Template) -> Verdict | None:
        match = self._gallery.nearest(template, self._claimed)
        if match is None:
            return None
        latest = _Scored(capture, match)
        if verdict := self._consider(match, [latest]):
            return verdict
        limit = same_eye_distance(self._gallery.encoder)
        same: list[_Scored] = []
        others: list[_Scored] = []
        for earlier in self._scored:
            (same if compare(earlier.match.probe, template) < limit else others).append(earlier)
        self._scored.append(latest)
        return self._by_fusion(latest, same) or self._by_both_eyes(latest, others)

    def _by_fusion(self, latest: _Scored, same: list[_Scored]) -> Verdict | None:
        if not same:
            return None
        frames = [latest, *same]
        fused = fuse(*(frame.match.probe for frame in frames))
        match = self._gallery.nearest(fused, self._claimed)
        return self._consider(match, frames) if match else None

    def _by_both_eyes(self, latest: _Scored, others: list[_Scored]) -> Verdict | None:
        for earlier in others:
            frames = [latest, earlier]
            better, worse = sorted((frame.match for frame in frames), key=attrgetter("distance"))
            if match := self._with_other_eye(better, worse.probe):
                return self._consider(match, frames)
        return None

    def _with_other_eye(self, near_miss: Match, probe: Template) -> Match | None:
        """Tries a frame against the other eyes of the person whom a near miss names."""
        gallery = self._gallery
        own_eyes = gallery.eyes_of(near_miss.name)
        if near_miss.eye not in own_eyes:  # it was removed after its frame was scored
            return None
        own_eyes.remove(near_miss.eye)
        if not (other := gallery.nearest_of(own_eyes, probe)):
            return None
        references = sum(gallery.enrolled(eye).sizes for eye in own_eyes)
        limit = gallery.budget(self._claimed).both_eyes_distance(other.distance, references)
        if near_miss.distance >= limit:
            return None
        unblobbed = replace(near_miss, blob_score=None, blob_threshold=None)
        return replace(unblobbed, accepted=True, stage=CascadeStage.CODE, threshold=limit)

    def _consider(self, match: Match, frames: list[_Scored]) -> Verdict | None:
        if match.accepted:
            captures = tuple(frame.capture for frame in frames)
            return Verdict(Result.MATCH, match, frames=self._frames, captures=captures)
        if self._nearest is None or match.distance < self._nearest.distance:
            self._nearest = match
        return None
