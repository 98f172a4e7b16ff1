"""Progress on standard error: a bar with the time left on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reachlearn.report.text import duration

_LOG_SECONDS = 30
_BAR_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    bar = None
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[left]}")
        quiet = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False, "transient": True}
        bar = Progress(*columns, console=Console(stderr=True), **quiet)  # type: ignore[arg-type]
        task = bar.add_task("starting", left="")
        bar.start()
    began: dict[str, tuple[float, int]] = {}
    shown, current = time.monotonic(), ""

    def update(stage: str, done: int, total: int) -> None:
        nonlocal shown, current
        now = time.monotonic()
        start, first = began.setdefault(stage, (now, done))
        if now - shown < (_BAR_SECONDS if bar else _LOG_SECONDS) and (stage == current or not bar):
            return
        shown, current = now, stage
        left = f"{duration((now - start) * (total - done) / (done - first))} left" if done > first else ""
        if bar:
            bar.update(task, description=stage, completed=done, total=total, left=left, refresh=True)
        else:
            print(f"{stage}: {done}/{total} {left}", file=sys.stderr)

    try:
        yield update
    finally:
        if bar:
            bar.stop()
