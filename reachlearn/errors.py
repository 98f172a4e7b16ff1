"""The failures that users see as a message, each with its exit status."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

KeyPath = tuple[str | int, ...]


class ReachlearnError(Exception):
    """A failure whose message says all that the user needs."""

    exit_status = 2


class InputError(ReachlearnError, ValueError):
    """A bad config, file or argument. `path` leads to the config entry at fault, if there is one."""

    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message.encode(errors="backslashreplace").decode())  # it may quote anything
        self.path = path


class RunError(ReachlearnError):
    """The system or oracle does not work, or no set could be learned."""

    exit_status = 3


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them."""
    names = list(valid)
    by_case = {candidate.lower(): candidate for candidate in names}
    close = difflib.get_close_matches(str(name).lower(), by_case, n=1)
    if close:
        return f"Did you mean '{by_case[close[0]]}'?"
    if not names:
        return "None is defined."
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this config needs the '{extra}' extra ({error}). "
            f'Install it with: pip install {module}, or pip install ".[{extra}]" in a checkout of reachlearn'
        ) from None


def describe(error: BaseException) -> str:
    """One line that names an exception."""
    return f"{type(error).__name__}: {error}".rstrip(": ")
