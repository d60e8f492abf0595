"""The gate's error rates, on seeded simulations of drift, bursts and per-process offsets."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.gate.intervals import Interval, Round, paired_change, unpaired_change
from harness.gate.sequence import PairedSequence
from harness.gate.verdicts import ERROR_RATE, judge, worst
from harness.results.tables import mean_and_std
from harness.workspace.limits import Limits

INPUTS = 30
NOISES = {  # spread between processes, jitter, share of samples in a burst, drift a round
    "calm": (0.002, 0.01, 0, 0),
    "offsets": (0.02, 0.01, 0, 0),
    "bursts": (0.003, 0.01, 0.15, 0),
    "everything": (0.01, 0.02, 0.1, 0.1),
}


def simulated_round(random, slowdown, noise, input_ms):
    offset, jitter, burst_share, drift = noise
    # The clock drifts over the round's turns, which go AB, BA, AB...
    speed = np.exp(random.normal(0, drift) + np.cumsum(random.normal(0, drift / 20, 2 * len(input_ms))))
    bursts = (random.random(len(speed)) < burst_share * random.choice([0, 2])) * random.exponential(0.3, len(speed))
    turns = (speed * (1 + bursts) * np.exp(random.normal(0, jitter, len(speed)))).reshape(-1, 2)
    turns[1::2] = turns[1::2, ::-1]
    times_ms = turns * input_ms[:, None] * np.exp(random.normal(0, offset, 2))
    times_ms[:, 1] *= 1 + slowdown(random)
    return [[{"invoke": ms * 1e6} for ms in side] for side in times_ms.T.tolist()]


def simulated_gate(random, slowdown, noise, *, threshold=0.02, cells=1, rounds=60):
    """The end-to-end change at the stop. A round takes one second of the budget."""
    sequence = PairedSequence(Limits(threshold=threshold, time_budget_s=rounds), INPUTS, ERROR_RATE / 2 / cells)
    input_ms, is_decided = random.uniform(8, 12, INPUTS), False
    while not is_decided:
        sequence.add_round(simulated_round(random, slowdown, noise, input_ms), [0, 0])
        changes, is_decided = sequence.look(sequence.rounds)
    return changes[0]


@pytest.mark.parametrize("noise", NOISES)
def test_at_the_threshold_itself_the_interval_holds_through_every_look(noise):
    random = np.random.default_rng(1)
    changes = [simulated_gate(random, lambda _: 0.02, NOISES[noise], rounds=20) for _ in range(200)]
    # One cell has two intervals, each with half of the 5%.
    assert np.mean([not change.low <= 0.02 <= change.high for change in changes]) <= ERROR_RATE / 2


@pytest.mark.parametrize("noise", NOISES)
def test_an_unchanged_model_raises_no_alarm_and_twice_the_threshold_is_caught(noise):
    random, threshold = np.random.default_rng(2), 0.05 if noise in ("offsets", "everything") else 0.02
    same, slower = (
        [
            simulated_gate(random, lambda _, size=size: size, NOISES[noise], threshold=threshold).verdict
            for _ in range(60)
        ]
        for size in (0, 2 * threshold)
    )
    assert same.count("regression") == 0 and same.count("pass") >= 57
    assert slower.count("regression") >= 57 and slower.count("pass") == 0


def test_thirty_cells_raise_no_more_false_alarms_than_one():
    random = np.random.default_rng(3)
    gates = [
        [simulated_gate(random, lambda _: 0.02, NOISES["everything"], cells=30, rounds=8) for _ in range(30)]
        for _ in range(40)
    ]
    assert np.mean([any(change.low > 0.02 for change in gate) for gate in gates]) <= ERROR_RATE


@pytest.mark.parametrize(
    "slowdown",
    [
        pytest.param(lambda _: (np.arange(INPUTS) % 5 == 0) * 0.3, id="a fifth of the inputs"),
        pytest.param(lambda _: (np.arange(INPUTS) == 7) * 1.8, id="one input"),
        pytest.param(lambda random: (random.random(INPUTS) < 0.2) * 0.3, id="a fifth of the calls"),
    ],
)
def test_a_slowdown_of_few_samples_counts_in_full(slowdown):
    random = np.random.default_rng(4)
    changes = [simulated_gate(random, slowdown, NOISES["bursts"]) for _ in range(40)]
    assert {change.verdict for change in changes} == {"regression"}
    assert np.median([change.change for change in changes]) == pytest.approx(0.06, abs=0.01)


def test_a_rare_stall_is_not_weighted_away():
    calm, stalled = Round(100, 100, 1e-6), Round(100, 130, 0.09)
    assert paired_change([calm, calm, stalled, calm, calm], 0.025, tolerance=0.01).estimate == pytest.approx(0.06)


def test_there_is_no_verdict_before_every_input_has_been_seen():
    sequence = PairedSequence(Limits(time_budget_s=1), INPUTS, 0.025)
    for _ in range(INPUTS // 2):
        assert sequence.look(1000) == ([], False)
        sequence.add_round([[{"invoke": 100}] * 2] * 2, [0, 0])
    assert sequence.look(1000)[1]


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
def test_verdicts_at_a_threshold_of_5_percent(interval, early, at_the_end):
    assert [judge(Interval(*interval), 0.05, is_last_look=last) for last in (False, True)] == [early, at_the_end]


def test_a_regression_outranks_a_failure_and_nothing_is_no_pass():
    assert (worst(["pass", "failed", "regression"]), worst(["pass", "inconclusive"]), worst([])) == (
        "regression",
        "inconclusive",
        "failed",
    )


def test_the_unpaired_interval_is_welchs():
    random = np.random.default_rng(5)
    old, new = random.normal(100, 0.3, 3), random.normal(104, 0.6, 5)
    expected = stats.ttest_ind(np.log(new), np.log(old), equal_var=False).confidence_interval(0.95)
    assert unpaired_change(old.tolist(), new.tolist(), 0.05)[1:] == pytest.approx(np.expm1(expected), abs=2e-4)
    assert unpaired_change([100], new.tolist(), 0.05).high == math.inf


@given(st.floats(1e-3, 1e6), st.floats(1e-5, 1e5))
def test_a_table_cell_keeps_three_digits_and_never_shows_a_spread_as_zero(mean, std):
    shown_mean, shown_std = map(float, mean_and_std(mean, std).rstrip(")").split(" ("))
    assert shown_mean == pytest.approx(mean, rel=0.0051) and shown_std == pytest.approx(std, rel=0.34) and shown_std > 0
