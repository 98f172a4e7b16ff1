"""Every file that determines an oracle's results is hashed and sent to remote workers."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import cloudpickle
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import write

import reachlearn
from reachlearn import InputError
from reachlearn.answers import Request
from reachlearn.config.contents import compute_stored_digest
from reachlearn.config.files import Files
from reachlearn.experiment.jobs import OracleJob
from reachlearn.experiment.plan import prepare

SMALL_RUN = {"budget": 15, "guarantee": "none", "estimator": "gp", "workers": 0}
DATABASE_CONFIG = {"oracle": {"table": "runs.db"}, "backward": {"domain": {"x": [0, 99]}}, **SMALL_RUN}
NETWORK_CONFIG = {
    "system": {"inputs": ["u"], "next": {"x": "u"}, "controller": {"network": "nets/gain.onnx"}},
    "backward": {"domain": {"x": [0, 1]}, "steps": 1, "target": "x <= 1"},
    **SMALL_RUN,
}


def evaluate_shipped_job(config, points):
    """Evaluate `points` as a remote worker does: on copies of the packed files."""
    return cloudpickle.loads(OracleJob(prepare(config), "samples").create_portable_copy().serialize())(
        Request.of(points)
    )


def save_gain_network(in_subgraph):
    """Save y = 2x, with the gain in an external data file."""

    def make_graph(nodes, inputs, output, tensors):
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1]) for name in names]
            for names in (inputs, [output])
        )
        return helper.make_graph(nodes, output, inputs, outputs, tensors)

    def make_product(inputs, output):
        gain = numpy_helper.from_array(np.array([[2]], np.float32), f"{output}_gain")
        return make_graph([helper.make_node("MatMul", ["x", gain.name], [output])], inputs, output, [gain])

    graph = make_product(["x"], "y")
    if in_subgraph:
        branch = helper.make_node(
            "If", ["condition"], ["y"], then_branch=make_product([], "a"), else_branch=make_product([], "b")
        )
        condition = helper.make_tensor("condition", TensorProto.BOOL, [], [True])
        graph = make_graph([branch], ["x"], "y", [condition])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    Path("nets").mkdir()
    onnx.save(model, "nets/gain.onnx", save_as_external_data=True, location="gain.onnx.data", size_threshold=0)


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_onnx_external_data_is_sent(in_subgraph):
    save_gain_network(in_subgraph)
    assert evaluate_shipped_job(NETWORK_CONFIG, [[0.25]]).margins.tolist() == [0.5]


def test_changed_onnx_external_data_refuses_resume():
    save_gain_network(in_subgraph=False)
    reachlearn.run(NETWORK_CONFIG, "run.h5")
    Path("nets/gain.onnx.data").write_bytes(np.float32(3).tobytes())
    with pytest.raises(InputError, match=r"nets/gain\.onnx\.data has changed"):
        reachlearn.resume("run.h5", budget=20)


@pytest.fixture
def database():
    """An open connection whose rows are all still in the write-ahead log."""
    with closing(sqlite3.connect("runs.db", autocommit=True)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("CREATE TABLE runs (x, inside)")
        connection.executemany("INSERT INTO runs VALUES (?, ?)", [(x, x < 40) for x in range(100)])
        yield connection


def test_wal_content_is_sent(database):
    assert evaluate_shipped_job(DATABASE_CONFIG, [[39], [40]]).labels.tolist() == [1, -1]


def test_change_in_wal_refuses_resume(database):
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    reachlearn.run(DATABASE_CONFIG, "run.h5")
    database.execute("UPDATE runs SET inside = x < 60")
    with pytest.raises(InputError, match=r"runs\.db has changed"):
        reachlearn.resume("run.h5", budget=20)


def test_checkpoint_does_not_refuse_resume(database):
    reachlearn.run(DATABASE_CONFIG, "run.h5")
    database.execute("PRAGMA wal_checkpoint(PASSIVE)")
    assert reachlearn.resume("run.h5", budget=17).summary["calls"] == 17
    database.close()
    assert reachlearn.resume("run.h5", budget=19).summary["calls"] == 19


def test_only_unprefixed_digest_may_omit_wal(database):
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    stored_digest = compute_stored_digest(Path("runs.db"))
    database.execute("DELETE FROM runs WHERE x = 0")
    Files().check_unchanged({"runs.db": hashlib.sha256(Path("runs.db").read_bytes()).hexdigest()}, {})
    with pytest.raises(InputError, match="has changed"):
        Files().check_unchanged({"runs.db": stored_digest}, {})


def test_transient_files_of_directory_are_omitted(database):
    Path("__pycache__").mkdir()
    write("__pycache__/model.pyc", "")
    assert list(Files().named_in({"files": "."})) == ["./runs.db"]


def test_added_recording_is_refused():
    Path("logs").mkdir()
    write("logs/b.csv", "t,x\n0,1\n1,2\n")
    config = {"system": {"recorded": "logs"}}
    digests = {name: compute_stored_digest(path) for name, path in Files().named_in(config).items()}
    write("logs/notes.txt", "")
    Files().check_unchanged(digests, config)
    write("logs/a.csv", "t,x\n0,5\n1,6\n")
    with pytest.raises(InputError, match=r"logs/a\.csv was added"):
        Files().check_unchanged(digests, config)


@pytest.mark.parametrize(
    ("script", "source"),
    [
        ("main.py", "from parts import *"),
        ("main.py", "import importlib\nimportlib.import_module('parts.shape')"),
        ("main", "#!/usr/bin/env python3\nimport parts.shape"),
    ],
)
def test_imported_modules_are_named(script, source):
    Path("parts").mkdir()
    write("parts/__init__.py", "__all__ = ['shape']")
    write("parts/shape.py", "from . import shape\nimport constants, os")
    write("constants.py", "")
    write("unused.py", "")
    write(script, source)
    named_files = Files().named_in({"oracle": {"weak": {"command": [script, "{x}"]}}})
    assert set(named_files) == {script, "parts/__init__.py", "parts/shape.py", "constants.py"}
