"""A network's time by operator. XNNPACK names only its kernels, so those are matched to the operators in order."""

import re
from dataclasses import dataclass, field

import numpy as np

from harness.agent.protocol import NetworkProfile, NodeTime
from harness.analysis.alignment import align
from harness.tflite.graph import Operator, Subgraph

XNNPACK, BUILT_IN = "xnnpack", "built-in"

# Each of these operators is always one kernel, which pins the others in place.
_HEAVY = {
    "DEPTHWISE_CONV_2D": "DWConv",
    "CONV_2D": "^Convolution(?!.*DWConv)|Fully Connected",
    "FULLY_CONNECTED": "Fully Connected",
    "BATCH_MATMUL": "Batch Mat|Fully Connected",
    "TRANSPOSE_CONV": "Deconvolution",
    "Convolution2DTransposeBias": "Deconvolution",
}
_ANY_HEAVY = "onvolution|Fully Connected|Batch Mat"
_LIGHT = {
    "ADD": "Add|Binary",
    "SUB": "Subtract|Binary",
    "MUL": "Multiply|Square|Binary",
    "DIV": "Divide|Binary",
    "LOGISTIC": "Sigmoid|Unary",
    "HARD_SWISH": "Hard ?Swish|Unary",
    "RSQRT": "Square Root|Unary",
    "SQRT": "Square Root|Unary",
    "RELU": "Clamp|Unary",
    "RELU6": "Clamp|Unary",
    "QUANTIZE": "Convert|Unary",
    "DEQUANTIZE": "Convert|Unary",
    "CONCATENATION": "Copy|Concat",
    "SPLIT": "Copy|Split",
    "RESHAPE": "Reshape|Copy",
    "STRIDED_SLICE": "Slice",
    "MAX_POOL_2D": "Max Pool",
    "AVERAGE_POOL_2D": "Average Pool|Mean",
    "MEAN": "Mean|Average Pool|Reduce",
    "SUM": "Sum|Reduce",
}
_FITTING, _LOOSE, _SKIPPED, _UNLIKE, _SKIPPED_HEAVY, _NEVER = 0, 3, 4, 7, 40, 1000


@dataclass
class OperatorTime:
    """One operator, or several that the runtime has fused."""

    index: int  # of the one that does the work
    ms: float  # in one invoke
    backend: str
    fused: list[int] = field(default_factory=list)
    is_whole_partition: bool = False  # XNNPACK's kernels could not be told apart


def operator_times(subgraph: Subgraph, profile: NetworkProfile) -> list[OperatorTime]:
    """In the graph's order. Operators that only unpack weights at load are left out."""
    found = []
    for node in profile["nodes"]:
        if node["is_delegated"]:
            found += _split(subgraph, node)
        else:
            found.append(OperatorTime(node["operators"][0], node["ms"], BUILT_IN))
    return sorted(found, key=lambda each: each.index)


def _split(subgraph: Subgraph, node: NodeTime) -> list[OperatorTime]:
    indices = [index for index in node["operators"] if not subgraph.is_constant(subgraph.operators[index])]
    indices = indices or node["operators"]
    names, kernels = [subgraph.operators[index].name for index in indices], node["kernels"]
    kinds = list(dict.fromkeys(name for name, _ in kernels))
    by_kind = {name: [_cost(name, kind) for kind in kinds] for name in set(names)}
    costs = np.array([by_kind[name] for name in names], np.int16)[:, [kinds.index(name) for name, _ in kernels]]
    skips = np.array([_SKIPPED_HEAVY if name in _HEAVY else _SKIPPED for name in names])
    pairs = align(costs, skips, np.full(len(kernels), _SKIPPED))
    owners = {kernel: indices[position] for position, kernel in pairs if position is not None and kernel is not None}
    lost = [position for position, kernel in pairs if position is not None and kernel is None]
    if not owners or any(names[position] in _HEAVY for position in lost):
        return [OperatorTime(indices[0], node["ms"], XNNPACK, indices[1:], is_whole_partition=True)]
    rows = {index: OperatorTime(index, 0, XNNPACK) for index in owners.values()}
    owner = owners[max(owners)]
    for kernel in reversed(range(len(kernels))):  # one with no operator prepares the next one's input
        owner = owners.get(kernel, owner)
        rows[owner].ms += kernels[kernel][1]
    _join_fused(subgraph, rows, [indices[position] for position in lost])
    return list(rows.values())


def _cost(operator: str, kernel: str) -> int:
    if (operator in _HEAVY) != bool(re.search(_ANY_HEAVY, kernel)):
        return _NEVER
    pattern = _HEAVY.get(operator) or _LIGHT.get(operator) or operator.replace("_", " ?").removesuffix("V2")
    if re.search(pattern, kernel, re.IGNORECASE):
        return _FITTING
    return _LOOSE if operator in _HEAVY or re.search("Unary|Binary|Copy", kernel) else _UNLIKE


def _join_fused(subgraph: Subgraph, rows: dict[int, OperatorTime], lost: list[int]) -> None:
    """An operator with no kernel joins the one that makes its input. Padding joins the one that it pads for."""

    def writes(operator: Operator, row: OperatorTime) -> None:
        row_of.update({tensor.number: row for tensor in operator.outputs})

    row_of: dict[int, OperatorTime] = {}
    for index, row in rows.items():
        writes(subgraph.operators[index], row)
    for index in lost:
        operator = subgraph.operators[index]
        before = [row_of[each.number] for each in operator.inputs if each and each.number in row_of]
        readers = [reader for tensor in operator.outputs for reader in subgraph.consumers(tensor) if reader.outputs]
        after = [row_of[each.outputs[0].number] for each in readers if each.outputs[0].number in row_of]
        near = sorted(before, key=lambda each: -each.index)
        host = next(iter(after + near if operator.name == "PAD" else near + after), None)
        if host:
            host.fused.append(index)
        writes(operator, host or rows.setdefault(index, OperatorTime(index, 0, XNNPACK)))
