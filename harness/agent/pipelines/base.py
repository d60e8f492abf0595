"""The interface of every pipeline, built-in or the user's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from PIL.Image import Image

from harness.agent.inference import images
from harness.agent.inference.network import Network
from harness.agent.inference.stopwatch import Stopwatch
from harness.agent.job import ImageSpec, Job
from harness.agent.pipelines.answers import outputs_answer


class Pipeline:
    last_stage = "postprocess"  # gets the time from the last lap to the end of `run`

    def __init__(self, job: Job, networks: dict[str, Network], files: dict[str, str], stopwatch: Stopwatch) -> None:
        self.networks = networks
        self.network = next(iter(networks.values()))
        self.settings = job["settings"]
        self.files = files
        self.lap = stopwatch.lap
        self._stopwatch = stopwatch
        self._job = job
        specs = [each["image"] for network in self.whole_image_networks() for each in network.inputs if each["image"]]
        self._min_size = _size_for_all(specs) if specs and job["decode"] == "scaled" else None
        self._is_letterboxed = all(spec.get("letterbox") for spec in specs)

    def setup(self) -> None:
        """Runs once, and counts as load time."""

    def run(self, source: Any) -> Any:
        """One timed inference. `source` is a file's path, or generated arrays, one for each input."""
        raise NotImplementedError("a pipeline must define run(self, source)")

    def describe(self, result: Any) -> dict[str, Any]:
        """What `run` returned, as plain data for `predict` and `evaluate`. Not timed."""
        if isinstance(result, dict):
            return result
        if isinstance(result, (int, str)):
            return {"class": result}
        if isinstance(result, (np.ndarray, np.generic)) and result.size == 1 and result.dtype.kind in "iub":
            return {"class": int(result.item())}
        if isinstance(result, np.ndarray):
            result = [result]
        if isinstance(result, (list, tuple)) and result and all(isinstance(item, np.ndarray) for item in result):
            # Only by their shape can these be told for the network's class scores.
            classifying = [math.prod(self.network.outputs[each]["shape"]) for each in self._job["class_outputs"]]
            known = [position for position, array in enumerate(result) if array.size in classifying]
            outputs = {f"arr_{position}": array for position, array in enumerate(result)}
            return outputs_answer(outputs, known, self._job["keeps_arrays"])
        return {"value": result}

    def open_image(self, path: str) -> Image:
        """Reads and decodes the image, as the stage `decode`."""
        image = images.open_image(path, self._min_size, self._is_letterboxed)
        self.lap("decode")
        return image

    def count(self, name: str, number: float) -> None:
        """Records a number beside this inference's times."""
        self._stopwatch.counts[name] = float(number)

    def whole_image_networks(self) -> list[Network]:
        """Scaled decoding gives each of these at least as many pixels as it takes."""
        return list(self.networks.values())


def _size_for_all(specs: list[ImageSpec]) -> tuple[int, int]:
    width = max(spec["width"] / (spec["crop"] or 1) for spec in specs)
    height = max(spec["height"] / (spec["crop"] or 1) for spec in specs)
    return math.ceil(width), math.ceil(height)
