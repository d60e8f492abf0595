"""The input scaling in a model's TFLite metadata. LiteRT ships no reader for that schema."""

import struct

from flatbuffers import number_types, table

from harness.tflite.graph import Graph

# Field positions in metadata_schema.fbs.
_MODEL_SUBGRAPHS, _SUBGRAPH_INPUTS, _TENSOR_PROCESS_UNITS = 3, 2, 4
_UNIT_KIND, _UNIT_OPTIONS, _NORMALIZATION_KIND = 0, 1, 1
_MEAN, _STD = 0, 1


def input_scaling(graph: Graph, position: int) -> tuple[list[float], list[float]] | None:
    """(mean, std) of the first subgraph's input at `position`."""
    content = graph.metadata(b"TFLITE_METADATA")
    if not content:
        return None
    try:
        model = table.Table(content, struct.unpack_from("<I", content)[0])
        tensor = _tables(_tables(model, _MODEL_SUBGRAPHS)[0], _SUBGRAPH_INPUTS)[position]
        for unit in _tables(tensor, _TENSOR_PROCESS_UNITS):
            if unit.GetSlot(_slot(_UNIT_KIND), 0, number_types.Uint8Flags) == _NORMALIZATION_KIND:
                options = table.Table(content, unit.Indirect(unit.Pos + unit.Offset(_slot(_UNIT_OPTIONS))))
                mean, std = _floats(options, _MEAN), _floats(options, _STD)
                return (mean, std) if mean and std and all(std) else None
    except (struct.error, IndexError, TypeError, ValueError):
        pass  # the runtime never reads metadata, so a model with broken metadata still runs
    return None


def _slot(field: int) -> int:
    return 4 + 2 * field


def _tables(parent: table.Table, field: int) -> list[table.Table]:
    offset = parent.Offset(_slot(field))
    if not offset:
        return []
    starts = range(parent.Vector(offset), parent.Vector(offset) + 4 * parent.VectorLen(offset), 4)
    return [table.Table(parent.Bytes, parent.Indirect(start)) for start in starts]


def _floats(parent: table.Table, field: int) -> list[float]:
    offset = parent.Offset(_slot(field))
    return list(parent.GetVectorAsNumpy(number_types.Float32Flags, offset).tolist()) if offset else []
