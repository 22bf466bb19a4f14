"""The door itself: run, demo, status, unlock, lock and lockdown."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from irisd.cli.options import Options
from irisd.cli.output import counted, emit, examples, note, paint, paragraph
from irisd.errors import BadInput, Fault

if TYPE_CHECKING:
    from irisd.access.events import Event
    from irisd.access.status import KeypadCounts, Status

_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d{1,6}(?:\.\d{1,6})?) ?(h|m|min|s) ?")


@click.command(
    epilog=examples(
        "irisd run",
        "irisd --state-dir trial run --simulate",
        "irisd --state-dir trial --json run --simulate --replay visits/",
    )
)
@click.option("--simulate", is_flag=True, help="Use simulated pins. Needs --state-dir.")
@click.option(
    "--replay",
    type=click.Path(path_type=Path),
    help="Play a file or a folder instead of the camera, then stop. Needs --simulate.",
)
@click.pass_obj
def run(options: Options, simulate: bool, replay: Path | None) -> None:
    """Run the daemon, and print each event as it happens.

    In a replayed folder each image, video or sub-folder is one visit, in name order. SIGTERM or
    Ctrl-C stops the daemon with the door locked, and SIGHUP reloads the configuration.
    """
    from irisd.daemon.launch import Launch

    launch = Launch(options.state_dir, options.config_file, simulate, replay)
    if simulate and options.explicit_state_dir is None:
        raise BadInput("--simulate needs --state-dir, so that a trial stays out of the real store")
    if replay and not replay.exists():
        raise BadInput(f"{replay}: no such file or folder")
    has_no_camera = launch.adapt(options.config).camera != options.config.camera

    from irisd.access.events import EventKind
    from irisd.cli.events import emit_event
    from irisd.daemon.relay.process import serve
    from irisd.daemon.systemd import writes_to_journal

    to_journal = writes_to_journal()

    def show(event: "Event") -> None:
        emit_event(options, _for_journal(event) if to_journal else event)
        if has_no_camera and event.event == EventKind.READY:
            note("picamera2 is not installed, so the camera is simulated too.")

    serve(options.config, launch, show)


def _for_journal(event: "Event") -> "Event":
    """No erasure reaches the journal, so it gets only what an erasure would leave."""
    from irisd.access.events import EventKind
    from irisd.store.log import anonymous

    return event if event.event == EventKind.FAULT else anonymous(event)


@click.command(epilog=examples("irisd demo", "irisd demo --site", "irisd --json demo"))
@click.option("--site", is_flag=True, help="Show three doors run as one.")
@click.option("--keypad", is_flag=True, help="Show a door that asks for a PIN too.")
@click.pass_obj
def demo(options: Options, site: bool, keypad: bool) -> None:
    """Watch the real daemon decide on synthetic eyes.

    It needs no hardware, uses a throw-away store, and ends by itself.
    """
    from irisd.cli.demo import play, play_keypad, play_site

    if site and keypad:
        raise BadInput("--site and --keypad are two demos: choose one")
    (play_site if site else play_keypad if keypad else play)(options)


@click.command(epilog=examples("irisd status", "irisd --json status"))
@click.pass_obj
def status(options: Options) -> None:
    """Show how the door is now, and the cause of any fault.

    The exit status is 3 if something has failed, or if the daemon should be running and is not.
    """
    from msgspec import structs

    from irisd.daemon.client import connect

    daemon = connect(options.state_dir)
    if daemon is None:
        _status_without_daemon(options)
        return
    with daemon:
        now = daemon.status()
    record = _record("status", running=True, **structs.asdict(now))
    emit(options, record, _describe(now))
    if now.faults:
        raise click.exceptions.Exit(Fault.exit_status)


@click.command(epilog=examples("irisd unlock", "irisd unlock --for 1h30m"))
@click.option(
    "--for",
    "duration",
    metavar="TIME",
    help="Stand open for this long, such as 90s, 20m or 2h; 24h at most.",
)
@click.pass_obj
def unlock(options: Options, duration: str | None) -> None:
    """Unlock the door once, for as long as a member's visit would. The log says who did it.

    With --for it stands open until then, or until `irisd lock`, a lockdown, a tamper alarm, a
    reload or a restart. Use that only with a lock that is rated for continuous duty.
    """
    from irisd.daemon.client import connect_or_fail

    seconds = None if duration is None else _seconds(duration)
    with connect_or_fail(options.state_dir) as daemon:
        daemon.unlock(seconds)
    if seconds is None:
        emit(options, _record("unlocked"), "Unlocked. The door relocks by itself.")
    else:
        text = f"Unlocked for {duration}. To end that sooner: irisd lock"
        emit(options, _record("unlocked", seconds=seconds), text)


def _seconds(duration: str) -> float:
    from irisd.access.decision import LONGEST_STANDING_SECONDS

    text = duration.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION.pattern}){{1,3}}", text):
        raise BadInput(f"cannot read the time '{duration}': write it as 90s, 20m or 1h30m")
    seconds = sum(float(count) * _UNIT_SECONDS[unit[0]] for count, unit in _DURATION.findall(text))
    if not 1 <= seconds <= LONGEST_STANDING_SECONDS:
        raise BadInput("--for takes a time from 1s to 24h")
    return seconds


@click.command(epilog=examples("irisd lock"))
@click.pass_obj
def lock(options: Options) -> None:
    """Lock a door that is unlocked or standing open. Members can still come in.

    Office hours that have begun are called off until they next come round.
    """
    from irisd.daemon.client import connect_or_fail

    with connect_or_fail(options.state_dir) as daemon:
        called_off = daemon.lock().office_hours_off
    remark = " Office hours are called off until they next come round." if called_off else ""
    emit(options, _record("locked"), f"Locked.{remark}")


@click.command(epilog=examples("irisd lockdown", "irisd lockdown --end", "irisd lockdown --site"))
@click.option("--end", is_flag=True, help="Let members in again.")
@click.option("--site", is_flag=True, help="At every door of the site.")
@click.pass_obj
def lockdown(options: Options, end: bool, site: bool) -> None:
    """Lock the door and refuse everyone, until the lockdown is ended.

    It survives a restart. The exit button still works.
    """
    from irisd.daemon.client import connect

    if site:
        from irisd.cli.site import lockdown_site

        lockdown_site(options, not end)
        return
    if daemon := connect(options.state_dir):
        with daemon:
            daemon.set_lockdown(not end)
    else:
        from irisd.admin.settings import SetLockdown
        from irisd.cli import connection
        from irisd.daemon.storage.unsaved import orders_left

        if end and orders_left(options.state_dir).lockdown_by:
            raise Fault(
                "this lockdown was never saved, and the daemon will take it up again: "
                "start the door, and end it then"
            )
        connection.connect(options).call(SetLockdown(not end))
    if end:
        emit(options, _record("lockdown-ended"), "The lockdown has ended.")
    else:
        text = "Lockdown: nobody can enter until `irisd lockdown --end`."
        emit(options, _record("lockdown"), text)


def _record(event: str, **facts: object) -> dict[str, object]:
    from datetime import UTC, datetime

    return {"event": event, "time": datetime.now(UTC), **facts}


def _status_without_daemon(options: Options) -> None:
    from irisd.admin.settings import Summarise
    from irisd.cli.connection import connect
    from irisd.daemon.client import NOT_RUNNING, should_be_running

    is_down = should_be_running(options.state_dir)
    stored = connect(options).call(Summarise())
    record = _record(
        "status",
        running=False,
        ready=False,
        lockdown=stored.lockdown,
        people=stored.people,
        eyes=stored.eyes,
    )
    lines = [_line("Reader", NOT_RUNNING, "red" if is_down else "yellow")]
    if stored.lockdown:
        lines.append(_line("Door", "in lockdown", "red"))
    emit(options, record, "\n".join([*lines, _members(stored.people, stored.eyes)]))
    if is_down:
        raise click.exceptions.Exit(Fault.exit_status)


def _describe(now: "Status") -> str:
    door = ["standing open" if now.standing_open else "unlocked" if now.unlocked else "locked"]
    if now.door_open is not None:
        door.append("held open" if now.held_open else "open" if now.door_open else "closed")
    if now.lockdown:
        door.append("in lockdown")
    if now.office_hours_off:
        door.append("office hours called off")
    if now.tamper:
        reader, colour = "its case is open, so no eye unlocks the door", "red"
    elif not now.ready:
        reader, colour = ("out of order", "red") if now.faults else ("starting", "yellow")
    elif now.throttled:
        reader, colour = "pausing after failed visits", "yellow"
    else:
        reader, colour = "ready", "green"
    lines = [
        _line("Reader", reader + (" (simulated)" if now.simulated else ""), colour),
        _line("Door", ", ".join(door), "red" if now.lockdown or now.held_open else None),
        _members(now.people, now.eyes),
        _line("Clock", "trusted")
        if now.clock_trusted
        else _line("Clock", "not trusted, so people with hours or dates are refused", "yellow"),
        *([_keypad(now.keypad)] if now.keypad else []),
        *(_line("Fault", f"{part}: {cause}", "red") for part, cause in now.faults.items()),
    ]
    return "\n".join(lines)


def _keypad(counts: "KeypadCounts") -> str:
    read = f"{counted(counts.cards, 'card')} and {counted(counts.pins, 'PIN')} read"
    return _line("Keypad", f"{read}, {counted(counts.dropped, 'bad frame')} dropped")


def _members(people: int, eyes: int) -> str:
    return _line("People", f"{people:,}, with {counted(eyes, 'eye')} enrolled")


def _line(label: str, text: str, colour: str | None = None) -> str:
    line = paragraph(text, f"{label:<8}", " " * 8)
    return paint(line, colour) if colour else line
