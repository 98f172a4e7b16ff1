"""One HTML file that works offline. A backward set is scored in the browser; a forward one comes as outlines."""

import base64
import io
import json
import re
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from reachlearn.answers import WORDS
from reachlearn.arrays import Array
from reachlearn.files import writing
from reachlearn.report import codegen, geometry, text
from reachlearn.report.forward_plots import some_steps
from reachlearn.report.plots import figure_of
from reachlearn.report.scene import Scene
from reachlearn.results.result import Result
from reachlearn.sets import BackwardSet

_ASSETS = Path(__file__).parent / "assets"
_MOST_SAMPLES = 20_000
_MOST_OUTLINES = 210


def write_page(result: Result, path: Path) -> None:
    scene, summary = Scene(result), result.summary
    data, code = _backward(scene) if scene.backward else (_forward(scene), "")
    facts = "".join(f"<dt>{escape(name)}</dt><dd>{escape(fact)}</dd>" for name, fact in text.facts(summary))
    kinds = ["learning", *["pr"] * ("precision" in result.metrics)] if scene.backward else ["bands"]
    parts = {
        "title": escape(Path(summary["output"] or "reachlearn").name),
        "answer": escape(text.answer_sentence(summary)),
        "guarantee": escape(text.guarantee_sentence(summary)),
        "facts": facts,
        "figures": "".join(_image(result, kind) for kind in kinds),
        "config": escape(yaml.safe_dump(result.config, sort_keys=False, allow_unicode=True, default_flow_style=None)),
        "data": json.dumps({"names": scene.names, **data}, separators=(",", ":")).replace("<", r"\u003c"),
        "script": code + (_ASSETS / "page.js").read_text("utf-8"),
    }
    page = re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], (_ASSETS / "page.html").read_text("utf-8"))
    with writing(path) as scratch:
        scratch.write_text(page, "utf-8")


def _image(result: Result, kind: str) -> str:
    buffer = io.BytesIO()
    figure_of(result, kind=kind).savefig(buffer, format="png", dpi=130)
    names = {"learning": "The learning curve", "pr": "Precision and recall", "bands": "Each state against time"}
    return f'<img alt="{names[kind]}" src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'


def _numbers(values: Array) -> Any:
    """Nested lists, with None for what is not finite."""
    flat = [float(f"{value:.9g}") if np.isfinite(value) else None for value in values.ravel().tolist()]
    return np.array(flat, object).reshape(values.shape).tolist()


def _answers(samples: dict[str, Array], rows: slice) -> list[list[str]]:
    pairs = zip(samples["labels"][rows].tolist(), samples["reasons"][rows])
    return [[WORDS[label], reason.partition("\n")[0][:300]] for label, reason in pairs]


def _backward(scene: Scene) -> tuple[dict[str, Any], str]:
    found, rows = scene.found, slice(None, None, len(scene.samples["labels"]) // _MOST_SAMPLES + 1)
    assert isinstance(found, BackwardSet)
    inner = scene.result.sets.get("inner")
    functions = []
    for member in (found, inner):
        tables, body = codegen.source(member, codegen.JAVASCRIPT) if member else ("", "return -1;")
        functions.append(f"(() => {{\nconst scratch = {{}};\n{tables}\nreturn x => {{\n{body}\n}};\n}})()")
    data = {
        "low": found.box.low.tolist(),
        "high": found.box.high.tolist(),
        "through": np.asarray(scene.through(found)).tolist(),
        "points": _numbers(scene.samples["points"][rows]),
        "answers": _answers(scene.samples, rows),
    }
    return data, f"const scorers = [{', '.join(functions)}];\n"


def _forward(scene: Scene) -> dict[str, Any]:
    result, size = scene.result, len(scene.names)
    planes = [sorted({min(first, max(size - 2, 0)), min(first + 1, size - 1)}) for first in range(0, min(size, 12), 2)]
    steps = some_steps(result.steps, _MOST_OUTLINES // len(planes))
    runs = scene.beside_sets(scene.samples["trajectories"][:100])[:, steps]
    return {
        "steps": steps,
        "times": result.metrics["times"][steps].tolist(),
        "planes": [{"axes": axes, "outlines": [_outline(scene, step, axes) for step in steps]} for axes in planes],
        "runs": _numbers(runs),
        "answers": _answers(scene.samples, slice(len(runs))),
    }


def _outline(scene: Scene, step: int, axes: list[int]) -> list[Any]:
    found = scene.result.at(step)
    if len(axes) == 1:
        low, high = geometry.extent(found)[:, 0]
        return [_numbers(np.array([[low, -0.5], [high, -0.5], [high, 0.5], [low, 0.5]]))]
    if field := scene.field(found, axes, 48 if len(scene.result.steps) > 1 else 240):
        return [_numbers(curve) for curve in field.curves()]
    return [_numbers(np.unique(geometry.members(found, 100)[:, axes], axis=0))]  # a segment or a point
