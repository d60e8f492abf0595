"""What long-lived pairs of processes show and fresh ones cannot: rare stalls, and slowing down with age."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

from harness.analysis.intervals import Interval, RoundTotals, ratio_variance, t_quantile

LONG_LIVED_CALLS = 500
MIN_JUDGED_CALLS = 12
_MIN_TIME_CAP_S = 20.0
_BATCHES = 6

Times = tuple[Sequence[float], Sequence[float]]  # of one pair of processes: the baseline's and the candidate's


def time_cap_s(time_budget_s: float) -> float:
    """A slow model is watched for this long, in place of all the calls."""
    return max(time_budget_s / 2, _MIN_TIME_CAP_S)


def typical_ratio(times: Times) -> float | None:
    """Stalls do not move it, so its spread over rounds is that between processes."""
    ratios = [new / old for old, new in zip(*times, strict=True) if old]
    return statistics.median(ratios) if ratios else None


def mean_change(lives: Sequence[Times], error_rate: float, typical_ratios: Sequence[float] = ()) -> Interval:
    """Of the total time over all calls. With the fresh rounds' ratios, it allows for the luck of a process too."""
    old, new = ([ms for times in lives for ms in times[side]] for side in (0, 1))
    edges = [len(old) * at // _BATCHES for at in range(_BATCHES + 1)]
    batches = [RoundTotals(sum(old[start:end]), sum(new[start:end])) for start, end in pairwise(edges)]
    # Single calls overstate the doubt about a stall that comes regularly; batches, that about a steady drift.
    radius = min(
        t_quantile(len(before) - 1, error_rate) * math.sqrt(ratio_variance(before, after))
        for before, after in ((old, new), ([each.old for each in batches], [each.new for each in batches]))
    )
    if len(typical_ratios) > 1:
        spread = statistics.stdev(typical_ratios) * math.hypot(*(sum(times[0]) / sum(old) for times in lives))
        radius = math.hypot(radius, t_quantile(len(typical_ratios) - 1, error_rate) * spread)
    return Interval.around(sum(new) / sum(old) - 1, radius)


def growth(times: Times, input_count: int, error_rate: float) -> Interval:
    """How much the candidate lost to the baseline from the first tenth of the calls to the last, input by input."""
    old, new = times
    window = max(len(old) // 10, min(len(old) // 2, 30))
    gap = len(old) - window
    if gap - gap % input_count >= window:
        gap -= gap % input_count
    changes = sorted(
        new[at + gap] * old[at] / (old[at + gap] * new[at]) - 1 for at in range(window) if old[at + gap] and new[at]
    )
    # The sign test's interval for a median.
    rank = math.floor((len(changes) - t_quantile(math.inf, error_rate) * math.sqrt(len(changes))) / 2)
    if rank < 1:
        return Interval.around(0, math.inf)
    return Interval(statistics.median(changes), changes[rank - 1], changes[-rank])
