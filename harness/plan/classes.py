"""The names of a variant's classes, from the workload or the model's file, checked against its outputs."""

import re
from typing import NamedTuple

from harness.errors import UsageError
from harness.pipelines import kind_of
from harness.tflite.model import Model
from harness.workspace.class_names import BACKGROUND, is_heading
from harness.workspace.workload import Workload

_BACKGROUND = re.compile(r"_*(background|bg)_*|\?+|dummy|unlabell?ed", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(class[ _]?)?\d+", re.IGNORECASE)


class Classes(NamedTuple):
    names: tuple[str, ...] | None
    notes: tuple[str, ...] = ()


def classes_of(workload: Workload, pipeline: str, models: dict[str, Model]) -> Classes:
    kind, model = kind_of(pipeline), next(iter(models.values()))
    given, count = kind.classes(workload), kind.class_count(workload, model)
    if count is None:
        return Classes(given)
    if given:
        return _fitted(given, count, model)
    if not model.class_names or all(map(_PLACEHOLDER.fullmatch, model.class_names)):
        return Classes(None)
    try:
        return Classes(_fitted(model.class_names, count, model).names)
    except UsageError:
        note = f"its file holds {len(model.class_names)} names for {count} classes, so they are not used."
        return Classes(None, (f"{note} Give the right ones with --classes.",))


def _fitted(names: tuple[str, ...], count: int, model: Model) -> Classes:
    if len(names) == count:
        return Classes(names)
    if len(names) == count + 1 and (_BACKGROUND.fullmatch(names[0]) or is_heading(names[0])):
        what = "a heading" if is_heading(names[0]) else "a background class, which this model has no output for"
        return Classes(names[1:], (f"the first of the {len(names)} class names is left out as {what}.",))
    if len(names) == count - 1:
        cure = (
            f"If its first output is a background class, as in TensorFlow's ImageNet models, name `{BACKGROUND}` first."
        )
    elif len(names) == count + 1:
        cure = f"If `{names[0]}` is a heading, or a background class that this model lacks, remove it."
    else:
        cure = "Name each output in order, as `classes` or --classes. Names that hold commas need a file, one a line."
    raise UsageError(
        f"{model.graph.shown_as} has {count} outputs for classes, but there are {len(names)} names "
        f"({', '.join(names[:5])[:200]}{'...' * (len(names) > 5)}). {cure}"
    )
