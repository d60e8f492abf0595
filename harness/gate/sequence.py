"""One cell's paired rounds, and when they are enough."""

from collections import defaultdict

from harness.agent.spec import is_invoke_stage
from harness.gate.intervals import paired_change
from harness.gate.verdicts import DEFAULT_THRESHOLD, END_TO_END, INVOKE, MEMORY, Change, judged_change
from harness.workspace.limits import Limits

DEFAULT_TIME_BUDGET_S = 60.0
MIN_ROUNDS = 4
MIN_ROUNDS_AT_BUDGET = 8  # a slow model gets these, however long they take

StagesNs = dict[str, int]


def thresholds(limits: Limits) -> dict[str, float]:
    """For each metric that is judged."""
    threshold = limits.threshold or DEFAULT_THRESHOLD
    return {END_TO_END: threshold, INVOKE: threshold} | (
        {MEMORY: limits.memory_threshold} if limits.memory_threshold else {}
    )


class PairedSequence:
    def __init__(self, limits: Limits, input_count: int, error_rate: float) -> None:
        """`error_rate` is that of one interval."""
        self.time_budget_s = limits.time_budget_s or DEFAULT_TIME_BUDGET_S
        self.rounds = self.pairs = 0
        self._thresholds = thresholds(limits)
        self._input_count = input_count
        self._error_rate = error_rate
        self._totals: dict[str, tuple[list[float], list[float]]] = {metric: ([], []) for metric in self._thresholds}
        self._stages_ms: tuple[dict[str, float], ...] = (defaultdict(float), defaultdict(float))

    def add_round(self, sides: list[list[StagesNs]], peaks_mb: list[float]) -> None:
        """Each argument is for the baseline, then the candidate."""
        self.rounds += 1
        self.pairs += len(sides[0])
        for side, samples in enumerate(sides):
            total_ms = invoke_ms = 0.0
            for stage, ns in (item for sample in samples for item in sample.items()):
                self._stages_ms[side][stage] += ns / 1e6
                total_ms += ns / 1e6
                invoke_ms += ns / 1e6 * is_invoke_stage(stage)
            for metric, value in ((END_TO_END, total_ms), (INVOKE, invoke_ms), (MEMORY, peaks_mb[side])):
                if metric in self._totals:
                    self._totals[metric][side].append(value)

    def look(self, elapsed_s: float) -> tuple[list[Change], bool]:
        """The changes so far, and whether to stop. There is no verdict until every input has been seen."""
        if self.rounds < MIN_ROUNDS or self.pairs < self._input_count:
            return [], False
        is_last_look = elapsed_s >= self.time_budget_s and self.rounds >= MIN_ROUNDS_AT_BUDGET
        changes = []
        for metric, (old, new) in self._totals.items():
            if sum(old):  # a user's pipeline may invoke nothing
                count = self.rounds if metric == MEMORY else self.pairs
                interval = paired_change(old, new, self._error_rate)
                threshold = self._thresholds[metric]
                changes.append(
                    judged_change(metric, sum(old) / count, sum(new) / count, interval, threshold, is_last_look)
                )
        verdicts = {change.verdict for change in changes}
        return changes, is_last_look or "regression" in verdicts or "inconclusive" not in verdicts

    def stage_means_ms(self) -> list[dict[str, float]]:
        return [{stage: ms / self.pairs for stage, ms in side.items()} for side in self._stages_ms]
