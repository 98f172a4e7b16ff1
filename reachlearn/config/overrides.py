"""Changes laid over a config: `--set`, a variant of `compare`, and the keys beside a built-in system's name."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reachlearn.config import document
from reachlearn.config.distributions import Distribution
from reachlearn.config.document import Section
from reachlearn.config.files import BUILTIN, BUILTIN_FOLDER, Files
from reachlearn.config.paths import CONTROLLER_PATH, ORACLE_PATHS, find_shadowed_keys, map_paths
from reachlearn.config.system import CONTROLLER_KINDS, SOURCES, is_for_all
from reachlearn.errors import InputError, KeyPath, suggest

Overrides = Mapping[str, Any] | Iterable[str]
_CHOICE_PATHS = (("system",), ("selection",), ("estimator",), *ORACLE_PATHS)
# In each of these sections, giving one of the keys drops the others.
_EXCLUSIVE_KEYS: dict[KeyPath, tuple[str, ...]] = {
    (): ("backward", "forward"),
    ("system",): SOURCES,
    ("backward",): ("steps", "time"),
    ("forward",): ("steps", "time"),
    ("evaluation",): ("grid", "samples"),
}
_DISTRIBUTION_PATHS = (("system", "parameters"), ("system", "noise"), ("forward", "initial"))
_FAMILIES = set(Distribution.keys())
_ORACLE_KINDS = {"python", "command", "table", "weak", "strong"}


def builtin_systems() -> list[str]:
    return sorted(path.stem for path in BUILTIN_FOLDER.glob("*.yaml"))


def apply(data: Section, overrides: Overrides) -> None:
    """Merge `key=value` texts, or a mapping from dotted keys to values, into `data`."""
    if isinstance(overrides, Mapping):
        places = getattr(overrides, "places", {})
        entries = [(key, document.from_python(value), places.get(key, "")) for key, value in overrides.items()]
    else:
        entries = [_assignment(text) for text in ([overrides] if isinstance(overrides, str) else overrides)]
    for dotted, value, place in entries:
        for key in reversed(dotted.split(".")):
            value = Section({key: value})
            value.places[key] = place
        merge(data, value)


def _assignment(text: str) -> tuple[str, Any, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"'{text}' is not an override; write key=value, as in budget=500")
    place = f"--set {text}"
    return key.strip(), document.parse(value, place, numbered=False), place


def merge(base: Section, change: Section, path: KeyPath = ()) -> None:
    """Merge `change` into `base`. `path` is the key path of both in a config."""
    exclusive_keys = _EXCLUSIVE_KEYS.get(path, ())
    if any(change.get(key) is not None for key in exclusive_keys):
        for key in set(exclusive_keys) - set(change):
            base.pop(key, None)
    for key, value in change.items():
        old, key_path = base.get(key), (*path, key)
        if key_path in _CHOICE_PATHS and isinstance(old, str | dict):
            base[key] = _merge_choice(key_path, old, value, change.places.get(key, ""))
        elif isinstance(old, Section) and isinstance(value, Section) and not _replaces(base, old, value, key_path):
            merge(old, value, key_path)
        else:
            base.adopt(key, change)


def _replaces(parent: Section, old: Section, new: Section, path: KeyPath) -> bool:
    """A new controller, or a distribution of another family, takes nothing from the old one."""
    if path == CONTROLLER_PATH:
        old_kinds, new_kinds = _get_controller_kinds(old, parent), _get_controller_kinds(new, parent)
        if new_kinds:
            return not new_kinds <= old_kinds
        return bool(old_kinds) and not new.keys() <= {"offset", "scale", "observe", "batch"}
    if path == ("system", "noise"):
        names = parent.get("states") or parent.get("next") or parent.get("derivative")
        states = list(names) if isinstance(names, list | dict) else []
        return old.keys() != new.keys() and (is_for_all(old, states) or is_for_all(new, states))
    return old.keys() != new.keys() and path[:-1] in _DISTRIBUTION_PATHS and old.keys() <= _FAMILIES


def _get_controller_kinds(controller: Section, system: Section) -> set[str]:
    return (controller.keys() & set(CONTROLLER_KINDS)) - find_shadowed_keys(controller, system)


def _merge_choice(path: KeyPath, old: Any, new: Any, place: str) -> Any:
    if isinstance(new, str) and ".py:" not in new:
        new = Section({"name": new})
        new.places["name"] = place
    if not isinstance(new, Section):
        return new
    if isinstance(old, str):
        old = Section({"python" if ".py:" in old else "name": old})
    if path in ORACLE_PATHS and (new.keys() & _ORACLE_KINDS) - old.keys():
        return new
    if new.get("name", old.get("name")) != old.get("name"):
        old.stale |= old.keys() - new.keys()
    merge(old, new, path)
    return old


def expand_system(data: Section, files: Files) -> None:
    """Replace a built-in name, or `file:`, by its definition, and resolve inputs named like a controller's keys."""
    _inline_definition(data, files)
    if isinstance(system := data.get("system"), Section):
        _nest_shadowing_expressions(system)


def _nest_shadowing_expressions(system: Section) -> None:
    """Move a controller's expressions under `expressions` if an input has a name such as `network` or `hold`."""
    controller = system.get("controller")
    if not isinstance(controller, Section) or not (shadowed_keys := find_shadowed_keys(controller, system)):
        return
    nested = Section({"expressions": Section()})
    for key, value in controller.items():
        if value is not None:
            is_option = key == "hold" and key not in shadowed_keys
            (nested if is_option else nested["expressions"]).adopt(key, controller)
    system["controller"] = nested


def _inline_definition(data: Section, files: Files) -> None:
    system = data.get("system")
    if isinstance(system, str):
        system = Section({"name": system})
    if not isinstance(system, Section):
        return
    if isinstance(shared := system.pop("file", None), str):
        if not files.path(shared).is_file():
            raise InputError(f"there is no file '{shared}'", ("system",))
        base = document.read(files.path(shared))
        holder = Section({"system": base.get("system", base)})
        if isinstance(holder["system"], dict) and "file" in holder["system"]:
            raise InputError(f"'{shared}' must define its system, not name another file", ("system",))
        _move_paths(holder, os.path.dirname(shared), files)
        _inline_definition(holder, files)
        base = holder["system"]
    elif (name := system.get("name")) in builtin_systems():
        base = document.read(BUILTIN_FOLDER / f"{name}.yaml")
        base.places.clear()
        map_paths(base, lambda path, *_: BUILTIN + path, ("system",))
    elif name is not None and system.keys().isdisjoint(SOURCES):
        raise InputError(f"'{name}' is not a built-in system. {suggest(name, builtin_systems())}", ("system", "name"))
    else:
        return
    if not isinstance(base, Section):
        raise InputError(f"'{shared}' does not define a system", ("system",))
    if "states" in system and not system.keys().isdisjoint(SOURCES):
        base = Section() if shared is None else base  # a whole definition, whose name is only a label
    merge(base, system, ("system",))
    data["system"] = base


def check_added_parameters(data: Section) -> None:
    """An override that adds a parameter which nothing reads has misspelt one, and would change nothing."""
    system = data.get("system")
    if not isinstance(system, dict) or not isinstance(system.get("next") or system.get("derivative"), dict):
        return
    parameters, values = system.get("parameters"), list(_leaves(data))
    if not isinstance(parameters, Section) or any(callable(value) or ".py:" in str(value) for value in values):
        return  # code may read any parameter
    for name in parameters.added:
        if not any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", str(value)) for value in values):
            cure = suggest(name, [other for other in parameters if other not in parameters.added])
            raise InputError(f"no expression uses a parameter '{name}'. {cure}", ("system", "parameters", name))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _move_paths(data: Section, folder: str, files: Files) -> None:
    def move(name: str, _: KeyPath, required: bool) -> str:
        moved = name if name.startswith(("~", BUILTIN)) else os.path.join(folder, name)
        return moved if required or os.path.isfile(files.path(moved)) else name

    map_paths(data, move)
