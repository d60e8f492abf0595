"""The variant that the others' answers are compared with."""

from pathlib import Path

from harness.errors import UsageError
from harness.workspace.reading import suggest
from harness.workspace.workload import DERIVABLE, Workload, normal_precision

Name = tuple[str, str]  # workload, precision

_MOST_FAITHFUL_FIRST = ("fp16", "int8-weights", "int16x8", "int8-dynamic")


def precision_named(workload: Workload, name: str | None) -> str | None:
    """The workload's precision that `name` stands for: itself, or its file."""
    precision = normal_precision(name or "")
    if precision in workload.precisions or (precision in DERIVABLE and "fp32" in workload.precisions):
        return precision
    for precision, files in workload.precisions.items() if name else ():
        if any(
            name in (file.path.name, file.path.stem) or Path(name or "").absolute() == file.path.absolute()
            for file in files.values()
        ):
            return precision
    return None


def reference_of(workload: Workload, workloads: list[Workload]) -> Name:
    """Its `reference`, in itself or else in one of the others. By default fp32, or the nearest to that."""
    if not (name := workload.reference):
        return workload.name, _default(workload)
    if own := precision_named(workload, name):
        return workload.name, own
    found = [(each.name, _default(each)) for each in workloads if each.name == name]
    found = found or [(each.name, precision) for each in workloads if (precision := precision_named(each, name))]
    if len(found) != 1:
        choices = dict.fromkeys([*workload.selected, *(each.name for each in workloads)])
        cure = "Several others have it: name one's file." if found else suggest(name, choices)
        cure = "Name it among the files to evaluate too." if not found and name.endswith(".tflite") else cure
        raise UsageError(f"The reference `{name}` is no precision or file of {workload.name}. {cure}")
    return found[0]


def _default(workload: Workload) -> str:
    faithful = [each for each in _MOST_FAITHFUL_FIRST if each in workload.selected]
    return "fp32" if "fp32" in workload.precisions else (*faithful, *workload.selected)[0]
