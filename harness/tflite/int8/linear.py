"""Convolutions and dense layers as one thing: groups of matrix products over patches of the input."""

import math
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from harness.tflite.editing import Editable

_FEWEST_PATCHES, _PATCHES_A_WEIGHT, _MOST_PATCHES = 2048, 16, 8192


class Linear:
    def __init__(self, model: Editable, operator: Any) -> None:
        self.operator, self.kind = operator, model.kind(operator)
        self.input, self.weights, self.output = (
            int(operator.inputs[0]),
            int(operator.inputs[1]),
            int(operator.outputs[0]),
        )
        self.bias = int(operator.inputs[2]) if len(operator.inputs) > 2 and operator.inputs[2] >= 0 else None
        self._shape = model.shape(self.weights)
        self.is_depthwise = self.kind == "DEPTHWISE_CONV_2D"
        channels = model.shape(self.input)[-1]
        self.groups = channels if self.is_depthwise else channels // self._shape[-1] if self.kind == "CONV_2D" else 1

    def as_matrices(self, weights: np.ndarray) -> np.ndarray:
        """Group, output channel, element of a patch."""
        by_output = weights.reshape(-1, self._shape[-1]).T if self.is_depthwise else weights
        return by_output.reshape(self.groups, len(by_output) // self.groups, -1)

    def as_tensor(self, matrices: np.ndarray) -> np.ndarray:
        return (matrices.reshape(self._shape[-1], -1).T if self.is_depthwise else matrices).reshape(self._shape)

    def patches(self, values: np.ndarray, sample: int, sample_count: int) -> np.ndarray:
        """Group, patch, element: this sample's share of the patches, at the same places in every precision."""
        size = math.prod(self._shape[1:3] if self.is_depthwise else self._shape[1:])
        wanted = math.ceil(min(max(size * _PATCHES_A_WEIGHT, _FEWEST_PATCHES), _MOST_PATCHES) / sample_count)

        def pick(count: int) -> np.ndarray:
            return np.random.default_rng(sample).choice(count, min(count, wanted), replace=False)

        if self.kind == "FULLY_CONNECTED":
            rows = values.reshape(-1, size)
            return np.asarray(rows[None, pick(len(rows))])
        options = self.operator.builtinOptions
        ys = self._windows(values.shape[1], self._shape[1], options.strideH, options.dilationHFactor)
        xs = self._windows(values.shape[2], self._shape[2], options.strideW, options.dilationWFactor)
        places = (len(values), len(ys), len(xs))
        image, row, column = np.unravel_index(pick(math.prod(places)), places)
        y, x = ys[row][:, :, None], xs[column][:, None, :]
        found = values[image[:, None, None], y, x] * ((y >= 0) & (x >= 0))[..., None]
        by_group = found.reshape(len(image), -1, self.groups, values.shape[3] // self.groups).transpose(2, 0, 1, 3)
        return np.asarray(by_group.reshape(self.groups, len(image), size))

    def _windows(self, length: int, kernel: int, stride: int, dilation: int) -> np.ndarray:
        """For each output along an axis, the inputs that it reads; -1 for padding."""
        reach = (kernel - 1) * dilation + 1
        is_padded = self.operator.builtinOptions.padding == schema.Padding.SAME
        count = math.ceil((length if is_padded else length - reach + 1) / stride)
        before = max((count - 1) * stride + reach - length, 0) // 2
        read = np.add.outer(np.arange(count) * stride - before, np.arange(kernel) * dilation)
        return np.where((read >= 0) & (read < length), read, -1)


def linear_layers(model: Editable) -> dict[int, Linear]:
    """Those with weights of their own, by their outputs."""
    layers = [
        Linear(model, each)
        for each in model.operators
        if model.kind(each) in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
        and not model.is_constant(each.inputs[0])
        and model.shape(each.inputs[0])
        and all(model.is_constant(at) and len(model.readers(at)) == 1 for at in each.inputs[1:] if at >= 0)
        and model.tensors[each.inputs[1]].sparsity is None
    ]
    return {layer.output: layer for layer in layers}
