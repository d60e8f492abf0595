"""A worker's memory: its own readings, and the series that the server takes from another core."""

from __future__ import annotations

import sys
import time
from typing import Any

from harness.agent.system import read_mb

SERIES_STEP_S = 0.05


def rss_mb(process: int | str = "self") -> float | None:
    return read_mb(f"/proc/{process}/status", "VmRSS")


def peak_mb() -> float | None:
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux ru_maxrss would inherit the parent's peak.
    return read_mb("/proc/self/status", "VmHWM")


class MemorySeries:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._series: list[tuple[float, float]] = []
        self._process: Any = None
        try:
            import psutil

            self._process = psutil.Process(pid)
        except Exception:  # optional: on Android some versions fail in ways of their own
            pass

    def sample(self) -> None:
        try:
            size_mb = self._process.memory_info().rss / 1e6 if self._process else rss_mb(self._pid)
        except Exception:  # the worker has died, which its pipes are about to tell
            return
        if size_mb:
            self._series.append((time.monotonic(), size_mb))

    def take(self) -> list[tuple[float, float]]:
        """(seconds ago, MB) for each sample since the last call."""
        series, self._series, now_s = self._series, [], time.monotonic()
        return [(now_s - at_s, size_mb) for at_s, size_mb in series]
