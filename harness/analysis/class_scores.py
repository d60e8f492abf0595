"""Classification metrics with 95% intervals. What is undefined is None."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Z_95 = 1.959963984540054
_BOOTSTRAP_DRAWS = 1000

CLASS_SCORES = ("accuracy", "class_precision", "recall", "f1")


class Estimate(NamedTuple):
    value: float | None
    low: float | None
    high: float | None


def wilson_interval(successes: float, n: int) -> tuple[float, float]:
    """scipy's takes whole counts only, and agreement counts an input in part."""
    centre = successes + Z_95**2 / 2
    radius = Z_95 * math.sqrt(successes * (n - successes) / n + Z_95**2 / 4)
    return max((centre - radius) / (n + Z_95**2), 0), min((centre + radius) / (n + Z_95**2), 1)


def proportion(successes: float, n: int) -> Estimate:
    return Estimate(successes / n, *wilson_interval(successes, n)) if n else Estimate(None, None, None)


def class_metrics(truth: Sequence[int], predicted: Sequence[int], class_count: int) -> dict[str, Estimate]:
    """For two classes, those of class 1. For more, the mean over the classes that occur."""
    confusion = Counter(zip(truth, predicted, strict=True))
    accuracy = proportion(sum(count for (true, said), count in confusion.items() if true == said), len(truth))
    if class_count <= 2 and all(0 <= said <= 1 for _, said in confusion):
        return dict(zip(CLASS_SCORES, (accuracy, *_binary(confusion)), strict=True))
    return dict(zip(CLASS_SCORES, (accuracy, *_macro(confusion, accuracy)), strict=True))


def _binary(confusion: Counter[tuple[int, int]]) -> tuple[Estimate, Estimate, Estimate]:
    hits, false_alarms, misses = confusion[1, 1], confusion[0, 1], confusion[1, 0]
    # F1 rises with the share of hits among these three counts, so that share's interval carries over.
    overlap = proportion(hits, hits + false_alarms + misses)
    f1 = Estimate(*(None if share is None else 2 * share / (1 + share) for share in overlap))
    return proportion(hits, hits + false_alarms), proportion(hits, hits + misses), f1


def _macro(confusion: Counter[tuple[int, int]], accuracy: Estimate) -> list[Estimate]:
    pairs, counts = np.array(list(confusion)), np.array(list(confusion.values()))
    classes, indices = np.unique(pairs, return_inverse=True)
    true, said = indices.reshape(pairs.shape).T

    def averages(weights: np.ndarray) -> list[float]:
        hits, actual, claimed = (
            np.bincount(index, each, len(classes))
            for index, each in ((true, weights * (true == said)), (true, weights), (said, weights))
        )
        present = actual + claimed > 0
        ratios = ((hits, claimed), (hits, actual), (2 * hits, actual + claimed))
        return [float((part / np.maximum(whole, 1))[present].mean()) for part, whole in ratios]

    random = np.random.default_rng(0)
    draws = [averages(random.multinomial(counts.sum(), counts / counts.sum())) for _ in range(_BOOTSTRAP_DRAWS)]
    lows, highs = np.percentile(draws, [2.5, 97.5], axis=0).tolist()
    if accuracy.value in (0, 1):  # resampling a perfect score shows no doubt at all
        return [accuracy] * 3
    return [
        Estimate(value, min(low, value), max(high, value))
        for value, low, high in zip(averages(counts), lows, highs, strict=True)
    ]
