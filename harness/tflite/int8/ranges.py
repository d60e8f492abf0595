"""The range that each tensor's 256 steps should span."""

import numpy as np

from harness.tflite.editing import Editable
from harness.tflite.int8.calibration import Observed

Range = tuple[float, float]

_SIGMOID_FLAT = 8.0
_TOLD_APART = {"HARD_SWISH": (-3, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "TANH": (-4, 4)}
_SHARES = np.geomspace(1, 0.08, 32)
_BINS = 2048
_FAINTEST = 0.003  # of the channels' mean variance


def useful_ranges(model: Editable, observed: Observed, answers: list[int], *, clips_outliers: bool) -> dict[int, Range]:
    """Without the values that the next operator cannot tell apart, and perhaps without rare ones."""
    ranges, kept_whole = {}, _never_averaged(model, answers)
    for number, (low, high) in observed.ranges.items():
        least, most = (-np.inf, np.inf) if number in model.outputs else _told_apart(model, number)
        ranges[number] = low, high = max(low, least), min(high, most)
        if clips_outliers and number not in kept_whole and number not in model.inputs and low < high:
            ranges[number] = _least_squares(np.concatenate(observed.values[number]).clip(low, high), low, high)
    return ranges


def _told_apart(model: Editable, number: int) -> Range:
    readers = {model.kind(each): each for each in model.readers(number)}
    if len(readers) < len(model.readers(number)):
        return -np.inf, np.inf
    if readers.keys() == {"LOGISTIC", "MUL"} and readers["LOGISTIC"].outputs[0] in readers["MUL"].inputs:  # swish
        return -_SIGMOID_FLAT, np.inf
    return _TOLD_APART.get(next(iter(readers)), (-np.inf, np.inf)) if len(readers) == 1 else (-np.inf, np.inf)


def _never_averaged(model: Editable, answers: list[int]) -> set[int]:
    """What reaches an answer with no pooling on the way. There the rare peak is the answer, such as a small object."""
    found = set(answers)
    for operator in reversed(model.operators):
        if model.kind(operator) not in ("MEAN", "SUM", "AVERAGE_POOL_2D") and found.intersection(operator.outputs):
            found.update(operator.inputs)
    return found


def _least_squares(values: np.ndarray, low: float, high: float) -> Range:
    """Each channel's error counts against its own variance: a faint channel may matter as much as a strong one."""
    variances = values.var(axis=0, dtype=np.float64)
    weights = np.broadcast_to(1 / (variances + _FAINTEST * variances.mean() + 1e-20), values.shape)
    counts, edges = np.histogram(values, _BINS, (low, high), weights=weights)
    centres, lows, highs = (edges[1:] + edges[:-1]) / 2, low * _SHARES, high * _SHARES
    below = np.square(np.maximum(lows[:, None] - centres, 0)) @ counts
    above = np.square(np.maximum(centres - highs[:, None], 0)) @ counts
    rounding = weights[values != 0].sum() * np.square(np.subtract.outer(lows, highs) / 255) / 12
    errors = rounding + np.add.outer(below, above)
    best_low, best_high = np.unravel_index(errors.argmin(), errors.shape)
    return float(lows[best_low]), float(highs[best_high])
