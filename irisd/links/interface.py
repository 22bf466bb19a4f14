"""What a link may ask of the door, and what the door tells it."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, Protocol, TypeVar

from irisd.access.events import Event, EventKind, Part
from irisd.access.status import Status
from irisd.admin.base import Context

T = TypeVar("T")


class PanelLights(NamedTuple):
    green: bool = False
    amber: bool = False
    red: bool = False
    buzzer: bool = False


class DoorPort(Protocol):
    """Called from a link's own threads. Only the first three may wait, or raise an IrisdError."""

    def events_after(self, seq: int, limit: int) -> list[Event]: ...

    def cursor(self, name: str) -> int | None:
        """What `set_cursor` last stored under this name, even before a restart."""

    def set_cursor(self, name: str, seq: int) -> None: ...

    def run_on_store(self, job: Callable[[Context], T], actor: str) -> Future[T]:
        """Queues a job for the store's thread. It is done once the door decides by its changes."""

    def record(self, event: EventKind, reason: str) -> None:
        """Adds an event to the log."""

    def unlock(self, actor: str) -> None: ...

    def lock(self, actor: str) -> None:
        """Ends an unlock now."""

    def set_lockdown(self, on: bool, actor: str) -> None: ...

    def hold_lockdown(self) -> Callable[[], object]:
        """Shuts the door at once, with no word to the store, until the result is called."""

    def set_fault(self, part: Part, cause: str | None) -> None:
        """Shows a fault in `status`, or clears it."""

    def show(self, lights: PanelLights | None) -> None:
        """Hands the LEDs and the buzzer to a panel, or takes them back."""


class Link(Protocol):
    """Only `stop` waits, and for two seconds at most."""

    settings: object  # equal in two links that would behave alike, secrets included

    def start(self, door: DoorPort) -> None: ...

    def stop(self) -> None: ...

    def on_event(self, event: Event) -> None:
        """Every event, in order, once it is logged. Its `seq` is None if the log failed."""

    def on_status(self, status: Status) -> None:
        """At the start, and after each change."""


def is_in_site(context: Context) -> bool:
    return context.store.calendar().door is not None
