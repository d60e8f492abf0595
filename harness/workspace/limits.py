"""The [gate] tables of workloads and targets."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from harness.workspace.quantities import parse_duration_s, parse_share, parse_threshold
from harness.workspace.reading import Positive, Table, convert


class _Budget(Table, frozen=True):
    """Each key is a column of summary.csv."""

    mean_ms: Positive | None = None
    median_ms: Positive | None = None
    p90_ms: Positive | None = None
    p99_ms: Positive | None = None
    max_ms: Positive | None = None
    invoke_mean_ms: Positive | None = None
    invoke_median_ms: Positive | None = None
    load_ms: Positive | None = None
    first_ms: Positive | None = None
    peak_rss_mb: Positive | None = None
    model_rss_mb: Positive | None = None


class _Limits(Table, frozen=True):
    threshold: str | float | None = None
    memory_threshold: str | float | None = None
    load_threshold: str | float | None = None
    time_budget: str | float | None = None
    min_accuracy: str | float | None = None
    min_agreement: str | float | None = None
    budget: dict[str, Any] = {}  # noqa: RUF012  (msgspec copies it)


class _WorkloadLimits(_Limits, frozen=True):
    target: dict[str, Any] = {}  # noqa: RUF012
    precision: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Limits:
    threshold: float | None = None
    memory_threshold: float | None = None
    load_threshold: float | None = None
    time_budget_s: float | None = None
    min_accuracy: float | None = None
    min_agreement: float | None = None
    budget: dict[str, float] = field(default_factory=dict)

    def overridden_by(self, other: "Limits") -> "Limits":
        values = {each.name: getattr(other, each.name) for each in fields(self)}
        merged = vars(self) | {name: value for name, value in values.items() if value is not None}
        return replace(Limits(**merged), budget=self.budget | other.budget)


@dataclass(frozen=True)
class WorkloadLimits:
    general: Limits = Limits()
    by_target: dict[str, Limits] = field(default_factory=dict)
    by_precision: dict[str, Limits] = field(default_factory=dict)

    def for_cell(self, target: str, precision: str) -> Limits:
        limits = self.general.overridden_by(self.by_precision.get(precision.lower(), Limits()))
        return limits.overridden_by(self.by_target.get(target, Limits()))


def read_limits(data: object, where: str) -> Limits:
    return _parsed(convert(data, _Limits, where), where)


def read_workload_limits(data: object, file: str) -> WorkloadLimits:
    table = convert(data, _WorkloadLimits, f"{file} [gate]")
    return WorkloadLimits(
        _parsed(table, f"{file} [gate]"),
        {name: read_limits(each, f"{file} [gate.target.{name}]") for name, each in table.target.items()},
        {name.lower(): read_limits(each, f"{file} [gate.precision.{name}]") for name, each in table.precision.items()},
    )


def _parsed(table: _Limits, where: str) -> Limits:
    def parsed(key: str, parse: Any) -> float | None:
        written = getattr(table, key)
        return None if written is None else float(parse(written, f"{where} {key}"))

    budget = convert(table.budget, _Budget, f"{where} budget")
    return Limits(
        threshold=parsed("threshold", parse_threshold),
        memory_threshold=parsed("memory_threshold", parse_threshold),
        load_threshold=parsed("load_threshold", parse_threshold),
        time_budget_s=parsed("time_budget", parse_duration_s),
        min_accuracy=parsed("min_accuracy", parse_share),
        min_agreement=parsed("min_agreement", parse_share),
        budget={key: getattr(budget, key) for key in budget.__struct_fields__ if getattr(budget, key)},
    )
