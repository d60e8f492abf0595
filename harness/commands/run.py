"""`harness run`: every variant on every target."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from harness.analysis.speedups import LOOKS
from harness.boards.fleet import Board, check_ssh_settings, on_each_target
from harness.commands.steps import timing
from harness.commands.steps.decoding_advice import scaled_decoding_advice
from harness.commands.steps.output_check import fail_wrong_outputs
from harness.errors import MeasureError, UsageError
from harness.observer import Observer
from harness.plan.prepare import prepare_for_timing
from harness.plan.variants import Variant
from harness.store.record import CellRecord, TargetRecord
from harness.store.run import Run
from harness.store.writer import RunWriter
from harness.workspace.folder import Workspace
from harness.workspace.reading import Count
from harness.workspace.selection import Selection, select_workloads
from harness.workspace.target import Target

MAX_RUNS = 10_000_000


class RunSettings(msgspec.Struct, frozen=True, kw_only=True):
    selection: Selection
    runs: int | None = None
    processes: Count | None = None
    sustained_s: float | None = None

    @property
    def process_count(self) -> int:
        return min(self.processes or LOOKS[0], self.runs or MAX_RUNS)

    def asks_the_same(self, other: "RunSettings") -> bool:
        return (
            self.process_count == other.process_count
            and msgspec.structs.replace(self, processes=other.processes) == other
        )

    def planned(self, variant: Variant) -> int | None:
        """By default each process sees every input equally often, and 30 inputs at the least."""
        count = len(variant.inputs.sources)
        return None if self.sustained_s else self.runs or self.process_count * count * -(-30 // count)


def start_run(workspace: Workspace, settings: RunSettings, out: Path | None, observer: Observer) -> Run:
    if settings.runs is not None and not (1 <= settings.runs <= MAX_RUNS and not settings.sustained_s):
        raise UsageError(f"--runs takes a number from 1 to {MAX_RUNS:,}, and does not go with --sustained.")
    targets, variants = _prepare(workspace, settings, observer)
    writer = RunWriter.create(workspace, out, "run", msgspec.to_builtins(settings), _plan(targets, variants, settings))
    return _measure(writer, targets, variants, settings, observer)


def resume_run(workspace: Workspace, folder: Path, given: RunSettings, observer: Observer) -> Run:
    """`given` may be the defaults, or the run's own settings over again."""
    writer = RunWriter.reopen(folder)
    if writer.record.kind != "run":
        raise UsageError(f"{folder} was not made by `harness run`, so it cannot be resumed. Name another run.")
    settings = msgspec.convert(writer.record.settings, RunSettings)
    if not given.asks_the_same(settings) and given != RunSettings(selection=Selection()):
        raise UsageError(f"--resume keeps the options that {folder} began with. Give no others, or start a new run.")
    names = tuple(dict.fromkeys(cell.target for cell in writer.record.cells))
    # An address's target is named without its scheme.
    asked = settings.selection.targets or names
    selection = msgspec.structs.replace(settings.selection, targets=asked)
    targets, variants = _prepare(workspace, msgspec.structs.replace(settings, selection=selection), observer)
    writer.record.cells = writer.record.cells or _plan(targets, variants, settings)  # it was cut off as it began
    now = {
        (each.workload.name, each.precision): (each.sha256, each.inputs.sha256, each.job["decode"]) for each in variants
    }
    for cell in writer.record.cells:
        if now.get((cell.workload, cell.precision)) != (cell.variant_sha256, cell.inputs_sha256, cell.decode):
            raise UsageError(f"{cell.workload} ({cell.precision}) has changed since {folder} began. Start a new run.")
        cell.error = cell.stayed_spoiled = None
    unfinished = {cell.target for cell in writer.record.cells if writer.run.status(cell) != "ok"}
    if not unfinished:
        observer.note(f"{folder.name} was complete already, so nothing was measured.")
    return _measure(writer, [target for target in targets if target.name in unfinished], variants, settings, observer)


def _prepare(workspace: Workspace, settings: RunSettings, observer: Observer) -> tuple[list[Target], list[Variant]]:
    targets = workspace.targets(settings.selection.targets)
    check_ssh_settings(targets)
    return targets, prepare_for_timing(select_workloads(workspace, settings.selection), observer, settings.runs)


def _plan(targets: list[Target], variants: list[Variant], settings: RunSettings) -> list[CellRecord]:
    planned = [timing.plan_cell(target.name, each, settings.planned(each)) for target in targets for each in variants]
    for cell in planned:
        cell.open_ended = not (settings.runs or settings.processes or settings.sustained_s)
    return planned


def _measure(
    writer: RunWriter,
    targets: list[Target],
    variants: list[Variant],
    settings: RunSettings,
    observer: Observer,
) -> Run:
    by_name = {(variant.workload.name, variant.precision): variant for variant in variants}

    def work(board: Board) -> None:
        own = [cell for cell in writer.record.cells if cell.target == board.target.name]
        planned = [(cell, by_name[cell.workload, cell.precision]) for cell in own]
        fail_wrong_outputs(board, [(cell, variant) for cell, variant in planned if writer.run.status(cell) != "ok"])
        if settings.sustained_s:
            timing.sustain_cells(board, writer, planned, settings.sustained_s)
        else:
            start_s = time.monotonic()
            timing.measure_cells(board, writer, planned, settings.process_count)
            timing.narrow_speedups(board, writer, planned, (time.monotonic() - start_s) / settings.process_count)

    record_on_targets(writer, targets, variants, observer, work)
    for advice in scaled_decoding_advice(writer.run, by_name):
        observer.note(advice)
    return writer.run


def record_on_targets(
    writer: RunWriter,
    targets: Sequence[Target],
    variants: Sequence[Variant],
    observer: Observer,
    work: Callable[[Board], None],
) -> dict[str, str]:
    """Deploys, then does `work` on each target. However that ends, the run's folder is complete."""

    def deploy_and_work(board: Board) -> None:
        board.deploy(file for variant in variants for file in variant.files)
        session = board.session
        facts = TargetRecord(
            session.device, session.runtime, session.opened["reading"], session.opened["withheld_cores"]
        )
        before = writer.record.targets.setdefault(board.target.name, facts)
        if (before.identity(), before.runtime) != (facts.identity(), facts.runtime):
            raise MeasureError("Its device or runtime has changed since the run began. Start a new run.")
        work(board)

    with writer.recording(observer.notes):
        failures = on_each_target(targets, observer, deploy_and_work)
        for cell in writer.record.cells:
            if cell.target in failures and writer.run.status(cell) == "incomplete":
                cell.error = failures[cell.target]
    return failures
