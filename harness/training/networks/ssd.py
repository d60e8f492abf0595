"""The Single Shot Detector, on the last two stages of any convolutional backbone."""

import math

import torch
from torch import nn

from harness.errors import UsageError
from harness.training.networks.anchors import anchor_shapes, make_anchors
from harness.training.networks.backbones import Backbone
from harness.training.networks.narrow_mobilenet import convolution, scale_channels
from harness.training.networks.split_network import SplitNetwork
from harness.training.networks.stages import count_frozen, split_stages

SSD_SIDE_PX = 300
EXTRA_CHANNELS = (512, 256, 256, 128)
OBJECT_PRIOR = 0.01


class SsdLearner(nn.Module):
    """Gives box offsets [batch, anchors, 4] and score logits [batch, anchors, classes]."""

    def __init__(
        self, body: nn.Module, last_stage: nn.Module, sample: torch.Tensor, classes: int, width: float
    ) -> None:
        super().__init__()
        self.body = nn.ModuleList([body, last_stage])
        self.extras = nn.ModuleList()
        self.classes = classes
        with torch.no_grad():
            maps = self._maps(sample)
            for full_channels in EXTRA_CHANNELS:
                if maps[-1].shape[2] == 1:
                    break
                channels = scale_channels(full_channels, width)
                squeeze = convolution(maps[-1].shape[1], channels // 2, 1)
                self.extras.append(nn.Sequential(squeeze, convolution(channels // 2, channels, 3, 2)).eval())
                maps.append(self.extras[-1](maps[-1]))
        self.anchors = make_anchors([values.shape[2] for values in maps])
        shapes = [(values.shape[1], len(anchor_shapes(level, len(maps)))) for level, values in enumerate(maps)]
        self.box_heads = nn.ModuleList(nn.Conv2d(inputs, count * 4, 1) for inputs, count in shapes)
        self.score_heads = nn.ModuleList(nn.Conv2d(inputs, count * classes, 1) for inputs, count in shapes)

    def _maps(self, values: torch.Tensor) -> list[torch.Tensor]:
        maps = []
        for block in (*self.body, *self.extras):
            values = block(values)
            maps.append(values)
        return maps

    def forward(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        maps = self._maps(values)
        return _by_anchor(self.box_heads, maps, 4), _by_anchor(self.score_heads, maps, self.classes)

    def expect_few_objects(self) -> None:
        """Start every score low, or the empty anchors would swamp the first steps of training."""
        for head in (*self.box_heads, *self.score_heads):
            nn.init.normal_(head.get_parameter("weight"), std=0.005)
        for head in self.score_heads:
            nn.init.constant_(head.get_parameter("bias"), math.log(OBJECT_PRIOR / (1 - OBJECT_PRIOR)))


def _by_anchor(heads: nn.ModuleList, maps: list[torch.Tensor], columns: int) -> torch.Tensor:
    outputs = (head(values).permute(0, 2, 3, 1) for head, values in zip(heads, maps, strict=True))
    return torch.cat([output.reshape(len(output), -1, columns) for output in outputs], dim=1)


class Detector(SplitNetwork):
    learner: SsdLearner


def build_detector(backbone: Backbone, classes: int = 1, tuned_stages: int | None = None) -> Detector:
    stages, _ = split_stages(backbone)
    if len(stages) < 2:
        raise UsageError(
            "SSD needs a backbone with feature maps of several sizes. Choose a MobileNet or a ResNet for it."
        )
    # The heads read the last stage's input as well as its output, so that stage is never frozen.
    cut = min(count_frozen(len(stages), tuned_stages), len(stages) - 1)
    with torch.no_grad():
        sample = nn.Sequential(*stages[:cut])(torch.zeros(1, 3, backbone.input.side_px, backbone.input.side_px))
    learner = SsdLearner(nn.Sequential(*stages[cut:-1]), stages[-1], sample, classes, backbone.width)
    return Detector(backbone.input, stages[:cut], learner)
