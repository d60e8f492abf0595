"""Any model: generated arrays, the user's arrays or an image in, its outputs out."""

from __future__ import annotations

from typing import Any

import numpy as np

from harness.agent.pipelines.answers import lone_output_answer, outputs_answer, sample_of
from harness.agent.pipelines.base import Pipeline


class Tensor(Pipeline):
    def setup(self) -> None:
        self._outputs = range(len(self.network.outputs))

    def run(self, source: Any) -> list[Any]:
        network = self.network
        if not isinstance(source, str):
            for position, values in enumerate(source):
                network.write(values, position)
        elif source.endswith((".npy", ".npz")):
            arrays = read_arrays(source, [tensor["name"] for tensor in network.inputs])
            self.lap("decode")
            for position, values in enumerate(arrays):
                network.set_input(values, position)
        else:
            network.set_image(self.open_image(source))
        network.invoke()
        return [network.output(position) for position in self._outputs]

    def describe(self, result: Any) -> dict[str, Any]:
        if not result:
            return super().describe(result)
        known, names = self._job["class_outputs"], (tensor["name"] for tensor in self.network.outputs)
        answer = outputs_answer(dict(zip(names, result)), known, self._job["keeps_arrays"])
        if self._job["box_scores"]:
            position, axis, start, stop = self._job["box_scores"]
            answer["outputs"].append(sample_of(result[position].take(range(start, stop), axis).max(axis)))
        if len(known) == 1 and result[known[0]].size == 1:
            return {**answer, **lone_output_answer(self.network, known[0])}
        return answer


def read_arrays(path: str, names: list[str]) -> list[Any]:
    """One array for each input. An .npz names them as the model does, or lists them as arr_0, arr_1..."""
    loaded = np.load(path)
    if isinstance(loaded, np.ndarray):
        return [loaded]
    with loaded:
        for keys in (names, [f"arr_{position}" for position in range(len(names))]):
            if set(keys) <= set(loaded.files):
                return [loaded[key] for key in keys]
        if len(loaded.files) == len(names) == 1:
            return [loaded[loaded.files[0]]]
        raise ValueError(f"it holds {', '.join(loaded.files)}, but the model's inputs are {', '.join(names)}")
