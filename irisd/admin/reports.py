"""Reports: who came on which days, and who may go where.

The door hands over compact facts, and the client turns them into rows, so a report of any length
holds the door up only briefly.
"""

from bisect import bisect
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import ClassVar

from msgspec import Struct, structs

from irisd.access.edits import plain
from irisd.access.events import Event
from irisd.access.people import Person, name_key
from irisd.access.reasons import Denial
from irisd.access.rights import refusal
from irisd.access.roles import Role
from irisd.access.schedules import ALWAYS, Calendar
from irisd.admin.base import Context, Operation, suggestion
from irisd.admin.people import eyes_in_force
from irisd.admin.transfer import Caller
from irisd.errors import BadInput
from irisd.store.log import LogQuery, admissions

USUAL_DAYS = 7
MAX_ENTRIES_BY_DAY = 350_000  # all that a full log holds by default; it takes about 190 MB
_FEW_PEOPLE = 250  # beyond this it is quicker to read everyone
_SEQS_A_CALL = 1_000_000  # keeps a reply to a few megabytes


class Attendee(Struct, array_like=True):
    name: str
    member_id: str | None = None
    times: list[int] = []  # of admissions, in seconds since 1970
    doubtful: list[int] = []  # those of them at which the clock was not trusted


class ReadAttendees(Operation[dict[str, Attendee]]):
    """Everyone who was let in, by id. The query's kinds and limit do not apply."""

    role: ClassVar[Role] = Role.VIEWER
    query: LogQuery

    def run(self, context: Context) -> dict[str, Attendee]:
        store = context.store
        times = admissions(store.database, self.query, doubtful=False)
        doubtful = admissions(store.database, self.query, doubtful=True)
        people = map(store.person, times) if len(times) < _FEW_PEOPLE else store.people()
        labels = {person.id: (person.name, person.member_id) for person in people if person}
        return {
            person_id: Attendee(
                *labels.get(person_id) or (store.logged_name(person_id) or "", None),
                times=seconds,
                doubtful=doubtful.get(person_id, []),
            )
            for person_id, seconds in times.items()
        }


def usual_start(end: datetime | None, zone: tzinfo) -> datetime:
    """The midnight that begins a report of whole days, which ends just before `end` or today."""
    last = (end - timedelta(microseconds=1)).astimezone(zone) if end else datetime.now(zone)
    return datetime.combine(last.date() - timedelta(days=USUAL_DAYS - 1), time.min, zone)


def read_attendees(door: Caller, query: LogQuery) -> dict[str, Attendee]:
    """For a query that has an end, in `before`."""
    attendees: dict[str, Attendee] = {}
    for after in range(query.after, query.before - 1, _SEQS_A_CALL):
        part = structs.replace(
            query, after=after, before=min(query.before, after + _SEQS_A_CALL + 1)
        )
        for person_id, more in door.call(ReadAttendees(part)).items():
            if (known := attendees.setdefault(person_id, more)) is not more:
                known.times += more.times
                known.doubtful += more.doubtful
    return attendees


def attendees_in(granted: Iterable[Event], listed: list["Holder"]) -> dict[str, Attendee]:
    """From the events of a whole site, with the names and member ids that this door knows."""
    here = {holder.id: holder for holder in listed}
    attendees: dict[str, Attendee] = {}
    for event in granted:
        if event.person:
            known = here.get(event.person) or Attendee(event.name or "")
            attendee = attendees.setdefault(event.person, Attendee(known.name, known.member_id))
            attendee.times.append(int(event.time.timestamp()))
            if not event.clock_trusted:
                attendee.doubtful.append(attendee.times[-1])
    return attendees


class DayAttended(Struct, frozen=True):
    """One person on one day, in local time. Its JSON is the public form."""

    date: date
    name: str
    member_id: str | None
    first: time
    last: time
    entries: int
    clock_trusted: bool
    id: str


class AttendanceTotal(Struct, frozen=True):
    """One person over the whole period. Its JSON is the public form."""

    name: str
    member_id: str | None
    days: int
    entries: int
    first: date
    last: date
    clock_trusted: bool
    id: str


def attendance_by_day(attendees: dict[str, Attendee], zone: tzinfo) -> list[DayAttended]:
    if sum(len(attendee.times) for attendee in attendees.values()) > MAX_ENTRIES_BY_DAY:
        raise BadInput(
            f"a report by day may cover at most {MAX_ENTRIES_BY_DAY:,} entries: "
            "use --totals, or a shorter period"
        )
    rows = []
    for person_id, attendee in _by_name(attendees):
        doubtful = {moment.date() for moment in _local(attendee.doubtful, zone)}
        for day, group in groupby(_local(attendee.times, zone), datetime.date):
            moments = list(group)
            span = moments[0].time(), moments[-1].time(), len(moments)
            rows.append(
                DayAttended(
                    day, attendee.name, attendee.member_id, *span, day not in doubtful, person_id
                )
            )
    return sorted(rows, key=attrgetter("date"))


def attendance_totals(attendees: dict[str, Attendee], zone: tzinfo) -> list[AttendanceTotal]:
    if not attendees:
        return []
    ends = (end(each.times) for each in attendees.values() for end in (min, max))
    first, *_, last = (moment.date() for moment in _local(list(ends), zone))
    dates = [first + timedelta(days=n) for n in range((last - first).days + 1)]
    # Searching among the midnights is several times as fast as converting each time.
    midnights = [int(datetime.combine(day, time.min, zone).timestamp()) for day in dates[1:]]
    rows = []
    for person_id, attendee in _by_name(attendees):
        days = set(map(partial(bisect, midnights), attendee.times))
        counts = len(days), len(attendee.times), dates[min(days)], dates[max(days)]
        rows.append(
            AttendanceTotal(
                attendee.name, attendee.member_id, *counts, not attendee.doubtful, person_id
            )
        )
    return rows


def _by_name(attendees: dict[str, Attendee]) -> list[tuple[str, Attendee]]:
    return sorted(attendees.items(), key=lambda entry: name_key(entry[1].name))


def _local(times: list[int], zone: tzinfo) -> list[datetime]:
    return [datetime.fromtimestamp(seconds, zone) for seconds in sorted(times)]


class Holder(Struct, frozen=True, array_like=True):
    """One person's rights, with nothing secret."""

    id: str
    name: str
    member_id: str | None
    groups: tuple[str, ...]
    schedules: list[str]
    valid_from: date | None
    valid_until: str | None
    eyes: int
    barred: Denial | None


class Holders(Struct, frozen=True):
    calendar: Calendar
    people: list[Holder]


class ReadHolders(Operation[Holders]):
    role: ClassVar[Role] = Role.VIEWER
    name: str | None = None  # only this person

    def run(self, context: Context) -> Holders:
        store = context.store
        calendar, eyes = store.calendar(), store.eye_counts()
        stored = store.people() if self.name is None else [context.find(self.name)]
        people = list(context.held_bans.applied_to_all(stored))
        eyes |= {p.id: len(eyes_in_force(context, p)) for p in people if p.id in context.held_bans}
        alone = Calendar(calendar.zone)  # so that no rule of this door's hides one of the person's
        rules = (
            refusal(each, alone, context.now, clock_trusted=context.clock_trusted)
            for each in people
        )
        pairs = zip(people, rules, strict=True)
        return Holders(
            calendar, [_holder(each, eyes.get(each.id, 0), rule) for each, rule in pairs]
        )


class DoorAccess(Struct, frozen=True):
    """What one person may do at one door. Its JSON is the public form."""

    name: str
    member_id: str | None
    door: str | None  # None at a lone door, and for someone who has no door
    groups: list[str]  # those that give it
    hours: str
    valid_from: date | None
    valid_until: str | None  # a date, perhaps with a time
    eyes: int
    refusal: Denial | None  # what keeps them out at every hour
    id: str


def access_rows(holders: Holders, door: str | None = None) -> Iterator[DoorAccess]:
    """A row for each person and each of their doors, or for each who has the door named."""
    calendar = holders.calendar
    doors = {name_key(name): name for given in calendar.groups.values() for name in given}
    if calendar.door:
        doors[name_key(calendar.door)] = calendar.door
    if door is not None and not (calendar.door and name_key(door) in doors):
        hint = suggestion(door, list(doors.values())) if calendar.door else ": this is a lone door"
        raise BadInput(f"no group names a door called '{door}'{hint}")
    # Most people share their groups and schedules with many others.
    worked_out: dict[tuple[tuple[str, ...], ...], list[tuple[str | None, list[str], str]]] = {}
    for holder in holders.people:
        key = holder.groups, tuple(holder.schedules)
        if key not in worked_out:
            worked_out[key] = _doors_of(holder, calendar, doors)
        for place, groups, hours in worked_out[key] or [(None, [], "never")]:
            if door is None or name_key(place or "") == name_key(door):
                barred = holder.barred or (None if worked_out[key] else Denial.NO_GROUP)
                limits = holder.valid_from, holder.valid_until, holder.eyes, barred
                yield DoorAccess(
                    holder.name, holder.member_id, place, groups, hours, *limits, holder.id
                )


def _holder(person: Person, eyes: int, rule: Denial | None) -> Holder:
    barred = rule if rule in (Denial.DISABLED, Denial.EXPIRED) else None
    until = plain((person.valid_until, person.valid_until_time)) if person.valid_until else None
    facts = person.member_id, person.groups, person.schedules, person.valid_from, until
    return Holder(person.id, person.name, *facts, eyes, barred)


def _doors_of(
    holder: Holder, calendar: Calendar, doors: dict[str, str]
) -> list[tuple[str | None, list[str], str]]:
    """Each door, with the groups that give it and the hours at which it opens."""
    if calendar.door is None:
        return [(None, [], _hours(calendar, [ALWAYS], holder.schedules))]
    found: list[tuple[str | None, list[str], str]] = []
    for _, door in sorted(doors.items()):
        if groups := [name for name in holder.groups if calendar.schedules_given([name], door)]:
            given = calendar.schedules_given(groups, door)
            found.append((door, groups, _hours(calendar, given, holder.schedules)))
    return found


def _hours(calendar: Calendar, any_of: list[str], all_of: list[str]) -> str:
    def spelt_out(schedule: str) -> str:
        name = calendar.spelling(schedule)
        spans = "; ".join(map(str, calendar.schedules[name])) if name else "undefined"
        return f"{schedule} ({spans or 'never'})"

    limits = [] if ALWAYS in any_of else [" or ".join(map(spelt_out, dict.fromkeys(any_of)))]
    return ", and only within ".join([*limits, *map(spelt_out, all_of)]) or ALWAYS
