"""Running an operation from its bytes, and reading the answer.

A request names its module, so only that one is imported, and a new operation needs no registering.
"""

import re
from datetime import UTC, datetime
from functools import cache, reduce
from importlib import import_module
from operator import or_
from typing import Any, get_type_hints

from msgspec import DecodeError, Raw, Struct, msgpack

from irisd.access.decision import DoorState
from irisd.access.events import Event
from irisd.access.roles import Role, require
from irisd.admin.bans import Ban, HeldBans
from irisd.admin.base import Context, Operation, Result
from irisd.errors import BadInput, Fault, IrisdError, error_for
from irisd.store.store import Store

_MODULE = re.compile(r"irisd\.admin(\.[a-z][a-z_]{0,40}){1,2}")


class Outcome(Struct, frozen=True):
    """The answer for the client, and what a running door must catch up with before sending it."""

    reply: bytes = b""  # an exit status, with the result or the error's message
    events: list[Event] = []  # already logged
    people: list[str] = []  # ids: changed, removed, or with other eyes
    settings_changed: bool = False  # the calendar or the lockdown
    store_failed: bool = False
    refused_bans: list[Ban] = []


def perform(
    store: Store,
    payload: bytes,
    *,
    actor: str,
    clock_trusted: bool,
    simulated: bool = False,
    in_lockdown: bool = False,
    now: datetime | None = None,
    roles: frozenset[Role] = frozenset({Role.ADMIN}),
    door: DoorState = DoorState(),  # noqa: B008 (it is frozen)
    held_bans: HeldBans = HeldBans(),  # noqa: B008
) -> Outcome:
    """Runs one request. A failure becomes the reply, and changes nothing."""
    now = now or datetime.now(UTC)
    facts = actor, now, clock_trusted, simulated, in_lockdown, roles, door, held_bans
    context = Context(store, *facts)
    try:
        operation = _decode_request(payload)
        require(operation.role, roles)
        result = operation.run(context)
    except IrisdError as error:
        reply = msgpack.encode((error.exit_status, str(error)))
        return Outcome(
            reply, store_failed=isinstance(error, Fault), refused_bans=context.refused_bans
        )
    return outcome_of(context, msgpack.encode((0, result)))


def outcome_of(context: Context, reply: bytes = b"") -> Outcome:
    changes = sorted(context.changed_people), context.settings_changed
    return Outcome(reply, context.events, *changes, refused_bans=context.refused_bans)


def encode_request(operation: Operation[Any]) -> bytes:
    try:
        return msgpack.encode((type(operation).__module__, operation))
    except UnicodeEncodeError as error:
        raise BadInput(f"{error.object!a} is not UTF-8: check the terminal's encoding") from error


def decode_reply(operation: Operation[Result], payload: bytes) -> Result:
    """The operation's result. Raises the error that it met, if it failed."""
    status, body = msgpack.decode(payload, type=tuple[int, Raw])
    if status:
        raise error_for(msgpack.decode(body), status)
    return msgpack.decode(body, type=get_type_hints(operation.run)["return"])


def _decode_request(payload: bytes) -> Operation[Any]:
    try:
        module, body = msgpack.decode(payload, type=tuple[str, Raw])
        return _decoder(module).decode(body)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"malformed request: {error}") from None


@cache
def _decoder(module: str) -> msgpack.Decoder[Any]:
    try:
        members = vars(import_module(module)).values() if _MODULE.fullmatch(module) else ()
    except ModuleNotFoundError:
        members = ()
    kinds: list[Any] = [
        kind
        for kind in members
        if isinstance(kind, type) and Operation in kind.__mro__[1:] and kind.__module__ == module
    ]
    if not kinds:
        raise DecodeError("no such operation; after an upgrade, restart the service")
    return msgpack.Decoder(reduce(or_, kinds))
