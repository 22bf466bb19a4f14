"""Making a site, and adding and evicting its doors. `links.site` then keeps them in step."""

import base64
from datetime import date, datetime, timedelta
from enum import StrEnum
from itertools import count
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta, Struct, structs

from irisd.access.edits import edited
from irisd.access.events import EventKind
from irisd.access.people import name_key, new_id
from irisd.access.roles import Role
from irisd.access.schedules import ALWAYS, Calendar, edited_calendar
from irisd.admin.base import MANAGER, Context, Operation, some_of
from irisd.admin.site_members import (
    DoorList,
    DoorName,
    Key,
    Keyring,
    Membership,
    PrivateKeys,
    SiteDoor,
    checked_door_name,
    digest_of,
    new_key,
)
from irisd.errors import BadInput, Refused
from irisd.store.reader import StoreReader
from irisd.store.records import Scope, Table, WholeEye
from irisd.vision.encoders.registry import DEFAULT_ENCODER

MAX_DOORS = 250
INVITATION_LIFE = timedelta(days=7)
MAX_INVITATION_BYTES = 100_000  # room for thousands of holidays
NO_SITE = "this door is in no site: make one with `irisd site create`, or `irisd site join` one"
_AFTER_EVERY_ID = "\U0010ffff"
_PREFIX = "irisd-invitation-1:"


class JoinStage(StrEnum):
    """How far a door has come. It is still a lone door in the first two."""

    ASKING = "asking"  # it has an invitation, and no manager has answered
    REFUSED = "refused"
    HANDING_OVER = "handing-over"  # it is giving the site the people that it had
    CATCHING_UP = "catching-up"  # it believes only a manager's answers to its own questions
    MEMBER = "member"
    EVICTED = "evicted"


class Invitation(Struct, frozen=True):
    site: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    door: DoorName
    manager: bool
    inviter: SiteDoor
    secret: Key
    zone: str
    holidays: frozenset[date]  # those still to come


class Identity(Struct, frozen=True):
    """This door's place in its site."""

    site: str
    door: str
    keys: PrivateKeys
    members: Membership
    stage: JoinStage
    invitation: Invitation | None = None  # until it has joined
    own_calendar: Calendar | None = None  # as a lone door, until its people are handed over
    handed_over: str = ""  # the id of the last of them so far
    refusal: str | None = None

    @property
    def keyring(self) -> Keyring:
        return Keyring(self.site, self.keys)


class Invited(Struct, frozen=True):
    """What the inviting manager keeps, under the hash of the invitation's secret."""

    door: str
    manager: bool
    expires: datetime | None  # None if the clock was not trusted
    used_by: str | None = None  # a door's id
    adopted: str | None = ""  # the id of the last person handed over; None once all are
    groups: dict[str, str] = {}  # made for those people, by the schedule that each gives
    united: dict[str, str] = {}  # the site's id, by the door's, for those whom it knew already


IDENTITY: Table[Identity] = Table("site", Identity, scope=Scope.SITE, sealed=True)
# Never in a backup, or a restore would make a used invitation good again.
INVITED: Table[Invited] = Table("site-invited", Invited, scope=Scope.DOOR)


def read_identity(store: StoreReader) -> Identity | None:
    return store.record(IDENTITY, "identity")


def save_identity(context: Context, identity: Identity) -> None:
    context.store.put(IDENTITY, "identity", identity)
    context.settings_changed = True


def invitation_key(secret: bytes) -> str:
    return digest_of(secret).hex()


def unused_name(wanted: str, taken: set[str]) -> str:
    """`taken` holds name keys."""
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if name_key(name) not in taken)


def group_names(store: StoreReader) -> set[str]:
    """The key of every group that is defined or that anyone lists."""
    listed = {group for person in store.people() for group in person.groups}
    return set(map(name_key, listed | store.calendar().groups.keys()))


class SitePlace(Struct, frozen=True):
    """What anyone may see of a door's place in its site."""

    door: str
    manager: bool
    stage: JoinStage
    others: list[str]
    refusal: str | None = None

    @property
    def is_inside(self) -> bool:
        return self.stage not in (JoinStage.ASKING, JoinStage.REFUSED, JoinStage.EVICTED)


class GetSitePlace(Operation[SitePlace | None]):
    role: ClassVar[Role] = Role.VIEWER

    def run(self, context: Context) -> SitePlace | None:
        identity = read_identity(context.store)
        if identity is None:
            return None
        own_id, doors = identity.keyring.id, identity.members.live
        others = sorted(door.name for door in doors.values() if door.id != own_id)
        manager = own_id in doors and doors[own_id].manager
        return SitePlace(identity.door, manager, identity.stage, others, identity.refusal)


class SiteCreated(Struct, frozen=True):
    door: str
    people: int
    group: str | None  # the one that keeps their rights at this door


class CreateSite(Operation[SiteCreated]):
    door: str

    def run(self, context: Context) -> SiteCreated:
        store, name = context.store, checked_door_name(self.door)
        calendar = store.calendar()
        if calendar.door:
            raise Refused(f"this door is already in a site, as '{calendar.door}'")
        site, keys = new_id(), PrivateKeys()
        keyring = Keyring(site, keys)
        first = DoorList({keyring.id: SiteDoor(keyring.id, name, True, keyring.verifying_key)})
        members = Membership(DoorList()).changed(keyring, first)
        people = store.people()
        group = unused_name(name, group_names(store)) if people else None
        with store.transaction():
            save_identity(context, Identity(site, name, keys, members, JoinStage.MEMBER))
            if group:
                calendar = edited_calendar(calendar, context.author, groups={group: {name: ALWAYS}})
                for person in people:
                    context.save(edited(person, context.author, groups=(*person.groups, group)))
            store.set_calendar(structs.replace(calendar, door=name))
            kept = f"; all {len(people):,} people are in the group {group}" if group else ""
            context.log(EventKind.SITE_CREATED, detail=f"as {name}{kept}")
        return SiteCreated(name, len(people), group)


class Invite(Struct, frozen=True):
    door: str
    manager: bool
    replaces: bool  # a door of that name, which is evicted when the new one joins
    invitation: str


class InviteDoor(Operation[Invite]):
    door: str
    manager: bool

    def run(self, context: Context) -> Invite:
        store, name, identity = context.store, checked_door_name(self.door), _as_manager(context)
        if name == identity.door:
            raise BadInput(f"'{name}' is this door: give the new one another name")
        replaces = bool(identity.members.named(name))
        if len(identity.members.live) >= MAX_DOORS and not replaces:
            raise BadInput(f"a site may have at most {MAX_DOORS} doors")
        calendar, secret = store.calendar(), new_key()
        inviter = identity.members.live[identity.keyring.id]
        holidays = _holidays_to_come(context, calendar)
        invitation = Invitation(
            identity.site, name, self.manager, inviter, secret, calendar.zone, holidays
        )
        expires = context.now + INVITATION_LIFE if context.clock_trusted else None
        with store.transaction():
            _cancel_invitations(context, name)
            store.put(INVITED, invitation_key(secret), Invited(name, self.manager, expires))
            detail = f"{name}, as a manager" if self.manager else name
            context.log(EventKind.DOOR_INVITED, detail=detail)
        return Invite(name, self.manager, replaces, _invitation_text(invitation))


class JoinSite(Operation[SitePlace]):
    """Only notes the invitation. The door stays as it is until the inviting manager answers."""

    invitation: str

    def run(self, context: Context) -> SitePlace:
        store, invitation = context.store, _read_invitation(self.invitation)
        calendar, earlier = store.calendar(), read_identity(store)
        if calendar.door and not (earlier and _may_join_again(earlier, invitation)):
            raise Refused(
                f"this door is already in a site, as '{earlier.door if earlier else calendar.door}'"
            )
        if not calendar.door:
            _check_same_days(context, calendar, invitation)
        # Asking again keeps the keys, since the manager may already have taken them.
        again = earlier and earlier.invitation and earlier.invitation.secret == invitation.secret
        unfinished = earlier.own_calendar if earlier else None
        identity = Identity(
            invitation.site,
            invitation.door,
            earlier.keys if earlier and again else PrivateKeys(),
            Membership(DoorList({invitation.inviter.id: invitation.inviter})),
            JoinStage.ASKING,
            invitation,
            own_calendar=unfinished,
            # An evicted member hands over nothing: it may have been in other hands.
            handed_over=_AFTER_EVERY_ID if calendar.door and not unfinished else "",
        )
        save_identity(context, identity)
        return SitePlace(
            identity.door, invitation.manager, identity.stage, [invitation.inviter.name]
        )


class FindOwners(Operation[dict[str, str]]):
    """For each of these eyes that is enrolled here under another id, the id of its owner."""

    eyes: list[WholeEye]
    encoder: str = DEFAULT_ENCODER

    def run(self, context: Context) -> dict[str, str]:
        from irisd.admin.gallery import StoredGallery
        from irisd.matching.gallery import Gallery

        known = StoredGallery(Gallery(encoder=self.encoder), context)
        known.catch_up()
        twins = {new: context.store.eye(old) for new, old in known.twins_of(self.eyes).items()}
        return {new: old.person for new, old in twins.items() if old}


class DropRefusal(Operation[None]):
    """Once someone has been told of it, a refused invitation is no fault of a lone door."""

    def run(self, context: Context) -> None:
        identity = read_identity(context.store)
        if identity and identity.stage is JoinStage.REFUSED and not context.store.calendar().door:
            context.store.delete(IDENTITY, "identity")
            context.settings_changed = True


class EvictDoor(Operation[str]):
    door: str

    def run(self, context: Context) -> str:
        name, identity = checked_door_name(self.door), _as_manager(context)
        if name == identity.door:
            raise BadInput("a door cannot evict itself: run this at another manager")
        doors = identity.members.named(name)
        with context.store.transaction():
            if not _cancel_invitations(context, name) and not doors:
                names = sorted(door.name for door in identity.members.live.values())
                raise BadInput(f"the site has no door '{name}'; it has {some_of(names, 20)}")
            change = DoorList(evicted=frozenset(door.id for door in doors))
            members = identity.members.changed(identity.keyring, change)
            save_identity(context, structs.replace(identity, members=members))
            context.log(EventKind.DOOR_EVICTED, detail=name)
        return name


def _as_manager(context: Context) -> Identity:
    identity = read_identity(context.store)
    if identity is None or not context.store.calendar().door:
        raise BadInput(NO_SITE)
    if not context.store.get(MANAGER):
        raise Refused("only a manager door can invite or evict: run this at a manager")
    return identity


def _may_join_again(earlier: Identity, invitation: Invitation) -> bool:
    is_member = earlier.stage in (JoinStage.CATCHING_UP, JoinStage.MEMBER)
    return not is_member and earlier.site == invitation.site


def _cancel_invitations(context: Context, door: str) -> bool:
    """Whether there was an unused one."""
    found = {key: each for key, each in context.store.records(INVITED).items() if each.door == door}
    for key in found:
        context.store.delete(INVITED, key)
    return any(invited.used_by is None for invited in found.values())


def _holidays_to_come(context: Context, calendar: Calendar) -> frozenset[date]:
    yesterday = context.now.date() - timedelta(days=1)
    return frozenset(day for day in calendar.holidays if day >= yesterday)


def _check_same_days(context: Context, calendar: Calendar, invitation: Invitation) -> None:
    """A site has one zone and one set of holidays, and joining must not change anyone's hours."""
    people = context.store.people()
    if calendar.zone != invitation.zone and any(person.time_limited for person in people):
        raise Refused(
            f"this door's time zone is {calendar.zone} and the site's is {invitation.zone}, which "
            "would move people's hours: make them the same with `irisd schedule zone`"
        )
    both = structs.replace(calendar, holidays=calendar.holidays ^ invitation.holidays)
    differing = sorted(_holidays_to_come(context, both))
    if differing and any(person.schedule for person in people):
        raise Refused(
            f"this door and the site differ on the holidays {some_of(list(map(str, differing)))}, "
            "which would change people's hours: make them the same, and invite this door again"
        )


def _invitation_text(invitation: Invitation) -> str:
    content = msgspec.msgpack.encode(invitation)
    return _PREFIX + base64.urlsafe_b64encode(content + _checksum(content)).decode() + "."


def _read_invitation(text: str) -> Invitation:
    """Finds it among other text, such as a mail or JSON, and across wrapped lines."""
    if _PREFIX not in text:
        raise BadInput("this is not an invitation: make one at a manager with `irisd site invite`")
    encoded = text.partition(_PREFIX)[2].partition(".")[0]
    try:
        decoded = base64.urlsafe_b64decode("".join(encoded.split()))
        content, checksum = decoded[:-4], decoded[-4:]
        if checksum == _checksum(content):
            return msgspec.msgpack.decode(content, type=Invitation)
    except ValueError:
        pass
    raise BadInput("the invitation is cut short or damaged: copy it again")


def _checksum(content: bytes) -> bytes:
    return digest_of(content)[:4]
