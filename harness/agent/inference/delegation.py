"""How much of a graph XNNPACK took. Only the nodes tell: its log line shows even when it took none."""

from __future__ import annotations

from typing import Any

# They unpack constant weights once, at load.
_ONE_TIME_OPS = {"DEQUANTIZE", "DENSIFY"}


def undelegated_ops(nodes: list[dict[str, Any]]) -> list[str] | None:
    """The operators left to the built-in kernels; None when nothing was delegated."""
    partitions = [node for node in nodes if node["op_name"] == "DELEGATE"]
    if not partitions:
        return None
    # Replaced nodes stay in the list, so walk each partition from its outputs back to its inputs.
    originals = [node for node in nodes if node["op_name"] != "DELEGATE"]
    producers = {int(tensor): node for node in originals for tensor in node["outputs"]}
    replaced = set()
    for partition in partitions:
        boundary, pending = set(map(int, partition["inputs"])), list(map(int, partition["outputs"]))
        while pending:
            tensor = pending.pop()
            node = producers.get(tensor)
            if node and tensor not in boundary and node["index"] not in replaced:
                replaced.add(node["index"])
                pending.extend(map(int, node["inputs"]))
    return sorted({node["op_name"] for node in originals if node["index"] not in replaced} - _ONE_TIME_OPS)
