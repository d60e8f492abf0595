"""One self-contained HTML page, with only the parts that there is data for."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from harness.analysis.facts import fact_rows
from harness.analysis.speedups import reference_of, row_of, speedup
from harness.analysis.summary import summarize
from harness.analysis.verdicts import GateResult
from harness.metrics import END_TO_END, METRICS, TABLE_METRICS, Metric
from harness.render import tables, verdicts
from harness.render.html import cards, chart
from harness.render.profile_tables import read_profile
from harness.render.remarks import problems, remarks
from harness.store.archive import Archive
from harness.store.csv_log import read_rows
from harness.store.layout import CONDITIONS_FILE, MEMORY_SERIES_FILE
from harness.store.record import CellKey, CellRecord
from harness.store.run import Run

_SECTIONS = {
    "accuracy": ("Accuracy against latency", cards.accuracy_against_latency),
    "distributions": ("Latency distributions", cards.distributions),
    "stages": ("Time by stage", cards.stages),
    "over-time": ("Over the run", cards.over_time),
    "history": ("History", cards.history),
}


class Figure(NamedTuple):
    text: str
    is_sound: bool
    fps: str
    speedup: str


def render_page(
    run: Run,
    gates: list[GateResult],
    choices: list[tables.Table],
    accuracy: list[tables.Table],
    profiles: list[Run],
    archive: Archive,
) -> str:
    summary = summarize(run) if run.has_timings else []
    groups = _cell_data(run, summary, archive)
    sections = {
        anchor: (heading, drawn)
        for anchor, (heading, draw) in _SECTIONS.items()
        if (drawn := [card for title, cells in groups.items() if (card := draw(title, cells))])
    }
    if drawn := [
        card for each in profiles for workload in read_profile(each).items() for card in cards.operators(*workload)
    ]:
        sections = {"operators": ("Time by operator", drawn), **sections}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("page.html").render(
        record=run.record,
        problems=problems(run),
        notes=list(dict.fromkeys([*remarks(run), *run.record.notes])),
        precisions=tables.ordered_precisions(summary),
        quantities=[_figures(run, summary, metric) for metric in TABLE_METRICS.values()] if summary else [],
        gates=[(gate, _interval_limit(gate)) for gate in gates],
        choices=choices,
        accuracy_tables=accuracy,
        sections=sections,
        devices={
            name: fact_rows(each.device, each.runtime, each.conditions_at_start)
            for name, each in run.record.targets.items()
        },
        formats=verdicts,
        geometry=chart,
        rounded=tables.rounded,
    )


def _figures(run: Run, summary: list[dict[str, Any]], metric: Metric) -> tuple[str, list[Any]]:
    rows, records = [], {cell.key: cell for cell in run.record.cells}
    for (workload, target), cells in tables.grouped(summary).items():
        figures = {
            precision: Figure(
                tables.cell_text(row, metric),
                row["status"] == "ok",
                f"{tables.rounded(row['fps'])} FPS" if row["status"] == "ok" and metric is METRICS[END_TO_END] else "",
                _speedup_text(run, records[CellKey(target, workload, precision)], metric),
            )
            for precision, row in cells.items()
        }
        rows.append((workload, target, next(iter(cells.values()))["hardware"] or "", figures))
    return tables.table_title(metric), rows


def _speedup_text(run: Run, cell: CellRecord, metric: Metric) -> str:
    reference = reference_of(run, cell)
    found = speedup(run, cell, reference, metric.source) if metric.is_per_sample else None
    times = "\N{MULTIPLICATION SIGN}"
    return f"against {reference.precision}: {found.text(times)}" if found else ""


def _ties(run: Run, cell: CellRecord) -> list[str]:
    """The row's other precisions that are not clearly faster or slower."""
    return [each.precision for each in row_of(run, cell) if (found := speedup(run, cell, each)) and not found.is_clear]


def _cell_data(run: Run, summary: list[dict[str, Any]], archive: Archive) -> dict[str, list[cards.CellData]]:
    blocks, memory = (_rows_by_cell(run.folder / name) for name in (CONDITIONS_FILE, MEMORY_SERIES_FILE))
    history, accuracy, precisions = archive.history(run), archive.accuracy(run), tables.ordered_precisions(summary)
    cells, groups = {cell.key: cell for cell in run.record.cells}, dict[str, list[cards.CellData]]()
    for (workload, target), rows in tables.grouped(summary).items():
        for style, precision in enumerate(precisions):
            if precision in rows:
                key = CellKey(target, workload, precision)
                found = (blocks.get(key, []), memory.get(key, []), history.get(key, []), accuracy.get(key))
                samples, ties = run.samples_of(cells[key]), _ties(run, cells[key])
                data = cards.CellData(precision, style % len(chart.MARKERS), rows[precision], samples, ties, *found)
                groups.setdefault(f"{workload} on {target}", []).append(data)
    return groups


def _rows_by_cell(path: Path) -> dict[CellKey, list[dict[str, str]]]:
    found: dict[CellKey, list[dict[str, str]]] = {}
    for key, row in read_rows(path):
        found.setdefault(key, []).append(row)
    return found


def _interval_limit(gate: GateResult) -> float:
    """Half the width of the axis that a gate's intervals share. Wider ones run off its ends."""
    changes = [change for cell in gate.cells for change in cell.changes]
    return 1.3 * max((max(change.threshold * 1.5, abs(change.change)) for change in changes), default=1)
