"""The worker's end of its conversation with the relay's process."""

import math
from collections.abc import Callable
from typing import Any, Literal, Protocol

from msgspec import Raw

from irisd.access.credentials import Claim, Decided, Granted, RightsChanged, Seen
from irisd.access.lights import LightStep
from irisd.access.status import Signal
from irisd.config import Config
from irisd.daemon import messages
from irisd.daemon.worker.gallery_cache import GalleryCache
from irisd.devices.cameras.frames import Clock
from irisd.errors import BadInput, IrisdError, Refused
from irisd.matching.gallery import Match
from irisd.reader import views

_ALIVE_SECONDS = messages.HEARTBEAT_SECONDS / 2
_REST_SECONDS = 5.0  # longer than the gaps within a visit, or in a queue
_MESSAGES_AT_ONCE = 16  # so that a long rebuild does not blind the door
_LENS_STEP_TO_SAVE = 0.1  # dioptres; less is not worth a write to the card


class RelayChannel(Protocol):
    """A `wire.Channel` to the relay's process, or a simulation of one."""

    def send(self, message: Any) -> None: ...

    def receive(self, timeout: float | None = None) -> Any: ...


class RelayLink:
    """The camera loop's `Host`. It keeps what the messages have said, which arrive in `serve`."""

    def __init__(
        self,
        channel: RelayChannel,
        config: Config,
        clock: Clock,
        members: GalleryCache | None = None,
        on_rest: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_rest` is called once after each spell of work, when nobody has come for a while."""
        self.config = config
        self.clock = clock
        self.members = members or GalleryCache(config.recognition, self.send)
        self.gallery = self.members.gallery
        self.claimed: str | None = None
        self.rights_changed = False
        self.dark_until = 0.0
        self.lens_offset: float | None = None
        self.request: views.CameraRequest | None = None
        self._session: messages.OpenSession | None = None
        self._channel = channel
        self._loaded = self._ready = False
        self._exempt: frozenset[str] = frozenset()
        self._decision: Decided | None = None
        self._awaiting_grant: Match | None = None
        self._last_sent = clock.monotonic()
        self._on_rest, self._rest_at = on_rest, math.inf
        self.signal: Signal | None = None
        # Unknown at first: an earlier worker may have left a fault standing.
        self._troubles: dict[str, str | None] = {}

    def send(self, message: messages.FromWorker) -> None:
        self._channel.send(message)
        self._last_sent = self.clock.monotonic()
        if isinstance(message, Seen | messages.Ready | messages.Guide | messages.SessionOutput):
            self._rest_at = self._last_sent + _REST_SECONDS

    def serve(self, timeout: float = 0) -> None:
        """Handles the messages that come in time, and shows that the worker is alive."""
        for _ in range(_MESSAGES_AT_ONCE):
            if (message := self._channel.receive(timeout)) is None:
                break
            self._handle(message)
            timeout = 0
        if self.clock.monotonic() - self._last_sent >= _ALIVE_SECONDS:
            self.send(messages.Alive())
        if self.clock.monotonic() >= self._rest_at and self.signal is None:
            self._rest_at = math.inf
            self._on_rest()

    def pause(self, seconds: float) -> None:
        end = self.clock.monotonic() + seconds
        while (left := end - self.clock.monotonic()) > 0:
            self.serve(min(left, _ALIVE_SECONDS / 2))

    def wait_for_gallery(self) -> None:
        while not self._loaded or self.members.rebuilding:
            self.serve(_ALIVE_SECONDS / 2)

    def ready(self) -> None:
        if not self._ready:
            self._ready = True
            self.send(messages.Ready())

    def is_exempt(self, person: str) -> bool:
        return person in self._exempt

    def decide(self, seen: Seen, match: Match | None = None) -> Decided:
        self._decision = self.signal = None
        self._awaiting_grant = match if seen.result == "match" else None
        self.rights_changed = False
        self.send(seen)
        while self._decision is None:
            self.serve(_ALIVE_SECONDS / 2)
        return self._decision

    def set_lights(self, steps: list[LightStep]) -> None:
        self.send(messages.SetLights(steps))

    def keep_lens_offset(self, dioptres: float) -> None:
        if self.lens_offset is None or abs(dioptres - self.lens_offset) >= _LENS_STEP_TO_SAVE:
            self.lens_offset = dioptres
            self.send(messages.LensLearnt(dioptres))

    def guide(self, signal: Signal | None) -> None:
        if signal != self.signal:
            self.signal = signal
            self.send(messages.Guide(signal))

    def report(self, part: Literal["camera", "lighting"], cause: str | None) -> None:
        if self._troubles.get(part, "") != cause:
            self._troubles[part] = cause
            self.send(messages.Trouble(part, cause))

    def reply(self, reply: views.CameraReply) -> None:
        if self._session:
            payload, droppable = Raw(views.encode(reply)), isinstance(reply, views.View)
            self.send(messages.SessionOutput(self._session.session, payload, droppable))

    def end_session(self, error: IrisdError) -> None:
        if self._session:
            self.send(messages.SessionEnded(self._session.session, str(error), error.exit_status))
        self._session = self.request = None

    def _handle(self, message: messages.ToWorker) -> None:
        match message:
            case messages.PutEyes():
                self.members.put(message.eyes)
            case messages.DropEyes():
                self.members.drop(message.eyes)
            case messages.Rebuild():
                self.members.rebuild(message.eye, message.textures)
            case messages.Exempt():
                self._exempt = frozenset(message.people)
            case messages.Loaded():
                self._loaded, self.lens_offset = True, message.lens_offset
            case Decided():
                self._decision = message
                if not message.pending:
                    self._settle(message.granted)
            case Granted():
                match = self._awaiting_grant
                self._settle(match is not None and match.eye == message.eye)
            case RightsChanged():
                self.rights_changed = True
                self._settle(granted=False)
            case Claim():
                self.claimed = message.person
            case messages.LightsResting():
                self.dark_until = self.clock.monotonic() + message.seconds
            case messages.OpenSession():
                self._session = message
                self._take_request(bytes(message.request), message)
            case messages.SessionInput() | messages.CloseSession() if self._session:
                if message.session != self._session.session:
                    return
                if isinstance(message, messages.SessionInput):
                    self._take_request(bytes(message.payload), self._session)
                else:
                    self._session = self.request = None

    def _settle(self, granted: bool) -> None:
        """Only a visit that was granted, with every factor given, may teach the mask."""
        match, self._awaiting_grant = self._awaiting_grant, None
        if match and granted:
            self.members.learn(match)

    def _take_request(self, payload: bytes, session: messages.OpenSession) -> None:
        try:
            request = views.decode_request(payload)
        except BadInput as error:
            self.end_session(error)
            return
        if session.enrolling_only and not (isinstance(request, views.Watch) and request.enrolling):
            self.end_session(Refused("this account may use the camera only to enrol"))
        else:
            self.request = request
