"""An enrolled eye's references, and the two byte strings in which they are stored.

A reference is the eye's code at one pupil size. The *template* holds those of the enrolment, and
never changes. The *mask* holds all that the door has learnt since: each reference's reliability
weights, and any references that it has added. `packed` has their layout.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
from msgspec import Struct, msgpack

from irisd.matching.alignment import as_stored
from irisd.matching.blobs import FIELDS, Blobs, find_blobs
from irisd.matching.packed import (
    MASK_MARKER,
    TEMPLATE_MARKER,
    Lessons,
    PackedReference,
    Sketches,
    StoredMask,
    StoredTemplate,
    decode,
)
from irisd.matching.packed import BadRecord as BadRecord  # the name that the library documents
from irisd.matching.reliability import pack_weights, unpack_weights
from irisd.matching.shortlist import SKETCH_SHAPE, sketch
from irisd.vision.code import Integers
from irisd.vision.contrast import COLUMNS, ROWS
from irisd.vision.encoders.registry import load_encoder
from irisd.vision.template import Template
from irisd.vision.types import NormalisedIris

_BLOB_TYPE = np.dtype("<f2")


class Reference(PackedReference, frozen=True):
    """An eye at one pupil size. It stays packed, at a sixth of the size, until it is compared."""

    @classmethod
    def of(cls, template: Template, pictures: int = 1) -> Self:
        signed = as_stored(template.code)
        return cls(
            float(template.normalised.dilation),
            pictures,
            signed.shape,
            sketch(signed).tobytes(),
            np.packbits(signed > 0).tobytes(),
            pack_weights(np.abs(signed).view(np.uint8)),
            find_blobs(template.normalised).astype(_BLOB_TYPE).tobytes(),
        )

    @property
    def sketch(self) -> Integers:
        return _as_sketch(self.packed_sketch)

    @property
    def blobs(self) -> Blobs:
        return np.frombuffer(self.packed_blobs, _BLOB_TYPE).reshape(-1, FIELDS).astype(np.float32)

    def signed(self, learnt: bytes | None = None) -> Integers:
        """The weights by (column, ring, plane), negative where the bit is 0."""
        signs = np.unpackbits(np.frombuffer(self.bits, np.uint8)).view(np.int8) * 2 - 1
        return (signs * unpack_weights(learnt or self.weights).view(np.int8)).reshape(self.shape)


_TEMPLATE = msgpack.Decoder(StoredTemplate[Reference])
_MASK = msgpack.Decoder(StoredMask[Reference])


class UnpackedEye(Struct):
    """A template and its mask, unpacked."""

    references: list[Reference]  # the enrolment's, then those that the door has added
    enrolled: int  # how many are the enrolment's
    lessons: list[Lessons]  # for each reference

    def signed(self, number: int) -> Integers:
        """One reference under the weights that it has learnt."""
        return self.references[number].signed(self.lessons[number].weights)

    def pack_mask(self) -> bytes:
        stored = StoredMask(self.references[self.enrolled :], self.lessons)
        return MASK_MARKER + msgpack.encode(stored)


def pack_template(encoder: str, references: Sequence[Reference]) -> bytes:
    stored = StoredTemplate(encoder, load_encoder(encoder).REVISION, list(references))
    return TEMPLATE_MARKER + msgpack.encode(stored)


def unpack_record(encoder: str, template: bytes, mask: bytes | None = None) -> UnpackedEye:
    """Raises BadRecord unless the bytes are whole, and were made by this encoder as it is now."""
    stored = decode(template, TEMPLATE_MARKER, _TEMPLATE, "template")
    _check_encoder(encoder, stored.encoder, stored.revision)
    _, shape = _current(encoder)
    learnt: StoredMask[Reference] = StoredMask([], [Lessons()] * len(stored.references))
    if mask is not None:
        learnt = decode(mask, MASK_MARKER, _MASK, "mask")
    references, size = stored.references + learnt.added, math.prod(shape)
    sizes = (shape, math.prod(SKETCH_SHAPE), size // 8, size // 2, 0)
    for one in references:
        spare = len(one.packed_blobs) % (FIELDS * _BLOB_TYPE.itemsize)
        if (one.shape, len(one.packed_sketch), len(one.bits), len(one.weights), spare) != sizes:
            raise BadRecord("a stored template is damaged")
    if len(learnt.lessons) != len(references) or any(
        one.weights is not None and len(one.weights) != size // 2 for one in learnt.lessons
    ):
        raise BadRecord("a stored mask does not fit its template")
    return UnpackedEye(references, len(stored.references), learnt.lessons)


def unpack_sketches(encoder: str, sketches: Sketches) -> list[Integers]:
    """Raises BadRecord, as `unpack_record` does."""
    _check_encoder(encoder, sketches.encoder, sketches.revision)
    if any(len(one) != math.prod(SKETCH_SHAPE) for one in sketches.packed):
        raise BadRecord("a stored template is damaged")
    return [_as_sketch(one) for one in sketches.packed]


def _as_sketch(packed: bytes) -> Integers:
    return np.frombuffer(packed, np.int8).reshape(SKETCH_SHAPE)


def _check_encoder(wanted: str, encoder: str, revision: int) -> None:
    if (encoder, revision) != (wanted, _current(wanted)[0]):
        raise BadRecord("a stored template was made by another encoder, and must be rebuilt")


@cache
def _current(encoder: str) -> tuple[int, tuple[int, ...]]:
    """The encoder's revision, and the shape of its stored codes."""
    module, blank = load_encoder(encoder), np.zeros((ROWS, COLUMNS), np.uint8)
    return module.REVISION, as_stored(module.encode(NormalisedIris(blank, blank.view(bool)))).shape
