"""The paper's Table 1 for a detector: its boxes, and its mAP with a standard error."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from harness.analysis.detection_scores import Detection, Truth, score_detections
from harness.training.samples import Sample

BOOTSTRAP_RESAMPLES = 100

Scored = tuple[list[Detection], Truth]


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None where the images hold no true box
    standard_error: float | None


@dataclass(frozen=True)
class DetectorScore:
    images: int
    true_boxes: int
    found_boxes: int
    map_50: Estimate
    map_75: Estimate


def score_detector(samples: Sequence[Sample], found: Sequence[list[dict[str, Any]]]) -> DetectorScore:
    """`found` holds each sample's boxes as the pipeline gives them."""
    images = [
        (
            [Detection(each["box"], each["score"], 0) for each in boxes],
            Truth(sample.boxes, [0] * len(sample.boxes), [False] * len(sample.boxes)),
        )
        for sample, boxes in zip(samples, found, strict=True)
    ]
    true_boxes = sum(len(sample.boxes) for sample in samples)
    return DetectorScore(len(samples), true_boxes, sum(map(len, found)), _map(images, 0.5), _map(images, 0.75))


def _map(images: list[Scored], min_iou: float) -> Estimate:
    random = Random(0)
    resamples = (random.choices(images, k=len(images)) for _ in range(BOOTSTRAP_RESAMPLES))
    scores = (score_detections(resample, min_iou).mean_average_precision for resample in resamples)
    known = [score for score in scores if score is not None]
    error = statistics.stdev(known) if len(known) > 1 and len(images) > 1 else None
    return Estimate(score_detections(images, min_iou).mean_average_precision, error)
