"""Switches the relay and the lights off after the daemon has gone, however it went.

A killed process leaves its outputs driven, so systemd runs `python -m irisd.daemon.safe_level`
after every stop. It goes by a note of the pins that the daemon really took, because the
configuration may have been edited, or broken, since.
"""

import json
import os
import sys
from contextlib import closing
from pathlib import Path

from irisd.devices.gpio_chip import ChipFactory, find_chip
from irisd.errors import Fault

Levels = dict[str, tuple[int, bool]]


def _note() -> Path | None:
    folder = os.environ.get("RUNTIME_DIRECTORY")
    return Path(folder, "pins.json") if folder else None


def note_levels(levels: Levels) -> None:
    """Called before any pin is taken."""
    if note := _note():
        draft = note.with_suffix(".new")
        draft.write_text(json.dumps(levels))
        draft.replace(note)


def force_safe_levels() -> list[str]:
    """Returns what went wrong. One pin that fails does not spare the others."""
    note = _note()
    if note is None or not note.exists():
        return []
    problems = []
    try:
        with closing(ChipFactory(find_chip()[0])) as factory:
            for number, level in json.loads(note.read_text()).values():
                try:
                    factory.pin(number).output_with_state(level)
                except Fault as error:
                    problems.append(str(error))
    except Fault as error:
        problems.append(str(error))
    if not problems:
        note.unlink()  # the folder stays, and the wiring may change before the next start
    return problems


if __name__ == "__main__":
    sys.exit("; ".join(force_safe_levels()) or None)
