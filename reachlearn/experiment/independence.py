"""Detects trajectories that come from a replayed random generator, which no binomial bound holds for."""

import hashlib
import math
from collections.abc import Iterable

import numpy as np

from reachlearn import guarantee
from reachlearn.answers import UNKNOWN
from reachlearn.arrays import Array
from reachlearn.results.ledger import Batch

_FALSE_ALARM_PROBABILITY = 1e-6
_TESTED_LAG_COUNT = 5


def has_periodic_repeats(values: Array) -> bool:
    """Return True if equal `values` (n,) recur at some fixed lag far more often than independent draws would.

    Independent draws from a discrete distribution repeat too, but at no particular lag. A generator that restarts
    repeats at the lag between two workers, or between a run and its extension.
    """
    order = np.argsort(values, kind="stable")
    sorted_values: Array = values[order]
    is_repeat: Array = sorted_values[1:] == sorted_values[:-1]
    repeat_lags: Array = np.diff(order)[is_repeat]
    lags, lag_counts = np.unique(repeat_lags, return_counts=True)
    value_counts, count = np.unique(values, return_counts=True)[1].astype(float), len(values)
    match_probability = float((value_counts * (value_counts - 1)).sum()) / max(count * (count - 1), 1)
    # Overlapping pairs are dependent, which can halve the exponent of the binomial tail; hence the factor of two.
    log_level = 2 * math.log(_FALSE_ALARM_PROBABILITY / max(count, 1))
    return any(
        guarantee.log_tail(int((values[lag:] != values[:-lag]).sum()), count - lag, 1 - match_probability) < log_level
        for lag in lags[np.argsort(-lag_counts, kind="stable")[:_TESTED_LAG_COUNT]].tolist()
    )


def has_replayed_trajectories(batches: Iterable[Batch]) -> bool:
    """Return True if the trajectories of `batches`, in order of index, repeat periodically."""
    digests = [
        hashlib.blake2b(batch.answers.trajectories[row].tobytes(), digest_size=8).digest()
        for batch in batches
        if batch.answers.trajectories is not None
        for row in np.flatnonzero(batch.answers.labels != UNKNOWN)
    ]
    return has_periodic_repeats(np.frombuffer(b"".join(digests), np.uint64))
