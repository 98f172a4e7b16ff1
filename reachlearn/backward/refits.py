"""When a model is fitted again, and whether the new fit replaces the previous one."""

import numpy as np

from reachlearn.backward.model import Model, Samples

SMALL_SAMPLE_COUNT = 1500  # up to it, every batch is followed by a fit, and every fit is adopted
_MIN_GROWTH = 1.05
_SIGNIFICANCE = 3.5  # standard deviations


def is_refit_due(sample_count: int, batch_count: int, fitted_sample_count: int, fitted_batch_count: int) -> bool:
    """Return True if the sample count is small, or either count has grown by 5% since the last fit.

    A fit takes time in proportion to the sample count, so one after each batch of a fixed size is quadratic in total.
    """
    return (
        sample_count <= SMALL_SAMPLE_COUNT
        or sample_count >= _MIN_GROWTH * fitted_sample_count
        or batch_count >= _MIN_GROWTH * fitted_batch_count
    )


def select_model(previous: Model | None, refit: Model, samples: Samples) -> Model:
    """Return `refit`, unless it misclassifies significantly more of `samples` than `previous` (McNemar's test).

    The test is applied to every prefix of the samples in order of falling absolute score. Most may be so near the
    boundary that no model predicts them, and their noise would hide errors elsewhere. A `refit` that is significantly
    better on all of them is still returned, or a `previous` that interpolates its labels would never be replaced.

    Training errors cannot compare models of different kinds, so a `refit` with another name is always returned.
    """
    if previous is None or previous is refit or previous.name != refit.name or len(samples) <= SMALL_SAMPLE_COUNT:
        return refit
    scores = previous.score(samples.points)
    was_correct, is_correct = (scores >= 0) == samples.inside, (refit.score(samples.points) >= 0) == samples.inside
    order = np.argsort(-abs(scores))
    losses = (was_correct.astype(int) - is_correct)[order]
    net_losses, change_counts = losses.cumsum(), abs(losses).cumsum()
    thresholds = _SIGNIFICANCE * np.sqrt(change_counts)
    is_worse = (net_losses > thresholds).any() and net_losses[-1] >= -thresholds[-1]
    return previous if is_worse else refit
