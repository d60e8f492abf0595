"""`harness run`"""

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.output import ExitCode
from harness.errors import UsageError


@click.command("run")
@options.target
@options.workloads
@click.option("--runs", type=int, metavar="N", help="Timed inferences a cell; by default 30 in each process.")
@click.option(
    "--processes",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Fresh processes a cell. By default 3, and more while a speed-up is in doubt.",
)
@click.option("--sustained", metavar="10m", help="Run each cell without rest, and report the hot second half.")
@click.option("--resume", is_flag=False, flag_value="latest", metavar="[RUN]", help="Complete an interrupted run.")
@options.out
@options.yes
@options.as_json
def command(
    runs: int | None,
    processes: int | None,
    sustained: str | None,
    resume: str | None,
    out: Path | None,
    yes: bool,
    as_json: bool,
    **chosen: Any,
) -> ExitCode:
    """Measure, and write the device-by-precision tables.

    Deploys what is missing first. With files it needs no workspace.

    \b
    Examples:
      harness run
      harness run model.tflite --images photos --precisions fp32,fp16,int8
      harness run --target pi4 --sustained 10m
    """
    from harness.cli.progress import Terminal
    from harness.cli.show_run import show_run
    from harness.commands.run import RunSettings, resume_run, start_run
    from harness.store.run import LATEST, find_run
    from harness.workspace.quantities import parse_duration_s

    workspace = options.workspace()
    settings = RunSettings(
        selection=options.selection(chosen),
        runs=runs,
        processes=processes,
        sustained_s=parse_duration_s(sustained, "--sustained") if sustained else None,
    )
    with Terminal(may_install=yes) as terminal:
        if not resume:
            run = start_run(workspace, settings, out, terminal)
        elif out and resume != LATEST:
            raise UsageError("Name the run to resume once: after --resume, or as --out.")
        else:
            run = resume_run(workspace, find_run(out or resume, workspace.results_dir), settings, terminal)
    return show_run(run, as_json=as_json)
