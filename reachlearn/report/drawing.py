"""The colours and strokes that all figures share."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from reachlearn.arrays import Array, grid
from reachlearn.report import conditions
from reachlearn.report.geometry import Field
from reachlearn.report.scene import Scene

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, SKY, GREEN, RED, ORANGE, PURPLE, GREY = "#0072b2", "#56b4e9", "#009e73", "#d55e00", "#e69f00", "#cc79a7", "#666"
CYCLE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, GREY, "#000")


def region(ax: Any, field: Field | None, colour: Any, opacity: float, label: str | None = None, **style: Any) -> bool:
    """Fill where the field is zero or more, and say whether that is anywhere."""
    curves = field.curves() if field else []
    if curves:
        path = Path.make_compound_path(*(Path(curve, closed=True) for curve in curves))
        style = {"edgecolor": colour, "linewidth": 1.0, **style}
        ax.add_patch(PathPatch(path, facecolor=to_rgba(colour, opacity), label=label, **style))
        ax.autoscale_view()
    return bool(curves)


def window(ax: Any, side: int = 300) -> Array:
    """A grid over what the axes show, which then stay as they are."""
    low, high = np.array([ax.get_xlim(), ax.get_ylim()]).T
    ax.set_autoscale_on(False)
    return grid(low, high, side).reshape(side, side, 2)


def forbidden(ax: Any, scene: Scene, places: Array, values: dict[str, Any]) -> None:
    if (margin := conditions.margin(scene.result, "constraints", values, places.shape[:2])) is not None:
        region(ax, Field(places, -margin - 1e-12), GREY, 0.12, "breaks a constraint", linewidth=0, zorder=0)


def question(ax: Any, scene: Scene, axes: list[int], **clock: float) -> None:
    """The target and the constraints in a plane."""
    places, point = window(ax), scene.through(scene.found) if scene.backward else None
    values: dict[str, Any] = {**clock, **({} if point is None else dict(zip(scene.names, point)))}
    values |= {scene.names[axis]: places[..., column] for column, axis in enumerate(axes)}
    forbidden(ax, scene, places, values)
    if (margin := conditions.margin(scene.result, "target", values, places.shape[:2])) is not None and margin.min() < 0:
        region(ax, Field(places, margin), GREEN, 0.25, "target", linewidth=1.4, zorder=4)


def title(ax: Any, *parts: str) -> None:
    ax.set_title(textwrap.fill("; ".join(filter(None, parts)), 80), fontsize="medium")


def legend(axes: Any, extra: tuple[Patch, ...] = ()) -> None:
    """One legend, without repeats: below a lone plot, or below the figure that holds several."""
    every = np.ravel(axes)
    entries = {label: handle for ax in every for handle, label in zip(*ax.get_legend_handles_labels())}
    entries |= {str(patch.get_label()): patch for patch in extra}
    style = {
        "frameon": False,
        "fontsize": "small",
        "ncols": len(entries) if 0 < len(entries) <= 5 and sum(map(len, entries)) < 60 else 3,
    }
    if len(every) > 1:
        every[0].figure.legend(entries.values(), entries, loc="outside lower center", **style)
    elif entries:
        every[0].legend(entries.values(), entries, loc="upper center", bbox_to_anchor=(0.5, -0.13), **style)
