"""The spellings of inside, outside and unknown that tables and the Python API accept."""

import math
import numbers

import numpy as np

from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN
from reachlearn.errors import InputError

LABEL_HINT = "write inside/outside, 1/0, 1/-1, true/false, yes/no, pass/fail or unknown"
LABEL_BY_TOKEN = {
    **dict.fromkeys(("1", "true", "yes", "y", "inside", "in", "pass"), INSIDE),
    **dict.fromkeys(("0", "-1", "false", "no", "n", "outside", "out", "fail"), OUTSIDE),
    "unknown": UNKNOWN,
}


def normalize_label_text(text: str) -> str:
    """Return `text` in lower case, with every spelling of 1, 0 and -1 (`+1`, `1,0`, `1.000e+00`) reduced to that."""
    token = text.strip().casefold().replace("−", "-")
    if token in LABEL_BY_TOKEN:
        return token
    try:
        number = float(token.replace(",", "."))
    except ValueError:
        return token
    return str(int(number)) if number in (1, 0, -1) else token


def parse_label(value: object) -> int:
    """Return `INSIDE`, `OUTSIDE` or `UNKNOWN` for a bool, 1, 0, -1 or a word that a table may hold.

    None, NaN, masked and complex values are unknown. Any other value, a margin included, raises `InputError`.
    """
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = None if np.ma.is_masked(value) else value.item()
    if value is None or isinstance(value, complex | np.complexfloating):
        return UNKNOWN
    if isinstance(value, str) and (token := normalize_label_text(value)) in LABEL_BY_TOKEN:
        return LABEL_BY_TOKEN[token]
    if isinstance(value, numbers.Real):
        if value in (1, 0, -1):
            return INSIDE if value == 1 else OUTSIDE
        if not isinstance(value, int) and math.isnan(value):
            return UNKNOWN
        raise InputError(f"{value!r} is not an outcome; for a margin, pass the bool 'margin >= 0'")
    raise InputError(f"{value!r:.200} is not an outcome; {LABEL_HINT}")
