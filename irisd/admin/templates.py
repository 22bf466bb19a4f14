"""Reading the store's eyes for a command that matches. The process that answers loads no numpy."""

from contextlib import suppress
from itertools import islice

from msgspec import Struct

from irisd.access.people import Side
from irisd.admin.base import Context, Operation
from irisd.matching.packed import BadRecord, Sketches, sketches_of
from irisd.store.records import StoredEye, WholeEye

_PAGE_EYES = 1000  # about 0.6 MB at one pupil size each


class SketchedEye(Struct, frozen=True, array_like=True):
    id: str
    person: str
    side: Side
    serial: int
    sketches: Sketches | None  # None if its template cannot be used as it is
    is_lost: bool  # its template fails to decrypt, so that the door passes it over too

    @classmethod
    def of(cls, eye: StoredEye) -> "SketchedEye":
        sketches = None
        with suppress(BadRecord):
            sketches = sketches_of(eye.template or b"", eye.mask)
        return cls(eye.id, eye.person, eye.side, eye.serial, sketches, not eye.template)


class ReadSketches(Operation[list[SketchedEye]]):
    """One page; ask again after its last serial."""

    after: int = 0

    def run(self, context: Context) -> list[SketchedEye]:
        return list(map(SketchedEye.of, islice(context.store.eyes(after=self.after), _PAGE_EYES)))


class ReadTemplatesOf(Operation[list[StoredEye]]):
    person: str

    def run(self, context: Context) -> list[StoredEye]:
        return list(context.store.eyes([self.person]))


class ReadEyes(Operation[list[WholeEye]]):
    """Leaves out any that have been removed."""

    ids: list[str]

    def run(self, context: Context) -> list[WholeEye]:
        return [whole for whole in map(context.store.whole_eye, self.ids) if whole]
