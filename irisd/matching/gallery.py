"""The gallery: the enrolled eyes, the decision as to which one a probe shows, and learning.

The decision is the cascade of Sun, Wang, Tan and Cui. The code's distance decides, unless it is
borderline, and then the blobs do.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from irisd.config import RecognitionConfig
from irisd.matching.alignment import Probe, Stack, as_probe, as_stored
from irisd.matching.blobs import Blobs, blob_evidence, find_blobs, mate_blobs
from irisd.matching.budget import Band, Budget, same_eye_distance
from irisd.matching.comparison import check_templates, distances, nearest_code
from irisd.matching.fusion import largest_group, make_references
from irisd.matching.packed import Lessons, Sketches
from irisd.matching.record import (
    Reference,
    UnpackedEye,
    pack_template,
    unpack_record,
    unpack_sketches,
)
from irisd.matching.reliability import adapt, first_mask, pack_weights
from irisd.matching.shortlist import SketchIndex, shortlist_length, sketch
from irisd.vision.code import Integers
from irisd.vision.encoders.registry import DEFAULT_ENCODER, load_encoder
from irisd.vision.template import Template

# Of pupil radius over iris radius. A reference nearer another than this gains less than it costs
# everyone in the budget.
_NEW_SIZE = 0.1
_MOST_SIZES = 4  # of one eye's pupil, enrolled and added together
_FULL = 12_000  # references, beyond which none is added: a small Pi must hold and search them all

_Place = tuple[str, int]  # an eye's id, and the number of one of its references
Reread = Callable[[str], tuple[bytes, bytes | None]]  # an eye's template and mask, by its id


class CascadeStage(StrEnum):
    CODE = "code"
    BLOB = "blob"


@dataclass(frozen=True, eq=False)
class Match:
    """How a probe fared against one enrolled eye."""

    name: str
    eye: str
    accepted: bool
    stage: CascadeStage
    distance: float
    threshold: float  # the distance under which the code alone accepts
    probe: Template = field(repr=False)
    blob_score: float | None = None
    blob_threshold: float | None = None
    reference: int = 0  # which of the eye's pupil sizes came nearest

    @property
    def margin(self) -> float:
        """How far inside the threshold the distance lies; negative if outside."""
        return self.threshold - self.distance


class Explanation(NamedTuple):
    """What lay behind a match, for drawing."""

    weights: Integers  # 0 to 15; the pupil is at the top, and the columns go once round
    stored_blobs: Blobs
    probe_blobs: Blobs
    mates: Integers  # a row for each pair: the index of a stored blob, and of the probe's


@dataclass(slots=True)
class Enrolled:
    """An eye, in the bytes that are stored for it."""

    id: str
    name: str
    template: bytes
    mask: bytes | None
    sizes: int  # of its pupil, each with a reference
    reread: Reread | None = None  # gives the template and the mask, while they are not held


class Gallery:
    """Its thresholds follow from `false_accept_rate`, per stranger's visit of up to `frames`."""

    def __init__(
        self,
        false_accept_rate: float = 1e-5,
        *,
        encoder: str = DEFAULT_ENCODER,
        frames: int = 3,
        cascade: bool = True,
    ) -> None:
        if not 0 < false_accept_rate < 1:
            raise ValueError(f"false_accept_rate must lie between 0 and 1, not {false_accept_rate}")
        if frames < 1:
            raise ValueError(f"frames must be 1 or more, not {frames}")
        load_encoder(encoder)
        self.false_accept_rate, self.encoder = false_accept_rate, encoder
        self.frames, self.cascade = frames, cascade
        self._eyes: dict[str, Enrolled] = {}
        self._by_name: dict[str, list[Enrolled]] = {}
        self._index: SketchIndex[_Place] = SketchIndex()
        self._taught: WeakSet[Match] = WeakSet()

    @classmethod
    def from_config(cls, config: RecognitionConfig) -> Self:
        return cls(
            config.false_accept_rate,
            encoder=config.encoder,
            frames=config.frames,
            cascade=config.cascade,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Weak references cannot be pickled."""
        return {key: value for key, value in vars(self).items() if key != "_taught"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _taught=WeakSet())

    def __len__(self) -> int:
        return len(self._eyes)

    def __contains__(self, eye: str) -> bool:
        return eye in self._eyes

    def enrolled(self, eye: str) -> Enrolled:
        enrolled = self._eyes[eye]
        if enrolled.reread:
            (enrolled.template, enrolled.mask), enrolled.reread = enrolled.reread(eye), None
        return enrolled

    def eyes_of(self, name: str) -> list[str]:
        return [eye.id for eye in self._by_name.get(name, ())]

    def budget(self, name: str | None = None) -> Budget:
        """For a search of the whole gallery as it is now, or of one person's eyes."""
        count = len(self._index if name is None else _places(self._by_name.get(name, ())))
        return Budget(
            self.false_accept_rate, self.encoder, self.frames, self.cascade, max(count, 1)
        )

    @property
    def band(self) -> Band:
        return self.budget().band

    def enroll(self, name: str, templates: Template | Sequence[Template]) -> str:
        """Adds one eye, from one frame or several, and gives its id."""
        templates = [templates] if isinstance(templates, Template) else list(templates)
        if not templates:
            raise ValueError("enrolling an eye needs at least one template")
        check_templates(templates, self.encoder)
        eye = uuid.uuid4().hex
        references = make_references([templates[index] for index in largest_group(templates)])
        self.add(eye, name, pack_template(self.encoder, references))
        return eye

    def add(self, eye: str, name: str, template: bytes, mask: bytes | None = None) -> None:
        """Adds a stored eye, in place of any with that id. Raises BadRecord."""
        references = unpack_record(self.encoder, template, mask).references
        enrolled = Enrolled(eye, name, template, mask, len(references))
        self._put(enrolled, [reference.sketch for reference in references])

    def add_sketches(self, eye: str, name: str, sketches: Sketches, reread: Reread) -> None:
        """As `add`, but the eye's bytes, most of its memory, are read only if it is shortlisted."""
        unpacked = unpack_sketches(self.encoder, sketches)
        self._put(Enrolled(eye, name, b"", None, len(unpacked), reread), unpacked)

    def _put(self, enrolled: Enrolled, sketches: list[Integers]) -> None:
        if enrolled.id in self._eyes:
            self.remove(enrolled.id)
        self._by_name.setdefault(enrolled.name, []).append(enrolled)
        self._eyes[enrolled.id] = enrolled
        for number, one in enumerate(sketches):
            self._index.add((enrolled.id, number), one)

    def remove(self, eye: str) -> None:
        if enrolled := self._eyes.pop(eye, None):
            for place in _places([enrolled]):
                self._index.remove(place)
            self._by_name[enrolled.name].remove(enrolled)
            if not self._by_name[enrolled.name]:
                del self._by_name[enrolled.name]
        elif eye in self._by_name:  # passing over it would leave that person able to match
            raise ValueError(f"remove takes an eye's id, not a name: see eyes_of({eye!r})")

    def identify(self, probe: Template) -> Match | None:
        match = self.nearest(probe)
        return match if match and match.accepted else None

    def verify(self, name: str, probe: Template) -> Match | None:
        if name is None:  # which `nearest` takes for anyone
            raise TypeError("verify needs a name; identify searches everyone")
        match = self.nearest(probe, name)
        return match if match and match.accepted else None

    def nearest(self, probe: Template, name: str | None = None) -> Match | None:
        """The best candidate among all eyes or one person's, whether accepted or not."""
        check_templates([probe], self.encoder)
        if name is not None:
            return self._decide(probe, _places(self._by_name.get(name, ())), self.budget(name))
        length = shortlist_length(len(self._index))
        if len(self._index) <= length:
            return self._decide(probe, list(self._index), self.budget())
        shortlist = self._index.likeliest(sketch(as_stored(probe.code)), length)
        return self._decide(probe, shortlist, self.budget())

    def nearest_of(self, eyes: Iterable[str], probe: Template) -> Match | None:
        """The best of these eyes, with no shortlist, judged as in a search of the whole gallery."""
        check_templates([probe], self.encoder)
        return self._decide(probe, _places(self._eyes[eye] for eye in eyes), self.budget())

    def duplicates(self, templates: Sequence[bytes]) -> list[Match | None]:
        """For each of many stored templates, the enrolled eye that it shows. Raises BadRecord."""
        records = [unpack_record(self.encoder, template) for template in templates]
        found: list[Match | None] = [None] * len(records)
        if not self._eyes:
            return found
        limit = self.budget().duplicate_distance
        sought = [(at, one) for at, record in enumerate(records) for one in record.references]
        twins = self._index.twins([reference.sketch for _, reference in sought])
        for (at, reference), places in zip(sought, twins, strict=True):
            if places and not found[at]:
                probe = as_probe(self.encoder, reference.signed())
                (eye, number), distance = self._closest(places, Probe(probe.code), limit)
                if distance < limit:
                    name, stage = self._eyes[eye].name, CascadeStage.CODE
                    found[at] = Match(
                        name, eye, True, stage, distance, limit, probe, reference=number
                    )
        return found

    def learn(self, match: Match | None) -> bytes | None:
        """Gives the eye's new mask, or None if the match is not safe to learn from.

        The nearest reference's weights learn, and a pupil size that the eye is not yet known at
        becomes a reference of its own. The probe must match the enrolment itself beyond doubt, so
        what the door has learnt never helps anyone to teach it more, and an eye cannot drift.
        """
        if not match or not match.accepted or match.stage is not CascadeStage.CODE:
            return None
        if match in self._taught or not (eye := self._eyes.get(match.eye)):
            return None
        record, probe = self._record(eye.id), Probe(match.probe.code)
        found = distances(Stack(np.array([one.signed() for one in record.references])), probe)
        if found[: record.enrolled].min() >= self.budget().lesson_distance:
            return None
        self._taught.add(match)
        _teach_weights(record, int(found.argmin()), probe)
        if self._lacks_pupil_size(record, match.probe.normalised.dilation):
            added = Reference.of(match.probe)
            record.references.append(added)
            record.lessons.append(Lessons())
            self._index.add((eye.id, eye.sizes), added.sketch)
            eye.sizes += 1
        eye.mask = record.pack_mask()
        return eye.mask

    def explain(self, match: Match) -> Explanation:
        record = self._record(match.eye)
        stored, probe = record.references[match.reference].blobs, find_blobs(match.probe.normalised)
        signed = record.signed(match.reference)
        weights = np.abs(signed).reshape(len(signed), -1).T.astype(np.uint8)
        return Explanation(weights, stored, probe, mate_blobs(stored, probe))

    def _decide(self, probe: Template, places: list[_Place], budget: Budget) -> Match | None:
        if not places:
            return None
        accept, reject = budget.band
        (eye, number), distance = self._closest(places, Probe(probe.code), reject)
        stage, accepted, score, needed = CascadeStage.CODE, distance < accept, None, None
        if accept <= distance < reject:
            stored = self._record(eye).references[number].blobs
            score = blob_evidence(stored, find_blobs(probe.normalised))
            needed = budget.blob_threshold(distance)
            stage, accepted = CascadeStage.BLOB, score > needed
        name = self._eyes[eye].name
        return Match(name, eye, accepted, stage, distance, accept, probe, score, needed, number)

    def _closest(self, places: list[_Place], probe: Probe, limit: float) -> tuple[_Place, float]:
        """Learning brings a probe under the limit only if it also resembles the enrolment.

        So even a mask or a reference that a stranger had somehow shaped would not admit them.
        """
        codes = (self._record(eye).signed(number) for eye, number in places)
        best, distance = nearest_code(codes, probe)
        (eye, _), resembling = places[best], same_eye_distance(self.encoder)
        if self._eyes[eye].mask and distance < max(limit, resembling):
            record = self._record(eye)
            enrolment = (one.signed() for one in record.references[: record.enrolled])
            number, unlearnt = nearest_code(enrolment, probe)
            if unlearnt >= resembling:
                return (eye, number), max(distance, unlearnt)
        return places[best], distance

    def _record(self, eye: str) -> UnpackedEye:
        enrolled = self.enrolled(eye)
        return unpack_record(self.encoder, enrolled.template, enrolled.mask)

    def _lacks_pupil_size(self, record: UnpackedEye, dilation: float) -> bool:
        if math.isnan(dilation) or len(record.references) >= _MOST_SIZES:
            return False
        known = any(abs(one.dilation - dilation) < _NEW_SIZE for one in record.references)
        return not known and len(self._index) < _FULL


def _places(eyes: Iterable[Enrolled]) -> list[_Place]:
    return [(eye.id, number) for eye in eyes for number in range(eye.sizes)]


def _teach_weights(record: UnpackedEye, number: int, probe: Probe) -> None:
    reference, lessons = record.references[number], record.lessons[number]
    signed = reference.signed()
    mask = np.abs(record.signed(number)) if lessons.weights else first_mask(np.abs(signed))
    agreement = np.sign(signed) * probe.moved_onto(signed)[::2]
    weights = adapt(mask, agreement, reference.pictures + lessons.count)
    record.lessons[number] = Lessons(lessons.count + 1, pack_weights(weights))
