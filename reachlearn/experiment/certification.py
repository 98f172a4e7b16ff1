"""From a labelled verification batch to the inner set and its risk bound."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from reachlearn import guarantee
from reachlearn.answers import INSIDE
from reachlearn.arrays import Array, Rng
from reachlearn.backward.inner import exclude_points
from reachlearn.results.ledger import SAMPLES, Batch, Ledger
from reachlearn.sets import BackwardSet
from reachlearn.sets.base import Stored

_VOLUME_SAMPLE_COUNT = 10_000
_MAX_EXCLUDED_FRACTION = 0.1
_MIN_KEPT_FRACTION = 0.9  # of the largest verified set, for a smaller one to be preferred to cutting balls out of it
_RADIUS_SCALES = 0.5 ** np.arange(20)


@dataclass(frozen=True)
class Certificate:
    inner_set: BackwardSet
    risk: float
    failure_count: int
    sample_count: int


def split_labelled_points(batches: Iterable[Batch]) -> tuple[Array, Array]:
    """Return the points of `batches` that are labelled inside, and their other labelled points."""
    parts = [(batch.points[batch.answered], batch.answers.labels[batch.answered] == INSIDE) for batch in batches]
    points, is_inside = map(np.concatenate, zip(*parts))
    return points[is_inside], points[~is_inside]


@dataclass(frozen=True)
class InnerSetVerifier:
    """`significance_level` is that of the binomial tests. `table_rows` is the population, if the oracle is a table."""

    ledger: Ledger
    significance_level: float
    is_deterministic: bool
    table_rows: Array | None

    def compute_certificate(self, batch: Batch, rng: Rng) -> Certificate:
        """Test the nested sets that `batch` has frozen, and return the largest that passes.

        With a deterministic oracle it must also hold no point that has failed. Every set that passes a fixed-sequence
        test has the tested risk, so choosing among them costs no confidence.
        """
        frozen_set, thresholds = Stored.from_arrays(batch.frozen, "set/"), batch.frozen["thresholds"]
        has_failed = (batch.answers.labels != INSIDE) | batch.retried
        scores = frozen_set.scorer(frozen_set.domain.features(batch.points))
        counts = [(int(has_failed[scores >= level].sum()), int((scores >= level).sum())) for level in thresholds]
        stated_risk = float(batch.frozen["risk"])
        tested_risk = float(batch.frozen.get("tested_risk", stated_risk))
        last_index, risk = guarantee.fixed_sequence(counts, tested_risk, self.significance_level)
        candidates = [
            Certificate(replace(frozen_set, threshold=float(level)), risk, *count)
            for level, count in zip(thresholds[: last_index + 1], counts)
        ]
        certificate = candidates[-1]
        if self.is_deterministic:
            failures = split_labelled_points(self.ledger.of(SAMPLES))[1]
            failures = failures[certificate.inner_set.contains(failures)]
            clean = next((item for item in reversed(candidates) if not item.inner_set.contains(failures).any()), None)
            is_too_small = clean is None or clean.sample_count < _MIN_KEPT_FRACTION * certificate.sample_count
            if clean is None or (is_too_small and risk < stated_risk):
                certificate = self._exclude_failures(certificate, failures, stated_risk, rng)
            else:
                certificate = clean
        return replace(certificate, risk=max(certificate.risk, stated_risk))

    def _exclude_failures(self, certificate: Certificate, failures: Array, stated_risk: float, rng: Rng) -> Certificate:
        """Cut a ball around each failure out of a verified set.

        A subset does not inherit a risk bound: all failures could lie in the part that remains. If a fraction h of the
        set is removed, the bound is risk / (1 - h). The balls shrink until that is within `stated_risk`, if it can be.
        """
        whole_set, successes = certificate.inner_set, split_labelled_points(self.ledger.of(SAMPLES))[0]
        has_slack = certificate.risk < stated_risk
        max_fraction = 1 - certificate.risk / stated_risk if has_slack else _MAX_EXCLUDED_FRACTION
        if self.table_rows is None:
            population = whole_set.sample(_VOLUME_SAMPLE_COUNT, rng)
        else:  # removing a row that is known to fail can only lower the risk
            population = self.table_rows[exclude_points(whole_set, failures, successes, 0).contains(self.table_rows)]
        for scale in _RADIUS_SCALES:
            subset = exclude_points(whole_set, failures, successes, scale)
            fraction = self._bound_fraction(int((~subset.contains(population)).sum()), len(population))
            if fraction <= max_fraction:
                break
        return replace(certificate, inner_set=subset, risk=min(1.0, certificate.risk / (1 - fraction)))

    def _bound_fraction(self, count: int, total: int) -> float:
        """Return an upper bound on the fraction of the population that `count` of `total` points stand for."""
        if self.table_rows is not None:
            return count / max(total, 1)
        reserved_level = self.significance_level * guarantee.RESERVED_SIGNIFICANCE
        return guarantee.risk_bound(count, total, reserved_level / len(_RADIUS_SCALES))
