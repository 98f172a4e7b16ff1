"""The one reader for tables: points, answers, recordings and databases, as people and spreadsheets save them."""

import csv
import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from reachlearn import limits
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN, WORDS, Answers
from reachlearn.arrays import Array
from reachlearn.errors import InputError, suggest
from reachlearn.labels import LABEL_BY_TOKEN, LABEL_HINT, normalize_label_text
from reachlearn.labels import parse_label as parse_label
from reachlearn.outcomes import Domain, Outcomes, restrict_to_domain

LABEL_COLUMNS = ("answer", "label", "inside", "outcome", "result")
_RECORDING_SUFFIXES = ((".csv", ".tsv"), (".txt", ".dat"))  # beside files of the first kind, the second are notes
_DELIMITERS = (",", ";", "\t", "|", " ")
_LINES_ABOVE_HEADER = 50
_MAX_OUTCOME_WORDS = 10  # a column with more distinct words is free text
_END = "\0end"  # read after the last line, so that it shows if an open quote has swallowed the rest
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"[-+−]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
_NON_FINITE = re.compile(r"[-+−]?(inf|infinity|nan)", re.IGNORECASE)
_GROUPING_SPACE = re.compile(r"(?<=\d)[\xa0\u202f'’](?=\d{3}(?!\d))")


def _key(name: str) -> str:
    return name.strip().casefold()


@dataclass
class Table:
    """Rows of text under a header. `lines` holds the line of the file on which each row stands."""

    source: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    delimiter: str = ","
    marks: set[str] = field(default_factory=set)  # the decimal marks seen so far, shared by the blocks of a file

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column. A letter in the other case comes last, since T is seldom t."""
        found = [name for name in names if _key(name) in map(_key, self.header)]
        return min(found, key=lambda name: len(name) == 1 and name not in self.header, default=None)

    def _column(self, name: str) -> int:
        matches = [i for i, title in enumerate(self.header) if title == name]
        matches = matches or [i for i, title in enumerate(self.header) if _key(title) == _key(name)]
        if len(matches) != 1:
            cause = f"has two columns '{name}'" if matches else f"has no column '{name}'. {suggest(name, self.header)}"
            raise InputError(f"{self.source} {cause}")
        return matches[0]

    def cells(self, name: str, optional: bool = False) -> list[str]:
        column = self._column(name)
        cells = [row[column].strip() if column < len(row) else "" for row in self.rows]
        if not optional and "" in cells:
            raise self.error(cells.index(""), name, "the cell is empty")
        return cells

    def numbers(self, names: Sequence[str], optional: bool = False) -> Array:
        """If `optional`, an empty cell is NaN."""
        if len(set(map(self._column, names))) < len(set(names)):
            absent = next(name for name in names if name not in self.header)
            raise InputError(
                f"{self.source} has no column '{absent}'; here, upper and lower case name different things"
            )
        return np.column_stack([self._numbers(name, optional) for name in names])

    def read_margins(self, name: str, optional: bool = False) -> Array:
        """Return a column that may also hold infinities and NaN."""
        return self._numbers(name, optional, finite=False)

    def _numbers(self, name: str, optional: bool, finite: bool = True) -> Array:
        cells = _ungrouped(self.cells(name, optional))
        self._check_decimal_mark(name, cells)
        try:
            values = np.array(cells, float)
        except ValueError:
            values = np.array([_number(cell) for cell in cells])
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if cells[row] and (finite or not _NON_FINITE.fullmatch(cells[row])):
                raise self.error(row, name, f"'{cells[row]}' is not a finite number")
        return values

    def _check_decimal_mark(self, name: str, cells: list[str]) -> None:
        """A point or comma is a decimal mark, unless it could be grouping thousands as in 1,500."""
        joined = "".join(cells)
        mark = "," if "," in joined else "."
        if mark not in joined:
            return
        if mark == "." or "." not in joined:
            if not all(_GROUPED.fullmatch(cell) for cell in cells if mark in cell):
                self.marks.add(mark)
                return
            # The rest of the table settles it, or else the custom that goes with the delimiter.
            clear = (cell for row in self.rows for cell in map(str.strip, row) if not _GROUPED.fullmatch(cell))
            seen = self.marks or {match[1] for match in map(_DECIMAL.fullmatch, clear) if match}
            if seen == {mark} or (not seen and (mark == "." or self.delimiter == ";")):
                return
        row = next(row for row, cell in enumerate(cells) if mark in cell)
        cause = "could hold a decimal mark or a thousands separator; use one decimal mark and no grouping"
        raise self.error(row, name, f"'{cells[row]}' {cause}")

    def labels(self, optional: bool = False, titles: Sequence[str] = LABEL_COLUMNS) -> tuple[Array, Array]:
        """The rows that hold an answer, and those answers. Columns of outcomes must agree with each other."""
        names = [title for title in titles if self.find(title)]
        if not names:
            raise InputError(f"{self.source} has no column of outcomes; name it one of: {', '.join(titles)}")
        for other_name in names[1:]:
            self._check_same_outcomes(names[0], other_name)
        cells = self.cells(names[0], optional)
        tokens = {row: normalize_label_text(cell) for row, cell in enumerate(cells) if cell}
        for row, token in tokens.items():
            if token not in LABEL_BY_TOKEN:
                hint = f"if '{names[1]}' holds the outcomes, rename this column" if names[1:] else LABEL_HINT
                raise self.error(row, names[0], f"'{cells[row]}' is not an outcome; {hint}")
        label_by_token = LABEL_BY_TOKEN | {"0": self._infer_zero_label(names[0], tokens)}
        return np.array(list(tokens), int), np.array([label_by_token[token] for token in tokens.values()], np.int8)

    def _check_same_outcomes(self, name: str, other_name: str) -> None:
        """Refuse a second column of outcomes that differs. Measurements, identifiers and free text are ignored."""
        cells, other_cells = self.cells(name, optional=True), self.cells(other_name, optional=True)
        other_tokens = [normalize_label_text(cell) for cell in other_cells]
        compared_tokens = _select_outcome_tokens(Counter(filter(None, other_tokens)))
        for row, pair in enumerate(zip(cells, other_cells)):
            token, other_token = normalize_label_text(pair[0]), other_tokens[row]
            if other_token in compared_tokens and LABEL_BY_TOKEN.get(token) != LABEL_BY_TOKEN.get(other_token):
                cause = f"'{pair[0]}' differs from '{pair[1]}' in column '{other_name}'"
                raise self.error(row, name, f"{cause}, and either could be the outcome; rename or remove one column")

    def _infer_zero_label(self, name: str, tokens: dict[int, str]) -> int:
        """Return the label of 0: outside in a 1/0 column, and unknown in a 1/-1 column such as a result's `labels`."""
        counts = Counter(tokens.values())
        if 0 < counts["-1"] < counts["0"]:
            raise self.error(
                next(row for row, token in tokens.items() if token == "-1"),
                name,
                f"-1 appears in {counts['-1']:,} and 0 in {counts['0']:,} of {len(tokens):,} rows, so either could "
                "mean outside; replace the one that does not by 'unknown'",
            )
        return UNKNOWN if counts["-1"] else OUTSIDE

    def error(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.source}, row {self.lines[row]}, column '{column}': {cause}")


def _ungrouped(cells: list[str]) -> list[str]:
    """Without thousands separators, if a cell such as 1,200.5 shows which mark they are and the rest agree."""
    both = next((cell for cell in cells if "," in cell and "." in cell), None) if "," in "".join(cells) else None
    if both is None:
        return cells
    group, point = sorted(",.", key=both.index)
    form = re.compile(rf"([-+−]?(\d*|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{point}]\d+)?([eE][-+]?\d+)?)")
    return [cell.replace(group, "") for cell in cells] if all(map(form.fullmatch, cells)) else cells


def _select_outcome_tokens(counts: Counter[str]) -> set[str]:
    """Return the tokens of a column that may be outcomes, given the number of rows that hold each."""
    labels = counts.keys() & LABEL_BY_TOKEN.keys()
    words = {token for token in counts.keys() - labels if not math.isfinite(_number(token))}
    has_other_numbers = len(labels) + len(words) < len(counts)
    if has_other_numbers and 2 * sum(counts[token] for token in labels) <= counts.total():
        return set(filter(str.isalpha, labels))  # among measurements, 0 and 1 are measurements too
    is_categorical = len(words) <= max(2, min(_MAX_OUTCOME_WORDS, counts.total() // 2))  # such as ok/crash/timeout
    return labels | words if is_categorical else labels


def _number(cell: str) -> float:
    try:
        return float(_GROUPING_SPACE.sub("", cell).replace("−", "-").replace(",", "."))
    except ValueError:
        return math.nan


def read_table(path: Path, wanted: Sequence[str], query: str | None = None) -> Table:
    """A whole CSV file, or a table of an SQLite database. The header is the first row with the `wanted` columns."""
    if path.is_file() and path.stat().st_size > limits.TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit of {limits.TABLE_BYTES / 1e6:g} MB for a table")
    if path.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        return _read_database(path, query)
    (table,) = stream_table(path, wanted, None)
    return table


def list_recordings(directory: Path) -> list[Path]:
    """Return the files of a directory that each hold one recorded run, in the order of their run numbers."""
    for suffixes in _RECORDING_SUFFIXES:
        if files := sorted(file for file in directory.glob("[!.]*") if file.suffix.lower() in suffixes):
            return files
    return []


def read_outcomes(path: Path, domain: Domain, query: str | None = None) -> Outcomes:
    """Return the points of a table that lie in `domain`, with their labels and margins."""
    ranged_names = [name for name, (low, high) in domain.items() if low < high]
    # `export` appends an underscore to a title that is also the name of a state.
    *label_titles, margin_title = (
        f"{title}_" if title in map(_key, domain) else title for title in (*LABEL_COLUMNS, "margin")
    )
    table = read_table(path, [*ranged_names, "|".join([*label_titles, margin_title])], query)
    answers = Answers.unknown(len(table), "from the table")
    has_labels = table.find(*label_titles) is not None
    if table.find(margin_title):
        answers.margins = table.read_margins(margin_title, optional=has_labels)
    if has_labels:
        answers.labels[:] = table.labels(titles=label_titles)[1]
        _check_margin_signs(table, margin_title, answers)
    else:
        answers.labels[:] = np.select([answers.margins >= 0, answers.margins < 0], [INSIDE, OUTSIDE], UNKNOWN)
    columns = dict(zip(ranged_names, table.numbers(ranged_names).T))
    columns |= {name: table.numbers([name])[:, 0] for name in domain if name not in columns and table.find(name)}
    return restrict_to_domain(path.name, columns, answers, domain)


def read_answers(path: Path, domain: Domain, query: str | None = None) -> tuple[Array, Answers]:
    """Return the points and answers of `read_outcomes`."""
    outcomes = read_outcomes(path, domain, query)
    return outcomes.points, outcomes.answers


def _check_margin_signs(table: Table, margin_title: str, answers: Answers) -> None:
    """Refuse a margin whose sign contradicts its label. Zero agrees with both, since it may have been rounded."""
    rows = np.flatnonzero(answers.labels * np.sign(answers.margins) < 0)
    if len(rows):
        raise table.error(
            int(rows[0]),
            margin_title,
            f"{answers.margins[rows[0]]:g} contradicts the outcome {WORDS[answers.labels[rows[0]]]} "
            f"({len(rows):,} of {len(table):,} rows do); a margin is zero or more inside. "
            "Correct the rows, or rename the column if it holds another quantity",
        )


def stream_table(path: Path, wanted: Sequence[str], rows: int | None) -> Iterator[Table]:
    """A CSV file, or standard input for '-', in blocks of `rows`."""
    source = "standard input" if str(path) == "-" else str(path)
    with _opened(path, source) as lines:
        yield from parse_table(lines, source, wanted, rows)


@contextmanager
def _opened(path: Path, source: str) -> Iterator[Iterator[str]]:
    piped = str(path) == "-"
    try:
        with open(sys.stdin.fileno() if piped else path, encoding="utf-8-sig", newline="", closefd=not piped) as text:
            yield _lines(text, source)
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None


def _lines(text: TextIO, source: str) -> Iterator[str]:
    while line := text.readline(limits.TABLE_LINE_CHARACTERS):
        if len(line) == limits.TABLE_LINE_CHARACTERS:
            raise InputError(f"{source} has a line longer than the limit of {len(line):,} characters")
        yield line


def parse_table(text: Iterable[str], source: str, wanted: Sequence[str], rows: int | None = None) -> Iterator[Table]:
    lines = iter(text)
    above, header, delimiter = _find_header(lines, source, wanted)
    # A spreadsheet saves a single column without any delimiter, so a comma in it belongs to the number.
    between = delimiter if len(header) > 1 else ";"
    reader = csv.reader(itertools.chain(lines, [_END]), delimiter=between, skipinitialspace=True)
    table = Table(source, header, [], [], delimiter)
    empty = True
    try:
        for row in reader:
            if row and row[-1].endswith(_END):
                if row == [_END]:
                    break
                first = above + reader.line_num - max(1, len(row[-1].splitlines()) - 1)
                raise InputError(f"{source}, row {first}: a quote opens here and is never closed")
            if not "".join(row).strip() or (row[0].startswith("#") and _is_comment(row, header)):
                continue
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise InputError(
                    f"{source}, row {above + reader.line_num}: {len(row)} cells under {len(header)} column names. "
                    "With decimal commas, separate the cells with ';'"
                )
            table.rows.append(row)
            table.lines.append(above + reader.line_num)
            if len(table.rows) == rows:
                yield table
                table, empty = replace(table, rows=[], lines=[]), False
    except csv.Error as error:
        raise InputError(f"{source}, row {above + reader.line_num}: {error}") from None
    if table.rows:
        yield table
    elif empty:
        raise InputError(f"{source} has a header and no rows")


def _is_comment(row: list[str], header: list[str]) -> bool:
    """Not a row that begins with a spreadsheet's #N/A, or with a name such as #12."""
    return not re.match(r"#[A-Z\d]", row[0]) or (len(row) != len(header) and not row[0].isupper())


def _find_header(lines: Iterator[str], source: str, wanted: Sequence[str]) -> tuple[int, list[str], str]:
    """Each of `wanted` is a column's name, or several names joined by '|' of which one must be there."""
    best: list[str] = []
    missing = list(wanted)
    for line_number, line in enumerate(itertools.islice(lines, _LINES_ABOVE_HEADER), 1):
        text = line.strip("\r\n").removeprefix("#")[: csv.field_size_limit()]
        for delimiter in _DELIMITERS:
            header = [title.strip() for title in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
            keys = set(map(_key, header))
            absent = [names for names in wanted if keys.isdisjoint(_key(names).split("|"))]
            if not absent and (delimiter != " " or len(header) > 1) and not _is_prose(header, wanted, delimiter):
                return line_number, header, delimiter
            if absent and (len(absent) < len(missing) or not any(best)):
                best, missing = header, absent
    if not any(best):
        raise InputError(f"{source} is empty")
    name = missing[0].replace("|", "' or '")
    raise InputError(f"{source} has no column '{name}' in a header row; the nearest row reads: {', '.join(best)[:200]}")


def _is_prose(words: list[str], wanted: Sequence[str], delimiter: str) -> bool:
    """A title that mentions the columns is no header. Split at spaces, a header is mostly the wanted names."""
    return delimiter == " " and any(not re.fullmatch(r"\w*", word) for word in words) and len(words) > len(wanted)


def _read_database(path: Path, name: str | None) -> Table:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'"
            names = [row[0] for row in database.execute(listing)]
            if name is None and len(names) != 1:
                raise InputError(f"{path} holds the tables {', '.join(names) or '(none)'}; choose one with 'from:'")
            name = name or names[0]
            if name not in names:
                raise InputError(f"{path} has no table '{name}'. {suggest(name, names)}")
            quoted = name.replace('"', '""')
            cursor = database.execute(f'SELECT * FROM "{quoted}"')
            rows = [["" if cell is None else str(cell) for cell in row] for row in cursor]
            header = [column[0] for column in cursor.description]
    except sqlite3.Error as error:
        raise InputError(f"cannot read {path} as an SQLite database: {error}") from None
    if not rows:
        raise InputError(f"{path}: the table '{name}' has no rows")
    return Table(f"{path} ({name})", header, rows, list(range(1, len(rows) + 1)))


def write_rows(target: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV in which no text cell can be taken for a formula by a spreadsheet."""
    csv.writer(target, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    if isinstance(cell, str):
        return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1] in ("\t", "\r") else cell
    return "" if cell != cell else cell
