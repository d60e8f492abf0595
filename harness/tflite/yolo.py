"""Recognises Ultralytics' exports, by the metadata that they carry or else by their graph."""

import ast
import contextlib
import json
from typing import Any, NamedTuple

from harness.tflite.graph import Graph, Subgraph
from harness.tflite.metadata import appended_files

SCALING = ([0.0], [255.0])

_METADATA_FILES = ("metadata.json", "temp_meta.txt", "meta.txt")
_MAX_METADATA_BYTES = 1_000_000
# The strides of the heads: the usual three, then the P2, P6 and tiny kinds.
_STRIDES = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32))
_V5_ANCHORS_A_CELL = 3
_SUPPRESSED_COLUMNS = 6  # left, top, right, bottom, score, class


class Yolo(NamedTuple):
    task: str  # detect, pose, segment, obb, classify...
    boxes: str | None  # a value of `boxes` under [detect]; None unless its one output is a detector's
    names: tuple[str, ...] = ()
    is_suppressed: bool = False  # its first output is rows of the best boxes, with their scores fifth

    @property
    def is_letterboxed(self) -> bool:
        return self.task not in ("classify", "RT-DETR")


def recognise(graph: Graph, subgraph: Subgraph) -> Yolo | None:
    if len(subgraph.inputs) != 1 or len(subgraph.inputs[0].shape) != 4 or not subgraph.outputs:
        return None
    metadata, shapes = _metadata(graph), [tensor.shape for tensor in subgraph.outputs]
    if not metadata:
        boxes = _raw_head_by_graph(subgraph) if len(shapes) == 1 and len(shapes[0]) == 3 else None
        return Yolo("detect", boxes) if boxes else None
    names = metadata["names"]
    if "task" not in metadata and len(shapes[0]) == 2 and len(shapes) == 1:
        return None  # YOLOv5's classifiers are scaled in another way, and their metadata does not say so
    is_v5_segmenter = any(len(shape) == 4 for shape in shapes)
    task = str(metadata.get("task", "segment" if is_v5_segmenter else "detect"))
    if "rtdetr" in f"{metadata.get('head')} {metadata.get('description')}".lower().replace("-", ""):
        task = "RT-DETR"
    is_detector = task == "detect" and len(shapes) == 1 and len(shapes[0]) == 3
    boxes = _head(shapes[0], len(names), metadata) if is_detector else None
    arguments = metadata["args"] if isinstance(metadata.get("args"), dict) else {}
    holds_nms = (metadata.get("end2end") or arguments.get("nms")) and len(shapes[0]) == 3 and shapes[0][2] > 4
    return Yolo(task, boxes, names, boxes == "yolo-nms" or bool(holds_nms))


def _metadata(graph: Graph) -> dict[str, Any]:
    for name, content in appended_files(graph).items():
        if name in _METADATA_FILES and len(content) < _MAX_METADATA_BYTES:
            with contextlib.suppress(ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
                found = json.loads(content) if name.endswith(".json") else ast.literal_eval(content.decode())
                written = found["names"]
                names = {int(at): written[at] for at in written} if isinstance(written, dict) else written
                if "stride" in found:
                    return {**found, "names": tuple(str(names[at]) for at in range(len(names)))}
    return {}


def _head(shape: tuple[int, ...], class_count: int, metadata: dict[str, Any]) -> str | None:
    _, rows, columns = shape
    if "task" not in metadata:
        return "yolov5" if columns == 5 + class_count else None
    if columns == _SUPPRESSED_COLUMNS:  # a raw head has its boxes along this axis, and never as few as six
        return "yolo-nms"
    return "yolo" if rows == 4 + class_count else None


def _raw_head_by_graph(subgraph: Subgraph) -> str | None:
    """It has a box for each cell of its grids. Key points and angles add rows that are not from the scores' sigmoid."""
    image, (_, rows, columns) = subgraph.inputs[0].shape, subgraph.outputs[0].shape
    height, width = image[1:3] if image[3] in (1, 3) else image[2:]
    cells = {sum((height // stride) * (width // stride) for stride in strides) for strides in _STRIDES} - {0}
    sigmoids = {tensor.size for each in subgraph.operators if each.name == "LOGISTIC" for tensor in each.outputs}
    if columns in cells and (rows - 4) * columns in sigmoids:
        return "yolo"
    return "yolov5" if sigmoids and rows / _V5_ANCHORS_A_CELL in cells and columns > 5 else None
