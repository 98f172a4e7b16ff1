"""Keeps one sample from affecting another through the state or the random generators of the user's functions."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from reachlearn.answers import Answers, Request
from reachlearn.errors import InputError
from reachlearn.executor.pickling import find_project_modules, get_public_variables
from reachlearn.experiment.seeding import seed_generators
from reachlearn.oracles.base import Oracle
from reachlearn.systems.user_modules import unload_modules
from reachlearn.systems.user_state import Snapshot, capture_state

_REPEAT_TOLERANCE = 1e-4  # above the rounding of a threaded single-precision network


class IsolatedOracle:
    """Evaluates an oracle that runs the user's code, with that code's random generators seeded by the sample."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._callables = [function for function in oracle.user_functions if callable(function.code)]
        self._files = [function for function in oracle.user_functions if not callable(function.code)]
        self._callable_modules = list(find_project_modules().values()) if self._callables else []
        self._call_count = self._next_scan_count = 0
        self._snapshots: list[Snapshot] = []
        oracle.warm_up()  # an import may draw or seed, and must not do so within one sample

    def prepare_next_request(self) -> None:
        """Do what should not count against the next request's timeout."""
        if self._call_count >= self._next_scan_count:  # after 0, 1, 3, 7, ... calls: one may create a generator
            self._snapshots = self._capture_snapshots(with_arrays=False)
            self._next_scan_count = 2 * self._call_count + 1

    def evaluate_request(self, request: Request) -> Answers:
        self.prepare_next_request()
        self._call_count += 1
        return self._evaluate_seeded(request)

    def _evaluate_seeded(self, request: Request) -> Answers:
        with seed_generators(request, [rng for snapshot in self._snapshots for rng in snapshot.random_generators]):
            return self._oracle.ask(request)

    def _capture_snapshots(self, with_arrays: bool = True) -> list[Snapshot]:
        """Return one snapshot for each directory of files, then one for the callables if there are any."""
        snapshots = []
        for function in {function.directory: function for function in self._files}.values():
            modules = list(function.activate_scope().get_modules().values())
            snapshots.append(capture_state(list(map(get_public_variables, modules)), modules, with_arrays))
        if self._callables:
            callables = [function.code for function in self._callables]
            snapshots.append(capture_state(callables, self._callable_modules, with_arrays))
        return snapshots


class ResettingOracle(IsolatedOracle):
    """Also starts each trajectory from the initial state of the functions that are called at every step.

    After a trajectory that changed their state, files are run again and callables are copied again.
    """

    def __init__(self, oracle: Oracle) -> None:
        super().__init__(oracle)
        self._initial_callables = self._capture_snapshots()[-1] if self._callables else None
        if self._initial_callables and self._initial_callables.has_coroutine:
            raise self._create_reset_error()
        self._copy_callables()  # the caller's own objects are never stepped
        self._snapshots = self._capture_snapshots()
        self._needs_reset = False
        self._changed_batch_count = 0
        self._sample_to_repeat: tuple[Request, Answers] | None = None
        self._is_repeatable: bool | None = None

    def prepare_next_request(self) -> None:
        if self._sample_to_repeat:
            # Running a file again does not reset what a compiled library keeps, so one sample tests whether it did.
            (request, expected), self._sample_to_repeat = self._sample_to_repeat, None
            self._is_repeatable = True  # unless the repeat completes and differs
            self._is_repeatable = _have_same_trajectories(self._evaluate_from_initial_state(request)[0], expected)
        if self._needs_reset:
            self._reset_functions()

    def evaluate_request(self, request: Request) -> Answers:
        # The rows of a batch would share the state. A single change may be a library's one-time set-up.
        while len(request) > 1 and self._changed_batch_count < 2:
            answers, has_changed = self._evaluate_from_initial_state(request)
            if not has_changed:
                return answers
            self._changed_batch_count += 1
        return Answers.join([self._evaluate_from_initial_state(request.take([row]))[0] for row in range(len(request))])

    def _evaluate_from_initial_state(self, request: Request) -> tuple[Answers, bool]:
        """Return the results, and whether the evaluation changed the functions' state."""
        self.prepare_next_request()
        if self._is_repeatable is False:
            raise InputError(
                "the same sample gave two different trajectories, so the controller keeps state that cannot be reset, "
                "as in a compiled library; reset it when the file is imported, or when 't' is 0",
                self._oracle.user_functions[0].path,
            )
        self._needs_reset = True  # also if the evaluation raises
        answers = self._evaluate_seeded(request)
        snapshots = self._capture_snapshots()
        pairs = list(zip(self._snapshots, snapshots))
        if any(len(after.random_generators) > len(before.random_generators) for before, after in pairs):
            raise InputError(
                "this function creates and keeps a random generator during a trajectory, so every trajectory could "
                "get the same draws; use the 'rng' argument, or create the generator outside the function",
                self._oracle.user_functions[0].path,
            )
        has_changed = any(before.data != after.data or after.has_coroutine for before, after in pairs)
        has_controller = any(function.is_controller for function in self._oracle.user_functions)
        is_opaque = has_controller and any(snapshot.opaque_objects for snapshot in snapshots)
        if is_opaque and self._is_repeatable is None:
            self._sample_to_repeat = request, replace(answers)
        self._needs_reset = has_changed or (is_opaque and bool(self._files))
        return answers, has_changed

    def _reset_functions(self) -> None:
        unload_modules()
        for function in self._files:
            function.unload()
        self._copy_callables()
        self._oracle.warm_up()
        self._snapshots = self._capture_snapshots()
        self._needs_reset = False

    def _copy_callables(self) -> None:
        if self._initial_callables is None:
            return
        with suppress(Exception):  # the user's classes may refuse to be unpickled in any way
            for function, copy in zip(self._callables, self._initial_callables.create_copy()):
                function.replace_callable(copy)
            return
        if self._capture_snapshots()[-1].data != self._initial_callables.data:
            raise self._create_reset_error()

    def _create_reset_error(self) -> InputError:
        return InputError(
            f"{self._callables[0].name} keeps state that cannot be copied, so it cannot be reset for each trajectory; "
            "define it in a file, and name it as file.py:function",
            self._callables[0].path,
        )


def _have_same_trajectories(first: Answers, second: Answers) -> bool:
    pairs = [(first.margins, second.margins)]
    if first.trajectories is not None and second.trajectories is not None:
        pairs.append((first.trajectories, second.trajectories))
    return all(np.allclose(left, right, rtol=_REPEAT_TOLERANCE, atol=0, equal_nan=True) for left, right in pairs)


def isolate_oracle(oracle: Oracle) -> IsolatedOracle:
    """Load the user's code, and return the wrapper that `oracle` needs."""
    may_keep_state = any(function.is_stepped for function in oracle.user_functions)
    return ResettingOracle(oracle) if may_keep_state else IsolatedOracle(oracle)
