"""Splits one inference into named stages, and the clocks that it can run on."""

from __future__ import annotations

import os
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


class RunQueue:
    """How long this thread has stood ready while others held its core."""

    def __init__(self) -> None:
        try:
            self._file: int | None = os.open("/proc/self/schedstat", os.O_RDONLY)
        except OSError:
            self._file = None

    def waited_ns(self) -> int:
        """Stays 0 where the kernel does not tell."""
        return 0 if self._file is None else int(os.pread(self._file, 100, 0).split()[1])


def own_time_clock(*, may_wait: bool) -> Clock:
    """A clock that stands still while a neighbour holds the core.

    For code that only computes, that is the CPU clock. Code that may sleep or wait for I/O gets
    the wall clock less its time in the run queue, and never less than the CPU time of its threads.
    """
    if not _cpu_clock_is_fine():
        return time.perf_counter_ns
    if not may_wait:
        return time.process_time_ns
    queue = RunQueue()
    own_ns = last_wall_ns = last_cpu_ns = 0

    def read() -> int:
        nonlocal own_ns, last_wall_ns, last_cpu_ns
        while True:
            waited_ns, cpu_ns, wall_ns = queue.waited_ns(), time.process_time_ns(), time.perf_counter_ns()
            if queue.waited_ns() == waited_ns:  # else preempted between the readings
                break
        wall_ns -= waited_ns
        own_ns += max(wall_ns - last_wall_ns, cpu_ns - last_cpu_ns)
        last_wall_ns, last_cpu_ns = wall_ns, cpu_ns
        return own_ns

    return read


def _cpu_clock_is_fine() -> bool:
    """Some sandboxes advance the CPU clock only once a scheduler tick."""
    readings = set()
    for _ in range(4):
        readings.add(time.process_time_ns())
        sum(range(500))
    return len(readings) == 4
