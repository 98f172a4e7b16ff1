"""What the tests share."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs"
COMMAND = [sys.executable, "-m", "reachlearn"]
PUBLISHED = ROOT.parent / "shared" / "data"
needs_published_data = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published networks and logs are absent")


def cli(*arguments, status=0, **options):
    """Run the command, and insist on its exit status."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def write(name, text):
    Path(name).write_text(text, "utf-8")
    return Path(name)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
