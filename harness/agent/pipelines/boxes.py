"""Box geometry. A box is (left, top, right, bottom), as fractions of the image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


def iou(boxes_a: NDArray[Any], boxes_b: NDArray[Any], crowd_b: NDArray[Any] | None = None) -> NDArray[Any]:
    """Each of `boxes_a` against each of `boxes_b`. Against a crowd, the share of the first that it covers."""
    a, b = boxes_a[:, None], boxes_b[None]
    overlap = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    area_a, area_b = ((each[..., 2:] - each[..., :2]).clip(0).prod(-1) for each in (a, b))
    union = area_a + area_b - overlap
    if crowd_b is not None:
        union = np.where(crowd_b, area_a, union)
    ratios: NDArray[Any] = overlap / np.maximum(union, 1e-12)
    return ratios


def suppress(
    boxes: NDArray[Any],
    scores: NDArray[Any],
    iou_limit: float,
    max_boxes: int,
    classes: NDArray[Any] | None = None,
) -> list[int]:
    """Indices, best first, of the boxes that no better one of the same class overlaps too much."""
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while order.size and len(kept) < max_boxes:
        best, order = order[0], order[1:]
        kept.append(int(best))
        overlapping = iou(boxes[best][None], boxes[order])[0] > iou_limit
        if classes is not None:
            overlapping &= classes[order] == classes[best]
        order = order[~overlapping]
    return kept


def decode_ssd(offsets: NDArray[Any], anchors: NDArray[Any], scales: Sequence[float]) -> NDArray[Any]:
    """Offsets (y, x, height, width) against anchors (centre y, centre x, height, width)."""
    offsets = offsets / np.array(scales, np.float32)
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = np.exp(offsets[:, 2:].clip(max=20)) * anchors[:, 2:] / 2
    return np.concatenate([(centres - halves)[:, ::-1], (centres + halves)[:, ::-1]], axis=1)
