"""What a gate compares."""

from typing import NamedTuple

from harness.workspace.limits import Limits

DEFAULT_THRESHOLD = 0.05
END_TO_END, INVOKE, LOAD, MEMORY = "end-to-end", "invoke", "load", "memory"
SAMPLE_METRICS = {END_TO_END: "total_ms", INVOKE: "invoke_ms"}  # by their columns


class ProcessMetric(NamedTuple):
    """A figure that a process has one of. Without a threshold, it is shown when it moves by both amounts."""

    title: str
    unit: str
    threshold_key: str
    notable_share: float
    notable_amount: float


PROCESS_METRICS = {
    LOAD: ProcessMetric("Load time", "ms", "load_threshold", 0.15, 3),
    MEMORY: ProcessMetric("Peak memory", "MB", "memory_threshold", 0.03, 1),
}


def thresholds(limits: Limits) -> dict[str, float]:
    """For each metric that is judged."""
    optional = {name: getattr(limits, metric.threshold_key) for name, metric in PROCESS_METRICS.items()}
    timed = dict.fromkeys(SAMPLE_METRICS, limits.threshold or DEFAULT_THRESHOLD)
    return timed | {name: threshold for name, threshold in optional.items() if threshold}


def start_up_ms(load_ms: float, first_ms: float, warm_ms: float) -> float:
    """Loading, with whatever the first inference takes over a warm one: loading lazily must not hide it."""
    return load_ms + max(first_ms - warm_ms, 0)
