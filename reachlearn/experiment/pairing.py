"""The options of `oracle: {weak: ..., strong: ...}`."""

from typing import Literal

from reachlearn.config import Options
from reachlearn.config.experiment import OracleChoice
from reachlearn.config.fields import Count, Positive


class Pairing(Options):
    weak: OracleChoice
    strong: OracleChoice
    method: Literal["correct", "disagreement"] = "correct"
    weak_budget: Count | None = None
    timeout: Positive | None = None
    # Algorithm 4: the disagreement phase's first points, active points and batch, then the second phase's points.
    initial: Count = 200
    active: Count = 1000
    batch: Count = 100
    labels: Count = 500
