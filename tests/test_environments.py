"""Gymnasium environments, against stepping `gymnasium.make(...)` directly."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from support import write

import reachlearn
from reachlearn import InputError
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN

START = [0.3, -0.2]
ONE = np.float32(1)


@pytest.fixture
def register(monkeypatch):
    def register_environment(entry_point, **settings):
        monkeypatch.setitem(gymnasium.registry, "Custom-v0", EnvSpec("Custom-v0", entry_point, **settings))
        return "Custom-v0"

    return register_environment


def simulate(name, points, system, **question):
    states = system.get("states") or [f"x{index}" for index in range(len(points[0]))]
    backward = {"domain": {state: [-1e9, 1e9] for state in states}, **question}
    config = {"system": {"gymnasium": name, "states": states, **system}, "backward": backward, "workers": 0}
    return reachlearn.simulate(config, points)


class PresetPendulum(PendulumEnv):
    """Starts from START by itself, so that its wrappers need no help to see that state."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array(START)
        return self._get_obs(), {}


class ActionRepeat(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


WRAPPERS = {
    "rescaled action": lambda env: wrappers.RescaleAction(env, -ONE, ONE),
    "rescaled observation": lambda env: wrappers.RescaleObservation(env, 0 * ONE, ONE),
    "stacked frames": lambda env: wrappers.FrameStackObservation(env, 3),
    "running statistics": wrappers.NormalizeObservation,
    "reward": lambda env: wrappers.TransformReward(env, lambda reward: 2 * reward),
    "inner time limit": lambda env: wrappers.DelayObservation(wrappers.TimeLimit(env, 2), 1),
    "action repeat": ActionRepeat,
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_every_wrapper_but_the_time_limit_applies(kind, register):
    def policy(x):
        return np.float32([np.tanh(np.sum(x, dtype=float))])

    env = WRAPPERS[kind](PresetPendulum())
    observation, states, total_reward = env.reset(seed=0)[0], [START], 0.0
    for _ in range(6):
        observation, reward, *_ = env.step(policy(observation))
        states.append(env.unwrapped.state)
        total_reward += reward
    name = register(lambda: WRAPPERS[kind](PendulumEnv()), max_episode_steps=3)
    answers = simulate(name, [START, [1, 1], START], {"controller": policy}, steps=6, target="reward >= 0")
    np.testing.assert_allclose(answers.trajectories[[0, 2]], [states, states], rtol=1e-12)
    assert answers.margins[0] == pytest.approx(total_reward)


def test_a_registered_action_wrapper_applies(register):
    rescale = WrapperSpec("RescaleAction", "gymnasium.wrappers:RescaleAction", {"min_action": -ONE, "max_action": ONE})
    name = register(PendulumEnv, additional_wrappers=(rescale,))
    answers = simulate(name, [[0, 0]], {"controller": {"u": 1}}, steps=1, target="x1 >= 0")
    assert answers.trajectories[0, 1, 1] == pytest.approx(0.30)


def test_an_action_repeat_lengthens_the_period_and_noise_follows_it(register):
    name = register(lambda: ActionRepeat(PendulumEnv(g=0)))
    answers = simulate(name, [[0, 0]], {"controller": {"u": 0}, "noise": {"x1": 1}}, time=0.2, target="x1 >= 0")
    np.testing.assert_allclose(answers.trajectories[0], [[0, 0], [0, 1], [0.1, 2]])


CART_POLE = {"states": ["position", "velocity", "angle", "spin"], "controller": {"u": 0}}


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ({"constraints": "abs(angle) <= 0.3"}, UNKNOWN),
        ({"target": "abs(angle) <= 0.3"}, UNKNOWN),
        ({"constraints": "abs(angle) <= 0.3", "target": "abs(position) <= 1"}, UNKNOWN),
        ({"constraints": ["abs(angle) <= 0.3", "t > 0.1 or not terminated"]}, UNKNOWN),
        ({"constraints": "abs(angle) <= 0.3", "target": "velocity <= -0.5"}, UNKNOWN),
        ({"constraints": "abs(angle) <= 0.3", "target": "reward >= 5"}, UNKNOWN),
        ({"constraints": "abs(angle) <= 0.3", "target": "reward >= 9"}, UNKNOWN),  # from the terminating step
        ({"constraints": "abs(angle) <= 0.3", "target": ["velocity <= -0.5", "terminated"]}, INSIDE),
        ({"constraints": "abs(angle) <= 0.1"}, OUTSIDE),
        ({"constraints": ["abs(angle) <= 0.3", "not terminated"]}, OUTSIDE),
        ({"target": "abs(angle) <= 0.1"}, OUTSIDE),
        ({"target": "reward >= 200"}, OUTSIDE),
        ({"constraints": "terminated or abs(angle) <= 0.3"}, INSIDE),
        ({"constraints": "abs(angle) <= 0.3", "target": "terminated"}, INSIDE),
        ({"constraints": "abs(angle) <= 0.3", "target": "angle >= 0.1", "reach": "any"}, INSIDE),
        ({"constraints": "abs(angle) <= 0.3", "steps": 9}, INSIDE),  # it terminates in the ninth step
    ],
    ids=str,
)
def test_an_early_termination_keeps_no_constraint(question, expected):
    assert simulate("CartPole-v1", [[0, 0, 0, 0]], CART_POLE, **{"steps": 200} | question).labels[0] == expected


def test_a_failure_after_entering_the_target_is_unknown():
    question = {"steps": 200, "target": "abs(position) <= 1", "constraints": "abs(angle) <= 0.3"}
    answers = simulate("CartPole-v1", [[x, 0, 0, 0] for x in np.linspace(1, 1.14, 15)], CART_POLE, **question)
    assert set(answers.labels) == {UNKNOWN}
    assert "'not terminated'" in answers.reasons[0]
    assert "add 'terminated' to the target" in answers.reasons[0]


@pytest.mark.parametrize("name", ["MountainCar-v0", "MountainCarContinuous-v0"])
@pytest.mark.parametrize("constraints", [[], "x0 >= -1"])
def test_an_episode_that_terminates_at_its_goal_meets_the_target(name, constraints):
    question = {"steps": 100, "target": "x0 >= 0.4", "constraints": constraints}
    answers = simulate(name, [[0.3, 0.05], [0.5, 0.01]], {"controller": {"u": 1}}, **question)
    assert answers.labels.tolist() == [INSIDE, INSIDE]


@pytest.mark.parametrize(("info", "expected"), [({"is_success": True}, INSIDE), ({}, UNKNOWN)])
def test_a_custom_environment_reports_its_goal_by_is_success(info, expected, register):
    class TerminatingLag(Lag):
        def step(self, action):
            return super().step(action)[0], 0.0, bool(self.state[0] > 0.5), False, info

    answers = simulate(register(TerminatingLag), [[0]], {"controller": {"u": 1}}, steps=9, target="x0 >= 0.5")
    assert answers.labels[0] == expected


def test_a_state_that_mujoco_resets_has_diverged():
    env = gymnasium.make("Swimmer-v5").unwrapped
    env.reset(seed=0)
    unstable = np.array([0, 0, 0, 0, 0, 0, 0, 0, 30, -30.0])
    env.set_state(*np.split(unstable, 2))
    for _ in range(20):
        env.step(np.zeros(2))
    assert not env.state_vector().any()
    system = {"controller": {"u1": 0, "u2": 0}}
    answers = simulate("Swimmer-v5", [unstable, unstable / 100], system, steps=20, target="abs(x8) <= 1")
    assert answers.labels.tolist() == [OUTSIDE, INSIDE]
    assert "diverges" in answers.reasons[0]


@pytest.mark.filterwarnings("ignore:.*values are equal")
def test_an_actuator_without_a_range_is_unbounded():
    model = (Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml").read_text()
    for attribute in ('ctrllimited="true"', 'ctrlrange="-3 3"'):
        model = model.replace(attribute, "")
    options = {"xml_file": str(write("unlimited.xml", model).absolute())}
    env = gymnasium.make("InvertedPendulum-v5", **options)
    env.reset(seed=0)
    env.unwrapped.set_state(np.zeros(2), np.zeros(2))
    expected = env.step(np.float32([5]))[0]
    name = {"id": "InvertedPendulum-v5", "options": options}
    answers = simulate(name, [[0, 0, 0, 0]], {"controller": {"u": 5}}, steps=1, target="x0 >= 0")
    np.testing.assert_allclose(answers.trajectories[0, 1], expected)


class Lag(gymnasium.Env):
    """A first-order lag in single precision, whose steps take 0.1 s."""

    action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    tau = 0.5

    def __init__(self, unit=1.0, gain=1.0, start=1.0, limit=np.inf):
        self.unit, self.gain, self.start, self.limit = unit, gain, start, limit

    def reset(self, seed=None, options=None):
        self.state = np.float32([self.start * self.unit])
        return self.gain * self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.state = np.float32(self.state + (action * self.unit - self.state) * 0.1 / self.tau)
        return self.gain * self.state, 0.0, False, bool(self.state[0] > self.limit), {}


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_an_environment_gets_its_own_action_type_and_tau_is_not_its_period(unit, register):
    name = register(Lag, kwargs={"unit": unit})
    answers = simulate(name, [[0]], {"controller": {"u": 0.3}, "period": 0.1}, time=1, target="x0 >= 0")
    np.testing.assert_allclose(answers.trajectories[0, :, 0], 0.3 * unit * (1 - 0.8 ** np.arange(11)), rtol=1e-5)


def test_the_tau_of_cart_pole_is_its_period():
    assert simulate("CartPole-v1", [[0] * 4], CART_POLE, time=0.1, target="t > 0").trajectories.shape[1] == 6


@pytest.mark.parametrize("options", [{"unit": 1e-6}, {"start": 0}])
def test_an_observation_that_differs_from_the_state_is_refused(options, register):
    with pytest.raises(InputError, match="cannot be rebuilt"):
        simulate(register(Lag, kwargs={"gain": 2, **options}), [[0]], {"controller": {"u": 0}}, steps=1, target="t > 0")


def test_a_period_that_differs_by_nanoseconds_is_refused(register):
    name = register(type("FastLag", (Lag,), {"dt": 1e-9}))
    with pytest.raises(InputError, match="has a period of 1e-09"):
        simulate(name, [[0]], {"controller": {"u": 0}, "period": 2e-9}, steps=1, target="t > 0")


def test_an_episode_that_the_environment_truncates_is_unknown(register):
    name = register(Lag, kwargs={"limit": 0.5})
    answers = simulate(name, [[0]], {"controller": {"u": 1}}, steps=9, constraints="x0 <= 2")
    assert answers.labels[0] == UNKNOWN
    assert "truncates" in answers.reasons[0]


@pytest.mark.parametrize(
    ("name", "controller"), [("CartPole-v1", lambda x: [np.nan, 1]), ("InvertedPendulum-v5", {"u": "sqrt(-1 - x0^2)"})]
)
def test_a_nan_action_is_unknown(name, controller):
    assert simulate(name, [[0] * 4], {"controller": controller}, steps=2, target="x0 <= 9").labels[0] == UNKNOWN
