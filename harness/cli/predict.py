"""`harness predict`"""

from itertools import islice
from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.output import ExitCode, print_json, print_table, say

_SHOWN_ROWS = 20


@click.command("predict")
@options.target
@options.workloads
@options.classes
@click.option("--no-pictures", is_flag=True, help="Write the answers alone.")
@options.out
@options.yes
@options.as_json
def command(no_pictures: bool, out: Path | None, yes: bool, as_json: bool, **chosen: Any) -> ExitCode:
    """Write a workload's answers, and pictures of its boxes.

    \b
    Example:
      harness predict --model demo --precisions int8 --target local
    """
    from harness.cli.progress import Terminal
    from harness.cli.show_run import show_problems
    from harness.commands.evaluate import PREDICTION_COLUMNS, evaluate
    from harness.render.pictures import write_pictures

    with Terminal(may_install=yes) as terminal:
        evaluation = evaluate(options.workspace(), options.selection(chosen), out, terminal, "predict")
        pictures = 0 if no_pictures else write_pictures(evaluation)
    folder = evaluation.run.folder
    if as_json:
        rows = [{name: row.get(name) for name in PREDICTION_COLUMNS} for row in evaluation.predictions()]
        print_json({"folder": folder, "predictions": rows})
        return show_problems(evaluation.run)
    rows = list(islice(evaluation.predictions(), _SHOWN_ROWS))
    columns = [name for name in PREDICTION_COLUMNS if any(row.get(name) is not None for row in rows)]
    lines = [
        [f"{row[name]:.3f}" if isinstance(row.get(name), float) else row.get(name) for name in columns] for row in rows
    ]
    if rows:
        print_table("The first answers", columns, lines)
    say(f"All answers: {folder / 'predictions.csv'}")
    if pictures:
        say(f"{pictures} pictures: {folder / 'pictures'}")
    return show_problems(evaluation.run)
