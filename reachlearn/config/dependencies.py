"""The files that a named file loads from its own directory: Python modules and ONNX external data."""

import ast
import os
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

_IMPORT_FUNCTIONS = ("import_module", "__import__")
_MAX_SHEBANG_BYTES = 256


def find_dependencies(file: Path, is_network: bool = False) -> list[Path]:
    """Return the existing files under `file.parent` that `file` loads. A malformed file has none.

    `is_network` marks an ONNX model whatever its suffix. No code is run, so computed module names are not found.
    """
    if is_network or file.suffix.lower() == ".onnx":
        return _find_external_data(file)
    return _find_local_modules(file) if _is_python_source(file) else []


def _is_python_source(file: Path) -> bool:
    if file.suffix == ".py":
        return True
    if not os.access(file, os.R_OK):
        return False
    with open(file, "rb") as stream:
        first_line = stream.readline(_MAX_SHEBANG_BYTES)
    return first_line.startswith(b"#!") and b"python" in first_line


def _find_local_modules(script: Path) -> list[Path]:
    root, modules = script.parent, [script]
    for module in modules:  # breadth-first: the list grows during the loop
        if module == script or module.suffix == ".py":
            for level, name in _list_imports(module):
                directory = module.parents[level - 1] if 0 < level <= len(module.parents) else root
                for candidate in _list_module_files(directory, name):
                    if os.path.isfile(candidate) and candidate not in modules and candidate.is_relative_to(root):
                        modules.append(candidate)
    return modules[1:]


def _list_imports(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the relative level and the dotted name of each import in `file`."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:
        return  # running the file reports this, with its line
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from ((0, alias.name) for alias in aliases)
            case ast.ImportFrom(module=package, names=aliases, level=level):
                yield from ((level, f"{package or ''}.{alias.name}") for alias in aliases)
            case ast.Call(
                func=ast.Name(id=function) | ast.Attribute(attr=function), args=[ast.Constant(value=str(name)), *_]
            ) if function in _IMPORT_FUNCTIONS:
                yield len(name) - len(name.lstrip(".")), name


def _list_module_files(directory: Path, dotted_name: str) -> Iterator[Path]:
    """Yield the files, existing or not, that importing `dotted_name` from `directory` may run."""
    for part in filter(None, dotted_name.split(".")):
        if part == "*":  # a package's __all__ may list any of its submodules
            yield from sorted([*directory.glob("*.py"), *directory.glob("*/__init__.py")])
            return
        yield from (directory / f"{part}{suffix}" for suffix in (".py", *EXTENSION_SUFFIXES))
        directory /= part
        yield directory / "__init__.py"


def _find_external_data(model_file: Path) -> list[Path]:
    content = model_file.read_bytes()
    if b"location" not in content:  # the key of every external tensor; most models need no parsing
        return []
    import onnx

    try:
        model = onnx.load_model_from_string(content)
    except Exception:  # protobuf raises its own classes; loading the network reports the fault
        return []
    directory = model_file.parent
    files = {Path(os.path.normpath(directory / location)) for location in _list_tensor_locations(model)}
    return sorted(file for file in files if file.is_relative_to(directory) and os.path.isfile(file))


def _list_tensor_locations(message: Any) -> Iterator[str]:
    """Yield the location of each external tensor in a protobuf message, including subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _list_tensor_locations(child)
