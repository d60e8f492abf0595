"""Box geometry. A box is (left, top, right, bottom), as fractions of the image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_BOXES_AT_ONCE = 128


def iou(boxes_a: np.ndarray, boxes_b: np.ndarray, crowd_b: np.ndarray | None = None) -> np.ndarray:
    """Each of `boxes_a` against each of `boxes_b`. Against a crowd, the share of the first that it covers."""
    (left_a, top_a, right_a, bottom_a), (left_b, top_b, right_b, bottom_b) = boxes_a.T[:, :, None], boxes_b.T.copy()
    overlap = np.maximum(np.minimum(right_a, right_b) - np.maximum(left_a, left_b), 0)
    overlap *= np.maximum(np.minimum(bottom_a, bottom_b) - np.maximum(top_a, top_b), 0)
    area_a, area_b = (right_a - left_a) * (bottom_a - top_a), (right_b - left_b) * (bottom_b - top_b)
    union = area_a + area_b - overlap
    if crowd_b is not None:
        union = np.where(crowd_b, area_a, union)
    ratios: np.ndarray = overlap / np.maximum(union, 1e-12)
    return ratios


def suppress(boxes: np.ndarray, classes: np.ndarray, iou_limit: float, max_boxes: int) -> list[int]:
    """Of boxes that are given best first, those that no better one of the same class overlaps too much."""
    kept: list[int] = []
    for start in range(0, len(boxes), _BOXES_AT_ONCE):
        own, earlier = np.arange(start, min(start + _BOXES_AT_ONCE, len(boxes))), len(kept)
        rivals = np.concatenate([kept, own]) if kept else own
        covers = (iou(boxes[rivals], boxes[own]) > iou_limit) & (classes[rivals, None] == classes[own])
        is_covered = covers[:earlier].any(axis=0)
        for position in range(len(own)):
            if not is_covered[position]:
                kept.append(start + position)
                if len(kept) == max_boxes:
                    return kept
                is_covered |= covers[earlier + position]
    return kept


def decode_ssd(offsets: np.ndarray, anchors: np.ndarray, scales: Sequence[float]) -> np.ndarray:
    """Offsets (y, x, height, width) against anchors (centre y, centre x, height, width)."""
    offsets = offsets / np.array(scales, np.float32)
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = np.exp(offsets[:, 2:].clip(max=20)) * anchors[:, 2:] / 2
    return np.concatenate([(centres - halves)[:, ::-1], (centres + halves)[:, ::-1]], axis=1)
