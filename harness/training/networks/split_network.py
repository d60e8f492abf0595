"""A network in two parts: a frozen front, whose output can be cached, and the part that learns."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from harness.training.networks.inputs import InputFormat


class SplitNetwork(nn.Module):
    def __init__(self, input_spec: InputFormat, frozen: Sequence[nn.Module], learner: nn.Module) -> None:
        super().__init__()
        self.input = input_spec
        self.frozen = nn.Sequential(*frozen)  # no optimizer ever sees it; its layers may be shared
        self.learner = learner
        self.eval()

    def forward(self, batch: torch.Tensor) -> Any:
        return self.learner(self.frozen(batch))
