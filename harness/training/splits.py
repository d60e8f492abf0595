"""Folds and hold-outs that keep each group on one side and each class on both."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random

from sklearn.model_selection import StratifiedGroupKFold

from harness.errors import UsageError
from harness.training.samples import Sample


@dataclass(frozen=True)
class Split:
    train: list[Sample]
    held_out: list[Sample]


def _fewest_groups(samples: Sequence[Sample]) -> int:
    labels = {sample.label for sample in samples}
    return min(len({sample.group for sample in samples if sample.label == label}) for label in labels)


def make_folds(samples: Sequence[Sample], folds: int, seed: int) -> list[Split]:
    if (fewest := _fewest_groups(samples)) < folds:
        raise UsageError(
            f"Too few images to split {folds} ways: the smallest class has only {fewest} distinct "
            "image(s) or group(s) at this step. Add images, use more groups, or ask for fewer folds."
        )
    labels = [sample.label for sample in samples]
    groups = [sample.group for sample in samples]
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    return [
        Split([samples[index] for index in train], [samples[index] for index in held_out])
        for train, held_out in splitter.split(labels, labels, groups)
    ]


def folds_up_to(samples: Sequence[Sample], folds: int, seed: int) -> list[Split]:
    """Fewer folds where a class is too small for them all."""
    return make_folds(samples, max(2, min(folds, _fewest_groups(samples))), seed)


def hold_out(samples: Sequence[Sample], one_in: int, seed: int) -> Split:
    return folds_up_to(samples, one_in, seed)[0]


def without(samples: Iterable[Sample], held_out: Iterable[Sample]) -> list[Sample]:
    """Drop the images that another set holds out."""
    digests = {sample.digest for sample in held_out}
    return [sample for sample in samples if sample.digest not in digests]


def oversample(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Repeat the smaller classes' samples, as evenly as possible, up to the largest class's count."""
    labels = sorted({sample.label for sample in samples})
    by_class = [[sample for sample in samples if sample.label == label] for label in labels]
    largest = max(map(len, by_class))
    random = Random(seed)
    balanced = []
    for members in by_class:
        repeats, rest = divmod(largest, len(members))
        balanced += members * repeats + random.sample(members, rest)
    return balanced
