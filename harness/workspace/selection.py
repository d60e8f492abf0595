"""What a command was asked to work on, and the workloads that come of it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from harness.agent.job import SINGLE_ROLE
from harness.datasets.input_files import printable
from harness.errors import UsageError
from harness.workspace.folder import Workspace
from harness.workspace.quantities import parse_shape
from harness.workspace.reading import Count, convert, suggest
from harness.workspace.workload import DERIVABLE, InputSettings, ModelFile, Workload, normal_precision

_PRECISION_SUFFIX = r"[-_.](fp|float|f|u?int|quant|ptq|dynamic|weights)[-_\dx]*(dynamic|weights|ized)?$"


class Selection(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    files: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    precisions: tuple[str, ...] = ()
    images: str | None = None
    inputs: str | None = None
    labels: str | None = None
    classes: tuple[str, ...] | None = None
    max_inputs: Count | None = None
    decode: Literal["full", "scaled"] | None = None
    shapes: tuple[str, ...] = ()
    signature: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


def select_workloads(workspace: Workspace, selection: Selection) -> list[Workload]:
    if selection.files and selection.models:
        raise UsageError("Name either .tflite files or --model, not both.")
    if selection.images and selection.inputs:
        raise UsageError("Give either --images or --inputs, not both.")
    for path in map(Path, selection.files):
        if path.suffix.lower() != ".tflite" and path.stem in workspace.workload_files():
            raise UsageError(f"{path} is a workload, not a model file. Write --model {path.stem}.")
    for name in selection.models:
        if name.lower().endswith(".tflite"):
            raise UsageError(f"--model takes a workload's name. Give the file without it: {name}")
    found = bare_workloads(selection.files) if selection.files else workspace.workloads(selection.models)
    workloads = [with_options(workload, selection) for workload in found]
    offered = {precision for workload in workloads for precision in precisions_of(workload)}
    for precision in map(normal_precision, selection.precisions):
        if precision not in offered:
            held = [precision for workload in found for precision in precisions_of(workload)]
            cure = "Only an fp32 model can be quantized. " if precision in DERIVABLE else ""
            choices = dict.fromkeys([*held, *(DERIVABLE if "fp32" in held else ())])
            raise UsageError(f"--precisions: no workload has `{precision}`. {cure}{suggest(precision, choices)}")
    return [workload for workload in workloads if precisions_of(workload)]


def precisions_of(workload: Workload) -> tuple[str, ...]:
    return workload.selected if workload.selected is not None else (*workload.variants, *workload.quantize)


def with_options(workload: Workload, selection: Selection) -> Workload:
    """The command line wins over the workload's file."""
    keys = ("max_inputs", "decode", "signature", "classes")
    changed = {key: value for key in keys if (value := getattr(selection, key)) is not None}
    workload = replace(workload, settings=msgspec.structs.replace(workload.settings, **changed))
    if selection.images:
        # The workload's labels belong to its own images, and so does its int8 calibration.
        same = workload.images is not None and workload.images.resolve() == Path(selection.images).resolve()
        calibration = workload.calibration or workload.images
        labels = workload.labels if same or workload.images is None else None
        workload = replace(workload, images=Path(selection.images), labels=labels, calibration=calibration)
    if selection.inputs:
        workload = replace(workload, inputs=Path(selection.inputs), images=None)
    if selection.labels:
        workload = replace(workload, labels=Path(selection.labels))
    if selection.precisions:
        available = (*workload.variants, *(DERIVABLE if "fp32" in workload.variants else ()))
        wanted = dict.fromkeys(map(normal_precision, selection.precisions))
        workload = replace(workload, selected=tuple(each for each in wanted if each in available))
    scaling = convert({"mean": selection.mean, "std": selection.std}, InputSettings, "--mean and --std")
    general = workload.input.overridden_by(scaling)
    named = {name: each.overridden_by(scaling) for name, each in workload.named_inputs.items()}
    for name, shape in map(parse_shape, selection.shapes):
        if name:
            named[name] = named.get(name, InputSettings()).overridden_by(InputSettings(shape=shape))
        else:
            general = general.overridden_by(InputSettings(shape=shape))
    return replace(workload, input=general, named_inputs=named)


def bare_workloads(files: tuple[str, ...]) -> list[Workload]:
    """Files whose names differ only by a precision, and that hold different ones, share a row."""
    from harness.tflite.contents import precision
    from harness.tflite.graph import Graph

    families: dict[tuple[Path, str], list[tuple[Path, str]]] = {}
    for path in map(Path, dict.fromkeys(files)):
        family = re.sub(_PRECISION_SUFFIX, "", path.stem, flags=re.IGNORECASE)
        families.setdefault((path.parent, family), []).append((path, precision(Graph(path)) or "unknown"))
    rows: list[tuple[str, dict[str, Path]]] = []
    for (_, family), members in families.items():
        if len({held for _, held in members}) == len(members) > 1:
            rows.append((family, {held: path for path, held in members}))
        else:
            rows += [(path.stem, {held: path}) for path, held in members]
    names = [name for name, _ in rows]
    workloads = []
    for name, paths in rows:
        first = next(iter(paths.values()))
        variants = {held: {SINGLE_ROLE: ModelFile(path, str(path))} for held, path in paths.items()}
        unique_name = name if names.count(name) == 1 else str(first.with_suffix(""))
        workloads.append(Workload(printable(unique_name), str(first), variants))
    return workloads
