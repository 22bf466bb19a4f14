"""Reading a roster as spreadsheets save it.

Nothing is guessed about a column that irisd does not know, since it may be the one that says who
has left. The owner maps or ignores it once, and that is remembered.
"""

import csv
import io
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from msgspec import UNSET, Raw

from irisd.access.edits import COLUMNS, Rights
from irisd.access.people import checked_name, name_key
from irisd.admin.base import some_of
from irisd.admin.roster import Gaps, Meaning, Row, packed
from irisd.admin.values import AmbiguousDate, DateOrder, parse_value, unguarded
from irisd.errors import BadInput

MAX_BYTES = 20_000_000
MAX_PEOPLE = 50_000
MAX_MEMBERSHIPS = 250_000
MAX_ROWS = 1_048_576  # a whole sheet, since empty rows that were once formatted are saved too
MAX_ROW_LENGTH = 100_000  # characters
MAX_COLUMNS = 1000
_ROWS_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_NAME_PARTS = ("first_name", "last_name")
_MAPPABLE = (*COLUMNS, *_NAME_PARTS)
_BLANK = "blank"  # in a mapping's values, an empty cell
# Titles that may be mapped to `enabled` as they are. Any other may be inverted, like Suspended.
_YES_ADMITS = {"enabled", "active", "isactive", "allowed", "access", "paid", "current", "status"}
_DATE_ORDER_HINT = ", or use --dates day-first or --dates month-first"


def _column_key(title: str) -> str:
    """Titles that differ only in case, spacing or punctuation are the same."""
    return re.sub(r"[\W_]", "", title.casefold()) or title


_KNOWN = {
    **{_column_key(field): Meaning(field) for field in _MAPPABLE},
    "fullname": Meaning("name"),
    **dict.fromkeys(("givenname", "forename"), Meaning("first_name")),
    **dict.fromkeys(("familyname", "surname"), Meaning("last_name")),
    # These can say nothing about who may enter.
    **dict.fromkeys(("email", "emailaddress", "phone", "phonenumber", "telephone"), Meaning(None)),
    **dict.fromkeys(("mobile", "address", "street", "city", "town", "postcode"), Meaning(None)),
    **dict.fromkeys(("postalcode", "zip", "zipcode", "country", "gender"), Meaning(None)),
}


class RosterFile(NamedTuple):
    rows: list[Raw]  # each a packed Row
    ignored_columns: list[str]
    gaps: Gaps


class _Header(NamedTuple):
    number: int
    separator: str
    titles: list[str]
    meanings: list[Meaning | None]  # for each title; None if it is unknown

    @property
    def fields(self) -> list[str]:
        return [meaning.field for meaning in self.meanings if meaning and meaning.field]


def parse_mapping(maps: Iterable[str], ignored: Iterable[str] = ()) -> dict[str, Meaning]:
    """Reads options such as 'Paid through=valid_until' and 'Status=enabled:active,trial'."""
    given = [(title, Meaning(None)) for title in ignored]
    fields = {_column_key(field): field for field in _MAPPABLE}
    for text in maps:
        title, _, target = text.rpartition("=")
        typed, colon, values = target.partition(":")
        field = fields.get(_column_key(typed))
        if not title or field is None:
            raise BadInput(f"write --map COLUMN=FIELD, where FIELD is {', '.join(_MAPPABLE)}")
        yes = tuple(name_key(value) for value in values.split(",")) if colon else None
        if yes is not None and (field != "enabled" or "" in yes):
            raise BadInput(
                f"cannot read --map '{text}': only enabled takes values, as in "
                f"Status=enabled:active,trial, and an empty cell is written '{_BLANK}'"
            )
        if field == "enabled" and yes is None and _column_key(title) not in _YES_ADMITS:
            raise BadInput(
                f"a yes under '{title}' could mean let in or keep out: say which values let "
                f"someone in, with --map {shlex.quote(f'{title}=enabled:VALUE,...')}"
            )
        given.append((title, Meaning(field, yes)))
    mapping: dict[str, Meaning] = {}
    for title, meaning in given:
        if mapping.setdefault(_column_key(checked_name(title, "column")), meaning) != meaning:
            raise BadInput(f"the column '{title}' is given two meanings")
    return mapping


def read_roster(
    file: BinaryIO,
    order: DateOrder | None = None,
    given: dict[str, Meaning] | None = None,
    remembered: dict[str, Meaning] | None = None,
) -> RosterFile:
    """`given` and `remembered` say what columns mean. The file must have those that are given."""
    content = _read_content(file)
    mapping = (remembered or {}) | (given or {})
    header = _find_header(content, _KNOWN | mapping)
    _check_header(header, given or {})
    rows, memberships, last_cell = [], 0, None
    empty = {
        at: meaning.field for at, meaning in enumerate(header.meanings) if meaning and meaning.field
    }
    for number, cells in islice(_records(content, header.separator), header.number, None):
        last_cell = None
        if any(cells):
            row = _read_row(number, cells, header, order)
            rows.append(packed(row))
            empty = {at: field for at, field in empty.items() if not cells[at]}
            memberships += 0 if row.rights.groups is UNSET else len(row.rights.groups)
            meaning = header.meanings[len(cells) - 1] if len(cells) <= len(header.titles) else None
            last_cell = (meaning.field, cells[-1]) if meaning and meaning.field else None
        if len(rows) > MAX_PEOPLE:
            raise BadInput(f"a roster may have at most {MAX_PEOPLE:,} people")
        if memberships > MAX_MEMBERSHIPS:
            raise BadInput(f"a roster may have at most {MAX_MEMBERSHIPS:,} memberships of groups")
    titled = zip(header.titles, header.meanings, strict=True)
    ignored = [title for title, meaning in titled if title and meaning and not meaning.field]
    gaps = Gaps(
        None if content.endswith((b"\n", b"\r")) else last_cell,
        {header.titles[at] or _untitled(at): field for at, field in empty.items()},
        _absent_columns(header, mapping),
    )
    return RosterFile(rows, ignored, gaps)


def _absent_columns(header: _Header, mapping: dict[str, Meaning]) -> list[str]:
    """Where Status and Banned both have a say, a file with Status alone would lift the bans."""
    deciding = {key for key, meaning in mapping.items() if meaning.field == "enabled"}
    present = {_column_key(title or _untitled(at)) for at, title in enumerate(header.titles)}
    return sorted(deciding - present) if deciding & present else []


def _read_content(file: BinaryIO) -> bytes:
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise BadInput(f"a roster may be at most {MAX_BYTES // 1_000_000} MB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line} is not UTF-8 text: save the file as 'CSV UTF-8'") from error
    if not text or text.isspace():
        raise BadInput("the file is empty")
    return content


def _records(
    content: bytes, separator: str, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and cells. A row is measured as it is read, before it takes memory."""
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    number = length = 0

    def lines() -> Iterator[str]:
        nonlocal length
        while line := text.readline(MAX_ROW_LENGTH + len("\r\n")):
            if length + len(line.rstrip("\r\n")) > MAX_ROW_LENGTH:
                raise BadInput(
                    f"row {number + 1} is over {MAX_ROW_LENGTH:,} characters long, or has an "
                    "unclosed quote"
                )
            length += len(line)
            yield line

    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict):
            number, length = number + 1, 0
            if number > MAX_ROWS:
                raise BadInput(f"a roster may have at most {MAX_ROWS:,} rows, empty ones included")
            if any(cells):
                cells = [cell.replace("\N{NO-BREAK SPACE}", " ").strip() for cell in cells]
            yield number, cells
    except csv.Error as error:
        raise BadInput(f"row {number + 1} has a stray or unclosed quote ({error})") from error


def _find_header(content: bytes, meanings: dict[str, Meaning]) -> _Header:
    """Of the rows near the top that could say who is meant, the first with most of our columns."""
    headers, failure = [], None
    for separator in _SEPARATORS:
        try:
            top = islice(_records(content, separator, strict=False), _ROWS_ABOVE_HEADER + 1)
            for number, cells in top:
                titles = [cell or _untitled(at) for at, cell in enumerate(cells[:MAX_COLUMNS])]
                found = [meanings.get(_column_key(title)) for title in titles]
                header = _Header(number, separator, cells, found)
                if {"name", "member_id", *_NAME_PARTS}.intersection(header.fields):
                    headers.append(header)
        except BadInput as error:  # perhaps only with this separator, or below the header
            failure = error
    if not headers:
        raise failure or BadInput(
            f"no header row has a 'name' column: say which it is with --map COLUMN=name; "
            f"the columns are {', '.join(COLUMNS)}"
        )
    return max(headers, key=lambda h: (len(h.fields), -h.number, len(h.titles)))


def _untitled(index: int) -> str:
    return f"column {index + 1}"


def _check_header(header: _Header, given: dict[str, Meaning]) -> None:
    if any(header.titles[MAX_COLUMNS:]):
        raise BadInput(f"a roster may have at most {MAX_COLUMNS:,} columns")
    del header.titles[MAX_COLUMNS:]
    titles = [title or _untitled(at) for at, title in enumerate(header.titles)]
    keys = set(map(_column_key, titles))
    if missing := [key for key, meaning in given.items() if meaning.field and key not in keys]:
        raise BadInput(f"--map names '{missing[0]}', but the columns are {some_of(titles, 20)}")
    fields = header.fields
    for field in fields:
        # Several columns may each have a say in whether someone is enabled.
        if fields.count(field) > 1 and field != "enabled":
            raise BadInput(f"row {header.number} has the column '{field}' twice")
    titled = zip(header.titles, header.meanings, strict=True)
    if unknown := [title for title, meaning in titled if title and not meaning]:
        raise _unknown(f"row {header.number}", unknown)
    if "name" not in fields and sum(part in fields for part in _NAME_PARTS) == 1:
        raise BadInput("a name in two columns needs both first_name and last_name")


def _unknown(where: str, titles: list[str]) -> BadInput:
    """The advice never says what a column means, so following it to the letter gives nothing."""
    title = titles[0][:100]
    others = f" (nor {some_of([repr(other[:100]) for other in titles[1:]])})" if titles[1:] else ""
    return BadInput(
        f"{where}: irisd does not know the column '{title}'{others}. Say what it holds, with "
        f"--map {shlex.quote(f'{title}=FIELD')}, or which of its values let someone in, with "
        f"--map {shlex.quote(f'{title}=enabled:VALUE,...')}. If it has no bearing on who may "
        f"enter, use --ignore {shlex.quote(title)}. The fields are {', '.join(_MAPPABLE)}"
    )


def _read_row(number: int, cells: list[str], header: _Header, order: DateOrder | None) -> Row:
    if any(cells[len(header.titles) :]):
        raise BadInput(
            f"row {number} has more cells than the header: "
            f"put quotes round any that holds a {header.separator!r}"
        )
    if any(header.titles[len(cells) :]) or any(header.meanings[len(cells) :]):
        raise BadInput(
            f"row {number} has fewer cells than the header, so the file may have been cut off: "
            "export it again"
        )
    names: dict[str, str] = {}
    values: dict[str, Any] = {}
    for index, (meaning, cell) in enumerate(zip(header.meanings, cells, strict=False)):
        if meaning is None:
            if cell:
                raise _unknown(f"row {number} has a value under no title", [_untitled(index)])
        elif meaning.field in ("name", *_NAME_PARTS):
            names[meaning.field] = unguarded(cell)
        elif meaning.field:
            try:
                read = _read_cell(meaning.field, meaning.yes, cell, order)
            except BadInput as error:
                hint = _hint(error, meaning.field, header.titles[index] or _untitled(index))
                raise BadInput(f"row {number}, column {meaning.field}: {error}{hint}") from error
            if meaning.field != "enabled" or values.get("enabled", True):  # any no stands
                values |= read
    in_parts = " ".join(filter(None, map(names.get, _NAME_PARTS))) if names else None
    return Row(number, names.get("name", in_parts), Rights(**values))


@lru_cache(maxsize=256)  # most columns repeat a few values
def _read_cell(
    field: str, yes: tuple[str, ...] | None, cell: str, order: DateOrder | None
) -> Mapping[str, Any]:
    text = unguarded(cell)
    if yes is not None:
        return {field: (name_key(text) or _BLANK) in yes}
    if field == "enabled" and not text:  # an empty cell clears a limit, but it enables nobody
        return {}
    return parse_value(field, text, order)


def _hint(error: BadInput, field: str, title: str) -> str:
    if field == "enabled":
        option = shlex.quote(f"{title}=enabled:VALUE,...")
        return f"; to say which values let someone in, use --map {option}"
    return _DATE_ORDER_HINT if isinstance(error, AmbiguousDate) else ""
