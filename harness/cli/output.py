"""Results go to stdout; progress, notes and errors to stderr."""

import json
from collections.abc import Iterable, Sequence
from enum import IntEnum

import click

from harness.render.terminal import aligned, plain


class ExitCode(IntEnum):
    OK = 0
    REGRESSION = 1
    USAGE = 2
    NOT_MEASURED = 3
    INTERRUPTED = 130


def say(text: str = "") -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    click.echo(click.style("note: ", fg="yellow") + plain(text), err=True)


def complain(text: str, label: str = "error: ") -> None:
    click.echo(click.style(label, fg="red", bold=True) + plain(text), err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    click.echo(click.style(plain(title), bold=True))
    click.echo(aligned(header, rows))


def exit_code_for(errors: Sequence[str]) -> ExitCode:
    """Also prints them."""
    for error in errors:
        complain(error)
    return ExitCode.NOT_MEASURED if errors else ExitCode.OK
