"""Local workers and a Dask cluster on loopback give the samples of a run in one process."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import COMMAND, ROOT, gone, wait_until, write

import reachlearn
from reachlearn import examples
from reachlearn.errors import RunError

SQUARE = {"domain": {"a": [-1, 1], "b": [-1, 1]}}
DISC = {"backward": SQUARE, "budget": 30, "estimator": "gp", "selection": {"initial": 11, "batch": 10}}
WALK = {
    "system": {"next": {"x": "0.9 * x"}, "noise": {"normal": {"mean": 0, "std": 0.1}}},
    "forward": {"initial": {"x": [0, 1]}, "steps": 3},
    "budget": 40,
    "estimator": "hull",
}
NOISY = """
import numpy as np

def holds(x, rng):
    return 0.5 - x @ x + 1e-3 * (rng.normal() + np.random.normal())

def run(x, t, rng):
    return x + rng.normal(size=len(t))
"""
CASES = {
    "oracle": {**DISC, "oracle": {"python": "noisy.py:holds", "returns": "margin"}},
    "command": {**DISC, "oracle": {"command": ["awk", "BEGIN { print 0.5 - ({a})^2 - ({b})^2 + {seed} / 1e12 }"]}},
    "equations": WALK,
    "trajectories": {**WALK, "system": {"states": ["x"], "trajectory": "noisy.py:run"}},
    "distributed greedy": {
        **DISC,
        "oracle": {"python": "noisy.py:holds", "returns": "margin"},
        "selection": {"name": "submodular", "optimizer": "distributed", "nodes": 4, "pool": 400, "initial": 12},
    },
}


@contextmanager
def dask_cluster(folder, *worker_options):
    """A scheduler and a worker for each list of options, started as a user would. Yields its address and processes."""
    from distributed import Client

    file, processes = folder / "scheduler.json", []

    def start(program, *options):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        arguments = [sys.executable, "-m", f"distributed.cli.dask_{program}", *local, *options]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(folder)}
        with open(folder / "log", "a") as log:
            processes.append(subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", file)
        for options in worker_options:
            start("worker", "--scheduler-file", file, *options)
        wait_until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(len(worker_options), timeout=90)
        yield address, processes
    finally:
        for process in processes:
            for member in [*psutil.Process(process.pid).children(), process]:
                member.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), ["--nthreads", "2"], ["--nthreads", "1"]) as (address, _):
        yield address


def assert_same(result, alone):
    assert result.summary["unknown"] == 0, result.summary["notes"]
    for name, column in alone.samples.items():
        np.testing.assert_array_equal(result.samples[name], column)
    assert result.summary["volume"] == alone.summary["volume"]


@pytest.mark.parametrize("case", CASES)
def test_the_samples_do_not_depend_on_the_workers(case, cluster):
    write("noisy.py", NOISY)
    alone = reachlearn.run({**CASES[case], "workers": 0}, False)
    for workers in (3, cluster):
        assert_same(reachlearn.run({**CASES[case], "workers": workers}, False), alone)


def test_two_workers_work_at_once():
    def meet():
        write(f"here-{os.getpid()}", "")
        wait_until(lambda: len(list(Path().glob("here-*"))) == 2)
        return True

    config = {"oracle": meet, "backward": SQUARE, "workers": 2}
    assert reachlearn.simulate(config, np.zeros((4, 2))).labels.tolist() == [1] * 4


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
def test_global_generators_draw_afresh_for_each_sample_and_the_callers_is_untouched(draw):
    config = {"oracle": {"python": lambda: draw(), "returns": "margin"}, "backward": SQUARE}
    before = random.getstate(), np.random.get_state()[1].tolist()
    alone, shared = (reachlearn.simulate({**config, "workers": n}, np.zeros((20, 2))).margins for n in (0, 2))
    assert len(set(shared)) == 20
    np.testing.assert_array_equal(shared, alone)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_a_comparison_does_not_depend_on_the_workers(cluster):
    write("noisy.py", NOISY)
    config, scores = {**CASES["oracle"], "budget": 21, "guarantee": "none", "evaluation": {"grid": 6}}, []
    for workers in (1, 2, cluster):
        table = reachlearn.compare({**config, "workers": workers}, vary={"selection": ["boundary", "random"]}, seeds=1)
        scores.append([(run["auc"], run["volume"]) for row in table["variants"] for run in row["runs"]])
    assert scores[0] == scores[1] == scores[2]
    assert [volume for _, volume in scores[0]] == pytest.approx([np.pi / 2] * 2, rel=0.4)


MODEL = """
import sys
from pathlib import Path
from parts import shape

def holds(x):
    assert not any(file.startswith({home!r}) for file in (__file__, shape.__file__)), "this disk is not shared"
    return float(Path(__file__).with_name("radius.txt").read_text()) - shape.size(x)

if __name__ == "__main__":
    import numpy  # which a copy of the interpreter would not find
    print(holds([float(sys.argv[1])]))
"""


@pytest.mark.parametrize(
    "oracle",
    [{"python": "my model/rig.py:holds", "returns": "margin"}, {"command": [sys.executable, "my model/rig.py", "{a}"]}],
    ids=["function", "command"],
)
def test_the_users_files_travel_to_the_workers(oracle, cluster, tmp_path):
    Path("my model/parts").mkdir(parents=True)
    write("my model/rig.py", MODEL.format(home=str(tmp_path)))
    write("my model/parts/shape.py", "def size(x): return abs(x[0])")
    write("my model/radius.txt", "0.75")
    config = {"oracle": oracle, "backward": SQUARE, "files": ["my model/radius.txt"], "workers": cluster}
    answers = reachlearn.simulate(config, [[0.5, 0], [-1, 0]])
    assert answers.margins.tolist() == [0.25, -0.25], answers.reasons


@pytest.mark.parametrize(("name", "point"), [("fmu", [15, 2]), ("gymnasium", [0.1, 1]), ("mpc-in-loop", [0.1, 0])])
def test_the_shipped_systems_run_on_a_cluster(name, point, cluster):
    config = examples.write(name, Path(), force=False)[0]
    if name == "fmu":
        subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "room.py"], check=True)
    here, there = (reachlearn.simulate(config, [point], overrides={"workers": workers}) for workers in (1, cluster))
    assert there.labels.tolist() == [1], there.reasons
    np.testing.assert_array_equal(there.trajectories, here.trajectories)


def test_an_interrupted_comparison_goes_on_from_its_answers():
    def holds(x):
        with open("calls", "a") as log:
            print(os.getpid(), file=log)
        if len(Path("calls").read_text().split()) >= 50 and not Path("stopped").exists():
            Path("stopped").mkdir()
            os.kill(owner, signal.SIGINT)
        return x @ x <= 0.5

    owner = os.getpid()
    config = {**DISC, "oracle": holds, "guarantee": "none", "evaluation": {"grid": 6}, "workers": 2}
    with pytest.raises(KeyboardInterrupt, match="the same command goes on"):
        reachlearn.compare(config, seeds=2)
    wait_until(lambda: all(map(gone, Path("calls").read_text().split())))
    assert [run["calls"] for run in reachlearn.compare(config, seeds=2)["variants"][0]["runs"]] == [30, 30]
    assert len(Path("calls").read_text().split()) <= 36 + 60 + 2


def test_a_callable_travels_with_the_modules_beside_it(cluster, monkeypatch, tmp_path):
    write("only_here.py", "import beside_it\ndef holds(x): return beside_it.size(x) < 0.7")
    write("beside_it.py", "import numpy\ndef size(x): return numpy.linalg.norm(x)")
    monkeypatch.syspath_prepend(tmp_path)
    config = {"oracle": __import__("only_here").holds, "backward": SQUARE, "workers": cluster}
    assert reachlearn.simulate(config, [[0.5, 0], [0.5, 0.5]]).labels.tolist() == [1, -1]


def test_a_crash_or_a_hang_on_a_cluster_costs_one_sample(cluster):
    write("rig.py", "import os, time\ndef holds(x): return [bool, os._exit, time.sleep][int(x[0])](99)")
    config = {"oracle": {"python": "rig.py:holds", "timeout": 1}, "backward": SQUARE, "workers": cluster}
    answers = reachlearn.simulate(config, [[0, 0], [1, 0], [2, 0], [0, 0]])
    assert answers.labels.tolist() == [1, 0, 0, 1]
    assert answers.reasons[1:3].tolist() == ["the process crashed (exit status 99)", "timed out after 1 s"]


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_stopped_run_leaves_no_process_on_the_cluster(stop, cluster, tmp_path):
    """Some workers are idle by then, and one hangs."""
    script = f"echo $PPID $$ >> {tmp_path}/pids; mkdir {tmp_path}/first 2> /dev/null && exec sleep 600; echo inside"
    write("rig.yaml", json.dumps({**DISC, "oracle": {"command": ["sh", "-c", script]}, "workers": cluster}))
    with subprocess.Popen([*COMMAND, "run", "rig.yaml"], stdout=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: Path("pids").exists() and len(Path("pids").read_text().split()) >= 8)
        finally:
            getattr(run, stop)()
    assert run.returncode == (130 if stop == "terminate" else -9)
    wait_until(lambda: all(map(gone, Path("pids").read_text().split())))


def test_a_run_survives_a_killed_worker_and_can_be_resumed_after_a_killed_scheduler(tmp_path):
    write(
        "rig.py",
        f"""
import os, pathlib, time

def holds(x):
    folder = pathlib.Path({str(tmp_path)!r})
    with open(folder / "calls", "a") as log:
        print(os.getpid(), file=log)
        count = len((folder / "calls").read_text().split()) + 1
    for order in folder.glob("kill-*"):
        _, after, victim = order.name.split("-")
        if count >= int(after):
            order.unlink()
            os.kill(int(victim) or os.getppid(), 9)
            time.sleep(600)
    return x @ x <= 0.5
""",
    )
    config, options = {**DISC, "oracle": "rig.py:holds"}, ["--nthreads", "1", "--no-nanny"]
    alone = reachlearn.run(config, False)
    Path("calls").unlink()
    with dask_cluster(tmp_path, options, options) as (address, (scheduler, *workers)):
        write("kill-14-0", "")
        assert_same(reachlearn.run({**config, "workers": address}, False), alone)
        assert sum(gone(worker.pid) for worker in workers) == 1
        wait_until(lambda: all(map(gone, Path("calls").read_text().split())))

        Path("calls").unlink()
        write(f"kill-14-{scheduler.pid}", "")
        with pytest.raises(RunError, match="the Dask cluster at"):
            reachlearn.run({**config, "workers": address}, "a.h5")
    assert reachlearn.load("a.h5").summary["calls"] >= 11
    assert_same(reachlearn.resume("a.h5", workers=1), alone)


def test_an_address_without_a_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr("reachlearn.executor.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf, pytest.raises(RunError, match="cannot reach a Dask scheduler"):
        deaf.bind(("127.0.0.1", 0))
        reachlearn.run({**WALK, "workers": f"tcp://127.0.0.1:{deaf.getsockname()[1]}"})
    assert not list(Path().glob("*.h5*"))
