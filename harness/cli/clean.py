"""`harness clean`"""

import click

from harness.cli import options
from harness.cli.output import ExitCode, exit_code_for, say


@click.command("clean")
@options.target
def command(targets: tuple[str, ...]) -> ExitCode:
    """Remove what the harness put on each target.

    Results, and system packages that you agreed to install, stay.

    \b
    Example:
      harness clean --target pi4
    """
    from harness.commands.deploy import clean

    freed_bytes, failures = options.call(clean, targets=targets)
    for name, size in freed_bytes.items():
        say(f"{name}: removed {size / 1e6:.1f} MB.")
    return exit_code_for([f"{name}: {error}" for name, error in failures.items()])
