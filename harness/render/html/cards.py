"""The report's figures for one workload on one device."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from harness.agent.protocol import HEATING
from harness.pipelines.base import Row
from harness.render.accuracy_table import reference_name
from harness.render.html.chart import Chart, Point, Series, chart
from harness.render.profile_tables import CellProfile, Times, by_type, operator_label, short_name, totals
from harness.render.tables import rounded
from harness.store.archive import Past
from harness.store.samples import Samples

_BINS = 48
_MAX_POINTS = 120  # of a series; a long run is thinned, its extremes kept
_RECENT_RUNS = 8
KEPT_ACCURACY_POINTS = 1.0
KEPT_AGREEMENT_PERCENT = 99.0

_SCORE_TITLES = {
    "accuracy": "Accuracy",
    "map_50_95": "mAP 50-95",
    "map_75": "mAP at IoU 0.75",
    "agreement": "Agreement with {}",
}


class CellData(NamedTuple):
    precision: str
    style: int
    summary: Row
    samples: Samples
    ties: list[str]  # the precisions whose speed is not clearly different
    blocks: list[dict[str, str]]
    memory: list[dict[str, str]]
    history: list[Past]
    accuracy: dict[str, str] | None


@dataclass
class Card:
    title: str
    charts: list[Chart] = field(default_factory=list)
    text: str = ""
    header: list[str] = field(default_factory=list)
    rows: list[Any] = field(default_factory=list)


def _card(title: str, *charts: Chart | None) -> Card | None:
    return Card(title, list(filter(None, charts))) if any(charts) else None


def distributions(title: str, cells: list[CellData]) -> Card | None:
    """One histogram a precision, on a shared axis."""
    measured = [cell for cell in cells if cell.samples.sound_count]
    if not measured:
        return None
    low, high = min(cell.summary["min_ms"] for cell in measured), max(cell.summary["max_ms"] for cell in measured)
    # One stall must not squeeze the rest into a corner: the last bin takes what lies beyond.
    end = max(min(high, 2 * max(cell.summary["p90_ms"] for cell in measured) - low), low * 1.001)
    card = Card(title, header=[f"{rounded(low)} ms", f"{rounded(end)} ms{' or more' if end < high else ''}"])
    high = end
    for cell in measured:
        counts = np.histogram(cell.samples.sound("total_ms").clip(low, high), _BINS, (low, high))[0]
        heights = np.ceil(counts / counts.max() * 20).astype(int)
        bars = "".join(f"M{at} 20v-{height}h.9v{height}z" for at, height in enumerate(heights) if height)
        median_at = round((cell.summary["median_ms"] - low) / (high - low) * _BINS, 2)
        card.rows.append(
            {"precision": cell.precision, "style": cell.style, "bars": bars, "median_at": median_at} | cell.summary
        )
    return card


def stages(title: str, cells: list[CellData]) -> Card | None:
    means = {cell.precision: cell.samples.stage_means_ms() for cell in cells if cell.samples.sound_count}
    if not means:
        return None
    names = list(dict.fromkeys(stage for each in means.values() for stage in each))
    if "preprocess" in names and "invoke" in names:  # the column invoke_ms stands before the stages
        names.remove("invoke")
        names.insert(names.index("preprocess") + 1, "invoke")
    rows = [(name.replace("_", " "), [each.get(name) for each in means.values()]) for name in names]
    return _bars(Times(title, list(means), rows))


def operators(workload: str, cells: list[CellProfile]) -> list[Card]:
    heaviest = [
        Times(
            f"{cell.key}: the heaviest operators",
            ["an input"],
            [
                (f"{operator_label(row)} {row['operator']} {short_name(row['name'])}", [cell.ms_an_input(row)])
                for row in cell.heaviest()
            ],
        )
        for cell in cells
    ]
    return [_bars(times) for times in (by_type(workload, cells), totals(workload, cells), *heaviest) if times.rows]


def _bars(times: Times) -> Card:
    longest_ms = max(ms or 0 for _, values in times.rows for ms in values) or 1
    rows = [(name, [(ms, 100 * (ms or 0) / longest_ms) for ms in values]) for name, values in times.rows]
    return Card(times.title, header=times.columns, rows=rows)


def over_time(title: str, cells: list[CellData]) -> Card | None:
    latency, memory, spoiled, heat = [], [], list[Point](), list[Point]()
    for cell in cells:
        times_s, total_ms = _sample_times_s(cell), cell.samples.every("total_ms")
        if len(times_s) == len(total_ms) > 0:
            is_sound = np.array([reason in ("", HEATING) for reason in cell.samples.spoiled])
            latency.append(Series(cell.precision, cell.style, _thinned(times_s[is_sound], total_ms[is_sound])))
            spoiled += _thinned(times_s[~is_sound], total_ms[~is_sound])
        memory.append(Series(cell.precision, cell.style, _thinned(*_columns(cell.memory, "time_s", "rss_mb"))))
        heat += _thinned(*_columns(cell.blocks, "time_s", "temperature_c"))
    label = "seconds into the run"
    card = _card(
        title,
        chart("Latency, ms", label, latency, crosses=spoiled),
        chart("Memory, MB", label, memory),
        chart("Temperature, °C", label, [Series("", 0, sorted(heat), False, True)], y_from_zero=False),
    )
    reasons = sorted({block["spoiled"] for cell in cells for block in cell.blocks} - {"", HEATING})
    if card and reasons:
        card.text = f"Crosses are spoiled samples ({', '.join(reasons)}), which no statistic counts."
    return card


def _sample_times_s(cell: CellData) -> Any:
    """A block's samples lie back to back, up to the moment that it was reported."""
    ends_s, counts = _columns(cell.blocks, "time_s", "samples")
    durations_s, counts = cell.samples.every("total_ms") / 1000, counts.astype(int)
    if counts.sum() != len(durations_s) or not len(counts):
        return np.array([])
    elapsed_s = np.cumsum(durations_s)
    return np.repeat(ends_s - elapsed_s[np.cumsum(counts) - 1], counts) + elapsed_s


def _columns(rows: list[dict[str, str]], x_name: str, y_name: str) -> tuple[Any, Any]:
    known = [row for row in rows if row[y_name]]
    return np.array([row[x_name] for row in known], float), np.array([row[y_name] for row in known], float)


def _thinned(xs: Any, ys: Any) -> list[Point]:
    picks = np.arange(len(xs))
    if len(xs) > _MAX_POINTS:
        parts = np.array_split(picks, _MAX_POINTS // 3)
        picks = np.unique([(each[0], each[ys[each].argmin()], each[ys[each].argmax()]) for each in parts])
    return list(zip(xs[picks].tolist(), ys[picks].tolist(), strict=True))


def accuracy_against_latency(title: str, cells: list[CellData]) -> Card | None:
    scored = {
        cell.precision: (cell, cell.accuracy) for cell in cells if cell.accuracy and cell.summary["status"] == "ok"
    }
    known = [row for _, row in scored.values()]
    metric = next((name for name in _SCORE_TITLES if any(row.get(name) for row in known)), None)
    if metric is None:
        return None
    series, percent = [], {}
    agreed_with = next((reference_name(row) for row in known if row["agreement"]), "fp32")
    for precision, (cell, row) in scored.items():
        if value := row.get(metric) or ("1" if (metric, precision) == ("agreement", agreed_with) else ""):
            percent[precision] = float(value) * 100
            low, high = (float(row.get(f"{metric}_{end}") or value) * 100 for end in ("low", "high"))
            series.append(
                Series(precision, cell.style, [(cell.summary["mean_ms"], percent[precision])], spans=[(low, high)])
            )
    reference = "fp32" if "fp32" in percent else max(percent, key=lambda precision: percent[precision])
    if metric == "agreement":
        floor, rule = KEPT_AGREEMENT_PERCENT, f"that agrees with {agreed_with} on {KEPT_AGREEMENT_PERCENT:g}% or more"
    else:
        floor, rule = percent[reference] - KEPT_ACCURACY_POINTS, f"within {KEPT_ACCURACY_POINTS:g} point of {reference}"
    kept = [precision for precision, value in percent.items() if value >= floor - 1e-9]
    name = _SCORE_TITLES[metric].format(agreed_with)
    card = _card(title, chart(f"{name}, %", "mean latency, ms", series, x_from_zero=True, y_from_zero=False))
    if card and kept:
        fastest = min(kept, key=lambda precision: scored[precision][0].summary["mean_ms"])
        mean_ms = rounded(scored[fastest][0].summary["mean_ms"])
        tied = [each for each in kept if each == fastest or each in scored[fastest][0].ties]
        if len(tied) > 1:
            card.text = f"There is no fastest {rule}: no clear difference between {' and '.join(tied)}."
        else:
            card.text = f"Fastest {rule}: {fastest}, {mean_ms} ms at {percent[fastest]:.1f}%."
    return card


def history(title: str, cells: list[CellData]) -> Card | None:
    commits = {past.run_id: past.commit for past in sorted(past for cell in cells for past in cell.history)}
    if len(commits) < 2:
        return None
    position = {run_id: number for number, run_id in enumerate(commits, 1)}
    series = [
        Series(
            cell.precision, cell.style, [(position[past.run_id], past.mean_ms) for past in cell.history], False, True
        )
        for cell in cells
    ]
    card = _card(title, chart("Mean latency, ms", "stored runs, oldest first", series))
    assert card
    card.charts[0].x_ticks = [tick for tick in card.charts[0].x_ticks if tick[1].isdecimal()]
    means = [{past.run_id: past.mean_ms for past in cell.history} for cell in cells]
    card.header = ["run", "commit", *(cell.precision for cell in cells)]
    card.rows = [
        [run_id, commits[run_id], *(rounded(each.get(run_id)) for each in means)]
        for run_id in list(commits)[::-1][:_RECENT_RUNS]
    ]
    return card
