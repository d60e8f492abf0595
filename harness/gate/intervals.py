"""Confidence intervals for a relative change. The unit is a process, never a sample."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# The precision of the prior on the standardized effect. Any value is valid; this one is tightest
# at about the six to ten rounds where a quiet gate stops.
_PRIOR_PRECISION = 0.15


class Interval(NamedTuple):
    """Fractions: 0.02 is 2% slower. An end is infinite while there is too little to go on."""

    estimate: float
    low: float
    high: float


def paired_change(old: Sequence[float], new: Sequence[float], error_rate: float) -> Interval:
    """The ratio of the sums over rounds, less 1, in an interval that holds at every look at once.

    A ratio of sums weighs each input by its time, so a slowdown of a few inputs counts in full.
    The interval is the confidence sequence of the t-test under a Gaussian mixture (Wang and
    Ramdas, "Anytime-valid t-tests"), on each round's departure from that ratio.
    """
    rounds, ratio = len(old), sum(new) / sum(old)
    mean_old = sum(old) / rounds
    variance = sum((after - ratio * before) ** 2 for before, after in zip(old, new, strict=True)) / rounds / mean_old**2
    weight = rounds + _PRIOR_PRECISION
    level = (error_rate**2 * _PRIOR_PRECISION / weight) ** (1 / rounds)
    room = weight * level - _PRIOR_PRECISION
    radius = math.sqrt(variance * weight * (1 - level) / room) if room > 0 else math.inf
    return Interval(ratio - 1, ratio - 1 - radius, ratio - 1 + radius)


def unpaired_change(old: Sequence[float], new: Sequence[float], error_rate: float) -> Interval:
    """Welch's interval for the logarithm of the ratio of two runs' means, from one mean a process."""
    from scipy.special import stdtrit

    ratio = statistics.fmean(new) / statistics.fmean(old)
    if min(len(old), len(new)) < 2:
        return Interval(ratio - 1, -math.inf, math.inf)
    parts = [statistics.variance(side) / statistics.fmean(side) ** 2 / len(side) for side in (old, new)]
    radius = 0.0
    if sum(parts):
        freedom = sum(parts) ** 2 / (parts[0] ** 2 / (len(old) - 1) + parts[1] ** 2 / (len(new) - 1))
        radius = min(float(stdtrit(freedom, 1 - error_rate / 2)) * math.sqrt(sum(parts)), 50)
    return Interval(ratio - 1, ratio * math.exp(-radius) - 1, ratio * math.exp(radius) - 1)
