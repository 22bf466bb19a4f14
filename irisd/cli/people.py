"""list, add, set, rename, enable, disable, pin, unenroll and remove."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from irisd.access.edits import FIELDS, Rights, plain
from irisd.access.people import SIDES, Side, name_key
from irisd.admin import enrollment, people
from irisd.admin.people import Member
from irisd.admin.values import parse_option
from irisd.cli.completion import Command, name_argument
from irisd.cli.connection import connect
from irisd.cli.options import Options
from irisd.cli.output import (
    at_terminal,
    confirm,
    counted,
    emit,
    examples,
    note,
    paragraph,
    say_json,
    table,
    yes_option,
)
from irisd.cli.site import confirm_at_site
from irisd.errors import BadInput

_NEXT_CARD = "next"
_LONGEST_PIN_LINE = 100


def _rights_options(command: Command) -> Command:
    options = (
        click.option("--from", "valid_from", metavar="DATE", help="First day, or 'none'."),
        click.option(
            "--until", "valid_until", metavar="DATE", help="Last day, 'DATE HH:MM' or 'none'."
        ),
        click.option("--schedule", metavar="NAME", help="Weekly hours, or 'always'."),
        click.option("--groups", metavar="A,B", help="All of their groups, or 'none'."),
        click.option(
            "--card",
            metavar="[NUMBER]",
            is_flag=False,
            flag_value=_NEXT_CARD,
            help="1184308, 18:4660 or 'none'. With no number, the next card shown.",
        ),
        click.option("--member-id", metavar="ID", help="Their id in the membership system."),
        click.option("--card-and-pin", metavar="yes|no", help="Let them in without an iris."),
        click.option("--liveness-exempt", metavar="yes|no", help="Waive the reflex and blink."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command("list", epilog=examples("irisd list", "irisd list --waiting", "irisd --json list"))
@click.option("--waiting", is_flag=True, help="Only people who have no eye enrolled yet.")
@click.pass_obj
def list_people(options: Options, waiting: bool) -> None:
    """List everyone, with their eyes and rights."""
    door = connect(options)
    unenrolled = set(door.call(people.ListWaiting()) if waiting or not options.json else ())
    members = door.call(people.ListPeople())
    shown = [member for member in members if member.id in unenrolled] if waiting else members
    if options.json:
        say_json(shown)
    elif not members:
        note("Nobody yet. Start with `irisd enroll NAME` or `irisd import FILE.csv`.")
    else:
        _show_table(shown, members)
        note(f"{counted(len(members), 'person', 'people')}; {len(unenrolled):,} still to enrol")


@click.command(epilog=examples('irisd add "Grace Hopper" --schedule evenings --until 2031-06-30'))
@click.argument("name")
@_rights_options
@click.pass_obj
def add(options: Options, /, name: str, **typed: str | None) -> None:
    """List someone who will enrol later."""
    member = connect(options).call(people.AddPerson(name, _rights(options, typed)))
    emit(options, member, paragraph(f"Added {member.name}: {describe_rights(member)}."))


@click.command(
    "set",
    epilog=examples(
        "irisd set Ada --schedule evenings",
        "irisd set Ada --from 2031-01-01 --until 2031-12-31",
        "irisd set Ada --schedule always --until none",
        "irisd set Ada --groups staff,it --until '2031-06-30 17:00'",
        "irisd set Ada --card",
    ),
)
@name_argument
@_rights_options
@click.pass_obj
def set_rights(options: Options, /, name: str, **typed: str | None) -> None:
    """Change someone's dates, schedule, groups or card.

    Dates are YYYY-MM-DD, and both days count. Here and elsewhere NAME may be an id or a member id.
    """
    if typed["card"] == _NEXT_CARD:  # a slip of the name should not wait for a card
        connect(options).call(people.FindPerson(name))
    rights = _rights(options, typed)
    if not rights.given():
        raise BadInput("say what to change, such as --from, --until, --schedule or --card")
    door = connect(options)
    narrows = door.call(people.WouldNarrow(name, rights))
    member = door.call(people.SetRights(name, rights))
    emit(options, member, paragraph(f"{member.name}: {describe_rights(member)}."))
    if narrows:
        confirm_at_site(options)


@click.command(epilog=examples('irisd rename "Ada Byron" "Ada Lovelace"'))
@name_argument
@click.argument("new_name")
@yes_option
@click.pass_obj
def rename(options: Options, name: str, new_name: str, yes: bool) -> None:
    """Change someone's name. Their eyes, rights and history stay theirs.

    If NEW_NAME is listed but has no eye, the eyes move to that person instead. That mends an
    enrolment under the wrong name.
    """
    door = connect(options)
    source = door.call(people.FindPerson(name))
    target = door.call(enrollment.FindRecipient(source.id, new_name))
    if target is None:
        member = door.call(people.Rename(source.id, new_name))
        emit(options, member, f"Renamed to {member.name}.")
        return
    listed = f"someone is already called '{target.name}', and has no eye yet"
    if not (yes or at_terminal()):
        raise BadInput(f"{listed}: if the eyes of {source.name} are theirs, move them with --yes")
    confirm(f"Here {listed}. Are the eyes of {source.name} theirs?", yes)
    member = door.call(enrollment.MoveEyes(source.id, target.id))
    emit(options, member, paragraph(f"Moved the eyes to {member.name}: {describe_rights(member)}."))
    confirm_at_site(options)


@click.command(epilog=examples("irisd disable Ada", 'irisd disable Ada --reason "lost her key"'))
@name_argument
@click.option("--reason", metavar="TEXT", help="Why, for `show` and the log.")
@click.pass_obj
def disable(options: Options, name: str, reason: str | None) -> None:
    """Keep someone out until `irisd enable`, whatever a roster says. Their eyes stay enrolled."""
    member = connect(options).call(people.Disable(name, reason))
    emit(options, member, f"Disabled {member.name}.")
    confirm_at_site(options)


@click.command(epilog=examples("irisd enable Ada"))
@name_argument
@click.pass_obj
def enable(options: Options, name: str) -> None:
    """Let someone in again, within their dates and hours."""
    member = connect(options).call(people.Enable(name))
    emit(options, member, paragraph(f"Enabled {member.name}: {describe_rights(member)}."))


@click.command(epilog=examples("irisd pin Ada", "irisd pin Ada --duress", "irisd pin Ada --clear"))
@name_argument
@click.option("--duress", is_flag=True, help="A second PIN, which also raises a silent alarm.")
@click.option("--clear", is_flag=True, help="Take the PIN away.")
@click.pass_obj
def pin(options: Options, name: str, duress: bool, clear: bool) -> None:
    """Set someone's PIN, of 4 to 12 digits. It is asked for, or read from standard input."""
    door, kind = connect(options), "duress PIN" if duress else "PIN"
    person = door.call(people.FindPerson(name))
    digits = None if clear else _read_pin(f"New {kind} for {person.name}")
    member = door.call(people.SetPin(person.id, digits, duress))
    emit(options, member, f"{'Cleared' if clear else 'Set'} the {kind} of {member.name}.")
    if clear or (person.has_pin and not duress):  # the old one must stop working everywhere
        confirm_at_site(options)


@click.command(epilog=examples("irisd unenroll Ada", "irisd unenroll Ada --eye right --yes"))
@name_argument
@click.option("--eye", type=click.Choice(SIDES, case_sensitive=False), help="Only this one.")
@yes_option
@click.pass_obj
def unenroll(options: Options, name: str, eye: Side | None, yes: bool) -> None:
    """Delete someone's eyes for good, and withdraw their consent. They stay listed."""
    door = connect(options)
    person = door.call(people.FindPerson(name))
    eyes = f"the {f'{eye} eye' if eye else 'eyes'} of {person.name}"
    confirm(f"Delete {eyes}? This cannot be undone.", yes)
    emit(options, door.call(enrollment.Unenroll(person.id, eye)), f"Deleted {eyes}.")
    confirm_at_site(options)


@click.command(epilog=examples("irisd remove Ada", "irisd remove Ada --yes"))
@name_argument
@yes_option
@click.pass_obj
def remove(options: Options, name: str, yes: bool) -> None:
    """Remove someone and erase their eyes, for good.

    The log keeps their past visits until those age out; `irisd erase` takes them out at once.
    """
    door = connect(options)
    member = door.call(people.FindPerson(name))
    confirm(f"Remove {member.name} and erase their eyes? This cannot be undone.", yes)
    door.call(people.Remove(member.id))
    text = f"Removed {member.name}. The log keeps their past visits; `irisd erase` drops those."
    emit(options, {"name": member.name, "removed": True}, paragraph(text))
    confirm_at_site(options)


def describe_rights(member: Member) -> str:
    parts = [
        None if member.enabled else "disabled",
        f"schedule {member.schedule}" if member.schedule else "at any hour",
        f"in {' and '.join(member.groups)}" if member.groups else None,
        describe_dates(member) if member.valid_from or member.valid_until else None,
        None if member.card is None else f"card {member.card}",
        describe_card_and_pin(member),
        "exempt from the reflex and the blink" if member.liveness_exempt else None,
    ]
    return ", ".join(filter(None, parts))


def describe_dates(member: Member) -> str:
    limits = {"from": member.valid_from, "until": member.valid_until and _last_day(member)}
    return " ".join(f"{word} {day}" for word, day in limits.items() if day) or "any"


def describe_card_and_pin(member: Member) -> str | None:
    if not member.card_and_pin:
        return None
    lacking = ["card"] * (member.card is None) + ["PIN"] * (not member.has_pin)
    once = f" once they have a {' and a '.join(lacking)}" if lacking else ""
    return f"may use card and PIN instead of an iris{once}"


def _last_day(member: Member) -> str:
    return plain(FIELDS["valid_until"].read(member))


def _rights(options: Options, typed: dict[str, str | None]) -> Rights:
    given = {field: text.strip() for field, text in typed.items() if text is not None}
    values: dict[str, Any] = {}
    for field, text in given.items():
        if (field, text) != ("card", _NEXT_CARD):
            values |= parse_option(field, text)
    if given.get("card") == _NEXT_CARD:
        note("Show the card to the reader.")
        values["card"] = connect(options).next_card()
    return Rights(**values)


def _read_pin(prompt: str) -> str:
    if at_terminal():
        typed: str = click.prompt(prompt, hide_input=True, confirmation_prompt=True, err=True)
        return typed.strip()
    line = sys.stdin.buffer.readline(_LONGEST_PIN_LINE) if sys.stdin else b""
    return line.decode("utf-8-sig", errors="replace").strip()


def _show_table(shown: list[Member], everyone: list[Member]) -> None:
    """Ids and groups have columns only where they are in use."""
    names = Counter(name_key(member.name) for member in everyone)
    columns: dict[str, Callable[[Member], object]] = {
        "NAME": lambda member: member.name,
        "ENABLED": lambda member: "yes" if member.enabled else "no",
        "EYES": lambda member: "both" if member.eyes == [*SIDES] else ",".join(member.eyes),
        "SCHEDULE": lambda member: member.schedule,
        "FROM": lambda member: member.valid_from,
        "UNTIL": lambda member: member.valid_until and _last_day(member),
    }
    if any(member.groups for member in shown):
        columns["GROUPS"] = lambda member: ",".join(member.groups)
    if len(names) < len(everyone) or any(member.member_id for member in shown):
        columns["ID"] = lambda member: (
            member.member_id or (names[name_key(member.name)] > 1 and member.id)
        )
    cells = ([str(cell(member) or "-") for member in shown] for cell in columns.values())
    table(list(columns), zip(*cells, strict=True))
