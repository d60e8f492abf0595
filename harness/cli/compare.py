"""`harness compare`"""

from typing import Any

import click

from harness.cli import options
from harness.cli.output import ExitCode


@click.command("compare")
@click.argument("old", metavar="OLD_RUN", type=click.Path())
@click.argument("new", metavar="NEW_RUN", type=click.Path())
@options.thresholds
@options.allowances
@options.out
@options.as_json
def command(as_json: bool, **given: Any) -> ExitCode:
    """Give the gate's verdict for two stored runs.

    This is how a slower runtime, OS or firmware shows. It needs no device.

    \b
    Example:
      harness compare results/before latest
    """
    from harness.cli.show import show_gate
    from harness.commands.compare import compare

    return show_gate(*compare(options.workspace(), **given), as_json=as_json)
