"""Exact binomial statistics. Plain `math`, so that checking a config imports nothing heavy."""

import math
from bisect import bisect_left
from collections.abc import Sequence

# The fraction of 1 - confidence that is kept back for the secondary bounds that a certificate may need.
RESERVED_SIGNIFICANCE = 1e-6


def get_significance_level(confidence: float) -> float:
    """Return the significance level of a certificate's main test."""
    return (1 - confidence) * (1 - RESERVED_SIGNIFICANCE)


def log_tail(failures: int, samples: int, risk: float) -> float:
    """log P(at most `failures` of `samples` fail), when each fails with probability `risk`."""
    if failures >= samples or risk <= 0:
        return 0.0
    if risk >= 1 or failures < 0:
        return -math.inf
    if failures > samples * risk:  # the series below shrinks only on the left of the mode
        return math.log1p(-math.exp(log_tail(samples - failures - 1, samples, 1 - risk)))
    last = math.lgamma(samples + 1) - math.lgamma(failures + 1) - math.lgamma(samples - failures + 1)
    last += failures * math.log(risk) + (samples - failures) * math.log1p(-risk)
    total = term = 1.0
    for count in range(failures, 0, -1):
        term *= count * (1 - risk) / ((samples - count + 1) * risk)
        total += term
        if term < 1e-17 * total:
            break
    return last + math.log(total)


def shows(failures: int, samples: int, risk: float, significance_level: float) -> bool:
    """Whether the outcome proves a failure rate of at most `risk`, at confidence 1 - `significance_level`."""
    return log_tail(failures, samples, risk) <= math.log(significance_level)


def risk_bound(failures: int, samples: int, significance_level: float) -> float:
    """The least risk that the outcome proves: the one-sided Clopper-Pearson bound."""
    low, high = 0.0, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if shows(failures, samples, middle, significance_level) else (middle, high)
    return high


def samples_needed(risk: float, significance_level: float) -> int:
    """The fewest samples that can prove `risk`, which they do if none fails."""
    fewest = max(1, math.floor(math.log(significance_level) / math.log1p(-risk)))
    return fewest if shows(0, fewest, risk, significance_level) else fewest + 1


def failures_allowed(samples: int, risk: float, significance_level: float) -> int:
    """The most failures that still prove `risk`; -1 if even none would not."""
    return (
        bisect_left(range(samples + 1), True, key=lambda count: not shows(count, samples, risk, significance_level)) - 1
    )


def quantile(samples: int, rate: float, probability: float) -> int:
    """The least count that a binomial variable stays at or below with this probability."""
    target = math.log(probability)
    return bisect_left(range(samples + 1), True, key=lambda count: log_tail(count, samples, rate) >= target)


def fixed_sequence(outcomes: Sequence[tuple[int, int]], risk: float, significance_level: float) -> tuple[int, float]:
    """Test nested sets in their frozen order, strictest first; each outcome is (failures, samples).

    Returns the last set before the first that fails, and the risk that holds for it. Stopping at the first
    failure is what lets every test use the whole confidence. If the strictest fails, its own bound is returned.
    """
    passed = next(
        (index for index, outcome in enumerate(outcomes) if not shows(*outcome, risk, significance_level)),
        len(outcomes),
    )
    return (passed - 1, risk) if passed else (0, risk_bound(*outcomes[0], significance_level))
