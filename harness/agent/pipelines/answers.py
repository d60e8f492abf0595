"""A network's outputs as plain data, for `predict` and `evaluate`. None of this is timed."""

from __future__ import annotations

import base64
import io
from collections.abc import Collection
from typing import Any

import numpy as np

from harness.agent.inference.network import Network
from harness.agent.inference.tensors import softmax
from harness.agent.job import class_axis

_SAMPLED_VALUES = 512
_TOP_CLASSES = 5


def class_answer(probabilities: np.ndarray) -> dict[str, Any]:
    best = np.argsort(-probabilities, kind="stable")[:_TOP_CLASSES].tolist()
    # A quantized softmax is mostly zeros, among which the order means nothing.
    top5 = best[:1] + [each for each in best[1:] if probabilities[each] > 0]
    return {"class": best[0], "score": float(probabilities[best[0]]), "class_count": probabilities.size, "top5": top5}


def lone_output_answer(network: Network, position: int) -> dict[str, Any]:
    """Of an output that is one score a class, one sigmoid, or the class itself."""
    output = network.output(position)
    is_class = output.size == 1 and output.dtype.kind in "iu"
    return {"class": int(output.item())} if is_class else class_answer(network.probabilities(position))


def outputs_answer(outputs: dict[str, np.ndarray], known_classes: Collection[int], keep: bool) -> dict[str, Any]:
    """Enough to compare precisions by; the classes, if one output holds any; and with `keep`, every value."""
    samples, classified = [], []
    for position, array in enumerate(outputs.values()):
        if array.dtype.kind in "fiub":
            scores = np.moveaxis(array, class_axis(array.shape), -1) if array.ndim else array
            has_classes = array.ndim > 0 and scores.shape[-1] > 1 and array.dtype.kind == "f" and array.size > 0
            has_classes = has_classes and (position in known_classes or _are_probabilities(scores))
            classified += [scores] if has_classes else []
            top = _spread(scores.argmax(axis=-1), int) if has_classes else None
            samples.append(
                sample_of(scores)
                | {"shape": list(array.shape), "top": top, "is_complete": array.size <= _SAMPLED_VALUES}
            )
    classes = _classes(classified[0]) if len(classified) == 1 else {}
    return {**classes, "outputs": samples, **({"npz": _packed(outputs)} if keep else {})}


def sample_of(array: np.ndarray) -> dict[str, Any]:
    return {"shape": list(array.shape), "values": _spread(array), "top": None}


def _classes(scores: np.ndarray) -> dict[str, Any]:
    """One class, or for a map or a sequence, each class's share of its positions."""
    if scores.size == scores.shape[-1]:
        return class_answer(scores.reshape(-1) if _are_probabilities(scores) else softmax(scores.reshape(-1)))
    classes, counts = np.unique(scores.argmax(axis=-1), return_counts=True)
    return {
        "class_shares": [[int(classes[at]), counts[at] / counts.sum()] for at in np.argsort(-counts, kind="stable")]
    }


def _are_probabilities(array: np.ndarray) -> bool:
    return bool(array.min() >= 0 and np.abs(array.sum(axis=-1) - 1).max() < 0.01)


def _spread(array: np.ndarray, kind: type = float) -> list[float]:
    flat = array.reshape(-1)
    # Equal steps could hit the same channel every time; golden-ratio steps cannot.
    picks = np.arange(_SAMPLED_VALUES) * 0.6180339887498949 % 1 * flat.size
    values: list[float] = (flat if flat.size <= _SAMPLED_VALUES else flat[picks.astype(int)]).astype(kind).tolist()
    return values


def _packed(outputs: dict[str, np.ndarray]) -> str:
    """An .npz file as text. numpy.savez would take an output called `file` for its own argument."""
    import zipfile

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in outputs.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(bytes) if array.dtype.kind == "O" else array)
    return base64.b64encode(content.getbuffer()).decode()
