"""`harness clean`"""

import click

from harness.cli import options
from harness.cli.output import ExitCode, complain, say


@click.command("clean")
@options.target
def command(targets: tuple[str, ...]) -> ExitCode:
    """Remove what the harness put on each target.

    Results, and system packages that you agreed to install, stay.

    \b
    Example:
      harness clean --target pi4
    """
    from harness.boards.fleet import Board, check_ssh_settings, on_each_target
    from harness.cli.progress import Terminal

    chosen = options.workspace().targets(targets)
    check_ssh_settings(chosen)
    freed_bytes: dict[str, int] = {}

    def clean(board: Board) -> None:
        freed_bytes[board.target.name] = board.connect(install_python=False).agent.call("clean")

    with Terminal() as terminal:
        failures = on_each_target(chosen, terminal, clean)
    for name, size in freed_bytes.items():
        say(f"{name}: removed {size / 1e6:.1f} MB.")
    for name, error in failures.items():
        complain(f"{name}: {error}")
    return ExitCode.NOT_MEASURED if failures else ExitCode.OK
