from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from problems import ball, drift, learn
from support import cli

import reachlearn
from reachlearn.report import geometry


def area(curves):
    return abs(sum(np.sum(c[:-1, 0] * c[1:, 1] - c[1:, 0] * c[:-1, 1]) for c in curves)) / 2


def drawn(ax, label):
    (patch,) = (patch for patch in ax.patches if patch.get_label() == label)
    return patch.get_path().to_polygons()


@pytest.fixture(scope="module")
def sphere():
    return learn(ball, 3, budget=200, evaluation={"samples": 2000})


@pytest.fixture(scope="module")
def tube():
    return reachlearn.run(drift(4, estimator="ellipsoid"), False)


def test_a_slice_and_a_projection_have_their_true_areas_and_say_which_they_are(sphere):
    cut = sphere.plot(Figure().subplots(), slice={"x2": 0.6})
    assert (cut.get_xlabel(), cut.get_ylabel(), cut.get_title()) == ("x1", "x3", "slice at x2 = 0.6")
    assert area(drawn(cut, "set")) == pytest.approx(np.pi * (0.49 - 0.25), rel=0.04)
    shadow = sphere.plot(Figure().subplots(), project=True)
    assert shadow.get_title() == "projection"
    assert area(drawn(shadow, "set")) == pytest.approx(np.pi * 0.49, rel=0.03)


def test_a_surface_lies_on_the_sphere(sphere):
    corners = geometry.view(sphere.set, [0, 1, 2], None, 30).quads().reshape(-1, 3)
    assert np.abs(np.linalg.norm(corners - 0.1, axis=1) - 0.7).max() < 0.02


def test_an_ellipsoids_projection_and_extent_are_those_of_its_matrix(tube):
    found = tube.set
    shape = found.level * found.frame.basis.T @ found.frame.basis
    ax = tube.plot(Figure().subplots(), at=3, axes=["x2", "x4"])
    assert area(drawn(ax, "set")) == pytest.approx(np.pi * np.linalg.det(shape[1::2, 1::2]) ** 0.5, rel=0.01)
    np.testing.assert_allclose(np.ptp(geometry.extent(found), axis=0), 2 * np.sqrt(np.diag(shape)), rtol=0.02)


def test_bands_show_the_constraint_and_the_counterexample(tube):
    ax = tube.plot(Figure().subplots(), kind="bands", axes=["x1"])
    assert np.vstack(drawn(ax, "breaks a constraint"))[:, 1].max() == pytest.approx(0.05, abs=1e-6)
    (line,) = (line for line in ax.lines if line.get_label() == "counterexample")
    assert line.get_ydata().min() == tube.samples["trajectories"][:, :, 0].min()


@pytest.mark.parametrize("kind", ["batches", "pairs", "surface", "pr", "learning", "balance"])
def test_each_backward_figure_has_content(sphere, kind):
    ax = np.ravel(sphere.plot(kind=kind))[0]
    assert ax.has_data()
    assert ax.get_xlabel()


@pytest.mark.parametrize("kind", ["set", "bands", "pairs", "surface"])
def test_each_forward_figure_has_content(tube, kind):
    assert np.ravel(tube.plot(kind=kind))[0].has_data()


def test_one_dimension_a_point_and_a_segment_can_be_drawn():
    assert learn(ball, 1, budget=40).plot(Figure().subplots()).has_data()
    assert reachlearn.run(drift(1), False).plot(Figure().subplots()).get_ylabel() == "x1"
    config = drift() | {"system": {"next": {"x1": "x1 + p", "x2": "x2 + p"}, "parameters": {"p": [0, 1]}}}
    config["forward"] = {"initial": {"x1": 0, "x2": 1}, "steps": 1}
    segment = reachlearn.run(config, False).plot(Figure().subplots(), at=1).lines[0].get_xydata()
    np.testing.assert_allclose(segment[:, 1], segment[:, 0] + 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": ["x1", "x5"]}, "'x5' is not a coordinate"),
        ({"axes": ["x1", "x1"]}, "named twice"),
        ({"kind": "bands"}, "no 'bands' figure"),
        ({"kind": "disagreement"}, "two oracles"),
        ({"slice": {"x1": 0}, "project": True}, "not both"),
        ({"at": 3}, "only a forward run"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(sphere, options, message):
    with pytest.raises(reachlearn.InputError, match=message):
        sphere.plot(Figure().subplots(), **options)


def test_the_command_writes_each_format():
    reachlearn.run(drift(3, estimator="ellipsoid"), "tube.h5")
    for name, start in (("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")):
        cli("plot", "tube.h5", "-o", name, "--slice", "mean")
        assert Path(name).read_bytes().startswith(start)
    assert ".png, .svg or .pdf" in cli("plot", "tube.h5", "-o", "a.doc", status=2).stderr


def test_angles_are_drawn_on_the_turn_of_their_set():
    system = {"next": {"a": "a", "w": "w"}, "angles": ["a"]}
    config = {"system": system, "forward": {"initial": {"a": [3, 3.3], "w": [0, 1]}, "steps": 1}, "estimator": "box"}
    ax = reachlearn.run(config, False).plot(Figure().subplots(), at=1)
    assert np.ptp(ax.collections[0].get_offsets()[:, 0]) < 0.3
    question = {"domain": {"a": [0, "2*pi"], "w": [-1, 1]}, "steps": 1, "target": "abs(a) <= 1"}
    ax = reachlearn.run({"system": system, "backward": question, "budget": 40}, False).plot(Figure().subplots())
    assert area(drawn(ax, "target")) == pytest.approx(4, rel=0.02)
