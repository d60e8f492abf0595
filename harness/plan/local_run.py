"""Runs a variant's pipeline in this process, untimed: for calibration, and to check a quantized file."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from harness.agent.frames import AgentError
from harness.agent.inference.network import Network
from harness.agent.inference.runtime import import_runtime
from harness.agent.inference.stopwatch import Stopwatch
from harness.agent.worker.loading import LoadedPipeline
from harness.errors import UsageError
from harness.plan.variants import Variant


@contextlib.contextmanager
def native_output_hidden() -> Iterator[None]:
    """The runtime logs to file descriptor 2, which redirecting sys.stderr would miss."""
    sys.stderr.flush()
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)


def run_locally(
    variant: Variant, count: int | None = None, make_network: Callable[..., Network] = Network
) -> list[dict[str, Any]]:
    """The answers to the first `count` inputs."""
    paths = {file.key: str(file.path) for file in variant.files}
    try:
        with native_output_hidden():
            pipeline = LoadedPipeline(variant.job, import_runtime(), paths.__getitem__, Stopwatch(), make_network)
            return [pipeline.describe(pipeline.run(source)) for source in range(pipeline.source_count)[:count]]
    except AgentError as error:
        raise UsageError(f"{variant.workload.name} ({variant.precision}) does not run. {error}") from None


def network_inputs(variant: Variant, limit: int) -> dict[str, list[list[Any]]]:
    """Up to `limit` of the inputs that the pipeline really gives each network: for patches, real crops."""
    seen: dict[str, list[list[Any]]] = {role: [] for role in variant.models}

    class Recording(Network):
        def invoke(self) -> None:
            if len(seen[self.role]) < limit:
                seen[self.role].append([self.input(position) for position in range(len(self.inputs))])
            super().invoke()

    run_locally(variant, make_network=Recording)
    return seen
