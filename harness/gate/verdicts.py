"""The verdicts that `gate` and `compare` share, and gate.json."""

import math
from collections.abc import Iterable
from typing import Literal

import msgspec

from harness.gate.intervals import Interval
from harness.results.record import FORMAT_VERSION, CellKey

DEFAULT_THRESHOLD = 0.05
ERROR_RATE = 0.05  # for all the intervals of a gate together
GATE_FILE = "gate.json"
END_TO_END, INVOKE, MEMORY = "end-to-end", "invoke", "memory"
METRIC_COLUMNS = {END_TO_END: "total_ms", INVOKE: "invoke_ms"}

Verdict = Literal["regression", "failed", "vanished", "inconclusive", "faster", "pass", "new", "removed"]
_WORST_FIRST: tuple[Verdict, ...] = (
    "regression",
    "failed",
    "vanished",
    "inconclusive",
    "faster",
    "new",
    "pass",
    "removed",
)
UNDECIDED: tuple[Verdict, ...] = ("failed", "vanished", "inconclusive")


class Change(msgspec.Struct):
    metric: str
    old: float  # ms, or MB
    new: float
    change: float
    low: float | None  # None is unbounded
    high: float | None
    threshold: float
    verdict: Verdict


class Check(msgspec.Struct):
    """A budget, or a floor on accuracy or agreement."""

    name: str
    limit: float
    value: float | None
    verdict: Verdict


class CellVerdict(msgspec.Struct, kw_only=True):
    target: str
    workload: str
    precision: str
    verdict: Verdict = "failed"
    changes: list[Change] = []
    checks: list[Check] = []
    stage: str | None = None  # the one that moved most, where a change is significant
    stage_change_ms: float | None = None
    samples: int = 0  # on each side
    processes: int = 0
    seconds: float | None = None
    details: list[str] = []

    @property
    def key(self) -> CellKey:
        return CellKey(self.target, self.workload, self.precision)

    def conclude(self, *others: Verdict) -> None:
        self.verdict = worst(
            [*others, *(each.verdict for each in self.changes), *(each.verdict for each in self.checks)]
        )

    def name_moved_stage(self, old_ms: dict[str, float], new_ms: dict[str, float]) -> None:
        timed = [each for each in self.changes if each.metric != MEMORY]
        moved = [each for each in timed if (each.low or 0) > 0 or (each.high or 0) < 0 or each.verdict == "regression"]
        if moved:
            sign = math.copysign(
                1, max(moved, key=lambda each: (each.verdict == "regression", abs(each.change))).change
            )
            shifts = {stage: new_ms.get(stage, 0) - old_ms.get(stage, 0) for stage in old_ms | new_ms}
            self.stage, self.stage_change_ms = max(shifts.items(), key=lambda shift: sign * shift[1])


class GateResult(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    kind: Literal["gate", "compare"]
    baseline: str
    candidate: str
    verdict: Verdict = "failed"
    cells: list[CellVerdict] = []
    differences: list[str] = []
    notes: list[str] = []

    def conclude(self) -> None:
        self.verdict = worst(cell.verdict for cell in self.cells)
        if self.verdict in ("new", "removed"):
            self.verdict = "pass"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Nothing at all is no pass."""
    return min(verdicts, key=_WORST_FIRST.index, default="failed")


def judge(interval: Interval, threshold: float, *, is_last_look: bool) -> Verdict:
    is_narrow = is_last_look and interval.high - interval.low < threshold
    if interval.low > threshold or (is_narrow and interval.estimate > threshold):
        return "regression"
    if interval.high <= threshold or is_narrow:
        return "faster" if interval.high < 0 and interval.estimate < -threshold else "pass"
    return "inconclusive"


def judged_change(metric: str, old: float, interval: Interval, threshold: float, is_last_look: bool) -> Change:
    verdict = judge(interval, threshold, is_last_look=is_last_look)
    low, high = (end if math.isfinite(end) else None for end in (interval.low, interval.high))
    # Less memory is no speed-up.
    verdict = "pass" if metric == MEMORY and verdict == "faster" else verdict
    return Change(metric, old, old * (1 + interval.estimate), interval.estimate, low, high, threshold, verdict)


def ceiling_check(name: str, limit: float, value: float | None) -> Check:
    return Check(name, limit, value, "failed" if value is None else "pass" if value <= limit else "regression")


def floor_check(name: str, limit: float, value: float | None) -> Check:
    return Check(name, limit, value, "failed" if value is None else "pass" if value >= limit else "regression")
