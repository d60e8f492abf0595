"""Run every trial of one backbone, or read it from the store if it has run before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import msgspec
from sklearn.metrics import accuracy_score, recall_score

from harness.training.networks.backbones import Backbone
from harness.training.progress import Report, prefixed
from harness.training.splits import Split
from harness.training.store import fingerprint, stored_path, write_file
from harness.training.study.configurations import Contender
from harness.training.study.protocol import ADDITION, SUCCESS_RECALL, SVM, Outcome, Protocol


@dataclass(frozen=True)
class Dataset:
    name: str
    class_count: int
    folds: list[Split]


@dataclass(frozen=True)
class Trial:
    dataset: str
    configuration: str
    backbone: str
    fold: int
    run: int
    n: int
    accuracy: float
    lowest_recall: float
    successful: bool
    chosen: str
    training_images: int
    image_passes: int


def run_trials(
    name: str,
    backbone: Backbone,
    datasets: Sequence[Dataset],
    configurations: Sequence[str],
    protocol: Protocol,
    report: Report,
) -> Iterator[Trial]:
    network = fingerprint(backbone.module), backbone.input
    contender = Contender(backbone, protocol)
    for dataset, configuration in product(datasets, configurations):
        for (number, fold), run in product(enumerate(dataset.folds, 1), range(protocol.runs_of(configuration))):
            trial_report = prefixed(report, f"{dataset.name}, {name}, {configuration}, fold {number}, run {run + 1}")
            data = [[sample.identity() for sample in side] for side in (fold.train, fold.held_out)]
            path = stored_path("trials", network, data, _settings(configuration, protocol), run)
            if stored := path.exists():
                outcome = msgspec.json.decode(path.read_bytes(), type=Outcome)
            else:
                outcome = contender.run_trial(configuration, fold, dataset.class_count, run, trial_report)
                write_file(path, msgspec.json.encode(outcome))
            labels = [sample.label for sample in fold.held_out]
            accuracy = float(accuracy_score(labels, outcome.predictions))
            lowest = float(min(recall_score(labels, outcome.predictions, labels=sorted(set(labels)), average=None)))
            trial_report(f"accuracy {accuracy:.1%}{' (stored)' if stored else ''}")
            yield Trial(
                dataset=dataset.name,
                configuration=configuration,
                backbone=name,
                fold=number,
                run=run + 1,
                n=len(labels),
                accuracy=accuracy,
                lowest_recall=lowest,
                successful=lowest > SUCCESS_RECALL and len(set(labels)) == dataset.class_count,
                chosen=outcome.chosen,
                training_images=outcome.training_images,
                image_passes=outcome.image_passes,
            )


def _settings(configuration: str, protocol: Protocol) -> tuple[object, ...]:
    """Only what this configuration depends on, so that changing the rest repeats nothing."""
    tuning = () if configuration == SVM else (protocol.epochs, protocol.regularization, protocol.tuned_stages)
    hidden_sizes = protocol.hidden_sizes if configuration == ADDITION else ()
    return configuration, protocol.oversample, protocol.seed, tuning, hidden_sizes
