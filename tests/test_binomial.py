"""The binomial statistics against SciPy's."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from reachlearn import guarantee

DOUBTS = st.sampled_from([0.5, 0.05, 0.01, 1e-9])
SIZES = st.integers(1, 100_000)


@given(SIZES, st.floats(0, 1), st.floats(1e-6, 1 - 1e-6))
def test_the_tail_is_the_binomial_one(samples, share, risk):
    failures = int(share * samples)
    expected = stats.binom.cdf(failures, samples, risk)
    assert math.exp(guarantee.log_tail(failures, samples, risk)) == pytest.approx(expected, rel=1e-7, abs=1e-200)


@given(SIZES, st.floats(0, 1), DOUBTS)
def test_the_bound_is_clopper_and_pearsons(samples, share, doubt):
    failures = int(share * samples)
    expected = stats.beta.isf(doubt, failures + 1, samples - failures) if failures < samples else 1.0
    assert guarantee.risk_bound(failures, samples, doubt) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("risk", "doubt", "needed"), [(0.05, 1e-9, 405), (0.01, 0.01, 459), (0.9, 0.5, 1)])
def test_the_samples_needed_are_the_fewest(risk, doubt, needed):
    assert guarantee.samples_needed(risk, doubt) == needed
    assert guarantee.failures_allowed(needed, risk, doubt) == 0
    assert guarantee.failures_allowed(needed - 1, risk, doubt) == -1


@given(SIZES, st.sampled_from([1e-3, 0.013, 0.3]), DOUBTS)
def test_the_failures_allowed_are_the_most(samples, risk, doubt):
    allowed = guarantee.failures_allowed(samples, risk, doubt)
    assert stats.binom.cdf(allowed, samples, risk) <= doubt < stats.binom.cdf(allowed + 1, samples, risk)


@given(SIZES, st.sampled_from([1e-3, 0.3, 0.9]), st.sampled_from([0.0013, 0.47, 0.987]))
def test_the_quantile(samples, rate, probability):
    assert guarantee.quantile(samples, rate, probability) == stats.binom.ppf(probability, samples, rate)


def test_a_fixed_sequence_stops_at_its_first_failure():
    assert guarantee.fixed_sequence([(0, 500), (0, 600), (9, 700), (0, 800)], 0.01, 0.01) == (1, 0.01)
    assert guarantee.fixed_sequence([(5, 500), (0, 600)], 0.01, 0.01) == (
        0,
        pytest.approx(stats.beta.isf(0.01, 6, 495)),
    )


def test_a_fixed_sequence_keeps_its_confidence():
    rng, risk, doubt = np.random.default_rng(0), 0.05, 0.2
    rates = np.linspace(0.01, 0.06, 10) + 0.002
    wrong = 0
    for _ in range(400):
        draws = rng.random(400)
        chosen, claimed = guarantee.fixed_sequence([(int((draws < rate).sum()), 400) for rate in rates], risk, doubt)
        wrong += rates[chosen] > claimed
    assert 0 < wrong <= stats.binom.ppf(0.999, 400, doubt)
