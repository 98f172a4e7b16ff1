"""The command line: arguments and printing."""

import sys

from reachlearn.errors import ReachlearnError
from reachlearn.version import __version__


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"reachlearn {__version__}")
        return
    from reachlearn.cli.commands import app

    try:
        app(prog_name="reachlearn")
    except ReachlearnError as error:
        sys.exit(fail(str(error), error.exit_status))
    except MemoryError:
        sys.exit(fail("there is not enough memory; stored answers are safe", 3))
    except OSError as error:
        sys.exit(fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2))


def fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        import json

        print(json.dumps({"status": "error", "error": message}))
    return status
