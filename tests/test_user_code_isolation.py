"""No sample depends on what the user's code did for another, or on the process that it runs in."""

import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import cli_json, write

import reachlearn
from reachlearn.errors import InputError

LINE = {"domain": {"x": [-1, 1]}}
PI_CLASS = """
class Pi:
    integral = 0.0
    def __call__(self, x):
        self.integral = self.integral + x
        return -0.5 * x - 0.1 * self.integral
"""
STATEFUL_CONTROLLERS = {
    "object": PI_CLASS + "pi = Pi()\ndef control(x): return pi(x)",
    "callable object": PI_CLASS + "control = Pi()",
    "sibling module": "import pid\ndef control(x): return pid.pi(x)",
    "import on first use": "def control(x):\n    import pid\n    return pid.pi(x)",
    "cached object": PI_CLASS
    + "import functools\nget = functools.cache(lambda: Pi())\ndef control(x): return get()(x)",
    "module on the search path": "import shared_pid\ndef control(x): return shared_pid.pi(x)",
    "global": "total = 0\ndef control(x):\n    global total\n    total = total + x\n    return -0.5 * x - 0.1 * total",
    "class attribute": "class S: total = 0\ndef control(x):\n    S.total += x\n    return -0.5 * x - 0.1 * S.total",
    "default argument": "def control(x, log=[]):\n    log.append(x)\n    return -0.5 * x - 0.1 * sum(log)",
    "coroutine": """
def run():
    total, x = 0, (yield)
    while True:
        total = total + x
        x = yield -0.5 * x - 0.1 * total
loop = run()
next(loop)
def control(x): return loop.send(x)
""",
    "compiled library": """
import ctypes
memory = ctypes.pointer(ctypes.c_double())
def control(x):
    memory[0] += x[0]
    return -0.5 * x - 0.1 * memory[0]
""",
}


def simulate_pi_loop(controller, batch=False, workers=0):
    system = {"next": {"x": "x + u"}, "inputs": {"u": None}, "controller": {"python": controller, "batch": batch}}
    config = {"system": system, "backward": {**LINE, "steps": 5, "target": "abs(x) <= 1"}, "workers": workers}
    return reachlearn.simulate(config, [[0.5], [1], [0.5], [-0.2]])


def assert_fresh_controller(answers):
    x, total, expected = np.array([0.5, 1, 0.5, -0.2]), 0, []
    for _ in range(6):
        expected.append(x)
        total = total + x
        x = x - 0.5 * x - 0.1 * total
    assert answers.labels.tolist() == [1] * 4, answers.reasons
    np.testing.assert_allclose(answers.trajectories[:, :, 0], np.transpose(expected), atol=1e-12)


@pytest.mark.parametrize("name", STATEFUL_CONTROLLERS)
def test_each_trajectory_starts_from_a_fresh_controller(name, monkeypatch):
    Path("lib").mkdir()
    Path("project").mkdir()
    write("lib/shared_pid.py", PI_CLASS + "pi = Pi()")
    monkeypatch.syspath_prepend(Path("lib").absolute())
    monkeypatch.chdir("project")
    write("pid.py", PI_CLASS + "pi = Pi()")
    write("law.py", STATEFUL_CONTROLLERS[name])
    assert_fresh_controller(simulate_pi_loop("law.py:control"))


@pytest.mark.parametrize(("batch", "workers"), [(True, 0), (False, 1)])
def test_controller_is_reset_in_a_batch_and_in_a_worker(batch, workers):
    write("law.py", STATEFUL_CONTROLLERS["object"])
    assert_fresh_controller(simulate_pi_loop("law.py:control", batch, workers))


@pytest.mark.parametrize(
    "name", ["object", "callable object", "cached object", "global", "class attribute", "default argument"]
)
def test_callable_controller_is_reset_and_the_original_is_untouched(name):
    variables = {"__name__": "__main__"}
    exec(STATEFUL_CONTROLLERS[name], variables)
    for _ in range(2):
        assert_fresh_controller(simulate_pi_loop(variables["control"]))
    assert variables["control"](np.ones(1)) == pytest.approx(-0.6)


def test_controller_that_cannot_be_reset_is_refused():
    variables = {"__name__": "__main__"}
    exec(STATEFUL_CONTROLLERS["coroutine"], variables)
    with pytest.raises(InputError, match="cannot be reset for each trajectory"):
        simulate_pi_loop(variables["control"])
    write("law.py", "import ctypes\nlibc = ctypes.CDLL(None)\ndef control(x): return libc.rand() / 2**32 - x")
    with pytest.raises(InputError, match="keeps state that cannot be reset"):
        simulate_pi_loop("law.py:control")
    write("law.py", "import random\nkept = []\ndef control(x):\n    kept.append(random.Random(1))\n    return -x")
    with pytest.raises(InputError, match="keeps a random generator"):
        simulate_pi_loop("law.py:control")


@pytest.mark.parametrize("batch", [False, True])
def test_stateless_controller_file_is_run_once(batch):
    write("law.py", "import numpy as np\nopen('loads', 'a').write('.')\nK = np.ones(1)\ndef control(x): return -K * x")
    simulate_pi_loop("law.py:control", batch)
    assert Path("loads").read_text() == "."


def test_projects_in_one_process_import_their_own_modules(monkeypatch):
    for directory, limit in (("first", 0.25), ("second", 0.75), ("host", 9)):
        Path(directory).mkdir()
        write(f"{directory}/parameters.py", f"LIMIT = {limit}")
        write(f"{directory}/rig.py", "import parameters\ndef get_margin(x): return parameters.LIMIT - x[0]")
    monkeypatch.syspath_prepend("host")
    host_module, search_path = __import__("parameters"), list(sys.path)

    def get_margin(directory):
        oracle = {"python": f"{directory}/rig.py:get_margin", "returns": "margin"}
        return reachlearn.simulate({"oracle": oracle, "backward": LINE, "workers": 0}, [[0]]).margins[0]

    assert [get_margin("first"), get_margin("second")] == [0.25, 0.75]
    write("first/parameters.py", "LIMIT = 0.55")
    assert get_margin("first") == 0.55
    assert (sys.modules.pop("parameters"), sys.path) == (host_module, search_path)


def test_plant_and_controller_import_their_own_modules():
    for directory, gain, arguments, result in (("plant", 2, "x, u", "x + u"), ("law", -0.25, "x", "x")):
        Path(directory).mkdir()
        write(f"{directory}/parameters.py", f"GAIN = {gain}")
        write(
            f"{directory}/model.py",
            f"def step({arguments}):\n    from parameters import GAIN\n    return GAIN * ({result})",
        )
    system = {"states": ["x"], "inputs": {"u": None}, "next": "plant/model.py:step", "controller": "law/model.py:step"}
    config = {"system": system, "backward": {**LINE, "steps": 2, "target": "x <= 9"}, "workers": 0}
    assert reachlearn.simulate(config, [[1]]).trajectories.ravel().tolist() == [1, 1.5, 2.25]


POOLS = """
import multiprocessing
import joblib

def square(value):
    return value**2

def use_spawn_pool(x):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return sum(pool.map(square, x.tolist())) <= 0.5

def use_joblib(x):
    return sum(joblib.Parallel(2)(joblib.delayed(square)(value) for value in x.tolist())) <= 0.5
"""


@pytest.mark.parametrize("function", ["use_spawn_pool", "use_joblib"])
def test_oracle_can_start_its_own_process_pool(function):
    write("my-rig.py", POOLS)
    answers = reachlearn.simulate(
        {"oracle": {"python": f"my-rig.py:{function}", "timeout": 60}, "backward": LINE}, [[0.5], [1]]
    )
    assert answers.labels.tolist() == [1, -1], answers.reasons


def test_unguarded_script_runs_once_with_lambdas_pools_and_changed_modules():
    Path("src").mkdir()
    write("src/model.py", "limit = mass = 0\ndef compute_margin(): return limit - mass")
    script = """
import sys, threading, time
sys.path.append("src")
import model, reachlearn
sys.platform = "darwin"
threading.Thread(target=time.sleep, args=[600], daemon=True).start()
print("started")
model.limit = 0.75

def set_mass(x):
    model.mass = x[0]
    return model.compute_margin() >= 0

for oracle in (lambda x: set_mass(x), use_spawn_pool):
    config = {"oracle": {"python": oracle, "timeout": 60}, "backward": {"domain": {"x": [0, 1]}}}
    print(reachlearn.simulate(config, [[0.5], [1]]).labels.tolist())
"""
    write("script.py", POOLS + script.replace('sys.platform = "darwin"', 'reachlearn.run; sys.platform = "darwin"'))
    process = subprocess.run([sys.executable, "-W", "error", "script.py"], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("started\n[1, -1]\n[1, -1]\n", "")


def test_unpicklable_callable_runs_in_this_process_or_is_refused():
    lock = threading.Lock()
    config = {"oracle": lambda x: not lock.locked() and x[0] < 0, "backward": LINE}
    assert reachlearn.simulate(config, [[-1], [1]]).labels.tolist() == [1, -1]
    with pytest.raises(InputError, match="cannot be sent to a worker process"):
        reachlearn.simulate({**config, "workers": 2}, [[0]])


def test_annotation_of_a_type_that_is_not_imported_is_ignored():
    write("rig.py", "def holds(x: NDArray) -> bool: return x[0] < 0")
    assert reachlearn.simulate({"oracle": "rig.py:holds", "backward": LINE, "workers": 0}, [[-1]]).labels == [1]


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("returns", ["bool", "margin"])
@pytest.mark.parametrize("value", [np.ma.masked, 1 + 2j, np.complex128(1j), np.ma.array([1], mask=True)])
def test_masked_or_complex_result_is_unknown(value, returns):
    config = {"oracle": {"python": lambda x: value, "returns": returns}, "backward": LINE, "workers": 0}
    assert reachlearn.simulate(config, [[0]]).labels.tolist() == [0]


@pytest.mark.parametrize("source", ["next", "trajectory"])
def test_counterexample_of_a_batched_random_function_is_replayed(source):
    write(
        "walk.py",
        "def next(x, rng): return x + rng.normal(size=x.shape)\n"
        "def trajectory(x, t, rng): return x[:, None] + rng.normal(size=(len(x), len(t), 1)).cumsum(1)",
    )
    system = {"states": ["x"], source: f"walk.py:{source}", "batch": True}
    forward = {"initial": {"x": [0, 1]}, "steps": 4, "target": "x <= 3", "at": "last"}
    write("walk.yaml", str({"system": system, "forward": forward, "budget": 700, "estimator": "box", "workers": 0}))
    stored = reachlearn.run("walk.yaml", "walk.h5").counterexample
    (replayed,) = cli_json("simulate", "walk.yaml", "--counterexample", "walk.h5")["runs"]
    assert replayed["margin"] == stored["margin"] < 0
    assert replayed["trajectory"]["x"] == stored["trajectory"][:, 0].tolist()


def test_first_failures_are_counted_in_order_of_index():
    script = "case {x} in -*) exit 1;; *) sleep 0.5; echo inside;; esac"
    config = {"oracle": {"command": ["sh", "-c", script]}, "backward": LINE, "guarantee": "none", "estimator": "gp"}
    result = reachlearn.run({**config, "budget": 24, "selection": {"initial": 24}, "workers": 16}, False)
    assert (result.summary["status"], result.summary["unknown"]) == ("done", 12)


def test_reset_does_not_count_against_the_timeout():
    write("law.py", "import time\ntime.sleep(1.1)\ncalls = []\ndef control(x): return calls.append(x) or -x")
    system = {"next": {"x": "x + u"}, "inputs": {"u": None}, "controller": "law.py:control", "timeout": 1}
    config = {"system": system, "backward": {**LINE, "steps": 1, "target": "x <= 1"}}
    assert reachlearn.simulate(config, [[0], [1]]).labels.tolist() == [1, 1]


def test_environment_that_the_caller_registered_reaches_the_workers(monkeypatch):
    import gymnasium

    spec = replace(gymnasium.spec("Pendulum-v1"), id="LowGravity-v0", kwargs={"g": 1.0})
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    system = {"gymnasium": spec.id, "states": ["angle", "speed"], "controller": {"u": 0}}
    backward = {"domain": {"angle": [0, 2], "speed": 0}, "steps": 1, "target": "speed <= 1"}
    answers = reachlearn.simulate({"system": system, "backward": backward}, [[1]])
    assert answers.trajectories[0, 1, 1] == pytest.approx(1.5 * np.sin(1) * 0.05)
