"""The files that a config names: where they are, what they hash to, and how they travel to another machine."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reachlearn.config.contents import is_database_sidecar, matches_digest, read_content
from reachlearn.config.dependencies import find_dependencies
from reachlearn.config.paths import map_paths, names_table
from reachlearn.errors import InputError, KeyPath

__all__ = ["BUILTIN", "BUILTIN_FOLDER", "Files", "map_paths", "names_table"]

BUILTIN = "builtin:"
BUILTIN_FOLDER = Path(__file__).parents[1] / "systems" / "builtin"


@dataclass(frozen=True)
class Files:
    """Paths are relative to `folder`. On a remote worker, the same absolute paths are mirrored under `mirror`."""

    folder: Path = field(default_factory=Path.cwd)
    mirror: Path | None = None

    def path(self, name: str) -> Path:
        if name.startswith(BUILTIN):
            return BUILTIN_FOLDER / name.removeprefix(BUILTIN)
        path = Path(os.path.abspath(self.folder / os.path.expanduser(name)))
        return self.mirror / path.relative_to(path.anchor) if self.mirror else path

    def named_in(self, data: Any) -> dict[str, Path]:
        """Every file that the config names, with the modules and ONNX external data that those load."""
        found: dict[str, Path] = {}

        def note(name: str, path: KeyPath, required: bool) -> str:
            location = self.path(name)
            if os.path.isfile(location):
                found[name] = location
                for dependency in find_dependencies(location, is_network=path[-1] == "network"):
                    found[os.path.join(os.path.dirname(name), dependency.relative_to(location.parent))] = dependency
            elif required and os.path.isdir(location):
                found.update(_list_members(name, location))
            elif required:
                raise InputError(f"there is no file '{name}' (looked for {location})", path)
            return name

        map_paths(data, note)
        return found

    def check_unchanged(self, digests: Mapping[str, str], config: Mapping[str, Any]) -> None:
        """Raise `InputError` if a file differs from its stored digest, or a directory of recordings has a new run.

        `digests` maps names to values of `compute_stored_digest`, and `config` is the run's resolved config.
        """
        for name, expected in digests.items():
            file = self.path(name)
            if not file.is_file() or not matches_digest(file, expected):
                state = "has changed since the run began" if file.is_file() else f"is missing (looked for {file})"
                raise InputError(f"{name} {state}, so its answers may no longer hold. Put it back, or start a new run")
        if recorded := config.get("system", {}).get("recorded"):
            from reachlearn.tables import list_recordings

            directory = self.path(recorded)
            for file in list_recordings(directory):
                if (name := os.path.join(recorded, file.name)) not in digests:
                    raise InputError(
                        f"{name} was added since the run began, which renumbers the recorded runs. "
                        f"Move it out of {directory}, or start a new run"
                    )

    def pack(self, data: Any) -> dict[str, tuple[bytes, int]]:
        """A program given by its absolute path stays behind: a copy would not find its libraries."""
        named = self.named_in(data)

        def leave_installed(name: str, path: KeyPath, _: bool) -> str:
            is_program = path[-2:] == ("command", 0) or path[-1] == "command"
            if name.startswith(BUILTIN) or (is_program and os.path.isabs(name)):
                named.pop(name, None)
            return name

        map_paths(data, leave_installed)
        return {name: (read_content(path), path.stat().st_mode) for name, path in named.items()}

    def unpack(self, packed: dict[str, tuple[bytes, int]], mirror: Path) -> Files:
        files = Files(self.folder, mirror)
        files.path(".").mkdir(parents=True, exist_ok=True)
        for name, (content, mode) in packed.items():
            files.path(name).parent.mkdir(parents=True, exist_ok=True)
            files.path(name).write_bytes(content)
            files.path(name).chmod(mode)
        return files


def _list_members(name: str, directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of each file under `directory`, except those that reading the others rewrites."""
    for member in sorted(directory.rglob("*")):
        relative_path = member.relative_to(directory)
        if member.is_file() and "__pycache__" not in relative_path.parts and not is_database_sidecar(member):
            yield os.path.join(name, relative_path), member
