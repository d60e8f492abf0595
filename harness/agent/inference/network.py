"""One loaded model, as a pipeline sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL.Image import Image

from harness.agent.inference import tensors
from harness.agent.inference.delegation import undelegated_ops
from harness.agent.inference.runtime import Runtime
from harness.agent.inference.stopwatch import Stopwatch
from harness.agent.job import Execution, NetworkSpec, stage_name


class Network:
    def __init__(
        self,
        role: str,
        spec: NetworkSpec,
        path: str,
        runtime: Runtime,
        stopwatch: Stopwatch,
        execution: Execution,
        delegates: Sequence[object] = (),
    ) -> None:
        self.role = role
        self.inputs = spec["inputs"]
        self.outputs = spec["outputs"]
        self.stateful = spec["stateful"]
        self.postprocess_stage = stage_name(role, "postprocess")
        self._preprocess_stage, self._invoke_stage = (
            stage_name(role, "preprocess"),
            stage_name(role, "invoke"),
        )
        self._lap = stopwatch.lap
        self._subgraph = spec["subgraph"]
        self._initializers, self._variables = spec.get("initializers", []), spec.get("variables", [])
        resolvers = runtime.interpreter.OpResolverType
        resolver = resolvers.AUTO if execution["xnnpack"] else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._interpreter = runtime.interpreter.Interpreter(
            model_path=path,
            num_threads=1,
            experimental_op_resolver_type=resolver,
            experimental_delegates=list(delegates),
        )
        # The public calls reach only the first subgraph, and a signature runner allocates on every call.
        self._native = self._interpreter._interpreter
        for tensor in self.inputs:
            if tensor["resized"]:
                shape = np.array(tensor["shape"], np.int32)
                self._native.ResizeInputTensor(tensor["index"], shape, False, self._subgraph)
        self._native.AllocateTensors()  # this is where XNNPACK is applied
        if self._subgraph:
            self._native.AllocateTensors(self._subgraph)
        self._encoders = {
            position: tensors.ImageEncoder(tensor, tensor["image"])
            for position, tensor in enumerate(self.inputs)
            if tensor["image"]
        }

    def set_input(self, values: Any, position: int = 0) -> None:
        """Float values are quantized as the tensor needs."""
        tensor = self.inputs[position]
        self.write(tensors.quantize(np.asarray(values), tensor).reshape(tensor["shape"]), position)

    def set_image(self, image: Image, position: int = 0) -> None:
        """Resizes and scales the image as the workload's [input] says."""
        if position not in self._encoders:
            raise ValueError(f"input {position} of `{self.role}`, {self.inputs[position]['shape']}, takes no image")
        self.write(self._encoders[position].encode(image), position)

    def write(self, values: np.ndarray, position: int) -> None:
        """`values` has the tensor's exact type and shape."""
        self._native.SetTensor(self.inputs[position]["index"], values, self._subgraph)

    def input(self, position: int = 0) -> Any:
        """A copy of what the input tensor holds."""
        return self._native.GetTensor(self.inputs[position]["index"], self._subgraph)

    def invoke(self) -> None:
        self._lap(self._preprocess_stage)
        self._native.Invoke(self._subgraph)
        self._lap(self._invoke_stage)

    def output(self, position: int = 0) -> np.ndarray:
        """A copy of the output, as real values."""
        tensor = self.outputs[position]
        return tensors.dequantize(self._native.GetTensor(tensor["index"], self._subgraph), tensor)

    def probabilities(self, position: int = 0) -> np.ndarray:
        """One for each class, whether the network ends in logits, a softmax or one sigmoid."""
        scores = self.output(position)
        batch = scores.shape[0] if scores.ndim > 1 else 1
        scores = scores.reshape(batch, -1)[0].astype(np.float32, copy=False)
        is_probability = self.outputs[position]["is_probability"]
        if not is_probability and scores.size > 1:
            # A graph can hide its softmax, say behind an average. Logits almost never add up like this.
            is_probability = abs(scores.sum() - 1) < 1e-5 and scores.min() >= 0
        elif scores.size == 1:
            scores = np.array([1 - scores[0] if is_probability else 0, scores[0]], np.float32)
        return scores if is_probability else tensors.softmax(scores)

    def reset(self) -> None:
        self._interpreter.reset_all_variables()
        for tensor in self._variables:
            zeros = np.full(tensor["shape"], tensor["zero_point"], tensor["dtype"])
            self._native.SetTensor(tensor["index"], zeros, self._subgraph)
        for subgraph in self._initializers:
            self._native.AllocateTensors(subgraph)
            self._native.Invoke(subgraph)

    def delegation(self) -> tuple[str, list[str]]:
        """yes, partial or no (empty where it cannot be told), and the operators that XNNPACK left."""
        if self._subgraph:
            return "", []
        left = undelegated_ops(self._interpreter._get_ops_details())
        return ("no", []) if left is None else ("partial" if left else "yes", left)
