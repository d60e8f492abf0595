"""The best time that a core has ever given the throttling probe, kept on the device between commands."""

from __future__ import annotations

import contextlib
import hashlib
import os

from harness.agent.system import read_int


class ProbeRecord:
    def __init__(self, folder: str, identity: str) -> None:
        self._path = os.path.join(folder, "probe-" + hashlib.sha256(identity.encode()).hexdigest()[:16])
        self.best_s = max(read_int(self._path) or 0, 0) / 1e9 or None

    def offer(self, probe_s: float) -> None:
        if not self.best_s or probe_s < self.best_s:
            self.best_s = probe_s
            with contextlib.suppress(OSError):
                with open(self._path + ".new", "w") as file:
                    file.write(str(round(probe_s * 1e9)))
                os.replace(self._path + ".new", self._path)
