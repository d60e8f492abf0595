"""How one network is trained."""

from dataclasses import dataclass
from typing import Any

import torch

from harness.training.features import Features
from harness.training.loop import Schedule
from harness.training.networks.backbones import Backbone, BackboneSource, load_backbone

WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Recipe:
    source: BackboneSource
    epochs: int
    tuned_stages: int | None = None  # counted from the backbone's end; None is all of them
    views: int = 4  # of each image, where features are stored
    batch_size: int = 16
    seed: int = 0

    def load_backbone(self) -> Backbone:
        """Also seeds the layers that are added next."""
        torch.manual_seed(self.seed)
        return load_backbone(self.source)

    def schedule(self, features: Features) -> Schedule:
        views = min(self.views, self.epochs) if features.is_stored else None
        return Schedule(self.epochs, self.batch_size, self.seed, views)

    def optimizer(self, learner: torch.nn.Module, head_rate: float, body_rate: float) -> torch.optim.Optimizer:
        """`body_rate` is for pretrained layers. Random ones learn as fast as the head."""
        named = list(learner.named_parameters())
        body = [parameter for name, parameter in named if name.startswith("body.")]
        head = [parameter for name, parameter in named if not name.startswith("body.")]
        groups: list[dict[str, Any]] = [
            {"params": head},
            {"params": body, "lr": body_rate if self.source.pretrained else head_rate},
        ]
        return torch.optim.AdamW(groups, lr=head_rate, weight_decay=WEIGHT_DECAY)
