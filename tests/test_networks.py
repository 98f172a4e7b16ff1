"""ONNX networks, as controllers and as the system."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support import CONFIGS, PUBLISHED, cli, cli_json, needs_published_data, write

import reachlearn
from reachlearn.config.files import BUILTIN_FOLDER, Files
from reachlearn.systems.network import Network

WEIGHTS = np.array([[1.0, -2.0], [0.5, 3.0], [-1.0, 0.25]])
CENTRE = [-0.0225, 0.3089, 0.2086, 0.1407, 0.6676, 0.3038, 0.0138, -0.0110, 0.0093, -0.0366, -0.0002, -0.0002]


def save(nodes, shape, constants, kind=np.float32, opset=17, inputs=("x",), **options):
    """A graph from x to y. Each node is (operator, inputs, output), and may have attributes after those."""
    code = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    arrays = {name: np.asarray(value) for name, value in constants.items()}
    graph = helper.make_graph(
        [helper.make_node(op, names.split(), [out], **dict(*rest)) for op, names, out, *rest in nodes],
        "net",
        [helper.make_tensor_value_info(name, code, shape) for name in inputs],
        [helper.make_tensor_value_info("y", code, None)],
        [numpy_helper.from_array(a.astype(kind) if a.dtype == float else a, name) for name, a in arrays.items()],
    )
    versions = {"opset_imports": [helper.make_opsetid("", opset)], "ir_version": 8} if opset else {}
    onnx.save(helper.make_model(graph, **versions), "net.onnx", **options)
    return "net.onnx"


def load(name):
    return Network(Files(), str(name), ())


DENSE = [("MatMul", "x w", "y")]
RESHAPED = [("Reshape", "x to", "flat"), ("MatMul", "flat w", "y")]
EXPORTS = {
    "free batch": (DENSE, ["batch", 3], {}, {}),
    "unnamed batch": (DENSE, [None, 3], {}, {}),
    "batch of minus one": (DENSE, [-1, 3], {}, {}),
    "batch of one": (DENSE, [1, 3], {}, {}),
    "batch of eight": (DENSE, [8, 3], {}, {}),
    "batch as long as a row": (DENSE, [3, 3], {}, {}),
    "no batch": (DENSE, [3], {}, {}),
    "batch and sequence": (DENSE, ["batch", "sequence", 3], {}, {}),
    "double": (DENSE, [1, 3], {}, {"kind": np.float64}),
    "half": (DENSE, [1, 3], {}, {"kind": np.float16}),
    "newest opset": (DENSE, [1, 3], {}, {"opset": None}),
    "old opset": (DENSE, [1, 3], {}, {"opset": 6}),
    "weights beside": (DENSE, [1, 3], {}, {"save_as_external_data": True, "size_threshold": 0}),
    "constant reshape": (RESHAPED, [1, 1, 1, 3], {"to": [1, 3]}, {}),
    "open reshape": (RESHAPED, [1, 3], {"to": [1, -1]}, {}),
    "reshape to a vector": (RESHAPED, [1, 3], {"to": [3]}, {}),
    "flatten": ([("Flatten", "x", "flat"), RESHAPED[1]], [1, 3, 1], {}, {}),
    "column": ([("MatMul", "t x", "y")], [3, 1], {"t": WEIGHTS.T}, {}),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_exporters_shape_gives_the_same_function(export):
    nodes, shape, constants, options = EXPORTS[export]
    network = load(save(nodes, shape, {"w": WEIGHTS, **constants}, **options))
    assert (network.inputs, network.outputs) == (3, 2)
    for count in (1, 2, 700):
        rows = np.random.default_rng(0).normal(size=(count, 3))
        assert network(rows) == pytest.approx(rows @ WEIGHTS, abs=0.02 if export == "half" else 1e-5)
    if export not in ("column", "reshape to a vector"):
        assert network._batched


def test_a_graph_that_mixes_its_rows_is_asked_one_at_a_time():
    network = load(save([("ReduceMean", "x", "mean"), ("Sub", "x mean", "y")], [1, 3], {}))
    rows = np.random.default_rng(0).normal(size=(9, 3))
    assert network(rows) == pytest.approx(rows - rows.mean(1, keepdims=True), abs=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: write("net.onnx", "not a network"), "cannot load"),
        (lambda: write("net.onnx", ""), "cannot load"),
        (lambda: save([("Mystery", "x", "y")], [1, 4], {}), "Mystery"),
        (lambda: save([("Add", "x h", "y")], [1, 4], {}, inputs=("x", "h")), "one tensor of floats"),
        (lambda: save([("Neg", "x", "y")], [1, 4], {}, kind=np.int64), "one tensor of floats"),
        (lambda: save([("Neg", "x", "y")], ["batch", "size"], {}), "how many inputs"),
        (lambda: save(DENSE, [1, 3], {"w": WEIGHTS}), "takes 3 inputs, and the system offers 4"),
        (lambda: save([("Neg", "x", "y")], [1, 4], {}), "has 4 outputs, and the system 1"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(make, message):
    system = {"name": "tora", "controller": {"network": str(make())}}
    config = {"system": system, "forward": {"initial": {f"x{n}": 0 for n in range(1, 5)}, "steps": 1}}
    with pytest.raises(reachlearn.InputError, match=message):
        reachlearn.check(config, call=False)


def test_scale_offset_and_observe_apply_at_every_step():
    save([("Gemm", "x w b", "y")], [1, 1], {"w": [[-0.125]], "b": [5.0]})
    controller = {"network": "net.onnx", "scale": 2, "offset": -10, "observe": ["2 * x"]}
    system = {"inputs": ["u"], "next": {"x": "x + u"}, "controller": controller}
    config = {"system": system, "forward": {"initial": {"x": [1, 2]}, "steps": 3}}
    assert reachlearn.simulate(config, [[1], [2]]).trajectories[:, -1, 0] == pytest.approx([0.125, 0.25], abs=1e-5)


@needs_published_data
@pytest.mark.parametrize("name", ["tora", "crazyflie", "quad", "pendulum", "unicycle"])
def test_published_networks_in_batches_agree_with_the_reference_evaluator(name):
    file = PUBLISHED / "controllers" / f"{name}.onnx"
    network, model = load(file), onnx.load(file)
    rows = np.random.default_rng(0).uniform(-1, 1, (7, network.inputs)).astype(np.float32)
    entry = next(item for item in model.graph.input if item.name not in {w.name for w in model.graph.initializer})
    shape, evaluator = [size.dim_value or 1 for size in entry.type.tensor_type.shape.dim], ReferenceEvaluator(model)
    expected = [evaluator.run(None, {entry.name: row.reshape(shape)})[0].ravel() for row in rows]
    assert network._batched
    assert network(rows) == pytest.approx(np.array(expected), abs=1e-4)


@needs_published_data
@pytest.mark.parametrize(
    ("period", "end"),
    [(0.1, [-0.077350, -0.306875, 0.568508, -0.191391]), (1, [-0.059558, -0.194442, 0.576901, -0.149637])],
)
def test_the_published_tora(period, end):
    controller = {"network": str(PUBLISHED / "controllers" / "tora.onnx"), "offset": -10}
    overrides = {"system.controller": controller, "system.period": period, "forward.steps": round(20 / period)}
    found = reachlearn.simulate(CONFIGS / "tora.yaml", [0.65, -0.65, -0.35, 0.55], overrides=overrides)
    assert found.trajectories[0, -1] == pytest.approx(end, abs=1e-3)


@needs_published_data
def test_the_published_quadrotor():
    controller = {"network": str(PUBLISHED / "controllers" / "crazyflie.onnx"), "offset": -100}
    found = reachlearn.simulate(CONFIGS / "quadrotor.yaml", CENTRE, overrides={"system.controller": controller})
    end = [1.521123, 2.820669, 1.655205, 0.363310, 0.417199, 0.320106]
    assert found.trajectories[0, -1, :6] == pytest.approx(end, abs=1e-3)


@pytest.mark.parametrize(("name", "size", "reach", "steps"), [("tora", 4, 0.7, 2000), ("quadrotor", 12, 0.2, 300)])
def test_our_own_networks_bring_their_systems_to_rest(name, size, reach, steps):
    config = CONFIGS / f"{name}.yaml"
    shipped = reachlearn.run(config, False, overrides={"forward.at": "last"}).samples["points"]
    starts = np.vstack([shipped, np.random.default_rng(0).uniform(-reach, reach, (50, size))])
    runs = reachlearn.simulate(config, starts, overrides={"forward.steps": steps}).trajectories
    assert np.abs(runs[: len(shipped)]).max() < 2
    assert np.abs(runs[:, -1]).max() < 1e-3


def test_the_image_of_a_box_under_a_linear_network():
    save(DENSE, [1, 2], {"w": WEIGHTS[:2]})
    forward = {"initial": {"a": [0, 1], "b": [0, 1]}, "target": "p <= 1.25"}
    config = {"system": {"network": "net.onnx", "outputs": ["p", "q"]}, "forward": forward}
    result = reachlearn.run(config, "image.h5")
    images = result.samples["points"] @ WEIGHTS[:2]
    assert (result.steps, result.set.names) == ([1], ["p", "q"])
    assert result.set.volume() == pytest.approx(abs(np.linalg.det(WEIGHTS[:2])), rel=0.06)
    assert result.set.contains(images).mean() > 0.99
    assert result.summary["violations"] == (images[:, 0] > 1.25).sum() > 0
    assert reachlearn.resume("image.h5", budget=1500).set.names == ["p", "q"]


def test_a_network_system_with_more_outputs_than_inputs_has_a_flat_set():
    save(DENSE, [1, 2], {"w": WEIGHTS.T}, kind=np.float64)
    config = {"system": {"network": "net.onnx"}, "forward": {"initial": {"a": [0, 1], "b": [0, 1]}}, "budget": 400}
    found = reachlearn.run(config, False).set
    assert found.names == ["y1", "y2", "y3"]
    assert found.volume().own == pytest.approx(np.sqrt(np.linalg.det(WEIGHTS.T @ WEIGHTS)), rel=0.15)


@pytest.mark.parametrize(
    ("system", "forward", "message"),
    [
        ({}, {"initial": {"a": 0}}, "takes 3 inputs"),
        ({"outputs": ["p"]}, {}, "has 2 outputs"),
        ({"states": ["a", "b", "y1"]}, {"initial": {"a": 0, "b": 0, "y1": 0}}, "'outputs'"),
        ({}, {"steps": 5}, "one step"),
    ],
)
def test_a_network_system_that_does_not_fit_is_refused(system, forward, message):
    system = {"network": save(DENSE, [1, 3], {"w": WEIGHTS}), **system}
    with pytest.raises(reachlearn.InputError, match=message):
        reachlearn.check({"system": system, "forward": {"initial": dict.fromkeys("abc", 0), **forward}})


def test_the_shipped_network_example():
    cli("init", "network")
    summary = cli_json("run", "network.yaml", "-o", "network.h5")
    result = reachlearn.load("network.h5")
    starts = result.samples["points"]
    rows = np.random.default_rng(0).uniform(starts.min(0), starts.max(0), (5000, 4)).astype(np.float32)
    outputs = ReferenceEvaluator(onnx.load(BUILTIN_FOLDER / "tora.onnx")).run(None, {"x": rows})[0]
    assert result.set.contains(outputs).mean() >= 1 - summary["risk"]
    assert summary["volume"] == pytest.approx(np.ptp(outputs), rel=0.2)
    assert summary["violations"] == 0


HEADER = '<ir_version: 8, opset_import: ["" : 17, "local" : 1]> net (float[1, 2] x) => '
RANDOM_GRAPHS = {
    "noise": "{ n = RandomNormalLike(x) y = Add(x, n) }",
    "seeded noise": "{ n = RandomUniformLike<seed = 1.0>(x) y = Add(x, n) }",
    "bernoulli": "{ p = Sigmoid(x) y = Bernoulli(p) }",
    "dropout": "<float r = {0.5}, bool training = {1}> { y = Dropout(x, r, training) }",
    "branch that probes miss": """<float limit = {100.0}> { m = ReduceMax<keepdims = 0>(x) far = Greater(m, limit)
        y = If(far) <then_branch = a () => (float[1, 2] p) { p = RandomNormalLike(x) },
                     else_branch = b () => (float[1, 2] q) { q = Identity(x) }> }""",
    "function": """{ y = local.Jitter(x) }
        <domain: "local", opset_import: ["" : 17]> Jitter (a) => (b) { n = RandomNormalLike(a) b = Add(a, n) }""",
}


def save_text(text):
    onnx.save(onnx.parser.parse_model(HEADER + text), "net.onnx")
    return "net.onnx"


@pytest.mark.parametrize("graph", RANDOM_GRAPHS)
def test_a_random_operator_is_refused(graph):
    with pytest.raises(reachlearn.InputError, match="draws random numbers"):
        load(save_text("(float[1, 2] y) " + RANDOM_GRAPHS[graph]))


@pytest.mark.parametrize(
    "text",
    [
        "(float[1, 2] y) <float r = {0.5}, bool training = {0}> { y = Dropout(x, r, training) }",
        "(float[1, 2] y) <float r = {0.5}> { off = Constant<value = bool {0}>() y = Dropout(x, r, off) }",
        "(float[1, 2] y, float[1, 2] sample) { y = Identity(x) sample = RandomNormalLike(x) }",
    ],
    ids=["evaluation mode", "evaluation mode by a node", "random second output"],
)
def test_a_deterministic_first_output_is_accepted(text):
    assert load(save_text(text))(np.array([[1.0, 2.0]])).tolist() == [[1, 2]]


def test_a_nan_observation_gives_a_nan_output():
    network = load(save_text("(float[1, 2] y) <float z = {0.0}> { p = Greater(x, z) y = Cast<to = 1>(p) }"))
    np.testing.assert_array_equal(network(np.array([[np.nan, 1], [1, -1]])), [[np.nan, np.nan], [1, 0]])


def test_the_angles_of_a_network_wrap_in_conditions():
    system = {"network": save_text("(float[1, 2] y) { y = Identity(x) }"), "states": ["th", "w"], "angles": ["th"]}
    backward = {"domain": {"th": [0, 7], "w": 0}, "target": "abs(th) <= 0.5"}
    assert reachlearn.simulate({"system": system, "backward": backward}, [[6], [5]]).labels.tolist() == [1, -1]
