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
    import json

    from harness.cli.show_run import show_problems
    from harness.errors import UsageError
    from harness.files import require_replaceable, write_atomically
    from harness.render import exports
    from harness.store.run import Run, find_run

    run = Run(find_run(name, options.workspace().results_dir))
    if not run.has_timings:
        raise UsageError(f"{run.folder} holds no timings of `harness run`. Name a run that does.")
    content = exports.pytest_benchmark(run) if tool == "pytest-benchmark" else exports.github_action_benchmark(run)
    if out:
        require_replaceable(out, exports.OWN_CONTENT, "Move it, or name another file as --out.")
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, json.dumps(content, indent=2))
    else:
        print_json(content)
    return show_problems(run)
