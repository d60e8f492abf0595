"""The gate's error rates, on seeded simulations of drift, bursts and per-process offsets."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.analysis.intervals import Interval, RoundTotals, paired_change, round_of, unpaired_change
from harness.analysis.sequence import PairedSequence
from harness.analysis.verdicts import ERROR_RATE, error_rate_of_one, judge, worst
from harness.render.tables import mean_and_std
from harness.workspace.limits import Limits

INPUTS, WARM_UP_CALLS, PAIR_S = 30, 4, 0.021
NOISES = {  # spread between processes, jitter, share of samples in a burst, drift a round
    "calm": (0.002, 0.01, 0, 0),
    "offsets": (0.02, 0.01, 0, 0),
    "bursts": (0.003, 0.01, 0.15, 0),
    "everything": (0.01, 0.02, 0.1, 0.1),
}


def simulated_round(random, slowdowns, noise, input_ms, pairs):
    """`slowdowns` give each side's share of extra time, from the calls' numbers."""
    offset, jitter, burst_share, drift = noise
    # The clock drifts over the round's turns, which go AB, BA, AB...
    speed = np.exp(random.normal(0, drift) + np.cumsum(random.normal(0, drift / 20, 2 * pairs)).clip(-0.5, 0.5))
    bursts = (random.random(len(speed)) < burst_share * random.choice([0, 2])) * random.exponential(0.3, len(speed))
    turns = (speed * (1 + bursts) * np.exp(random.normal(0, jitter, len(speed)))).reshape(-1, 2)
    turns[1::2] = turns[1::2, ::-1]
    times_ms = turns * np.resize(input_ms, pairs)[:, None] * np.exp(random.normal(0, offset, 2))
    for side, slowdown in enumerate(slowdowns):
        times_ms[:, side] *= 1 + slowdown(random, np.arange(pairs) + WARM_UP_CALLS + 1)
    return [[{"invoke": ms * 1e6} for ms in side] for side in times_ms.T.tolist()]


def steady(share):
    return lambda random, calls: share


def simulated_gate(random, slowdown, noise, *, threshold=0.02, cells=1, budget_s=60, baseline=None):
    """The end-to-end change at the stop, for a model of 10 ms."""
    limits = Limits({"end-to-end": threshold, "invoke": threshold}, {}, budget_s)
    sequence = PairedSequence(limits, INPUTS, error_rate_of_one([limits] * cells))
    input_ms, elapsed_s = random.uniform(8, 12, INPUTS), 0
    while step := sequence.next_step(elapsed_s):
        pairs = min(step.long_lived_pairs, int(step.max_s / PAIR_S)) if step.long_lived_pairs else INPUTS
        sides = simulated_round(random, (baseline or steady(0), slowdown), noise, input_ms, pairs)
        sequence.add_round(step, sides, {}, seconds := pairs * PAIR_S + 0.4)
        elapsed_s += seconds
    return sequence.changes[0]


@pytest.mark.parametrize("noise", NOISES)
def test_the_interval_of_fresh_rounds_holds_through_every_look(noise):
    random, input_ms, misses = np.random.default_rng(1), np.linspace(8, 12, INPUTS), []
    for _ in range(200):
        rounds = []
        for _ in range(20):
            sides = simulated_round(random, (steady(0), steady(0.02)), NOISES[noise], input_ms, INPUTS)
            rounds.append(round_of(*([each["invoke"] for each in side] for side in sides), is_representative=True))
        # One cell has two intervals, each with half of the 5%.
        misses.append(any(not paired_change(rounds[:count], ERROR_RATE / 2).holds(0.02) for count in range(4, 21)))
    assert np.mean(misses) <= ERROR_RATE / 2


@pytest.mark.parametrize("noise", NOISES)
def test_an_unchanged_model_raises_no_alarm_and_twice_the_threshold_is_caught(noise):
    random, threshold = np.random.default_rng(2), 0.05 if noise in ("offsets", "everything") else 0.02
    same, slower = (
        [simulated_gate(random, steady(size), NOISES[noise], threshold=threshold).verdict for _ in range(60)]
        for size in (0, 2 * threshold)
    )
    assert same.count("regression") == 0 and same.count("pass") >= 51  # the rest are inconclusive
    assert slower.count("regression") >= 57 and slower.count("pass") == 0


def test_thirty_unchanged_cells_raise_no_more_false_alarms_than_one_may():
    random = np.random.default_rng(3)
    gates = [
        {simulated_gate(random, steady(0), NOISES["everything"], threshold=0.05, cells=30).verdict for _ in range(30)}
        for _ in range(20)
    ]
    assert np.mean(["regression" in verdicts for verdicts in gates]) <= ERROR_RATE
    assert np.mean([verdicts == {"pass"} for verdicts in gates]) >= 0.9


KINDS = {  # each is worth 10% over 500 calls
    "a fifth of the inputs": lambda random, calls: (calls % 5 == 0) * 0.5,
    "one input": lambda random, calls: (calls % INPUTS == 7) * 3.0,
    "a fifth of the calls": lambda random, calls: (random.random(len(calls)) < 0.2) * 0.5,
    "every 50th call": lambda random, calls: (calls % 50 == 0) * 5.0,
    "every 120th call": lambda random, calls: (calls % 120 == 0) * 12.0,
    "every 300th call": lambda random, calls: (calls % 300 == 0) * 30.0,
    "one call in 50": lambda random, calls: (random.random(len(calls)) < 0.02) * 5.0,
    "drift": lambda random, calls: calls / 2500,
    "from the 400th call on": lambda random, calls: (calls > 400) * 0.5,
}


@pytest.mark.parametrize("noise", ["calm", "bursts"])
@pytest.mark.parametrize("kind", KINDS)
def test_no_kind_of_slowdown_passes(kind, noise):
    random = np.random.default_rng(4)
    changes = [simulated_gate(random, KINDS[kind], NOISES[noise], threshold=0.05) for _ in range(30)]
    verdicts = [change.verdict for change in changes]
    assert set(verdicts) <= {"regression", "inconclusive"} and verdicts.count("regression") >= 26
    assert np.median([change.change for change in changes]) >= 0.075


@pytest.mark.parametrize("kind", KINDS)
def test_a_stall_or_drift_that_both_sides_have_keeps_the_rate_of_false_alarms(kind):
    random, slowdown = np.random.default_rng(5), KINDS[kind]
    gates = [simulated_gate(random, slowdown, NOISES["calm"], threshold=0.05, baseline=slowdown) for _ in range(80)]
    assert np.mean([change.verdict == "regression" for change in gates]) <= ERROR_RATE


def test_a_drift_that_has_not_reached_the_threshold_yet_is_followed():
    change = simulated_gate(
        np.random.default_rng(6), lambda _, calls: calls * 0.04 / 500, NOISES["calm"], threshold=0.05
    )
    assert (change.verdict, change.calls > 500) == ("regression", True)


@pytest.mark.parametrize("is_last_look", [False, True])
@pytest.mark.quick
def test_weighting_calm_rounds_up_does_not_pass_a_regression(is_last_look):
    calm, stalled = RoundTotals(100, 103, 1e-6), RoundTotals(100, 112.3, 0.008)
    interval = paired_change([calm, stalled, calm, calm], 0.025)
    assert interval.estimate == pytest.approx(0.05325)
    assert judge(interval, 0.05, is_last_look=is_last_look) != "pass"


@given(st.lists(st.tuples(st.floats(1, 1e4), st.floats(1, 1e4), st.floats(0, 1)), min_size=1, max_size=12))
@pytest.mark.quick
def test_an_interval_holds_the_change_of_the_total_and_stays_above_minus_100_percent(rounds):
    estimate, low, high = paired_change([RoundTotals(*each) for each in rounds], 0.025)
    old, new, _ = np.sum(rounds, axis=0)
    assert estimate == pytest.approx(new / old - 1, abs=1e-9) and low - 1e-9 <= estimate <= high + 1e-9
    assert low > -1 or (low, high) == (-math.inf, math.inf)


@pytest.mark.quick
def test_there_is_no_verdict_before_every_input_has_been_seen():
    sequence = PairedSequence(Limits({"end-to-end": 0.05}, {}, 1), INPUTS, 0.025)
    while step := sequence.next_step(1000):
        assert sequence.changes == [] or sequence.pairs >= INPUTS
        sequence.add_round(step, [[{"invoke": 100}] * 2] * 2, {}, 100)
    assert sequence.pairs >= INPUTS and sequence.changes[0].verdict == "pass"


@pytest.mark.parametrize(
    ("interval", "early", "at_the_end"),
    [
        ((0.08, 0.051, 0.2), "regression", "regression"),
        ((0.0, -0.2, 0.049), "pass", "pass"),
        ((-0.2, -0.3, -0.1), "faster", "faster"),
        ((0.055, 0.04, 0.07), "inconclusive", "regression"),
        ((0.045, 0.03, 0.06), "inconclusive", "pass"),
        ((0.045, 0.01, 0.08), "inconclusive", "inconclusive"),
        ((0.0, -math.inf, math.inf), "inconclusive", "inconclusive"),
    ],
)
@pytest.mark.quick
def test_verdicts_at_a_threshold_of_5_percent(interval, early, at_the_end):
    assert [judge(Interval(*interval), 0.05, is_last_look=last) for last in (False, True)] == [early, at_the_end]


@pytest.mark.quick
def test_a_regression_outranks_a_failure_and_nothing_is_no_pass():
    assert (worst(["pass", "failed", "regression"]), worst(["pass", "inconclusive"]), worst([])) == (
        "regression",
        "inconclusive",
        "failed",
    )


@pytest.mark.quick
def test_the_unpaired_interval_is_welchs():
    random = np.random.default_rng(5)
    old, new = random.normal(100, 0.3, 3), random.normal(104, 0.6, 5)
    expected = stats.ttest_ind(np.log(new), np.log(old), equal_var=False).confidence_interval(0.95)
    assert unpaired_change(old.tolist(), new.tolist(), 0.05)[1:] == pytest.approx(np.expm1(expected), abs=2e-4)
    assert unpaired_change([100], new.tolist(), 0.05).high == math.inf


@given(st.floats(1e-3, 1e6), st.floats(1e-5, 1e5))
@pytest.mark.quick
def test_a_table_cell_keeps_three_digits_and_never_shows_a_spread_as_zero(mean, std):
    shown_mean, shown_std = map(float, mean_and_std(mean, std).rstrip(")").split(" ("))
    assert shown_mean == pytest.approx(mean, rel=0.0051) and shown_std == pytest.approx(std, rel=0.34) and shown_std > 0
