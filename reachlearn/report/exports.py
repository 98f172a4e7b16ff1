"""A set as a function that is zero or more inside, or as tables."""

import itertools
import json
import re
import textwrap
from pathlib import Path
from typing import Any

from reachlearn.errors import InputError, suggest
from reachlearn.files import choose_output, free_names, writing
from reachlearn.report import codegen, sheets
from reachlearn.report.queries import chosen_set
from reachlearn.report.text import guarantee_sentence
from reachlearn.results.result import Result
from reachlearn.sets import LearnedSet

_SUFFIXES = {"casadi": ".casadi", "c": ".c", "csv": ".csv"}


def export(result: Result, to: str, output: Path | None, estimate: bool, at: int | None, force: bool) -> list[Path]:
    if to not in _SUFFIXES:
        raise InputError(f"a set cannot be exported to '{to}'. {suggest(to, _SUFFIXES)}")
    source = result.summary["output"]
    default = Path(Path(source or "set").stem + _SUFFIXES[to])
    if to == "csv":
        tables = {"samples": sheets.sample_rows(result)}
        if result.sets:  # a run that has no set yet still has its answers
            tables["boundary"] = sheets.boundary_rows(chosen_set(result, estimate, at))
        options = ([_part(name, part) for part in tables] for name in free_names(output or default))
        paths = next(options if output else itertools.filterfalse(lambda pair: any(map(Path.exists, pair)), options))
        for path, rows in zip([choose_output(path, path, force, needed=[source]) for path in paths], tables.values()):
            sheets.save_rows(path, rows)
        return paths
    found, path = chosen_set(result, estimate, at), choose_output(output, default, force, needed=[source])
    name = re.sub(r"[\W_]+", "_", path.stem, flags=re.ASCII).strip("_")
    name = f"{name if name[:1].isalpha() else f'set_{name}'.rstrip('_')}_score"
    with writing(path) as scratch:
        if to == "casadi":
            scratch.write_text("")  # an error in writing is ours to report; CasADi's own is silent
            _as_casadi(found, name).save(str(scratch))
        else:
            checked = not estimate or result.summary["question"] == "forward"
            claim = guarantee_sentence(result.summary) if checked else "This is the estimate, which has no guarantee."
            scratch.write_text(_as_c(found, name, claim), "utf-8")
    return [path]


def _part(path: Path, part: str) -> Path:
    return path.with_name(f"{path.stem}-{part}.csv")


def _as_casadi(found: LearnedSet, name: str) -> Any:
    import casadi

    x = casadi.MX.sym("x", len(found.names))
    finite = casadi.sum1(casadi.fabs(x)) < 1e150
    return casadi.Function(name, [x], [casadi.if_else(finite, found.symbolic(x), -casadi.inf)], ["x"], ["score"])


def _as_c(found: LearnedSet, name: str, claim: str) -> str:
    tables, body = codegen.source(found, codegen.C)
    names = json.dumps(found.names, ensure_ascii=False).replace("/", " ")
    about = (
        f"{name}(x) is zero or more inside the set, and negative outside. x holds {names}. {claim} C99; link with -lm."
    )
    comment = textwrap.fill(about, 110, initial_indent="/* ", subsequent_indent="   ")
    return f"{comment} */\n#include <math.h>\n\n{tables}\n\ndouble {name}(const double *x)\n{{\n{body}\n}}\n"
