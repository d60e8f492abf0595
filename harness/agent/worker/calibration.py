"""Records what a pipeline gives its networks, for a quantizer to calibrate on."""

from __future__ import annotations

import pickle
from typing import Any, Callable

from harness.agent.inference.network import Network
from harness.agent.inference.runtime import Runtime
from harness.agent.inference.stopwatch import Stopwatch
from harness.agent.job import Job
from harness.agent.worker.loading import LoadedPipeline


def record_inputs(
    job: Job, runtime: Runtime, locate: Callable[[str], str], limit: int, path: str, on_progress: Callable[[], None]
) -> None:
    """Writes up to `limit` sets of arrays for each role to `path`. Only the controller's own workers are asked to."""
    seen: dict[str, list[list[Any]]] = {role: [] for role in job["networks"]}

    class Recording(Network):
        def invoke(self) -> None:
            if len(seen[self.role]) < limit:
                seen[self.role].append([self.input(position) for position in range(len(self.inputs))])
            super().invoke()

    pipeline = LoadedPipeline(job, runtime, locate, Stopwatch(), Recording)
    for source in range(pipeline.source_count):
        on_progress()
        pipeline.run(source)
    with open(path, "wb") as file:
        pickle.dump(seen, file)
