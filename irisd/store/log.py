"""The log's rows, and the search through them."""

from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from irisd.access.events import Event, EventKind
from irisd.store.database import Database

PAGE_EVENTS = 2000
LAST_SEQ = 2**63 - 1
CLOCK_WAS_TRUSTED = """instr(record, '"clock_trusted":true') > 0"""  # a test in SQL

# All that an erasure leaves of an event. A field that is added to Event goes, unless listed here.
_KEPT_BY_ERASURE = frozenset(
    {
        "event",
        "time",
        "clock_trusted",
        "seq",
        "boot",
        "simulated",
        "stage",
        "reason",
        "actor",
        "door",
    }
)
_DAMAGED = "the rest of this entry is damaged"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_decode = msgspec.json.Decoder(Event).decode


class LogQuery(Struct, frozen=True):
    people: tuple[str, ...] = ()  # ids; empty for anyone
    kinds: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None  # exclusive
    after: int = 0  # a seq
    before: int = LAST_SEQ
    limit: Annotated[int, Meta(ge=1, le=PAGE_EVENTS)] = PAGE_EVENTS
    newest: bool = False  # which end the limit keeps


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment_of(count: int) -> datetime:
    return _EPOCH + timedelta(microseconds=count)


def to_row(event: Event) -> tuple[int, str, str | None, str]:
    record = msgspec.json.encode(structs.replace(event, seq=None)).decode()
    return microseconds(event.time), event.event, event.person, record


def anonymous(event: Event) -> Event:
    """What happened, with nothing to say to whom."""
    facts = structs.asdict(event)
    return Event(**{field: facts[field] for field in _KEPT_BY_ERASURE & facts.keys()})


def search(database: Database, query: LogQuery) -> list[Event]:
    """The matching events, oldest first."""
    # One walk for each person and kind: each follows an index in order and stops at the limit,
    # where a single query with IN would sort every match first.
    order = f"ORDER BY seq {'DESC' if query.newest else 'ASC'} LIMIT {query.limit}"
    found: list[tuple[int, bytes]] = []
    for person in set(query.people) or [None]:
        for kind in set(query.kinds) or [None]:
            source, values = _matching(query, person, kind)
            found += database.rows(f"SELECT seq, CAST(record AS BLOB) {source} {order}", values)
    found.sort(key=itemgetter(0))
    kept = found[-query.limit :] if query.newest else found[: query.limit]
    return [_event(database, seq, record) for seq, record in kept]


def admissions(database: Database, query: LogQuery, *, doubtful: bool) -> dict[str, list[int]]:
    """When each person was let in, in seconds since 1970: all, or under an untrusted clock only."""
    times = {}
    for person in set(query.people) or [None]:
        # With no record to read, the index by person answers alone, and is grouped already.
        index = None if doubtful else "events_by_person"
        source, values = _matching(query, person, EventKind.GRANTED, index)
        test = f"AND NOT {CLOCK_WAS_TRUSTED}" if doubtful else ""
        sql = f"SELECT person, json_group_array(time / 1000000) {source} AND person NOT NULL {test}"
        for person_id, listed in database.rows(f"{sql} GROUP BY person", values):
            times[person_id] = msgspec.json.decode(listed)
    return times


def _matching(
    query: LogQuery, person: str | None, kind: str | None, index: str | None = None
) -> tuple[str, list[object]]:
    """The FROM and WHERE clauses for one person and kind, or for any, and their values."""
    tests = {
        "seq > ?": query.after,
        "seq < ?": query.before,
        "time >= ?": query.since and microseconds(query.since),
        "time < ?": query.until and microseconds(query.until),
        "person = ?": person,
        "event = ?": kind,
    }
    used = {test: value for test, value in tests.items() if value is not None}
    if index is None and (person or kind or query.since or query.until):
        index = "events_by_person" if person else "events_by_kind" if kind else "events_in_order"
    # A backup reads the table alone, so that damage to an index does not stop it.
    way = f"INDEXED BY {index}" if index else "NOT INDEXED"
    return f"FROM events {way} WHERE {' AND '.join(used)}", list(used.values())


def _event(database: Database, seq: int, record: bytes) -> Event:
    """A damaged record gives what its row still says, so that it stops no search or backup."""
    try:
        return structs.replace(_decode(record), seq=seq)
    except (msgspec.DecodeError, UnicodeError, TypeError):
        pass
    sql = "SELECT time, CAST(event AS BLOB), CAST(person AS BLOB) FROM events WHERE seq = ?"
    time, *texts = next(iter(database.rows(sql, [seq])), (0, None, None))
    kind, person = ((text or b"").decode(errors="replace") for text in texts)
    try:
        moment = moment_of(time)
    except (TypeError, OverflowError):
        moment = _EPOCH
    return Event(kind, moment, False, seq, person=person or None, detail=_DAMAGED)
