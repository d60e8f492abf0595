"""Augmentation as numbered views, so that the same view can be drawn again or read from a cache.

View 0 is the image as the board sees it. Odd views are mirrored; from 2 on they are random crops.
"""

from random import Random

import torch
from PIL import Image, ImageOps

from harness.agent.inference.images import crop_box
from harness.datasets.boxes import Box
from harness.training.samples import Sample

SMALLEST_CROP_SIDE = 0.6
LEAST_VISIBLE_AREA = 0.3  # a box that a crop cuts down further is no longer an object


def _window(sample: Sample, view: int) -> Box:
    if view < 2:
        return 0.0, 0.0, 1.0, 1.0
    random = Random(f"{sample.digest} {view}")
    width, height = (random.uniform(SMALLEST_CROP_SIDE, 1) for _ in range(2))
    left, top = random.uniform(0, 1 - width), random.uniform(0, 1 - height)
    return left, top, left + width, top + height


def view_image(sample: Sample, view: int) -> Image.Image:
    image = crop_box(sample.open(), _window(sample, view))
    return ImageOps.mirror(image) if view % 2 else image


def view_boxes(sample: Sample, view: int) -> torch.Tensor:
    """The sample's boxes as fractions of the view."""
    left, top, right, bottom = _window(sample, view)
    boxes = torch.tensor(sample.boxes).reshape(-1, 4)
    boxes = (boxes - torch.tensor([left, top] * 2)) / torch.tensor([right - left, bottom - top] * 2)
    visible = boxes.clamp(0, 1)
    visible = visible[_areas(visible) > LEAST_VISIBLE_AREA * _areas(boxes)]
    if view % 2:
        visible[:, [0, 2]] = 1 - visible[:, [2, 0]]
    return visible


def _areas(boxes: torch.Tensor) -> torch.Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=0).prod(dim=1)
