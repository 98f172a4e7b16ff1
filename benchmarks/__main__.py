"""python -m benchmarks [--quick] [SUITE | SUITE.PART]..."""

import argparse
import importlib
import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # ours and the peers' alike

SUITES = ["calls", "tightness", "speed", "scaling"]

if __name__ == "__main__":
    from benchmarks.harness import FIGURES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"{', '.join(SUITES)} or papers")
    parser.add_argument("--quick", action="store_true", help="one seed, and the small sizes")
    options = parser.parse_args()
    FIGURES.mkdir(parents=True, exist_ok=True)
    for suite in options.suites:
        module, _, only = suite.partition(".")
        for part in importlib.import_module(f"benchmarks.{module}").PARTS:
            if only in ("", part.__name__):
                part(options.quick)
