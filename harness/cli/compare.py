"""`harness compare`"""

from pathlib import Path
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
def command(old: str, new: str, out: Path | None, as_json: bool, **given: Any) -> ExitCode:
    """Give the gate's verdict for two stored runs.

    This is how a slower runtime, OS or firmware shows. It needs no device.

    \b
    Example:
      harness compare results/before latest
    """
    from harness.analysis.compare import compare_runs
    from harness.cli.show_gate import show_gate
    from harness.render.verdicts import write_outputs
    from harness.store.run import Run, find_run
    from harness.store.writer import RunWriter
    from harness.workspace.limits import read_limits

    allowed = options.allowed(given)
    workspace, overrides = options.workspace(), read_limits(given, "The option")
    old_run, new_run = (Run(find_run(name, workspace.results_dir)) for name in (old, new))
    result = compare_runs(old_run, new_run, lambda key: workspace.limits(*key).overridden_by(overrides), allowed)
    writer = RunWriter.create(workspace, out, "compare", {"old": result.baseline, "new": result.candidate})
    with writer.recording([]):
        write_outputs(result, writer.run.folder)
    return show_gate(result, writer.run.folder, as_json=as_json)
