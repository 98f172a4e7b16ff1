"""Whatever the user's code does at one point costs that one sample, and leaves no process behind."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import cli, gone, wait_until, write

import reachlearn
from reachlearn.errors import RunError

LINE = {"domain": {"x": [0, 1]}}
POINTS = [[0.1], [0.5], [0.9], [0.2]]  # the second is the one at fault


class UnpicklableError(Exception):
    def __init__(self, what, where):
        super().__init__(f"{what} in {where}")


def throw(error):
    raise error


def kill_self(number):
    os.kill(os.getpid(), number)


def segfault():
    signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # pytest's handler would print every thread
    ctypes.string_at(0)


def hang_in_c():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ctypes.PyDLL(None).sleep(600)


FAULTS = {
    "exception": (lambda: 1 / 0, "ZeroDivisionError"),
    "unpicklable exception": (lambda: throw(UnpicklableError("leak", "pump")), "leak in pump"),
    "odd message": (lambda: throw(ValueError("a\0b\udcff")), "ValueError: a"),
    "sys.exit": (lambda: sys.exit(4), "SystemExit: 4"),
    "NaN": (lambda: np.nan, "NaN"),
    "None": (lambda: None, "returned None"),
    "wrong shape": (lambda: np.ones(7), "shape (7,)"),
    "segfault": (segfault, "crashed (Segmentation fault"),
    "killed": (lambda: kill_self(signal.SIGKILL), "crashed (Killed"),
    "exit with status 0": (lambda: os._exit(0), "crashed (exit status 0)"),
    "hang": (hang_in_c, "timed out after 1 s"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_an_oracle_costs_one_sample(name):
    fault, message = FAULTS[name]
    oracle = {"python": lambda x: fault() if x[0] == 0.5 else x[0] < 0.7, "timeout": 1 if name == "hang" else None}
    answers = reachlearn.simulate({"oracle": oracle, "backward": LINE, "workers": 2}, POINTS)
    assert answers.labels.tolist() == [1, 0, -1, 1]
    assert message in answers.reasons[1]


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("name", ["exception", "NaN", "wrong shape", "segfault"])
@pytest.mark.parametrize("place", ["next", "derivative", "trajectory", "controller"])
def test_a_fault_in_a_system_costs_one_run(place, name, batch):
    fault, message = FAULTS[name]

    def function(x):
        value = {"next": x, "trajectory": np.stack([x, x], -2)}.get(place, 0 * x)
        if name == "NaN":
            return np.where(x[..., None] == 0.5 if place == "trajectory" else x == 0.5, np.nan, value)
        return fault() if (x == 0.5).any() else value

    system = {"states": ["x"], "period": 1, "batch": batch, place: function}
    if place == "controller":
        system |= {"inputs": {"u": None}, "next": {"x": "x + u"}}
    config = {"system": system, "backward": {**LINE, "steps": 1, "target": "x <= 0.7"}}
    answers = reachlearn.simulate({**config, "workers": int(name == "segfault")}, POINTS)
    assert answers.labels.tolist() == [1, 0, -1, 1]
    assert message in answers.reasons[1]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no licence >&2; exit 3", "exit status 3): no licence"),
        ("kill -9 $$", "Killed"),
        ("echo maybe", "last line is 'maybe'"),
        ("echo nan", "NaN"),
        ("true", "last line is ''"),
    ],
)
def test_a_fault_in_a_command_costs_one_sample(script, message):
    command = ["sh", "-c", f"if [ {{x}} = 0.5 ]; then {script}; else echo inside; fi"]
    answers = reachlearn.simulate({"oracle": {"command": command}, "backward": LINE}, POINTS)
    assert answers.labels.tolist() == [1, 0, 1, 1]
    assert message in answers.reasons[1]


@pytest.mark.parametrize("table", ["x\\n0.5\\n", "x\\n0.5\\noops\\n", "y\\n1\\n1\\n", "0.5\\nnan\\n", ""])
def test_a_bad_table_from_a_command_costs_one_run(table):
    command = ["sh", "-c", f"if [ {{x}} = 0.5 ]; then printf '{table}'; else printf 't,x\\n0,{{x}}\\n1,{{x}}\\n'; fi"]
    config = {"system": {"states": ["x"], "command": command}, "backward": {**LINE, "steps": 1, "target": "x <= 0.7"}}
    assert reachlearn.simulate(config, POINTS).labels.tolist() == [1, 0, -1, 1]


@pytest.mark.parametrize("ending", ["wait", "kill -9 $PPID", "echo inside"])
def test_no_child_and_no_scratch_file_outlives_a_run(ending, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    command = ["sh", "-c", f"trap '' TERM; sleep 600 & echo $PPID $$ $! > {tmp_path}/pids; touch junk; {ending}"]
    answers = reachlearn.simulate({"oracle": {"command": command, "timeout": 1}, "backward": LINE}, [[0.5]])
    assert answers.labels[0] == (ending == "echo inside")
    wait_until(lambda: all(gone(int(pid)) for pid in Path("pids").read_text().split()))
    assert not list(scratch.iterdir())


def test_unknowns_are_stored_with_their_message_and_kept_out_of_the_inner_set():
    def oracle(x):
        if 0.3 < x[0] < 0.4:
            raise ArithmeticError("the mesh\0 folds \udcff")
        return x[0] < 0.7

    reachlearn.run({"oracle": oracle, "backward": LINE, "budget": 40, "estimator": "gp", "guarantee": "none"}, "a.h5")
    result = reachlearn.load("a.h5")
    x = result.samples["points"]
    broken = (x[:, 0] > 0.3) & (x[:, 0] < 0.4)
    np.testing.assert_array_equal(result.samples["labels"] == 0, broken)
    assert result.summary["unknown"] == broken.sum() > 0
    assert all(reason.startswith("ArithmeticError: the mesh") for reason in result.samples["reasons"][broken])
    assert not result.inner.contains(x[broken]).any()


def test_forward_runs_that_crash_count_against_the_guarantee():
    system = {"states": ["x"], "trajectory": lambda x: [x, x] if x[0] < 0.8 else 1 / 0}
    result = reachlearn.run({"system": system, "forward": {"initial": {"x": [0, 1]}, "steps": 1}, "budget": 100}, False)
    assert result.summary["unknown"] == (result.samples["points"] >= 0.8).sum()
    assert result.summary["risk"] > 0.2


def test_when_the_first_calls_all_fail_the_run_stops_with_the_users_traceback():
    write(
        "rig.py", "def solve():\n    return {}['mesh']\ndef holds(x):\n    open('calls', 'a').write('.')\n    solve()\n"
    )
    write("rig.yaml", "oracle: {python: rig.py:holds}\nbackward: {domain: {x: [0, 1]}}")
    said = cli("run", "rig.yaml", status=3).stderr
    assert 'rig.py", line 2, in solve' in said
    assert "KeyError: 'mesh'" in said
    assert said.count("File ") == 2
    assert len(Path("calls").read_text()) == 10
    assert not list(Path().glob("*.h5*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import no_such_solver", "No module named 'no_such_solver'"),
        ("def holds(x:", "SyntaxError"),
        ("import os; os._exit(0)", r"crashed \(exit status 0\)"),
    ],
)
def test_a_file_that_cannot_be_loaded_stops_the_run(text, message):
    write("rig.py", text)
    with pytest.raises(RunError, match=message):
        reachlearn.run({"oracle": "rig.py:holds", "backward": LINE})


def test_a_slow_import_does_not_count_against_the_timeout():
    write("rig.py", "import time\ntime.sleep(1.5)\ndef holds(x): return True")
    config = {"oracle": {"python": "rig.py:holds", "timeout": 1}, "backward": LINE}
    assert reachlearn.simulate(config, [[0.5]]).labels.tolist() == [1]


def test_a_killed_run_takes_its_workers_with_it_before_it_is_reaped(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = f"[sh, -c, 'sleep 600 & echo $PPID $$ $! > {tmp_path}/pids; wait']"
    write("rig.yaml", f"oracle: {{command: {command}}}\nbackward: {{domain: {{x: [0, 1]}}}}")
    arguments = [sys.executable, "-m", "reachlearn", "check", "rig.yaml"]
    with subprocess.Popen(arguments, env=os.environ | {"TMPDIR": str(scratch)}) as run:
        wait_until(lambda: Path("pids").exists() and Path("pids").read_text())
        run.kill()
        wait_until(lambda: all(gone(int(pid)) for pid in Path("pids").read_text().split()))
    assert not list(scratch.iterdir())
