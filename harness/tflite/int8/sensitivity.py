"""The error that each layer's rounding causes at the outputs, with all else in float."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from harness.tflite.editing import Editable, Runner
from harness.tflite.int8.linear import Linear, linear_layers
from harness.tflite.int8.maker import Int8Maker
from harness.tflite.int8.refit import weight_scales
from harness.tflite.int8.rounding import fit_weights

INPUT = -1  # in place of an operator's position
# These pass rounded values on, and add no error of their own.
_MOVING = ("PAD", "RESHAPE", "TRANSPOSE", "MAX_POOL_2D", "SLICE", "STRIDED_SLICE", "SPLIT", "RESIZE_NEAREST_NEIGHBOR")


class Rounding(NamedTuple):
    position: int
    of_weights: bool  # or else of its output
    error: float
    float_layers: frozenset[int]  # those that must stay in float to be rid of it


def roundings(maker: Int8Maker, int8: Editable) -> Iterator[Rounding]:
    source = maker.source
    positions = {id(operator): position for position, operator in enumerate(source.operators)}
    in_int8 = {tensor.name: tensor for tensor in int8.tensors if tensor.type == schema.TensorType.INT8}
    fitted = {int8.tensors[layer.weights].name: layer for layer in linear_layers(int8).values()}
    for layer in linear_layers(source).values():
        if (name := source.tensors[layer.weights].name) in in_int8 and name in fitted and maker.fitting:
            position = positions[id(layer.operator)]
            trial = _with_rounded_weights(maker, position, layer, weight_scales(int8, fitted[name]))
            yield Rounding(position, True, maker.fidelity.error(trial), frozenset([position]))
    for position, outputs in [(INPUT, source.inputs), *enumerate(each.outputs for each in source.operators)]:
        rounded = [number for number in outputs if source.tensors[number].name in in_int8]
        if rounded and (position == INPUT or source.kind(source.operators[position]) not in _MOVING):
            trial = source.copy()
            for number in rounded:
                _round_tensor(trial, number, in_int8[source.tensors[number].name].quantization)
            around = {position, *(positions[id(reader)] for number in rounded for reader in _reached(source, number))}
            yield Rounding(position, False, maker.fidelity.error(trial), frozenset(around - {INPUT}))


def _reached(model: Editable, number: int) -> Iterator[object]:
    for reader in model.readers(number):
        yield reader
        for output in reader.outputs if model.kind(reader) in _MOVING else ():
            yield from _reached(model, output)


def _with_rounded_weights(maker: Int8Maker, position: int, layer: Linear, scales: np.ndarray) -> Editable:
    """Fitted anew, to float inputs: the int8 file's weights also make up for the layers before them."""
    trial, samples = maker.source.copy(), maker.fitting
    before = Runner(trial.part(trial.operators[:position], trial.inputs, [layer.input]))
    patches = [layer.patches(before.run(sample)[0], at, len(samples)) for at, sample in enumerate(samples)]
    sums, weights = maker.observed.sums[layer.output], layer.as_matrices(trial.values(layer.weights))
    steps, lacking = fit_weights(patches, sums, weights, scales, has_bias=layer.bias is not None)
    trial.set_values(layer.weights, layer.as_tensor(steps * scales))
    if layer.bias is not None:
        trial.set_values(layer.bias, trial.values(layer.bias) + lacking.ravel())
    return trial


def _round_tensor(model: Editable, number: int, quantization: object) -> None:
    """What wrote the tensor now writes a copy, which goes through int8 on its way there."""
    exact, stored = len(model.tensors), len(model.tensors) + 1
    for suffix in (b"#exact", b"#int8"):
        model.tensors.append(copy.copy(model.tensors[number]))
        model.tensors[-1].name += suffix
    model.tensors[stored].type, model.tensors[stored].quantization = schema.TensorType.INT8, quantization
    model.inputs[:] = [exact if each == number else each for each in model.inputs]
    after = next((at + 1 for at, each in enumerate(model.operators) if number in each.outputs), 0)
    if after:
        writer = model.operators[after - 1]
        writer.outputs = [exact if each == number else each for each in writer.outputs]
    codes = model.model.operatorCodes
    for code, source, target in (
        (schema.BuiltinOperator.DEQUANTIZE, stored, number),
        (schema.BuiltinOperator.QUANTIZE, exact, stored),
    ):
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=2))
        model.operators.insert(after, schema.OperatorT(opcodeIndex=len(codes) - 1, inputs=[source], outputs=[target]))
