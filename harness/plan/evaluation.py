"""What to evaluate: a workload's variants on its labelled images, or on all its inputs."""

from collections import Counter

from harness.datasets.inputs import labelled_inputs
from harness.errors import UsageError
from harness.observer import Observer
from harness.pipelines import kind_of
from harness.plan.prepare import prepare_variants
from harness.plan.variants import Variant
from harness.workspace.workload import Workload


def prepare_for_answers(workload: Workload, observer: Observer, *, limit: int | None, scored: bool) -> list[Variant]:
    """Variants that are `scored` come with the labels, and with fp32 first, as the reference for agreement."""
    if scored and "fp32" in workload.precisions:
        workload = workload.changed(selected=tuple(dict.fromkeys(("fp32", *workload.selected))))
    classes = kind_of(workload.pipeline).classes(workload)
    inputs = labelled_inputs(workload, classes, limit) if scored and workload.labels else None
    if inputs and (labels := inputs.labels) and not labels.order_is_known:
        counts = Counter(labels.classes[item.label] for item in labels.items)
        held = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items())[:20])
        raise UsageError(
            f"{workload.labels} does not tell which of the model's outputs is which class. It holds {held}. "
            "Correct any misspelt label, or give their order: --classes, or `classes` in the workload's file."
        )
    variants = prepare_variants(workload, observer, limit=limit, inputs=inputs, check=_check)
    for variant in variants if scored else ():
        if variant.pipeline == "classify" and not variant.job["class_outputs"]:
            observer.note(
                f"{workload.name}: nothing shows that its outputs are class scores, so agreement compares their "
                'values. To compare top classes, give --classes or labels, or set pipeline = "classify".'
            )
        if variant.calibration and variant.inputs.files:
            calibrated = {file.sha256 for file in variant.calibration.files}
            if shared := sum(file.sha256 in calibrated for file in variant.inputs.files):
                observer.note(
                    f"{workload.name}: {shared} of the {len(variant.inputs.files)} evaluated inputs were also used "
                    "for int8 calibration, which may flatter it. Name other ones as `calibration`."
                )
    return variants


def _check(variant: Variant) -> None:
    variant.require_scaling("An answer")
    workload, boxes, scored_on = variant.workload, variant.inputs.boxes, kind_of(variant.pipeline).scored_on
    if (variant.inputs.labels and "labels" not in scored_on) or (boxes and "boxes" not in scored_on):
        raise UsageError(
            f"{workload.labels} does not fit the {variant.pipeline} pipeline of {workload.name}. "
            "Classifiers take class labels, and detectors a COCO .json file."
        )
    settings = workload.detect
    if boxes and settings.category_ids is None and settings.first_category_id is None:
        ids = boxes.category_ids
        if len(ids) > 1 and (ids[0] not in (0, 1) or ids[-1] - ids[0] >= len(ids)):
            raise UsageError(
                f"The category ids in {workload.labels} have gaps, so the classes are in doubt. Under [detect], "
                "give `category_ids` (one for each class) or `first_category_id` (1 for TensorFlow's COCO models)."
            )
