"""One cell's paired rounds, and when they are enough."""

from collections import defaultdict

from harness.gate.intervals import Round, paired_change, round_of
from harness.gate.verdicts import DEFAULT_THRESHOLD, END_TO_END, INVOKE, MEMORY, METRIC_COLUMNS, Change, judged_change
from harness.results.samples import sample_row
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
        self._rounds: dict[str, list[Round]] = {metric: [] for metric in self._thresholds}
        self._stages_ms: tuple[dict[str, float], ...] = (defaultdict(float), defaultdict(float))

    def add_round(self, sides: list[list[StagesNs]], peaks_mb: list[float]) -> None:
        """Each argument is for the baseline, then the candidate."""
        self.rounds += 1
        self.pairs += len(sides[0])
        for totals_ms, samples in zip(self._stages_ms, sides, strict=True):
            for stage, ns in (item for sample in samples for item in sample.items()):
                totals_ms[stage] += ns / 1e6
        rows = [list(map(sample_row, samples)) for samples in sides]
        # In a round over some of the inputs, scatter may mean that it holds the ones that slowed down.
        saw_every_input = len(sides[0]) >= self._input_count
        for metric, column in METRIC_COLUMNS.items():
            old, new = ([row[column] for row in side] for side in rows)
            self._rounds[metric].append(round_of(old, new, is_representative=saw_every_input))
        if MEMORY in self._rounds:
            self._rounds[MEMORY].append(Round(peaks_mb[0], peaks_mb[1], None))

    def look(self, elapsed_s: float) -> tuple[list[Change], bool]:
        """The changes so far, and whether to stop. There is no verdict until every input has been seen."""
        if self.rounds < MIN_ROUNDS or self.pairs < self._input_count:
            return [], False
        is_last_look = elapsed_s >= self.time_budget_s and self.rounds >= MIN_ROUNDS_AT_BUDGET
        changes = []
        for metric, rounds in self._rounds.items():
            if old := sum(each.old for each in rounds) / (self.rounds if metric == MEMORY else self.pairs):
                threshold = self._thresholds[metric]
                interval = paired_change(rounds, self._error_rate, tolerance=threshold / 2)
                changes.append(judged_change(metric, old, interval, threshold, is_last_look))
        verdicts = {change.verdict for change in changes}
        return changes, is_last_look or "regression" in verdicts or "inconclusive" not in verdicts

    def stage_means_ms(self) -> list[dict[str, float]]:
        return [{stage: ms / self.pairs for stage, ms in side.items()} for side in self._stages_ms]
