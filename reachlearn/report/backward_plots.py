"""A backward set with its samples."""

from typing import Any

import numpy as np

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, WORDS
from reachlearn.errors import InputError
from reachlearn.report import drawing
from reachlearn.report.drawing import BLUE, GREY, ORANGE, PURPLE, RED, SKY
from reachlearn.report.scene import Scene
from reachlearn.sets import BackwardSet

_MARKS = {INSIDE: ("o", BLUE, 7), OUTSIDE: ("x", RED, 9), UNKNOWN: ("D", PURPLE, 22)}
_SETS = {"estimate": ("set", SKY, 0.2), "inner": ("inner set", BLUE, 0.2)}
_DISAGREEMENT = {
    "disagreement_outer": ("the oracles may disagree (D⁺)", ORANGE, 0.3),
    "disagreement_inner": ("they disagree (D⁻)", RED, 0.6),
    "estimate": ("set", GREY, 0.08),
}


def _sets(ax: Any, scene: Scene, axes: list[int], styles: dict[str, Any], side: int) -> None:
    assert isinstance(scene.found, BackwardSet)
    for name, (label, colour, opacity) in styles.items():
        if name in scene.result.sets:
            field = scene.field(scene.result.sets[name], axes, side // 2 if scene.projects else side)
            drawing.region(ax, field, colour, opacity, label)
    box = scene.found.box
    limits = np.array([box.low, box.high]).T[axes]
    ax.set(xlim=limits[0], ylim=limits[1], xlabel=scene.names[axes[0]], ylabel=scene.names[axes[1]])


def _by_label(ax: Any, places: Any, labels: Any) -> None:
    for label, (marker, colour, size) in _MARKS.items():
        if (rows := labels == label).any():
            style = {"marker": marker, "linewidths": 0.6 * (marker == "x"), "rasterized": rows.sum() > 5000}
            ax.scatter(*places[rows].T, size, colour, label=WORDS[label], zorder=3, **style)


def plane(ax: Any, scene: Scene, axes: list[int], side: int = 300) -> None:
    _sets(ax, scene, axes, _SETS, side)
    rows = scene.near(axes)
    _by_label(ax, scene.samples["points"][rows][:, axes], scene.samples["labels"][rows])
    drawing.question(ax, scene, axes)


def line(ax: Any, scene: Scene, axes: list[int]) -> None:
    for height, (name, (label, colour, _)) in zip((1.0, 0.8), _SETS.items()):
        if name in scene.result.sets and (field := scene.field(scene.result.sets[name], axes, 4000)):
            ax.fill_between(field.places[:, 0], 0, height, field.scores >= 0, color=colour, alpha=0.3, label=label)
    rows = scene.near(axes)
    labels = scene.samples["labels"][rows]
    _by_label(ax, np.column_stack([scene.samples["points"][rows, axes[0]], (labels + 1) / 2]), labels)
    ax.set(xlabel=scene.names[axes[0]], yticks=[0, 0.5, 1], yticklabels=["outside", "unknown", "inside"])


def batches(ax: Any, scene: Scene, axes: list[int]) -> None:
    _sets(ax, scene, axes, {"estimate": ("set", GREY, 0.08)}, 300)
    samples = scene.samples
    rows = scene.near(axes) & (samples["role"] != "check")
    dots = ax.scatter(*samples["points"][rows][:, axes].T, 9, samples["batch"][rows], linewidths=0, zorder=3)
    ax.figure.colorbar(dots, ax=ax, label="batch")


def disagreement(ax: Any, scene: Scene, axes: list[int]) -> None:
    if "disagreement_outer" not in scene.result.sets:
        raise InputError("only a run with two oracles and 'method: disagreement' has a region of disagreement")
    _sets(ax, scene, axes, _DISAGREEMENT, 400)
    ax.scatter(*scene.samples["points"][scene.near(axes)][:, axes].T, 3, GREY, linewidths=0, label="strong calls")
