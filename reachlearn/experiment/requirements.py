"""`require`: conditions on the numbers of the summary."""

import re
from typing import Any

import numpy as np

from reachlearn.config.document import under
from reachlearn.expressions import Condition, Program, parse, variable

NUMBERS = (
    *("calls", "weak_calls", "inside", "unknown", "volume", "volume_error", "inner_volume", "risk", "confidence"),
    *("checks", "auc", "set_error", "estimated_error", "miss_rate", "violations", "violation_risk"),
)
_TIMES = ("oracle", "learner", "total")


class Requirements:
    def __init__(self, texts: list[str]) -> None:
        scope = {name: variable(name) for name in (*NUMBERS, *(f"seconds_{part}" for part in _TIMES))}
        scope["seconds"] = scope["seconds_total"]
        self.conditions = []
        for index, text in enumerate(texts):
            with under("require", index):
                self.conditions.append(Condition(parse(re.sub(r"\bseconds\.", "seconds_", text), scope), text))

    def unmet(self, summary: dict[str, Any]) -> list[str]:
        """Each condition that fails or meets a null, with the values that it saw."""
        values = summary | {f"seconds_{part}": summary["seconds"][part] for part in _TIMES}
        unmet = []
        for condition in self.conditions:
            seen = {name: values[name] for name in sorted(condition.names)}
            with np.errstate(all="ignore"):
                if None in seen.values() or not Program([condition.margin])(seen)[0] >= 0:
                    shown = (f"{name} is {'null' if value is None else f'{value:.6g}'}" for name, value in seen.items())
                    unmet.append(f"{condition.text} ({', '.join(shown)})")
        return unmet
