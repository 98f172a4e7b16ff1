"""A comparison's table as text, Markdown and CSV."""

import re
from pathlib import Path
from typing import Any

from reachlearn.files import writing
from reachlearn.report.text import columns_text
from reachlearn.results.result import STATISTICS

_TITLES = {"auc": "AUC", "selection_seconds": "selection (s)", "fit_seconds": "fit (s)"}


def _filled(table: dict[str, Any]) -> list[str]:
    return [column for column in table["columns"] if any(row[column] for row in table["variants"])]


def _cells(table: dict[str, Any]) -> list[list[str]]:
    def cell(column: str, value: dict[str, float] | None) -> str:
        if value is None:
            return "-"
        median = format(value["median"], ".4f" if column == "auc" else ".0f" if "calls" in column else ".3g")
        return median + (f" ± {value['std']:.1g}" if value["max"] > value["min"] else "")

    columns = _filled(table)
    rows = [["variant", *(_TITLES.get(column, column.replace("_", " ")) for column in columns)]]
    for row in table["variants"]:
        failed = f" ({row['failed']} of {len(row['runs'])} runs failed)" if row["failed"] else ""
        rows.append([row["name"] + failed, *(cell(column, row[column]) for column in columns)])
    return rows


def table_text(table: dict[str, Any]) -> str:
    seeds = len(table["variants"][0]["runs"])
    legend = f"Median ± standard deviation over {seeds} seeds." if seeds > 1 else "One seed."
    failures = "".join(f"\nFAILED  {text}" for text in table.get("unmet", ()))
    return f"{columns_text(_cells(table))}\n\n{legend} Every run is in {table['output']}.{failures}"


def markdown_text(rows: list[list[str]]) -> str:
    """The first row is the header. Cells stay text, whatever marks they hold."""
    escaped = [[re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", " ".join(cell.split())) for cell in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in [escaped[0], ["---"] * len(rows[0]), *escaped[1:]])


def write(table: dict[str, Any], csv: Path | None, markdown: Path | None, plot: Path | None) -> None:
    if csv:
        from reachlearn.report.sheets import save_rows

        pairs = [(column, statistic) for column in _filled(table) for statistic in STATISTICS]
        rows = [
            [row["name"], len(row["runs"]), row["failed"], *((row[column] or {}).get(key) for column, key in pairs)]
            for row in table["variants"]
        ]
        save_rows(csv, [["variant", "runs", "failed", *map("_".join, pairs)], *rows])
    if markdown:
        with writing(markdown) as scratch:
            scratch.write_text(markdown_text(_cells(table)), "utf-8")
    if plot:
        from reachlearn.report.plots import save_plot

        save_plot(Path(table["output"]), plot)
