"""Fits each int8 layer in turn to the float network, on what the int8 layers before it really give."""

import numpy as np

from harness.tflite.editing import Editable, Runner, Sample
from harness.tflite.int8.calibration import Observed
from harness.tflite.int8.linear import Linear, linear_layers
from harness.tflite.int8.rounding import fit_weights

_LARGEST_BIAS = 2**30  # leaves room in 32 bits for the sum that it is added to


def refit(int8: Editable, source: Editable, observed: Observed, samples: list[Sample]) -> None:
    """Only weights and biases change."""
    originals = {source.tensors[layer.weights].name: layer for layer in linear_layers(source).values()}
    layers = linear_layers(int8)
    held = {number: [int8.stored(number, each[at]) for each in samples] for at, number in enumerate(int8.inputs)}
    for operator in int8.operators:
        layer = layers.get(operator.outputs[0])
        original = layer and originals.get(int8.tensors[layer.weights].name)
        if layer and original and int8.dtype(layer.weights) == "int8":
            patches = [
                layer.patches(int8.real(layer.input, values), position, len(samples))
                for position, values in enumerate(held[layer.input])
            ]
            weights, scales = original.as_matrices(source.values(original.weights)), weight_scales(int8, layer)
            sums = observed.sums[original.output]
            steps, lacking = fit_weights(patches, sums, weights, scales, has_bias=layer.bias is not None)
            int8.set_values(layer.weights, layer.as_tensor(steps))
            if layer.bias is not None and original.bias is not None:
                _set_bias(int8, layer.bias, source.values(original.bias).astype(np.float64) + lacking.ravel())
        inputs = int8.activations(operator.inputs)
        if outputs := [number for number in operator.outputs if int8.readers(number)]:
            runner = Runner(int8.part([operator], inputs, outputs))
            results = [runner.run([held[number][at] for number in inputs]) for at in range(len(samples))]
            held |= {number: [each[at] for each in results] for at, number in enumerate(outputs)}
        for number in inputs:
            if int8.readers(number)[-1] is operator:
                del held[number]


def weight_scales(int8: Editable, layer: Linear) -> np.ndarray:
    """Group, output channel, 1."""
    groups, outputs, _ = layer.as_matrices(int8.values(layer.weights)).shape
    return np.broadcast_to(int8.tensors[layer.weights].quantization.scale, groups * outputs).reshape(groups, -1, 1)


def _set_bias(int8: Editable, number: int, bias: np.ndarray) -> None:
    steps = np.rint(bias / int8.tensors[number].quantization.scale)
    # The quantizer gives a channel with next to no weights a bias that only just fits.
    int8.set_values(number, np.where(abs(steps) < _LARGEST_BIAS, steps, int8.values(number)))
