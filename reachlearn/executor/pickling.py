"""Pickling of the user's callables by value, together with the user's own modules that they refer to.

A worker that imported those modules afresh would miss what the caller has changed in them, and a remote worker cannot
import them at all.
"""

import gc
import importlib
import io
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import _lru_cache_wrapper, cache, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_IMPORT_ATTRIBUTES = ("__package__", "__file__", "__path__")


@cache
def _is_project_source(location: str) -> bool:
    path = Path(location).absolute()
    return (
        (path.suffix == ".py" or path.is_dir())
        and {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        and not path.is_relative_to(_STANDARD_LIBRARY)
        and not path.is_relative_to(Path(__file__).parents[1])
    )


def is_project_module(module: object) -> bool:
    """Return True for Python source outside the standard library, the installed packages, and reachlearn itself."""
    variables = vars(module) if isinstance(module, ModuleType) else {}
    location = variables.get("__file__") or next(iter(variables.get("__path__") or ()), None)
    return isinstance(location, str) and _is_project_source(location)


def find_project_modules() -> dict[str, ModuleType]:
    """Return the user's own modules that are imported, by name, apart from the main script."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if is_project_module(module) and name == module.__name__ and name not in ("__main__", "__mp_main__")
    }


def find_callables(data: object) -> Iterator[object]:
    """Yield the callables in nested dictionaries."""
    if isinstance(data, dict):
        for value in data.values():
            yield from find_callables(value)
    elif callable(data):
        yield data


@dataclass
class _EmptyModule:
    """Unpickles as a new module with the name of the one whose globals are `variables`."""

    variables: dict[str, Any]

    def __reduce__(self) -> tuple[object, ...]:
        state = {key: self.variables[key] for key in _IMPORT_ATTRIBUTES if key in self.variables}
        return ModuleType, (self.variables.get("__name__", "__main__"),), state


@dataclass
class _ModuleGlobals:
    """Unpickles as the globals of `module`."""

    module: _EmptyModule

    def __reduce__(self) -> tuple[object, ...]:
        return vars, (self.module,)


def _return_argument(value: object) -> object:
    return value


def _create_cached_function(function: Callable[..., Any], parameters: dict[str, Any], _contents: object) -> object:
    return lru_cache(**parameters)(function)


class ProjectPickler(cloudpickle.Pickler):
    """Pickles `modules` and what they define by value.

    cloudpickle alone gives a module's copy and the copies of its functions separate globals, so that `model.mass = 2`
    would have no effect on `model.simulate()`. Here they share one dictionary.
    """

    def __init__(self, modules: Collection[ModuleType]) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer)
        self._modules = modules
        self._module_names = {module.__name__ for module in modules}

    def serialize_value(self, value: object) -> bytes:
        registered_names = cloudpickle.list_registry_pickle_by_value()
        with ExitStack() as stack:
            for module in self._modules:
                if module.__name__ not in registered_names and sys.modules.get(module.__name__) is module:
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            self.dump(value)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return self._reduce_module(value)
        if isinstance(value, FunctionType):
            self._get_globals(value.__globals__)
        if isinstance(value, _lru_cache_wrapper) and not self._is_library_name(value.__module__):
            # The copy's cache starts empty. The contents are pickled only so that a snapshot covers them.
            contents = [item for item in gc.get_referents(value) if not isinstance(item, type)]
            return _create_cached_function, (value.__wrapped__, value.cache_parameters(), contents)
        return super().reducer_override(value)

    def _is_library_name(self, module_name: str) -> bool:
        return module_name in sys.modules and module_name not in self._module_names and module_name != "__main__"

    def _get_globals(self, variables: dict[str, Any]) -> _ModuleGlobals:
        return self.globals_ref.setdefault(id(variables), _ModuleGlobals(_EmptyModule(variables)))

    def _reduce_module(self, module: ModuleType) -> tuple[object, ...]:
        name, variables = module.__name__, vars(module)
        is_copy = (
            type(module) is ModuleType and variables.get("__spec__") is None and sys.modules.get(name) is not module
        )
        if name not in self._module_names and not is_copy:
            return importlib.import_module, (name,)
        return _return_argument, (self._get_globals(variables).module,), get_public_variables(module)


def get_public_variables(module: ModuleType) -> dict[str, Any]:
    """Return the globals of `module` without those of the interpreter, such as `__spec__`."""
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}
