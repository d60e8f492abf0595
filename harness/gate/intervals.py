"""Confidence intervals for a relative change. The unit is a process, never a sample."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# The precision of the prior on the standardized effect. Any value is valid; this one is tightest
# at about the six to ten rounds where a quiet gate stops.
_PRIOR_PRECISION = 0.15
_PROCESS_SPREAD = 0.003  # a typical one; it shapes the weights alone
_PAIRS_THAT_TELL_NOISE = 8


class Interval(NamedTuple):
    """Fractions: 0.02 is 2% slower. An end is infinite while there is too little to go on."""

    estimate: float
    low: float
    high: float


class Round(NamedTuple):
    """One fresh pair of processes."""

    old: float  # summed over its pairs
    new: float
    noise: float | None  # the variance of new / old that the scatter of its pairs implies, if they tell


def round_of(old: Sequence[float], new: Sequence[float], *, is_representative: bool) -> Round:
    """Sums, not medians: a slowdown of a few inputs then counts in full."""
    old_sum, new_sum, pairs = sum(old), sum(new), len(old)
    if not is_representative or pairs < _PAIRS_THAT_TELL_NOISE or not old_sum:
        return Round(old_sum, new_sum, None)
    scatter = sum((after - new_sum / old_sum * before) ** 2 for before, after in zip(old, new, strict=True))
    return Round(old_sum, new_sum, scatter * pairs / (pairs - 1) / old_sum**2)


def paired_change(rounds: Sequence[Round], error_rate: float, tolerance: float) -> Interval:
    """The relative change, in an interval that holds at every look at once.

    Calm rounds count for more than noisy ones. That would hide a rare, large stall of one side,
    which looks like noise; so wherever it moves the estimate by over `tolerance`, all count alike.
    """
    rounds = [each for each in rounds if each.old]
    changes = [each.new / each.old - 1 for each in rounds]
    plain = _confidence_sequence(changes, [each.old for each in rounds], error_rate)
    noises = [each.noise for each in rounds if each.noise is not None]
    if len(noises) < len(rounds):
        return plain
    # Without this much in common, a few lucky rounds outweigh the rest, and the interval is too narrow.
    shared = statistics.median(noises) + _PROCESS_SPREAD**2
    weighted = _confidence_sequence(changes, [1 / (noise + shared) for noise in noises], error_rate)
    return weighted if abs(weighted.estimate - plain.estimate) <= tolerance else plain


def _confidence_sequence(values: Sequence[float], weights: Sequence[float], error_rate: float) -> Interval:
    """That of the t-test under a Gaussian mixture, which stays valid however often it is looked at."""
    mean = statistics.fmean(values, weights)
    variance = statistics.fmean([(value - mean) ** 2 for value in values], weights)
    evidence = len(values) + _PRIOR_PRECISION
    level = (error_rate**2 * _PRIOR_PRECISION / evidence) ** (1 / len(values))
    room = evidence * level - _PRIOR_PRECISION
    radius = math.sqrt(variance * evidence * (1 - level) / room) if room > 0 else math.inf
    return Interval(mean, mean - radius, mean + radius)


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
