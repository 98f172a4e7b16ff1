"""Which figure to draw, on which axes, and into which file."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from reachlearn.errors import InputError, suggest
from reachlearn.files import writing
from reachlearn.report import backward_plots, curves, drawing, forward_plots
from reachlearn.report.scene import Scene
from reachlearn.results import store
from reachlearn.results.result import Result

_CURVES: dict[str, Any] = {"pr": curves.precision_recall, "learning": curves.learning, "balance": curves.balance}
_KINDS = {
    "backward": ("set", "batches", "pairs", "surface", "disagreement", *_CURVES),
    "forward": ("set", "bands", "pairs", "surface"),
    "comparison": ("learning", "pr", "balance"),
}
_MOST_PAIRED = 6
_SIZE = (6.4, 5.2)

NewAxes = Callable[..., Any]  # rows, columns and the options of `subplots`, to an array of axes


def check_figure_name(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: a figure's name ends in .png, .svg or .pdf")


def _checked(kind: str | None, subject: str) -> str:
    if kind and kind not in _KINDS[subject]:
        raise InputError(f"a {subject} result has no '{kind}' figure. {suggest(kind, _KINDS[subject])}")
    return kind or _KINDS[subject][0]


def _panels(figure: Any) -> NewAxes:
    def new(rows: int = 1, columns: int = 1, **options: Any) -> Any:
        if rows * columns > 1:
            figure.set_size_inches(max(_SIZE[0], 3 * columns), 2.3 * rows + 0.6)
        return figure.subplots(rows, columns, squeeze=False, **options)

    return new


def figure_of(result: Result, **options: Any) -> Figure:
    figure = Figure(_SIZE, layout="constrained")
    _draw(result, _panels(figure), **options)
    return figure


def save_plot(file: Path, path: Path, kind: str | None = None, **options: Any) -> None:
    check_figure_name(path)
    if "variants" in (table := store.read_summary(file)):
        figure = Figure(_SIZE, layout="constrained")
        curves.variants(ax := figure.subplots(), file, table, _checked(kind, "comparison"))
        drawing.legend(ax)
    else:
        figure = figure_of(store.read_result(file), kind=kind, **options)
    with writing(path) as scratch:
        figure.savefig(scratch, dpi=160)


def plot_on(result: Result, ax: Any, **options: Any) -> Any:
    def given(rows: int = 1, columns: int = 1, **wanted: Any) -> Any:
        if np.size(ax) != rows * columns or (wanted and ax.name != "3d"):
            raise InputError(f"this figure needs {'3-D' if wanted else rows * columns} axes")
        return np.reshape(ax, (rows, columns))

    if ax is not None:
        return _draw(result, given, **options)
    from matplotlib import pyplot

    return _draw(result, _panels(pyplot.figure(figsize=_SIZE, layout="constrained")), **options)


def _draw(result: Result, new: NewAxes, kind: str | None = None, **options: Any) -> Any:
    """Returns the axes: one, or an array of them."""
    chosen = _checked(kind, result.summary["question"])
    if chosen in _CURVES:
        _CURVES[chosen](ax := new()[0, 0], result)
        drawing.legend(ax)
        return ax
    scene = Scene(result, **options)
    if chosen == "surface" or (kind is None and scene.chose_axes and len(scene.free) == 3):
        return _surface(scene, new)
    if chosen == "bands" or (len(scene.free) == 1 and not scene.backward):
        return _bands(scene, new)
    if chosen == "pairs" and len(scene.free) > 2:
        return _pairs(scene, new)
    if scene.chose_axes and len(scene.free) > 2:
        raise InputError("this figure has two axes; for more, use the kind 'surface' or 'pairs'")
    if chosen in ("batches", "disagreement") and len(scene.free) < 2:
        raise InputError(f"the '{chosen}' figure needs two coordinates")
    ax, axes = new()[0, 0], scene.free[:2]
    if not scene.backward:
        forward_plots.plane(ax, scene, axes)
    elif len(axes) == 1:
        backward_plots.line(ax, scene, axes)
    else:
        getattr(backward_plots, chosen if chosen in ("batches", "disagreement") else "plane")(ax, scene, axes)
    drawing.title(ax, _instant(scene) if scene.at is not None or len(result.steps) == 1 else "", scene.caption(axes))
    drawing.legend(ax)
    return ax


def _instant(scene: Scene) -> str:
    if scene.backward:
        return ""
    step = scene.result.steps[-1] if scene.at is None else scene.at
    return f"step {step}, t = {scene.result.metrics['times'][step]:g}"


def _bands(scene: Scene, new: NewAxes) -> Any:
    if scene.cut:
        raise InputError("bands are projections; a slice of a forward set needs two axes")
    columns = 1 if len(scene.free) <= 3 else 2 if len(scene.free) <= 8 else 3
    panels, extents = new(-(-len(scene.free) // columns), columns).ravel(), forward_plots.extents(scene)
    for ax, state in zip(panels, scene.free):
        forward_plots.band(ax, scene, state, *extents)
    for ax in panels[len(scene.free) :]:
        ax.set_axis_off()
    drawing.legend(panels)
    return panels if len(panels) > 1 else panels[0]


def _pairs(scene: Scene, new: NewAxes) -> Any:
    shown = scene.free if scene.chose_axes else scene.free[:_MOST_PAIRED]
    panels = new(len(shown) - 1, len(shown) - 1)
    for row, column in itertools.product(range(len(shown) - 1), repeat=2):
        ax, axes = panels[row, column], [shown[column], shown[row + 1]]
        if column > row:
            ax.set_axis_off()
        elif scene.backward:
            backward_plots.plane(ax, scene, axes, 140)
        else:
            forward_plots.plane(ax, scene, axes, 70, lone=True)
    how = "projections" if scene.projects else scene.caption([]).replace("slice at", "slices through")
    some = f"the first {len(shown)} of {len(scene.free)} coordinates" if len(shown) < len(scene.free) else ""
    panels[0, 0].figure.suptitle("; ".join(filter(None, [_instant(scene), how, some])), fontsize="medium")
    drawing.legend(panels)
    return panels


def _surface(scene: Scene, new: NewAxes) -> Any:
    from mpl_toolkits.mplot3d.art3d import Poly3DCollection

    if len(scene.free) < 3:
        raise InputError("a surface needs three coordinates")
    ax, axes = new(subplot_kw={"projection": "3d"})[0, 0], scene.free[:3]
    layers = [(scene.found, "set", drawing.SKY, 1.0)]
    if "inner" in scene.result.sets:
        layers = [(scene.result.inner, "inner set", drawing.SKY, 1.0), (scene.found, "set", "#bbb", 0.15)]
    ax.computed_zorder = False
    keys: list[Patch] = []
    for found, label, colour, opacity in layers:
        field = scene.field(found, axes, 32 if scene.projects and len(scene.names) > 3 else 56)
        if field and (field.scores >= 0).any():
            quads = field.quads()
            faces = Poly3DCollection(quads, facecolors=colour, alpha=opacity, shade=True, linewidth=0)
            faces.set(antialiased=False, rasterized=True)
            ax.add_collection3d(faces)
            ax.auto_scale_xyz(*quads.reshape(-1, 3).T, had_data=bool(keys))
            keys.append(Patch(color=colour, label=label))
    if not keys:
        raise InputError("the set is flat or empty in this view, so it has no surface")
    ax.set(**{f"{letter}label": scene.names[axis] for letter, axis in zip("xyz", axes)})
    ax.set_box_aspect(None, zoom=0.9)
    ax.locator_params(nbins=4)
    drawing.title(ax, _instant(scene), scene.caption(axes))
    drawing.legend(ax, tuple(keys))
    return ax
