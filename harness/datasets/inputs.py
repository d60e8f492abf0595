"""The inputs that every precision of a workload is run on."""

import hashlib
import math
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from harness.agent.job import InputSpec, Source
from harness.datasets import input_files
from harness.datasets.coco import Coco, read_coco
from harness.datasets.labels import Labels, read_labels
from harness.errors import UsageError
from harness.files import StoredFile
from harness.workspace.workload import Workload


@dataclass(frozen=True)
class Inputs:
    kind: str  # image, arrays or generated
    names: list[str]
    files: tuple[StoredFile, ...] = ()
    notes: tuple[str, ...] = ()
    labels: Labels | None = None  # the right answers, in the same order
    boxes: Coco | None = None

    @property
    def sources(self) -> list[Source]:
        keys = [file.key for file in self.files] or [""] * len(self.names)
        return [Source(name=self.names[at], kind=self.kind, file=key, seed=at) for at, key in enumerate(keys)]

    @property
    def sha256(self) -> str:
        contents = sorted(file.sha256 for file in self.files) or self.names
        return hashlib.sha256(" ".join(contents).encode()).hexdigest()


def generated_inputs(count: int) -> Inputs:
    return Inputs("generated", [f"generated-{seed}" for seed in range(count)])


def file_inputs(kind: str, named: list[tuple[str, Path]], notes: tuple[str, ...] = ()) -> Inputs:
    return Inputs(kind, [name for name, _ in named], tuple(input_files.stored(path) for _, path in named), notes)


def folder_inputs(kind: str, location: Path, limit: int | None, named_by: str) -> Inputs:
    suffixes = input_files.IMAGE_SUFFIXES if kind == "image" else input_files.ARRAY_SUFFIXES
    found = input_files.find_files(location, suffixes, named_by)
    chosen = input_files.spread(list(found.paths.items()), limit)
    return file_inputs(kind, chosen, tuple(found.notes))


def labelled_inputs(workload: Workload, classes: tuple[str, ...] | None, limit: int | None) -> Inputs:
    """At most `limit` of the images that the workload's `labels` names, with their classes or boxes."""
    assert workload.labels
    if workload.labels.suffix.lower() == ".json":
        boxes = read_coco(workload.labels, workload.images)
        boxes = replace(boxes, images=tuple(input_files.spread(boxes.images, limit)))
        inputs = replace(file_inputs("image", [(each.name, each.path) for each in boxes.images]), boxes=boxes)
    else:
        labels = read_labels(workload.labels, workload.images, classes, workload.raters)
        labels = replace(labels, items=tuple(input_files.spread(labels.items, limit)))
        named = [(each.name, each.path) for each in labels.items]
        inputs = replace(file_inputs("image", named, labels.notes), labels=labels)
    input_files.check_images(inputs.files, whole=False)
    return inputs


def check_arrays(inputs: Inputs, tensors: list[InputSpec], model_name: str) -> None:
    import numpy as np

    from harness.agent.pipelines.tensor import read_arrays

    for file in inputs.files:
        try:
            arrays = read_arrays(str(file.path), [tensor["name"] for tensor in tensors])
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            cause = "it holds no plain arrays" if "pickle" in str(error) else error
            raise UsageError(f"Cannot use {file.path}: {cause}. Save it with numpy.save or numpy.savez.") from None
        if len(arrays) != len(tensors):
            names = ", ".join(tensor["name"] for tensor in tensors)
            raise UsageError(
                f"{file.path} holds one array, but {model_name} takes {names}. Use an .npz with those names."
            )
        for array, tensor in zip(arrays, tensors, strict=True):
            where = f"{file.path} holds {array.dtype} {list(array.shape)} for `{tensor['name']}` of {model_name}"
            if [each for each in array.shape if each != 1] != [each for each in tensor["shape"] if each != 1]:
                cure = "Save one input a file, in that shape." if array.size > math.prod(tensor["shape"]) else ""
                raise UsageError(f"{where}, which takes {tensor['shape']}. {cure or 'Reshape it, or give --shape.'}")
            if (array.dtype.kind in "SU") != (tensor["dtype"] == "S"):
                raise UsageError(f"{where}, which takes another type. Convert it.")
            dtype = np.dtype(tensor["dtype"])
            is_plain_integer = dtype.kind in "iu" and not tensor["scale"]
            if is_plain_integer and not np.array_equal(array, np.nan_to_num(array).astype(dtype)):
                raise UsageError(f"{where}, whose values do not fit {dtype}. Convert it.")
