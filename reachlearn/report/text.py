"""Summaries and plans in plain words."""

import math
import shlex
import textwrap
from typing import Any

_MODELS = {
    "gp": "a Gaussian process on the yes/no answers",
    "margin": "a Gaussian process on the margins",
    "flow": "a flow learned from the trajectories",
    "svm": "a support vector machine",
    "forest": "a random forest",
    "mlp": "a neural network",
}
_PHASES = {
    "learn": "to learn",
    "fit": "to fit",
    "check": "to check",
    "search": "to search",
    "disagreement": "to compare",
}


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s" if seconds >= 10 else f"{seconds:.2g} s"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def bound(risk: float) -> str:
    """As a percentage, rounded up, since a bound must not be flattered."""
    digits = 2 - math.floor(math.log10(100 * risk))
    return f"{math.ceil(round(100 * risk * 10**digits, 6)) / 10**digits:g}%"


def sureness(confidence: float) -> str:
    return f"{100 * confidence:.12g}% confidence"


def point_text(point: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in point.items())


def columns_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)


def answer_sentence(summary: dict[str, Any]) -> str:
    if summary["volume"] is None:
        return (
            f"There is no set yet: the run is {summary['status']}."
            if summary["status"] != "failed"
            else "No set was learned."
        )
    size = f"{summary['volume']:.4g}" + (
        f" (±{100 * error / summary['volume']:.2g}%)" if (error := summary["volume_error"]) else ""
    )
    if summary["question"] == "forward":
        many = f"There are sets at {summary['sets']} steps; the last, " if summary["sets"] > 1 else "The set "
        return f"{many}at step {summary['last_step']}{',' * (summary['sets'] > 1)} has volume {size}."
    measure = {1: "length", 2: "area"}.get(len(summary["names"]), "volume")
    inner = f"; its inner set has {summary['inner_volume']:.4g}" if summary["inner_volume"] is not None else ""
    return f"The set of starting points ({', '.join(summary['names'])}) that succeed has {measure} {size}{inner}."


def _describe_backward_event(summary: dict[str, Any]) -> str:
    subject = "row of the table in" if summary.get("population") == "rows" else "point of"
    horizon = f", over a horizon of {summary['horizon']:g} s," if summary.get("horizon") else ""
    return f"a random {subject} the inner set fails{horizon}"


def _describe_forward_event(summary: dict[str, Any]) -> str:
    last_step = f"step {summary['last_step']}" + (f" ({summary['horizon']:g} s)" if summary.get("horizon") else "")
    subject = (
        f"a new run that reaches step {summary['first_step']}" if summary.get("check_samples_skipped") else "a new run"
    )
    if summary["sets"] == 1:
        return f"{subject} is outside the set at {last_step}"
    return f"{subject} leaves the sets, at any of their steps up to {last_step},"


def guarantee_sentence(summary: dict[str, Any]) -> str:
    """Return the claim, with the event that was tested, its horizon, and the number of samples that tested it."""
    if summary["risk"] is None:
        return "There is no guarantee: nothing was checked on fresh samples."
    event = (_describe_forward_event if summary["question"] == "forward" else _describe_backward_event)(summary)
    evidence = f"{summary['check_failures']} of {summary['check_samples']} fresh samples did"
    if skipped_count := summary.get("check_samples_skipped"):
        evidence += f"; {skipped_count} more ended before that step"
    if (last_count := summary.get("check_samples_at_last_step")) not in (None, summary["check_samples"]):
        evidence += f"; a run counts until it ends, and only {last_count} reached the last set"
    confidence, risk = sureness(summary["confidence"]), bound(summary["risk"])
    return f"With {confidence}, {event} with probability at most {risk} ({evidence})."


def _describe_violation_risk(summary: dict[str, Any]) -> str:
    if summary["violation_risk"] is None:
        return "the data give no bound on the chance"
    scope = ""
    if count := summary.get("violation_samples"):
        horizon = summary["violation_horizon"]
        scope = f"from {count} random runs, " + (f"over {horizon:g} s, " if horizon else "each until it ends, ")
    confidence, risk = sureness(summary["violation_confidence"]), bound(summary["violation_risk"])
    return f"{scope}the chance is at most {risk}, with {confidence}"


def facts(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """The summary's lesser figures, each with a heading."""
    backward, seconds = summary["question"] == "backward", summary["seconds"]
    uses = ", ".join(
        f"{counts['calls']} {_PHASES[role]}" for role, counts in summary["phases"].items() if counts["calls"]
    )
    calls = (
        f"{summary['calls']}"
        + (f" ({uses})" if uses else "")
        + (f", and {summary['given']} given" if summary["given"] else "")
    )
    rows = [("Calls" if backward else "Runs", calls + (f"; {summary['inside']} inside" if backward else ""))]
    if summary["weak_calls"]:
        uses = ", ".join(
            f"{n['weak_calls']} {_PHASES.get(role, 'alone')}"
            for role, n in summary["phases"].items()
            if n["weak_calls"]
        )
        rows.append(("Weak calls", f"{summary['weak_calls']} ({uses})"))
    if summary["estimated_error"] is not None:
        stopped = {"set_error": "; that is enough, so it stopped", "seconds": "; it stopped at the time limit"}
        error = f"by its own estimate, {percent(summary['estimated_error'])} of the set is misplaced"
        rows.append(("Model", f"{_MODELS[summary['model']]}; {error}{stopped.get(summary.get('stopped', ''), '')}"))
    if summary["auc"] is not None:
        rows.append(("Evaluation", f"AUC {summary['auc']:.4f}, set error {percent(summary['set_error'])}"))
    if summary["miss_rate"] is not None:
        rows.append(("Evaluation", f"{percent(summary['miss_rate'])} of the reference runs leave the sets"))
    if summary["violations"] is not None:
        whose = (
            f"of {summary['gate_samples']} points of the earlier inner set fail"
            if backward
            else "runs violate the conditions"
        )
        searched = f" ({count} found by the search)" if (count := summary.get("searched_violations")) else ""
        chance = _describe_violation_risk(summary)
        rows.append(("Violations", f"{summary['violations']} {whose}{searched}; {chance}"))
    if worst := summary.get("worst_run"):
        margin = f" (margin {worst['margin']:.4g})" if abs(worst["margin"]) < 1e30 else ""
        rows.append(("Worst run", f"from {point_text(worst['point'])}: {worst['reason']}{margin}"))
    times = (
        f"{duration(seconds['total'])} (oracle {duration(seconds['oracle'])}, learner {duration(seconds['learner'])})"
    )
    return [
        *rows,
        ("Time", times),
        *(("Note", note) for note in summary["notes"]),
        *(("FAILED", text) for text in summary["unmet"]),
    ]


def _layout(head: list[str], rows: list[tuple[str, str]]) -> str:
    lines = [textwrap.fill(sentence, 110) for sentence in head]
    wrap = {"width": 110, "subsequent_indent": " " * 14, "break_long_words": False, "break_on_hyphens": False}
    return "\n".join([*lines, "", *(textwrap.fill(f"  {name:12}{text}", **wrap) for name, text in rows)])  # type: ignore[arg-type]


def summary_text(summary: dict[str, Any]) -> str:
    status, file = summary["status"], shlex.quote(summary["output"] or "")
    head = [answer_sentence(summary), *([guarantee_sentence(summary)] if summary["volume"] is not None else [])]
    following = {
        "waiting": f"{summary['pending']} points wait: reachlearn ask {file} > answers.csv, "
        f"fill it in, then reachlearn tell {file} answers.csv",
        "interrupted": f"every answer is saved; go on with: reachlearn resume {file}",
    }
    return _layout(
        head,
        [
            *facts(summary),
            ("Result", f"{summary['output']} ({status})"),
            *([("Next", following[status])] if status in following else []),
        ],
    )


def plan_text(plan: dict[str, Any]) -> str:
    rows = [("Question", f"{plan['question']}, over {', '.join(plan['names'])}")]
    if plan["steps"]:
        rows.append(("Horizon", f"{plan['steps']} steps of {plan['period']:g} s"))
    rows.append(
        ("Method", ", ".join(f"{key} {plan[key]}" for key in ("oracle", "selection", "estimator") if plan[key]))
    )
    extra = f", and {plan['evaluation_calls']} more for the evaluation" if plan["evaluation_calls"] else ""
    rows.append(("Budget", f"{plan['budget']} calls, {plan['check_samples']} of them for the check{extra}"))
    promise = f"a risk of {bound(plan['risk'])} with {sureness(plan['confidence'])}" if plan["risk"] else "none"
    rows.append(("Guarantee", promise))
    if trial := plan["trial"]:
        reason = f" ({trial['reason']})" if trial["reason"] else ""
        rows.append(
            ("Trial call", f"{point_text(trial['point'])}: {trial['answer']}{reason}, in {duration(trial['seconds'])}")
        )
        rows.append(("Time", f"up to about {duration(plan['oracle_seconds'])} in the oracle, at the trial's pace"))
    return _layout(["The config is valid."], [*rows, *(("Note", note) for note in plan["notes"])])
