"""A door among the others: what each last said, what it has been asked, and what is to be sent."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from irisd.admin.site import Identity, JoinStage
from irisd.admin.site_members import SiteDoor
from irisd.links.site.messages import AnyMessage, AskToJoin, Courier, DoorSummary, address
from irisd.links.site.replica import Replica

HEARTBEAT_SECONDS = 5.0  # so a lost change is mended within about this time
SILENT_SECONDS = 3 * HEARTBEAT_SECONDS  # a door unheard for this long is taken to be away
ANSWER_SECONDS = 8.0  # a manager may have every other door's request to answer first
JOIN_SECONDS = 2.0  # shorter, since the manager may only just be starting, and someone is waiting
ATTEMPTS = 3  # after which a member turns to another door
RETRY_SECONDS = 30.0  # before asking again for what a door did not have
EVERYONE, LATEST = "all", "latest"


class Packet(NamedTuple):
    """What to publish. The link puts the site's own prefix before the topic."""

    topic: str
    payload: bytes
    retain: bool = False


@dataclass
class HeardDoor:
    summary: DoorSummary
    heard: float
    differed: bool = False  # from this door, when it was heard; a later change here does not count
    # The two roots when the last pull ended. Another would be no use until one of them changes.
    pulled: tuple[bytes, bytes] | None = None
    withheld_eyes: set[str] = field(default_factory=set)
    retry_at: float = 0.0  # when those two are forgotten


@dataclass
class Pending:
    door: str
    message: AnyMessage
    first_sent: float
    deadline: float
    attempts: int = 1
    # The rest of a pull.
    keys: list[str] = field(default_factory=list)
    next_bucket: int = 0
    their_root: bytes = b""


class Exchange:
    """The state that all parts of the protocol share. `now` is monotonic."""

    replica: Replica  # once the door is in the site

    def __init__(self, identity: Identity) -> None:
        self.identity, self.keyring = identity, identity.keyring
        self.id = self.keyring.id
        self.courier = Courier(self.keyring)
        self.now = -math.inf
        self.outgoing: list[Packet] = []
        self.peers: dict[str, HeardDoor] = {}
        self.requests: dict[bytes, Pending] = {}  # by nonce

    @property
    def doors(self) -> dict[str, SiteDoor]:
        return self.identity.members.live

    @property
    def stage(self) -> JoinStage:
        return self.identity.stage

    @property
    def takes_part(self) -> bool:
        return self.stage in (JoinStage.CATCHING_UP, JoinStage.MEMBER)

    def sources(self) -> list[tuple[SiteDoor, HeardDoor]]:
        """The doors that are present and fit to ask, managers first."""
        digest, present = self.identity.members.digest, []
        for id_, peer in self.peers.items():
            if self.now >= peer.retry_at:
                peer.pulled, peer.retry_at = None, math.inf
                peer.withheld_eyes.clear()
            is_fit = peer.summary.caught_up and peer.summary.members == digest
            if is_fit and self.now - peer.heard < SILENT_SECONDS:
                present.append((self.doors[id_], peer))
        managers = [source for source in present if source[0].manager]
        if self.stage is JoinStage.CATCHING_UP or (managers and not self.replica.is_manager):
            return managers
        return managers + [source for source in present if not source[0].manager]

    def agrees(self, door_id: str) -> bool:
        peer = self.peers.get(door_id)
        return peer is not None and peer.summary.root == self.replica.index.root

    def forget(self, door_id: str) -> None:
        self.peers.pop(door_id, None)
        self.requests = {n: each for n, each in self.requests.items() if each.door != door_id}

    def send(self, door_id: str, message: AnyMessage) -> None:
        self.outgoing.append(Packet(address(door_id), self.courier.seal(message, [door_id])))

    def broadcast(self, message: AnyMessage, doors: Iterable[str] | None = None) -> None:
        self.outgoing += self.for_everyone(message, doors)

    def for_everyone(self, message: AnyMessage, doors: Iterable[str] | None = None) -> list[Packet]:
        """One packet, or none if this door is alone. Safe from any thread."""
        recipients = set(self.doors if doors is None else doors) - {self.id}
        return [Packet(EVERYONE, self.courier.seal(message, recipients))] if recipients else []

    def ask(self, door_id: str, message: AnyMessage) -> Pending:
        message = structs.replace(message, nonce=new_nonce())
        request = self.requests[message.nonce] = Pending(
            door_id, message, self.now, self.now + _patience(message)
        )
        self.send(door_id, message)
        return request

    def ask_again_if_overdue(self) -> None:
        for request in list(self.requests.values()):
            if self.now >= request.deadline:
                self._ask_again(request)

    def _ask_again(self, request: Pending) -> None:
        """Under the same nonce, so that an answer which is merely slow still counts."""
        if request.attempts >= ATTEMPTS and self.takes_part:
            self.forget(request.door)
            return
        request.attempts += 1
        request.deadline = self.now + _patience(request.message)
        self.send(request.door, request.message)


def _patience(message: AnyMessage) -> float:
    return JOIN_SECONDS if isinstance(message, AskToJoin) else ANSWER_SECONDS


def new_nonce() -> bytes:
    return os.urandom(16)
