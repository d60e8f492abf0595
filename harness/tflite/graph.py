"""A .tflite file as a graph of operators and tensors."""

import math
import mmap
import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ai_edge_litert import schema_py_generated as schema

from harness.errors import UsageError
from harness.files import regular

LFS_POINTER_START = b"version https://git-lfs"

OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPE_NAMES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
# What reading past the end, or at a wild offset, raises.
_DAMAGE = (struct.error, IndexError, ValueError, TypeError, AttributeError, OverflowError)


class Tensor(NamedTuple):
    number: int
    name: str
    dtype: str
    shape: tuple[int, ...]
    open_axes: tuple[int, ...]
    scales: tuple[float, ...]
    zero_point: int
    quantized_axis: int
    buffer: int | None  # None unless the tensor is a constant
    is_variable: bool

    @property
    def size(self) -> int:
        return abs(math.prod(self.shape))  # some converters leave -1 for an open axis


class Operator(NamedTuple):
    name: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: Any
    custom_options: Any


class Subgraph:
    def __init__(self, raw: Any, operator_names: list[str], constant_buffers: list[bool]) -> None:
        self.tensors = [_tensor(number, each, constant_buffers) for number, each in enumerate(raw.tensors or ())]
        self.inputs = [self.tensors[number] for number in _numbers(raw.inputs)]
        self.outputs = [self.tensors[number] for number in _numbers(raw.outputs)]
        self.operators = [
            Operator(
                operator_names[each.opcodeIndex],
                [self.tensors[number] if number >= 0 else None for number in _numbers(each.inputs)],
                [self.tensors[number] for number in _numbers(each.outputs)],
                each.builtinOptions,
                each.customOptions,
            )
            for each in raw.operators or ()
        ]

    def producer(self, tensor: Tensor) -> Operator | None:
        return self._producers.get(tensor.number)

    def consumers(self, tensor: Tensor) -> list[Operator]:
        return self._consumers.get(tensor.number, [])

    def is_constant(self, operator: Operator) -> bool:
        """Whether it only unpacks weights, which a runtime does once, at load."""
        source = operator.inputs[0] if operator.name in ("DEQUANTIZE", "DENSIFY") and operator.inputs else None
        producer = source and self.producer(source)
        return bool(source and (source.buffer is not None or (producer and producer.name == "DENSIFY")))

    @cached_property
    def _producers(self) -> dict[int, Operator]:
        return {tensor.number: operator for operator in self.operators for tensor in operator.outputs}

    @cached_property
    def _consumers(self) -> dict[int, list[Operator]]:
        found: dict[int, list[Operator]] = {}
        for operator in self.operators:
            for tensor in filter(None, operator.inputs):
                found.setdefault(tensor.number, []).append(operator)
        return found


class Signature(NamedTuple):
    name: str | None
    subgraph: int
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


class Graph:
    def __init__(self, path: Path, shown_as: str | None = None) -> None:
        self.path = path
        self.shown_as = shown_as or str(path)
        self._content = _mapped(path, self.shown_as)
        self.size_bytes = len(self._content)
        try:
            self._model = schema.ModelT.InitFromPackedBuf(self._content, 0)
            buffers = self._model.buffers or ()
            if any(each.offset + each.size > self.size_bytes for each in buffers):
                raise IndexError
            constant = [each.size > 0 or (each.data is not None and len(each.data) > 0) for each in buffers]
            names = [_operator_name(code) for code in self._model.operatorCodes or ()]
            self.subgraphs = [Subgraph(each, names, constant) for each in self._model.subgraphs]
            self.signatures = [self._signature(each) for each in self._model.signatureDefs or ()] or [
                Signature(None, 0, _by_name(self.subgraphs[0].inputs, {}), _by_name(self.subgraphs[0].outputs, {}))
            ]
        except _DAMAGE:
            raise UsageError(f"{self.shown_as} is damaged or cut short. Export or download it again.") from None

    def operators(self) -> Iterator[Operator]:
        return (operator for subgraph in self.subgraphs for operator in subgraph.operators)

    def metadata(self, name: bytes) -> bytes | None:
        for entry in self._model.metadata or ():
            if entry.name == name and entry.buffer < len(self._model.buffers):
                buffer = self._model.buffers[entry.buffer]
                if buffer.data is None:
                    return self._content[buffer.offset : buffer.offset + buffer.size]
                return bytes(buffer.data)
        return None

    def _signature(self, raw: Any) -> Signature:
        subgraph = self.subgraphs[raw.subgraphIndex]
        inputs, outputs = (
            {each.tensorIndex: _text(each.name) for each in side or ()} for side in (raw.inputs, raw.outputs)
        )
        return Signature(
            _text(raw.signatureKey),
            raw.subgraphIndex,
            _by_name(subgraph.inputs, inputs),
            _by_name(subgraph.outputs, outputs),
        )


def _mapped(path: Path, shown_as: str) -> mmap.mmap:
    try:
        with open(regular(path), "rb") as file:
            start = file.read(len(LFS_POINTER_START))
            if start == LFS_POINTER_START:
                raise UsageError(f"{shown_as} is a Git LFS pointer, not a model. Run `git lfs pull`.")
            if start[4:8] != b"TFL3":
                raise UsageError(f"{shown_as} is not a TFLite model. Convert it to .tflite, or download it again.")
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise UsageError(f"Cannot read the model {shown_as}: {error.strerror}. Check the path.") from None


def _by_name(tensors: list[Tensor], aliases: dict[int, str]) -> dict[str, Tensor]:
    named: dict[str, Tensor] = {}
    for tensor in tensors:
        name = aliases.get(tensor.number, tensor.name)
        named[name if name and name not in named else f"{name}#{len(named)}"] = tensor
    return named


def _operator_name(code: Any) -> str:
    if code.customCode:
        return _text(code.customCode)
    # Old files fill only the deprecated field.
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return str(OPERATOR_NAMES.get(number, f"BUILTIN_{number}"))


def _tensor(number: int, raw: Any, constant_buffers: list[bool]) -> Tensor:
    quantization = raw.quantization
    scales = tuple(_numbers(quantization.scale)) if quantization else ()
    return Tensor(
        number=number,
        name=_text(raw.name),
        dtype=TYPE_NAMES.get(raw.type, f"type {raw.type}"),
        shape=tuple(_numbers(raw.shape)),
        open_axes=tuple(axis for axis, length in enumerate(_numbers(raw.shapeSignature)) if length < 0),
        scales=scales,
        zero_point=next(iter(_numbers(quantization.zeroPoint)), 0) if scales else 0,
        quantized_axis=quantization.quantizedDimension if scales else 0,
        buffer=raw.buffer if constant_buffers and constant_buffers[raw.buffer] else None,
        is_variable=bool(raw.isVariable),
    )


def _numbers(vector: Any) -> list[Any]:
    return [] if vector is None else list(vector.tolist())


def _text(raw: bytes | str | None) -> str:
    return raw if isinstance(raw, str) else (raw or b"").decode(errors="replace")
