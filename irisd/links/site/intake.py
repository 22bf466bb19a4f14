"""Taking in what other doors send: whose word counts, and what holds if the store refuses it."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec import DecodeError

from irisd.admin.base import Context
from irisd.admin.site import FindOwners, JoinStage
from irisd.admin.site_members import Signed, SiteDoor, digest_of
from irisd.errors import Fault
from irisd.links.site.exchange import RETRY_SECONDS, Exchange
from irisd.links.site.messages import Eyes, Ruling, Rulings, SignedRecords, WantEyes
from irisd.links.site.replica import (
    CALENDAR_KEY,
    LockdownRecord,
    PersonRecord,
    SiteRecord,
    begins_lockdown,
    key_of,
    person_key,
    read_record,
)
from irisd.store.database import Unreadable
from irisd.store.records import WholeEye

_Records = list[tuple[Signed, SiteRecord]]
# Runs `FindOwners`. The daemon does so in another process, since the matcher needs numpy.
OwnerFinder = Callable[[Context, list[WholeEye]], dict[str, str]]


def find_here(context: Context, eyes: list[WholeEye]) -> dict[str, str]:
    return FindOwners(eyes).run(context)


class SiteIntake:
    """Its `take` methods give the keys of records that came out new to every door."""

    def __init__(self, exchange: Exchange, find_owners: OwnerFinder) -> None:
        self._exchange, self._find_owners = exchange, find_owners
        self.must_lock_down = False  # the store would not take an order that shuts this door
        self.eyes_wait_until = -math.inf
        # People whom another manager changed out of our hearing. It may have enrolled an eye that
        # we had, since neither could check the other's gallery.
        self._unheard: set[str] = set()

    def new_lockdowns(self, payload: bytes) -> set[str]:
        """The ids of those that a message begins. It needs no store, so any thread may ask."""
        exchange = self._exchange
        if exchange.stage is JoinStage.MEMBER and (opened := exchange.courier.open(payload)):
            sender, message = opened
            if sender in exchange.doors and isinstance(message, SignedRecords):
                with suppress(DecodeError, UnicodeError):
                    records = map(read_record, message.records)
                    orders = (each for each in records if isinstance(each, LockdownRecord))
                    return {each.id for each in orders if not each.ended and self._is_new(each)}
        return set()

    def take_records(
        self, context: Context, door: SiteDoor, message: SignedRecords, were_asked_for: bool
    ) -> list[str]:
        """Newcomers come last and apart, so that a full disk stops them and not a ban."""
        replica = self._exchange.replica
        known: _Records = []
        newcomers: _Records = []
        for signed in message.records:
            record = read_record(signed)
            is_newcomer = isinstance(record, PersonRecord) and self._is_new(record)
            (newcomers if is_newcomer else known).append((signed, record))
        news: list[str] = []
        if known:
            locks_down = any(begins_lockdown(each) and self._is_new(each) for _, each in known)
            with self._unless_store_refuses(context, _keys(known)):
                try:
                    news += self._merge(context, door, known, were_asked_for, routine=False)
                except Fault as fault:
                    self.must_lock_down |= locks_down
                    self._hold_bans(context, door, known, were_asked_for, fault)
                    raise
        if newcomers:
            with self._unless_store_refuses(context, _keys(newcomers)):
                news += self._merge(context, door, newcomers, were_asked_for, routine=True)
        if replica.is_manager and not message.live:
            self._unheard.update(filter(replica.lacks_eyes_of, _keys(known + newcomers)))
        return news

    def take_rulings(self, context: Context, door: SiteDoor, rulings: list[Ruling]) -> None:
        replica, members = self._exchange.replica, self._exchange.identity.members
        keys = [ruling.key for ruling in rulings]
        with self._unless_store_refuses(context, keys), context.store.transaction():
            for ruling in rulings:
                ours = replica.signed(context, ruling.key)
                unchanged = ours and digest_of(ours.content) == ruling.offered
                if (
                    ours
                    and unchanged
                    and not self._exchange.keyring.is_from_manager("record", ours, members)
                ):
                    replica.replace(context, ruling.key, ruling.record, f"at {door.name}")

    def take_eyes(
        self, context: Context, door: SiteDoor, asked: WantEyes, answer: Eyes
    ) -> list[str]:
        exchange, replica = self._exchange, self._exchange.replica
        useless, where = set(answer.withheld), f"from {door.name}"
        unheard = [each for each in answer.eyes if person_key(each.eye.person) in self._unheard]
        news: list[str] = []
        with self._unless_store_refuses(context, []):
            if unheard:
                news = replica.hold_twins(context, unheard, self._find_owners(context, unheard))
            with context.store.transaction(routine=True):
                for whole in answer.eyes:
                    if not replica.take_eye(context, whole, door.manager, where):
                        useless.add(whole.eye.id)
        self._unheard = set(filter(replica.lacks_eyes_of, self._unheard))
        if peer := exchange.peers.get(door.id):
            peer.withheld_eyes |= useless if answer.eyes else set(asked.ids)
            peer.retry_at = min(peer.retry_at, exchange.now + RETRY_SECONDS)
        return news

    def _is_new(self, record: SiteRecord) -> bool:
        return self._exchange.replica.index.get(key_of(record)) is None

    def _signer(self, signed: Signed) -> SiteDoor | None:
        """The manager whose signature it bears, if any."""
        keyring, members = self._exchange.keyring, self._exchange.identity.members
        is_signed = keyring.is_from_manager("record", signed, members)
        return members.live[signed.signer] if is_signed else None

    @contextmanager
    def _unless_store_refuses(self, context: Context, keys: Iterable[str]) -> Iterator[None]:
        """A door with a full or read-only disk must go on listening, or it would hear of no ban.

        Its digests then still differ from the others', so it pulls the same records again later.
        """
        exchange = self._exchange
        logged, sent = len(context.events), len(exchange.outgoing)
        try:
            yield
        except Fault as fault:
            if isinstance(fault, Unreadable) or exchange.stage is not JoinStage.MEMBER:
                raise  # in the second case, it would pass for caught up
            del context.events[logged:], exchange.outgoing[sent:]  # the store has rolled back
            exchange.replica.reread(context, [*keys, *map(person_key, context.changed_people)])
            self.eyes_wait_until = exchange.now + RETRY_SECONDS

    def _merge(
        self,
        context: Context,
        door: SiteDoor,
        records: _Records,
        were_asked_for: bool,
        routine: bool,
    ) -> list[str]:
        replica = self._exchange.replica
        news, offered = [], {}
        with context.store.transaction(routine=routine):
            for signed, record in records:
                signer = self._signer(signed)
                if signer or begins_lockdown(record):
                    signed = signed if signer else Signed(signed.content)
                    taken = replica.merge(context, signed, record, f"at {(signer or door).name}")
                    if taken.is_news and replica.is_manager:
                        news.append(taken.key)
                # Only in answer to our own question, or a ban could be replayed after an `enable`.
                elif were_asked_for and replica.is_manager:
                    offered[key_of(record)] = digest_of(signed.content)
                    if replica.weigh(context, record, door.name):
                        news.append(key_of(record))
            if offered:
                self._rule(context, door, offered)
        return news

    def _hold_bans(
        self,
        context: Context,
        door: SiteDoor,
        records: _Records,
        were_asked_for: bool,
        fault: Fault,
    ) -> None:
        """Has the door decide by those that `_merge` would have taken, if they take rights away."""
        replica = self._exchange.replica
        for signed, record in records:
            signer = self._signer(signed)
            if signer or (were_asked_for and replica.is_manager):
                unsigned_at = None if signer else door.name
                if ban := replica.ban_in(context, record, unsigned_at):
                    context.hold(ban, fault, f"at {(signer or door).name}")

    def _rule(self, context: Context, door: SiteDoor, offered: dict[str, bytes]) -> None:
        exchange = self._exchange
        # A calendar or a person that we lack may be another manager's, which has yet to reach us.
        managers = [
            id_ for id_, each in exchange.doors.items() if each.manager and id_ != exchange.id
        ]
        knows_all = all(map(exchange.agrees, managers))
        rulings = []
        for key, digest in offered.items():
            signed = exchange.replica.signed(context, key)
            if knows_all or (signed and key != CALENDAR_KEY):
                rulings.append(Ruling(key, digest, signed))
        exchange.send(door.id, Rulings(rulings))


def _keys(records: _Records) -> list[str]:
    return [key_of(record) for _, record in records]
