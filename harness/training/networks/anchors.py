"""SSD's default boxes, and boxes as offsets from them. Anchors are (cy, cx, h, w) fractions."""

import math
from collections.abc import Sequence
from itertools import product

import torch

BOX_SCALES = (10.0, 10.0, 5.0, 5.0)
SMALLEST_SCALE, LARGEST_SCALE = 0.2, 0.95


def anchor_shapes(level: int, levels: int) -> list[tuple[float, float]]:
    """Height and width of each anchor of one cell: three on the finest map, six on the others."""
    step = (LARGEST_SCALE - SMALLEST_SCALE) / (levels - 1)
    scale = SMALLEST_SCALE + level * step
    if level == 0:
        sizes = [(scale / 2, 1.0), (scale, 2.0), (scale, 1 / 2)]
    else:
        sizes = [(scale, ratio) for ratio in (1, 2, 1 / 2, 3, 1 / 3)]
        sizes.append((math.sqrt(scale * min(1.0, scale + step)), 1.0))
    return [(size / math.sqrt(ratio), size * math.sqrt(ratio)) for size, ratio in sizes]


def make_anchors(map_sides: Sequence[int]) -> torch.Tensor:
    return torch.tensor(
        [
            ((row + 0.5) / side, (column + 0.5) / side, *shape)
            for level, side in enumerate(map_sides)
            for row, column, shape in product(range(side), range(side), anchor_shapes(level, len(map_sides)))
        ]
    )


def anchor_corners(anchors: torch.Tensor) -> torch.Tensor:
    """As (left, top, right, bottom)."""
    centres, sizes = anchors[:, :2].flip(1), anchors[:, 2:].flip(1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)


def encode_boxes(corners: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
    """The offsets (ty, tx, th, tw) that the board decodes back into `corners`."""
    centres = ((corners[:, :2] + corners[:, 2:]) / 2).flip(1)
    sizes = (corners[:, 2:] - corners[:, :2]).flip(1)
    offsets = torch.cat([(centres - anchors[:, :2]) / anchors[:, 2:], torch.log(sizes / anchors[:, 2:])], 1)
    return offsets * torch.tensor(BOX_SCALES)
