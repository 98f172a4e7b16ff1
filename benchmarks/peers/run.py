"""Runs one peer in the peers' own environment: run.py NAME FILE. The file brings its arguments and takes its result."""

import importlib
import pickle
import re
import sys
from pathlib import Path

if __name__ == "__main__":
    file = Path(sys.argv[2])
    value, seconds = importlib.import_module(sys.argv[1]).run(**pickle.loads(file.read_bytes()))
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]  # ru_maxrss counts the parent too
    file.write_bytes(pickle.dumps((value, seconds, int(peak) / 1024)))
