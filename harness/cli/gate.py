"""`harness gate`"""

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.output import ExitCode


@click.command("gate")
@click.option("--against", required=True, metavar="BASE", help="A git ref, another workspace, or a .tflite file.")
@options.thresholds
@click.option("--time-budget", metavar="60s", help="How long a cell may take to reach a verdict.")
@click.option("--min-accuracy", metavar="80%", help="A floor on accuracy; needs labels.")
@click.option("--min-agreement", metavar="95%", help="A floor on agreement with fp32.")
@options.allowances
@options.target
@options.workloads
@options.labels
@options.classes
@click.option("--runs", type=click.IntRange(1, 10**7), metavar="N", help="Timed inferences for absolute budgets.")
@options.out
@options.yes
@options.as_json
def command(
    against: str,
    runs: int | None,
    out: Path | None,
    yes: bool,
    as_json: bool,
    **chosen: Any,
) -> ExitCode:
    """Measure a change beside its baseline, and give a verdict.

    The two sides take turns on one core until the interval of the change is clear of the threshold.

    \b
    Examples:
      harness gate --against origin/main
      harness gate new.tflite --against old.tflite --threshold 2% --target pi4
    """
    from harness.cli.progress import Terminal
    from harness.cli.show_gate import show_gate
    from harness.commands.gate import GateSettings, run_gate
    from harness.workspace.limits import read_limits

    keys = ("threshold", "memory_threshold", "load_threshold", "time_budget", "min_accuracy", "min_agreement")
    overrides = read_limits({key: chosen.pop(key) for key in keys}, "The option")
    allowed = options.allowed(chosen)
    settings = GateSettings(options.selection(chosen), against, overrides, allowed, runs)
    with Terminal(may_install=yes) as terminal:
        result, folder = run_gate(options.workspace(), settings, out, terminal)
    return show_gate(result, folder, as_json=as_json)
