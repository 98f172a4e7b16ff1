"""The largest inputs that are accepted. Anything past these is refused before any oracle call."""

import os
import resource

CONFIG_BYTES = 2_000_000
CONFIG_DEPTH = 32
CONFIG_NODES = 200_000
CONFIG_CHARACTERS = 2_000_000  # with aliases expanded
EXPRESSION_CHARACTERS = 100_000
EXPRESSION_DEPTH = 64
TABLE_BYTES = 500_000_000  # for one that is read whole; points to query are streamed
TABLE_LINE_CHARACTERS = 1_000_000
STATES = 200
BACKWARD_DIMENSIONS = 32
STEPS = 1_000_000
OPTIMISER_STEPS = 2_000
OPTIMISER_SUBSTEPS = 20_000  # of its integrator, over the horizon
BACKWARD_BUDGET = 100_000
FORWARD_BUDGET = 10_000_000
POINTS = 10_000_000
RUN_BYTES = 8_000_000_000
WORKERS = 512
COMPARE_RUNS = 10_000


def run_bytes() -> float:
    """The most that a run may store here. Saving it takes a copy, so it has half of the memory that there is."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(RUN_BYTES, memory / 2, RUN_BYTES if cap == resource.RLIM_INFINITY else cap / 2)
