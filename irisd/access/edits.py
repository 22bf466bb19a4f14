"""Changing a person, and merging the changes of two doors, field by field."""

from collections.abc import Callable, Iterable
from datetime import date, time
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from msgspec import UNSET, Struct, UnsetType, defstruct, structs

from irisd.access.people import Hold, Particulars, Person, Shared
from irisd.access.versions import Author, Register, joined, overwritten, rival_values
from irisd.errors import BadInput

_ANNOTATIONS = Particulars.__annotations__ | Person.__annotations__


class PersonField(NamedTuple):
    """One shared field of a person. With another that goes along with it, its value is a pair."""

    name: str
    shared: Shared
    of_type: Any
    read: Callable[[Particulars], Any]

    def read_from(self, values: dict[str, Any]) -> Any:
        value, other = values[self.name], self.shared.along_with
        return (value, values.get(other)) if other else value

    def attributes(self, value: Any) -> dict[str, Any]:
        other = self.shared.along_with
        return {self.name: value[0], other: value[1]} if other else {self.name: value}


def _declared_fields() -> dict[str, PersonField]:
    fields = {}
    for name, annotation in _ANNOTATIONS.items():
        if marks := getattr(annotation, "__metadata__", ()):
            of_type, read = get_args(annotation)[0], attrgetter(name)
            if other := marks[0].along_with:
                of_type = tuple[of_type, _ANNOTATIONS[other]]  # type: ignore[valid-type]
                read = attrgetter(name, other)
            fields[name] = PersonField(name, marks[0], of_type, read)
    return fields


FIELDS = _declared_fields()
COLUMNS = tuple(name for name, field in FIELDS.items() if field.shared.column)


class _Changes(Struct, frozen=True, forbid_unknown_fields=True):
    def given(self) -> dict[str, Any]:
        return {field: value for field, value in structs.asdict(self).items() if value is not UNSET}


if TYPE_CHECKING:

    class Rights(_Changes, frozen=True):
        """New values for a person's particulars. UNSET leaves one alone, and None clears it."""

        def __init__(self, **values: Any) -> None: ...

        def __getattr__(self, name: str) -> Any: ...

else:
    Rights = defstruct(
        "Rights",
        [
            (name, annotation | UnsetType, UNSET)
            for name, annotation in Particulars.__annotations__.items()
            if name not in ("id", "name", "hold")  # each of the last two has its own operation
        ],
        bases=(_Changes,),
        module=__name__,
        frozen=True,
    )


def edited(person: Person, author: Author, **values: Any) -> Person:
    """Records an order. It overrides all that this door has seen, even if no value changes."""
    history = dict(person.history)
    for name in values.keys() & FIELDS.keys():
        history[name] = overwritten(history.get(name, ()), author)
        if other := FIELDS[name].shared.along_with:
            values.setdefault(other, None)
    return structs.replace(person, history=history, **values)


def merged(ours: Person, theirs: Person) -> Person:
    """For each field, the edit that saw the other, or else the stricter of the two."""
    if ours == theirs:
        return ours
    values: dict[str, Any] = {}
    history = {}
    for name, field in FIELDS.items():
        sides = (Register(field.read(side), side.history.get(name, ())) for side in (ours, theirs))
        value, edits = joined(next(sides), next(sides), field.of_type, field.shared.strictest)
        values |= field.attributes(value)
        if edits:
            history[name] = edits
    return retiring(structs.replace(ours, history=history, **values), theirs.retired_eyes)


def check_history(person: Person) -> None:
    """Raises BadInput unless a record from elsewhere has a history that this door can use."""
    for name, edits in person.history.items():
        if name not in FIELDS:
            raise BadInput(f"a record has the field '{name}', from a newer irisd: upgrade this one")
        rival_values(edits, FIELDS[name].of_type)


def retiring(person: Person, eye_ids: Iterable[str]) -> Person:
    return structs.replace(person, retired_eyes=tuple(sorted({*person.retired_eyes, *eye_ids})))


def differences(before: Person | None, after: Person) -> list[str]:
    """Such as 'card: none -> 4660', or for someone new 'card: 4660', for each that differs."""
    found = []
    blank = before or Person(after.id, after.name)
    for name, shared, _, read in FIELDS.values():
        old, new = read(blank), read(after)
        if name == "schedule" and (old or new or name in blank.history or name in after.history):
            old, new = blank.schedules, after.schedules
        if old == new or name == "consent":  # enrolment has an event of its own
            continue
        if shared.secret:
            # One word for both PINs, so that the log does not tell who has a duress PIN.
            found.append("pin: changed")
        else:
            found.append(f"{name}: {f'{plain(old)} -> ' if before else ''}{plain(new)}")
    return list(dict.fromkeys(found))


def plain(value: object) -> str:
    """A field's value as people read and write it."""
    match value:
        case None | bool():
            return str(value).lower()
        case Hold(reason=reason):
            return f"held ({reason})" if reason else "held"
        case (date() | None as day, time() | None as end):
            return f"{day} {end:%H:%M}" if day and end else plain(day)
        case tuple():
            return ",".join(value) or "none"
        case list():
            return " and ".join(value) or "none"
    return str(value)
