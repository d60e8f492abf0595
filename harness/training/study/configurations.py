"""The survey's three ways of putting a backbone to work. Each sees held-out images only to predict."""

import copy
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from sklearn.svm import SVC
from torch import nn

from harness.training.classifier import class_loss
from harness.training.features import Features, views_of
from harness.training.loop import Schedule, Trainer, infer
from harness.training.networks.backbones import Backbone
from harness.training.networks.classifier import build_classifier, new_head
from harness.training.progress import Report
from harness.training.samples import Sample
from harness.training.splits import Split, hold_out, oversample
from harness.training.study import protocol as survey
from harness.training.study.protocol import Outcome, Protocol


class Contender:
    """One backbone under one protocol."""

    def __init__(self, backbone: Backbone, protocol: Protocol) -> None:
        self._protocol = protocol
        self._network = build_classifier(backbone, 2, protocol.tuned_stages)
        self._fronts = Features(self._network.frozen, backbone.input)
        self._pooled = Features(build_classifier(backbone, 2, 0).frozen, backbone.input)

    def run_trial(self, configuration: str, fold: Split, classes: int, run: int, report: Report) -> Outcome:
        inner = hold_out(fold.train, survey.VALIDATE_ONE_IN, self._protocol.seed)
        if configuration == survey.SVM:
            return self._svm(fold, inner, report)
        sizes = self._protocol.hidden_sizes if configuration == survey.ADDITION else (None,)
        return self._fine_tune(fold, inner, classes, sizes, self._protocol.seed * 1000 + run, report)

    def _balanced(self, samples: Sequence[Sample]) -> list[Sample]:
        """Only ever called on one side of a split, so no copy crosses it."""
        return oversample(samples, self._protocol.seed) if self._protocol.oversample else list(samples)

    def _fine_tune(
        self, fold: Split, inner: Split, classes: int, sizes: Sequence[int | None], seed: int, report: Report
    ) -> Outcome:
        self._fronts.prepare(views_of(fold.train + fold.held_out), report)
        train, validation = self._balanced(inner.train), self._balanced(inner.held_out)
        schedule = Schedule(self._protocol.epochs, survey.BATCH_SIZE, seed, 1, survey.PATIENCE, anneal=False)
        tried, epochs = [], 0
        for hidden in sizes:
            torch.manual_seed(seed)
            learner = copy.deepcopy(self._network.learner)
            learner.head = new_head(learner.get_parameter("head.weight").shape[1], classes, hidden)
            # Epochs of a head alone take milliseconds, and their lines would bury the trials'.
            epoch_report = report if self._protocol.tuned_stages != 0 else lambda text: None
            optimizer = _optimizer(learner, self._protocol.regularization)
            trainer = Trainer(learner, self._fronts, class_loss, optimizer, schedule, epoch_report)
            fitted = trainer.fit(train, validation)
            epochs += fitted.epochs
            tried.append((fitted.validation_loss, hidden, learner))
        _, hidden, learner = min(tried, key=lambda each: each[0])
        predictions = infer(learner, self._fronts, views_of(fold.held_out)).argmax(dim=1).tolist()
        return Outcome(predictions, f"hidden={hidden}" if hidden else "", len(train), epochs * len(train))

    def _svm(self, fold: Split, inner: Split, report: Report) -> Outcome:
        self._pooled.prepare(views_of(fold.train + fold.held_out), report)

        def data(samples: Sequence[Sample]) -> tuple[np.ndarray, list[int]]:
            return self._pooled.batch(views_of(samples)).cpu().numpy(), [sample.label for sample in samples]

        def machine(c: float, sigma: float) -> SVC:
            return SVC(C=c, gamma=1 / (2 * sigma**2))

        train, validation = data(self._balanced(inner.train)), data(self._balanced(inner.held_out))
        spread = float(np.sqrt(train[0].var(axis=0).sum())) or 1.0
        # `max` keeps the first of equals, so ties go to the smoother machine.
        sigmas = [factor * spread for factor in reversed(survey.SVM_SIGMA_FACTORS)]
        choices = product(survey.SVM_C_CHOICES, sigmas)
        c, sigma = max(choices, key=lambda choice: machine(*choice).fit(*train).score(*validation))
        whole = self._balanced(fold.train)
        predictions = machine(c, sigma).fit(*data(whole)).predict(data(fold.held_out)[0]).tolist()
        return Outcome(predictions, f"C={c:g} sigma={sigma:.3g}", len(whole), 0)


def _optimizer(learner: nn.Module, regularization: float) -> torch.optim.Optimizer:
    head = list(learner.get_submodule("head").parameters())
    groups: list[dict[str, Any]] = [
        {"params": list(learner.get_submodule("body").parameters()), "lr": survey.BACKBONE_RATE},
        {"params": [each for each in head if each.ndim > 1], "weight_decay": regularization},
        {"params": [each for each in head if each.ndim == 1]},
    ]
    return torch.optim.SGD(groups, lr=survey.HEAD_RATE, momentum=survey.MOMENTUM)
