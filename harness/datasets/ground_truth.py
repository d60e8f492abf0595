"""What a workload's `labels` names: classes or boxes, for at most `limit` images."""

from dataclasses import replace

from harness.datasets.coco import Coco, read_coco
from harness.datasets.input_files import spread
from harness.datasets.labels import POLARITY_CLASSES, Labels, read_labels
from harness.errors import UsageError
from harness.workspace.workload import Workload


def read_truth(workload: Workload, limit: int | None) -> tuple[Labels | None, Coco | None]:
    if workload.labels is None:
        return None, None
    if workload.labels.suffix.lower() == ".json":
        boxes = read_coco(workload.labels, workload.images)
        return None, replace(boxes, images=tuple(spread(boxes.images, limit or len(boxes.images))))
    classes = workload.settings.classes
    if workload.pipeline == "polarity":
        if classes and len(classes) != 2:
            raise UsageError(f"{workload.shown_as}: polarity has two `classes`, negative first. Remove the rest.")
        classes = classes or POLARITY_CLASSES
    labels = read_labels(workload.labels, workload.images, classes, workload.settings.raters)
    return replace(labels, items=tuple(spread(labels.items, limit or len(labels.items)))), None
