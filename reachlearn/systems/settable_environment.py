"""A Gymnasium environment that starts from a given state, with every wrapper but the time limit.

Importing this module needs the gymnasium extra.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, Continuous_MountainCarEnv, MountainCarEnv

from reachlearn.arrays import Array
from reachlearn.errors import InputError, describe, import_extra

PATH = ("system", "gymnasium")
_DROPPED_WRAPPERS = (wrappers.TimeLimit, wrappers.PassiveEnvChecker, wrappers.OrderEnforcing)
# Gymnasium documents that these terminate only at their goal. They do not report `is_success`.
_GOAL_ENVIRONMENTS = (AcrobotEnv, Continuous_MountainCarEnv, MountainCarEnv)
_RELATIVE_TOLERANCE = 1e-6  # the environment may store single precision
_PROBE_SHIFTS = (1e-2, -1e-2, 1e-8, 1e4)  # one of them suits the units of the state


class StateAccess(gymnasium.Wrapper):
    """The innermost wrapper. It sets the state before the other wrappers see an observation of it."""

    def __init__(self, env: gymnasium.Env, state_names: Sequence[str]) -> None:
        super().__init__(env)
        self.state_names = state_names
        self.is_mujoco = hasattr(env, "set_state") and hasattr(env, "data")
        self.initial_state: Array | None = None  # of the next reset; None keeps the environment's own
        self.noise: dict[int, Array] = {}  # added to the state when step_count reaches the key
        self.step_count = 0
        self.last_observation: object = None
        self.has_terminated = False  # in the last step, by the environment itself and not by a wrapper

    def reset(self, *, seed: int | None = None, options: dict[str, object] | None = None) -> tuple[object, object]:
        self.last_observation, info = self.env.reset(seed=seed, options=options)
        self.step_count = 0
        if self.initial_state is not None:
            self.set_state(self.initial_state)
            self.last_observation = self.rebuild_observation()
        return self.last_observation, info

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, object]:
        self.last_observation, reward, terminated, truncated, info = self.env.step(action)
        self.step_count += 1
        self.has_terminated = bool(terminated)
        noise = self.noise.pop(self.step_count, None)
        if noise is not None and np.isfinite(state := self.get_state() + noise).all():
            self.set_state(state)
            self.last_observation = self.rebuild_observation()
        return self.last_observation, reward, terminated, truncated, info

    def get_state(self) -> Array:
        env = self.env
        return np.concatenate([env.data.qpos, env.data.qvel]) if self.is_mujoco else np.array(env.state, float)

    def set_state(self, state: Array) -> None:
        if self.is_mujoco:
            self.env.set_state(*np.split(state, [self.env.model.nq]))
        else:
            self.env.state = state.copy()
        self.check_state(state)

    def check_state(self, state: Array) -> None:
        """Raise InputError unless the environment is in `state`."""
        for name, expected, actual in zip(self.state_names, state, self.get_state()):
            if not math.isclose(expected, actual, rel_tol=_RELATIVE_TOLERANCE, abs_tol=1e-12):
                raise InputError(f"'{name}' was set to {expected:g}, but the environment has {actual:g}", PATH)

    @property
    def observer(self) -> Any:
        """The environment's method that computes the observation; None if the state stands in for it."""
        return getattr(self.env, "_get_obs", None) or getattr(self.env, "_get_ob", None)

    def rebuild_observation(self) -> object:
        return self.observer() if self.observer else self.get_state().astype(np.asarray(self.last_observation).dtype)

    def can_rebuild_observation(self) -> bool:
        """Whether `rebuild_observation` gives the observation that the environment last returned."""
        try:
            expected = flatten_observation(self.last_observation)
            actual = flatten_observation(self.observer() if self.observer else self.get_state())
        except TypeError, ValueError:
            return False
        return expected.shape == actual.shape and np.allclose(actual, expected, _RELATIVE_TOLERANCE, 0, equal_nan=True)


class SettableEnvironment:
    """`outer` is what `gymnasium.make` returns, without its time limit, and `inner` gives access to its state."""

    def __init__(self, name: str, options: Mapping[str, object], state_names: Sequence[str]) -> None:
        self._name, self._options, self._state_names = name, options, state_names
        try:
            self._make_environment()
            self.observation_size = flatten_observation(self.outer.reset(seed=0)[0]).size
        except Exception as error:
            raise InputError(f"cannot make the environment '{name}': {describe(error)}", PATH) from None
        self.frame_skip = 1  # steps of `inner` in one step of `outer`
        self.is_success = False  # the last step terminated the episode at the environment's own goal
        self._check_state_access()

    def _make_environment(self) -> None:
        env = gymnasium.make(self._name, **self._options)
        self.outer = self.inner = StateAccess(env.unwrapped, self._state_names)
        kept_wrappers = []
        while isinstance(env, gymnasium.Wrapper):
            if type(env) not in _DROPPED_WRAPPERS:
                kept_wrappers.append(env)
            env = env.env
        for wrapper in reversed(kept_wrappers):
            wrapper.env, self.outer = self.outer, wrapper

    def _check_state_access(self) -> None:
        name, inner = self._name, self.inner
        if not inner.is_mujoco and not isinstance(getattr(inner.env, "state", None), np.ndarray | tuple | list):
            raise InputError(f"the state of '{name}' cannot be set: it has neither 'state' nor 'set_state'", PATH)
        if len(inner.get_state()) != len(self._state_names):
            message = f"'{name}' has {len(inner.get_state())} states, and {len(self._state_names)} are named"
            raise InputError(message, ("system", "states"))
        can_rebuild = inner.can_rebuild_observation()
        if can_rebuild and (end_states := self._probe_steps()):
            if not inner.is_mujoco and all(np.array_equal(state, end_states[0]) for state in end_states):
                raise InputError(f"the state of '{name}' cannot be set: its steps ignore 'state'", PATH)
            can_rebuild = bool(inner.observer) or inner.can_rebuild_observation()
        if not can_rebuild:
            raise InputError(f"the observation of '{name}' cannot be rebuilt after its state is set", PATH)

    def _probe_steps(self) -> list[Array]:
        """Step from nearby states until two end states differ, and return them; none if a step fails.

        A `state` that only mirrors the real one reads back correctly, but gives the same end state each time.
        """
        self.outer.action_space.seed(0)
        action, end_states = self.outer.action_space.sample(), []
        for shift in (0.0,) if self.inner.is_mujoco else (0.0, *_PROBE_SHIFTS):
            try:
                self.outer.reset(seed=0)
                if shift:
                    self.inner.env.state = self.inner.get_state() * (1 + shift) + shift
                self.outer.step(action)
            except Exception:  # the trajectories will meet this too, and report it
                return []
            self.frame_skip = max(self.frame_skip, self.inner.step_count)
            end_states.append(self.inner.get_state())
            if not np.array_equal(end_states[0], end_states[-1]):
                break
        return end_states

    @property
    def period(self) -> float | None:
        """Seconds in one step, if the environment says so."""
        env = self.inner.env
        period = getattr(env, "dt", None)
        # The API defines no `tau`. It is the step of CartPole and its copies, and often a time constant elsewhere.
        if not period and isinstance(tau := getattr(env, "tau", None), float | int):
            is_step = isinstance(env, CartPoleEnv) or math.isclose(tau * (env.metadata.get("render_fps") or 0), 1)
            period = tau if is_step else None
        return float(period) * self.frame_skip if period else None

    def get_action_bounds(self) -> list[tuple[float, float]]:
        """Return the lower and upper bound of each component of the action."""
        space = self.outer.action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            return [(float(space.start), float(space.start + space.n - 1))]
        if not isinstance(space, gymnasium.spaces.Box) or len(space.shape) > 1:
            raise InputError(f"the actions must be one choice or a vector of numbers, not {space}", PATH)
        low, high = np.array([space.low, space.high], float).reshape(2, -1)
        if self.inner.is_mujoco and len(is_limited := self.inner.env.model.actuator_ctrllimited) == len(low):
            is_unbounded = (low == 0) & (high == 0) & (is_limited == 0)  # no ctrlrange shows as Box(0, 0)
            low[is_unbounded], high[is_unbounded] = -np.inf, np.inf
        return list(zip(low.tolist(), high.tolist()))

    def reset(self, state: Array, seed: int) -> Array:
        """Start an episode from `state`, and return the flat observation."""
        if self.outer is not self.inner:  # a wrapper may carry statistics from one episode to the next
            self.outer.close()
            self._make_environment()
        self.inner.initial_state, self.inner.noise = state, {}
        observation, _ = self.outer.reset(seed=seed)
        self.inner.check_state(state)
        return flatten_observation(observation)

    def step(self, inputs: Array, noise: Array | None) -> tuple[Array, float, bool, bool]:
        """Apply `inputs` and then add `noise` to the state. Return observation, reward, terminated and truncated."""
        space = self.outer.action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            action = round(inputs[0])
        else:
            action = (inputs if space.dtype.kind == "f" else np.round(inputs)).astype(space.dtype).reshape(space.shape)
        self.inner.noise = {} if noise is None else {self.inner.step_count + self.frame_skip: noise}
        observation, reward, terminated, truncated, info = self.outer.step(action)
        is_at_goal = self.inner.has_terminated and type(self.inner.env) in _GOAL_ENVIRONMENTS
        is_success = info.get("is_success", is_at_goal) if isinstance(info, Mapping) else is_at_goal
        self.is_success = bool(terminated and is_success)
        return flatten_observation(observation), np.asarray(reward, float).item(), bool(terminated), bool(truncated)

    def has_mujoco_warning(self, *names: str) -> bool:
        """Whether MuJoCo has raised one of these `mjtWarning` members in this episode."""
        if not self.inner.is_mujoco:
            return False
        warning_kinds = import_extra("mujoco", "mujoco").mjtWarning
        return any(self.inner.env.data.warning[getattr(warning_kinds, name)].number for name in names)


def flatten_observation(observation: object) -> Array:
    """Return the observation as one vector of floats, with the parts of a dict or a tuple in order."""
    if isinstance(observation, Mapping):
        observation = tuple(observation.values())
    if isinstance(observation, tuple):
        return np.concatenate([flatten_observation(part) for part in observation])
    return np.array(observation, float).ravel()
