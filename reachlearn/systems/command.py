"""An external program, run with an argument list in a folder of its own."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Mapping

from reachlearn.config.files import Files
from reachlearn.errors import InputError, KeyPath, RunError, suggest
from reachlearn.executor.base import ending

_PLACEHOLDER = re.compile(r"(?<![${])\{([^\W\d]\w*)\}")


class Command:
    def __init__(self, arguments: list[str], names: Collection[str], files: Files, path: KeyPath) -> None:
        self.arguments = [str(files.path(word)) if os.path.isfile(files.path(word)) else word for word in arguments]
        for index, word in enumerate(arguments):
            for name in _PLACEHOLDER.findall(word):
                if name not in (*names, "seed"):
                    raise InputError(f"'{{{name}}}' has no value. {suggest(name, [*names, 'seed'])}", (*path, index))
        if shutil.which(self.arguments[0]) is None:
            cure = "; write the command as a list, one argument each" if " " in arguments[0] else ""
            raise InputError(f"'{arguments[0]}' is not a program that can be run{cure}", (*path, 0))

    def __call__(self, values: Mapping[str, float], seed: int) -> list[str]:
        """The lines that it printed."""
        texts = {
            "seed": str(seed),
            **{name: repr(value if isinstance(value, int) else float(value)) for name, value in values.items()},
        }
        arguments = [_PLACEHOLDER.sub(lambda match: texts[match[1]], word) for word in self.arguments]
        # Files, not pipes: a grandchild that outlives the program would hold a pipe open.
        with (
            tempfile.TemporaryDirectory(prefix="reachlearn-", ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile("w+", encoding="utf-8-sig", errors="replace") as output,
            tempfile.TemporaryFile("w+", errors="replace") as errors,
        ):
            status = subprocess.call(arguments, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
            output.seek(0)
            errors.seek(0)
            if status:
                said = errors.read()[-2000:].strip()
                raise RunError(
                    f"the command failed ({ending(status)})" + (f": {said.splitlines()[-1]}\n{said}" if said else "")
                )
            return [line for line in output.read().splitlines() if line.strip()]
