"""Listing, changing and removing people."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import ClassVar

from msgspec import field, structs

from irisd.access.edits import Rights, differences, edited
from irisd.access.events import EventKind
from irisd.access.people import Hold, Particulars, Person, Side, checked_name, new_id
from irisd.access.pins import PinCheck, check_pin, hash_pin
from irisd.access.rights import has_door, widened
from irisd.access.roles import Role
from irisd.access.schedules import Calendar
from irisd.admin.base import MANAGER, Context, Operation, suggestion
from irisd.errors import BadInput
from irisd.store.records import Eye, Tombstone

_PARTICULARS = len(Particulars.__struct_fields__)


class Member(Particulars, frozen=True):
    """A person as `list` shows them. Its JSON is the public form.

    Here `enabled` is false if either the roster or an administrator has disabled them.
    """

    eyes: list[Side] = field(default_factory=list)
    has_pin: bool = False

    @property
    def is_waiting(self) -> bool:
        """Whether they need to enrol before they can come in."""
        return not (self.eyes or self.card_and_pin)


class BadRight(BadInput):
    """A value that a person's field cannot take."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class ListPeople(Operation[list[Member]]):
    role: ClassVar[Role] = Role.VIEWER

    def run(self, context: Context) -> list[Member]:
        sides, held = context.store.sides(), context.held_bans
        return [
            with_eyes(context, each) if each.id in held else as_member(each, sides.get(each.id, []))
            for each in held.applied_to_all(context.store.people())
        ]


class ListWaiting(Operation[list[str]]):
    """The ids of those with no eye, less those whose eyes a site keeps from this door."""

    role: ClassVar[Role] = Role.VIEWER

    def run(self, context: Context) -> list[str]:
        store = context.store
        calendar, enrolled = store.calendar(), store.eye_counts()
        door = None if store.get(MANAGER) else calendar.door
        return [
            person.id
            for person in context.held_bans.applied_to_all(store.people())
            if person.id not in enrolled and (door is None or has_door(person, calendar, door))
        ]


class FindPerson(Operation[Member]):
    """Here and in every other operation, `name` may also be an id or a member id."""

    role: ClassVar[Role] = Role.VIEWER
    name: str

    def run(self, context: Context) -> Member:
        return with_eyes(context, context.find(self.name))


class AddPerson(Operation[Member]):
    name: str
    rights: Rights = Rights()

    def run(self, context: Context) -> Member:
        blank = Person(new_id(), checked_name(self.name))
        person = _with_checked_rights(context, blank, self.rights)
        _check_name(context, person)
        return _apply(context, None, person)


class SetRights(Operation[Member]):
    name: str
    rights: Rights

    def run(self, context: Context) -> Member:
        before = context.find(self.name)
        return _apply(context, before, _with_checked_rights(context, before, self.rights))


class WouldNarrow(Operation[bool]):
    """Whether `SetRights` would take any right away."""

    name: str
    rights: Rights

    def run(self, context: Context) -> bool:
        before = context.find(self.name)
        after = _with_checked_rights(context, before, self.rights)
        return bool(widened(after, before, context.store.calendar()))


class Disable(Operation[Member]):
    """Puts a hold on someone, which only `Enable` lifts."""

    name: str
    reason: str | None = None

    def run(self, context: Context) -> Member:
        before = context.find(self.name)
        earlier = before.hold.reason if before.hold else None
        reason = checked_name(self.reason, "reason") if self.reason else earlier
        after = edited(before, context.author, enabled=False, hold=Hold(reason, context.actor))
        return _apply(context, before, after)


class Enable(Operation[Member]):
    name: str

    def run(self, context: Context) -> Member:
        context.require_manager()
        before = context.find(self.name)
        return _apply(context, before, edited(before, context.author, hold=None, enabled=True))


class Rename(Operation[Member]):
    name: str
    new_name: str

    def run(self, context: Context) -> Member:
        context.require_manager()
        before = context.find(self.name)
        after = edited(before, context.author, name=checked_name(self.new_name))
        _check_name(context, after)
        return _apply(context, before, after)


class SetPin(Operation[Member]):
    """Sets someone's PIN or their duress PIN. With no digits it clears it."""

    name: str
    digits: str | None
    duress: bool = False

    def run(self, context: Context) -> Member:
        before = context.find(self.name)
        hashed = None if self.digits is None else hash_pin(self.digits)
        if self.digits is not None:
            if self.duress and before.pin is None:
                raise BadInput(f"{before.name} has no PIN yet: set that first")
            other = PinCheck.RIGHT if self.duress else PinCheck.DURESS
            if check_pin(before, self.digits) is other:
                raise BadInput("a duress PIN and the ordinary PIN must differ")
        values = {"duress_pin" if self.duress else "pin": hashed}
        if hashed is None:  # or an old duress PIN would work again with the next PIN
            values["duress_pin"] = None
        return _apply(context, before, edited(before, context.author, **values))


class Remove(Operation[None]):
    name: str

    def run(self, context: Context) -> None:
        person = context.find(self.name)
        with context.banning(Tombstone(person.id)), context.store.transaction():
            context.remove(person.id)
            context.log(EventKind.REMOVED, person)


def as_member(person: Person, eyes: list[Side]) -> Member:
    particulars = structs.astuple(person)[:_PARTICULARS]
    member = Member(*particulars, eyes, person.pin is not None)  # type: ignore[call-arg]
    return member if person.hold is None else structs.replace(member, enabled=False)


def with_eyes(context: Context, person: Person) -> Member:
    return as_member(person, sorted(eye.side for eye in eyes_in_force(context, person)))


def eyes_in_force(context: Context, person: Person) -> list[Eye]:
    """Those that are stored, less any that a held `unenroll` has yet to delete."""
    eyes = context.store.enrollments(person.id)
    if person.id in context.held_bans:
        return [eye for eye in eyes if not is_retired(eye, person)]
    return eyes


def checked_rights(person: Person, rights: Rights, calendar: Calendar) -> dict[str, object]:
    """The given values, with schedules and groups spelt as the calendar has them."""
    values = rights.given()
    # A merge can leave a schedule unknown or the dates crossed. That must not stop a disable or
    # an import, so only what changes is checked.
    if values.get("schedule") not in (None, person.schedule):
        values["schedule"] = schedule_named(calendar, values["schedule"])
    if values.get("groups", person.groups) != person.groups:
        values["groups"] = tuple(sorted({_group(calendar, name) for name in values["groups"]}))
    if values.get("member_id") is not None:
        values["member_id"] = checked_name(values["member_id"], "member id")
    if values.get("valid_until_time") and not values.get("valid_until"):
        raise BadRight("valid_until", "a time of day needs the last day too")
    if "valid_until" in values:
        values.setdefault("valid_until_time", None)
    first = values.get("valid_from", person.valid_from)
    last = values.get("valid_until", person.valid_until)
    if first and last and last < first and (first, last) != (person.valid_from, person.valid_until):
        raise BadRight("valid_until", f"the last day, {last}, is before the first, {first}")
    return values


def schedule_named(calendar: Calendar, typed: str) -> str:
    name = calendar.spelling(typed)
    if name is None:
        hint = suggestion(typed, list(calendar.schedules)) or ": make it with `irisd schedule set`"
        raise BadRight("schedule", f"there is no schedule called '{typed}'{hint}")
    return name


def group_named(calendar: Calendar, typed: str) -> str:
    name = calendar.group_spelling(typed)
    if name is None:
        hint = suggestion(typed, list(calendar.groups)) or ": make it with `irisd group set`"
        raise BadRight("groups", f"there is no group called '{typed}'{hint}")
    return name


def check_card(person: Person, holders: Iterable[Person]) -> None:
    """A panel knows people only by their cards, so two who shared one would share their rights."""
    for holder in holders:
        if holder.id != person.id:
            raise BadRight("card", f"card {person.card} also belongs to {holder.name}")


def card_holders(people: list[Person]) -> dict[int, list[Person]]:
    holders: dict[int, list[Person]] = {}
    for person in people:
        if person.card is not None:
            holders.setdefault(person.card, []).append(person)
    return holders


def is_retired(eye: Eye, person: Person) -> bool:
    """Whether the person's record says that an eye was replaced or deleted."""
    return person.withdrew_consent or not set(retirement_marks(eye)).isdisjoint(person.retired_eyes)


def retirement_marks(eye: Eye) -> list[str]:
    """What `retired_eyes` takes in when an eye goes.

    Format 1 kept no ids of replaced eyes, so the side's name stands for all of that time.
    """
    return [eye.id, eye.side] if eye.version else [eye.id]


def save_change(
    context: Context, before: Person | None, after: Person, where: str | None = None
) -> None:
    """Saves a person, deletes the eyes that they have retired, and logs what is different."""
    if after.id in context.held_bans:  # they are saved with this change, and count as part of it
        before = context.store.person(after.id)
    if before == after:
        return
    with context.store.transaction():
        context.save(after)
        _log_change(context, before, after, where)
        if before and (after.withdrew_consent or before.retired_eyes != after.retired_eyes):
            for eye in context.store.enrollments(after.id):
                if is_retired(eye, after):
                    context.store.remove_eye(eye.id)
                    context.log(EventKind.UNENROLLED, after, eye=eye.side, detail=where)


def _log_change(context: Context, before: Person | None, after: Person, where: str | None) -> None:
    details = differences(before, after)
    kind = EventKind.CHANGED if before else EventKind.ADDED
    only_standing = all(detail.startswith(("enabled:", "hold:")) for detail in details)
    if before and before.active != after.active and only_standing:
        kind = EventKind.ENABLED if after.active else EventKind.DISABLED
        details = [after.hold.reason] if after.hold and after.hold.reason else []
    if details or kind is not EventKind.CHANGED:
        context.log(kind, after, detail="; ".join(filter(None, [*details, where])) or None)


def _apply(context: Context, before: Person | None, after: Person) -> Member:
    """Carries out an order given at this door."""
    relabelled = before and before.member_id != after.member_id
    calendar = context.store.calendar()
    gives = relabelled or widened(before, after, calendar)
    if gives:
        context.require_manager()
    stored = context.store.person(after.id)  # so a ban that is given again is still said to hold
    only_takes = stored and not gives and widened(after, stored, calendar)
    with context.banning(after) if only_takes else nullcontext():
        save_change(context, before, after)
    return with_eyes(context, after)


def _with_checked_rights(context: Context, person: Person, rights: Rights) -> Person:
    store = context.store
    after = edited(person, context.author, **checked_rights(person, rights, store.calendar()))
    if after.card not in (None, person.card):
        check_card(after, store.people_with_card(after.card or 0))
    if after.member_id not in (None, person.member_id):
        for holder in store.people_with_member_id(after.member_id or ""):
            raise BadInput(f"the member id {after.member_id} belongs to {holder.name}")
    return after


def _group(calendar: Calendar, typed: str) -> str:
    """At a lone door groups are only labels, so they need not exist."""
    if calendar.door is None:
        return calendar.group_spelling(typed) or checked_name(typed, "group's name")
    return group_named(calendar, typed)


def _check_name(context: Context, person: Person) -> None:
    for holder in context.store.people_named(person.name):
        if holder.id != person.id and holder.may_be(person):
            raise BadInput(
                f"someone is already called '{holder.name}'; namesakes need a member id each"
            )
