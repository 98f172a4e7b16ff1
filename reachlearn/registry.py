"""Tables from a name in the config to the class behind it, imported only when it is used."""

import importlib
from typing import Any

from reachlearn.errors import InputError, KeyPath, suggest


class Registry:
    def __init__(self, package: str, kind: str, entries: dict[str, str]) -> None:
        self.package, self.kind, self.entries = package, kind, entries

    def check(self, name: str, path: KeyPath = ()) -> None:
        if name not in self.entries:
            raise InputError(f"'{name}' is not {self.kind}. {suggest(name, self.entries)}", path)

    def __getitem__(self, name: str) -> Any:
        self.check(name)
        module, attribute = self.entries[name].split(":")
        return getattr(importlib.import_module(f"{self.package}.{module}"), attribute)
