"""`harness compare`: the gate's verdicts for two stored runs."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator

from harness.errors import UsageError
from harness.gate.intervals import unpaired_change
from harness.gate.sequence import thresholds
from harness.gate.verdicts import (
    ERROR_RATE,
    MEMORY,
    METRIC_COLUMNS,
    CellVerdict,
    GateResult,
    ceiling_check,
    judged_change,
)
from harness.results.facts import fact_rows
from harness.results.record import CellKey, CellRecord
from harness.results.run import Run
from harness.results.summary import summarize_cell
from harness.workspace.limits import Limits

_CAVEAT = (
    "These runs were not paired. The intervals cover the spread between processes, not what changed on the "
    "device between the runs, such as its temperature or load. To judge a model or code, use `harness gate`."
)


def compare_runs(
    old: Run, new: Run, limits_for: Callable[[CellKey], Limits], *, allow_unlike: bool, allow_removed: bool
) -> GateResult:
    for run in (old, new):
        if not run.has_timings:
            raise UsageError(f"{run.folder} holds no timings of `harness run`. Name a run that does.")
    if old.record.id == new.record.id:
        raise UsageError(f"Both names lead to the run {old.record.id}. Name two different runs.")
    old_cells, new_cells = _by_key(old, new), {cell.key: cell for cell in new.record.cells}
    shared = [(old_cells[key], cell) for key, cell in new_cells.items() if key in old_cells]
    unlike = list(dict.fromkeys(each for pair in shared for each in _unlikeness(old, new, *pair)))
    if unlike and not allow_unlike:
        raise UsageError(f"These runs are not alike: {'; '.join(unlike)}. To compare them anyway, pass --allow-unlike.")
    result = GateResult(kind="compare", baseline=old.record.id, candidate=new.record.id, notes=[_CAVEAT])
    result.differences = list(
        dict.fromkeys([*unlike, *(each for pair in shared for each in _differences(old, new, *pair))])
    )
    error_rate = ERROR_RATE / max(sum(len(thresholds(limits_for(cell.key))) for _, cell in shared), 1)
    for key, cell in new_cells.items():
        result.cells.append(_compare_cell(old, old_cells.get(key), new, cell, limits_for(key), error_rate))
    result.cells += [gone(key, allow_removed) for key in old_cells if key not in new_cells]
    result.conclude()
    return result


def gone(key: CellKey, allow_removed: bool) -> CellVerdict:
    details = [] if allow_removed else ["Only the baseline has it. If that is meant, pass --allow-removed."]
    return CellVerdict(**key._asdict(), verdict="removed" if allow_removed else "vanished", details=details)


def _by_key(old: Run, new: Run) -> dict[CellKey, CellRecord]:
    """Two runs of one target each are set against each other, whatever the targets' names."""
    old_names, new_names = ({cell.target for cell in run.record.cells} for run in (old, new))
    rename = new_names.pop() if len(old_names) == len(new_names) == 1 else None
    return {cell.key._replace(target=rename or cell.target): cell for cell in old.record.cells}


def _compare_cell(
    old: Run, old_cell: CellRecord | None, new: Run, cell: CellRecord, limits: Limits, error_rate: float
) -> CellVerdict:
    verdict = CellVerdict(**cell.key._asdict())
    if new.status(cell) != "ok":
        verdict.details = [f"In the new run it is {new.status(cell)}. {cell.error or ''}".strip()]
        return verdict
    summary = summarize_cell(new, cell)
    verdict.samples, verdict.processes = summary["n"], summary["processes"]
    verdict.checks = [ceiling_check(name, limit, summary[name]) for name, limit in limits.budget.items()]
    if old_cell is None or old.status(old_cell) != "ok":
        verdict.details = [f"In the old run it is {old.status(old_cell)}."] if old_cell else []
        verdict.conclude("failed" if old_cell else "new")
        return verdict
    for metric, threshold in thresholds(limits).items():
        before, after = _process_values(old, old_cell, metric), _process_values(new, cell, metric)
        if metric == MEMORY and not (before and after):
            verdict.checks.append(ceiling_check("memory_threshold", threshold, None))
        elif sum(before) and sum(after):
            interval = unpaired_change(before, after, error_rate)
            verdict.changes.append(judged_change(metric, statistics.fmean(before), interval, threshold, True))
    verdict.name_moved_stage(old.samples_of(old_cell).stage_means_ms(), new.samples_of(cell).stage_means_ms())
    verdict.conclude()
    if verdict.verdict == "inconclusive":
        verdict.details = ["The processes differ too much, or are too few. Measure both runs with more --processes."]
    return verdict


def _process_values(run: Run, cell: CellRecord, metric: str) -> list[float]:
    """One value for each process. Where all of them saw every input, each input weighs the same."""
    if metric == MEMORY:
        return [process.peak_rss_mb for process in cell.processes if process.peak_rss_mb]
    samples = run.samples_of(cell)
    times_ms: dict[float, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    columns = (
        samples.sound("process").tolist(),
        samples.sound_inputs(),
        samples.sound(METRIC_COLUMNS[metric]).tolist(),
    )
    for process, name, ms in zip(*columns, strict=True):
        times_ms[process][name].append(ms)
    return [statistics.fmean(map(statistics.fmean, by_input.values())) for by_input in times_ms.values()]


def _unlikeness(old: Run, new: Run, old_cell: CellRecord, cell: CellRecord) -> Iterator[str]:
    if old_cell.inputs_sha256 != cell.inputs_sha256:
        counts = f" ({old_cell.input_count}, now {cell.input_count}; --runs and --max-inputs limit them)"
        yield f"{cell.workload} ran on other inputs{counts if old_cell.input_count != cell.input_count else ''}"
    if (old_cell.planned is None) != (cell.planned is None):
        yield "only one is a sustained run"
    before, after = old.record.targets.get(old_cell.target), new.record.targets.get(cell.target)
    if before and after:
        for fact, value in before.identity().items():
            if value != after.identity()[fact]:
                yield f"{cell.target} is another device ({value}, now {after.identity()[fact]})"
                break


def _differences(old: Run, new: Run, old_cell: CellRecord, cell: CellRecord) -> Iterator[str]:
    facts: list[dict[str, object]] = []
    for run, each in ((old, old_cell), (new, cell)):
        target = run.record.targets.get(each.target)
        rows = fact_rows(target.device, target.runtime) if target else {}
        facts.append(
            {f"{cell.target} {name}": value for name, value in rows.items()}
            | {"harness": run.record.harness_version, "commit": run.record.git and run.record.git.commit[:10]}
            | {"target": each.target, f"{cell.workload} decoding": each.decode}
            | {f"{cell.workload} {cell.precision} model and settings": each.variant_sha256[:10]}
            | {f"{cell.key}, XNNPACK": each.processes[-1].xnnpack if each.processes else None}
        )
    for name, value in facts[0].items():
        if value and facts[1].get(name) and value != facts[1][name]:
            yield f"{name}: {value} -> {facts[1][name]}"
