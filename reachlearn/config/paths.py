"""Which config entries hold file paths. The role of an entry follows from its full key path, never from its name."""

import os
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from typing import Any

from reachlearn.config.fields import CALLABLE
from reachlearn.errors import KeyPath


class _Role(Enum):
    PATH = auto()
    CODE = auto()  # file.py:function
    ARGUMENT = auto()  # of a command, which may or may not be a file


ORACLE_PATHS: tuple[KeyPath, ...] = (("oracle",), ("oracle", "weak"), ("oracle", "strong"))
CONTROLLER_PATH: KeyPath = ("system", "controller")
_ROLES: dict[KeyPath, _Role] = {
    ("files",): _Role.PATH,
    ("evaluation", "within"): _Role.PATH,
    ("selection", "initial"): _Role.PATH,
    **{("system", key): _Role.PATH for key in ("file", "network", "recorded", "fmu")},
    ("system", "fmu", "file"): _Role.PATH,
    **{("system", key): _Role.CODE for key in ("next", "derivative", "trajectory", "controller")},
    ("system", "command"): _Role.ARGUMENT,
    (*CONTROLLER_PATH, "network"): _Role.PATH,
    (*CONTROLLER_PATH, "python"): _Role.CODE,
    **dict.fromkeys(ORACLE_PATHS, _Role.CODE),
    **{(*oracle, "python"): _Role.CODE for oracle in ORACLE_PATHS},
    **{(*oracle, "table"): _Role.PATH for oracle in ORACLE_PATHS},
    **{(*oracle, "command"): _Role.ARGUMENT for oracle in ORACLE_PATHS},
}
# The form of a controller's own entry, by which it differs from the expression for an input of the same name.
_CONTROLLER_FORMS: dict[str, Callable[[object], bool]] = {
    "network": lambda value: str(value).lower().endswith(".onnx"),
    "python": lambda value: callable(value) or ".py:" in str(value) or value == CALLABLE,
    "sequence": lambda value: isinstance(value, list),
    "nmpc": lambda value: isinstance(value, dict),
    "expressions": lambda value: isinstance(value, dict),
    "hold": lambda value: str(value).lower() in ("true", "false", "yes", "no", "on", "off"),
}


def map_paths(data: Any, change: Callable[[str, KeyPath, bool], str], path: KeyPath = ()) -> None:
    """Replace each file path in `data` by `change(name, key_path, required)`. `path` locates `data` in a config.

    `required` is False for a command's arguments. Variants under `compare` are not visited: each is a config of its
    own once it has been applied.
    """
    for container, key_path, role in _find_path_entries(data, path):
        value = container[key_path[-1]]
        if role is not _Role.CODE:
            container[key_path[-1]] = change(value, key_path, role is _Role.PATH)
        elif ".py:" in value:
            file, _, function = value.rpartition(":")
            container[key_path[-1]] = f"{change(file, key_path, True)}:{function}"


def _find_path_entries(section: Any, path: KeyPath) -> Iterator[tuple[Any, KeyPath, _Role]]:
    """Yield the container, key path and role of each string that may hold a file path."""
    if not isinstance(section, dict):
        return
    for key, value in list(section.items()):
        key_path = (*path, key)
        role = _ROLES.get(key_path)
        if key_path == CONTROLLER_PATH and isinstance(value, dict) and find_shadowed_keys(value, section):
            continue
        if isinstance(value, dict):
            yield from _find_path_entries(value, key_path)
        elif role and isinstance(value, list):
            yield from ((value, (*key_path, index), role) for index, item in enumerate(value) if isinstance(item, str))
        elif role and isinstance(value, str) and (key_path != ("selection", "initial") or names_table(value)):
            yield section, key_path, role


def names_table(value: Any) -> bool:
    """Whether `selection.initial` is a file, and not a count."""
    return isinstance(value, str) and os.path.splitext(value)[1][1:2].isalpha()


def find_shadowed_keys(controller: Mapping[str, object], system: Mapping[str, object]) -> set[str]:
    """Return the keys of `controller`, such as `network`, that hold the expression for an input of that name."""
    inputs = system.get("inputs")
    return {
        key
        for key, has_form in _CONTROLLER_FORMS.items()
        if isinstance(inputs, dict | list)
        and key in inputs
        and controller.get(key) is not None
        and not has_form(controller[key])
    }
