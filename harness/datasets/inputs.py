"""The inputs that every precision of a workload is run on."""

import hashlib
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path

from harness.agent.job import InputSpec, Source
from harness.datasets import input_files
from harness.datasets.coco import Coco
from harness.datasets.labels import Labels
from harness.errors import UsageError
from harness.files import StoredFile


@dataclass(frozen=True)
class Inputs:
    kind: str  # image, arrays or generated
    sources: list[Source]
    files: tuple[StoredFile, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def sha256(self) -> str:
        contents = sorted(file.sha256 for file in self.files) or [source["name"] for source in self.sources]
        return hashlib.sha256(" ".join(contents).encode()).hexdigest()


def generated_inputs(count: int) -> Inputs:
    sources = [Source(name=f"generated-{seed}", kind="generated", file="", seed=seed) for seed in range(count)]
    return Inputs("generated", sources)


def file_inputs(kind: str, named: list[tuple[str, Path]], notes: tuple[str, ...] = ()) -> Inputs:
    files = tuple(input_files.stored(path) for _, path in named)
    sources = [
        Source(name=name, kind=kind, file=file.key, seed=0) for (name, _), file in zip(named, files, strict=True)
    ]
    return Inputs(kind, sources, files, notes)


def folder_inputs(kind: str, location: Path, limit: int | None, named_by: str) -> Inputs:
    suffixes = input_files.IMAGE_SUFFIXES if kind == "image" else input_files.ARRAY_SUFFIXES
    found = input_files.find_files(location, suffixes, named_by)
    chosen = input_files.spread(list(found.paths.items()), limit or len(found.paths))
    return file_inputs(kind, chosen, tuple(found.notes))


def labelled_inputs(labels: Labels | None, boxes: Coco | None) -> Inputs:
    items = labels.items if labels else boxes.images if boxes else ()
    inputs = file_inputs("image", [(item.name, item.path) for item in items], labels.notes if labels else ())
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
