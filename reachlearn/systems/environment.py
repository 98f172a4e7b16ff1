"""A Gymnasium environment as the system: classic control, or MuJoCo."""

import math
from typing import Any

import numpy as np

from reachlearn.arrays import Array
from reachlearn.config import Config
from reachlearn.config.system import SystemConfig
from reachlearn.errors import InputError, import_extra, suggest
from reachlearn.systems.stepping import Runs, SteppedSystem

_ROW = np.array([0])  # a request holds one trajectory
_EPISODE_NAMES = frozenset({"terminated", "reward"})  # their values are final once the episode terminates
_INSTABILITY_WARNINGS = ("mjWARN_BADQPOS", "mjWARN_BADQVEL", "mjWARN_BADQACC")  # MuJoCo then resets the state


class Environment(SteppedSystem):
    """The states are `env.state`, or positions then velocities in MuJoCo. A trajectory ends with its episode."""

    isolated = True
    keeps_state = True
    applies_noise = True

    def __init__(self, config: Config) -> None:
        settings = config.system
        assert settings and settings.gymnasium
        import_extra("gymnasium", "gymnasium")
        from reachlearn.systems.settable_environment import SettableEnvironment

        name = settings.gymnasium.id
        self.env = SettableEnvironment(name, _typed(settings.gymnasium.options), settings.states)
        self._describe_inputs(settings)
        own_period = self.env.period
        if own_period and settings.period and not math.isclose(own_period, settings.period, rel_tol=1e-5):
            raise InputError(f"'{name}' has a period of {own_period:g} s; leave this key out", ("system", "period"))
        settings.period = settings.period or own_period
        super().__init__(config, extra_names=["reward"], flags=["terminated"])

    def _describe_inputs(self, settings: SystemConfig) -> None:
        bounds = self.env.get_action_bounds()
        self.choices = int(getattr(self.env.outer.action_space, "n", 0))
        if not settings.inputs:
            names = ["u"] if len(bounds) == 1 else [f"u{index + 1}" for index in range(len(bounds))]
            settings.inputs = dict(zip(names, bounds))
        if len(settings.inputs) != len(bounds):
            raise InputError(f"the environment takes {len(bounds)} inputs", ("system", "inputs"))
        for name in settings.controller.expressions:
            if name not in settings.inputs:
                message = f"'{name}' is not an input. {suggest(name, settings.inputs)}"
                raise InputError(message, ("system", "controller", name))

    @property
    def observation_size(self) -> int:
        return self.env.observation_size

    def observation(self, runs: Runs, rows: Array, values: dict[str, Any]) -> Array:
        return runs.memory["observation"][:, None]

    def as_inputs(self, output: Any, shape: tuple[int, ...]) -> Any:
        if self.choices > 1 and np.size(output) == self.choices:
            choice = np.nan if np.isnan(output).any() else self.env.outer.action_space.start + np.argmax(output)
            return np.reshape(choice, shape)
        return output

    def start(self, runs: Runs) -> None:
        super().start(runs)
        runs.memory["observation"] = self.env.reset(runs.x[:, 0].copy(), int(runs.request.rngs[0].integers(2**31)))
        runs.extras = {"reward": np.zeros(1), "terminated": np.zeros(1)}

    def advance(self, runs: Runs, rows: Array) -> None:
        values = runs.now(rows, clipped=True)
        inputs = np.array([np.ravel(values[name])[0] for name in self.inputs], float)
        noise = None if runs.noise is None else runs.noise[runs.step, :, 0]
        runs.memory["observation"], reward, terminated, truncated = self.env.step(inputs, noise)
        if self.env.has_mujoco_warning(*_INSTABILITY_WARNINGS):
            runs.monitor.diverge(0, self.time(runs.step + 1))
        elif self.env.has_mujoco_warning("mjWARN_BADCTRL"):
            runs.fail(0, f"MuJoCo replaces the action {inputs} with zero")
        else:
            runs.x[:, 0] = self.env.inner.get_state()
            runs.extras["reward"] += reward
            runs.extras["terminated"][0], runs.ended = terminated, terminated or truncated

    def finish(self, runs: Runs) -> None:
        ends_early = runs.ended and runs.step < self.steps
        is_undecided = runs.monitor.running[0] and not runs.monitor.has_violation(0)
        if ends_early and is_undecided and (reason := self._explain_undecided_end(runs)):
            runs.monitor.fail(0, reason)
        super().finish(runs)

    def _misses_target(self, runs: Runs) -> bool:
        return bool(self.specification.target_margin.stacked(runs.now(_ROW), _ROW.shape)[0, 0] < 0)

    def _explain_undecided_end(self, runs: Runs) -> str | None:
        """Return why an episode that ended before the horizon, with no violation, has no label; None if it has one."""
        specification, time = self.specification, f"t = {runs.t[0]:.4g}, before the horizon"
        if not runs.extras["terminated"][0]:
            return f"the environment truncates the episode at {time}"
        if specification.target:
            # That the target holds at termination does not show that the episode ended because of it.
            is_goal = self.env.is_success or "terminated" in specification.target_margin.names
            if is_goal or self._misses_target(runs):
                return None
        for condition in (*specification.target, *specification.constraints):
            if "terminated" not in condition.names and not condition.names <= _EPISODE_NAMES:
                hint = (
                    "if termination is the goal, add 'terminated' to the target"
                    if specification.target
                    else f"otherwise write 'terminated or ({condition.text})'"
                )
                return (
                    f"the episode terminates at {time}, which leaves '{condition.text}' undecided; "
                    f"if termination is a failure, add the constraint 'not terminated'; {hint}"
                )
        return None


def _typed(value: Any) -> Any:
    """Config scalars are text, but an environment's options have no schema to convert them by."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, str):
        return value
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(value.lower(), value)
