"""The interface of every pipeline, built-in or the user's."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from PIL.Image import Image

from harness.agent.inference import images
from harness.agent.inference.network import Network
from harness.agent.inference.stopwatch import Stopwatch
from harness.agent.job import Job

_SKETCH_VALUES = 512


class Pipeline:
    last_stage = "postprocess"  # gets the time from the last lap to the end of `run`

    def __init__(self, job: Job, networks: dict[str, Network], files: dict[str, str], stopwatch: Stopwatch) -> None:
        self.networks = networks
        self.network = next(iter(networks.values()))
        self.settings = job["settings"]
        self.files = files
        self.lap = stopwatch.lap
        self._stopwatch = stopwatch
        self._class_outputs = job["class_outputs"]
        self._min_size = self._whole_image_size() if job["decode"] == "scaled" else None

    def setup(self) -> None:
        """Runs once, and counts as load time."""

    def run(self, source: Any) -> Any:
        """One timed inference. `source` is a file's path, or generated arrays, one for each input."""
        raise NotImplementedError("a pipeline must define run(self, source)")

    def describe(self, result: Any) -> dict[str, Any]:
        """What `run` returned, as plain data for `predict` and `evaluate`. Not timed."""
        if isinstance(result, dict):
            return result
        if isinstance(result, (int, np.integer, str)):
            return {"class": result}
        if isinstance(result, np.ndarray):
            result = [result]
        if isinstance(result, (list, tuple)) and result and all(isinstance(item, np.ndarray) for item in result):
            return {"outputs": self._sketches(result, known_classes=())}
        return {"value": result}

    def open_image(self, path: str) -> Image:
        """Reads and decodes the image, as the stage `decode`."""
        image = images.open_image(path, self._min_size)
        self.lap("decode")
        return image

    def count(self, name: str, number: float) -> None:
        """Records a number beside this inference's times."""
        self._stopwatch.counts[name] = float(number)

    def whole_image_networks(self) -> list[Network]:
        """Scaled decoding gives each of these at least as many pixels as it takes."""
        return list(self.networks.values())

    def _sketches(self, outputs: Sequence[np.ndarray], known_classes: Collection[int]) -> list[dict[str, Any]]:
        numeric = [(position, array) for position, array in enumerate(outputs) if array.dtype.kind in "fiub"]
        return [_sketch(array, position in known_classes) for position, array in numeric]

    def _whole_image_size(self) -> tuple[int, int] | None:
        specs = [each["image"] for network in self.whole_image_networks() for each in network.inputs if each["image"]]
        if not specs:
            return None
        width = max(spec["width"] / (spec["crop"] or 1) for spec in specs)
        height = max(spec["height"] / (spec["crop"] or 1) for spec in specs)
        return math.ceil(width), math.ceil(height)


def _sketch(array: np.ndarray, is_class_scores: bool) -> dict[str, Any]:
    """Enough of an output to compare precisions by: some of its values, and of its top classes."""
    shape = list(array.shape)
    if array.ndim == 4 and 1 < array.shape[1] < array.shape[3] == array.shape[2]:
        array = np.moveaxis(array, 1, -1)  # a map with its classes first
    has_classes = array.ndim > 0 and array.shape[-1] > 1 and array.dtype.kind == "f"
    has_classes = has_classes and (is_class_scores or _are_probabilities(array))
    return {
        "shape": shape,
        "values": _spread(array.astype(np.float64)),
        "top": _spread(array.argmax(axis=-1)) if has_classes else None,
    }


def _are_probabilities(array: np.ndarray) -> bool:
    return bool(array.size and array.min() >= 0 and np.abs(array.sum(axis=-1) - 1).max() < 0.01)


def _spread(array: np.ndarray) -> list[float]:
    flat = array.reshape(-1)
    # Equal steps could hit the same channel every time; golden-ratio steps cannot.
    picks = np.arange(_SKETCH_VALUES) * 0.6180339887498949 % 1 * flat.size
    values: list[float] = (flat if flat.size <= _SKETCH_VALUES else flat[picks.astype(int)]).tolist()
    return values
