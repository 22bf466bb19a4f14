"""Printing. Results go to standard output; remarks, questions and progress to standard error."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import length_hint
from typing import TextIO, TypeVar

import click

from irisd.cli.options import Options
from irisd.errors import BadInput, IrisdError, Refused

T = TypeVar("T")

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def printable(text: str) -> str:
    """The text with its control characters spelt out."""
    if text.isprintable():
        return text
    from irisd.access import people

    return people.printable(text)


def say(text: str) -> None:
    print(text, flush=True)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def complain(error: IrisdError) -> None:
    note(f"{paint('irisd:', 'red', sys.stderr)} {printable(str(error))}")


def path_text(path: str) -> str:
    """JSON cannot hold a name that is not UTF-8, so such bytes are spelt out."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def say_json(records: Iterable[object]) -> None:
    import msgspec

    from irisd.access.people import HIGH_CONTROLS

    lines = (
        msgspec.json.Encoder(enc_hook=lambda value: path_text(str(value)))
        .encode_lines(records)
        .decode()
    )
    lines = re.sub(f"[{HIGH_CONTROLS}]", lambda found: f"\\u{ord(found[0]):04x}", lines)
    print(lines, end="", flush=True)


def emit(options: Options, record: object, text: str) -> None:
    """One result: the record under --json, and otherwise the text."""
    if options.json:
        say_json([record])
    else:
        say(text)


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    """Colours text for a terminal, unless NO_COLOR asks otherwise. 'bold' is a colour here."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if plain or not (stream or sys.stdout).isatty():
        return text
    return click.style(text, bold=True) if colour == "bold" else click.style(text, fg=colour)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints aligned columns of plain text. rich's own tables take seconds for 10,000 rows."""
    columns = map(_padded, zip(header, *rows, strict=True))
    title, *lines = map(str.rstrip, map("  ".join, zip(*columns, strict=True)))
    say("\n".join([paint(title, "bold"), *lines]))


def _padded(column: Sequence[str]) -> list[str]:
    """Its cells, each as wide on a terminal as the widest."""
    if (whole := "".join(column)).isascii() and whole.isprintable():
        width = max(map(len, column))
        return [cell.ljust(width) for cell in column]
    from rich.cells import cell_len

    cells = list(map(printable, column))
    widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    width = max(widths)
    return [cell + " " * (width - own) for cell, own in zip(cells, widths, strict=True)]


def paragraph(text: str, indent: str = "", hanging: str | None = None) -> str:
    """Text wrapped to the terminal, with its control characters spelt out.

    A command at its end stays on one line, so that it can be copied.
    """
    import shutil
    import textwrap

    glued = re.sub(r"(?:^|(?<=: ))irisd [a-z]+ [^,]*$", _glue, printable(text))
    return textwrap.fill(
        glued,
        min(shutil.get_terminal_size().columns - 1, 100),
        initial_indent=indent,
        subsequent_indent=indent if hanging is None else hanging,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def _glue(command: re.Match[str]) -> str:
    return command[0].replace(" ", "\0")


def fields(*pairs: tuple[str, str | None]) -> None:
    """Prints labelled lines, leaving out those with no text."""
    for label, text in pairs:
        if text:
            say(paragraph(text, f"  {label:<11}", " " * 13))


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def progress(
    items: Iterable[T], label: str, total: int | None = None, size: Callable[[T], int] = lambda _: 1
) -> Iterator[T]:
    """Shows a bar while the items are used, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total or length_hint(items) or None)
        for item in items:
            yield item
            bar.advance(task, size(item))


def at_terminal() -> bool:
    """Whether there is someone to ask. A script may have closed standard input altogether."""
    return sys.stdin is not None and sys.stdin.isatty()


def ask(question: str, *, default: bool = False) -> bool:
    import termios

    with suppress(termios.error, OSError):  # keys pressed before a question are no answer to it
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    return click.confirm(paragraph(question), default=default, err=True)


def confirm(question: str, yes: bool) -> None:
    """Goes on only with --yes or a yes at the terminal."""
    if yes:
        return
    if not at_terminal():
        raise BadInput("nothing was changed: there is no terminal to ask on, so confirm with --yes")
    if not ask(question):
        raise Refused("nothing was changed")


def examples(*lines: str) -> str:
    """An epilog for a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)
