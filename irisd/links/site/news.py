"""Telling the other doors what has changed at this one."""

from collections.abc import Iterable

from irisd.admin.base import Context
from irisd.admin.site_members import Signed
from irisd.links.site.exchange import LATEST, Exchange, Packet
from irisd.links.site.messages import BATCH_RECORDS, SignedRecords, address
from irisd.links.site.replica import begins_lockdown, read_record

RECENT_SECONDS = 10.0  # a command asks about its change well within this time
MOST_PUSHED = 5 * BATCH_RECORDS  # doors pull a larger change, each at its own pace


class News:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._recent: dict[str, float] = {}  # when each record last changed here, oldest first
        self._latest: dict[str, None] = {}  # the keys of changes that some door may lack
        self._latest_is_published = True

    def recent_keys(self) -> list[str]:
        """What the last command changed here, and those just before it."""
        return list(self._recent)

    def add(self, context: Context, keys: list[str]) -> bool:
        """Notes that these records have changed. Returns whether they were few enough to push."""
        now = self._exchange.now
        self._recent = {key: at for key, at in self._recent.items() if at >= now - RECENT_SECONDS}
        self._recent |= dict.fromkeys(keys, now)
        for key in keys[-BATCH_RECORDS:]:
            self._latest.pop(key, None)
            self._latest[key] = None
        self._latest = dict.fromkeys(list(self._latest)[-BATCH_RECORDS:])
        self._latest_is_published = False
        is_pushed = self._exchange.takes_part and len(keys) <= MOST_PUSHED
        if is_pushed:
            self._push(context, keys, live=True)
        return is_pushed

    def repeat(self, context: Context) -> None:
        """After a new connection to the broker."""
        self.renew_latest()
        if self._exchange.takes_part:
            self._push(context, list(self._latest), live=False)

    def renew_latest(self) -> None:
        """The broker's copy may be gone, or sealed for another list of doors."""
        self._latest_is_published = False

    def _push(self, context: Context, keys: list[str], live: bool) -> None:
        for at in range(0, len(keys), BATCH_RECORDS):
            if records := self._pushable(context, keys[at : at + BATCH_RECORDS]):
                self._exchange.broadcast(SignedRecords(records, live))

    def _pushable(self, context: Context, keys: Iterable[str]) -> list[Signed]:
        """Those that another door would take unasked."""
        records = self._exchange.replica.all_signed(context, keys)
        return [each for each in records if each.signature or begins_lockdown(read_record(each))]

    def keep_latest(self, context: Context) -> None:
        """Leaves recent changes with the broker, for a door that returns to find no other."""
        exchange = self._exchange
        topic = f"{LATEST}/{address(exchange.id)}"
        if self._latest and all(map(exchange.agrees, exchange.doors.keys() - {exchange.id})):
            self._latest.clear()
            exchange.outgoing.append(Packet(topic, b"", retain=True))
        elif self._latest and not self._latest_is_published:
            changes = SignedRecords(self._pushable(context, self._latest))
            payload = exchange.courier.seal(changes, exchange.doors.keys() - {exchange.id})
            exchange.outgoing.append(Packet(topic, payload, retain=True))
        self._latest_is_published = True
