"""Nothing that is stored gets lost or silently changed."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from problems import drift
from support import cli, cli_json, write

import reachlearn
from reachlearn.errors import InputError, RunError

RIG = """
from pathlib import Path
import shutil

def holds(x):
    with open("calls", "a") as log:
        log.write(".")
    call_count = Path("calls").stat().st_size
    for trigger in Path().glob("*-from-*"):
        action, first_call = trigger.name.split("-from-")
        if call_count >= int(first_call):
            if action == "fail":
                raise OSError("no licence")
            Path("killed").mkdir()
            for name in ("rig.h5", "rig.h5.journal"):  # as a kill at this moment would leave them
                shutil.copy(name, "killed")
            raise KeyboardInterrupt
    return x @ x <= 1
"""
CONFIG = """
oracle: rig.py:holds
backward: {domain: {a: [-2, 2], b: [-2, 2]}}
selection: {initial: 30, batch: 20}
estimator: gp
budget: 100
workers: 0
"""
PROBES = np.random.default_rng(0).uniform(-2, 2, (50, 2))


@pytest.fixture(autouse=True)
def write_rig(in_own_folder):
    write("rig.py", RIG)
    write("rig.yaml", CONFIG)


def count_calls():
    return Path("calls").stat().st_size


def assert_same_sets(result, expected):
    for name in ("estimate", "inner"):
        np.testing.assert_array_equal(result.sets[name].score(PROBES), expected.sets[name].score(PROBES))
    for key in ("risk", "confidence", "check_samples", "inner_volume"):
        assert result.summary[key] == expected.summary[key]


def run_until_killed(first_call, action=lambda: reachlearn.run("rig.yaml")):
    trigger = write(f"stop-from-{first_call}", "")
    with pytest.raises(KeyboardInterrupt):
        action()
    trigger.unlink()
    shutil.copytree("killed", ".", dirs_exist_ok=True)


def test_extension_with_a_broken_oracle_keeps_the_sets_and_resumes():
    finished = reachlearn.run("rig.yaml")
    trigger = write("fail-from-0", "")
    assert "no licence" in cli("resume", "rig.h5", "--budget", 200, status=3).stderr
    assert count_calls() == 110
    assert_same_sets(reachlearn.load("rig.h5"), finished)
    trigger.unlink()
    summary = reachlearn.resume("rig.h5").summary
    assert (summary["status"], summary["calls"], summary["unknown"]) == ("done", 200, 0)
    assert summary["risk"] < finished.summary["risk"]


@pytest.mark.parametrize("first_failure", [45, 80])
def test_outage_during_a_run_stops_it_and_stores_no_unknown_label(first_failure):
    trigger = write(f"fail-from-{first_failure}", "")
    with pytest.raises(RunError, match="stopped working: 10 calls in a row"):
        reachlearn.run("rig.yaml")
    trigger.unlink()
    summary = reachlearn.resume("rig.h5").summary
    assert (summary["status"], summary["unknown"], summary["check_failures"], count_calls()) == ("done", 0, 0, 110)


def test_region_of_failures_is_not_taken_for_an_outage():
    config = {"oracle": lambda x: x[0] < 0.5 if x[0] > 0.04 else 1 / 0, "backward": {"domain": {"x": [0, 1]}}}
    result = reachlearn.run({**config, "budget": 30, "workers": 0, "evaluation": {"grid": 1000}}, False)
    assert result.summary["status"] == "done"
    assert (result.read_table("reference", 0)["labels"] == 0).sum() == 40


@pytest.mark.parametrize("first_call", [105, 190])
def test_interrupted_or_killed_extension_keeps_the_last_sets(first_call):
    finished = reachlearn.run("rig.yaml")
    write(f"stop-from-{first_call}", "")
    with pytest.raises(KeyboardInterrupt):
        reachlearn.resume("rig.h5", budget=200)
    for path, status in (("rig.h5", "interrupted"), ("killed/rig.h5", "running")):
        result = reachlearn.load(path)
        assert (result.summary["status"], result.summary["calls"]) == (status, first_call - 1)
        assert_same_sets(result, finished)
    assert cli_json("query", "rig.h5", "--point", "0,0")["points"][0]["in_inner"]
    assert "from before the run was resumed" in " ".join(cli("show", "rig.h5").stdout.split())


def test_bit_flip_in_a_journal_loses_at_most_one_result_and_is_reported():
    run_until_killed(70)
    journal, rng = Path("rig.h5.journal").read_bytes(), np.random.default_rng(0)
    for offset in [0, 20, *rng.integers(len(journal), size=150), len(journal) // 2]:
        damaged = bytearray(journal)
        damaged[offset] ^= 1 << rng.integers(8)
        Path("rig.h5.journal").write_bytes(damaged)
        summary = reachlearn.load("rig.h5").summary
        assert summary["calls"] in (68, 69)
        assert "1 damaged record" in " ".join(summary["notes"])
    resumed = reachlearn.resume("rig.h5")
    assert count_calls() <= 102
    assert "1 damaged record" in " ".join(resumed.summary["notes"])
    assert_same_sets(resumed, reachlearn.run("rig.yaml", False))


def test_every_bit_flip_in_a_result_is_refused():
    reachlearn.run("rig.yaml")
    content, rng = Path("rig.h5").read_bytes(), np.random.default_rng(0)
    for offset in [
        *rng.integers(len(content), size=300),
        *range(content.index(b"reachlearn crc32"), content.index(b"reachlearn crc32") + 20),
    ]:
        damaged = bytearray(content)
        damaged[offset] ^= 1 << rng.integers(8)
        Path("rig.h5").write_bytes(damaged)
        with pytest.raises(InputError, match=r"damaged|newer"):
            reachlearn.load("rig.h5")


def test_edited_result_is_refused():
    summary = reachlearn.run("rig.yaml").summary
    h5py.File("rig.h5", "a").close()
    assert reachlearn.load("rig.h5").summary == summary
    with h5py.File("rig.h5", "a") as file:
        file["sets/inner/threshold"][()] = -1
    with pytest.raises(InputError, match="checksum"):
        reachlearn.load("rig.h5")


@pytest.mark.parametrize("length", [0, 3000])
def test_truncated_result_resumes_from_a_whole_journal(length):
    run_until_killed(70)
    Path("rig.h5").write_bytes(Path("rig.h5").read_bytes()[:length])
    assert (reachlearn.resume("rig.h5").summary["status"], count_calls()) == ("done", 101)


def test_truncated_result_is_not_replaced_from_the_journal_of_an_extension():
    reachlearn.run("rig.yaml")
    run_until_killed(101, lambda: reachlearn.resume("rig.h5", budget=200))
    Path("rig.h5").write_bytes(content := Path("rig.h5").read_bytes()[:-3000])
    with pytest.raises(InputError, match="truncated or damaged"):
        reachlearn.resume("rig.h5")
    assert Path("rig.h5").read_bytes() == content


def move_files(directory, *paths):
    Path(directory).mkdir()
    for path in paths:
        shutil.move(path, directory)


def test_result_resumes_after_moving_with_its_config():
    move_files("project", "rig.py", "rig.yaml")
    reachlearn.run("project/rig.yaml", "rig.h5")
    move_files("archive", "project/rig.py", "project/rig.yaml", "rig.h5")
    assert reachlearn.resume("archive/rig.h5", budget=150).summary["calls"] == 150
    move_files("elsewhere", "archive/rig.py", "archive/rig.yaml")
    assert "--config" in cli("resume", "archive/rig.h5", "--budget", 220, status=2).stderr
    assert cli_json("resume", "archive/rig.h5", "--budget", 220, "--config", "elsewhere/rig.yaml")["calls"] == 220


def test_samples_are_not_read_from_a_replaced_file():
    reachlearn.run(drift(), "tube.h5")
    result = reachlearn.load("tube.h5")
    reachlearn.run(drift(seed=1), "tube.h5", force=True)
    with pytest.raises(InputError, match="was replaced after this result was loaded"):
        _ = result.samples


def test_unbounded_input_is_stored_as_valid_json_and_resumes():
    system = {"next": {"x": "x + u + v"}, "inputs": {"u": None, "v": [0, None]}, "controller": {"u": "-x/2", "v": "-1"}}
    config = {"system": system, "forward": {"initial": {"x": [0, 1]}, "steps": 1}, "budget": 20}
    reachlearn.run(config, "a.h5")
    with h5py.File("a.h5") as file:
        stored = {
            name: json.loads(file[name][()], parse_constant=pytest.fail) for name in ("config", "summary", "about")
        }
    assert stored["config"]["system"]["inputs"] == {"u": [None, None], "v": [0, None]}
    reachlearn.resume("a.h5", budget=40, config=config)
    trajectories = reachlearn.resume("a.h5", budget=80).samples["trajectories"]
    np.testing.assert_allclose(trajectories[:, 1], trajectories[:, 0] / 2)
