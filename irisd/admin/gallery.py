"""A gallery of the store's eyes, for commands that match. It loads numpy, so import it late."""

import math
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace

from irisd.access.decision import Owner
from irisd.access.people import Side
from irisd.admin.base import Context, Operation
from irisd.admin.transfer import Caller
from irisd.errors import Fault
from irisd.matching.gallery import Gallery, Match
from irisd.matching.record import BadRecord
from irisd.recognition.enrollment import find_duplicate, is_current, rebuild
from irisd.store.records import StoredEye, WholeEye

_REBUILT_AT_ONCE = 20  # the textures of this many eyes always fit in one reply
_SEARCHED_AT_ONCE = 2000  # eyes, whose sketches take about 5 MB


class ReadTemplates(Operation[list[StoredEye]]):
    """One page; ask again after its last serial."""

    after: int = 0

    def run(self, context: Context) -> list[StoredEye]:
        return context.store.eyes_after(self.after)


class ReadTemplatesOf(Operation[list[StoredEye]]):
    person: str

    def run(self, context: Context) -> list[StoredEye]:
        return list(context.store.eyes([self.person]))


class ReadEyes(Operation[list[WholeEye]]):
    """Leaves out any that have been removed."""

    ids: list[str]

    def run(self, context: Context) -> list[WholeEye]:
        return [whole for whole in map(context.store.whole_eye, self.ids) if whole]


class StoredGallery:
    """Fills an empty gallery from the store. It knows people by id, as the door's does.

    The running door already holds every template, so this keeps only their sketches, and reads
    again the few that a search shortlists.
    """

    def __init__(self, gallery: Gallery, door: Caller, after: int = 0) -> None:
        self.gallery = gallery
        self.last_serial = after
        self.damaged = 0  # eyes that were passed over
        self._door = door
        self._owners: dict[str, Owner] = {}  # by the id of the eye

    def catch_up(self, leave_out: Container[str] = (), enough: float = math.inf) -> None:
        """Loads the eyes that have come in since the last call, but for some people's."""
        while len(self.gallery) < enough and (
            page := self._door.call(ReadTemplates(self.last_serial))
        ):
            self.last_serial = page[-1].serial
            self._load([eye for eye in page if eye.person not in leave_out])

    def load_person(self, person_id: str) -> None:
        """All that a verification needs."""
        self._load(self._door.call(ReadTemplatesOf(person_id)))

    def load_whole(self, eyes: Iterable[WholeEye]) -> None:
        """Takes eyes from anywhere, whichever encoder made their templates."""
        for whole in eyes:
            if template := self._current(whole):
                self.gallery.add(whole.eye.id, whole.eye.person, template)

    def side(self, match: Match) -> Side:
        return self._owners[match.eye].side

    def twins_of(self, eyes: list[WholeEye]) -> dict[str, str]:
        """For each that matches an eye here, its id and that eye's. Any encoder's will do."""
        if not len(self.gallery):
            return {}
        templates = {whole.eye.id: current for whole in eyes if (current := self._current(whole))}
        matches = zip(templates, self.gallery.duplicates([*templates.values()]), strict=True)
        return {eye_id: match.eye for eye_id, match in matches if match}

    def _load(self, eyes: list[StoredEye]) -> None:
        self._owners |= {eye.id: Owner(eye.person, eye.side) for eye in eyes}
        self._rebuild([eye.id for eye in eyes if eye.template and not self._add(eye)])
        self.damaged += sum(eye.id not in self.gallery for eye in eyes)

    def _add(self, eye: StoredEye) -> bool:
        with suppress(BadRecord):
            self.gallery.add(eye.id, eye.person, eye.template or b"", eye.mask)
            self.gallery.keep_only_sketches(eye.id, self._reread)
        return eye.id in self.gallery

    def _reread(self, eye_id: str) -> tuple[bytes, bytes | None]:
        for eye in self._door.call(ReadTemplatesOf(self._owners[eye_id].person)):
            if eye.id == eye_id and eye.template:
                return eye.template, eye.mask
        raise Fault("an eye was removed during the search, and nothing was changed: try again")

    def _rebuild(self, eye_ids: list[str]) -> None:
        """The encoder has changed, and the daemon has not yet saved the new templates."""
        for start in range(0, len(eye_ids), _REBUILT_AT_ONCE):
            self.load_whole(self._door.call(ReadEyes(eye_ids[start : start + _REBUILT_AT_ONCE])))

    def _current(self, whole: WholeEye) -> bytes | None:
        if whole.template and is_current(whole.template, self.gallery.encoder):
            return whole.template
        with suppress(BadRecord):
            return rebuild(whole.textures, self.gallery.encoder) if whole.textures else None
        return None


def search_for_duplicate(door: Caller, encoder: str, template: bytes) -> tuple[Match | None, int]:
    """The enrolled eye that a template shows, if any, and the serial of the last eye searched.

    It loads a part of the store at a time, since the running door already holds a whole gallery.
    """
    matches, references, serial = [], 0, 0
    while True:
        part = StoredGallery(Gallery(encoder=encoder), door, serial)
        part.catch_up(enough=_SEARCHED_AT_ONCE)
        serial, budget = part.last_serial, part.gallery.budget()
        if not len(part.gallery):
            break
        references += budget.references
        if match := find_duplicate(part.gallery, template):
            matches.append(match)
    limit = replace(budget, references=max(references, 1)).duplicate_distance
    close = (match for match in matches if match.distance < limit)
    return min(close, key=lambda match: match.distance, default=None), serial
