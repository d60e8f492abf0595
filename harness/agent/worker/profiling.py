"""Runs a pipeline with a timer on every node of its networks."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from harness.agent.inference import allocator, tensors
from harness.agent.inference.network import Network
from harness.agent.inference.runtime import Runtime
from harness.agent.inference.stopwatch import Stopwatch
from harness.agent.job import Execution, Job, NetworkSpec
from harness.agent.protocol import NetworkProfile, NodeTime, middle_mean
from harness.agent.worker.loading import LoadedPipeline
from harness.agent.worker.node_timer import NodeTimer

_KEPT_INVOKES = 2000


class _TimedNetwork(Network):
    def __init__(
        self,
        role: str,
        spec: NetworkSpec,
        path: str,
        runtime: Runtime,
        stopwatch: Stopwatch,
        execution: Execution,
        *,
        with_kernels: bool,
    ) -> None:
        self._timer = NodeTimer(spec["subgraph"], with_kernels=with_kernels)
        super().__init__(role, spec, path, runtime, stopwatch, execution, [self._timer])
        self._nodes = self._timer.wrap_nodes({tensor["index"] for tensor in self.outputs})
        self.calls = 0
        self._times_ns: dict[tuple[int | bytes, ...], list[np.ndarray]] = {}  # by the order of the events
        self._keeps_its_outputs = self._agrees_with(Network(role, spec, path, runtime, Stopwatch(), execution))

    def invoke(self) -> None:
        self._timer.events.clear()
        super().invoke()
        self.calls += 1
        alike = self._times_ns.setdefault(tuple(event for event, _ in self._timer.events), [])
        if len(alike) < _KEPT_INVOKES:
            alike.append(np.array([ns for _, ns in self._timer.events], np.int64))

    def forget(self) -> None:
        self._times_ns.clear()

    def profile(self) -> NetworkProfile:
        nodes: list[NodeTime] = []
        kernels: list[tuple[str, float]] = []
        order = max(self._times_ns, key=lambda each: len(self._times_ns[each]), default=())
        for event, times_ns in zip(order, np.array(self._times_ns.get(order, [])).T.tolist()):
            if isinstance(event, bytes):
                kernels.append((event.decode(errors="replace"), middle_mean(times_ns) / 1e6))
            else:
                (operators, is_delegated), ms = self._nodes[event], middle_mean(times_ns) / 1e6
                nodes.append({"operators": operators, "is_delegated": is_delegated, "ms": ms, "kernels": kernels})
                kernels = []
        return {"nodes": nodes, "keeps_its_outputs": self._keeps_its_outputs}

    def _agrees_with(self, plain: Network) -> bool | None:
        """None if it does not run on generated values."""
        try:
            for network in (plain, self):
                for position, values in enumerate(tensors.generate_all(self.inputs, 0)):
                    network.write(values, position)
                network.invoke()
        except (RuntimeError, ValueError):
            return None
        pairs = ((self.output(position), plain.output(position)) for position in range(len(self.outputs)))
        return all(np.array_equal(own, other, equal_nan=own.dtype.kind == "f") for own, other in pairs)


class Profiling:
    def __init__(self, job: Job, runtime: Runtime, locate: Callable[[str], str], with_kernels: bool) -> None:
        self._networks: dict[str, _TimedNetwork] = {}

        def make_network(role: str, *arguments: Any) -> Network:
            self._networks[role] = _TimedNetwork(role, *arguments, with_kernels=with_kernels)
            return self._networks[role]

        self._pipeline = LoadedPipeline(job, runtime, locate, Stopwatch(), make_network)
        self._pipeline.run(0)
        allocator.keep_freed_memory()
        for network in self._networks.values():
            network.forget()

    def run(self, source: int) -> dict[str, int]:
        """How often each network was invoked."""
        for network in self._networks.values():
            network.calls = 0
        self._pipeline.run(source % self._pipeline.source_count)
        return {role: network.calls for role, network in self._networks.items()}

    def profiles(self) -> dict[str, NetworkProfile]:
        return {role: network.profile() for role, network in self._networks.items()}
