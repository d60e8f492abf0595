"""Pairs the items of two sequences, in order, at the least cost."""

import numpy as np

Pair = tuple[int | None, int | None]


def align(pair_costs: np.ndarray, first_skips: np.ndarray, second_skips: np.ndarray) -> list[Pair]:
    """Each item once, with None for one that is left out. All costs are whole numbers.

    difflib would take the longest run first, which goes wrong among a network's repeated blocks.
    """
    rows, columns = pair_costs.shape
    skipped = np.concatenate([[0], np.cumsum(second_skips)])
    totals = np.empty((rows + 1, columns + 1), np.int32)
    totals[0] = skipped
    for row in range(rows):
        best = totals[row] + first_skips[row]
        best[1:] = np.minimum(best[1:], totals[row, :-1] + pair_costs[row])
        totals[row + 1] = np.minimum.accumulate(best - skipped) + skipped
    pairs: list[Pair] = []
    row, column = rows, columns
    while row or column:
        total = totals[row, column]
        if row and total == totals[row - 1, column] + first_skips[row - 1]:
            pairs.append((row := row - 1, None))
        elif column and total == totals[row, column - 1] + second_skips[column - 1]:
            pairs.append((None, column := column - 1))
        else:
            pairs.append((row := row - 1, column := column - 1))
    return pairs[::-1]


def differing(first: list[object], second: list[object], cost: int) -> np.ndarray:
    """For each item of the one and each of the other, `cost` where they differ."""
    numbers: dict[object, int] = {}
    own, other = ([numbers.setdefault(each, len(numbers)) for each in side] for side in (first, second))
    return np.where(np.not_equal.outer(own, other), np.int16(cost), np.int16(0))
