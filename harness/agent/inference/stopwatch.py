"""Splits one inference into named stages."""

from __future__ import annotations

import time
from typing import Any, Callable

Clock = Callable[[], int]


class Stopwatch:
    def __init__(self) -> None:
        self.clock: Clock = time.perf_counter_ns
        self.counts: dict[str, float] = {}
        # Flat (time, name, time, ...), so that a lap allocates nothing that could start the collector.
        self._marks: list[Any] = []

    def start(self) -> None:
        self.counts = {}
        self._marks.clear()
        self._marks.append(self.clock())

    def lap(self, stage: str) -> None:
        """Gives the time since the last lap to `stage`."""
        self._marks += (stage, self.clock())

    def total_ns(self) -> int:
        return int(self._marks[-1] - self._marks[0]) if self._marks else 0

    def lap_names(self) -> list[str]:
        return self._marks[1::2]

    def stages_ns(self) -> dict[str, int]:
        stages: dict[str, int] = {}
        marks = self._marks
        for at in range(1, len(marks), 2):
            stages[marks[at]] = stages.get(marks[at], 0) + marks[at + 1] - marks[at - 1]
        return stages
