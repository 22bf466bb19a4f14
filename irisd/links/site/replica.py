"""This door's copy of what a site shares: records, their digests, and the eyes that go with them.

A record is a person or their tombstone, the calendar, or one site lockdown. Each merges by the
rules that `irisd merge` uses, so doors that have seen the same edits hold the same bytes.
"""

import hashlib
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, msgpack, structs

from irisd.access.edits import FIELDS, check_history, edited, merged, retiring
from irisd.access.events import EventKind
from irisd.access.people import Hold, Person
from irisd.access.rights import has_door, widened
from irisd.access.schedules import Calendar, merged_calendar
from irisd.access.versions import Author, Edits, Register, joined, overwritten
from irisd.admin.base import MANAGER, Context
from irisd.admin.merge import take_eye, take_person, take_removal, wants_eye
from irisd.admin.people import is_retired, save_change
from irisd.admin.settings import SetLockdown, save_calendar
from irisd.admin.site_members import Keyring, Signed, canonical, digest_of
from irisd.store.records import Eye, Scope, Setting, Table, Tombstone, WholeEye

BUCKETS = 256  # at 10,000 people, a difference is narrowed down to about 40 records
DIGEST_BYTES = 16
CALENDAR_KEY = "calendar"
_PERSON, _LOCKDOWN = "person/", "lockdown/"
_PAGE_PEOPLE = 200


class ListedEye(Struct, frozen=True, array_like=True):
    eye: Eye
    checksum: bytes  # so that a manager can take back a lost eye from a door that it does not trust


class PersonRecord(Struct, frozen=True, tag=True):
    person: Person
    eyes: tuple[ListedEye, ...]  # all of theirs, whether or not this door holds them


class RemovalRecord(Struct, frozen=True, tag=True):
    tombstone: Tombstone


class CalendarRecord(Struct, frozen=True, tag=True):
    calendar: Calendar
    zone_edits: Edits


class LockdownRecord(Struct, frozen=True, tag=True):
    """One order. Ending it ends no other, so a lockdown that was not seen still holds."""

    id: str
    ended: bool = False


SiteRecord = PersonRecord | RemovalRecord | CalendarRecord | LockdownRecord
_decode_record = msgpack.Decoder(SiteRecord).decode


class Note(Struct, frozen=True, omit_defaults=True):
    """What a record has beyond the store's own tables."""

    eyes: tuple[ListedEye, ...] = ()
    zone: str = ""
    zone_edits: Edits = ()
    # A manager's signature, kept by other doors to pass on. It is for the record of this digest.
    digest: bytes = b""
    signer: str = ""
    signature: bytes = b""


NOTES: Table[Note] = Table("site-notes", Note, scope=Scope.SITE)
LOCKDOWNS: Table[bool] = Table("site-lockdowns", bool, scope=Scope.SITE)  # whether each has ended
# A site's order to end a lockdown leaves alone one that was begun at this door by itself.
LOCKED_BY_SITE = Setting("site-locked", bool, False, scope=Scope.SITE)


def person_key(person_id: str) -> str:
    return _PERSON + person_id


def key_of(record: SiteRecord) -> str:
    match record:
        case PersonRecord():
            return person_key(record.person.id)
        case RemovalRecord():
            return person_key(record.tombstone.id)
        case LockdownRecord():
            return _LOCKDOWN + record.id
    return CALENDAR_KEY


def read_record(signed: Signed) -> SiteRecord:
    record: SiteRecord = _decode_record(signed.content)
    return record


def begins_lockdown(record: SiteRecord) -> bool:
    """The one record that any door may sign for itself."""
    return isinstance(record, LockdownRecord) and not record.ended


def eye_checksum(whole: WholeEye) -> bytes:
    parts = (hashlib.sha256(part or b"").digest() for part in (whole.template, whole.textures))
    return digest_of(b"".join(parts))


class DigestIndex:
    """The digest of each record, summed by bucket and in all. One change costs one XOR of each."""

    def __init__(self) -> None:
        self._buckets: list[dict[str, bytes]] = [{} for _ in range(BUCKETS)]
        self._sums = [0] * BUCKETS
        self._root = 0

    @property
    def root(self) -> bytes:
        return self._root.to_bytes(DIGEST_BYTES)

    def get(self, key: str) -> bytes | None:
        return self._buckets[_bucket(key)].get(key)

    def set(self, key: str, digest: bytes | None) -> bool:
        """Whether that changed it."""
        at = _bucket(key)
        old = self._buckets[at].pop(key, None)
        if digest:
            self._buckets[at][key] = digest
        change = int.from_bytes(old or b"") ^ int.from_bytes(digest or b"")
        self._sums[at] ^= change
        self._root ^= change
        return bool(change)

    def sums(self) -> bytes:
        return b"".join(each.to_bytes(DIGEST_BYTES) for each in self._sums)

    def differing(self, sums: bytes, start: int, enough: int) -> tuple[dict[str, bytes], int]:
        """The digests in the buckets whose sums are not those given, and the bucket to go on at."""
        found: dict[str, bytes] = {}
        for at in range(start, BUCKETS):
            if len(found) >= enough:
                return found, at
            if int.from_bytes(sums[at * DIGEST_BYTES : (at + 1) * DIGEST_BYTES]) != self._sums[at]:
                found |= self._buckets[at]
        return found, BUCKETS


def _bucket(key: str) -> int:
    """Lockdowns and the calendar come first, so that a door has them before it has the people."""
    return 1 + zlib.crc32(key.encode()) % (BUCKETS - 1) if key.startswith(_PERSON) else 0


class Taken(NamedTuple):
    key: str
    is_news: bool  # the outcome is a record that no door has yet signed


class Replica:
    """Reads the whole store when it is made. After that, tell it of each change with `refresh`."""

    def __init__(
        self, context: Context, keyring: Keyring, *, holds_every_eye: bool, handing_over: bool
    ) -> None:
        self._keyring, self._holds_every_eye = keyring, holds_every_eye
        self._handing_over = (
            handing_over  # its people are still a lone door's, and so are their eyes
        )
        self.index = DigestIndex()
        self.missing_eyes: dict[str, ListedEye] = {}  # by id
        self._missing_of: dict[str, list[str]] = {}  # their ids, by person
        self.is_manager = context.store.get(MANAGER)
        self._calendar = context.store.calendar()
        store = context.store
        self._refresh_people(context)
        for tombstone in store.tombstone_records():
            self._index(RemovalRecord(tombstone))
        for order, ended in store.records(LOCKDOWNS).items():
            self._index(LockdownRecord(order, ended))
        self.refresh(context, [])

    # Reading

    def record(self, context: Context, key: str) -> SiteRecord | None:
        store = context.store
        if key == CALENDAR_KEY:
            calendar = structs.replace(store.calendar(), door=None)
            return CalendarRecord(calendar, _note(context, key).zone_edits)
        if key.startswith(_LOCKDOWN):
            ended = store.record(LOCKDOWNS, order := key.removeprefix(_LOCKDOWN))
            return None if ended is None else LockdownRecord(order, ended)
        if person := store.person(key.removeprefix(_PERSON)):
            return _person_record(person, _note(context, key).eyes)
        tombstone = store.tombstone(key.removeprefix(_PERSON))
        return RemovalRecord(tombstone) if tombstone else None

    def signed(self, context: Context, key: str) -> Signed | None:
        """A record as it travels: with this manager's signature, or another's if it still fits."""
        record = self.record(context, key)
        if record is None:
            return None
        content = canonical(record)
        if self.is_manager:
            return self._keyring.sign("record", content)
        note = _note(context, key)
        fits = note.digest == digest_of(content)
        return Signed(content, note.signer, note.signature) if fits else Signed(content)

    def all_signed(self, context: Context, keys: Iterable[str]) -> list[Signed]:
        return [signed for key in keys if (signed := self.signed(context, key))]

    def holds(self, context: Context, key: str, digest: bytes) -> bool:
        """Whether the door has that record, or has removed the person that it is about."""
        if self.index.get(key) == digest:
            return True
        person_id = key.removeprefix(_PERSON)
        erasure = RemovalRecord(Tombstone(person_id, erased=True))
        return context.store.is_removed(person_id) and digest != digest_of(canonical(erasure))

    # Following the store

    def refresh(self, context: Context, people: Iterable[str]) -> list[str]:
        """Looks again at these people and the calendar. Returns the keys of what has changed."""
        store = context.store
        changed = [CALENDAR_KEY] if self._refresh_calendar(context) else []
        changed += [person_key(id_) for id_ in people if self._refresh_id(context, id_)]
        if store.get(LOCKED_BY_SITE) and not store.lockdown():
            store.set(LOCKED_BY_SITE, False)
        return changed

    def reread(self, context: Context, keys: list[str]) -> None:
        """After the store has rolled back a change to these records."""
        for key in keys:
            if key.startswith(_LOCKDOWN):
                record = self.record(context, key)
                self.index.set(key, digest_of(canonical(record)) if record else None)
        people = {key.removeprefix(_PERSON) for key in keys if key.startswith(_PERSON)}
        self.refresh(context, people)

    def _index(self, record: SiteRecord) -> bool:
        return self.index.set(key_of(record), digest_of(canonical(record)))

    def _refresh_calendar(self, context: Context) -> bool:
        before, self._calendar = self._calendar, context.store.calendar()
        note = _note(context, CALENDAR_KEY)
        if self.is_manager and note.zone != self._calendar.zone:
            edits = overwritten(note.zone_edits, context.author)
            note = Note(zone=self._calendar.zone, zone_edits=edits)
            context.store.put(NOTES, CALENDAR_KEY, note)
        if not self._holds_every_eye and _groups_here(before) != _groups_here(self._calendar):
            self._refresh_people(context)
        return self._index(
            CalendarRecord(structs.replace(self._calendar, door=None), note.zone_edits)
        )

    def _refresh_people(self, context: Context) -> None:
        after = ""
        while page := context.store.people_after(after, _PAGE_PEOPLE):
            with context.store.batch():
                for person in page:
                    self._refresh_person(context, person)
            after = page[-1].id

    def _refresh_id(self, context: Context, person_id: str) -> bool:
        if person := context.store.person(person_id):
            return self._refresh_person(context, person)
        self._set_missing(person_id, [])
        key = person_key(person_id)
        if _note(context, key).eyes:
            context.store.delete(NOTES, key)
        tombstone = context.store.tombstone(person_id)
        return self._index(RemovalRecord(tombstone)) if tombstone else self.index.set(key, None)

    def _refresh_person(self, context: Context, person: Person, note: Note | None = None) -> bool:
        store, key = context.store, person_key(person.id)
        listed = (note or _note(context, key)).eyes
        held = {eye.id for eye in store.enrollments(person.id)}
        if self.is_manager and (unlisted := held - {each.eye.id for each in listed}):
            wholes = filter(None, map(store.whole_eye, unlisted))
            listed += tuple(ListedEye(whole.eye, eye_checksum(whole)) for whole in wholes)
            store.put(NOTES, key, Note(_person_record(person, listed).eyes))
        record = _person_record(person, listed)
        if self._holds_every_eye or has_door(person, self._calendar, self._calendar.door or ""):
            absent = (each for each in record.eyes if each.eye.id not in held)
            self._set_missing(person.id, [each for each in absent if wants_eye(store, each.eye)])
        elif not self._handing_over:
            self._set_missing(person.id, [])
            for eye_id in held:
                store.remove_eye(eye_id)
                context.changed_people.add(person.id)
        return self._index(record)

    def _set_missing(self, person_id: str, eyes: list[ListedEye]) -> None:
        for eye_id in self._missing_of.pop(person_id, []):
            self.missing_eyes.pop(eye_id, None)
        if eyes:
            self._missing_of[person_id] = [each.eye.id for each in eyes]
            self.missing_eyes |= {each.eye.id: each for each in eyes}

    # Taking what other doors say

    def merge(self, context: Context, signed: Signed, record: SiteRecord, where: str) -> Taken:
        """Merges a record that a manager has signed, or a lockdown that any door has begun."""
        key, digest = key_of(record), digest_of(signed.content)
        before = self.index.get(key)
        if before == digest and self.is_manager:
            return Taken(key, False)
        old = note = _note(context, key)
        match record:
            case PersonRecord():
                if person := take_person(context, record.person, where):
                    eyes = _person_record(person, note.eyes + record.eyes).eyes
                    note = structs.replace(note, eyes=eyes)
                    self._refresh_person(context, person, note)
            case RemovalRecord():
                take_removal(context, record.tombstone, where)
                self._refresh_id(context, record.tombstone.id)
                note = structs.replace(note, eyes=())
            case CalendarRecord():
                note = self._merge_calendar(context, record, note, where)
            case LockdownRecord():
                self._merge_lockdown(context, record)
        after = self.index.get(key)
        if after == digest and signed.signature and not self.is_manager:
            note = _with_signature(note, signed)
        if note != old:
            context.store.put(NOTES, key, note)
        return Taken(key, after not in (before, digest))

    def _merge_calendar(
        self, context: Context, theirs: CalendarRecord, note: Note, where: str
    ) -> Note:
        ours = context.store.calendar()
        zones = (
            Register(ours.zone, note.zone_edits),
            Register(theirs.calendar.zone, theirs.zone_edits),
        )
        zone, edits = joined(*zones, str, lambda rivals: rivals[-1])
        calendar = structs.replace(merged_calendar(ours, theirs.calendar), zone=zone)
        return self._put_calendar(context, calendar, edits, where)

    def _put_calendar(self, context: Context, calendar: Calendar, edits: Edits, where: str) -> Note:
        if calendar != context.store.calendar():
            save_calendar(context, calendar, where)
        note = structs.replace(_note(context, CALENDAR_KEY), zone=calendar.zone, zone_edits=edits)
        context.store.put(NOTES, CALENDAR_KEY, note)
        self._refresh_calendar(context)
        return note

    def _merge_lockdown(self, context: Context, order: LockdownRecord) -> None:
        store = context.store
        had_ended = store.record(LOCKDOWNS, order.id)
        if had_ended or had_ended == order.ended:
            return
        store.put(LOCKDOWNS, order.id, order.ended)
        self._index(order)
        if not order.ended and not store.lockdown():
            SetLockdown(True).run(context)
            store.set(LOCKED_BY_SITE, True)
        elif store.get(LOCKED_BY_SITE) and all(store.records(LOCKDOWNS).values()):
            SetLockdown(False).run(context)
            store.set(LOCKED_BY_SITE, False)

    def order_lockdown(self, context: Context, begun: str | None) -> list[str]:
        """Begins the lockdown of this id, or ends all that this door knows of. Gives their keys."""
        store = context.store
        standing = [order for order, ended in store.records(LOCKDOWNS).items() if not ended]
        orders = (
            [LockdownRecord(begun)] if begun else [LockdownRecord(id_, True) for id_ in standing]
        )
        with store.transaction():
            # The daemon ends this door's own, once the order is out.
            store.set(LOCKED_BY_SITE, bool(begun))
            for order in orders:
                self._merge_lockdown(context, order)
        return list(map(key_of, orders))

    def weigh(self, context: Context, record: SiteRecord, door: str) -> bool:
        """A manager takes what is safe from a record that no manager has signed. True if any was.

        That door may have been stolen. So it can take rights away, which a manager can undo, but
        can neither give them nor delete anyone.
        """
        ours = _person_of(context, record)
        if ours is None:
            return False
        save_change(context, ours, self._weighed(context, ours, record, door), f"at {door}")
        return self._refresh_id(context, ours.id)

    def _weighed(self, context: Context, ours: Person, record: SiteRecord, door: str) -> Person:
        if isinstance(record, PersonRecord):
            return narrowed(ours, record.person, self._calendar, context.author)
        hold = Hold(f"removed at {door}; remove them at a manager too")
        return ours if ours.hold else edited(ours, context.author, hold=hold)

    def ban_in(
        self, context: Context, record: SiteRecord, unsigned_at: str | None
    ) -> Person | Tombstone | None:
        """What the door should hold of a record that it cannot save, if that takes rights away.

        `unsigned_at` names the door that offered it, unless a manager has signed it.
        """
        stored = _person_of(context, record)
        ours = stored and context.held_bans.applied_to(stored)
        if ours is None:
            return None
        if unsigned_at:
            after = self._weighed(context, ours, record, unsigned_at)
        elif isinstance(record, PersonRecord):
            check_history(record.person)
            after = merged(ours, record.person)
        else:
            return record.tombstone if isinstance(record, RemovalRecord) else None
        withdraws = after.withdrew_consent and not ours.withdrew_consent
        return after if withdraws or widened(after, ours, context.store.calendar()) else None

    def replace(self, context: Context, key: str, signed: Signed | None, where: str) -> None:
        """Puts a manager's record in place of this door's own, which that manager has weighed."""
        store, record = context.store, read_record(signed) if signed else None
        ours = store.person(key.removeprefix(_PERSON))
        if signed is None:
            if ours:
                context.log(EventKind.REMOVED, ours, detail=f"the site has no such record {where}")
                store.forget(ours.id)
                context.changed_people.add(ours.id)
                self._refresh_id(context, ours.id)
            return
        assert record is not None
        if isinstance(record, CalendarRecord):
            calendar = structs.replace(record.calendar, door=self._calendar.door)
            self._put_calendar(context, calendar, record.zone_edits, where)
        elif isinstance(record, PersonRecord) and ours:
            person = record.person
            if not self._handing_over:
                person = _keeping_restrictions(person, merged(ours, person), self._calendar)
            save_change(context, ours, person, where)
            store.put(NOTES, key, Note(record.eyes))
        self.merge(context, signed, record, where)

    # Eyes

    def eye_for(self, context: Context, eye_id: str, door: str | None) -> WholeEye | None:
        """A sound copy, if its owner may enter at that door. None stands for a manager."""
        store = context.store
        eye = store.eye(eye_id)
        person = eye and store.person(eye.person)
        if not person or (door and not has_door(person, self._calendar, door)):
            return None
        whole = store.whole_eye(eye_id)
        return structs.replace(whole, mask=None) if whole and not whole.damaged else None

    def take_eye(self, context: Context, whole: WholeEye, trusted: bool, where: str) -> bool:
        """From a door that is no manager, only the very bytes that a manager once listed."""
        listed = self.missing_eyes.get(whole.eye.id)
        if not listed or whole.eye != listed.eye:
            return False
        if not (trusted or eye_checksum(whole) == listed.checksum):
            return False
        taken = take_eye(context, whole, where)
        self._refresh_id(context, whole.eye.person)
        return taken

    def lacks_eyes_of(self, key: str) -> bool:
        return key.removeprefix(_PERSON) in self._missing_of

    def hold_twins(
        self, context: Context, eyes: list[WholeEye], owners: dict[str, str]
    ) -> list[str]:
        """Disables both records of an eye, or a ban on one would leave the other to open doors."""
        pairs = ({each.eye.person, owners.get(each.eye.id, each.eye.person)} for each in eyes)
        twins = {id_ for pair in pairs if len(pair) > 1 for id_ in pair}
        hold = Hold(
            "one eye was enrolled as two people at two managers: remove one, enable the other"
        )
        for person in filter(None, map(context.store.person, sorted(twins))):
            if person.hold is None:
                save_change(context, person, edited(person, context.author, hold=hold))
        return [person_key(id_) for id_ in twins if self._refresh_id(context, id_)]

    def want_damaged_eyes(self, context: Context, person_id: str) -> None:
        listed = _note(context, person_key(person_id)).eyes
        damaged = [each for each in listed if context.store.is_damaged(each.eye.id)]
        absent = [self.missing_eyes[id_] for id_ in self._missing_of.get(person_id, [])]
        self._set_missing(person_id, damaged + absent)


def narrowed(ours: Person, theirs: Person, calendar: Calendar, author: Author) -> Person:
    """Takes from an untrusted record only the unseen edits that give nothing.

    Each becomes an edit of our own, since that record's history is not to be believed either.
    """
    offered, result = merged(ours, theirs), ours
    for name, field in FIELDS.items():
        if not field.shared.right or offered.history.get(name) == ours.history.get(name):
            continue
        old, new = field.read(ours), field.read(offered)
        if name == "schedule":  # no name is stricter than another, so its hours are weighed
            new = theirs.schedule
            is_stricter = calendar.spelling(new) is not None
        else:
            # Of an edit that both gives and takes, such as a swap of groups, what it takes.
            strictest = field.shared.strictest([old, new])
            new, is_stricter = strictest, strictest != old or new == old
        after = edited(result, author, **field.attributes(new))
        if is_stricter and not widened(result, after, calendar):
            result = after
    return result


def _keeping_restrictions(site: Person, both: Person, calendar: Calendar) -> Person:
    """The site's record, with whatever this door took away that the manager could not take."""
    kept = [way for way in widened(both, site, calendar) if way in FIELDS and way in both.history]
    if both.withdrew_consent:
        kept.append("consent")
    for name in kept:
        values = FIELDS[name].attributes(FIELDS[name].read(both))
        site = structs.replace(site, history=site.history | {name: both.history[name]}, **values)
    return retiring(site, both.retired_eyes)


def _person_of(context: Context, record: SiteRecord) -> Person | None:
    """Whom it is about, if they are listed here."""
    key = key_of(record)
    return context.store.person(key.removeprefix(_PERSON)) if key.startswith(_PERSON) else None


def _person_record(person: Person, listed: Iterable[ListedEye]) -> PersonRecord:
    # Sorted, so that doors keep the same one of two listings of an eye.
    living = sorted((each for each in listed if not is_retired(each.eye, person)), key=canonical)
    return PersonRecord(person, tuple({each.eye.id: each for each in living}.values()))


def _groups_here(calendar: Calendar) -> set[str]:
    return {
        name for name in calendar.groups if calendar.schedules_given([name], calendar.door or "")
    }


def _note(context: Context, key: str) -> Note:
    return context.store.record(NOTES, key) or Note()


def _with_signature(note: Note, signed: Signed) -> Note:
    digest = digest_of(signed.content)
    return structs.replace(note, digest=digest, signer=signed.signer, signature=signed.signature)
