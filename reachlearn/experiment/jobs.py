"""An oracle as a job for the executor, able to rebuild itself in another process or on another machine."""

import copy
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from reachlearn.answers import Answers, Request
from reachlearn.config import document
from reachlearn.errors import import_extra
from reachlearn.executor import Job
from reachlearn.experiment.isolation import IsolatedOracle, isolate_oracle
from reachlearn.experiment.plan import Plan
from reachlearn.oracles.base import Oracle
from reachlearn.systems.user_modules import unload_modules


class PlanRecipe:
    """What another process needs to build a plan, which itself holds open models and cannot be pickled."""

    def __init__(self, plan: Plan) -> None:
        self.config, self.files = plan.config.resolved(), plan.config.located
        self._packed_files: dict[str, tuple[bytes, int]] | None = None
        self._environment_specs = {}
        if plan.config.system and plan.config.system.gymnasium:  # the calling program may have registered it
            registry, name = import_extra("gymnasium", "gymnasium").registry, plan.config.system.gymnasium.id
            self._environment_specs = {key: spec for key, spec in registry.items() if key.startswith(name)}

    def create_portable_copy(self) -> PlanRecipe:
        recipe = copy.copy(self)
        recipe._packed_files = self.files.pack(self.config)
        return recipe

    def build_plan(self, whole: bool = True) -> Plan:
        files = self.files
        if self._packed_files is not None:
            files = files.unpack(self._packed_files, Path(tempfile.mkdtemp()))
        if self._environment_specs:
            import_extra("gymnasium", "gymnasium").registry.update(self._environment_specs)
        return Plan(document.from_python(self.config), files, whole=whole)


class OracleJob(Job):
    def __init__(self, plan: Plan, table: str) -> None:
        self.recipe, self.table = PlanRecipe(plan), table
        self.__dict__["oracle"] = plan.oracles[table]

    @cached_property
    def oracle(self) -> Oracle:
        return self.recipe.build_plan(whole=False).oracles[self.table]

    @cached_property
    def isolated_oracle(self) -> IsolatedOracle:
        return isolate_oracle(self.oracle)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("oracle", "isolated_oracle")}

    def create_portable_copy(self) -> OracleJob:
        job = copy.copy(self)
        job.recipe = self.recipe.create_portable_copy()
        return job

    def warm_up(self) -> None:
        if self.oracle.isolated:
            self.isolated_oracle.prepare_next_request()

    def release_resources(self) -> None:
        unload_modules()

    def __call__(self, request: Request) -> Answers:
        oracle = self.oracle
        answers = self.isolated_oracle.evaluate_request(request) if oracle.isolated else oracle.ask(request)
        if not request.detail:
            answers.trajectories = answers.inputs = None
        return answers


class Apply(Job):
    """Items are (function, argument)."""

    def __call__(self, item: Any) -> Any:
        return item[0](item[1])
