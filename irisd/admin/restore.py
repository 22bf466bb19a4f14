"""Replacing the store with a staged backup.

A restore turns rights back, and says first whose it would widen. It never undoes a lockdown, an
administrator's `disable`, an erasure or a withdrawal of consent. In a site it undoes nothing: the
backup is merged with what the door has, since other doors rely on that.
"""

from contextlib import closing

from msgspec import Struct, structs

from irisd.access.edits import FIELDS, differences, edited, merged, retiring
from irisd.access.events import EventKind
from irisd.access.people import Hold, Person
from irisd.access.rights import widened
from irisd.access.schedules import Calendar, merged_calendar
from irisd.access.versions import Author
from irisd.admin.base import Context, Operation
from irisd.admin.people import is_retired
from irisd.errors import Refused
from irisd.store.database import Unreadable
from irisd.store.records import Scope, Tombstone, WholeEye
from irisd.store.salvage import Salvage
from irisd.store.staging import Staging
from irisd.store.store import Store

_BANS_AND_PARDONS = (EventKind.DISABLED, EventKind.ENABLED)
_LOCKDOWN_ORDERS = (EventKind.LOCKDOWN, EventKind.LOCKDOWN_ENDED)


class RestorePlan(Struct, frozen=True):
    """What a restore would do. Its JSON is the public form."""

    people: int  # in the backup
    eyes: int
    overwrites: bool  # whether there is anything here to lose
    damage: str | None  # what is wrong with the present store
    lost: list[str]
    returning: list[str]  # removed since the backup
    reverted: list[str]  # such as 'Ada (valid_until: 2031-03-31 -> none)'
    widened: list[str]  # such as 'Ada (valid_until, schedule)'
    calendar: list[str]  # such as 'schedule office: Mon 09:00-12:00 -> Mon 09:00-17:00'
    still_disabled: list[str]
    unknown: list[str]  # whose present rights cannot be read, and so cannot be compared


class PlanRestore(Operation[RestorePlan]):
    token: str

    def run(self, context: Context) -> RestorePlan:
        with closing(_Restoration(context, self.token)) as restoration:
            return restoration.plan()


class Restore(Operation[str | None]):
    """Gives the path at which a damaged store was set aside, if there was one."""

    token: str
    agreed: RestorePlan

    def run(self, context: Context) -> str | None:
        with closing(_Restoration(context, self.token)) as restoration:
            if restoration.plan() != self.agreed:
                raise Refused("people were changed meanwhile; nothing was restored: try again")
            return restoration.carry_out()


class MendEyes(Operation[int]):
    """Replaces damaged eyes with sound copies, changes nothing else, and counts them."""

    eyes: list[WholeEye]

    def run(self, context: Context) -> int:
        store, mended = context.store, 0
        for whole in self.eyes:
            same = store.eye(whole.eye.id) == whole.eye
            if same and not whole.damaged and store.is_damaged(whole.eye.id):
                with store.transaction():
                    store.add_eye(whole)
                    person = store.person(whole.eye.person)
                    context.log(EventKind.RESTORED, person, eye=whole.eye.side)
                context.changed_people.add(whole.eye.person)
                mended += 1
        return mended


class _Restoration:
    """Works out, from the backup and the present store, what the store will hold afterwards."""

    def __init__(self, context: Context, token: str) -> None:
        self._context = context
        self._damage = _damage(context.store)
        self._staged = Staging(context.store.state_dir, token)
        self._author = Author(self._staged.replica(), context.now)
        self._present = present = Salvage(context.store.state_dir)
        self._in_site = bool(
            present.calendar.door if present.calendar else present.records[Scope.SITE]
        )
        self._backed_up = {person.id: person for person in self._staged.people()}
        self._calendar = self._staged.calendar()
        if self._in_site and present.calendar:
            self._calendar = merged_calendar(present.calendar, self._calendar)
        in_force = context.held_bans.applied_to_all(present.people.values())
        self._holds = {person.id: person.hold for person in in_force if person.hold}
        self._gone = self._lasting_tombstones()
        self._people = {
            person.id: person
            for person in (*map(self._restored, self._backed_up.values()), *self._newcomers_kept())
            if person.id not in self._gone
        }
        for person_id, hold in self._bans_by_eye().items():
            self._people[person_id] = edited(self._people[person_id], self._author, hold=hold)

    def close(self) -> None:
        self._present.close()
        self._staged.close()

    def plan(self) -> RestorePlan:
        present, calendar = self._present, self._present.calendar
        pairs = [
            (now, self._people[id_]) for id_, now in present.people.items() if id_ in self._people
        ]
        strangers = [person for id_, person in self._people.items() if id_ not in present.people]
        returning = {person.id: person.name for person in strangers if self._was_removed(person.id)}
        eye_changes = self._eye_changes()
        in_use = bool(present.people or present.tombstones or (calendar and calendar.schedules))
        changes = [
            (now, differences(now, then) + eye_changes.get(now.id, [])) for now, then in pairs
        ]
        gains = [
            (now, widened(now, then, calendar or self._calendar, self._calendar))
            for now, then in pairs
        ]
        # A sound store has never had these. A damaged one may have, with fewer rights.
        others = [person for person in strangers if person.id not in returning and person.active]
        if not self._damage and in_use:
            gains += [(person, ["added"]) for person in others]
        return RestorePlan(
            *self._staged.counts(),
            overwrites=in_use or self._damage is not None,
            damage=self._damage,
            lost=[person.name for id_, person in present.people.items() if id_ not in self._people],
            returning=list(returning.values()),
            reverted=[f"{person.name} ({'; '.join(what)})" for person, what in changes if what],
            widened=[f"{person.name} ({', '.join(ways)})" for person, ways in gains if ways],
            calendar=self._calendar_changes(),
            still_disabled=[
                person.name
                for id_, person in self._people.items()
                if person.hold and not (id_ in self._backed_up and self._backed_up[id_].hold)
            ],
            unknown=[person.name for person in others] if self._damage else [],
        )

    def carry_out(self) -> str | None:
        context, staged, present = self._context, self._staged, self._present
        with staged.transaction():
            for tombstone in self._gone.values():
                staged.bury(tombstone)
            for person in self._people.values():
                if person != self._backed_up.get(person.id):
                    staged.save_person(person)
            self._settle_eyes()
            staged.set_calendar(self._calendar)
            self._settle_records()
            if self._in_lockdown():
                staged.set_lockdown(True)
        keep_old = self._damage is not None
        try:
            staged.carry_over_log(context.store.database)
        except Unreadable:
            keep_old = True
        logged = staged.append([context.stamp(EventKind.RESTORED)])
        present.close()
        aside = context.store.replace_with(staged, keep_old=keep_old)
        context.events += logged
        return str(aside) if aside else None

    def _lasting_tombstones(self) -> dict[str, Tombstone]:
        present = self._present
        logged = present.removals_in_log() - present.people.keys() if self._damage else set()
        return {
            id_: tombstone
            for id_, tombstone in (
                {id_: Tombstone(id_) for id_ in logged} | present.tombstones
            ).items()
            if tombstone.erased or self._in_site or id_ not in self._backed_up
        }

    def _restored(self, then: Person) -> Person:
        now = self._present.people.get(then.id)
        if now is None:
            gone = self._damage or then.id in self._present.tombstones
            return self._with_logged_orders(then) if gone else then
        if self._in_site:
            return merged(now, then)
        lasting = {"hold", "enabled"} if now.hold else set()
        if now.withdrew_consent:
            lasting.add("consent")
            then = retiring(then, now.retired_eyes)
        return _turned_back(now, then, lasting, self._author)

    def _with_logged_orders(self, person: Person) -> Person:
        """Their record was removed or is damaged, but the log may tell of a ban or a withdrawal."""
        order = self._present.last_event(_BANS_AND_PARDONS, person.id)
        if person.active and order and order.event == EventKind.DISABLED:
            hold = Hold("disabled since the backup that was restored", order.actor)
            person = edited(person, self._author, hold=hold)
        deleted, eyes = self._present.deleted_sides(person.id), self._staged.enrollments(person.id)
        return retiring(person, (eye.id for eye in eyes if eye.side in deleted))

    def _bans_by_eye(self) -> dict[str, Hold]:
        """For each in the backup whose eye has since been enrolled for someone now disabled."""
        present, staged, holds = self._present, self._staged, self._holds
        banned = [eye for eye in present.eyes if eye.person in holds and not staged.eye(eye.id)]
        here = {eye.id for eye in present.eyes}
        returning = [eye for eye in staged.enrollments() if eye.id not in here] if banned else []
        returning = [
            eye
            for eye in returning
            if (owner := self._people.get(eye.person))
            and not (owner.hold or is_retired(eye, owner))
        ]
        if not returning:
            return {}
        from irisd.admin.gallery import StoredGallery  # with numpy, which most restores do without
        from irisd.matching.gallery import Gallery

        finder, owners = StoredGallery(Gallery(), self._context), {e.id: e.person for e in banned}
        finder.load_whole(filter(None, (present.sound_eye(eye.id) for eye in banned)))
        return {
            eye.person: holds[owners[twin]]
            for eye in returning
            if (whole := staged.whole_eye(eye.id))
            for twin in finder.twins_of([whole]).values()
        }

    def _newcomers_kept(self) -> list[Person]:
        """Of those added since. To forget a ban would let a merge or an import bring them back."""
        return [
            person
            for id_, person in self._present.people.items()
            if id_ not in self._backed_up
            and (id_ in self._holds or self._in_site)
            and not self._staged.is_removed(id_)
        ]

    def _was_removed(self, person_id: str) -> bool:
        """A damaged store may have lost the tombstone, so its log is asked too."""
        present = self._present
        return person_id in present.tombstones or bool(
            self._damage and present.last_event((EventKind.REMOVED,), person_id)
        )

    def _in_lockdown(self) -> bool:
        """If anything says so: damage to one record of a lockdown must not end it."""
        context, present = self._context, self._present
        if context.in_lockdown or present.lockdown:
            return True
        if self._in_site and present.calendar is None and self._calendar.door is None:
            return True  # or a door of a site would come back as a lone one, which admits everyone
        if not self._damage or present.lockdown is not None:
            return False
        last = present.last_event(_LOCKDOWN_ORDERS)
        return context.store.has_lockdown_mark() or bool(last and last.event == EventKind.LOCKDOWN)

    def _keeps_own_eyes(self, person_id: str) -> bool:
        return person_id in self._people and (self._in_site or person_id not in self._backed_up)

    def _eye_changes(self) -> dict[str, list[str]]:
        incoming = {eye.id for eye in self._staged.enrollments()}
        changes: dict[str, list[str]] = {}
        for eye in self._present.eyes:
            if eye.id not in incoming and not self._keeps_own_eyes(eye.person):
                changes.setdefault(eye.person, []).append(f"loses the {eye.side} eye's enrolment")
        return changes

    def _settle_eyes(self) -> None:
        staged = self._staged
        for eye in staged.enrollments():
            if eye.id in self._people[eye.person].retired_eyes:
                staged.remove_eye(eye.id)
        for eye in self._present.eyes:
            missing = self._keeps_own_eyes(eye.person) and staged.eye(eye.id) is None
            wanted = staged.is_damaged(eye.id) or (
                missing and eye.id not in self._people[eye.person].retired_eyes
            )
            if wanted and (whole := self._present.sound_eye(eye.id)):
                staged.add_eye(whole)

    def _settle_records(self) -> None:
        staged, present = self._staged, self._present.records
        # What the backup says nothing of stays, such as which newcomer clashed with a leaver.
        backed_up = {(record.kind, record.key) for record in staged.records_in(Scope.BACKUP)}
        kept = [each for each in present[Scope.BACKUP] if (each.kind, each.key) not in backed_up]
        if self._in_site:
            kept += present[Scope.SITE]
            if not self._damage:  # or else the backup's fill any gaps
                staged.drop_records(Scope.SITE)
        for record in kept + present[Scope.DOOR]:
            staged.save_record(record)

    def _calendar_changes(self) -> list[str]:
        if self._present.calendar is None:
            lost = "the present hours cannot be read, so any that were narrowed since would widen"
            return [lost] if self._damage else []
        now, then = _calendar_entries(self._present.calendar), _calendar_entries(self._calendar)
        return [
            f"{key}: {now.get(key, 'none')} -> {then.get(key, 'none')}"
            for key in sorted(now | then)
            if now.get(key) != then.get(key)
        ]


def _damage(store: Store) -> str | None:
    """Raises any fault that a restore would not mend, such as a store from a newer irisd."""
    try:
        if store.exists():
            store.check()
    except Unreadable as error:
        return error.cause
    return None


def _turned_back(now: Person, then: Person, lasting: set[str], author: Author) -> Person:
    """The backup's values, under histories that keep later merges safe.

    A value that goes back is an edit that has seen nothing since the backup. So where a merge
    brings any later order, even one that this door had overruled, the stricter of the two wins.
    """
    if now == then:
        return then
    both, person = merged(now, then), then
    for name, field in FIELDS.items():
        has_rivals = len(then.history.get(name, ())) > 1  # which an edit would settle
        if name in lasting or has_rivals or field.read(now) == field.read(then):
            source = now if name in lasting else both
            history = {key: edits for key, edits in source.history.items() if key == name}
            values = field.attributes(field.read(source))
            person = structs.replace(person, history=person.history | history, **values)
        else:
            person = edited(person, author, **field.attributes(field.read(then)))
    return person


def _calendar_entries(calendar: Calendar) -> dict[str, str]:
    entries = {"time zone": calendar.zone, "this door's name": calendar.door or "none"}
    for name, hours in calendar.schedules.items():
        entries[f"schedule {name}"] = "; ".join(map(str, hours)) or "never"
    for name, doors in calendar.groups.items():
        entries[f"group {name}"] = " ".join(map("=".join, sorted(doors.items()))) or "no door"
    return entries | {str(day): "holiday" for day in calendar.holidays}
