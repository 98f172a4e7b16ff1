"""Forward sets in a plane, and each state's band against time."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from reachlearn.arrays import grid
from reachlearn.report import conditions, drawing, geometry
from reachlearn.report.drawing import BLUE, GREY, RED, SKY
from reachlearn.report.scene import Scene

_SHOWN_STEPS = 41
_LINES = 25


def some_steps(steps: list[int], most: int) -> list[int]:
    """At an even stride, and the last."""
    return sorted({*steps[:: -(-(len(steps) - 1) // (most - 1)) or 1], steps[-1]})


def _worst_run(scene: Scene) -> tuple[Any, dict[str, Any]]:
    stored = scene.result.counterexample
    label = "counterexample" if stored and stored["margin"] < 0 else "worst run"
    run = scene.beside_sets(stored["trajectory"][None])[0] if stored else None
    return run, {"color": RED, "linewidth": 1.2, "label": label, "zorder": 5}


def plane(ax: Any, scene: Scene, axes: list[int], side: int = 240, lone: bool = False) -> None:
    """Every step's set, or one step's with the runs' states at it."""
    result, runs = scene.result, scene.beside_sets(scene.samples["trajectories"])
    lone = lone or scene.at is not None or len(result.steps) == 1
    steps = [result.steps[-1] if scene.at is None else scene.at] if lone else some_steps(result.steps, _SHOWN_STEPS)
    times = result.metrics["times"]
    shades = ScalarMappable(Normalize(times[steps[0]], times[steps[-1]]), colormaps["viridis"])
    for step in steps:
        found, colour = result.at(step), BLUE if lone else shades.to_rgba(times[step])
        field = scene.field(found, axes, side if lone else 60)
        if not drawing.region(ax, field, colour, 0.3, "set" if lone else None, linewidth=0.8) and field is None:
            points, through = geometry.members(found, 500), scene.through(found)  # it is flat
            if through is not None:
                points[:, np.delete(np.arange(len(through)), axes)] = np.delete(through, axes)
            ax.plot(*points[found.contains(points)][:, axes].T, ".", color=colour, markersize=3)
    worst, style = _worst_run(scene)
    if lone:
        ax.scatter(*runs[:, steps[0], axes].T, 4, "k", linewidths=0, label="runs", zorder=3)
        if worst is not None:
            ax.plot(*worst[steps[0], axes], "*", **style)
    else:
        ax.plot(*runs[:_LINES, :, axes].T, color=GREY, linewidth=0.3, alpha=0.5, zorder=0.5)
        if worst is not None:
            ax.plot(*worst[:, axes].T, **style)
        ax.figure.colorbar(shades, ax=ax, label="t")
    ax.set(xlabel=scene.names[axes[0]], ylabel=scene.names[axes[1]])
    middle = steps[len(steps) // 2]
    drawing.question(ax, scene, axes, t=times[middle], step=middle)


def extents(scene: Scene) -> tuple[list[int], Any]:
    """Steps, and each state's least and greatest value in the set at each, as (step, side, state)."""
    steps = some_steps(scene.result.steps, 201)
    return steps, np.array([geometry.extent(scene.result.at(step)) for step in steps])


def band(ax: Any, scene: Scene, state: int, steps: list[int], ranges: Any) -> None:
    metrics, name = scene.result.metrics, scene.names[state]
    times = metrics["times"]
    if len(steps) > 1:
        ax.fill_between(times[steps], *ranges[:, :, state].T, color=SKY, alpha=0.35, linewidth=1, label="sets")
    else:
        ax.vlines(times[steps], *ranges[:, :, state].T, color=SKY, linewidth=5, label="set")
    seen = [np.where(np.isfinite(metrics[side]), metrics[side], np.nan)[:, state] for side in ("lower", "upper")]
    ax.fill_between(times, *seen, color=BLUE, alpha=0.45, linewidth=0, label="all runs")
    worst, style = _worst_run(scene)
    if worst is not None:
        ax.plot(times, worst[:, state], marker="." if len(times) < 10 else "", **style)
    ax.set(xlabel="t", ylabel=name, xlim=(times[0], times[-1] * (1 if len(steps) > 1 else 1.05)))

    def values(places: Any) -> dict[str, Any]:
        return {name: places[..., 1], "t": places[..., 0], "step": np.round(places[..., 0] / times[1])}

    # The view widens to take in a constraint that is not far off.
    low, high = ax.get_ylim()
    wide = grid(np.array([times[0], 2 * low - high]), np.array([times[-1], 2 * high - low]), 100).reshape(100, 100, 2)
    margin = conditions.margin(scene.result, "constraints", values(wide), (100, 100))
    edges = np.r_[low, high, [] if margin is None else wide[:, 1:, 1][np.diff(margin >= 0)]]
    ax.set_ylim(edges.min() - 0.06 * np.ptp(edges), edges.max() + 0.06 * np.ptp(edges))
    places = drawing.window(ax)
    drawing.forbidden(ax, scene, places, values(places))
