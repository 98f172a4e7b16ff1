"""However a run is stopped, no stored answer is lost, and resuming ends as an unbroken run would have."""

import json
import os
import resource
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import COMMAND, CONFIGS, cli, write

import reachlearn
from reachlearn.errors import InputError, RunError

RIG = """
import os, time
from shape import RADIUS

def holds(x, rng):
    with open("calls", "a") as log:
        print(*x, file=log)
    while os.path.exists("pause") and len(open("calls").readlines()) > int(open("pause").read() or 0):
        time.sleep(0.01)
    if os.path.exists("broken") and x[0] > 0.3:
        raise OSError("no licence")
    time.sleep(0.01 * os.path.exists("slow"))
    return RADIUS - (x @ x) ** 0.5 + 1e-3 * rng.normal()
"""
CONFIG = """
oracle: {python: rig.py:holds, returns: margin}
backward: {domain: {a: [-1, 1], b: [-1, 1]}}
selection: {initial: 12, batch: 8}
estimator: gp
budget: 40
"""


def write_rig():
    for name, text in {"rig.py": RIG, "shape.py": "RADIUS = 0.7", "rig.yaml": CONFIG}.items():
        write(name, text)


@pytest.fixture(autouse=True)
def rig(in_own_folder):
    write_rig()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("unbroken"))
        write_rig()
        return reachlearn.run("rig.yaml", False)


def calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def assert_same(result, unbroken):
    for name in ("points", "labels", "margins", "role"):
        np.testing.assert_array_equal(result.samples[name], unbroken.samples[name])
    for name in ("status", "calls", "volume", "inner_volume", "risk"):
        assert result.summary[name] == unbroken.summary[name]


@contextmanager
def running(*arguments, until):
    """The command in a process group of its own, as in a terminal, once `until` holds."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *arguments], text=True, start_new_session=True, **pipes) as process:
        try:
            deadline = time.monotonic() + 120
            while not until():
                assert process.poll() is None, process.communicate()
                assert time.monotonic() < deadline
                time.sleep(0.002)
            yield process
        finally:
            process.kill()


@contextmanager
def paused_after(count, *arguments):
    """A run whose oracle has answered `count` calls, and hangs in the next."""
    write("pause", str(count))
    with running(*arguments, until=lambda: len(calls()) > count) as process:
        yield process
    Path("pause").unlink()


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGINT, 0)])
def test_a_signal_saves_every_answer(number, workers, unbroken):
    with paused_after(17, "run", "rig.yaml", "--json", "--set", f"workers={workers}") as process:
        os.killpg(process.pid, number)
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert [json.loads(output)[key] for key in ("status", "calls", "unknown")] == ["interrupted", 17, 0]
    assert not Path("rig.h5.journal").exists()
    assert_same(reachlearn.resume("rig.h5"), unbroken)
    assert len(calls()) == 41


def test_kills_at_random_moments_lose_only_the_call_in_flight(unbroken):
    write("slow", "")
    rng, arguments = np.random.default_rng(0), ("run", "rig.yaml")
    marks = [rng.integers(1, 12), 12, rng.integers(21, 28), rng.integers(30, 34)]  # at 12, the learner is at work
    for mark in marks:
        with running(*arguments, until=lambda mark=mark: len(calls()) >= mark):
            time.sleep(rng.uniform(0, 0.03))
        assert reachlearn.load("rig.h5").summary["calls"] >= len(set(calls())) - 1
        arguments = ("resume", "rig.h5")
    assert_same(reachlearn.resume("rig.h5"), unbroken)
    assert len(calls()) <= 40 + len(marks)


def test_a_journal_cut_at_any_byte_resumes_to_the_same_end(unbroken):
    with paused_after(38, "run", "rig.yaml"):
        pass
    result, journal = Path("rig.h5").read_bytes(), Path("rig.h5.journal").read_bytes()
    for length in (0, 7, *np.random.default_rng(0).integers(len(journal), size=3)):
        Path("rig.h5").write_bytes(result)
        Path("rig.h5.journal").write_bytes(journal[:length] + bytes(length % 2 * 50))
        assert_same(reachlearn.resume("rig.h5"), unbroken)
    Path("rig.h5").unlink()  # killed before the first save
    Path("rig.h5.journal").write_bytes(journal)
    assert_same(reachlearn.resume("rig.h5"), unbroken)


@pytest.mark.parametrize("workers", [1, 0])
def test_one_ctrl_c_inside_ipopt_ends_the_run_and_labels_nothing_wrongly(workers):
    overrides = ["evaluation=none", "require=[]", "selection.initial=1000", "budget=1000", "backward.steps=30"]
    arguments = [word for text in [*overrides, f"workers={workers}"] for word in ("--set", text)]

    def has_answers():
        return Path("pin.h5").exists() and reachlearn.load("pin.h5").summary["calls"] > 0

    with running("run", CONFIGS / "pin.yaml", *arguments, until=has_answers) as process:
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    samples = reachlearn.load("pin.h5").samples
    assert 0 < len(samples["labels"]) < 1000
    again = reachlearn.simulate(CONFIGS / "pin.yaml", samples["points"], overrides=overrides)
    np.testing.assert_array_equal(samples["labels"], again.labels)


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_disk_too_full_for_the_result_loses_nothing(unbroken):
    with files_limited_to(30_000), pytest.raises(RunError, match=r"reachlearn resume rig\.h5"):
        reachlearn.run("rig.yaml")
    assert_same(reachlearn.resume("rig.h5"), unbroken)
    assert len(calls()) == 40
    assert [path.name for path in Path().glob("*.h5*")] == ["rig.h5"]


def test_a_disk_that_fills_within_a_record_loses_that_one():
    def run(x, t, rng):
        with open("calls", "a") as log:
            print(*x, file=log)
        return x + rng.normal(size=len(t)).cumsum()

    forward = {"initial": {"x": [0, 1]}, "steps": 300, "at": "last"}
    config = {"system": {"states": ["x"], "trajectory": run}, "forward": forward, "budget": 40, "estimator": "hull"}
    with files_limited_to(50_000), pytest.raises(RunError, match="File too large"):
        reachlearn.run(config, "walk.h5")
    assert 0 < reachlearn.load("walk.h5").summary["calls"] == len(calls()) - 1 < 39
    resumed = reachlearn.resume("walk.h5", config=config)
    assert len(calls()) == 41
    np.testing.assert_array_equal(
        resumed.samples["trajectories"], reachlearn.run(config, False).samples["trajectories"]
    )


def test_a_disk_that_is_full_from_the_start_costs_no_call_and_leaves_no_file():
    with files_limited_to(100), pytest.raises(RunError, match="File too large"):
        reachlearn.run("rig.yaml")
    assert not calls()
    assert not list(Path().glob("*.h5*"))


def test_a_second_run_and_a_reader_do_no_harm_to_the_first(unbroken):
    with paused_after(17, "run", "rig.yaml") as process:
        with pytest.raises(InputError, match="another run is writing"):
            reachlearn.run("rig.yaml", "rig.h5", force=True)
        with pytest.raises(InputError, match="another run is writing"):
            reachlearn.resume("rig.h5")
        assert [reachlearn.load("rig.h5").summary[key] for key in ("status", "calls")] == ["running", 17]
        with h5py.File("rig.h5") as reader:
            write("pause", "1000")
            assert process.wait(60) == 0
            assert json.loads(reader["summary"][()])["status"] == "running"
    assert_same(reachlearn.load("rig.h5"), unbroken)


def test_nothing_is_overwritten_unless_forced():
    write("rig.h5", "precious")
    assert reachlearn.run("rig.yaml").summary["output"] == "rig-2.h5"
    with pytest.raises(InputError, match="--force"):
        reachlearn.run("rig.yaml", "rig.h5")
    with pytest.raises(InputError, match="not an HDF5 file"):
        reachlearn.resume("rig.h5")
    with pytest.raises(InputError, match="is an input of this run"):
        reachlearn.run("rig.yaml", "shape.py", force=True)
    with pytest.raises(RunError, match="all failed"):
        reachlearn.run("rig.yaml", "rig.h5", force=True, overrides={"oracle.python": lambda x: 1 / 0})
    assert Path("rig.h5").read_text() == "precious"
    reachlearn.run("rig.yaml", "rig.h5", force=True)
    assert reachlearn.load("rig.h5").summary["calls"] == 40


def test_the_empty_journal_of_a_run_killed_as_it_started_holds_no_name():
    write("rig.h5.journal", "")
    assert reachlearn.run("rig.yaml", "rig.h5").summary["status"] == "done"


def test_a_larger_budget_repeats_no_call_and_draws_a_new_check(unbroken):
    reachlearn.run("rig.yaml")
    assert_same(reachlearn.resume("rig.h5"), unbroken)
    with pytest.raises(InputError, match="can only grow"):
        reachlearn.resume("rig.h5", budget=30)
    summary = json.loads(cli("resume", "rig.h5", "--budget", 70, "--workers", 2, "--json").stdout)
    assert (summary["calls"], summary["checks"], len(calls()), len(set(calls()))) == (70, 2, 70, 70)
    np.testing.assert_array_equal(reachlearn.load("rig.h5").samples["points"][:40], unbroken.samples["points"])


def test_a_retry_asks_only_the_unknowns_and_remembers_them_through_a_kill():
    write("broken", "")
    before = reachlearn.run("rig.yaml").samples
    unknown = before["labels"] == 0
    assert unknown.sum() > 2
    Path("broken").unlink()
    with paused_after(41, "resume", "rig.h5", "--retry"):
        pass
    after = reachlearn.resume("rig.h5").samples
    assert (after["labels"] != 0).all()
    assert [count > 1 for count in Counter(calls()).values()] == unknown.tolist()
    np.testing.assert_array_equal(after["retried"], unknown)  # a guarantee still counts these as failures


@pytest.mark.parametrize("file", ["rig.py", "shape.py"])
def test_a_changed_or_missing_file_is_refused(file):
    reachlearn.run("rig.yaml")
    text, saved = Path(file).read_text(), Path("rig.h5").read_bytes()
    write(file, text + "\nRADIUS = 0.2")
    with pytest.raises(InputError, match=f"{file} has changed"):
        reachlearn.resume("rig.h5", budget=60)
    Path(file).unlink()
    with pytest.raises(InputError, match=f"{file} is missing"):
        reachlearn.resume("rig.h5", budget=60)
    assert (Path("rig.h5").read_bytes(), len(calls())) == (saved, 40)


def test_a_run_can_be_resumed_after_its_folder_has_moved():
    reachlearn.run("rig.yaml")
    Path("moved").mkdir()
    for name in ("rig.h5", "rig.py", "shape.py"):
        Path(name).rename(Path("moved", name))
    assert reachlearn.resume("moved/rig.h5", budget=60).summary["calls"] == 60


def test_a_run_with_callables_needs_the_same_config_again():
    config = {"oracle": lambda x: x[0] < 0.4, "backward": {"domain": {"x": [0, 1]}}, "budget": 30, "estimator": "gp"}
    reachlearn.run(config, "a.h5")
    with pytest.raises(InputError, match="pass its config"):
        reachlearn.resume("a.h5", budget=40)
    with pytest.raises(InputError, match="'seed' differs"):
        reachlearn.resume("a.h5", budget=40, config={**config, "seed": 1})
    assert reachlearn.resume("a.h5", budget=40, config=config).summary["volume"] == pytest.approx(0.4, abs=0.02)
