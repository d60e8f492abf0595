"""A YOLO-shaped detector of red, green and blue squares, in each form that Ultralytics exports, and a data set."""

import json

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from harness.tflite.metadata import with_appended
from recipes.graph import GraphBuilder
from tests.support.models import BLUE, GREEN, RED

NAMES = ("red", "green", "blue")
_SIDE, _CELL, _BOXES = 64, 16, 84

# Each image's size, and its squares' class, left and top. A square is a quarter of the longer side.
SCENES = {
    "wide": ((128, 64), [(0, 0, 0), (2, 96, 32)]),
    "tall": ((128, 256), [(1, 64, 128)]),
    "square": ((32, 32), [(0, 8, 8), (1, 16, 24)]),
    "empty": ((50, 70), []),
}


def boxes_of(scene):
    (width, height), squares = SCENES[scene]
    side = max(width, height) // 4
    return [(label, [x / width, y / height, (x + side) / width, (y + side) / height]) for label, x, y in squares]


def data_set(folder):
    """The image with nothing in it has no label file."""
    for name in ("images", "labels"):
        (folder / name / "val").mkdir(parents=True, exist_ok=True)
    for scene, (size, squares) in SCENES.items():
        image, side = Image.new("RGB", size, (90, 90, 90)), max(size) // 4
        for label, x, y in squares:
            image.paste((RED, GREEN, BLUE)[label], (x, y, x + side, y + side))
        image.save(folder / f"images/val/{scene}.png")
        rows = [f"{k} {(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}\n" for k, (x0, y0, x1, y1) in boxes_of(scene)]
        if rows:
            (folder / f"labels/val/{scene}.txt").write_text("".join(rows))
    (folder / "data.yaml").write_text(f"path: .\nval: images/val\nnames: [{', '.join(NAMES)}]\n")
    return folder / "data.yaml"


def export(path, form="v8", *, metadata=True, pixels=False, channels_first=False, quantization=None, bias=-12, **keys):
    """`form` is v8, v5, nms or pose. A square is found twice, the second time more weakly, unless it holds NMS."""
    graph, unit = GraphBuilder(), _SIDE if pixels else 1

    def joined(parts, axis):
        shape = graph.shape(parts[0])
        shape[axis] = sum(graph.shape(each)[axis] for each in parts)
        return graph.apply("CONCATENATION", parts, shape, schema.ConcatenationOptionsT(axis=axis))

    def transposed(source, order):
        shape = [graph.shape(source)[axis] for axis in order]
        return graph.apply("TRANSPOSE", [source, graph.constant(order, "int32")], shape)

    shape = [1, 3, _SIDE, _SIDE] if channels_first else [1, _SIDE, _SIDE, 3]
    image = graph.input(shape, "int8" if quantization else "float32", quantization=quantization)
    image = graph.apply("DEQUANTIZE", [image], shape) if quantization else image
    image = transposed(image, [0, 2, 3, 1]) if channels_first else image
    weights = np.tile((np.eye(3) * 30 - 10)[:, None, None, :], (1, _CELL, _CELL, 1)) / _CELL**2
    logits = graph.convolve(image, weights, np.full(3, bias), _CELL, relu6=False)
    logits = graph.apply("RESHAPE", [logits, graph.constant([1, 16, 3], "int32")], [1, 16, 3])
    centres = np.array([[(x + 0.5) / 4, (y + 0.5) / 4] for y in range(4) for x in range(4)])
    if form == "nms":
        scores = graph.apply("LOGISTIC", [logits], [1, 16, 3])
        columns = []
        for factors in ([1, 1, 1], [0, 1, 2]):
            column = graph.dense(scores, [factors], [0])
            columns.append(graph.apply("RESHAPE", [column, graph.constant([1, 16, 1], "int32")], [1, 16, 1]))
        corners = graph.constant([np.hstack([centres - 1 / 8, centres + 1 / 8]) * unit])
        output = joined([corners, columns[0], graph.apply("ROUND", [columns[1]], [1, 16, 1])], 2)
    else:
        count = _BOXES * 3 if form == "v5" else _BOXES
        weaker = graph.apply("ADD", [logits, graph.constant([-1])], [1, 16, 3])
        logits = joined([logits, weaker, graph.constant(np.full((1, count - 32, 3), -12))], 1)
        boxes = graph.constant([np.resize(np.hstack([centres, np.full((16, 2), 1 / 4)]), (count, 4)) * unit])
        parts = [boxes, *[graph.constant(np.full((1, count, 1), 0.8))] * (form == "v5")]
        parts += [graph.apply("LOGISTIC", [logits], [1, count, 3]), *[boxes] * (form == "pose")]
        output = joined(parts, 2) if form == "v5" else transposed(joined(parts, 2), [0, 2, 1])
    graph.save(path, [output])
    facts = {"stride": 32, "names": dict(enumerate(NAMES))}
    if form == "v5":
        files = {"meta.txt": repr(facts).encode()}
    else:
        facts |= {"task": "pose" if form == "pose" else "detect", "args": {"nms": form == "nms"}}
        files = {"metadata.json": json.dumps(facts | keys).encode()}
    path.write_bytes(with_appended(path.read_bytes(), files if metadata else {}))
    return path
