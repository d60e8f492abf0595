"""Variants quantized from fp32: calibrated on the workload's own inputs, verified, and cached by content."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from harness.datasets.input_files import ARRAY_SUFFIXES, IMAGE_SUFFIXES, check_images, find_files, kind_of_files
from harness.datasets.inputs import Inputs, check_arrays, folder_inputs
from harness.errors import HarnessError, UsageError
from harness.files import cache_dir
from harness.observer import Observer
from harness.plan.networks import load_model
from harness.plan.variants import Variant, build_variant, find_inputs
from harness.tflite.metadata import appended_files, with_appended
from harness.tflite.native_output import native_output_hidden
from harness.workspace.workload import ModelFile

CALIBRATION_INPUTS = 100
_CALIBRATION_INVOKES = 300  # for a network that runs several times an input
_RECIPE_VERSION = 1  # raise it when the same inputs would give another file


def calibration_inputs(fp32: Variant) -> Inputs:
    workload = fp32.workload
    if not workload.calibration:
        return find_inputs(workload, fp32.models, CALIBRATION_INPUTS)
    named_by = f"`calibration` in {workload.shown_as}"
    inputs = folder_inputs(
        workload.calibration, _calibration_suffixes(fp32, workload.calibration, named_by), CALIBRATION_INPUTS, named_by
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
    ingredients = (fp32.sha256, precision, calibration and calibration.sha256, version("litert-quantizer"))
    appended = [name for model in fp32.models.values() for name in appended_files(model.graph)]
    recipe = hashlib.sha256(repr((*ingredients, *appended, _RECIPE_VERSION)).encode()).hexdigest()
    folder = cache_dir("quantized") / recipe
    if not all((folder / f"{position}.tflite").exists() for position in range(len(fp32.models))):
        observer.status(fp32.workload.name, f"quantizing to {precision}")
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _quantize_and_verify(fp32, precision, calibration, Path(scratch))
            folder.mkdir(exist_ok=True)
            for path in Path(scratch).iterdir():
                path.replace(folder / path.name)
    variant = _variant(fp32, precision, folder)
    notes = variant.notes
    if calibration and (calibration.kind == "generated" or fp32.with_inputs(calibration).assumes_scaling):
        basis = "generated inputs" if calibration.kind == "generated" else "an assumed scaling"
        notes += (f"int8 is calibrated on {basis}, which is good for latency only.",)
    return replace(variant, recipe_sha256=recipe, calibration=calibration, notes=notes)


def _variant(fp32: Variant, precision: str, folder: Path) -> Variant:
    models = {}
    for position, (role, original) in enumerate(fp32.models.items()):
        file = ModelFile(folder / f"{position}.tflite", f"the {precision} of {original.graph.shown_as}")
        models[role] = load_model(fp32.workload, role, file, original)
    return build_variant(fp32.workload, precision, models, fp32.inputs)


def _quantize_and_verify(fp32: Variant, precision: str, calibration: Inputs | None, folder: Path) -> None:
    from harness.plan import local_run
    from harness.tflite.quantize import quantize

    samples = {}
    if calibration:
        in_full = replace(fp32, workload=fp32.workload.changed(decode="full")).with_inputs(calibration)
        samples = local_run.network_inputs(in_full, _CALIBRATION_INVOKES)
    for position, (role, model) in enumerate(fp32.models.items()):
        failure = f"Cannot quantize {model.graph.shown_as} to {precision}"
        if calibration and not samples[role]:
            raise UsageError(f"{failure}: no calibration input reached `{role}`. Use images with something to detect.")
        try:
            with native_output_hidden():
                content = quantize(model.file.path, precision, model.signature.subgraph, samples.get(role, []))
        except Exception as error:  # the quantizer raises every kind
            cure = "" if isinstance(error, HarnessError) else " Quantize it with its converter, and list that file."
            raise UsageError(f"{failure}: {str(error).rstrip('.')}.{cure}") from None
        (folder / f"{position}.tflite").write_bytes(with_appended(content, appended_files(model.graph)))
    product = _variant(fp32, precision, folder)
    for model in product.models.values():
        if model.precision != precision:
            raise UsageError(
                f"Cannot make {model.graph.shown_as}: it came back as {model.precision}, so it has too few weights "
                f"that the quantizer can convert. Leave {precision} out."
            )
    local_run.run_locally(product, count=1)
