"""The layout of a stored template and mask: a marker, then MessagePack.

It needs no numpy, so the process that serves the store can take out sketches without loading it.
"""

from typing import Annotated, Generic, TypeVar

from msgspec import DecodeError, Meta, Struct, msgpack

from irisd.errors import Fault

TEMPLATE_MARKER, MASK_MARKER = b"IRTP\x02", b"IRMK\x02"  # the last byte is the format's version


class BadRecord(Fault):
    """Stored bytes are damaged, or were made by another encoder."""


class PackedReference(Struct, frozen=True, array_like=True):
    dilation: float  # pupil radius over iris radius; NaN where it is not known
    pictures: Annotated[int, Meta(ge=1)]  # that were fused into it
    shape: tuple[int, int, int]  # columns, rings, planes
    packed_sketch: bytes
    bits: bytes
    weights: bytes  # as they were before any learning
    packed_blobs: bytes


class Lessons(Struct, frozen=True, array_like=True):
    """What one reference has learnt."""

    count: Annotated[int, Meta(ge=0)] = 0
    weights: bytes | None = None


_Reference = TypeVar("_Reference", bound=PackedReference)
_Stored = TypeVar("_Stored")


class StoredTemplate(Struct, Generic[_Reference], array_like=True):
    encoder: str
    revision: int
    references: Annotated[list[_Reference], Meta(min_length=1)]


class StoredMask(Struct, Generic[_Reference], array_like=True):
    added: list[_Reference]
    lessons: list[Lessons]


class Sketches(Struct, frozen=True, array_like=True):
    """All that a shortlist needs of an eye: a sketch for each reference."""

    encoder: str
    revision: int
    packed: list[bytes]


_TEMPLATE = msgpack.Decoder(StoredTemplate[PackedReference])
_MASK = msgpack.Decoder(StoredMask[PackedReference])


def sketches_of(template: bytes, mask: bytes | None) -> Sketches:
    """Raises BadRecord."""
    stored = decode(template, TEMPLATE_MARKER, _TEMPLATE, "template")
    added = [] if mask is None else decode(mask, MASK_MARKER, _MASK, "mask").added
    packed = [one.packed_sketch for one in stored.references + added]
    return Sketches(stored.encoder, stored.revision, packed)


def decode(packed: bytes, marker: bytes, decoder: "msgpack.Decoder[_Stored]", what: str) -> _Stored:
    if not packed.startswith(marker):
        raise BadRecord(f"a stored {what} is damaged, or comes from another release")
    try:
        return decoder.decode(memoryview(packed)[len(marker) :])
    except (DecodeError, UnicodeDecodeError):
        raise BadRecord(f"a stored {what} is damaged") from None
