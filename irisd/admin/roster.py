"""Bringing people into step with a roster: all of it, or none."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, DecodeError, Raw, Struct, UnsetType, json, msgpack, structs

from irisd.access.edits import FIELDS, Rights, differences, edited, plain
from irisd.access.people import Hold, Person, checked_name, name_key, name_words, new_id
from irisd.access.rights import has_expired, widened
from irisd.access.schedules import Calendar
from irisd.admin.base import Context, Operation, some_of
from irisd.admin.merge import has_exchanged
from irisd.admin.people import BadRight, check_card, checked_rights, save_change
from irisd.errors import BadInput
from irisd.store.reader import StoreReader
from irisd.store.records import Setting

# An ordinary night changes a few people. More than this many, and more than this share of
# everyone, looks like a broken export.
FEW_PEOPLE = 5
FEW_SHARE = 0.05
MAX_REMEMBERED_COLUMNS = 2000

# A row of totals, a header repeated, a formula's error such as #REF!, or a rule of dashes.
_NOT_A_PERSON = re.compile(r"(grand |sub)?totals?:?|name|#\S+[!?]|#n/a|[-=_*.` ]+")
_BLANK_PERSON = Person("", "")
_PAGE_PEOPLE = 1000
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_EVENTS_ANNOUNCED = 5000  # to `log --follow`, which bounds their memory; all are in the log
_WIDENS, _CUTS, _RENAMES = "widens the rights of", "cuts the rights of", "renames"
_RELISTS = "lists again, under new member ids,"
_NAME_COLUMNS = ("name", "first_name", "last_name")


class Meaning(Struct, frozen=True):
    """What a column of a roster holds."""

    field: str | None  # None if it is to be ignored
    yes: tuple[str, ...] | None = None  # for `enabled`: the values that let someone in


class RosterSettings(Struct, frozen=True):
    imported: bool = False  # whether this door is run from a roster
    mapping: dict[str, Meaning] = {}  # by column


ROSTER = Setting("roster", RosterSettings, RosterSettings())


class Row(Struct, frozen=True, array_like=True):
    number: int  # as a spreadsheet counts them
    name: str | None  # None if the roster has only member ids
    rights: Rights


class Gaps(Struct, frozen=True):
    """What a file may have lost, as only its reader can see."""

    # If the file does not end in a line break, the field and text of its very last cell.
    last_cell: tuple[str, str] | None = None
    empty: dict[str, str] = {}  # the field of each column that has no value at all, by its title
    absent: list[str] = []  # columns mapped to `enabled` that it lacks, if it has another such


class RosterChange(Struct, frozen=True):
    name: str
    action: Literal["add", "change"]
    changes: list[str]


class Imported(Struct):
    zipped_changes: bytes = b""  # JSON lines, since they can be twice the roster's size
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    unlisted: list[str] = []  # whom the file leaves out, and who may still enter
    held: list[str] = []  # whom the file enables, but an administrator has disabled
    passed_on: list[str] = []  # who are now held, as their member id may be someone else's
    dormant: list[str] = []  # who are disabled and listed, if that is all that the file says
    doubts: list[str] = []  # why the import needs confirming
    applied: bool = False
    narrows: bool = False  # whether it takes any right away

    def changes(self) -> Iterator[RosterChange]:
        return map(json.Decoder(RosterChange).decode, gzip.open(io.BytesIO(self.zipped_changes)))


def packed(record: Row | Person) -> Raw:
    """As an import holds its rows and people: objects take several times the room."""
    return Raw(bytes(memoryview(msgpack.encode(record))))  # a copy, without the spare capacity


_decode_row = msgpack.Decoder(Row).decode
_unpack_person = msgpack.Decoder(Person).decode


class GetRosterMapping(Operation[dict[str, Meaning]]):
    def run(self, context: Context) -> dict[str, Meaning]:
        return context.store.get(ROSTER).mapping


class ImportRoster(Operation[Imported]):
    """Changes nothing while it has doubts, unless `confirmed`."""

    rows: list[Raw]  # each a packed Row
    dry_run: bool = False
    disable_missing: bool = False
    confirmed: bool = False
    mapping: dict[str, Meaning] | None = None  # to be remembered
    gaps: Gaps = Gaps()

    def run(self, context: Context) -> Imported:
        context.require_manager()
        result, edits = _ImportPlan(self, context).work_out()
        result.applied = not self.dry_run and (self.confirmed or not result.doubts)
        if result.applied:
            self._save(context, edits)
        return result

    def _save(self, context: Context, edits: list[tuple[Raw | None, Raw]]) -> None:
        known = context.store.get(ROSTER)
        settings = RosterSettings(True, known.mapping | (self.mapping or {}))
        if len(settings.mapping) > MAX_REMEMBERED_COLUMNS:
            raise BadInput(f"irisd remembers at most {MAX_REMEMBERED_COLUMNS:,} columns")
        if settings == known and not edits:
            return
        edits.reverse()
        with context.store.transaction():
            while edits:  # each is dropped once it is saved
                before, after = edits.pop()
                save_change(
                    context, _unpack_person(before) if before else None, _unpack_person(after)
                )
                del context.events[:-_EVENTS_ANNOUNCED]
            if settings != known:
                context.store.set(ROSTER, settings)


class _Known(NamedTuple):
    """Someone in the store: what a row is matched by, and their packed record."""

    id: str
    member_id: str | None
    record: Raw


class _ImportPlan:
    """Works out what an import would do, one row at a time."""

    def __init__(self, request: ImportRoster, context: Context) -> None:
        self.request, self.context, self.calendar = request, context, context.store.calendar()
        self.restated = _restated_fields(context, self.calendar)
        self.index = _Index(context.store)
        self.missing = self.index.everyone  # less each whom a row has meant
        self.result = Imported()
        self.zipper, self.zipped = zlib.compressobj(level=1, wbits=_GZIP_FORMAT), bytearray()
        self.edits: list[tuple[Raw | None, Raw]] = []  # people before and after
        self.ways = {verb: Counter[str]() for verb in (_WIDENS, _CUTS, _RENAMES, _RELISTS)}
        self.affected = Counter[str]()  # people, by the same verbs
        self.switched = 0  # people enabled or disabled
        # For each card afterwards, its holders: the row that gives it anew, if any, and the record.
        self.cards: dict[int, list[tuple[int | None, Raw]]] = {}

    def work_out(self) -> tuple[Imported, list[tuple[Raw | None, Raw]]]:
        index, missing = self.index, self.missing
        people, new_names = len(missing), set()
        for row, matches, is_last in index.match(self.request.rows):
            for known in matches or (None,):
                missing.pop(known.id if known else "", None)
                with _Blaming(row.number):
                    self._take_row(row, known, is_last)
            if not matches and index.has_name(row.name or ""):
                new_names.add(name_key(row.name or ""))
        for known in missing.values():
            self._take_missing(known, new_names)
        self._check_cards()
        self._count_doubts(people)
        self.result.zipped_changes = bytes(self.zipped + self.zipper.flush())
        return self.result, self.edits

    def _take_row(self, row: Row, known: _Known | None, is_last: bool) -> None:
        result, before = self.result, _unpack_person(known.record) if known else None
        after = _applied(self.context, row, before, self.calendar, self.restated)
        if before and not before.hold and self._may_be_someone_else(before, after):
            hold = Hold("the roster gave their member id a new name", self.context.actor)
            after = edited(after, self.context.author, hold=hold)
            result.passed_on.append(f"{after.name} (was {before.name})")
        changes = result.added + result.changed
        gains = self._note(known, before, after, row.number)
        result.unchanged += changes == result.added + result.changed
        said = row.rights.enabled
        if before and before.hold and said is True:
            result.held.append(after.name)
        elif self.request.disable_missing and said is UNSET and not (after.enabled or after.hold):
            result.dormant.append(after.name)
        cell = self.request.gaps.last_cell
        if before and is_last and cell and _is_stump(cell, before, after, gains, self.missing):
            result.doubts.append(f"it may have been cut off in row {row.number}")

    def _may_be_someone_else(self, before: Person, after: Person) -> bool:
        """Whether a reused member id may be giving a newcomer's rights to a leaver's eye.

        A new surname is ordinary. So is a new given name alone, unless they were kept out.
        """
        if before.name == after.name or not (before.consent or before.pin):
            return False
        old, new = name_words(before.name), name_words(after.name)
        if old[0] in new or new[0] in old:
            return False
        if widened(before, after, self.calendar):
            return True
        lapsed = not before.enabled or has_expired(before, self.calendar.local(self.context.now))
        return len(old) > 1 and (lapsed or set(old).isdisjoint(new))

    def _take_missing(self, known: _Known, new_names: set[str]) -> None:
        before = after = _unpack_person(known.record)
        if self.request.disable_missing:
            values = _to_record(before, {"enabled": False}, self.restated)
            after = edited(before, self.context.author, **values)
        elif before.active:
            self.result.unlisted.append(before.name)
            if name_key(before.name) in new_names:  # no later row would reach this record
                self.ways[_RELISTS]["member_id"] += 1
                self.affected[_RELISTS] += 1
        self._note(known, before, after, None)

    def _note(
        self, known: _Known | None, before: Person | None, after: Person, row: int | None
    ) -> list[str]:
        """Takes account of what becomes of one person. Gives the ways in which they gain."""
        record = known.record if known and before == after else packed(after)
        if after.card is not None:
            anew = before is None or before.card != after.card
            self.cards.setdefault(after.card, []).append((row if anew else None, record))
        if before == after:
            return []
        self.edits.append((known.record if known else None, record))
        found = differences(before, after)
        if before is None:  # they have no eye yet, so they gain nothing
            self.result.added += 1
            self._report(RosterChange(after.name, "add", found))
        if before is None or not found:
            return []
        self.result.changed += 1
        self._report(RosterChange(after.name, "change", found))
        self.switched += before.enabled != after.enabled
        gains = widened(before, after, self.calendar)
        for verb, ways in (
            (_WIDENS, gains),
            (_CUTS, widened(after, before, self.calendar)),
            (_RENAMES, ["name"] if _words(before) != _words(after) else []),
        ):
            self.ways[verb].update(ways)
            self.affected[verb] += bool(ways)
        return gains

    def _report(self, change: RosterChange) -> None:
        self.zipped += self.zipper.compress(json.encode(change) + b"\n")

    def _check_cards(self) -> None:
        for holders in self.cards.values():
            for row, record in reversed(holders) if len(holders) > 1 else ():
                if row:
                    person, others = _unpack_person(record), (_unpack_person(r) for _, r in holders)
                    with _Blaming(row):  # two records of one member may share a card
                        check_card(
                            person, (p for p in others if p.member_id != (person.member_id or ""))
                        )

    def _count_doubts(self, people: int) -> None:
        result, most = self.result, max(2, people / 2)
        for verb, count in self.affected.items():
            if count > max(FEW_PEOPLE, FEW_SHARE * people) or count > most:
                commonest = some_of([way for way, _ in self.ways[verb].most_common()])
                result.doubts.append(f"it {verb} {count:,} of {people:,} people ({commonest})")
        result.narrows = bool(self.affected[_CUTS])
        if result.doubts:
            return
        # A broken export that reaches only a few people, as it does at a small door.
        gaps, gains = self.request.gaps, self.ways[_WIDENS]
        for title, field in gaps.empty.items():
            if gains[field] > 1:
                result.doubts.append(
                    f"its column '{title}' is empty, and {gains[field]} people gain"
                )
        if gaps.absent and gains["enabled"]:
            result.doubts.append(f"it enables people, but lacks the column '{gaps.absent[0]}'")
        if self.switched > most:
            result.doubts.append(f"it enables or disables {self.switched} of {people} people")
        if not self.request.rows and result.changed:
            result.doubts.append("it lists nobody")


def _is_stump(
    cell: tuple[str, str],
    before: Person,
    after: Person,
    gains: list[str],
    missing: dict[str, _Known],
) -> bool:
    """A file that was cut off in its very last cell still has a whole number of cells.

    What is left there begins this person's old value, or the name or id of someone left out.
    """
    field, text = cell
    if field in _NAME_COLUMNS:
        key, old = name_key(after.name), name_key(before.name)
        others = (name_key(_unpack_person(known.record).name) for known in missing.values())
        return old.startswith(key) if old != key else bool(gains) and _begins_any(key, others)
    if field == "member_id":
        ids = (known.member_id or "" for known in missing.values())
        return bool(gains) and (before.name != after.name or _begins_any(text, ids))
    if field not in gains:
        return False
    old, new = _written(field, before) or "", _written(field, after) or ""
    # Whatever a date's layout, 25 cut to 2 is then written 02.
    return old.startswith((text, re.sub(r"-0(\d)$", r"-\1", new) or text))


def _begins_any(text: str, others: Iterator[str]) -> bool:
    return any(other.startswith(text) for other in others)


def _words(person: Person) -> set[str]:
    return set(name_words(person.name))


def _written(field: str, person: Person) -> str | None:
    value = FIELDS[field].read(person)
    return None if value == FIELDS[field].read(_BLANK_PERSON) else plain(value)


def _member_id(row: Row) -> str | None:
    member_id: str | UnsetType | None = row.rights.member_id
    return None if member_id is UNSET else member_id


class _Index:
    """Finds whom a row means."""

    def __init__(self, store: StoreReader) -> None:
        self.everyone: dict[str, _Known] = {}
        self._by_member_id: dict[str, list[_Known]] = {}
        self._by_name: dict[str, list[_Known]] = {}
        after = ""
        while page := store.people_after(after, _PAGE_PEOPLE):
            after = page[-1].id
            for person in page:
                known = self.everyone[person.id] = _Known(
                    person.id, person.member_id, packed(person)
                )
                self._by_name.setdefault(name_key(person.name), []).append(known)
                if person.member_id:
                    self._by_member_id.setdefault(person.member_id, []).append(known)

    def has_name(self, name: str) -> bool:
        return name_key(name) in self._by_name

    def match(self, rows: list[Raw]) -> Iterator[tuple[Row, list[_Known], bool]]:
        """Each row, the people whom it means, and whether it is the last.

        A row means nobody if it is a newcomer's. It means two people if two doors each imported
        its member id.
        """
        first_rows: dict[tuple[str, str], int] = {}
        # For each name that is in use here, the member ids of the rows that are matched by it.
        claims: dict[str, list[str | None]] = {}
        for row in map(_unpack_row, rows):
            member_id = _member_id(row)
            with _Blaming(row.number):
                if row.name is None and member_id not in self._by_member_id:
                    raise BadRight(
                        "member_id", "nobody has this member id, and the row has no name"
                    )
                key = "" if row.name is None else name_key(checked_name(row.name))
                identity = ("member_id", member_id) if member_id else ("name", key)
                first = first_rows.setdefault(identity, row.number)
                if first != row.number:
                    raise BadRight(identity[0], f"'{member_id or row.name}' is also in row {first}")
            if member_id not in self._by_member_id and key in self._by_name:
                claims.setdefault(key, []).append(member_id)
        for place, row in enumerate(map(_unpack_row, rows), 1):
            member_id, key = _member_id(row), name_key(row.name or "")
            people = self._by_member_id.get(member_id or "")
            with _Blaming(row.number):
                if people is None:
                    namesakes = [
                        known
                        for known in self._by_name.get(key, [])
                        # Whoever has an id that is in the file is some other row's.
                        if not member_id or ("member_id", known.member_id) not in first_rows
                    ]
                    people = _match_by_name(row, namesakes, claims.get(key, []))
                if _NOT_A_PERSON.fullmatch(key) and not any(
                    known in people for known in self._by_name.get(key, [])
                ):
                    raise BadInput(f"'{row.name}' does not look like a person: delete the row")
            yield row, people, place == len(rows)


def _unpack_row(row: Raw) -> Row:
    try:
        return _decode_row(row)
    except (DecodeError, UnicodeError) as error:
        raise BadInput(f"malformed request: {error}") from error


def _match_by_name(row: Row, namesakes: list[_Known], claims: list[str | None]) -> list[_Known]:
    member_id = _member_id(row)
    without_id = [person for person in namesakes if not person.member_id]
    if member_id:
        if same := [p for p in namesakes if _digits(p.member_id or "") == _digits(member_id)]:
            return same
        if None in claims:  # the row without an id is the person without one
            return []
        if without_id and len(without_id) + len(claims) > 2:
            raise BadInput(
                f"there is more than one '{row.name}', and irisd cannot tell which is which: "
                f"give {without_id[0].id} their id with `irisd set ID --member-id`"
            )
        return without_id
    if row.rights.member_id is not UNSET:  # the file has ids, but this row's cell is empty
        if namesakes and not without_id:
            raise BadRight("member_id", f"it is empty, but '{row.name}' has a member id here")
        namesakes = without_id
    if len(namesakes) > 1:
        raise BadInput(f"{len(namesakes)} people are called '{row.name}': give their member ids")
    return namesakes


def _digits(member_id: str) -> str:
    """An id less what a spreadsheet does to a number: 007 becomes 7, and 1234 may be 1,234.00."""
    if found := re.fullmatch(r"([0-9][0-9,. ']*?)(?:[.,]00?)?", member_id):
        return re.sub("[^0-9]", "", found[1]).lstrip("0") or "0"
    return member_id.casefold()


def _applied(
    context: Context, row: Row, before: Person | None, calendar: Calendar, restated: set[str]
) -> Person:
    person = before or Person(new_id(), checked_name(row.name or ""))
    values: dict[str, Any] = checked_rights(person, row.rights, calendar)
    if before is None:  # no other door has seen them, so they need no history
        return structs.replace(person, **values)
    if person.member_id and _member_id(row) and row.name is not None:
        values["name"] = checked_name(row.name)
    if person.member_id:  # once given, only `set` changes it
        values.pop("member_id", None)
    if person.hold and values.get("enabled"):
        del values["enabled"]
    values = _to_record(person, values, restated)
    return edited(person, context.author, **values) if values else person


def _restated_fields(context: Context, calendar: Calendar) -> set[str]:
    """The limits that an import orders afresh even when they have not changed.

    That makes them outlast a wider edit at another door which this one has not yet seen. A site's
    doors hear of edits at once, and sending every record each night would be too high a price.
    """
    if calendar.door:
        return {"enabled"}
    limits = {"enabled", "valid_from", "valid_until", "schedule"}
    return limits if has_exchanged(context.store) else set()


def _to_record(person: Person, values: dict[str, Any], restated: set[str]) -> dict[str, Any]:
    """Of the values, those that change something, settle rival edits, or are restated."""
    recorded: dict[str, Any] = {}
    for name in values.keys() & FIELDS.keys():
        field = FIELDS[name]
        new = field.read_from(values)
        if (
            new != field.read(person)
            or len(person.history.get(name, ())) > 1
            or (name in restated and new != field.read(_BLANK_PERSON))
        ):
            recorded |= field.attributes(new)
    return recorded


class _Blaming:
    """Says in which row and column bad input was met. A generator's context is much slower."""

    def __init__(self, row: int) -> None:
        self._row = row

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, BadInput):
            column = error.field if isinstance(error, BadRight) else "name"
            raise BadInput(f"row {self._row}, column {column}: {error}") from error
