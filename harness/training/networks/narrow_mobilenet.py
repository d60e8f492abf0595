"""MobileNetV1 with a width multiplier, which timm does not offer by name."""

from torch import nn

# Output channels and stride of each separable block at width 1.
BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))


def scale_channels(channels: int, width: float) -> int:
    return max(8, round(channels * width / 8) * 8)


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU6(inplace=True),
    )


def narrow_mobilenet(width: float, classes: int) -> nn.Sequential:
    """With no classes, the network ends in its pooled features."""
    channels = scale_channels(32, width)
    layers: list[nn.Module] = [convolution(3, channels, 3, 2)]
    for full_channels, stride in BLOCKS:
        outputs = scale_channels(full_channels, width)
        layers += [convolution(channels, channels, 3, stride, channels), convolution(channels, outputs, 1)]
        channels = outputs
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    if classes:
        layers.append(nn.Linear(channels, classes))
    return nn.Sequential(*layers)
