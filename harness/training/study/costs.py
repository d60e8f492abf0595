"""A backbone's size, and the survey's estimates of what training it costs (its section 5)."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from harness.training.networks.backbones import Backbone
from harness.training.networks.classifier import build_classifier
from harness.training.study.protocol import SVM
from harness.training.study.trials import Trial

BACKWARD_COST = 2  # the survey's alpha: a backward step costs two forward ones


@dataclass(frozen=True)
class Size:
    parameters: int
    cubed_parameters: float  # the survey's P: the sum over layers of their parameter counts cubed
    macs: int
    frozen_macs: int


@torch.no_grad()
def measure_size(backbone: Backbone, tuned_stages: int | None) -> Size:
    """Of the backbone without a head."""
    layers = [sum(each.numel() for each in layer.parameters(recurse=False)) for layer in backbone.module.modules()]
    image = torch.zeros(1, 3, backbone.input.side_px, backbone.input.side_px)

    def macs(module: nn.Module) -> int:
        with FlopCounterMode(display=False) as counter:
            module(image)
        return int(counter.get_total_flops()) // 2

    frozen = build_classifier(backbone, 2, tuned_stages).frozen
    return Size(sum(layers), float(sum(count**3 for count in layers)), macs(backbone.module), macs(frozen))


def training_macs(trial: Trial, size: Size) -> int:
    """Equations 3, 5 and 6, with frozen stages charged one forward step an image."""
    images = trial.training_images
    if trial.configuration == SVM:
        return images * size.macs + images**3
    return images * size.frozen_macs + trial.image_passes * (1 + BACKWARD_COST) * (size.macs - size.frozen_macs)
