"""How one person stands: whether they would get in now, and how well their eyes match."""

from datetime import datetime
from statistics import median
from typing import ClassVar

from msgspec import Struct

from irisd.access.decision import refusal_now
from irisd.access.events import Event, EventKind
from irisd.access.people import Consent, Side
from irisd.access.reasons import Denial
from irisd.access.roles import Role
from irisd.access.schedules import Calendar
from irisd.admin.base import Context, Operation
from irisd.admin.people import Member, eyes_in_force, with_eyes
from irisd.store.log import LogQuery
from irisd.store.records import Eye

_RECENT_VISITS = 100  # read from the log, for all of their eyes
_JUDGED_VISITS = 20  # of each eye
FEWEST_VISITS = 5  # with fewer, one poor visit would decide the advice
_THIN_MARGIN = 0.03  # of distance: about as much as it varies from visit to visit
_MOST_RESCUES = 0.25  # the share of visits that may need the second stage


class EyeRecord(Struct, frozen=True):
    """How an eye has done in its latest visits."""

    eye: Side
    enrolled: datetime
    frames: int
    visits: int
    last_seen: datetime | None
    distance: float | None  # the median
    margin: float | None  # the median, inside the threshold
    rescued: int  # visits that needed the blob matcher
    enrol_again: str | None  # why, if it is time to


class Standing(Struct, frozen=True):
    member: Member
    consent: Consent | None
    refusal: Denial | None  # what would keep them out of this door at this moment
    matching: list[EyeRecord]
    schedules: list[str]  # all of their own that apply
    calendar: Calendar


class GetStanding(Operation[Standing]):
    role: ClassVar[Role] = Role.VIEWER
    name: str

    def run(self, context: Context) -> Standing:
        store, person = context.store, context.find(self.name)
        calendar, lockdown = store.calendar(), store.lockdown()
        listed = context.held_bans.applied_to(person)  # None if their removal is held
        refusal = refusal_now(
            listed, calendar, context.door, context.now, context.clock_trusted, lockdown=lockdown
        )
        kinds = (EventKind.GRANTED, EventKind.DENIED, EventKind.ENROLLED)
        history = store.events(LogQuery((person.id,), kinds, limit=_RECENT_VISITS, newest=True))
        matching = [
            _eye_record(eye, _since_enrollment(history, eye.side), store.is_damaged(eye.id))
            for eye in sorted(eyes_in_force(context, person), key=lambda eye: eye.side)
        ]
        member = with_eyes(context, person)
        return Standing(member, person.consent, refusal, matching, person.schedules, calendar)


def _since_enrollment(history: list[Event], side: Side) -> list[Event]:
    visits: list[Event] = []
    for event in history:
        if event.eye == side:
            visits = [] if event.event == EventKind.ENROLLED else [*visits, event]
    return visits[-_JUDGED_VISITS:]


def _eye_record(eye: Eye, visits: list[Event], damaged: bool) -> EyeRecord:
    scores = [(v.distance, v.threshold) for v in visits if v.distance is not None and v.threshold]
    margin = median(threshold - distance for distance, threshold in scores) if scores else None
    rescued = sum(visit.stage == "blob" for visit in visits)
    if damaged:
        enrol_again = "its template is damaged"
    elif len(visits) >= FEWEST_VISITS and rescued > _MOST_RESCUES * len(visits):
        enrol_again = "it often needs the second stage"
    elif len(visits) >= FEWEST_VISITS and margin is not None and margin < _THIN_MARGIN:
        enrol_again = "it only just matches"
    else:
        enrol_again = None
    return EyeRecord(
        eye.side,
        eye.enrolled,
        eye.frames,
        len(visits),
        visits[-1].time if visits else None,
        median(distance for distance, _ in scores) if scores else None,
        margin,
        rescued,
        enrol_again,
    )
