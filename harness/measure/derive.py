"""Variants quantized from fp32: calibrated on the workload's own inputs, verified, and cached by content."""

import hashlib
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from harness.deploy.observer import Observer
from harness.errors import HarnessError, UsageError
from harness.files import cache_dir
from harness.measure.networks import load_model
from harness.measure.sources import Inputs
from harness.measure.variants import Variant, build_variant, find_inputs
from harness.workspace.workload import ModelFile

CALIBRATION_INPUTS = 100
_CALIBRATION_INVOKES = 300  # for a network that runs several times an input
_RECIPE_VERSION = 1  # raise it when the same inputs would give another file


def calibration_inputs(fp32: Variant) -> Inputs:
    workload = fp32.workload
    if workload.calibration:
        folder = workload.calibration
        workload = (
            replace(workload, inputs=folder) if fp32.inputs.kind == "arrays" else replace(workload, images=folder)
        )
    return find_inputs(workload, fp32.models, CALIBRATION_INPUTS)


def derive_variant(fp32: Variant, precision: str, observer: Observer) -> Variant:
    calibration = calibration_inputs(fp32) if precision == "int8" else None
    ingredients = (fp32.sha256, precision, calibration and calibration.sha256, version("litert-quantizer"))
    recipe = hashlib.sha256(repr((*ingredients, _RECIPE_VERSION)).encode()).hexdigest()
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
    if calibration and (calibration.kind == "generated" or fp32.assumes_scaling):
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
    from harness.measure import rehearsal
    from harness.tflite.quantize import quantize

    samples = {}
    if calibration:
        in_full = replace(fp32, job=fp32.job | {"decode": "full"}).with_inputs(calibration)
        samples = rehearsal.network_inputs(in_full, _CALIBRATION_INVOKES)
    for position, (role, model) in enumerate(fp32.models.items()):
        failure = f"Cannot quantize {model.graph.shown_as} to {precision}"
        if calibration and not samples[role]:
            raise UsageError(f"{failure}: no calibration input reached `{role}`. Use images with something to detect.")
        try:
            with rehearsal.native_output_hidden():
                content = quantize(model.file.path, precision, model.signature.subgraph, samples.get(role, []))
        except Exception as error:  # the quantizer raises every kind
            cure = "" if isinstance(error, HarnessError) else " Quantize it with its converter, and list that file."
            raise UsageError(f"{failure}: {str(error).rstrip('.')}.{cure}") from None
        (folder / f"{position}.tflite").write_bytes(content)
    product = _variant(fp32, precision, folder)
    for model in product.models.values():
        if model.precision != precision:
            raise UsageError(
                f"Cannot make {model.graph.shown_as}: it came back as {model.precision}, so it has too few weights "
                f"that the quantizer can convert. Leave {precision} out."
            )
    rehearsal.rehearse(product, count=1)
