"""Stored outcomes restricted to a domain, with a description of the rows that were excluded."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reachlearn.answers import Answers
from reachlearn.arrays import Array
from reachlearn.errors import InputError

type Domain = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Outcomes:
    """The rows in a domain. `exclusion_note` gives the count and cause of the others, and is None if there are none."""

    points: Array
    answers: Answers
    excluded_count: int
    exclusion_note: str | None


def restrict_to_domain(source: str, columns: Mapping[str, Array], answers: Answers, domain: Domain) -> Outcomes:
    """Keep the rows that lie in every range of `domain` and match its fixed entries; raise `InputError` if none does.

    `columns` holds every ranged entry and any of the fixed ones. A table that is wider than the domain on purpose
    cannot be told from one in other units, so excluded rows are reported and not refused.
    """
    included = np.ones(len(answers), bool)
    causes = []
    for name, values in columns.items():
        low, high = domain[name]
        matches = (values >= low) & (values <= high) if low < high else np.isclose(values, low, rtol=1e-9, atol=0)
        included &= matches
        if not matches.all():
            condition = f"outside [{low:g}, {high:g}]" if low < high else f"other than {low:.12g}"
            extent = f"the column spans {values.min():g} to {values.max():g}"
            causes.append(f"{np.count_nonzero(~matches):,} with '{name}' {condition} ({extent})")
    explanation = f"{'; '.join(causes)}. Check the units and the column names"
    if not included.any():
        raise InputError(f"no row of {source} lies in backward.domain: {explanation}")
    excluded_count = int(np.count_nonzero(~included))
    note = f"{excluded_count:,} of {len(answers):,} rows of {source} lie beyond backward.domain and are not used: "
    points = np.column_stack([columns[name] for name, (low, high) in domain.items() if low < high])
    return Outcomes(
        points[included], answers.take(included), excluded_count, f"{note}{explanation}." if excluded_count else None
    )
