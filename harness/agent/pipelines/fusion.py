"""The paper's rule that fuses the patches' polarities with the whole image's."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence

_CLUSTER_EDGES = (0.2, 0.4, 0.6, 0.8)
CLUSTER_COUNT = len(_CLUSTER_EDGES) + 1


def polarity_of(negative: float, positive: float) -> float:
    """The top class's probability, with a minus sign for negative."""
    return float(positive if positive > negative else -negative)


def size_cluster(box: Sequence[float]) -> int | None:
    """By the box's share of the image; None for an empty box, or one that covers it all."""
    area = max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
    if not 0 < area < 1:
        return None
    # Rounded, or a box from 0.1 to 0.3 would fall just short of the edge at 0.2.
    return bisect_right(_CLUSTER_EDGES, round(area, 6))


def cluster_sums(patches: Iterable[tuple[int, float]]) -> list[float]:
    """`patches` are (cluster, polarity)."""
    sums = [0.0] * CLUSTER_COUNT
    for cluster, polarity in patches:
        sums[cluster] += polarity
    return sums


def fuse(sums: Sequence[float], image_polarity: float) -> float:
    """The value of the largest magnitude. On a tie the whole image wins, then the smaller cluster."""
    return max([image_polarity, *sums], key=abs)
