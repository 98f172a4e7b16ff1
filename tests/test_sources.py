"""Every source of trajectories and every oracle that runs the user's code, against closed forms."""

import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from scipy.integrate import solve_ivp
from support import CONFIGS, cli, cli_json, write

import reachlearn
from reachlearn import examples
from reachlearn.errors import InputError, RunError

SQUARE = {"domain": {"a": [-1, 1], "b": [-1, 1]}}
SMALL = {"budget": 30, "estimator": "gp"}
GRID = np.stack(np.meshgrid(*[np.linspace(0.01, 0.99, 40)] * 2), -1).reshape(-1, 2)


def shipped(name):
    return examples.write(name, Path(), force=False)[0]


def runs_of(system, points, **question):
    """The trajectories from these initial states."""
    initial = dict.fromkeys(system["states"], (-10, 10))
    question = {"initial": {name: list(span) for name, span in initial.items()}, "constraints": "t >= 0", **question}
    answers = reachlearn.simulate({"system": system, "forward": question}, points)
    assert (answers.labels != 0).all(), answers.reasons
    return answers.trajectories


def linear_network(file, weights):
    weights = np.array(weights, np.float32)
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, size])]
        for name, size in zip("xy", weights.shape)
    ]
    nodes, constants = (
        [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    graph = onnx.helper.make_graph(nodes, "policy", *ends, constants)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8), file)


# x' = -x in each of the forms that a user may bring it.
DECAY = """
import numpy as np
from physics.rates import RATE

def step(x, p): return x * np.exp(-RATE * p["k"] * 0.25)
def rate(state): return -RATE * state
def driven(u): return u
def held(x): return (np.exp(-0.25) - 1) / 0.25 * x
def run(x, t): return np.outer(np.exp(-t), x)
def runs(x, t): return x[:, None] * np.exp(-t)[:, None]

if __name__ == "__main__":
    import sys
    np.savetxt(sys.stdout, run(float(sys.argv[1]), np.arange(int(sys.argv[2]) + 1) * float(sys.argv[3])))
"""
FMU = """
import math
from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real

class Decay(Fmi2Slave):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.x = self.x0 = self.k = 1.0
        for name in ("x0", "k"):
            self.register_variable(Real(name, causality=Fmi2Causality.parameter, variability=Fmi2Variability.fixed))
        self.register_variable(Real("x", causality=Fmi2Causality.output))

    def exit_initialization_mode(self):
        self.x = self.x0

    def do_step(self, time, size):
        self.x *= math.exp(-self.k * size)
        return self.x < 50
"""
CONTROLLED = {"inputs": {"u": None}, "derivative": "decay.py:driven", "controller": {"python": "decay.py:held"}}
FORMS = {
    "next": {"next": "decay.py:step"},
    "next, batched": {"next": "decay.py:step", "batch": True},
    "next, a callable": {"next": lambda x: x * np.exp(-0.25)},
    "derivative": {"derivative": "decay.py:rate"},
    "derivative, batched": {"derivative": "decay.py:rate", "batch": True},
    "trajectory": {"trajectory": "decay.py:run"},
    "trajectory, batched": {"trajectory": "decay.py:runs", "batch": True},
    "controller": CONTROLLED,
    "controller, batched": {**CONTROLLED, "batch": True},
    "command": {"command": ["awk", "BEGIN { for (k = 0; k <= {steps}; k++) print {x} * exp(-k * {period}) }"]},
    "fmu": {"fmu": {"file": "Decay.fmu", "start": {"x": "x0"}}},
}


def build_fmu(script):
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", script.name], cwd=script.parent, check=True)


@pytest.fixture(scope="module")
def model_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "physics").mkdir()
    for name, text in {"decay.py": DECAY, "physics/rates.py": "RATE = 1.0", "decay_unit.py": FMU}.items():
        write(folder / name, text)
    build_fmu(folder / "decay_unit.py")
    return folder


@pytest.fixture
def decay(model_files):
    shutil.copytree(model_files, ".", dirs_exist_ok=True)
    return {"states": ["x"], "parameters": {"k": 1}, "period": 0.25}


@pytest.mark.parametrize("form", FORMS)
def test_each_source_answers_both_questions(form, decay):
    system = decay | FORMS[form]
    forward = {"initial": {"x": [1, 2]}, "time": 1, "at": "last"}
    result = reachlearn.run({"system": system, "forward": forward, "budget": 30, "estimator": "hull"}, False)
    exact = result.samples["points"] * np.exp(-np.arange(5) / 4)
    np.testing.assert_allclose(result.samples["trajectories"][:, :, 0], exact, rtol=2e-5)
    assert result.set.contains(np.array([[0.5], [1.5], [2.5]]) / np.e).tolist() == [False, True, False]

    backward = {"domain": {"x": [0, 5]}, "time": 1, "target": "x <= 1"}
    result = reachlearn.run({"system": system, "backward": backward, **SMALL}, False)
    np.testing.assert_allclose(result.samples["margins"], 1 - result.samples["points"][:, 0] / np.e, atol=2e-5)
    assert result.summary["volume"] == pytest.approx(np.e, rel=0.05)


def test_a_script_as_the_command_finds_its_own_imports(decay):
    system = decay | {"command": [sys.executable, "decay.py", "{x}", "{steps}", "{period}"]}
    assert runs_of(system, [[2]], time=1)[0, -1, 0] == pytest.approx(2 / np.e)


def test_a_function_gets_the_time_the_parameters_and_a_seeded_generator():
    def step(t, rng, p, x):
        return [x[0] + p["gain"] * t, rng.random()]

    system = {"states": ["total", "draw"], "parameters": {"gain": 2}, "next": step, "period": 0.5}
    first, again = (runs_of(system, [[0, 0], [1, 0]], steps=3) for _ in range(2))
    assert first[:, :, 0].tolist() == [[0, 0, 1, 3], [1, 1, 2, 4]]
    assert len(np.unique(first[:, 1:, 1])) == 6
    np.testing.assert_array_equal(first, again)


@pytest.mark.parametrize(
    "oracle",
    [
        {"python": lambda x: x @ x <= 0.5},
        {"python": lambda p: 0.5 - p["a"] ** 2 - p["b"] ** 2, "returns": "margin"},
        {"python": lambda x: np.square(x).sum(1) <= 0.5, "batch": True},
        {"python": lambda x: 0.5 - np.square(x).sum(1), "batch": True, "returns": "margin"},
        {"python": lambda x: np.inf if x @ x <= 0.5 else -np.inf, "returns": "margin"},
        {"command": ["awk", 'BEGIN { print "solving"; print (({a})^2 + ({b})^2 <= 0.5 ? "inside" : "outside") }']},
        {"command": ["awk", "BEGIN { print 0.5 - ({a})^2 - ({b})^2 }"]},
    ],
    ids=["bool", "margin", "batch", "batch of margins", "infinite margins", "command", "command with a margin"],
)
def test_each_oracle_finds_a_disc(oracle):
    result = reachlearn.run({"oracle": oracle, "backward": SQUARE, "budget": 40, "guarantee": "none"}, False)
    inside = np.square(result.samples["points"]).sum(1) <= 0.5
    np.testing.assert_array_equal(result.samples["labels"], np.where(inside, 1, -1))
    assert result.summary["volume"] == pytest.approx(np.pi / 2, rel=0.2)


@pytest.mark.parametrize(
    ("oracle", "cure"),
    [({"python": lambda x: False, "returns": "margin"}, "drop 'returns"), (lambda x: 0.3, "set 'returns: margin'")],
)
def test_a_bool_and_a_margin_are_never_taken_for_each_other(oracle, cure):
    with pytest.raises(RunError, match=cure):
        reachlearn.check({"oracle": oracle, "backward": SQUARE})


@pytest.mark.parametrize(
    ("oracle", "message"),
    [
        ("rig.py:hold", "Did you mean 'holds'"),
        ("rig.py:needy", "has an argument 'gain'"),
        ("gone.py:holds", "there is no file 'gone.py'"),
        ({"command": ["echo inside"]}, "write the command as a list"),
        ({"command": ["echo", "{aa}"]}, "Did you mean 'a'"),
    ],
)
def test_a_mistaken_oracle_is_refused_and_leaves_no_result(oracle, message):
    write("rig.py", "def holds(x): return True\ndef needy(x, gain): return True")
    with pytest.raises(InputError, match=message):
        reachlearn.run({"oracle": oracle, "backward": SQUARE})
    assert not list(Path().glob("*.h5*"))


def test_each_call_of_a_command_has_an_empty_folder_and_no_shell():
    script = write("my rig.sh", '#!/bin/sh\n[ -z "$(ls)" ] && [ "$1" = \'$(x); *\' ] && touch used && echo "$2"\n')
    script.chmod(0o755)
    config = {"oracle": {"command": ["my rig.sh", "$(x); *", "{a}"]}, "backward": SQUARE}
    assert reachlearn.simulate(config, [[0.1, 0], [-1 / 3, 0]]).margins.tolist() == [0.1, -1 / 3]
    assert not Path("used").exists()


def test_the_shipped_function_from_another_folder_and_its_prints_stay_out_of_the_json():
    config = shipped("python-oracle").absolute()
    write("rotor.py", Path("rotor.py").read_text().replace("    ratio =", "    print('solving')\n    ratio ="))
    Path("elsewhere").mkdir()
    summary = cli_json("run", config, "--set", "budget=60", "--set", "estimator=gp", cwd="elsewhere")
    ratio = np.linspace(0, 3000, 10_000) / 1800
    whirl = 8e-4 * ratio**2 / np.hypot(1 - ratio**2, 0.2 * ratio)
    assert summary["volume"] == pytest.approx(3000 * (5e-3 - np.maximum(whirl, 1e-4)).mean(), rel=0.1)


def test_the_shipped_python_system_follows_scipy():
    x, friction = np.array([0.4, 0.5]), 0.2
    found = reachlearn.simulate(shipped("python-system"), [[*x, friction]]).trajectories[0]
    for row in found[1:]:
        u = np.clip(-20 * x[0] - 6 * x[1], -8, 8)
        rate = lambda t, x, u=u: [x[1], 9.81 * np.sin(x[0]) - friction * x[1] + u]  # noqa: E731
        x = solve_ivp(rate, (0, 0.1), x, rtol=1e-10, atol=1e-12).y[:, -1]
        np.testing.assert_allclose(row, x, atol=1e-5)


def test_the_shipped_command_finds_the_stopping_distance():
    result = reachlearn.run(shipped("command"), False, overrides={"budget": 50})
    distance, speed = (GRID * [80, 30]).T
    assert (result.set.contains(GRID * [80, 30]) == (distance >= speed**2 / 12)).mean() > 0.95


def test_the_shipped_fmu_takes_inputs_and_parameters():
    config = shipped("fmu")
    build_fmu(Path("room.py").absolute())
    samples = reachlearn.run(config, False, overrides={"budget": 30, "forward.at": "last"}).samples
    temperature, outside = samples["points"].T
    for step in range(1, 21):
        settled = outside + 10 * np.clip(2 + 0.8 * (20 - temperature), 0, 3)
        temperature = settled + (temperature - settled) * np.exp(-0.025)
        np.testing.assert_allclose(samples["trajectories"][:, step, 0], temperature)


def test_an_fmu_that_overwrites_its_start_value_is_refused(decay):
    with pytest.raises(InputError, match="'x' was set to 2, but the FMU starts from 1"):
        runs_of(decay | {"fmu": "Decay.fmu"}, [[2]], time=1)
    assert runs_of(decay | FORMS["fmu"], [[2]], time=1)[0, -1, 0] == pytest.approx(0.736, abs=1e-3)


def test_a_parameter_that_nothing_reads_is_not_silently_dropped_by_an_fmu(decay):
    system = decay | FORMS["fmu"] | {"parameters": {"c": 2}}
    with pytest.raises(InputError, match="the FMU has no variable 'c'"):
        runs_of(system, [[2]], time=1)
    assert runs_of(system, [[2]], time=1, constraints="x <= c")[0, -1, 0] == pytest.approx(2 / np.e)


def test_a_step_that_an_fmu_refuses_is_unknown(decay):
    config = {"system": decay | FORMS["fmu"], "backward": {"domain": {"x": [0, 99]}, "time": 1, "target": "x <= 1"}}
    answers = reachlearn.simulate(config, [[90], [2], [3]])
    assert answers.labels.tolist() == [0, 1, -1]
    assert "DoStep" in answers.reasons[0]


def test_an_environment_starts_from_the_given_state_whatever_the_seed():
    system = {"gymnasium": "Pendulum-v1", "states": ["angle", "speed"], "inputs": ["u"], "controller": {"u": 0}}
    np.testing.assert_allclose(runs_of(system, [[0.5, 0]] * 4, steps=1)[:, 1], [[0.518, 0.360]] * 4, atol=1e-3)


class Mirror(gymnasium.Env):
    """Its `state` is only a copy of the one that counts."""

    action_space = observation_space = gymnasium.spaces.Box(-9.0, 9.0, (1,))

    def reset(self, seed=None, options=None):
        self.state = self.hidden = np.ones(1, np.float32)
        return self.state, {}

    def step(self, action):
        self.state = self.hidden = self.hidden / 2
        return self.state, 0.0, False, False, {}


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Mirror-v0"])
def test_an_environment_whose_state_cannot_be_set_is_refused_before_any_call(name, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Mirror-v0", gymnasium.envs.registration.EnvSpec("Mirror-v0", Mirror))
    system = {"gymnasium": name, "states": ["x"], "inputs": ["u"], "controller": {"u": 0}}
    with pytest.raises(InputError, match="cannot be set"):
        reachlearn.check({"system": system, "forward": {"initial": {"x": [0, 1]}, "steps": 1}}, call=False)


def by_hand(name, start, policy, steps):
    """The states and rewards of an episode, straight from Gymnasium."""
    env = gymnasium.make(name).unwrapped
    env.reset(seed=1)
    if hasattr(env, "set_state"):
        env.set_state(*np.split(np.array(start), [env.model.nq]))
    else:
        env.state = np.array(start)
    seen = getattr(env, "_get_obs", getattr(env, "_get_ob", lambda: env.state))()
    states, total, terminated = [start], 0.0, False
    while len(states) <= steps and not terminated:
        seen, reward, terminated, *_ = env.step(policy(seen))
        states.append(env.state_vector() if hasattr(env, "set_state") else np.array(env.state))
        total += reward
    return np.array(states), total, terminated


@pytest.mark.parametrize("kind", ["python", "network"])
@pytest.mark.parametrize(
    ("name", "start", "weights"),
    [
        ("Pendulum-v1", [0.1, 0.2], [[0], [-8], [-2]]),
        ("CartPole-v1", [0, 0, 0.05, 0.1], [[0, 0.1], [0, 0.3], [0, 3], [0, 1]]),
        ("Acrobot-v1", [0.1, 0, 0, 0.3], [[0, 0, 0]] * 5 + [[-1, 0, 1]]),
        ("MountainCar-v0", [-0.5, 0.01], [[0, 0, 0], [-1, 0, 1]]),
        ("MountainCarContinuous-v0", [-0.5, 0.01], [[0], [10]]),
        ("InvertedPendulum-v5", [0, 0.05, 0, 0], [[0.2], [3], [0.2], [0.4]]),
        ("Hopper-v5", [0, 1.25] + [0] * 10, [[0.02, -0.02, 0.01]] * 11),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_policy_drives_an_environment_as_gymnasium_itself_would(name, start, weights, kind):
    space = gymnasium.make(name).action_space

    def policy(x):
        output = x @ np.array(weights)
        return int(output.argmax()) if hasattr(space, "n") else np.clip(output, space.low, space.high)

    linear_network("policy.onnx", weights)
    states, reward, _ = by_hand(name, start, policy, 8)
    names = [f"s{index}" for index in range(len(start))]
    system = {"gymnasium": name, "states": names, "controller": {kind: policy if kind == "python" else "policy.onnx"}}
    forward = {"initial": dict(zip(names, start)), "steps": 8, "target": "reward >= 0"}
    answers = reachlearn.simulate({"system": system, "forward": forward}, [start])
    np.testing.assert_allclose(answers.trajectories[0], states, atol=1e-5)
    assert answers.margins[0] == pytest.approx(reward, abs=1e-4)


def test_the_shipped_environment_labels_as_gymnasium_itself_would():
    samples = reachlearn.run(shipped("gymnasium"), False, overrides={"budget": 30}).samples
    push = lambda x: int(x @ [0.1, 0.3, 3.0, 1.0] > 0)  # noqa: E731
    fell = [by_hand("CartPole-v1", [0, 0, *point], push, 100)[2] for point in samples["points"]]
    np.testing.assert_array_equal(samples["labels"], np.where(fell, -1, 1))
    assert 0 < sum(fell) < len(fell)


def test_a_mujoco_environment_answers_both_questions():
    weights = np.array([0.2, 3, 0.2, 0.4])
    linear_network("policy.onnx", weights[:, None])
    system = {"gymnasium": "InvertedPendulum-v5", "states": list("xavw"), "controller": {"network": "policy.onnx"}}
    start, question = {"x": 0, "a": [-0.19, 0.19], "v": 0, "w": [-3, 3]}, {"steps": 15, "constraints": "not terminated"}

    def falls(state):
        return by_hand("InvertedPendulum-v5", state, lambda x: np.clip([x @ weights], -3, 3), 15)[2]

    back = reachlearn.run({"system": system, "backward": {"domain": start, **question}, **SMALL}, False).samples
    assert (back["labels"] == -1).tolist() == [falls([0, a, 0, w]) for a, w in back["points"]]
    forward = {"initial": start, "at": [1, 15], **question}
    result = reachlearn.run({"system": system, "forward": forward, "budget": 40, "estimator": "ellipsoid"}, False)
    assert result.summary["violations"] == sum(map(falls, result.samples["points"])) > 0


def test_a_policy_sees_the_noise_that_is_added_to_an_environment():
    system = {
        "gymnasium": {"id": "Pendulum-v1", "options": {"g": 0}},
        "states": ["angle", "speed"],
        "controller": {"python": lambda x: -x[2]},
        "noise": {"speed": 0.1},
    }
    speeds = runs_of(system, [[0, 0]], steps=2)[0, :, 1]
    np.testing.assert_allclose(speeds, [0, 0.1, 0.1 * (1 - 3 * 0.05) + 0.1], atol=1e-6)


def test_an_mpc_without_constraints_is_the_lqr_law():
    riccati = 2 + np.sqrt(5)  # of x+ = 2x + u with the cost x^2 + u^2
    mpc = {"steps": 3, "cost": "x^2 + u^2", "terminal_cost": f"{riccati} * x^2"}
    system = {"states": ["x"], "inputs": {"u": None}, "next": {"x": "2*x + u"}, "controller": {"nmpc": mpc}}
    config = {"system": system, "forward": {"initial": {"x": [1, 2]}, "steps": 3}, "budget": 30, "estimator": "hull"}
    samples = reachlearn.run(config, False).samples
    exact = samples["points"] * (2 / (1 + riccati)) ** np.arange(4)
    np.testing.assert_allclose(samples["trajectories"][:, :, 0], exact, atol=1e-6)


def test_an_mpc_in_the_loop_keeps_its_constraints_wherever_that_can_be_done():
    mpc = {"steps": 3, "cost": "u^2", "constraints": "abs(x) <= 5"}
    system = {"inputs": {"u": [-1, 1]}, "next": {"x": "2*x + u"}, "controller": {"nmpc": mpc}}
    backward = {"domain": {"x": [-3, 3]}, "steps": 3, "constraints": "abs(x) <= 5"}
    result = reachlearn.run({"system": system, "backward": backward, **SMALL}, False)
    np.testing.assert_array_equal(result.samples["labels"] == 1, abs(result.samples["points"][:, 0]) <= 1.5)
    assert result.summary["volume"] == pytest.approx(3, rel=0.1)


def test_the_shipped_mpc_holds_the_pendulum_up_to_the_angle_that_its_torque_can():
    limit = np.arcsin(4 / 9.81)
    answers = reachlearn.simulate(CONFIGS / "mpc-in-loop.yaml", [[limit - 0.01, 0], [limit + 0.01, 0]])
    assert answers.labels.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("module", "change"),
    [
        ("fmpy", {"system": {"fmu": "a.fmu", "states": ["x"]}}),
        ("gymnasium", {"system": {"gymnasium": "CartPole-v1", "states": ["x"]}}),
        ("distributed", {"workers": "tcp://127.0.0.1:1"}),
    ],
)
def test_a_missing_extra_says_how_to_install_it(module, change, monkeypatch):
    write("a.fmu", "")
    monkeypatch.setitem(sys.modules, module, None)
    config = {"system": {"next": {"x": "x"}}, "forward": {"initial": {"x": [0, 1]}, "time": 1}, **change}
    with pytest.raises(InputError, match=f"pip install {module}"):
        reachlearn.run(config)
    assert not list(Path().glob("*.h5*"))


def test_a_missing_mujoco_says_how_to_install_it():
    write("mujoco.py", "raise ImportError('absent')")  # first on the path of `python -m`
    write("a.yaml", "system: {gymnasium: Hopper-v5, states: [x]}\nforward: {initial: {x: 0}, steps: 1}")
    assert 'pip install "gymnasium[mujoco]"' in cli("check", "a.yaml", status=2).stderr
