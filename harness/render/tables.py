"""The device-by-precision tables."""

import math
from typing import Any, NamedTuple

from harness.analysis.speedups import Speedup
from harness.analysis.summary import SUMMARY_COLUMNS, summarize
from harness.files import write_csv
from harness.metrics import TABLE_METRICS, Metric
from harness.store.layout import SUMMARY_FILE
from harness.store.run import Run
from harness.workspace.workload import PRECISIONS

_MAX_DECIMALS = 6


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _decimals(value: float, digits: int) -> int:
    return min(digits - 1 - math.floor(math.log10(abs(value))), _MAX_DECIMALS) if value else 0


def rounded(value: float | None) -> str:
    return "" if value is None else f"{value:.{max(_decimals(value, 3), 1)}f}"


def mean_and_std(mean: float | None, std: float | None) -> str:
    """Three digits of the mean, and enough that a spread never reads as 0."""
    if mean is None or std is None:
        return rounded(mean)
    decimals = max(_decimals(mean, 3), _decimals(std, 1), 1)
    return f"{mean:.{decimals}f} ({std:.{decimals}f})"


def ordered_precisions(rows: list[dict[str, Any]]) -> list[str]:
    found = dict.fromkeys(row["precision"] for row in rows)
    return [each for each in PRECISIONS if each in found] + [each for each in found if each not in PRECISIONS]


def grouped(summary: list[dict[str, Any]]) -> dict[tuple[str, str], dict[str, dict[str, Any]]]:
    """(workload, target) -> precision -> summary row, with each workload's devices together."""
    workloads = {name: position for position, name in enumerate(dict.fromkeys(row["workload"] for row in summary))}
    groups: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
    for row in sorted(summary, key=lambda row: workloads[row["workload"]]):
        groups.setdefault((row["workload"], row["target"]), {})[row["precision"]] = row
    return groups


def cell_text(row: dict[str, Any] | None, metric: Metric) -> str:
    if row is None:
        return ""
    figure = mean_and_std(row[metric.columns["mean"]], row[metric.columns["std"]])
    if metric.provisional_column and row[metric.provisional_column]:
        figure = f"{rounded(row[metric.provisional_column])} provisional"
    is_sound = row["status"] == "ok" or (row["status"] == "busy" and metric.unit == "MB" and figure)
    return figure if is_sound else f"{figure} [{row['status']}]".strip()


def table_title(metric: Metric) -> str:
    return f"{metric.title} in {metric.unit}, mean (std){'' if metric.is_per_sample else ' of the processes'}"


def wide_table(summary: list[dict[str, Any]], metric: Metric) -> Table:
    precisions = ordered_precisions(summary)
    rows = []
    for names, cells in grouped(summary).items():
        first = next(iter(cells.values()))
        figures = [cell_text(cells.get(precision), metric) for precision in precisions]
        rows.append([*names, *figures, first["hardware"] or "", first["runtime"] or ""])
    return Table(table_title(metric), ["workload", "device", *precisions, "hardware", "runtime"], rows)


def fps_table(summary: list[dict[str, Any]]) -> Table:
    """Of the sound cells."""
    precisions = ordered_precisions(summary)
    rows = [
        [
            *names,
            *(rounded(row["fps"]) if (row := cells.get(each)) and row["status"] == "ok" else "" for each in precisions),
        ]
        for names, cells in grouped(summary).items()
    ]
    return Table(
        "End-to-end FPS, one input at a time",
        ["workload", "device", *precisions],
        [row for row in rows if any(row[2:])],
    )


def speedup_table(summary: list[dict[str, Any]]) -> Table:
    """It has no rows where no device has two sound precisions."""
    rows = [
        [
            *(row["workload"], row["target"], row["precision"], row["reference"]),
            Speedup(row["speedup"], row["speedup_low"], row["speedup_high"]).text(),
        ]
        for cells in grouped(summary).values()
        for row in cells.values()
        if row["speedup"]
    ]
    return Table("End-to-end speed-up (95% interval)", ["workload", "device", "precision", "over", "speed-up"], rows)


def write_tables(run: Run) -> None:
    summary = summarize(run)
    write_csv(run.folder / SUMMARY_FILE, SUMMARY_COLUMNS, (row.values() for row in summary))
    for metric in TABLE_METRICS.values():
        write_csv(run.folder / str(metric.table_file), *wide_table(summary, metric)[1:])


def timing_tables(run: Run) -> list[Table]:
    summary = summarize(run) if run.has_timings else []
    tables = [
        *(wide_table(summary, metric) for metric in TABLE_METRICS.values()),
        fps_table(summary),
        speedup_table(summary),
    ]
    return [table for table in tables if table.rows]
