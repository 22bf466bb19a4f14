"""A gallery of the store's eyes, for commands that match. It loads numpy, so import it late."""

from collections.abc import Container, Iterable
from contextlib import suppress

from irisd.access.decision import Owner
from irisd.access.people import Side
from irisd.admin.templates import ReadEyes, ReadSketches, ReadTemplatesOf, SketchedEye
from irisd.admin.transfer import Caller
from irisd.errors import Fault
from irisd.matching.gallery import Gallery, Match
from irisd.matching.packed import BadRecord
from irisd.recognition.enrollment import is_current, rebuild
from irisd.store.records import WholeEye

_REBUILT_AT_ONCE = 20  # the textures of this many eyes always fit in one reply


class StoredGallery:
    """Fills an empty gallery from the store. It knows people by id, as the door's does.

    The running door already holds every template, so this keeps only their sketches, and reads
    again the few that a search shortlists.
    """

    def __init__(self, gallery: Gallery, door: Caller) -> None:
        self.gallery = gallery
        self.last_serial = 0
        self.damaged = 0  # eyes that were passed over
        self._door = door
        self._owners: dict[str, Owner] = {}  # by the id of the eye

    def catch_up(self, leave_out: Container[str] = ()) -> None:
        """Loads the eyes that have come in since the last call, but for some people's."""
        while page := self._door.call(ReadSketches(self.last_serial)):
            self.last_serial = page[-1].serial
            self._load([eye for eye in page if eye.person not in leave_out])

    def load_person(self, person_id: str) -> None:
        """All that a verification needs."""
        self._load(list(map(SketchedEye.of, self._door.call(ReadTemplatesOf(person_id)))))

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

    def _load(self, eyes: list[SketchedEye]) -> None:
        self._owners |= {eye.id: Owner(eye.person, eye.side) for eye in eyes}
        self._rebuild([eye.id for eye in eyes if not (eye.is_lost or self._add(eye))])
        self.damaged += sum(eye.id not in self.gallery for eye in eyes)

    def _add(self, eye: SketchedEye) -> bool:
        if eye.sketches:
            with suppress(BadRecord):
                self.gallery.add_sketches(eye.id, eye.person, eye.sketches, self._reread)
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
