"""Enrolment's rules, and deleting or moving eyes. The pictures stay in the client's process."""

import re
from typing import ClassVar

from msgspec import Struct, structs

from irisd.access.edits import differences, edited, retiring
from irisd.access.events import EventKind
from irisd.access.people import (
    SIDES,
    Consent,
    Person,
    Side,
    checked_name,
    name_key,
    name_words,
    new_id,
)
from irisd.access.roles import Role
from irisd.admin.base import Context, Operation, ambiguous, suggestion
from irisd.admin.people import Member, retirement_marks, save_change, with_eyes
from irisd.admin.roster import ROSTER
from irisd.admin.transfer import Caller
from irisd.errors import BadInput, Refused
from irisd.matching.packed import BadRecord
from irisd.store.records import Eye, WholeEye

_SLIP_LIKENESS = 0.85  # difflib's ratio: one or two wrong letters in a full name
_LABEL = re.compile(r"\d+|\b\w$")  # a number, or a last lone letter


class Candidate(Struct, frozen=True):
    """What is already known of someone who is about to enrol."""

    name: str
    person: str | None  # their id, if they are listed
    eyes: list[Side]
    consented: bool
    similar: str = ""  # for a new name: a suggestion of listed people who may be meant

    @property
    def free_side(self) -> Side | None:
        return next((side for side in SIDES if side not in self.eyes), None)


class Twin(Struct, frozen=True):
    """An enrolled eye that a new one matches."""

    eye: str
    side: Side
    person: str
    name: str


class TwinSearch(Struct, frozen=True):
    twin: Twin | None
    checked_up_to: int  # the serial of the last eye that was searched


class LookUpCandidate(Operation[Candidate]):
    """Refuses a name that is not listed, if it may be a slip for one that is.

    A slip would make a second person, free of the dates, hours and bans of the one meant.
    """

    role: ClassVar[Role] = Role.ENROLLER
    name: str

    def run(self, context: Context) -> Candidate:
        context.require_manager()
        store, name = context.store, checked_name(self.name)
        people = context.people_called(name)
        if len(people) > 1:
            raise ambiguous(name, people)
        if people:
            member = with_eyes(context, people[0])
            if member.eyes and Role.ADMIN not in context.roles:
                raise Refused(f"{member.name} has an eye already: only an admin may add another")
            return Candidate(member.name, member.id, member.eyes, people[0].consent is not None)
        # Who may be meant: those yet to enrol, and those whose ban a second record would escape.
        meant = [person.name for person in store.people_disabled_or_unenrolled()]
        alike = store.people_with_word(max(name_words(name), key=len))
        slip = _slip_for(name, meant, [person.name for person in alike])
        similar = slip or suggestion(name, meant)
        if (
            Role.ADMIN not in context.roles
            or store.get(ROSTER).imported
            or slip
            or store.is_removed(name)
            or store.has_member_ids()
        ):
            raise BadInput(
                f"nobody is called '{name}'{similar or '.'} Someone new must be listed first, "
                "by the roster or with `irisd add`"
            )
        return Candidate(name, None, [], consented=False, similar=similar)


class NameOf(Operation[str | None]):
    role: ClassVar[Role] = Role.VIEWER
    person: str

    def run(self, context: Context) -> str | None:
        person = context.store.person(self.person)
        return person.name if person else None


class FindTwin(Operation[TwinSearch]):
    """Searches here, so that an account which may only enrol is handed nobody's template."""

    role: ClassVar[Role] = Role.ENROLLER
    textures: bytes
    encoder: str

    def run(self, context: Context) -> TwinSearch:
        from irisd.recognition.enrollment import rebuild

        try:
            template = rebuild(self.textures, self.encoder)
        except (BadRecord, ValueError) as error:
            raise BadInput(f"malformed request: {error}") from error
        return _search_for_twin(context, template, self.encoder)


class DescribeTwin(Operation[Twin | None]):
    eye: str

    def run(self, context: Context) -> Twin | None:
        eye = context.store.eye(self.eye)
        owner = context.store.person(eye.person) if eye else None
        return Twin(eye.id, eye.side, owner.id, owner.name) if eye and owner else None


class Enroll(Operation[bool]):
    """Saves an eye, with the person if they are new. Sending it attests to their consent.

    Gives False, and saves nothing, if an eye has come in since the search for twins.
    """

    role: ClassVar[Role] = Role.ENROLLER
    candidate: Candidate
    side: Side
    template: bytes
    textures: bytes
    frames: int
    checked_up_to: int  # a serial
    renews: str | None = None  # the one eye that it replaces; otherwise all on that side
    encoder: str | None = None

    def run(self, context: Context) -> bool:
        store, candidate = context.store, self.candidate
        if store.last_serial() > self.checked_up_to:
            return False
        gone = candidate.person and not store.person(candidate.person)
        current = (
            None if gone else context.call(LookUpCandidate(candidate.person or candidate.name))
        )
        if not current or (current.person, current.eyes) != (candidate.person, candidate.eyes):
            raise BadInput(
                f"{candidate.name} was changed meanwhile; nothing was saved: enrol them again"
            )
        template = self.template if Role.ADMIN in context.roles else self._checked_template(context)
        person = store.person(current.person or "") or Person(new_id(), current.name)
        if person.consent is None:
            person = edited(person, context.author, consent=Consent(context.now, context.actor))
        replaced = [
            eye
            for eye in store.enrollments(person.id)
            if eye.side == self.side and self.renews in (None, eye.id)
        ]
        eye = Eye(new_id(), person.id, self.side, 0, context.now, self.frames)
        with store.transaction():
            context.save(_without(person, replaced))
            for old in replaced:
                store.remove_eye(old.id)
            store.add_eye(WholeEye(eye, template, self.textures))
            context.log(EventKind.ENROLLED, person, eye=self.side)
        return True

    def _checked_template(self, context: Context) -> bytes:
        """An enroller's word is not taken for it that the eye is nobody else's."""
        from irisd.recognition.enrollment import rebuild

        if twin := context.call(FindTwin(self.textures, self.encoder or "")).twin:
            raise _taken(twin.side, twin.name)
        return rebuild(self.textures, self.encoder or "")


class Unenroll(Operation[Member]):
    """Deletes someone's eyes, and leaves them listed.

    With no side it also withdraws their consent, which reaches eyes that this door has not seen.
    """

    name: str
    side: Side | None = None

    def run(self, context: Context) -> Member:
        before = context.find(self.name)
        eyes = [e for e in context.store.enrollments(before.id) if self.side in (None, e.side)]
        if self.side and not eyes:
            raise BadInput(f"{before.name} has no {self.side} eye enrolled")
        after = _without(before, eyes)
        if self.side is None:
            after = edited(after, context.author, consent=None)
        with context.banning(after), context.store.transaction():
            save_change(context, before, after)
            if not eyes:
                context.log(EventKind.UNENROLLED, after)
        return with_eyes(context, after)


class FindRecipient(Operation[Member | None]):
    """The listed person without eyes to whom `MoveEyes` could pass someone's, if there is one."""

    name: str
    to: str

    def run(self, context: Context) -> Member | None:
        source = with_eyes(context, context.find(self.name))
        others = [person for person in context.people_called(self.to) if person.id != source.id]
        if len(others) > 1:
            raise ambiguous(self.to, others)
        target = with_eyes(context, others[0]) if others else None
        return target if source.eyes and target and not target.eyes else None


class MoveEyes(Operation[Member]):
    """Mends an enrolment under the wrong name: the eyes pass to a listed person who has none.

    The first record is removed, unless it has rights or a member id of its own.
    """

    name: str
    to: str

    def run(self, context: Context) -> Member:
        context.require_manager()
        store, source, target = context.store, context.find(self.name), context.find(self.to)
        if store.enrollments(target.id):
            raise BadInput(f"{target.name} has an eye already")
        if source.hold:
            raise BadInput(f"{source.name} has been disabled, and their eyes stay with that order")
        eyes = store.enrollments(source.id)
        with store.transaction():
            target = edited(target, context.author, consent=target.consent or source.consent)
            context.save(target)
            for whole in filter(None, [store.whole_eye(eye.id) for eye in eyes]):
                moved = structs.replace(whole.eye, id=new_id(), person=target.id, version=0)
                store.add_eye(structs.replace(whole, eye=moved))
                detail = "moved from another name"
                context.log(EventKind.ENROLLED, target, eye=moved.side, detail=detail)
            if differences(None, source):
                emptied = edited(_without(source, eyes), context.author, consent=None)
                save_change(context, source, emptied)
            else:
                context.remove(source.id)
                context.log(EventKind.REMOVED, source, detail="their eyes moved to another name")
        return with_eyes(context, target)


def save_enrollment(
    door: Caller,
    candidate: Candidate,
    enrollment: tuple[bytes, bytes],
    frames: int,
    encoder: str,
    asked: Side | None = None,
    *,
    replace: bool = False,
) -> Side:
    """Saves a template and its textures, unless the eye is someone else's. Gives the side."""
    template, textures = enrollment
    while True:  # again only if someone else enrols meanwhile
        try:  # here if this account may, since the door would first have to load the matcher
            search = _search_for_twin(door, template, encoder)
        except Refused:
            search = door.call(FindTwin(textures, encoder))
        twin = search.twin
        if twin and twin.person != candidate.person:
            raise _taken(twin.side, twin.name)
        side = _choose_side(candidate, asked, twin.side if twin else None, replace)
        renews = twin.eye if twin and not replace else None
        serial = search.checked_up_to
        if door.call(Enroll(candidate, side, template, textures, frames, serial, renews, encoder)):
            return side


def _search_for_twin(door: Caller, template: bytes, encoder: str) -> TwinSearch:
    from irisd.admin.gallery import StoredGallery
    from irisd.matching.gallery import Gallery
    from irisd.recognition.enrollment import find_duplicate

    known = StoredGallery(Gallery(encoder=encoder), door)
    known.catch_up()
    match = find_duplicate(known.gallery, template)
    return TwinSearch(door.call(DescribeTwin(match.eye)) if match else None, known.last_serial)


def _slip_for(typed: str, meant: list[str], listed: list[str]) -> str:
    """Suggests a listed name that has the same words, or one of `meant` that is spelt alike."""
    words = sorted(name_words(typed))
    for name in listed:
        if sorted(name_words(name)) == words:
            return f"; did you mean {name!r}?"
    # Guest 1 and Guest 2 are alike, but not by a slip.
    label = _LABEL.findall(name_key(typed))
    unlabelled = [n for n in meant if not label or _LABEL.findall(name_key(n)) in ([], label)]
    return suggestion(typed, unlabelled, _SLIP_LIKENESS)


def _choose_side(
    candidate: Candidate, asked: Side | None, matched: Side | None, replace: bool
) -> Side:
    """`matched` is the person's own eye that the new one matches, if either does."""
    if matched:
        if asked and asked != matched:
            raise _taken(matched, candidate.name)
        return matched
    side = asked or candidate.free_side
    if side is None or (side in candidate.eyes and not replace):
        raise Refused(
            f"this is not the {f'{side} eye' if side else 'left or right eye'} that "
            f"{candidate.name} enrolled: to replace that, use --replace --eye {side or 'SIDE'}"
        )
    return side


def _taken(side: Side, name: str) -> Refused:
    return Refused(f"this eye is already enrolled, as the {side} eye of {name}")


def _without(person: Person, eyes: list[Eye]) -> Person:
    return retiring(person, (mark for eye in eyes for mark in retirement_marks(eye)))
