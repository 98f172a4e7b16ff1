"""A feed-forward network as the system: one step, from its inputs to its outputs."""

import numpy as np

from reachlearn.answers import Answers, Request
from reachlearn.arrays import wrap
from reachlearn.config import Config
from reachlearn.errors import InputError
from reachlearn.systems.base import System
from reachlearn.systems.network import Network
from reachlearn.systems.specification import Monitor


class FeedForward(System):
    """The outputs are `outputs`; else the next values of the states if there are as many; else y1, y2, ..."""

    def __init__(self, config: Config) -> None:
        settings = config.system
        assert settings and settings.network
        if config.question.steps not in (None, 1) or config.question.time:
            key = "time" if config.question.time else "steps"
            raise InputError(f"a network as the system takes one step, so drop '{key}'", (config.kind, key))
        self.network = Network(config.located, settings.network, ("system", "network"))
        self.network.expect(len(settings.states), "the config names")
        count = self.network.outputs
        self.arguments = settings.states
        outputs = settings.outputs or (self.arguments if count == len(self.arguments) else [])
        outputs = outputs or [f"y{index + 1}" for index in range(count)]
        if len(outputs) != count:
            raise InputError(f"the network has {count} outputs, not {len(outputs)}", ("system", "outputs"))
        if outputs != self.arguments and (taken := sorted(set(outputs) & {*self.arguments, *settings.parameters})):
            raise InputError(f"'{taken[0]}' would name an output too; name them with 'outputs'", ("system", "network"))
        super().__init__(config, extra_names=outputs)
        if outputs != self.arguments:
            self.states, self.angles = outputs, []

    def run(self, request: Request) -> Answers:
        x, parameters = self.starts.split(request)
        y, rows = self.network(x.T), np.arange(len(request))
        values = {**parameters, **dict(zip(self.arguments, x)), **dict(zip(self.states, y.T)), "t": 1.0, "step": 1}
        monitor = Monitor(self.specification, len(request))
        with np.errstate(all="ignore"):
            values |= {name: wrap(values[name]) for name in self.settings.angles}
            monitor.observe(rows, values, self.specification.path_margins(values, (1, len(rows))))
            for row in rows[~np.isfinite(y).all(1)]:
                monitor.fail(row, "the network's output is not finite")
            answers = monitor.verdicts(values)
        answers.trajectories = np.stack([x.T if self.states == self.arguments else np.full_like(y, np.nan), y], 1)
        with np.errstate(invalid="ignore"):
            answers.trajectories[:, :, self.angles] = wrap(answers.trajectories[:, :, self.angles])
        return answers
