"""Operators as people know them: by their layer's name and their shapes."""

import re
from collections.abc import Iterable

from harness.tflite.graph import Operator, Tensor

_CLASS_PATH = re.compile(r"(?<![^/])(?:[a-z_]\w*\.)+_?[A-Z][A-Za-z0-9]*_?")


def layer_name(operator: Operator) -> str:
    """That of its output. Converters join the names of all that they fused, and PyTorch's adds each module's class."""
    names = operator.outputs[0].name.split(";") if operator.outputs else [""]
    return _CLASS_PATH.sub("", names[0]).strip("/") or names[0]


def shape_text(tensors: Iterable[Tensor | None]) -> str:
    return " ".join("x".join(map(str, each.shape)) or "1" for each in tensors if each)
