"""Results go to stdout; progress, notes and errors to stderr."""

import json
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum

import click


class ExitCode(IntEnum):
    OK = 0
    REGRESSION = 1
    USAGE = 2
    NOT_MEASURED = 3
    INTERRUPTED = 130


def plain(text: object) -> str:
    """Text from a device or a file name must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def say(text: str = "") -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    click.echo(click.style("note: ", fg="yellow") + plain(text), err=True)


def complain(text: str, label: str = "error: ") -> None:
    click.echo(click.style(label, fg="red", bold=True) + plain(text), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut to a width: CI logs have none."""
    lines = [[plain("" if cell is None else cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    click.echo(click.style(plain(title), bold=True))
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
    click.echo()
