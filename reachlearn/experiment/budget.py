"""How a budget is shared between learning and the check, settled before any call."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from reachlearn import guarantee
from reachlearn.config import Config
from reachlearn.errors import InputError

CHECK_SHARE = {"backward": 0.3, "forward": 0.5}
STRICTEST_SHARE = 0.88  # of the loosest set's volume, in a backward check
_SHORTFALL = 1e-3  # the chance that too few points fall in the strictest set
_EXCLUSION_MARGIN = 0.01  # the fraction of an inner set that may be removed without raising its stated risk
_FEWEST_TO_LEARN = 20
_AMPLE_FAILURES = 500  # a forward threshold with this many runs beyond it is sharp enough


@dataclass(frozen=True)
class Check:
    samples: int
    risk: float
    significance_level: float

    def reserve_exclusion_margin(self) -> Check:
        """Return a check of a slightly lower risk if the samples allow, so that failures can be cut out afterwards."""
        risk = self.risk * (1 - _EXCLUSION_MARGIN)
        return replace(self, risk=risk) if guarantee.shows(1, self.samples, risk, self.significance_level) else self

    @property
    def strictest_share(self) -> float:
        """How small the strictest of the nested sets can be, and still catch enough points to prove the risk."""
        needed = guarantee.samples_needed(self.risk, self.significance_level)
        share = guarantee.risk_bound(needed - 1, self.samples, _SHORTFALL) if needed < self.samples else 1.0
        return share if share < 0.995 else 1.0


def least_risk(config: Config, samples: int) -> float:
    """What a check of this size shows if no sample fails."""
    counted = samples if config.forward else max(1, guarantee.quantile(samples, STRICTEST_SHARE, _SHORTFALL))
    return min(
        guarantee.risk_bound(0, counted, guarantee.get_significance_level(config.guarantee.confidence)), 1 - 1e-12
    )


def sized(config: Config, samples: int) -> Check:
    """The check that this many samples make: of the asked risk, or else of the least that they can show."""
    return Check(
        samples,
        config.guarantee.risk or least_risk(config, samples),
        guarantee.get_significance_level(config.guarantee.confidence),
    )


def plan_check(config: Config, budget: int, spent: int = 0) -> Check | None:
    """The check that `budget` allows when `spent` of it is gone. A risk that it cannot buy is refused."""
    asked = config.guarantee
    if asked is None:
        return None
    significance_level, left = guarantee.get_significance_level(asked.confidence), budget - spent
    to_learn = max(0, min(_FEWEST_TO_LEARN, budget // 2) - spent)
    needed = guarantee.samples_needed(asked.risk, significance_level) if asked.risk else 1
    if asked.samples and asked.samples < needed:
        raise InputError(f"this risk and confidence need at least {needed:,} samples", ("guarantee", "samples"))
    least = asked.samples or needed
    if least + to_learn > left:
        what = (
            f"a risk of {asked.risk:g} at confidence {asked.confidence:.12g} needs" if asked.risk else "the check takes"
        )
        raise InputError(
            f"{what} {least:,} fresh samples, which a budget of {budget:,} cannot buy. The least budget is "
            f"{spent + least + max(0, _FEWEST_TO_LEARN - spent):,}, and {spent + 2 * least:,} "
            "leaves enough to learn from",
            ("guarantee", "risk" if asked.risk else "samples"),
        )
    share = int(CHECK_SHARE[config.kind] * budget)
    if asked.samples or not asked.risk:
        return sized(config, asked.samples or max(1, min(share, left - to_learn)))
    if config.forward:
        wanted = min(share, int(_AMPLE_FAILURES / asked.risk))
    else:
        sizes = range(needed, 2 * needed + 100)
        wanted = sizes[
            bisect_left(sizes, True, key=lambda n: guarantee.shows(needed - 1, n, STRICTEST_SHARE, _SHORTFALL))
        ]
    return sized(config, max(needed, min(wanted, left - max(to_learn, budget // 5 - spent))))
