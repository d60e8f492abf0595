"""`harness evaluate`"""

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.output import ExitCode, print_json, print_table, say

_SHOWN = ("accuracy", "class_precision", "recall", "f1", "map_75", "map_50", "agreement", "output_error")


@click.command("evaluate")
@options.target
@options.workloads
@options.labels
@options.out
@options.yes
@options.as_json
def command(out: Path | None, yes: bool, as_json: bool, **chosen: Any) -> ExitCode:
    """Measure each precision's accuracy on each target.

    Without labels, it measures agreement with fp32.

    \b
    Examples:
      harness evaluate
      harness evaluate model.tflite --precisions int8 --images photos --mean 127.5 --std 127.5
    """
    from harness.cli.progress import Terminal
    from harness.cli.show_run import show_problems
    from harness.evaluate.evaluation import evaluate
    from harness.results.remarks import remarks

    with Terminal(may_install=yes) as terminal:
        evaluation = evaluate(options.workspace(), options.selection(chosen), out, terminal, "evaluate")
    run, rows = evaluation.run, evaluation.accuracy
    if as_json:
        print_json({"folder": run.folder, "accuracy": rows, "notes": run.record.notes + remarks(run)})
        return show_problems(run)
    for remark in remarks(run):
        say(remark)
    say(f"Results: {run.folder}\n")
    counts = ["n", *(["boxes"] if any("boxes" in row for row in rows) else [])]
    shares = [name for name in _SHOWN if any(row.get(name) is not None for row in rows)]
    names = ["workload", "target", "precision", "method", *counts]
    lines = [
        [*map(row.get, names), f"{row['model_mb']:.3g}", *(_percent(row, name) for name in shares)] for row in rows
    ]
    if rows:
        print_table("In percent, with 95% intervals; agreement is with fp32", [*names, "MB", *shares], lines)
    if rows and not shares:
        say("There is nothing to score by. Give --labels, or a second precision beside fp32.")
    return show_problems(run)


def _percent(row: dict[str, Any], name: str) -> str:
    if row.get(name) is None:
        return ""
    has_interval = name in ("accuracy", "agreement")
    interval = f" ({row[name + '_low'] * 100:.1f}-{row[name + '_high'] * 100:.1f})" if has_interval else ""
    return f"{row[name] * 100:.1f}{interval}"
