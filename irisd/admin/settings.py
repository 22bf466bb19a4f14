"""The door's settings: schedules, holidays, groups, time zone and lockdown."""

from datetime import date
from typing import ClassVar
from zoneinfo import available_timezones

from msgspec import Struct, structs

from irisd.access.edits import edited
from irisd.access.events import Event, EventKind
from irisd.access.people import checked_name, name_key
from irisd.access.roles import Role
from irisd.access.schedules import ALWAYS, Calendar, edited_calendar, parse_hours
from irisd.admin.base import Context, Operation, some_of, suggestion
from irisd.admin.people import group_named, save_change, schedule_named
from irisd.admin.site_members import checked_door_name
from irisd.admin.values import GROUP_SEPARATORS, NOTHING
from irisd.errors import BadInput
from irisd.store.log import LogQuery

MAX_SCHEDULES = MAX_GROUPS = 500
MAX_SPANS = 50  # of one schedule
MAX_DOORS = 200  # of one group
MAX_HOLIDAYS = 5000


class Summary(Struct, frozen=True):
    people: int
    eyes: int
    lockdown: bool
    last_event: Event | None


class Summarise(Operation[Summary]):
    role: ClassVar[Role] = Role.VIEWER

    def run(self, context: Context) -> Summary:
        last = context.store.events(LogQuery(limit=1, newest=True))
        lockdown = context.store.lockdown() or context.door.lockdown
        return Summary(*context.store.counts(), lockdown, next(iter(last), None))


class SetLockdown(Operation[None]):
    role: ClassVar[Role] = Role.OPERATOR
    on: bool

    def run(self, context: Context) -> None:
        with context.store.transaction():
            context.store.set_lockdown(self.on)
            context.log(EventKind.LOCKDOWN if self.on else EventKind.LOCKDOWN_ENDED)
        context.settings_changed = True


class GetCalendar(Operation[Calendar]):
    role: ClassVar[Role] = Role.VIEWER

    def run(self, context: Context) -> Calendar:
        return context.store.calendar()


class SetSchedule(Operation[Calendar]):
    name: str
    hours: list[str]

    def run(self, context: Context) -> Calendar:
        calendar = context.store.calendar()
        name = calendar.spelling(self.name) or checked_name(self.name)
        if name_key(name) == ALWAYS:
            raise BadInput(f"'{ALWAYS}' stands for no schedule at all: choose another name")
        _check_limit(len(self.hours), MAX_SPANS, "spans of hours in a schedule")
        hours = tuple(map(parse_hours, self.hours))
        changed = edited_calendar(calendar, context.author, schedules={name: hours})
        _check_limit(len(changed.schedules), MAX_SCHEDULES, "schedules")
        return _save(context, changed, f"schedule {name}: {'; '.join(map(str, hours))}")


class RemoveSchedule(Operation[Calendar]):
    name: str

    def run(self, context: Context) -> Calendar:
        calendar = context.store.calendar()
        name = schedule_named(calendar, self.name)
        users = [f"the group {g}" for g, doors in calendar.groups.items() if name in doors.values()]
        people = context.store.people()
        users += [p.name for p in people if name in map(calendar.spelling, p.schedules)]
        if users:
            raise BadInput(f"the schedule '{name}' is in use by {some_of(users, 3)}")
        changed = edited_calendar(calendar, context.author, schedules={name: None})
        return _save(context, changed, f"schedule {name} removed")


class SetGroup(Operation[Calendar]):
    """Makes a group, or replaces all that it gives."""

    name: str
    doors: list[tuple[str, str]]  # each with its schedule; a door need not have joined yet

    def run(self, context: Context) -> Calendar:
        calendar = context.store.calendar()
        name = calendar.group_spelling(self.name) or checked_name(self.name)
        if name_key(name) in NOTHING or GROUP_SEPARATORS.search(name):
            raise BadInput("a group's name cannot be 'none', nor hold a comma, semicolon or bar")
        _check_limit(len(self.doors), MAX_DOORS, "doors in a group")
        doors = {}
        for typed, hours in self.doors:
            door = checked_door_name(typed)
            if door in doors:
                raise BadInput(f"the door '{door}' is given twice")
            doors[door] = ALWAYS if name_key(hours) == ALWAYS else schedule_named(calendar, hours)
        changed = edited_calendar(calendar, context.author, groups={name: doors})
        _check_limit(len(changed.groups), MAX_GROUPS, "groups")
        given = " ".join(f"{door}={hours}" for door, hours in doors.items())
        return _save(context, changed, f"group {name}: {given or 'no door'}")


class RemoveGroup(Operation[Calendar]):
    """Takes everyone out of it too, or a later group of that name would be theirs unasked."""

    name: str

    def run(self, context: Context) -> Calendar:
        calendar = context.store.calendar()
        name = group_named(calendar, self.name)
        changed = edited_calendar(calendar, context.author, groups={name: None})
        with context.store.transaction():
            for person in context.store.people():
                kept = tuple(group for group in person.groups if name_key(group) != name_key(name))
                if kept != person.groups:
                    save_change(context, person, edited(person, context.author, groups=kept))
            return _save(context, changed, f"group {name} removed")


class SetZone(Operation[Calendar]):
    zone: str

    def run(self, context: Context) -> Calendar:
        zones = {zone.casefold(): zone for zone in sorted(available_timezones() - {"localtime"})}
        zone = zones.get(self.zone.casefold())
        if zone is None:
            hint = suggestion(self.zone, list(zones.values())) or "; use one like Europe/London"
            raise BadInput(f"there is no time zone called '{self.zone}'{hint}")
        changed = structs.replace(context.store.calendar(), zone=zone)
        return _save(context, changed, f"time zone {zone}")


class SetHolidays(Operation[Calendar]):
    days: frozenset[date]
    holiday: bool

    def run(self, context: Context) -> Calendar:
        calendar = context.store.calendar()
        _check_limit(len(self.days), MAX_HOLIDAYS, "holidays")
        if not self.holiday and (ordinary := self.days - calendar.holidays):
            raise BadInput(f"{min(ordinary)} is not a holiday")
        changed = edited_calendar(
            calendar, context.author, holidays=dict.fromkeys(self.days, self.holiday)
        )
        _check_limit(len(changed.holidays), MAX_HOLIDAYS, "holidays")
        days = some_of([str(day) for day in sorted(self.days)], most=50)
        return _save(context, changed, f"holidays {'added' if self.holiday else 'removed'}: {days}")


def save_calendar(context: Context, calendar: Calendar, detail: str) -> None:
    """Saves and logs it, whoever made the change."""
    with context.store.transaction():
        context.store.set_calendar(calendar)
        context.log(EventKind.CALENDAR_CHANGED, detail=detail)
    context.settings_changed = True


def _save(context: Context, calendar: Calendar, detail: str) -> Calendar:
    context.require_manager()
    save_calendar(context, calendar, detail)
    return calendar


def _check_limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise BadInput(f"there may be at most {most:,} {what}")
