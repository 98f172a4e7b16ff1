"""The main script of the process that cleans up after a pool, even one whose owner was killed.

Usage: `python reaper.py SCRATCH_DIRECTORY`. Each line of standard input is the id of a process group that has started
or ended. At the end of the input, the groups that remain are killed and the directory is removed.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    group_ids: set[int] = set()
    for line in sys.stdin:
        group_ids ^= {int(line)}
    for group_id in group_ids:
        with suppress(OSError):
            os.killpg(group_id, signal.SIGKILL)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
