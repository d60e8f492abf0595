"""Detection metrics, by COCO's rules for one IoU."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.agent.pipelines.boxes import iou

_RECALL_STEPS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100  # of a category in an image


class Detection(NamedTuple):
    box: Sequence[float]
    score: float
    category: int


class Truth(NamedTuple):
    boxes: Sequence[Sequence[float]]
    categories: Sequence[int]
    crowds: Sequence[bool]


class DetectionScore(NamedTuple):
    mean_average_precision: float | None
    hits: int
    false_alarms: int
    true_boxes: int


def score_detections(images: Iterable[tuple[Sequence[Detection], Truth]], min_iou: float) -> DetectionScore:
    outcomes: dict[int, list[tuple[float, bool]]] = defaultdict(list)
    true_boxes: dict[int, int] = defaultdict(int)
    for detections, truth in images:
        for category in {*truth.categories, *(each.category for each in detections)}:
            rows = [row for row, each in enumerate(truth.categories) if each == category]
            crowds = np.array([truth.crowds[row] for row in rows], bool)
            own = sorted((each for each in detections if each.category == category), key=lambda each: -each.score)
            true_boxes[category] += int((~crowds).sum())
            outcomes[category] += _match(own[:_MAX_DETECTIONS], [truth.boxes[row] for row in rows], crowds, min_iou)
    precisions = [_average_precision(outcomes[category], count) for category, count in true_boxes.items() if count]
    flags = [hit for each in outcomes.values() for _, hit in each]
    mean = float(np.mean(precisions)) if precisions else None
    return DetectionScore(mean, sum(flags), len(flags) - sum(flags), sum(true_boxes.values()))


def _match(
    detections: list[Detection], boxes: list[Sequence[float]], crowds: Any, min_iou: float
) -> list[tuple[float, bool]]:
    """(score, whether it is a hit), best first. A detection that lies on a crowd counts neither way."""
    if not detections or not boxes:
        return [(each.score, False) for each in detections]
    overlaps = iou(np.array([each.box for each in detections], float), np.array(boxes, float), crowds)
    taken, outcomes = crowds.copy(), []
    for detection, overlap in zip(detections, overlaps, strict=True):
        free = np.where(taken, -1, overlap)
        best = len(free) - 1 - int(free[::-1].argmax())
        if free[best] >= min_iou:
            taken[best] = True
            outcomes.append((detection.score, True))
        elif not (overlap[crowds] >= min_iou).any():
            outcomes.append((detection.score, False))
    return outcomes


def _average_precision(outcomes: list[tuple[float, bool]], true_boxes: int) -> float:
    hits = np.cumsum([hit for _, hit in sorted(outcomes, key=lambda outcome: -outcome[0])])
    precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(hits / true_boxes, _RECALL_STEPS)].mean())
