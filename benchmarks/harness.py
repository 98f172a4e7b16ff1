"""What the suites share: timing with peak memory, the peers' environment, and the tables that they print."""

import json
import multiprocessing
import os
import pickle
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reachlearn.report.comparisons import markdown_text

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "build" / "benchmarks"
FIGURES = OUTPUT / "figures"
PEERS = Path(os.environ.get("PEERS", ROOT / "build" / "peers")) / "bin" / "python"
_FORK = multiprocessing.get_context("fork")


@dataclass
class Timed:
    value: Any
    seconds: float
    megabytes: float  # the peak of its own process


def _timed(work: Callable[..., Any], *arguments: Any) -> Timed:
    start = time.perf_counter()
    value = work(*arguments)
    return Timed(value, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def alone(work: Callable[..., Any], *arguments: Any) -> Timed:
    """In a process of its own, so that the peak memory is this work's."""
    with ProcessPoolExecutor(1, _FORK) as pool:
        return pool.submit(_timed, work, *arguments).result()


def side_by_side(work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> list[Any]:
    """For figures that do not depend on time."""
    with ProcessPoolExecutor(mp_context=_FORK) as pool:
        return list(pool.map(work, *zip(*jobs)))


def peer(name: str, **arguments: Any) -> Timed:
    """Run `peers/NAME.py` in the peers' environment. It times itself, so imports are not counted."""
    if not PEERS.exists():
        raise SystemExit(f"{PEERS} is missing; 'make bench' installs the peers")
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(arguments))
        done = subprocess.run([PEERS, ROOT / "benchmarks" / "peers" / "run.py", name, file.name], capture_output=True)
        if done.returncode:
            raise SystemExit(f"the peer {name} failed:\n{done.stderr.decode()[-3000:]}")
        return Timed(*pickle.loads(Path(file.name).read_bytes()))


def verdict(met: bool | np.bool_) -> str:
    return "met" if met else "MISSED"


def show(name: str, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a Markdown table, and keep it."""
    cells = [[f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    text = markdown_text([header, *cells])
    (OUTPUT / f"{name}.md").write_text(text, "utf-8")
    (OUTPUT / f"{name}.json").write_text(json.dumps([dict(zip(header, row)) for row in cells], indent=1))
    print(f"\n{name}\n{text}", flush=True)
