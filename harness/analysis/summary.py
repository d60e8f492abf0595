"""A cell's statistics, from its sound samples alone. Unknown is None."""

import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

from harness.analysis.speedups import reference_of, speedup
from harness.store.record import CellRecord
from harness.store.run import Run
from harness.store.samples import Samples

SUMMARY_COLUMNS = (
    *("target", "hardware", "workload", "precision", "runtime", "core", "status", "n"),
    *("mean_ms", "std_ms", "median_ms", "p90_ms", "invoke_median_ms", "load_ms", "first_ms"),
    *("peak_rss_mb", "model_rss_mb", "min_ms", "p99_ms", "max_ms", "invoke_mean_ms", "invoke_std_ms"),
    *("peak_rss_std_mb", "processes", "spoiled", "xnnpack", "pipeline", "inputs", "input_count", "decode"),
    *("model_mb", "untrained", "latency_only", "error"),
    *("speedup", "speedup_low", "speedup_high", "reference"),
)


def summarize(run: Run) -> list[dict[str, Any]]:
    return [summarize_cell(run, cell) for cell in run.record.cells]


def summarize_cell(run: Run, cell: CellRecord) -> dict[str, Any]:
    samples, target = run.samples_of(cell), run.record.targets.get(cell.target)
    measured = set(np.unique(samples.sound("process"))) if samples.sound_count else set()
    processes = [process for process in cell.processes if process.number in measured]
    peaks_mb = _known(process.peak_rss_mb for process in processes)
    row: dict[str, Any] = dict.fromkeys(SUMMARY_COLUMNS) | cell.key._asdict()
    row |= {
        "hardware": target and target.device["hardware"],
        "runtime": target and target.runtime_name,
        "core": target and target.device["core"],
        "status": run.status(cell),
        "n": samples.sound_count,
        "load_ms": _median(process.load_ms for process in processes),
        "first_ms": _median(process.first_ms for process in processes),
        "peak_rss_mb": statistics.fmean(peaks_mb) if peaks_mb else None,
        "peak_rss_std_mb": statistics.stdev(peaks_mb) if len(peaks_mb) > 1 else None,
        "model_rss_mb": _median(process.model_rss_mb for process in processes),
        "processes": len(measured),
        "spoiled": len(samples.inputs) - samples.sound_count,
        "xnnpack": cell.processes[-1].xnnpack or None if cell.processes else None,
        "pipeline": cell.pipeline,
        "inputs": cell.inputs,
        "input_count": cell.input_count,
        "decode": cell.decode if cell.inputs == "image" else None,
        "model_mb": sum(model.size_bytes for model in cell.models.values()) / 1e6,
        "untrained": cell.untrained,
        "latency_only": cell.untrained or cell.assumed_scaling or cell.calibration == "generated",
        "error": cell.error,
    }
    reference = reference_of(run, cell)
    if found := speedup(run, cell, reference):
        row |= {"speedup": found.ratio, "speedup_low": found.low, "speedup_high": found.high}
        row["reference"] = reference.precision
    return row | latency_statistics(samples)


def latency_statistics(samples: Samples) -> dict[str, Any]:
    if not samples.sound_count:
        return {}
    total_ms, invoke_ms = samples.sound("total_ms"), samples.sound("invoke_ms")
    percentiles = np.percentile(total_ms, [0, 50, 90, 99, 100]).tolist()
    row = dict(zip(("min_ms", "median_ms", "p90_ms", "p99_ms", "max_ms"), percentiles, strict=True))
    row |= {"mean_ms": float(total_ms.mean()), "invoke_mean_ms": float(invoke_ms.mean())}
    row["invoke_median_ms"] = float(np.percentile(invoke_ms, 50))
    if samples.sound_count > 1:
        row |= {"std_ms": float(total_ms.std(ddof=1)), "invoke_std_ms": float(invoke_ms.std(ddof=1))}
    return row


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _median(values: Iterable[float | None]) -> float | None:
    known = _known(values)
    return statistics.median(known) if known else None
