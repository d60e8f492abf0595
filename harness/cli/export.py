"""`harness export`"""

from pathlib import Path

import click

from harness.cli import options
from harness.cli.output import ExitCode, print_json


@click.command("export")
@click.argument("name", metavar="[RUN]", default="latest", type=click.Path())
@click.option("--format", "tool", required=True, type=click.Choice(["pytest-benchmark", "github-action-benchmark"]))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A file to write, in place of stdout.")
def command(name: str, tool: str, out: Path | None) -> ExitCode:
    """Write a run in another benchmark tool's format.

    \b
    Example:
      harness export --format pytest-benchmark --out board.json
    """
    from harness.cli.show import show_problems
    from harness.commands.report import export

    run, content = export(options.workspace(), name, tool, out)
    if not out:
        print_json(content)
    return show_problems(run)
