"""When doors speak, and what they do with what they hear: a state machine with no network or clock.

A change is broadcast once. Whatever is lost is mended by comparing digests: a door that hears of a
root unlike its own pulls the records that differ. Every step is safe to lose, repeat or reorder.

This module answers each message, and keeps the list of doors. `news` tells of changes, `pulling`
asks for what differs, `intake` takes in what arrives, and `exchange` sends for them all.
"""

import math
from collections.abc import Iterable

from msgspec import DecodeError, structs

from irisd.access.events import EventKind
from irisd.access.status import Status
from irisd.admin.base import MANAGER, Context
from irisd.admin.site import Identity, JoinStage, read_identity, save_identity
from irisd.admin.site_members import Membership, Signed, SiteDoor, canonical
from irisd.errors import BadInput, Fault, Refused
from irisd.links.site import joining, pulling
from irisd.links.site.exchange import (
    HEARTBEAT_SECONDS,
    RETRY_SECONDS,
    Exchange,
    HeardDoor,
    Packet,
    Pending,
    new_nonce,
)
from irisd.links.site.intake import OwnerFinder, SiteIntake, find_here
from irisd.links.site.messages import (
    MOST_DIGESTS,
    Admission,
    AnyMessage,
    AskLog,
    AskToJoin,
    Compare,
    DoorSummary,
    Eyes,
    Fetch,
    HandOver,
    Listing,
    LogPage,
    Members,
    RollCall,
    Ruling,
    Rulings,
    SignedRecords,
    WantEyes,
)
from irisd.links.site.news import News
from irisd.links.site.replica import (
    CALENDAR_KEY,
    LockdownRecord,
    Replica,
    person_key,
    read_record,
)
from irisd.store.log import LogQuery


class SiteProtocol:
    """One door's part. Each call runs on the store's thread, and adds to `outgoing`.

    `now` is monotonic. After an exception the store may have rolled back: make a new one.
    """

    def __init__(
        self, context: Context, identity: Identity, find_owners: OwnerFinder = find_here
    ) -> None:
        self._exchange = exchange = Exchange(identity)
        self.id, self.outgoing = self._exchange.id, self._exchange.outgoing
        self.news, self.intake = News(exchange), SiteIntake(exchange, find_owners)
        self.status: Status | None = None  # the door's health, for those who ask
        self.answers: dict[bytes, dict[str, DoorSummary | LogPage]] = {}  # by nonce, then by door
        self._find_owners = find_owners
        self._has_news = self._has_unsaved_members = False
        self._trouble: str | None = None
        self._heartbeat_at = -math.inf
        self._load(context)

    @property
    def identity(self) -> Identity:
        return self._exchange.identity

    @property
    def replica(self) -> Replica:
        return self._exchange.replica

    @property
    def problem(self) -> str | None:
        """What `status` should show as a fault."""
        match self.identity.stage:
            case JoinStage.EVICTED:
                return "this door was evicted, and admits nobody until it is invited again"
            case JoinStage.REFUSED:
                return f"this door could not join: {self.identity.refusal}"
        invitation = self.identity.invitation
        waits = [
            self._exchange.now - each.first_sent for each in [*self._exchange.requests.values()]
        ]
        if invitation and max(waits, default=0) >= RETRY_SECONDS:
            return (
                f"this door cannot finish joining until {invitation.inviter.name} answers: "
                "start that door, or invite this one from another manager"
            )
        return self._trouble

    def _load(self, context: Context) -> None:
        """A door that is not in the site yet has no use for a replica, and must not be altered."""
        if self._exchange.takes_part or self._exchange.stage is JoinStage.HANDING_OVER:
            self._exchange.replica = Replica(
                context,
                self._exchange.keyring,
                holds_every_eye=self._exchange.doors[self.id].manager,
                handing_over=not self._exchange.takes_part,
            )

    # What happens at this door

    def connected(self, context: Context, now: float) -> None:
        """The broker may have lost all that it held, and so may any message in flight."""
        self._exchange.now = now
        self._exchange.requests.clear()
        self._exchange.peers.clear()
        if self._exchange.takes_part:
            self._heartbeat_at = now + HEARTBEAT_SECONDS
            self._exchange.broadcast(RollCall(self.summary(context)))
        self.news.repeat(context)
        self._advance(context)

    def tick(self, context: Context, now: float) -> None:
        """Call it about once a second."""
        self._exchange.now = now
        self._exchange.ask_again_if_overdue()
        if self._exchange.takes_part:
            if now >= self._heartbeat_at:
                self._heartbeat(context)
                if self._has_unsaved_members:
                    self._adopt_members(context, self.identity.members)
            self.news.keep_latest(context)
        self._advance(context)

    def changed(self, context: Context, now: float, identity: Identity, people: list[str]) -> None:
        """An administrator has changed these people, the calendar or the list of doors."""
        self._exchange.now = now
        before = self.identity.members
        if self._has_unsaved_members:
            members = identity.members.convinced(self._exchange.keyring, before.proofs)
            identity = structs.replace(identity, members=members)
        self._exchange.identity = identity
        if identity.members.known != before.known:
            self._announce_members(context, before)
        if self._exchange.takes_part or self._exchange.stage is JoinStage.HANDING_OVER:
            with context.store.batch():
                keys = self.replica.refresh(context, people)
            self._changed_here(context, keys)

    def lockdown_packets(self, order: str) -> list[Packet]:
        """They begin a lockdown at the other doors. It needs no store, so any thread may ask."""
        message = SignedRecords([Signed(canonical(LockdownRecord(order)))], live=True)
        return self._exchange.for_everyone(message) if self._exchange.takes_part else []

    def order_lockdown(self, context: Context, now: float, order: str | None) -> None:
        """Begins a lockdown under this id, or with None ends every one."""
        self._exchange.now = now
        if not self._exchange.takes_part:
            raise Refused("only this door has the order, because it is not part of a site now")
        if not (order or self.replica.is_manager):
            raise Refused("only a manager door can end a site's lockdown: run this at a manager")
        self._changed_here(context, self.replica.order_lockdown(context, order))

    def eye_damaged(self, context: Context, person_id: str) -> None:
        if self._exchange.takes_part:
            self.replica.want_damaged_eyes(context, person_id)

    def summary(self, context: Context, roll_call: RollCall | None = None) -> DoorSummary:
        replica, digests = self.replica, roll_call.digests if roll_call else {}
        is_asked = bool(roll_call and roll_call.nonce)
        return DoorSummary(
            self.identity.members.digest,
            replica.index.root,
            caught_up=self._exchange.stage is JoinStage.MEMBER,
            has_news=self._has_news,
            missing_eyes=len(replica.missing_eyes),
            lockdown=context.store.lockdown() or context.door.lockdown,
            has_digests=bool(digests) and all(replica.holds(context, *d) for d in digests.items()),
            status=self.status if is_asked else None,
            nonce=roll_call.nonce if roll_call else b"",
        )

    # Questions from the command line. Their answers gather in `answers`.

    def call_roll(self, context: Context, doors: Iterable[str], keys: list[str]) -> bytes:
        """Asks these doors how they stand, and whether they hold these records as we do."""
        index = self.replica.index
        digests = {key: digest for key in keys if (digest := index.get(key))}
        if len(digests) > MOST_DIGESTS:
            digests = {}  # the root will have to do
        nonce = new_nonce()
        self.answers[nonce] = {}
        self._exchange.broadcast(RollCall(self.summary(context), digests, nonce=nonce), doors)
        return nonce

    def ask_log(self, context: Context, queries: dict[str, LogQuery]) -> bytes:
        nonce = new_nonce()
        self.answers[nonce] = {}
        for door, query in queries.items():
            if door == self.id:
                self.answers[nonce][door] = LogPage(context.store.events(query))
            else:
                self._exchange.send(door, AskLog(query, nonce=nonce))
        return nonce

    # What other doors say

    def receive(self, context: Context, now: float, payload: bytes) -> None:
        self._exchange.now = now
        opened = self._exchange.courier.open(payload)
        if opened is None or self._exchange.stage in (JoinStage.REFUSED, JoinStage.EVICTED):
            return
        sender, message = opened
        request = self._exchange.requests.get(message.nonce)
        door, logged = self._exchange.doors.get(sender), len(context.events)
        try:
            if request and request.door == sender:
                del self._exchange.requests[message.nonce]
                self._take_answer(context, request, message)
            elif isinstance(message, Members) and self._exchange.stage is not JoinStage.ASKING:
                self._take_members(context, sender, message)
            elif not self._exchange.takes_part:
                pass
            elif isinstance(message, AskToJoin):
                self._admit(context, sender, message)
            elif door:
                self._serve(context, door, message)
            elif isinstance(message, DoorSummary | RollCall):
                self._answer_stranger(sender)
        except (DecodeError, BadInput) as error:
            if door and door.manager:
                self._trouble = f"{door.name} sent what this door cannot read; upgrade it ({error})"
            del context.events[logged:]  # the store has rolled back
            self._load(context)
        self._advance(context)

    def _serve(self, context: Context, door: SiteDoor, message: AnyMessage) -> None:
        replica, nonce = self.replica, message.nonce
        match message:
            case DoorSummary():
                self._hear(door, message)
            case RollCall():
                if not nonce:  # it has just connected, and has lost whatever we had asked of it
                    self._exchange.forget(door.id)
                self._hear(door, message.asker)
                self._exchange.send(door.id, self.summary(context, message))
            case SignedRecords() if self._exchange.stage is JoinStage.MEMBER:
                news = self.intake.take_records(context, door, message, were_asked_for=False)
                self._changed_here(context, news)
            case Rulings() if door.manager and not replica.is_manager:
                self.intake.take_rulings(context, door, message.rulings)
            case Compare():
                self._exchange.send(door.id, pulling.listing_for(self._exchange, message))
            case Fetch():
                self._exchange.send(
                    door.id, SignedRecords(replica.all_signed(context, message.keys), nonce=nonce)
                )
            case WantEyes() if replica.is_manager or door.manager:
                self._exchange.send(
                    door.id, pulling.eyes_for(self._exchange, context, door, message)
                )
            case HandOver() if replica.is_manager:
                self._adopt(context, door, message)
            case AskLog() if door.manager:
                self._exchange.send(
                    door.id, LogPage(context.store.events(message.query), nonce=nonce)
                )
            case LogPage():
                self.answers.get(nonce, {})[door.id] = message

    def _take_answer(self, context: Context, request: Pending, answer: AnyMessage) -> None:
        door = self._exchange.doors.get(request.door)
        if door is None:
            return
        match request.message, answer:
            case Compare(), Listing() as listing:
                pulling.take_listing(self._exchange, request, listing)
                self._go_on_pulling(context, door, request)
            case Fetch(), SignedRecords() as changes:
                news = self.intake.take_records(context, door, changes, were_asked_for=True)
                self._changed_here(context, news)
                self._go_on_pulling(context, door, request)
            case WantEyes() as asked, Eyes() as eyes:
                self._changed_here(context, self.intake.take_eyes(context, door, asked, eyes))
            case AskToJoin(), Admission() as admission:
                self._enter(context, admission)
            case HandOver() as batch, Rulings() as rulings:
                self._handed_over(context, door, batch, rulings)

    def _hear(self, door: SiteDoor, summary: DoorSummary) -> None:
        self.answers.get(summary.nonce, {})[door.id] = summary
        peer = self._exchange.peers.setdefault(door.id, HeardDoor(summary, self._exchange.now))
        if summary.root != peer.summary.root or summary.missing_eyes != peer.summary.missing_eyes:
            peer.withheld_eyes.clear()
        peer.summary, peer.heard = summary, self._exchange.now
        peer.differed = summary.root != self.replica.index.root
        if summary.members != self.identity.members.digest:
            self._exchange.send(door.id, Members(self.identity.members.proofs))
        elif door.manager and summary.root == self.replica.index.root:
            self._has_news, self._trouble = False, None

    # The list of doors

    def _answer_stranger(self, sender: str) -> None:
        """It was evicted and should know it, or else it joined while this door was away."""
        members = self.identity.members
        evicted = sender in members.known.evicted
        self._exchange.send(
            sender, Members(members.proofs) if evicted else Members((), wants_yours=True)
        )

    def _take_members(self, context: Context, sender: str, message: Members) -> None:
        before = self.identity.members
        members = before.convinced(self._exchange.keyring, message.proofs)
        if members != before:
            self._adopt_members(context, members)
        if not self._exchange.takes_part or sender not in members.known.doors:
            return
        if message.wants_yours:
            self._exchange.send(sender, Members(members.proofs))
        elif members.known != before.known and sender in members.live:
            self._exchange.send(sender, RollCall(self.summary(context)))

    def _adopt_members(self, context: Context, members: Membership) -> None:
        """A list that the store refuses holds in memory: doors that differ on it share no ban."""
        logged = len(context.events)
        try:
            self._set_members(context, members)
        except Fault:
            is_evicted = self.id not in members.live
            self.intake.must_lock_down |= is_evicted and self._exchange.takes_part
            if is_evicted or self._exchange.stage is not JoinStage.MEMBER:
                raise
            del context.events[logged:]  # the store has rolled back
            for id_ in self._exchange.doors.keys() - members.live.keys():
                self._exchange.forget(id_)
            self._exchange.identity = structs.replace(self.identity, members=members)
            self._has_unsaved_members = True

    def _set_members(self, context: Context, members: Membership) -> None:
        before = (read_identity(context.store) or self.identity).members.live
        identity = structs.replace(self.identity, members=members)
        with context.store.transaction():
            for id_ in before.keys() - members.live.keys():
                context.log(EventKind.DOOR_EVICTED, detail=before[id_].name)
                self._exchange.forget(id_)
            for id_ in members.live.keys() - before.keys():
                context.log(EventKind.DOOR_JOINED, detail=members.live[id_].name)
            if self.id not in members.live:
                identity = joining.leave(context, identity)
                self._exchange.requests.clear()
            save_identity(context, identity)
        self._exchange.identity = identity
        self._has_unsaved_members = False

    def _announce_members(self, context: Context, before: Membership) -> None:
        """Those just evicted hear it too. It is the last message that they can open."""
        recipients = (before.live.keys() | self._exchange.doors.keys()) - {self.id}
        self._exchange.broadcast(Members(self.identity.members.proofs), recipients)
        for id_ in before.live.keys() - self._exchange.doors.keys():
            self._exchange.forget(id_)
        self.news.renew_latest()
        self._heartbeat(context)

    # Joining

    def _admit(self, context: Context, sender: str, request: AskToJoin) -> None:
        before = self.identity.members
        try:
            with context.store.transaction():
                members = joining.admit(context, self.identity, sender, request)
                self._set_members(context, members)
        except Refused as refusal:
            self._exchange.send(sender, Admission(refusal=str(refusal), nonce=request.nonce))
        else:
            self._exchange.send(sender, Admission(members.proofs, nonce=request.nonce))
            self._announce_members(context, before)

    def _enter(self, context: Context, admission: Admission) -> None:
        members = self.identity.members.convinced(self._exchange.keyring, admission.proofs)
        with context.store.transaction():
            if self.id in members.live:
                identity = joining.enter(context, structs.replace(self.identity, members=members))
            else:
                refusal = admission.refusal or "the inviting door is no longer a manager"
                identity = structs.replace(self.identity, stage=JoinStage.REFUSED, refusal=refusal)
            save_identity(context, identity)
        self._exchange.identity = identity
        self._load(context)

    def _adopt(self, context: Context, door: SiteDoor, batch: HandOver) -> None:
        unknown = joining.unknown_eyes(context, door.id, batch)
        owners = self._find_owners(context, unknown) if unknown else {}
        with context.store.transaction():
            people = joining.adopt(context, door.id, batch, owners)
            if people is None:
                return
            keys = self.replica.refresh(context, people)
        self._changed_here(context, keys)
        asked = [CALENDAR_KEY, *(person_key(person.id) for person in batch.people)]
        rulings = [Ruling(key, b"", self.replica.signed(context, key)) for key in asked]
        self._exchange.send(
            door.id, Rulings(rulings, joining.united_ids(context, batch), nonce=batch.nonce)
        )

    def _handed_over(
        self, context: Context, door: SiteDoor, batch: HandOver, answer: Rulings
    ) -> None:
        store, identity = context.store, self.identity
        # One who was changed here meanwhile is left for the manager to weigh as any other.
        unchanged = {person_key(p.id) for p in batch.people if store.person(p.id) == p}
        ids = [each.id for each in batch.people] + [each.id for each in batch.removed]
        if ids:
            identity = structs.replace(identity, handed_over=max(ids))
        else:
            identity = structs.replace(
                identity, stage=JoinStage.CATCHING_UP, invitation=None, own_calendar=None
            )
        with store.transaction():
            for old_id, site_id in answer.united.items():
                joining.unite(context, old_id, site_id)
            for key, _, signed in map(structs.astuple, answer.rulings):
                if key == CALENDAR_KEY or key in unchanged:
                    self.replica.replace(context, key, signed, f"at {door.name}")
                elif signed:
                    self.replica.merge(context, signed, read_record(signed), f"at {door.name}")
            save_identity(context, identity)
        self._exchange.identity = identity
        if not ids:
            self._load(context)
            self.connected(context, self._exchange.now)

    def _caught_up(self, context: Context) -> None:
        identity = structs.replace(self.identity, stage=JoinStage.MEMBER)
        with context.store.transaction():
            context.store.set(MANAGER, self._exchange.doors[self.id].manager)
            save_identity(context, identity)
        self._exchange.identity = identity
        self.replica.is_manager = self._exchange.doors[self.id].manager
        self._heartbeat_at = self._exchange.now

    # Keeping in step

    def _changed_here(self, context: Context, keys: list[str]) -> None:
        if keys:
            self._has_news = not self.replica.is_manager
            is_pushed = self.news.add(context, keys)
            if self._exchange.takes_part and (self._has_news or not is_pushed):
                self._heartbeat(context)

    def _advance(self, context: Context) -> None:
        """Makes whatever request is due."""
        invitation = self.identity.invitation
        if self._exchange.takes_part:
            pulling.begin_pulls(self._exchange)
            if self._exchange.now >= self.intake.eyes_wait_until:
                pulling.ask_for_eyes(self._exchange)
        elif self._exchange.requests or invitation is None:
            pass
        elif self._exchange.stage is JoinStage.ASKING:
            request = AskToJoin(invitation.secret, self._exchange.keyring.verifying_key)
            self._exchange.ask(invitation.inviter.id, request)
        elif self._exchange.stage is JoinStage.HANDING_OVER:
            self._exchange.ask(
                invitation.inviter.id, joining.next_hand_over(context, self.identity)
            )

    def _go_on_pulling(self, context: Context, door: SiteDoor, pull: Pending) -> None:
        if pulling.go_on(self._exchange, pull):
            return
        root, their_root = self.replica.index.root, pull.their_root
        if peer := self._exchange.peers.get(door.id):
            peer.pulled, peer.retry_at = (root, their_root), self._exchange.now + RETRY_SECONDS
        if self._exchange.stage is JoinStage.CATCHING_UP:
            self._caught_up(context)
        if door.manager and not self.replica.is_manager:
            self._has_news = root != their_root
        self._exchange.send(door.id, self.summary(context))

    def _heartbeat(self, context: Context) -> None:
        """While a manager is present, the other doors need not hear one another."""
        self._heartbeat_at = self._exchange.now + HEARTBEAT_SECONDS
        present = [door.id for door, _ in self._exchange.sources() if door.manager]
        if self.replica.is_manager or not present:
            self._exchange.broadcast(self.summary(context))
            return
        for door in self._exchange.doors.values():
            if door.manager and door.id != self.id:
                self._exchange.send(door.id, self.summary(context))
