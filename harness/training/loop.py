"""The one training loop: seeded epochs, early stopping, and a checkpoint after each epoch."""

import copy
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from harness.errors import MeasureError
from harness.training.device import place
from harness.training.features import Features, View, views_of
from harness.training.progress import Report, with_progress
from harness.training.samples import Sample
from harness.training.store import write_file

WARM_UP_FRACTION = 0.05
Loss = Callable[[Any, Sequence[View]], torch.Tensor]  # of a batch's outputs and its views


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    seed: int
    views: int | None = None  # None draws a new view in every epoch
    patience: int | None = None
    anneal: bool = True  # warm up, then decay along a cosine
    keep_statistics: bool = False  # of the normalization layers


@dataclass(frozen=True)
class Fitted:
    epochs: int
    validation_loss: float  # the lowest; infinite without validation samples


@dataclass
class Trainer:
    learner: nn.Module
    features: Features
    loss: Loss
    optimizer: torch.optim.Optimizer
    schedule: Schedule
    report: Report
    may_keep_start: bool = False  # the starting weights compete with the epochs' on validation

    def fit(
        self, samples: Sequence[Sample], validation: Sequence[Sample] = (), checkpoint: Path | None = None
    ) -> Fitted:
        """With validation samples, end on the weights of their lowest loss."""
        schedule = self.schedule
        place(self.learner)
        for group in self.optimizer.param_groups:
            group["peak_lr"] = group["lr"]
        state = self._resume(checkpoint)
        if self._unfinished(state):
            self.features.prepare(views_of(samples, schedule.views or 1) + views_of(validation), self.report)
        if self.may_keep_start and state["epoch"] == 0:
            self.report(f"before tuning, validation loss {self._validate(validation, state):.3f}")
        while self._unfinished(state):
            line = f"epoch {state['epoch'] + 1}/{schedule.epochs}"
            line += f", loss {self._run_epoch(samples, state['epoch'], line):.3f}"
            state["epoch"] += 1
            if validation:
                line += f", validation loss {self._validate(validation, state):.3f}"
            self._save(checkpoint, state)
            self.report(line)
        if state["best"]:
            self.learner.load_state_dict(state["best"])
        self.learner.eval()
        return Fitted(state["epoch"], state["best_loss"])

    def _unfinished(self, state: dict[str, Any]) -> bool:
        patience = self.schedule.patience
        stalled = patience is not None and state["epoch"] - state["best_epoch"] >= patience
        return bool(state["epoch"] < self.schedule.epochs and not stalled)

    def _run_epoch(self, samples: Sequence[Sample], epoch: int, title: str) -> float:
        schedule = self.schedule
        torch.manual_seed(schedule.seed * 100_003 + epoch)  # so a resumed run equals an unbroken one
        self.learner.train()
        for layer in self.learner.modules():
            if schedule.keep_statistics and isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        # Batches of even size: batch normalization cannot train on a leftover of one.
        batches = torch.randperm(len(samples)).tensor_split(max(1, len(samples) // schedule.batch_size))
        total = 0.0
        for step, indices in enumerate(with_progress(batches, title, self.report)):
            views = [(samples[index], self._view_number(index, epoch)) for index in indices.tolist()]
            self._set_rate((epoch + (step + 0.5) / len(batches)) / schedule.epochs)
            loss = self.loss(self.learner(self.features.batch(views)), views)
            self.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self.optimizer.step()
            total += loss.item()
        if not math.isfinite(total):
            raise MeasureError(f"Training diverged in {title}. Tune fewer stages, or try another seed.")
        return total / len(batches)

    def _view_number(self, index: int, epoch: int) -> int:
        return (index + epoch) % (self.schedule.views or self.schedule.epochs)

    def _set_rate(self, progress: float) -> None:
        if self.schedule.anneal:
            factor = min(1, progress / WARM_UP_FRACTION) * (1 + math.cos(math.pi * progress)) / 2
            for group in self.optimizer.param_groups:
                group["lr"] = group["peak_lr"] * factor

    def _validate(self, samples: Sequence[Sample], state: dict[str, Any]) -> float:
        """Notes the weights in `state` if they are the best so far."""
        outputs = infer(self.learner, self.features, views_of(samples), self.schedule.batch_size)
        loss = self.loss(outputs, views_of(samples)).item()
        if loss < state["best_loss"]:
            best = copy.deepcopy(self.learner.state_dict())
            state |= {"best_loss": loss, "best_epoch": state["epoch"], "best": best}
        return loss

    def _resume(self, checkpoint: Path | None) -> dict[str, Any]:
        if checkpoint is None or not checkpoint.exists():
            return {"epoch": 0, "best_loss": math.inf, "best_epoch": 0, "best": None}
        state: dict[str, Any] = torch.load(checkpoint, map_location="cpu")
        self.learner.load_state_dict(state.pop("weights"))
        self.optimizer.load_state_dict(state.pop("optimizer"))
        self.report(f"resuming after epoch {state['epoch']}" if self._unfinished(state) else "already trained")
        return state

    def _save(self, checkpoint: Path | None, state: dict[str, Any]) -> None:
        if checkpoint is not None:
            current = {"weights": self.learner.state_dict(), "optimizer": self.optimizer.state_dict()}
            torch.save(state | current, buffer := io.BytesIO())
            write_file(checkpoint, buffer.getvalue())


@torch.no_grad()
def infer(learner: nn.Module, features: Features, views: Sequence[View], batch_size: int = 16) -> torch.Tensor:
    place(learner.eval())
    starts = range(0, len(views), batch_size)
    return torch.cat([learner(features.batch(views[start : start + batch_size])) for start in starts])
