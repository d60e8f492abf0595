"""A backbone under a new head: the image classifier, the patch classifier and the survey's nets."""

from collections import OrderedDict

import torch
from torch import nn

from harness.training.networks.backbones import Backbone
from harness.training.networks.split_network import SplitNetwork
from harness.training.networks.stages import count_frozen, split_stages


def new_head(features: int, classes: int, hidden: int | None = None) -> nn.Module:
    if hidden is None:
        return nn.Linear(features, classes)
    return nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, classes))


def build_classifier(backbone: Backbone, classes: int, tuned_stages: int | None = None) -> SplitNetwork:
    """Its learner has two parts, `body` and `head`, and gives logits."""
    stages, pooling = split_stages(backbone)
    layers = [*stages, pooling]
    cut = len(layers) if tuned_stages == 0 else count_frozen(len(stages), tuned_stages)
    with torch.no_grad():
        features = backbone.module(torch.zeros(1, 3, backbone.input.side_px, backbone.input.side_px))
    parts = OrderedDict(body=nn.Sequential(*layers[cut:]), head=new_head(features.shape[1], classes))
    return SplitNetwork(backbone.input, layers[:cut], nn.Sequential(parts))


def with_probabilities(classifier: nn.Module) -> nn.Module:
    return nn.Sequential(classifier, nn.Softmax(dim=1))
