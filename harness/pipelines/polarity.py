"""The paper's polarity detector: its three networks, its other ways to score, and pictures as in its Figure 2."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from harness.agent.pipelines.fusion import CLUSTER_COUNT
from harness.datasets.inputs import Inputs
from harness.datasets.labels import POLARITY_CLASSES, Labels
from harness.errors import UsageError
from harness.pipelines import regression_fusion
from harness.pipelines.base import Answer, Outline, Row, Tensor
from harness.pipelines.detect import detection_settings
from harness.tflite.model import Model
from harness.workspace.workload import Workload

_IMAGE_COLUMNS = ("cluster_accuracy", "image_accuracy", "fused_accuracy")
_COLOURS = ((210, 30, 30), (0, 150, 60))  # negative, positive


class Polarity(Tensor):
    roles = ("detector", "image", "patch")
    needs_images = True
    method = "fused"

    def prepare(self, workload: Workload, models: dict[str, Model], inputs: Inputs) -> dict[str, Any]:
        super().prepare(workload, models, inputs)
        for model in (models["image"], models["patch"]):
            if model.class_count != 2:
                shape = model.spec["outputs"][0]["shape"]
                raise UsageError(f"{model.graph.shown_as} must give [negative, positive], but gives {shape}.")
        models["detector"].require_scaling("The detector")  # the boxes decide how many patches are timed
        return detection_settings(workload, models["detector"])

    def classes(self, workload: Workload) -> tuple[str, ...]:
        if workload.classes and len(workload.classes) != 2:
            raise UsageError(f"{workload.shown_as}: polarity has two `classes`, negative first. Remove the rest.")
        return workload.classes or POLARITY_CLASSES

    def class_count(self, workload: Workload, model: Model) -> int:
        return len(POLARITY_CLASSES)

    def other_methods(self, answers: Iterable[Answer], labels: Labels | None) -> dict[str, list[Answer]]:
        methods = {"image": [{"class": int(answer["image_polarity"] > 0)} for answer in answers]}
        groups = [item.group or item.name for item in labels.items] if labels else []
        if labels and len(set(groups)) >= regression_fusion.MIN_GROUPS:
            features = np.array([[*answer["cluster_sums"], answer["image_polarity"]] for answer in answers])
            fitted = regression_fusion.predict_out_of_fold(features, np.array([i.label for i in labels.items]), groups)
            methods["regression"] = [{"class": int(each)} for each in fitted]
        return methods

    def other_tables(self, answers: Iterable[Answer], labels: Labels) -> dict[str, list[Row]]:
        return {"clusters.csv": _cluster_rows(labels, answers)}

    def outlines(self, answer: Answer, classes: tuple[str, ...]) -> list[Outline]:
        patches = [
            Outline(box["box"], f"{box['polarity']:+.2f}", _COLOURS[box["polarity"] > 0])
            if "polarity" in box
            else Outline(box["box"], "not used")
            for box in reversed(answer["boxes"])
        ]
        word = POLARITY_CLASSES[answer["class"]]
        text = f"{word} {answer['polarity']:+.2f} (image alone {answer['image_polarity']:+.2f})"
        return [*patches, Outline([0, 0, 1, 1], text, _COLOURS[answer["class"]], is_frame=True)]


def _cluster_rows(labels: Labels, answers: Iterable[Answer]) -> list[Row]:
    """A patch takes its image's label. The image columns cover the images with a patch of that size."""
    patches: list[list[bool]] = [[] for _ in range(CLUSTER_COUNT)]
    images: list[list[tuple[bool, ...]]] = [[] for _ in range(CLUSTER_COUNT)]
    for item, answer in zip(labels.items, answers, strict=True):
        boxes = [box for box in answer["boxes"] if box["cluster"] is not None]
        for box in boxes:
            patches[box["cluster"]].append((box["polarity"] > 0) == item.label)
        for cluster in {box["cluster"] for box in boxes}:
            polarities = (answer["cluster_sums"][cluster], answer["image_polarity"], answer["polarity"])
            images[cluster].append(tuple((each > 0) == item.label for each in polarities))
    rows = []
    for cluster in range(CLUSTER_COUNT):
        row: Row = {"area": f"{cluster / 5:.1f} to {(cluster + 1) / 5:.1f}"}
        row |= {"patches": len(patches[cluster]), "patch_accuracy": None, "images": len(images[cluster])}
        row |= dict.fromkeys(_IMAGE_COLUMNS)
        if patches[cluster]:
            row["patch_accuracy"] = float(np.mean(patches[cluster]))
            row |= zip(_IMAGE_COLUMNS, np.mean(images[cluster], axis=0).tolist(), strict=True)
        rows.append(row)
    return rows
