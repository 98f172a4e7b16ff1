"""Imports of the user's Python files. Each directory has its own modules, so two projects may use the same names."""

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from reachlearn.executor.pickling import find_project_modules, is_project_module


class ImportScope:
    """The user's modules that the files of one directory have imported. Only the active scope's are in `sys.modules`.

    The calling program's own modules are hidden meanwhile, so a file behaves in this process as it does in a worker.
    """

    def __init__(self, directory: Path) -> None:
        self._search_path = [str(directory)]
        self._inactive_modules: dict[str, ModuleType] = {}
        self._hidden_modules = find_project_modules()
        self._outer_path: list[str] = []
        self._outer_names: set[str] = set()
        importlib.invalidate_caches()

    def activate(self) -> None:
        for name in self._hidden_modules:
            sys.modules.pop(name, None)
        self._outer_path, self._outer_names = list(sys.path), set(sys.modules)
        sys.path[:0] = self._search_path
        sys.modules.update(self._inactive_modules)

    def deactivate(self) -> None:
        self._inactive_modules = {name: sys.modules.pop(name) for name in self.get_modules()}
        self._search_path = self._get_search_path()
        sys.path[:] = self._outer_path
        sys.modules.update(self._hidden_modules)

    def get_modules(self) -> dict[str, ModuleType]:
        """Return this scope's modules by name. The scope must be active."""
        new_names = sorted(sys.modules.keys() - self._outer_names)
        modules = {name: sys.modules[name] for name in new_names if is_project_module(sys.modules[name])}
        self._outer_names.update(set(new_names) - modules.keys())  # libraries stay imported
        return modules

    def _get_search_path(self) -> list[str]:
        """Return the directory, and the entries that the user's code has added to `sys.path`."""
        return list(
            dict.fromkeys([*self._search_path, *(entry for entry in sys.path if entry not in self._outer_path)])
        )

    def import_file(self, path: Path) -> ModuleType:
        """Run a file of the directory, once. Under its own name, a process pool that it starts can import it too."""
        name = path.stem
        if "." in name or name in self._outer_names or name in sys.stdlib_module_names:
            name = f"_reachlearn_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
        if name in sys.modules:
            return sys.modules[name]
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        # Cached bytecode is validated by size and whole seconds, so it could hide a quick edit.
        previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.dont_write_bytecode = previous_setting
        return module


_scopes: dict[Path, ImportScope] = {}
_active_scope: ImportScope | None = None


def activate_directory(directory: Path) -> ImportScope:
    """Make imports resolve to the modules of `directory`, and return its scope."""
    global _active_scope
    if _active_scope is None or _scopes.get(directory) is not _active_scope:
        if _active_scope:
            _active_scope.deactivate()
        _active_scope = _scopes[directory] = _scopes.get(directory) or ImportScope(directory)
        _active_scope.activate()
    return _active_scope


def unload_modules() -> None:
    """Discard the modules of every scope, and restore `sys.path` and the modules that they hid."""
    global _active_scope
    if _active_scope:
        _active_scope.deactivate()
    _active_scope = None
    _scopes.clear()
