"""What all sets share: the public methods, and storage as named arrays."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np

from reachlearn.arrays import Array, in_blocks
from reachlearn.errors import InputError
from reachlearn.sets.algebra import Numeric, Symbolic

_BLOCK_ENTRIES = 60_000  # numbers in the widest temporary, so that it stays in cache


class Stored:
    """A dataclass of arrays, numbers, names and other such classes. `kind` names its class in a file."""

    kinds: ClassVar[dict[str, type[Stored]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:
            cls.kind, Stored.kinds[kind] = kind, cls

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"kind": np.array(self.kind)}
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if isinstance(value, Stored):
                arrays |= {f"{field.name}/{key}": array for key, array in value.to_arrays().items()}
            else:
                arrays[field.name] = np.asarray(value)
        return arrays

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array], prefix: str = "") -> Any:
        cls = Stored.kinds[str(arrays[f"{prefix}kind"])]
        values = {}
        for field in fields(cls):  # type: ignore[arg-type]
            if (key := prefix + field.name) in arrays:
                array = arrays[key]
                values[field.name] = array.tolist() if array.ndim == 0 or array.dtype.kind in "UO" else array
            else:
                values[field.name] = Stored.from_arrays(arrays, f"{key}/")
        return cls(**values)


class Scorer(Stored):
    """A function from rows of coordinates to one number each."""

    def formula(self, x: Any, ops: Any) -> Any:
        """The score as a column, in the operations of `ops`."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of columns in the formula's widest temporary."""
        return 16

    def __call__(self, x: Array) -> Array:
        rows = max(32, _BLOCK_ENTRIES // max(1, self.width))
        return in_blocks(lambda block: self.formula(block, Numeric)[:, 0], x, rows)


class Volume(float):
    """A set's volume, with its standard `error`.

    A flat set has volume zero; `own` is then its measure in the `dimensions` that it does span.
    """

    error: float
    dimensions: int
    own: float

    def __new__(cls, own: float, error: float = 0.0, dimensions: int = 0, flat: bool = False) -> Self:
        volume = super().__new__(cls, 0.0 if flat else own)
        volume.own, volume.error, volume.dimensions = float(own), float(error), int(dimensions)
        return volume


class LearnedSet(Stored):
    names: list[str]

    def score(self, points: Any) -> Array:
        """One number per row of `points` (n, d): zero or more inside, negative outside."""
        try:
            rows = np.asarray(points, float)
        except TypeError, ValueError:
            raise InputError("points must be an array of numbers, one row per point") from None
        if rows.ndim < 2 and (rows.size in (0, len(self.names)) or len(self.names) == 1):
            rows = rows.reshape(-1, len(self.names))
        if rows.ndim != 2 or rows.shape[1] != len(self.names):
            raise InputError(f"points must have one column for each of {', '.join(self.names)}, not shape {rows.shape}")
        with np.errstate(all="ignore"):
            return in_blocks(self._finite_score, rows, 65_536) if len(rows) else np.empty(0)

    def contains(self, points: Any) -> Array:
        """One bool per row of `points` (n, d). A point that is not finite is outside."""
        return self.score(points) >= 0

    def volume(self) -> Volume:
        """The volume in the states' own units: a float that also has a standard `error`."""
        raise NotImplementedError

    def symbolic(self, point: Any) -> Any:
        """The score of a CasADi SX or MX column."""
        return self.formula(point.T, Symbolic(), lambda scorer, x: scorer.formula(x, Symbolic()))

    def formula(self, x: Any, ops: Any, apply: Any) -> Any:
        """The score as a column. `apply(scorer, x)` evaluates a scorer within it."""
        raise NotImplementedError

    def _finite_score(self, rows: Array) -> Array:
        usable = np.abs(rows).max(1) < 1e150
        rows = rows if usable.all() else np.where(usable[:, None], rows, 0.0)
        scores = self.formula(rows, Numeric, lambda scorer, x: scorer(x)[:, None])[:, 0]
        return np.where(usable & ~np.isnan(scores), scores, -math.inf)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} over {', '.join(self.names)}: volume {self.volume():.4g}>"


def wrapped(offsets: Any, angles: Array, ops: Any) -> Any:
    """Offsets from a centre, with those of the angles brought into [-pi, pi)."""
    if not angles.any():
        return offsets
    return offsets - ops.floor(offsets / (2 * np.pi) + 0.5) * (2 * np.pi * angles[None])
