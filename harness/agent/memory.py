"""The worker's memory, read only while no timing runs."""

from __future__ import annotations

import resource
import sys
import time
from typing import Any

from harness.agent.system import read_mb

_SERIES_STEP_S = 0.05


class Memory:
    def __init__(self) -> None:
        self._series: list[tuple[float, float]] = []
        self._next_sample_s = 0.0
        self._process: Any = None

    def start_series(self) -> None:
        try:
            import psutil

            self._process = psutil.Process()
        except Exception:  # optional: on Android some versions fail in ways of their own
            pass

    def rss_mb(self) -> float | None:
        if self._process:
            return float(self._process.memory_info().rss) / 1e6
        return read_mb("/proc/self/status", "VmRSS")

    def peak_mb(self) -> float | None:
        if sys.platform == "darwin":
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        # On Linux ru_maxrss would inherit the parent's peak.
        return read_mb("/proc/self/status", "VmHWM")

    def sample(self, *, force: bool = False) -> None:
        now_s = time.monotonic()
        if (force or now_s >= self._next_sample_s) and (rss_mb := self.rss_mb()):
            self._series.append((now_s, rss_mb))
            self._next_sample_s = now_s + _SERIES_STEP_S

    def take_series(self) -> list[tuple[float, float]]:
        """(seconds ago, MB) for each sample since the last call."""
        series, self._series, now_s = self._series, [], time.monotonic()
        return [(now_s - at_s, rss_mb) for at_s, rss_mb in series]
