"""What to evaluate: a workload's variants on its labelled inputs, or on all its inputs."""

from collections import Counter

from harness.datasets.inputs import Inputs
from harness.errors import UsageError
from harness.observer import Observer
from harness.pipelines import kind_of
from harness.plan.categories import categories_of
from harness.plan.prepare import prepare_variants
from harness.plan.variants import Variant, find_inputs, find_labelled_inputs
from harness.tflite.model import Model
from harness.workspace.references import Name, reference_of
from harness.workspace.workload import Workload


def prepare_for_predictions(workloads: list[Workload], observer: Observer, limit: int | None) -> list[Variant]:
    return [variant for each in workloads for variant in prepare_variants(each, observer, limit=limit, check=_check)]


def prepare_for_scores(
    workloads: list[Workload], observer: Observer, limit: int | None
) -> tuple[list[Variant], dict[str, Name]]:
    """The variants with their labels, and each workload's reference, which is among them and first in its row."""
    references, variants = {each.name: reference_of(each, workloads) for each in workloads}, []
    for workload in workloads:
        needed = [precision for name, precision in references.values() if name == workload.name]
        workload = workload.changed(selected=tuple(dict.fromkeys((*needed, *workload.selected))))
        find = _labelled_in_known_order if workload.labels else find_inputs
        variants += prepare_variants(workload, observer, limit=limit, find=find, check=_check)
    by_name = {(each.workload.name, each.precision): each for each in variants}
    for variant in variants:
        _check_comparable(variant, by_name[references[variant.workload.name]])
        for note in _notes(variant):
            observer.note(f"{variant.workload.name}: {note}")
    return variants, references


def _labelled_in_known_order(workload: Workload, models: dict[str, Model], limit: int | None) -> Inputs:
    inputs = find_labelled_inputs(workload, models, limit)
    if (labels := inputs.labels) and not labels.order_is_known:
        counts = Counter(labels.classes[item.label] for item in labels.items)
        held = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items())[:20])
        raise UsageError(
            f"{workload.labels} does not tell which of the model's outputs is which class. It holds {held}. "
            "Correct any misspelt label, or give their order: --classes, or `classes` in the workload's file."
        )
    return inputs


def _check(variant: Variant) -> None:
    variant.require_scaling("An answer")
    workload, labels, scored_on = variant.workload, variant.inputs.labels, kind_of(variant.pipeline).scored_on
    if (labels and "labels" not in scored_on) or (variant.inputs.boxes and "boxes" not in scored_on):
        raise UsageError(
            f"{workload.labels} does not fit the {variant.pipeline} pipeline of {workload.name}. "
            "Classifiers take class labels, and `detect` a COCO .json file or a data.yaml. "
            "Pose, segmentation and other models are scored by agreement: give --images instead."
        )
    if variant.inputs.boxes:
        categories_of(variant)
    if not (labels and (outputs := variant.class_count)):
        return
    classes = labels.classes
    are_indices = classes == tuple(map(str, range(len(classes))))
    if len(classes) > outputs or (len(classes) < outputs and not are_indices):
        raise UsageError(
            f"{variant} has {outputs} outputs, but there are {len(classes)} classes "
            f"({', '.join(classes[:10])[:200]}). Name each output in order, as `classes` or --classes; "
            "with negative,positive, neutral images are left out."
        )
    if variant.classes not in (None, classes) and not are_indices:
        raise UsageError(f"The files of {workload.name} name their classes differently. Give the names with --classes.")


def _check_comparable(variant: Variant, reference: Variant) -> None:
    if variant.workload.name == reference.workload.name:
        return
    counts = {variant.class_count, reference.class_count} - {None}
    if variant.inputs.sources != reference.inputs.sources or len(counts) > 1:
        what = "classes" if len(counts) > 1 else "inputs"
        raise UsageError(f"{variant} has other {what} than its reference, {reference}. Evaluate them apart.")


def _notes(variant: Variant) -> list[str]:
    notes = []
    if variant.pipeline == "classify" and not variant.job["class_outputs"]:
        notes.append(
            "nothing shows that its outputs are class scores, so agreement compares their "
            'values. To compare top classes, give --classes or labels, or set pipeline = "classify".'
        )
    if variant.inputs.boxes and (note := categories_of(variant).note):
        notes.append(note)
    if variant.calibration and variant.inputs.files:
        calibrated = {file.sha256 for file in variant.calibration.files}
        if shared := sum(file.sha256 in calibrated for file in variant.inputs.files):
            notes.append(
                f"{shared} of the {len(variant.inputs.files)} evaluated inputs were also used "
                "for int8 calibration, which may flatter its accuracy. Its agreement is on the "
                f"{len(variant.unfitted_positions)} that it was not fitted to. Name other ones as `calibration`."
            )
    return notes
