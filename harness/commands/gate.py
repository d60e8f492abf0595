"""`harness gate`: pairs every cell with its baseline, then holds it to its budgets and floors."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.analysis.sequence import PairedSequence
from harness.analysis.verdicts import ERROR_RATE, CellVerdict, GateResult, Verdict
from harness.boards.fleet import Board, check_ssh_settings
from harness.commands.run import RunSettings, record_on_targets
from harness.commands.steps.budgets import Budgets
from harness.commands.steps.floors import Floors
from harness.commands.steps.output_check import wrong_outputs
from harness.commands.steps.paired import PairedCell, pairs_log
from harness.errors import MeasureError, UsageError
from harness.metrics import thresholds
from harness.observer import Observer
from harness.plan.baseline import Baseline, find_baseline
from harness.plan.prepare import prepare_for_timing
from harness.plan.variants import Variant
from harness.render import verdicts
from harness.store.fingerprint import Allowed, do_unlike_work, gone
from harness.store.record import CellKey
from harness.store.writer import RunWriter
from harness.workspace.folder import Workspace
from harness.workspace.limits import Limits
from harness.workspace.reading import suggest
from harness.workspace.selection import Selection, select_workloads
from harness.workspace.target import LOCAL, Target
from harness.workspace.workload import DERIVABLE


@dataclass(frozen=True)
class GateSettings:
    selection: Selection
    against: str
    overrides: Limits
    allowed: Allowed
    runs: int | None = None  # for budgets


@dataclass
class _Cell:
    verdict: CellVerdict
    candidate: Variant
    baseline: Variant | None
    limits: Limits
    is_done: bool = False


def run_gate(
    workspace: Workspace, settings: GateSettings, out: Path | None, observer: Observer
) -> tuple[GateResult, Path]:
    selection = settings.selection
    targets = workspace.targets(selection.targets)
    check_ssh_settings(targets)
    candidates = prepare_for_timing(select_workloads(workspace, selection), observer)
    _check_limit_names(workspace, targets, candidates)
    with tempfile.TemporaryDirectory() as scratch:
        baseline = find_baseline(settings.against, workspace, selection, candidates, Path(scratch), observer)
        planned = [_plan(target, candidate, baseline, settings) for target in targets for candidate in candidates]
        floors = Floors([(cell.candidate, cell.baseline, cell.limits) for cell in planned], observer)
        stored = {"selection": msgspec.to_builtins(selection), "against": baseline.shown_as}
        writer = RunWriter.create(workspace, out, "gate", stored)
        result = GateResult(
            kind="gate", baseline=baseline.shown_as, candidate=", ".join(selection.files) or "this workspace"
        )
        result.cells = [cell.verdict for cell in planned] + _vanished(targets, baseline, settings)
        result.differences = list(dict.fromkeys(each for cell in planned for each in _differences(cell)))
        gate = _Gate(writer, planned, floors, settings)
        failures: dict[str, str] = {}
        try:
            variants = [*candidates, *baseline.variants.values(), *floors.variants]
            failures = record_on_targets(writer, targets, variants, observer, gate.work)
        finally:
            for cell in planned:
                if not cell.is_done:
                    cell.verdict.details.append(failures.get(cell.verdict.target, "It was interrupted."))
                    cell.verdict.conclude("failed")
            result.notes = [
                f"{name} is emulated." for name, each in writer.record.targets.items() if each.device["emulated"]
            ]
            result.conclude(allow_new=settings.allowed.new)
            verdicts.write_outputs(result, writer.run.folder)
    return result, writer.run.folder


def _plan(target: Target, candidate: Variant, baseline: Baseline, settings: GateSettings) -> _Cell:
    workload = candidate.workload
    limits = target.limits.overridden_by(workload.limits.for_cell(target.name, candidate.precision))
    verdict = CellVerdict(target=target.name, workload=workload.name, precision=candidate.precision)
    counterpart = baseline.variants.get((workload.name, candidate.precision))
    return _Cell(verdict, candidate, counterpart, limits.overridden_by(settings.overrides))


def _differences(cell: _Cell) -> Iterator[str]:
    """In what is timed around the networks."""
    if cell.baseline:
        old, new = ({"pipeline": side.work, "decoding": side.job["decode"]} for side in (cell.baseline, cell.candidate))
        yield from (f"{cell.verdict.workload} {key}: {old[key]} -> {new[key]}" for key in old if old[key] != new[key])


def _vanished(targets: list[Target], baseline: Baseline, settings: GateSettings) -> list[CellVerdict]:
    keys = [CellKey(target.name, *name) for target in targets for name in baseline.vanished]
    keys += [CellKey(target, *name) for target in baseline.vanished_targets for name in baseline.variants]
    return [gone(key, settings.allowed) for key in keys]


def _check_limit_names(workspace: Workspace, targets: list[Target], candidates: list[Variant]) -> None:
    """A misspelt name would switch a budget off in silence."""
    known_targets = dict.fromkeys([*workspace.target_files(), *(target.name for target in targets), LOCAL])
    for workload in (candidate.workload for candidate in candidates):
        known_precisions = [name.lower() for name in (*workload.variants, *DERIVABLE)]
        limits = workload.limits
        for table, names, known in (
            ("target", limits.by_target, known_targets),
            ("precision", limits.by_precision, known_precisions),
        ):
            for name in names.keys() - set(known):
                raise UsageError(f"{workload.shown_as}: [gate.{table}.{name}] names no {table}. {suggest(name, known)}")


class _Gate:
    def __init__(self, writer: RunWriter, planned: list[_Cell], floors: Floors, settings: GateSettings) -> None:
        self._writer = writer
        self._planned = planned
        self._floors = floors
        self._allowed = settings.allowed
        self._budgets = Budgets(writer, RunSettings(selection=settings.selection, runs=settings.runs))
        self._pairs = pairs_log(writer)
        # Split over every interval, so that thirty cells raise no more false alarms than one.
        self._error_rate = ERROR_RATE / max(sum(len(thresholds(cell.limits)) for cell in planned if cell.baseline), 1)

    def work(self, board: Board) -> None:
        own = [cell for cell in self._planned if cell.verdict.target == board.target.name]
        for position, cell in enumerate(own):
            outcomes: list[Verdict] = [] if cell.baseline else ["new"]
            for step in (self._check_sides, self._pair, self._hold_to_budget, self._hold_to_floors):
                board.observer.expect(board.target.name, len(own))
                board.observer.advance(board.target.name, position)
                try:
                    step(board, cell)
                except MeasureError as error:
                    cell.verdict.details.append(str(error))
                    outcomes.append("failed")
                    break
            cell.verdict.conclude(*outcomes)
            cell.is_done = True

    def _check_sides(self, board: Board, cell: _Cell) -> None:
        if cell.baseline and not self._allowed.unlike and do_unlike_work(cell.baseline.work, cell.candidate.work):
            raise MeasureError(
                f"The baseline runs `{cell.baseline.work}` and the candidate `{cell.candidate.work}`, so their times "
                "cover unlike work. Set `pipeline` to what both should do, or pass --allow-unlike."
            )
        faults = wrong_outputs(board, [cell.candidate, *filter(None, [cell.baseline])])
        for side, fault in zip(("candidate", "baseline"), faults, strict=False):
            if fault:
                raise MeasureError(f"The {side}: {fault}")

    def _pair(self, board: Board, cell: _Cell) -> None:
        if not cell.baseline:
            return
        verdict = cell.verdict
        board.observer.status(verdict.target, f"{verdict.workload} {verdict.precision} against its baseline")
        sequence = PairedSequence(cell.limits, len(cell.candidate.inputs.sources), self._error_rate)
        PairedCell(board, self._writer, self._pairs, verdict, (cell.baseline, cell.candidate)).measure(sequence)
        verdict.require_thresholds(thresholds(cell.limits))
        if cell.baseline.job == cell.candidate.job:
            verdict.details.append("Both sides are the same files and settings.")
        if {change.verdict for change in verdict.changes} & {"inconclusive", "regression"} == {"inconclusive"}:
            verdict.details.append("The interval is still too wide. Give it more time with --time-budget.")

    def _hold_to_budget(self, board: Board, cell: _Cell) -> None:
        """A new cell is measured too, to show that it runs."""
        if cell.limits.budget or not cell.baseline:
            self._budgets.check(board, cell.candidate, cell.limits, cell.verdict)

    def _hold_to_floors(self, board: Board, cell: _Cell) -> None:
        cell.verdict.checks += self._floors.check(board, cell.candidate, cell.baseline, cell.limits)
