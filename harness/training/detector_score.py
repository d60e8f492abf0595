"""The paper's Table 1 for a detector: its boxes, and its mAP with a standard error."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from harness.analysis.detection_scores import Matches, Truth, mean_over_categories
from harness.training.samples import Sample

BOOTSTRAP_RESAMPLES = 100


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
            [[*each["box"], each["score"], 0] for each in boxes],
            Truth(sample.boxes, [0] * len(sample.boxes), [False] * len(sample.boxes)),
        )
        for sample, boxes in zip(samples, found, strict=True)
    ]
    true_boxes = sum(len(sample.boxes) for sample in samples)
    return DetectorScore(len(samples), true_boxes, sum(map(len, found)), *_maps(Matches(images, (0.5, 0.75))))


def _maps(matches: Matches) -> list[Estimate]:
    random, count = Random(0), matches.image_count
    draws = [np.bincount(random.choices(range(count), k=count), minlength=count) for _ in range(BOOTSTRAP_RESAMPLES)]
    if not (precisions := matches.average_precisions(np.array([np.ones(count), *draws], np.int32))):
        return [Estimate(None, None)] * 2
    estimates = []
    for whole, *resampled in mean_over_categories(precisions).T.tolist():
        known = list(filter(math.isfinite, resampled))
        estimates.append(Estimate(whole, statistics.stdev(known) if len(known) > 1 and count > 1 else None))
    return estimates
