"""Python functions that a config names, called with whichever arguments they declare."""

import annotationlib
import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from reachlearn.arrays import Array
from reachlearn.config.fields import CALLABLE
from reachlearn.config.files import Files
from reachlearn.errors import InputError, KeyPath, suggest
from reachlearn.executor.base import explain
from reachlearn.systems.user_modules import ImportScope, activate_directory

if TYPE_CHECKING:
    from reachlearn.systems.base import System
    from reachlearn.systems.stepping import Runs


class UserFunction:
    """The file is run on first use, which is in a worker process."""

    is_stepped = False  # called once per step, so it may keep state over a trajectory
    is_controller = False

    def __init__(self, code: Any, files: Files, path: KeyPath, offered: Sequence[str]) -> None:
        if code == CALLABLE:
            raise InputError("this run was given a Python callable; pass its config to reachlearn.resume", path)
        self.code, self.files, self.path, self.offered = code, files, path, offered
        self.name = code if isinstance(code, str) else getattr(code, "__name__", "the function")
        self.file = None if callable(code) else files.path(code.rpartition(":")[0])
        self.directory = self.file and self.file.parent

    def activate_scope(self) -> ImportScope:
        """Make imports resolve to the modules beside the function's file."""
        assert self.directory
        return activate_directory(self.directory)

    def unload(self) -> None:
        vars(self).pop("_loaded", None)

    def replace_callable(self, function: Callable[..., Any]) -> None:
        self.code = function
        self.unload()

    def declares_argument(self, name: str) -> bool:
        """Return True if the function's definition has a parameter `name`. A file is parsed, not run."""
        with suppress(SyntaxError, ValueError):  # calling the function reports these
            if self.file is None:
                return name in _get_parameters(self.code)
            return any(
                isinstance(node, ast.FunctionDef)
                and node.name == self.code.rpartition(":")[2]
                and name in [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]
                for node in ast.parse(self.file.read_bytes()).body
            )
        return False

    def load(self) -> tuple[Callable[..., Any], list[str], bool]:
        return self._loaded

    @cached_property
    def _loaded(self) -> tuple[Callable[..., Any], list[str], bool]:
        """The function, the names that it takes, and whether its first argument is the state under another name."""
        function = self.code if callable(self.code) else self._import()
        try:
            declared = list(_get_parameters(function).values())
        except ValueError:  # a built-in without a signature
            return function, [], True
        named = [p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        takes_all = any(p.kind == p.VAR_KEYWORD for p in declared)
        wanted = [name for name in self.offered if takes_all or name in [p.name for p in named]]
        first = declared[0] if declared else None
        positional = (
            first is not None
            and first.kind != first.VAR_KEYWORD
            and (first not in named or (first.name not in self.offered and "x" not in [p.name for p in named]))
        )
        for p in named:
            if p.name not in self.offered and p.default is p.empty and not (positional and p is first):
                message = f"{self.name} has an argument '{p.name}'; it can be given {', '.join(self.offered)}"
                raise InputError(message, self.path)
        return function, [name for name in wanted if not (positional and name == "x")], positional

    def _import(self) -> Callable[..., Any]:
        file, _, name = self.code.rpartition(":")
        module = self.activate_scope().import_file(self.files.path(file))
        if not callable(function := getattr(module, name, None)):
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(f"{file} has no function '{name}'. {suggest(name, functions)}", self.path)
        return function

    def __call__(self, **arguments: Callable[[], Any]) -> Any:
        """Each argument is made only if the function declares it."""
        function, wanted, positional = self._loaded
        if self.directory:
            self.activate_scope()  # for imports within the function
        return function(*([arguments["x"]()] if positional else []), **{name: arguments[name]() for name in wanted})


def _get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Annotations are not evaluated, since they may name types that only a type checker imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).parameters


def _convert_to_floats(value: Any) -> Array:
    """Return `value` as floats, with NaN for each entry that is masked or has an imaginary part."""
    has_masked_row = isinstance(value, list | tuple) and any(isinstance(row, np.ma.MaskedArray) for row in value)
    array = np.ma.stack(value) if has_masked_row else np.asanyarray(value)
    if array.dtype.kind == "c":
        array = np.ma.masked_where(array.imag != 0, array.real)
    return array.astype(float).filled(np.nan) if isinstance(array, np.ma.MaskedArray) else np.asarray(array, float)


def shaped(value: Any, shape: tuple[int, ...], source: str) -> Array:
    """`value` as floats of this shape. Axes of length one may be missing or extra."""
    if value is None:
        raise ValueError(f"{source} returned None")
    array = _convert_to_floats(value)
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise ValueError(f"{source} returned the shape {array.shape}, not {shape}")
    return array.reshape(shape)


class StepFunction(UserFunction):
    """A function that is called at each step: the dynamics, or a controller."""

    def __init__(self, code: Any, system: System, path: KeyPath, size: int, batch: bool) -> None:
        super().__init__(code, system.config.located, path, ("x", "u", "p", "t", "rng"))
        self.system, self.size, self.batch = system, size, batch
        self.is_controller = path[1] == "controller"
        self.is_stepped = path[1] != "derivative"
        system.user_functions.append(self)

    def over(self, runs: Runs, rows: Array, values: dict[str, Any], x: Array) -> Array:
        """Its results for these runs, one column each. A run for which it fails gets NaN, and the fault is noted."""
        self.load()
        system, count = self.system, len(rows)
        u = np.empty((count, len(system.inputs)))
        for index, name in enumerate(system.inputs):
            u[:, index] = values[name]
        t = values["t"] + np.zeros(count)

        def call(which: Any, shape: tuple[int, ...]) -> Array:
            result = self(
                x=lambda: x.T[which].copy(),
                u=lambda: u[which],
                p=lambda: system.starts.constants | {name: values[name][which] for name in system.starts.varying},
                t=lambda: t[which],
                rng=lambda: runs.request.rngs[0 if self.batch else rows[which]],
            )
            return self.convert(result, shape)

        if self.batch and len(runs.request) > 1:  # a fault fails the task, which is then split to find the run
            return call(slice(None), (count, self.size)).T
        results = np.empty((count, self.size))
        for column, row in enumerate(rows):
            try:
                results[column] = call(slice(None) if self.batch else column, (self.size,))
            except Exception as error:
                results[column] = np.nan
                if np.isfinite(x[:, column]).all():
                    runs.faults[row] = explain(error)
        return results.T

    def convert(self, result: Any, shape: tuple[int, ...]) -> Array:
        return shaped(self.system.as_inputs(result, shape) if self.is_controller else result, shape, self.name)
