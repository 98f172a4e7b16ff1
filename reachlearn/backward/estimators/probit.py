"""The probit likelihood with label noise, as expectation propagation (EP) needs it."""

import numpy as np
from scipy.special import log_ndtr

from reachlearn.arrays import Array

FLIP_RATES = np.array([1e-7, 0.005, 0.01, 0.02, 0.04, 0.08, 0.15])  # the first stands for no label noise
DAMPING = 0.6  # the fraction of an EP update that is applied
IMPLIED_PROBIT = 4.0  # a label whose signed cavity probit is larger follows from the other labels
NEIGHBOUR_DISTANCE = 0.05  # in feature space; agreeing labels within it confirm one another


def match_moments(
    mean: Array, variance: Array, signs: Array, flip_rate: Array | float, floor: Array | float = 0.0
) -> tuple[Array, Array, Array]:
    """Return each label's site precision (at least `floor`), site natural mean and log predictive probability.

    `mean` and `variance` describe the cavity distributions, in units of the probit noise.
    """
    total = 1 + variance
    probits = signs * mean / np.sqrt(total)
    flips = np.where(flip_rate > FLIP_RATES[0], flip_rate, 1e-300)
    log_flipped, log_unflipped = np.log(flips), np.log1p(-2 * flips) + log_ndtr(probits)
    log_probabilities = np.logaddexp(log_flipped, log_unflipped)
    ratio = (1 - 2 * flips) * np.exp(-(probits**2) / 2 - log_probabilities) / np.sqrt(2 * np.pi)
    slope, curvature = signs * ratio / np.sqrt(total), np.clip(ratio * (probits + ratio), 0, 1) / total
    precisions = np.maximum(curvature / (1 - curvature * variance), floor)
    return precisions, precisions * (mean + slope * variance) + slope, log_probabilities


def estimate_flip_rate(signed_probits: Array, implied_count: int = 0) -> tuple[float, float]:
    """Return the likeliest of `FLIP_RATES` and its penalised log likelihood.

    `signed_probits` are cavity probits times labels. `implied_count` further labels are predicted with certainty.
    """
    correct = np.exp(log_ndtr(signed_probits))
    log_likelihoods = np.log(FLIP_RATES[:, None] + (1 - 2 * FLIP_RATES[:, None]) * correct).sum(1)
    log_likelihoods += np.log1p(-FLIP_RATES) * implied_count
    log_likelihoods[1:] -= 4  # a few mispredicted labels are likelier to be small components than noise
    return float(FLIP_RATES[log_likelihoods.argmax()]), float(log_likelihoods.max())
