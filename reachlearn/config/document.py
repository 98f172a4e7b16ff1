"""YAML as plain mappings, lists and text that remember where each entry was written.

Scalars stay text until a field converts them, so `on` is a name and `010` is ten.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from reachlearn import limits
from reachlearn.errors import InputError, KeyPath

_NULLS = ("", "~", "null", "Null", "NULL")
_QUOTE = "If the line holds an expression, put it in quotes"
_SPACE = r"[\xa0\u2000-\u200a\u202f\u3000]"  # Unicode spaces that YAML reads as text
_SPACE_AFTER_KEY = re.compile(rf"[\w-]+: *{_SPACE}")
_SPACE_AROUND_KEY = re.compile(rf"^{_SPACE}|{_SPACE}$")
_SPACE_IN_SYNTAX = re.compile(rf"^[ -]*{_SPACE}|^[^#'\"]*:{_SPACE}")


class Section(dict[str, Any]):
    """A mapping. `places` says where each key stands, `stale` which keys were written for another `name`, and
    `added` which an override brought in."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.places: dict[Any, str] = {}
        self.stale: set[str] = set()
        self.added: list[str] = []

    def adopt(self, key: str, other: Section) -> None:
        self.added += [] if key in self else [key]
        self[key] = other[key]
        self.places[key] = other.places.get(key, "")
        self.stale.discard(key)


class Items(list[Any]):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.places: dict[Any, str] = {}


def read(path: Path) -> Section:
    try:
        with open(path, "rb") as file:
            content = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if content.startswith(b"\x89HDF"):
        raise InputError(f"{path} is a result file; this needs a YAML config")
    if len(content) > limits.CONFIG_BYTES:
        raise InputError(f"{path} is larger than the limit of {limits.CONFIG_BYTES / 1e6:g} MB for a config")
    data = parse(content, str(path))
    if data is None:
        raise InputError(f"{path}:1: the file is empty. 'reachlearn init' lists configs to start from")
    if not isinstance(data, Section):
        raise InputError(f"{path}:1: a config is a mapping of 'key: value' lines")
    return data


def parse(content: bytes | str, source: str, numbered: bool = True) -> Any:
    builder = _Builder(source, numbered)
    try:
        root = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        _check_spaces_before(error.problem_mark, builder)
        raise InputError(f"{builder.place(error.problem_mark)}: {_explain(error)}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1 if isinstance(content, bytes) else 1
        cause = "it holds a control character" if error.encoding == "unicode" else "this is not UTF-8 or UTF-16 text"
        raise InputError(f"{source}:{line}: {cause}; save the file as UTF-8") from None
    except ValueError, OverflowError:
        raise InputError(f"{source}: a number in a '\\' escape or a '%' directive is too large") from None
    except RecursionError:
        raise InputError(f"{source}: it nests deeper than the limit of {limits.CONFIG_DEPTH}") from None
    return None if root is None else builder.build(root, 0, False)


def _check_spaces_before(mark: yaml.Mark | None, builder: _Builder) -> None:
    """Refuse a non-breaking space in the indentation or after a ':', on any line up to a syntax error at `mark`."""
    if mark and mark.buffer:
        for index, line in enumerate(mark.buffer.splitlines()[: mark.line + 1]):
            location = builder.place(yaml.Mark(mark.name, 0, index, 0, None, 0))
            _refuse_space(_SPACE_IN_SYNTAX.search(line), location)


def _refuse_space(match: re.Match[str] | None, location: str) -> None:
    """Raise InputError if there is a `match`, whose last character is the space."""
    if match:
        cause = f"YAML reads the non-breaking or typographic space U+{ord(match[0][-1]):04X} as text"
        raise InputError(f"{location}: {cause}; replace it with an ASCII space") from None


def _explain(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "YAML does not allow a tab here; indent with spaces"
    began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
    return f"{error.problem}{began}. Check the indentation and the space after each ':'. {_QUOTE}"


class _Builder:
    def __init__(self, source: str, numbered: bool) -> None:
        self.source, self.numbered = source, numbered
        self.nodes = self.characters = 0

    def place(self, mark: Any) -> str:
        return f"{self.source}:{mark.line + 1}" if self.numbered else self.source

    def build(self, node: Any, depth: int, in_flow: bool) -> Any:
        self.nodes += 1
        place = self.place(node.start_mark)
        if depth > limits.CONFIG_DEPTH:
            raise InputError(f"{place}: it nests deeper than the limit of {limits.CONFIG_DEPTH}")
        self.characters += len(node.value) if isinstance(node.value, str) else 0
        if self.nodes > limits.CONFIG_NODES or self.characters > limits.CONFIG_CHARACTERS:
            limit = f"{limits.CONFIG_NODES:,} entries or {limits.CONFIG_CHARACTERS:,} characters"
            raise InputError(f"{place}: with aliases expanded, it passes the limit of {limit}")
        start = node.start_mark.buffer[node.start_mark.pointer : node.start_mark.pointer + 2]
        if start[0] == "!" and start != "!!":
            raise InputError(f"{place}: YAML takes a leading '!' for a tag, and drops it; to negate, write 'not'")
        if isinstance(node, yaml.MappingNode):
            return self.section(node, depth)
        if isinstance(node, yaml.SequenceNode):
            items = Items(self.build(item, depth + 1, bool(node.flow_style)) for item in node.value)
            items.places = {index: self.place(item.start_mark) for index, item in enumerate(node.value)}
            return items
        if node.style is None:
            _refuse_space(_SPACE_AFTER_KEY.match(node.value), place)
        if node.style is None and in_flow and node.value.count("(") > node.value.count(")"):
            raise InputError(
                f"{place}: '{node.value}' lacks a ')'. Inside [ ] or {{ }} YAML splits text at each comma; "
                "put the expression in quotes, or on a line of its own"
            )
        return None if node.style is None and node.value in _NULLS else node.value

    def section(self, node: Any, depth: int) -> Section:
        section, inherited = Section(), []
        for key_node, value_node in node.value:
            place, key = self.place(key_node.start_mark), key_node.value
            if not isinstance(key, str):
                raise InputError(f"{place}: a key must be a name. {_QUOTE}")
            _refuse_space(_SPACE_AROUND_KEY.search(key) or _SPACE_AFTER_KEY.match(key), place)
            if key in section:
                raise InputError(f"{place}: '{key}' is repeated (first at {section.places[key]}); keep one of them")
            value = self.build(value_node, depth + 1, bool(node.flow_style))
            if value is None and ":" in key:
                raise InputError(f"{place}: '{key}' needs a space after the ':'")
            if value is None and key[:1].isdigit() and node.flow_style:
                raise InputError(f"{place}: YAML splits text at the comma before '{key}'; a decimal point is '.'")
            if key == "<<":
                inherited = value if isinstance(value, list) else [value]
            else:
                section[key], section.places[key] = value, place
        for other in inherited:
            if not isinstance(other, Section):
                raise InputError(f"{self.place(node.start_mark)}: '<<' can only merge a mapping")
            for key in [key for key in other if key not in section]:
                section[key], section.places[key] = other[key], other.places[key]
        return section


def from_python(value: Any, depth: int = 0) -> Any:
    """A copy of a config that was given as Python objects, or read before. Callables stay as they are."""
    if depth > limits.CONFIG_DEPTH:
        raise InputError(f"the config nests deeper than the limit of {limits.CONFIG_DEPTH}")
    copy: Section | Items
    if isinstance(value, Mapping):
        copy = Section({str(key): from_python(item, depth + 1) for key, item in value.items()})
        copy.stale = set(getattr(value, "stale", ()))
    elif isinstance(value, list | tuple | range):
        copy = Items(from_python(item, depth + 1) for item in value)
    elif hasattr(value, "tolist") and not callable(value):
        return from_python(value.tolist(), depth)
    else:
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    copy.places = dict(getattr(value, "places", {}))
    return copy


@contextmanager
def pointing_into(data: Section, source: str = "") -> Iterator[None]:
    """Give each error that has a key path the file and line of that key."""
    try:
        yield
    except InputError as error:
        if not error.path:
            raise
        raise InputError(_locate(data, error.path, source) + str(error)) from None


def _locate(data: Any, path: KeyPath, place: str) -> str:
    names = ""
    for key in path:
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and key in range(len(data))):
            place = getattr(data, "places", {}).get(key) or place
            data = data[key]  # type: ignore[index]
            names += f"[{key}]" if isinstance(key, int) else f".{key}"
    return "".join(f"{part}: " for part in (place, names.lstrip(".")) if part)


@contextmanager
def under(*path: str | int) -> Iterator[None]:
    """Say which config entry the errors raised in this block are about."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error), (*path, *error.path)) from None
