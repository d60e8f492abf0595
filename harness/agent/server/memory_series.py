"""A worker's memory over time, read from another core."""

from __future__ import annotations

import time
from typing import Any

from harness.agent.system import rss_mb

SERIES_STEP_S = 0.05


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
