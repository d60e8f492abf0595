"""Raises a tensor's faint channels, and lowers the weights that read them (after Nagel et al., 2019).

All channels share a tensor's 256 steps. The float network computes the same as before.
"""

from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation

from harness.tflite.editing import Editable, Sample
from harness.tflite.int8.calibration import float_runs
from harness.tflite.int8.linear import Linear, linear_layers

_HEADROOM = 1.5  # for inputs that drive a channel harder than the calibration's did
_LARGEST_GAIN = 32
# ReLU6 too, since no channel is raised above its tensor's highest value.
_SCALING_ACTIVATIONS = (Activation.NONE, Activation.RELU, Activation.RELU6)
_SCALING_OPERATORS = ("PAD", "MAX_POOL_2D", "AVERAGE_POOL_2D", "RELU", "RESHAPE")


class _Stream(NamedTuple):
    """Tensors whose channels can only be scaled together, such as those that residual sums join."""

    tensors: list[int]
    writers: list[Linear]
    readers: list[Linear]


def equalize(model: Editable, samples: list[Sample]) -> None:
    streams = _streams(model)
    peaks = {number: np.zeros(1) for stream in streams for number in stream.tensors}
    for runner in float_runs(model, samples if streams else []):
        for number, known in peaks.items():
            values = np.abs(runner.tensor(number))
            peaks[number] = np.maximum(known, values.reshape(-1, values.shape[-1]).max(axis=0))
    for stream in streams:
        filled = np.max([peaks[number] / (peaks[number].max() or 1) for number in stream.tensors], axis=0)
        room = np.divide(1, filled * _HEADROOM, out=np.ones_like(filled), where=filled > 0)
        # Where a reader mixes channels, lowered weights lose precision, so the two share the gain.
        gains = np.clip(room if all(each.is_depthwise for each in stream.readers) else room**0.5, 1, _LARGEST_GAIN)
        for layer in stream.writers:
            _scale(model, layer, gains.reshape(layer.groups, -1, 1))
            if layer.bias is not None:
                model.set_values(layer.bias, model.values(layer.bias) * gains)
        for layer in stream.readers:
            by_group, size = gains.reshape(layer.groups, 1, -1), layer.as_matrices(model.values(layer.weights)).shape[2]
            _scale(model, layer, 1 / np.tile(by_group, size // by_group.shape[2]))


def _scale(model: Editable, layer: Linear, factors: np.ndarray) -> None:
    model.set_values(layer.weights, layer.as_tensor(layer.as_matrices(model.values(layer.weights)) * factors))


def _streams(model: Editable) -> list[_Stream]:
    """Only those that nothing else writes or reads."""
    layers = linear_layers(model)
    joined = {output: [output] for output, layer in layers.items() if _has_scaling_activation(layer.operator)}
    for operator in model.operators:
        inputs = _scaled_inputs(model, operator)
        if inputs and all(number in joined for number in inputs):
            members = sorted({int(operator.outputs[0]), *(each for number in inputs for each in joined[number])})
            joined |= dict.fromkeys(members, members)
    streams = []
    for members in {each[0]: each for each in joined.values()}.values():
        ends = {each for number in members for reader in model.readers(number) for each in reader.outputs}
        readers, channels = [layers[each] for each in ends if each in layers], model.shape(members[0])[-1]
        is_closed = ends <= {*layers, *members} and not set(members) & set(model.outputs)
        reads_whole_channels = all(
            each.kind != "FULLY_CONNECTED" or model.shape(each.weights)[-1] % channels == 0 for each in readers
        )
        if readers and reads_whole_channels and is_closed:
            streams.append(_Stream(members, [layers[each] for each in members if each in layers], readers))
    return streams


def _has_scaling_activation(operator: Any) -> bool:
    return getattr(operator.builtinOptions, "fusedActivationFunction", Activation.NONE) in _SCALING_ACTIVATIONS


def _scaled_inputs(model: Editable, operator: Any) -> list[int]:
    """Those whose channels' scale is its output's too."""
    kind = model.kind(operator)
    if kind == "MEAN" and model.is_constant(operator.inputs[1]):
        rank = len(model.shape(operator.inputs[0]))
        inputs = [] if rank - 1 in model.values(operator.inputs[1]).ravel() % rank else [operator.inputs[0]]
    else:
        inputs = list(operator.inputs[: 2 if kind == "ADD" else kind in _SCALING_OPERATORS])
    channels = {model.shape(number)[-1:] for number in (*inputs, *operator.outputs[:1])} if inputs else ()
    return inputs if len(channels) == 1 and _has_scaling_activation(operator) else []
