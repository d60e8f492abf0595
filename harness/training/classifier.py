"""Train the image classifier or the patch classifier: first its head, then its tuned stages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import nn
from torch.nn import functional

from harness.errors import UsageError
from harness.training.features import Features, View
from harness.training.linear_head import fit_linear_head
from harness.training.loop import Trainer
from harness.training.networks.classifier import build_classifier
from harness.training.networks.split_network import SplitNetwork
from harness.training.progress import Report
from harness.training.recipe import Recipe
from harness.training.samples import Sample
from harness.training.splits import hold_out
from harness.training.store import fingerprint, stored_path

HEAD_RATE, BODY_RATE, SCRATCH_RATE = 1e-4, 2e-5, 4e-3
PATIENCE = 2
VALIDATE_ONE_IN = 10


def class_loss(logits: torch.Tensor, views: Sequence[View]) -> torch.Tensor:
    labels = torch.tensor([sample.label for sample, _ in views], device=logits.device)
    return functional.cross_entropy(logits, labels)


def train_classifier(samples: Sequence[Sample], classes: Sequence[str], recipe: Recipe, report: Report) -> SplitNetwork:
    present = {sample.label for sample in samples}
    if absent := [name for label, name in enumerate(classes) if label not in present]:
        raise UsageError(f"There is nothing to learn {', '.join(absent)} from. Add images of that class.")
    network = build_classifier(recipe.load_backbone(), len(classes), recipe.tuned_stages)
    head = cast(nn.Linear, network.learner.head)
    features = Features(network.frozen, network.input)
    if recipe.tuned_stages == 0:
        fit_linear_head(head, features, samples, recipe.views, recipe.seed, report)
        return network

    split = hold_out(samples, VALIDATE_ONE_IN, recipe.seed)
    schedule = recipe.schedule(features)
    data = [sample.identity() for sample in samples]
    checkpoint = stored_path("checkpoints", fingerprint(network), network.input, schedule, recipe.views, data)
    if recipe.source.pretrained:
        schedule = replace(schedule, patience=PATIENCE, keep_statistics=True)
        if not checkpoint.exists():  # a random head's gradients would wreck the pretrained features
            pooled = Features(nn.Sequential(*network.frozen, *network.learner.body), network.input)  # type: ignore[misc]
            fit_linear_head(head, pooled, split.train, recipe.views, recipe.seed, report)
    optimizer = recipe.optimizer(network.learner, HEAD_RATE if recipe.source.pretrained else SCRATCH_RATE, BODY_RATE)
    trainer = Trainer(network.learner, features, class_loss, optimizer, schedule, report, recipe.source.pretrained)
    trainer.fit(split.train, split.held_out, checkpoint)
    return network
