"""The main command. It imports a subcommand's module only to run it, so that it starts fast."""

import io
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from irisd.cli.address_space import require_room_for_pictures
from irisd.cli.options import Options
from irisd.cli.output import complain, examples, note, printable
from irisd.daemon.heap import favour_speed
from irisd.errors import Fault, IrisdError

# Section, then command: its place under irisd.cli, and its line in the help.
SECTIONS = {
    "The door": {
        "status": ("door.status", "Show how the door is now"),
        "unlock": ("door.unlock", "Open the door once"),
        "lock": ("door.lock", "Lock a door that is unlocked or standing open"),
        "lockdown": ("door.lockdown", "Refuse everyone, or end that"),
        "log": ("log.log", "Show what has happened"),
        "why": ("why.why", "Explain a refusal"),
        "report": ("report.report", "Report who came, or who may go where"),
        "run": ("door.run", "Run the daemon"),
    },
    "People": {
        "enroll": ("enroll.enroll", "Enrol an eye, live or from images"),
        "list": ("people.list_people", "List everyone"),
        "show": ("show.show", "Show one person, and how well their eyes match"),
        "add": ("people.add", "List someone who will enrol later"),
        "set": ("people.set_rights", "Change someone's dates, schedule, groups or card"),
        "pin": ("people.pin", "Set someone's PIN"),
        "rename": ("people.rename", "Change someone's name"),
        "disable": ("people.disable", "Keep someone out, but keep their eyes"),
        "enable": ("people.enable", "Let someone in again"),
        "unenroll": ("people.unenroll", "Delete someone's eyes, but keep them listed"),
        "remove": ("people.remove", "Remove someone and erase their eyes"),
        "erase": ("privacy.erase", "Remove someone, and take them out of the log too"),
        "disclose": ("privacy.disclose", "Write out all that is held on one person"),
        "import": ("roster.import_roster", "Add and change people from a CSV file"),
        "export": ("roster.export_roster", "Print everyone as CSV"),
    },
    "Hours": {
        "schedule": ("hours.schedule", "Show or change weekly schedules and the time zone"),
        "holiday": ("hours.holiday", "Show or change holidays"),
        "group": ("hours.group", "Show or change groups, and the doors they open"),
    },
    "Backups and other doors": {
        "backup": ("backup.backup", "Write the whole store to one encrypted file"),
        "restore": ("backup.restore", "Put a backup back"),
        "site": ("site.site", "Run several doors as one"),
        "bundle": ("bundle.bundle", "Write people and eyes for another door"),
        "merge": ("bundle.merge", "Take in another door's bundle"),
    },
    "Setting up and measuring": {
        "setup": ("setup.setup", "Set the door up, from the wiring to the first unlock"),
        "demo": ("door.demo", "Watch a simulated door at work"),
        "doctor": ("doctor.doctor", "Check the installation"),
        "preview": ("preview.preview", "Show the camera's picture, to aim and focus it"),
        "identify": ("identify.identify", "Say whose eye an image shows"),
        "verify": ("identify.verify", "Say whether an image shows one person's eye"),
        "evaluate": ("evaluate.evaluate", "Measure error rates on a folder of eyes"),
        "bench": ("bench.bench", "Measure speed"),
        "completion": ("completion.completion", "Print the script for shell completion"),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
_OTHER_SPELLINGS = {"enrol": "enroll", "unenrol": "unenroll"}
_NEED_PICTURES = {"enroll", "identify", "verify", "evaluate", "bench", "preview", "demo"}
_INTERRUPTED = 130


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entry = COMMANDS.get(_OTHER_SPELLINGS.get(cmd_name, cmd_name))
        if entry is None:
            if not ctx.resilient_parsing and not cmd_name.startswith("-"):
                ctx.fail(f"No such command '{printable(cmd_name)}'.{_did_you_mean(cmd_name)}")
            return None
        module, function = entry[0].split(".")
        if function != "run":
            favour_speed()
        if function in _NEED_PICTURES and not ctx.resilient_parsing:
            require_room_for_pictures()
        return getattr(import_module(f"irisd.cli.{module}"), function)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), line) for n, (_, line) in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in COMMANDS if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=COMMANDS[name][1]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except IrisdError as error:
            complain(error)
            ctx.exit(error.exit_status)
        except OSError as error:
            if isinstance(error, BrokenPipeError):  # as with `| head`: click ends quietly
                raise
            where = f"{error.filename}: " if error.filename else ""
            complain(Fault(f"{where}{error.strerror or error}"))
            _drop_unwritable_output()
            ctx.exit(Fault.exit_status)
        except (MemoryError, ImportError) as error:  # a library too large to map gives the second
            # As a traceback its exit status would be 1, which means "no match".
            complain(Fault(str(error) or "there is not enough memory for this"))
            ctx.exit(Fault.exit_status)
        except click.NoSuchOption as error:
            if any(error.option_name in option.opts for option in self.params):
                ctx.fail(f"{error.option_name} goes before the command's name.")
            raise
        except (KeyboardInterrupt, click.Abort):
            note("\nInterrupted.")
            ctx.exit(_INTERRUPTED)


def _drop_unwritable_output() -> None:
    """Or Python would try again as it exits, and change the exit status to 120."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def _did_you_mean(typed: str) -> str:
    from difflib import get_close_matches

    return "".join(f" Did you mean '{name}'?" for name in get_close_matches(typed, COMMANDS, n=1))


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples(
        "irisd demo",
        'irisd enroll "Ada Lovelace"',
        "irisd --json log --since today",
        "irisd enroll --help",
    ),
)
@click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Configuration [default: /etc/irisd/irisd.toml].",
)
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Where the store is [default: /var/lib/irisd].",
)
@click.option("--json", is_flag=True, help="Print one JSON object a line.")
@click.version_option(package_name="irisd", message="irisd %(version)s")
@click.pass_context
def irisd(ctx: click.Context, config_file: Path | None, state_dir: Path | None, json: bool) -> None:
    """An iris-recognition door controller.

    Exit status: 0 done or matched; 1 no match or refused; 2 bad usage, configuration or input;
    3 a fault of device or storage.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    ctx.obj = Options(config_file, state_dir, json)
