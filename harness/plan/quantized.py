"""Variants quantized from fp32: calibrated on the workload's own inputs, verified, and cached by content."""

import contextlib
import hashlib
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harness.datasets.input_files import ARRAY_SUFFIXES, IMAGE_SUFFIXES, check_images, find_files, kind_of_files
from harness.datasets.inputs import Inputs, check_arrays, folder_inputs
from harness.errors import HarnessError, UsageError
from harness.files import cache_dir
from harness.observer import Observer
from harness.plan.networks import load_model
from harness.plan.variants import Variant, build_variant, find_inputs
from harness.tflite.contents import why_not_fitted
from harness.tflite.metadata import appended_files, with_appended
from harness.tflite.model import Model
from harness.tflite.native_output import native_output_hidden
from harness.workspace.workload import ModelFile

CALIBRATION_INPUTS = 100
_UNFITTED_INPUTS = 25
_CALIBRATION_INVOKES = 300  # for a network that runs several times an input
# Raise these when the same inputs would give another file.
_RECIPE_VERSION, _FITTED_RECIPE_VERSION = 1, 2

Samples = tuple[list[list[Any]], list[list[Any]]]  # a network's inputs: those to fit to, and the others


def calibration_inputs(fp32: Variant, limit: int = CALIBRATION_INPUTS) -> Inputs:
    workload = fp32.workload
    if not workload.calibration:
        return find_inputs(workload, fp32.models, limit)
    named_by = f"`calibration` in {workload.shown_as}"
    inputs = folder_inputs(
        workload.calibration, _calibration_suffixes(fp32, workload.calibration, named_by), limit, named_by
    )
    if inputs.kind == "image":
        check_images(inputs.files, whole=True)
    elif not workload.code:
        (model,) = fp32.models.values()
        check_arrays(inputs, model.spec["inputs"], model.graph.shown_as)
    return inputs


def _calibration_suffixes(fp32: Variant, folder: Path, named_by: str) -> Sequence[str]:
    if fp32.inputs.kind == "file":
        return fp32.workload.suffixes or sorted({file.path.suffix.lower() for file in fp32.inputs.files})
    by_kind = {"image": IMAGE_SUFFIXES, "arrays": ARRAY_SUFFIXES}
    found = find_files(folder, IMAGE_SUFFIXES + ARRAY_SUFFIXES, named_by).paths.values()
    kinds = {kind_of_files([path.suffix]) for path in found}
    takes_image = next(iter(fp32.models.values())).takes_image
    if fp32.workload.code or len(fp32.models) > 1:  # only the pipeline knows how to feed its networks
        usable = list(by_kind) if fp32.inputs.kind == "generated" else [fp32.inputs.kind]
    else:
        usable = sorted(["arrays", *["image"] * takes_image], key=lambda kind: kind != fp32.inputs.kind)
    if not (kind := next((each for each in usable if each in kinds), None)):
        wanted = "images" if usable == ["image"] else ".npy or .npz files"
        raise UsageError(f"{folder} ({named_by}) holds no {wanted}, which this workload needs. Add some.")
    return by_kind[kind]


def derive_variant(fp32: Variant, precision: str, observer: Observer) -> Variant:
    calibration = calibration_inputs(fp32) if precision == "int8" else None
    stand_in = calibration and _stand_in_for_real_inputs(fp32.with_inputs(calibration))
    is_fitted = bool(calibration and not stand_in)
    fitted = to_fit(calibration) if calibration and is_fitted else frozenset()
    ingredients = (fp32.sha256, precision, calibration and calibration.sha256, version("litert-quantizer"))
    appended = [name for model in fp32.models.values() for name in appended_files(model.graph)]
    recipe_version = _FITTED_RECIPE_VERSION if is_fitted else _RECIPE_VERSION
    recipe = hashlib.sha256(repr((*ingredients, *appended, recipe_version)).encode()).hexdigest()
    folder = cache_dir("quantized") / recipe
    if not all((folder / f"{position}.tflite").exists() for position in range(len(fp32.models))):
        observer.status(fp32.workload.name, f"quantizing to {precision}")
        samples = calibration_samples(fp32, calibration, fitted) if calibration else {}
        contents = [
            _content(model, precision, samples.get(role, ([], [])), is_fitted, observer)
            for role, model in fp32.models.items()
        ]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _verify(variant_of(fp32, precision, contents, Path(scratch)))
            folder.mkdir(exist_ok=True)
            for path in Path(scratch).iterdir():
                path.replace(folder / path.name)
    variant = _variant(fp32, precision, folder)
    notes = [f"int8 is calibrated on {stand_in}, which is good for latency only."] * bool(stand_in)
    for model in fp32.models.values() if is_fitted else ():
        if why := why_not_fitted(model.graph):
            notes.append(f"the int8 of {model.graph.shown_as} is plainly rounded, not fitted to the inputs: {why}.")
    return replace(
        variant, recipe_sha256=recipe, calibration=calibration, fitted_sha256s=fitted, notes=(*variant.notes, *notes)
    )


def _stand_in_for_real_inputs(calibrating: Variant) -> str | None:
    if calibrating.inputs.kind == "generated":
        return "generated inputs"
    return "an assumed scaling" if calibrating.assumes_scaling else None


def to_fit(calibration: Inputs) -> frozenset[str]:
    """Some are always left to judge by, since the inputs that are scored are by default those of calibration."""
    contents = sorted({file.sha256 for file in calibration.files})
    return frozenset(contents[: max(len(contents) // 2, len(contents) - _UNFITTED_INPUTS)])


def calibration_samples(fp32: Variant, calibration: Inputs, fitted: frozenset[str]) -> dict[str, Samples]:
    from harness.plan.local_run import network_inputs

    in_full = replace(fp32, workload=fp32.workload.changed(decode="full"))
    others, count = calibration.positions_outside(fitted), len(calibration.names)
    parts: list[dict[str, list[list[Any]]]] = [
        network_inputs(in_full.with_inputs(calibration.only(picks)), _CALIBRATION_INVOKES * len(picks) // count)
        if picks
        else {role: [] for role in fp32.models}
        for picks in ([at for at in range(count) if at not in others], others)
    ]
    for role, model in fp32.models.items():
        if not any(part[role] for part in parts):
            raise UsageError(
                f"Cannot quantize {model.graph.shown_as} to int8: no calibration input reached `{role}`. "
                "Use images with something to detect."
            )
    return {role: (parts[0][role], parts[1][role]) for role in fp32.models}


@contextlib.contextmanager
def quantizing(model: Model, precision: str) -> Iterator[None]:
    try:
        with native_output_hidden(), warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # the quantizer raises every kind
        cure = "" if isinstance(error, HarnessError) else " Quantize it with its converter, and list that file."
        failure = f"Cannot quantize {model.graph.shown_as} to {precision}"
        raise UsageError(f"{failure}: {str(error).rstrip('.')}.{cure}") from None


def variant_of(fp32: Variant, precision: str, contents: list[bytes], folder: Path) -> Variant:
    folder.mkdir(parents=True, exist_ok=True)
    for position, (model, content) in enumerate(zip(fp32.models.values(), contents, strict=True)):
        (folder / f"{position}.tflite").write_bytes(with_appended(content, appended_files(model.graph)))
    return _variant(fp32, precision, folder)


def _variant(fp32: Variant, precision: str, folder: Path) -> Variant:
    models = {}
    for position, (role, original) in enumerate(fp32.models.items()):
        file = ModelFile(folder / f"{position}.tflite", f"the {precision} of {original.graph.shown_as}")
        models[role] = load_model(fp32.workload, role, file, original)
    return build_variant(fp32.workload, precision, models, fp32.inputs)


def _content(model: Model, precision: str, samples: Samples, is_fitted: bool, observer: Observer) -> bytes:
    from harness.tflite.int8.maker import Int8Maker
    from harness.tflite.quantize import quantize

    if is_fitted and not why_not_fitted(model.graph):
        try:
            with quantizing(model, precision):
                return Int8Maker(model.file.path.read_bytes(), *samples).make().content()
        except UsageError:  # an operator that does not run alone. The quantizer may still take the whole graph
            observer.note(
                f"the int8 of {model.graph.shown_as} is plainly rounded, since its layers could not be fitted."
            )
    with quantizing(model, precision):
        return quantize(model.file.path, precision, model.signature.subgraph, samples[0] + samples[1])


def _verify(product: Variant) -> None:
    from harness.plan.local_run import run_locally

    for model in product.models.values():
        if model.precision != product.precision:
            raise UsageError(
                f"Cannot make {model.graph.shown_as}: it came back as {model.precision}, so it has too few weights "
                f"that the quantizer can convert. Leave {product.precision} out."
            )
    run_locally(product, count=1)
