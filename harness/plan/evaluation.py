"""What to evaluate: a workload's variants on its labelled images, or on all its inputs."""

from collections import Counter
from dataclasses import dataclass, replace

from harness.datasets.coco import Coco
from harness.datasets.ground_truth import read_truth
from harness.datasets.inputs import Inputs, labelled_inputs
from harness.datasets.labels import Labels
from harness.errors import UsageError
from harness.observer import Observer
from harness.plan.networks import Model
from harness.plan.prepare import prepare_variants
from harness.plan.variants import Variant, class_count, find_inputs, require_scaling
from harness.workspace.selection import precisions_of
from harness.workspace.workload import Workload


@dataclass(frozen=True)
class Task:
    workload: Workload
    variants: dict[str, Variant]
    labels: Labels | None = None
    boxes: Coco | None = None

    def category_of(self, class_index: int) -> int:
        """The id in the box file of a detector's class. With one category there, every box is of it."""
        assert self.boxes
        settings, known = self.workload.detect, self.boxes.category_ids
        if settings.category_ids is not None:
            return settings.category_ids[class_index] if 0 <= class_index < len(settings.category_ids) else -1
        if settings.first_category_id is not None:
            return settings.first_category_id + class_index
        return known[0] + (class_index if len(known) > 1 else 0)


def prepare_task(workload: Workload, observer: Observer, *, limit: int | None, scored: bool) -> Task:
    """A task that is `scored` reads the labels, and includes fp32 as the reference for agreement."""
    if scored and "fp32" in workload.variants:
        workload = replace(workload, selected=tuple(dict.fromkeys(("fp32", *precisions_of(workload)))))
    labels, boxes = read_truth(workload, limit) if scored else (None, None)
    if labels and not labels.order_is_known:
        counts = Counter(labels.classes[item.label] for item in labels.items)
        held = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items())[:20])
        raise UsageError(
            f"{workload.labels} does not tell which of the model's outputs is which class. It holds {held}. "
            "Correct any misspelt label, or give their order: --classes, or `classes` in the workload's file."
        )

    def inputs_for(models: dict[str, Model]) -> Inputs:
        return labelled_inputs(labels, boxes) if labels or boxes else find_inputs(workload, models, limit)

    def check(variant: Variant) -> None:
        require_scaling(variant, "An answer")
        _check_truth(variant, labels, boxes)

    variants = prepare_variants(workload, observer, limit=limit, inputs_for=inputs_for, check=check)
    for variant in variants:
        if scored and variant.job["pipeline"] == "classify" and not variant.job["class_outputs"]:
            observer.note(
                f"{workload.name}: nothing shows that its outputs are class scores, so agreement compares their "
                'values. To compare top classes, give --classes or labels, or set pipeline = "classify".'
            )
        if scored and variant.calibration and variant.inputs.files:
            calibrated = {file.sha256 for file in variant.calibration.files}
            if shared := sum(file.sha256 in calibrated for file in variant.inputs.files):
                observer.note(
                    f"{workload.name}: {shared} of the {len(variant.inputs.files)} evaluated inputs were also used "
                    "for int8 calibration, which may flatter it. Name other ones as `calibration`."
                )
    return Task(workload, {variant.precision: variant for variant in variants}, labels, boxes)


def _check_truth(variant: Variant, labels: Labels | None, boxes: Coco | None) -> None:
    workload, pipeline = variant.workload, variant.job["pipeline"]
    if (labels and pipeline in ("tensor", "detect")) or (boxes and pipeline in ("tensor", "classify", "polarity")):
        raise UsageError(
            f"{workload.labels} does not fit the {pipeline} pipeline of {workload.name}. "
            "Classifiers take class labels, and detectors a COCO .json file."
        )
    if labels and pipeline == "classify":
        outputs = class_count(next(iter(variant.models.values())))
        are_indices = labels.classes == tuple(map(str, range(len(labels.classes))))
        if outputs and (len(labels.classes) > outputs or (len(labels.classes) < outputs and not are_indices)):
            raise UsageError(
                f"{workload.name} has {outputs} outputs, but there are {len(labels.classes)} classes "
                f"({', '.join(labels.classes[:10])}). Name each output in order, as `classes` or --classes; "
                "with negative,positive, neutral images are left out."
            )
    settings = workload.detect
    if boxes and settings.category_ids is None and settings.first_category_id is None:
        ids = boxes.category_ids
        if len(ids) > 1 and (ids[0] not in (0, 1) or ids[-1] - ids[0] >= len(ids)):
            raise UsageError(
                f"The category ids in {workload.labels} have gaps, so the classes are in doubt. Under [detect], "
                "give `category_ids` (one for each class) or `first_category_id` (1 for TensorFlow's COCO models)."
            )
