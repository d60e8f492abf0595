"""Box geometry. A box is (left, top, right, bottom), as fractions of the image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def iou(boxes_a: np.ndarray, boxes_b: np.ndarray, crowd_b: np.ndarray | None = None) -> np.ndarray:
    """Each of `boxes_a` against each of `boxes_b`. Against a crowd, the share of the first that it covers."""
    a, b = boxes_a[:, None], boxes_b[None]
    overlap = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    area_a, area_b = ((each[..., 2:] - each[..., :2]).clip(0).prod(-1) for each in (a, b))
    union = area_a + area_b - overlap
    if crowd_b is not None:
        union = np.where(crowd_b, area_a, union)
    ratios: np.ndarray = overlap / np.maximum(union, 1e-12)
    return ratios


def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    iou_limit: float,
    max_boxes: int,
    classes: np.ndarray | None = None,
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


def decode_ssd(offsets: np.ndarray, anchors: np.ndarray, scales: Sequence[float]) -> np.ndarray:
    """Offsets (y, x, height, width) against anchors (centre y, centre x, height, width)."""
    offsets = offsets / np.array(scales, np.float32)
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = np.exp(offsets[:, 2:].clip(max=20)) * anchors[:, 2:] / 2
    return np.concatenate([(centres - halves)[:, ::-1], (centres + halves)[:, ::-1]], axis=1)
