"""What a run has found so far, and its summary."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from reachlearn.answers import INSIDE, UNKNOWN
from reachlearn.arrays import Array
from reachlearn.experiment.plan import Plan
from reachlearn.experiment.requirements import NUMBERS
from reachlearn.results.ledger import CHECK, GIVEN, SAMPLES, WEAK, Ledger
from reachlearn.sets import LearnedSet

CLOCKS = ("total", "oracle", "selection", "fit", "evaluation")


@dataclass
class Outcome:
    status: str = "running"
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sets: dict[str, LearnedSet] = field(default_factory=dict)
    metrics: dict[str, Array] = field(default_factory=dict)
    counterexample: dict[str, Array] = field(default_factory=dict)
    is_complete: bool = False  # the sets are learned and verified; only an evaluation may remain

    def withhold_guarantee(self, reason: str) -> None:
        self.status = "uncertified"
        self.notes.append(reason)

    def claim(self, plan: Plan, ledger: Ledger, risk: float) -> None:
        """Record the risk that the check showed."""
        asked, checks = plan.config.guarantee, len(list(ledger.of(SAMPLES, CHECK)))
        self.figures.update(risk=risk, confidence=asked.confidence, checks=checks)
        if plan.system and not plan.system.settings.network:
            self.figures["horizon"] = plan.system.time(self.figures.get("last_step", plan.system.steps))
        if asked.risk and risk > asked.risk:
            self.withhold_guarantee(f"The check did not show the risk of {asked.risk:g} that was asked for.")
        if checks > 1:
            overall = max(0.0, 1 - checks * (1 - asked.confidence))
            self.notes.append(
                f"This is check number {checks}. If you extended the run because of an earlier check's result, "
                f"the confidence that all of them hold is {overall:.12g}."
            )


def summarise(about: dict[str, Any], ledger: Ledger, outcome: Outcome, output: str | None) -> dict[str, Any]:
    labels, reasons = ledger.column(SAMPLES, "labels"), ledger.column(SAMPLES, "reasons")
    seconds, notes = about["seconds"], list(outcome.notes)
    for reason, count in Counter(text.partition("\n")[0] for text in reasons[labels == UNKNOWN]).most_common(1):
        notes.append(
            f"{(labels == UNKNOWN).sum()} answers are unknown; {count} say: {reason[:200] or 'no reason given'}"
        )
    if damaged_count := about.get("damaged_records"):
        notes.append(f"The journal had {damaged_count} damaged record(s); resuming repeats the calls that they held.")
    phases: dict[str, dict[str, int]] = {}
    for batch in (*ledger.of(WEAK), *ledger.of(SAMPLES)):
        counts = phases.setdefault(batch.role, {"calls": 0, "weak_calls": 0})
        counts["weak_calls" if batch.table == WEAK else "calls"] += int(batch.answered.sum())
    summary = {
        "question": "backward" if "backward" in about["config"] else "forward",
        "status": outcome.status,
        "output": output,
        "names": about["names"],
        **dict.fromkeys(NUMBERS),
        "calls": ledger.calls(),
        "weak_calls": ledger.calls(WEAK) or None,
        "inside": int((labels == INSIDE).sum()),
        "unknown": int((labels == UNKNOWN).sum()),
        "pending": sum(int((~batch.answered).sum()) for batch in ledger.pending()),
        "phases": {role: counts for role, counts in phases.items() if role != GIVEN},
        "given": phases.get(GIVEN, {}).get("calls", 0),
        **outcome.figures,
        "seconds": {
            "oracle": seconds["oracle"],
            "learner": seconds["selection"] + seconds["fit"],
            "total": seconds["total"],
        },
        **{f"{part}_seconds": seconds[part] for part in CLOCKS[2:]},
        "unmet": [],
        "notes": notes,
    }
    return {key: _plain(value) for key, value in summary.items()}


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return (float(value) if math.isfinite(value) else None) if isinstance(value, float) else value
