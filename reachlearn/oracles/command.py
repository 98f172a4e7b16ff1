"""An external program as the oracle. It prints a label, or one or more margins."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal

import numpy as np
from pydantic import Field

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, Answers, Request
from reachlearn.config.fields import Texts
from reachlearn.errors import InputError
from reachlearn.oracles.base import Oracle, OracleOptions, from_margin
from reachlearn.systems.command import Command

type ReturnType = Literal["bool", "margin"] | None

_LABEL_BY_WORD = {
    **dict.fromkeys(("inside", "true", "pass"), INSIDE),
    **dict.fromkeys(("outside", "false", "fail"), OUTSIDE),
    "unknown": UNKNOWN,
}
_LABEL_BY_NUMBER: dict[float | None, int] = {1: INSIDE, 0: OUTSIDE, -1: OUTSIDE}
_DECIMAL_COMMA = re.compile(r"(?<![\w.,+-])([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)(?![\w.,])")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d+$)|(?<=\d)(?=[-+]\d{3}$)")  # 1.0D+02 and 1.0-100
_LEADING_NEGATIVE_NUMBER = re.compile(r"[\[(]?\s*[-−](\.?\d|inf\b)", re.IGNORECASE)
_EARLY_CALL_COUNT = 10
_EARLY_PURPOSES = ("samples", "weak")  # the reference is evaluated after the budget has been spent


class AmbiguousOutputError(Exception):
    """The output has more than one possible label. The message gives the fix."""


class CommandOptions(OracleOptions):
    command: Texts = Field(min_length=1)
    returns: Literal["bool", "margin"] | None = None


class CommandOracle(Oracle):
    """Ambiguous output is never labelled.

    It raises `InputError` in a run's first calls, when a restart is cheap, and when it keeps recurring without any
    real-valued margin. Otherwise only that sample is unknown, because a run cannot be resumed with another config.
    """

    Options = CommandOptions
    isolated = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        assert self.config.backward
        self.values = {name: low for name, (low, _) in self.config.backward.domain.items()}
        self.command = Command(self.options.command, self.values, self.config.located, (*self.path, "command"))
        self._ambiguous_count = 0
        self._has_real_margins = False

    def ask(self, request: Request) -> Answers:
        values = self.values | dict(zip(self.names, request.points[0]))
        lines = self.command(values, int(request.rngs[0].integers(2**31)))
        try:
            answers = parse_output(lines, self.options.returns)
        except AmbiguousOutputError as error:
            self._ambiguous_count += 1
            is_early = request.purpose in _EARLY_PURPOSES and request.indexes[0] < _EARLY_CALL_COUNT
            if is_early or (self._ambiguous_count >= _EARLY_CALL_COUNT and not self._has_real_margins):
                raise InputError(str(error), (*self.path, "command")) from None
            return Answers.single(UNKNOWN, str(error))
        margin = float(answers.margins[0])
        self._has_real_margins |= not np.isnan(margin) and margin not in _LABEL_BY_NUMBER
        return answers


def parse_output(lines: Sequence[str], returns: ReturnType) -> Answers:
    """Return the result in a command's non-blank output `lines`; it is unknown if the last line holds none.

    Raises `AmbiguousOutputError` if the label depends on a convention that `returns` does not settle.
    """
    *earlier_lines, last_line = [line.strip() for line in lines] or [""]
    if (label := _parse_label(last_line, returns)) is not None:
        if label == INSIDE:
            _check_no_earlier_failure(earlier_lines, last_line, returns)
        return Answers.single(label, "the command says unknown" if label == UNKNOWN else "")
    if returns != "bool" and _parse_numbers(last_line):
        if returns is None:
            margin = _parse_undeclared_margin(earlier_lines, last_line)
        else:
            margin = float(np.min([number for line in lines for number in _parse_numbers(line)]))
        if margin >= 0:
            _refuse_failures([line for line in earlier_lines if _is_failure_text(line)], last_line)
        return from_margin(margin)
    expected = {
        "bool": "inside/outside, 1/0, true/false or pass/fail; for a margin, set 'returns: margin'",
        "margin": "one or more numbers",
        None: "inside, outside or a margin",
    }[returns]
    return Answers.single(UNKNOWN, f"the command's last line is '{last_line[:200]}', not {expected}")


def _parse_label(line: str, returns: ReturnType) -> int | None:
    if returns == "bool" and (number := _parse_number(line)) is not None:
        return _LABEL_BY_NUMBER.get(number)
    return _LABEL_BY_WORD.get(line.lower())


def _check_no_earlier_failure(earlier_lines: Sequence[str], last_line: str, returns: ReturnType) -> None:
    """Refuse an inside label that directly follows an outside label, or that follows a declared negative margin."""
    label_lines = takewhile(lambda line: _parse_label(line, returns) is not None, reversed(earlier_lines))
    failures = [line for line in label_lines if _parse_label(line, returns) == OUTSIDE]
    if returns == "margin":
        failures += [line for line in earlier_lines if not all(number >= 0 for number in _parse_numbers(line))]
        failures += filter(_is_failure_text, earlier_lines)
    _refuse_failures(failures, last_line)


def _is_failure_text(line: str) -> bool:
    """Return True for a label other than inside, or a negative number followed by text such as a unit."""
    if _LABEL_BY_WORD.get(line.lower(), INSIDE) != INSIDE:
        return True
    return bool(_LEADING_NEGATIVE_NUMBER.match(line)) and not _parse_numbers(line)


def _refuse_failures(failures: Sequence[str], last_line: str) -> None:
    if failures:
        raise AmbiguousOutputError(
            f"the command printed '{failures[0][:200]}' and then '{last_line}', which is ambiguous; "
            "print one label or only numbers, and write other output to standard error"
        )


def _parse_undeclared_margin(earlier_lines: Sequence[str], last_line: str) -> float:
    """Return the last line as a margin. Earlier lines with text or with several numbers are log output."""
    margin = _parse_number(last_line)
    if margin is None:
        raise AmbiguousOutputError(
            f"the command's last line is '{last_line[:200]}', which is ambiguous; "
            "set 'returns: margin' if it holds margins that must all be zero or more"
        )
    if margin in (0, 1):
        raise AmbiguousOutputError(
            f"the command printed '{last_line[:200]}', which is ambiguous; set 'returns: bool' if 1 means inside and "
            "0 means outside, or 'returns: margin' if zero or more means inside"
        )
    for line in earlier_lines:
        if margin > 0 and (number := _parse_number(line)) is not None and not number >= 0:
            raise AmbiguousOutputError(
                f"the command printed '{line[:200]}' and then '{last_line[:200]}', which is ambiguous; set "
                "'returns: margin' if every number must be zero or more, or write other output to standard error"
            )
    return margin


def _parse_number(text: str) -> float | None:
    """Return a number in Python's or Fortran's notation, or None."""
    text = text.replace("−", "-")
    try:
        return float(_FORTRAN_EXPONENT.sub("e", text) if "." in text else text)
    except ValueError:
        return None


def _parse_numbers(line: str) -> list[float]:
    """Return the numbers of a line such as `1 -2`, `[0.5, 3]` or `-0,5`; none if it holds any other text."""
    fields = re.findall(r"[^\s,;|\[\]()]+", _DECIMAL_COMMA.sub(r"\1.\2", line))
    numbers = [number for field in fields if (number := _parse_number(field)) is not None]
    return numbers if len(numbers) == len(fields) else []
