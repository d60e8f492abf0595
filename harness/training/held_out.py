"""The held-out side of a split, in the forms that `harness evaluate` reads."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from harness.files import csv_text
from harness.training.samples import Sample


def _relative(sample: Sample, folder: Path) -> str:
    # The leading "./" keeps a name such as "-1.jpg" from being escaped for spreadsheets.
    path = Path(os.path.relpath(sample.path.resolve(), folder.resolve())).as_posix()
    return path if path.startswith("../") else f"./{path}"


def label_file(samples: Sequence[Sample], classes: Sequence[str], folder: Path) -> bytes:
    rows = [(_relative(sample, folder), classes[sample.label]) for sample in samples]
    return csv_text([("image", "label"), *rows]).encode()


def box_file(samples: Sequence[Sample], folder: Path) -> bytes:
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for index, sample in enumerate(samples):
        width, height = sample.open().size
        images.append({"id": index, "file_name": _relative(sample, folder), "width": width, "height": height})
        for left, top, right, bottom in sample.boxes:
            box = [left * width, top * height, (right - left) * width, (bottom - top) * height]
            annotations.append({"id": len(annotations) + 1, "image_id": index, "category_id": 1, "bbox": box})
    categories = [{"id": 1, "name": "salient"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories}).encode()
