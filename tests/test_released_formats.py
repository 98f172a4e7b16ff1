"""Files that released versions wrote open with the same contents, and resume without repeating a call."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import ROOT, cli, cli_json

import reachlearn

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def copy_fixtures(*names):
    for name in names:
        shutil.copy(FIXTURES / name, name)


def test_fixtures_cover_all_15_set_kinds():
    kinds = set()
    for name in EXPECTED:
        with h5py.File(FIXTURES / name) as file:
            file["sets"].visititems(lambda path, item: kinds.add(item[()]) if path.endswith("/kind") else None)
    assert len(kinds) == 15


@pytest.mark.parametrize("name", EXPECTED)
def test_stored_sets_keep_their_scores(name):
    result, expected = reachlearn.load(FIXTURES / name), EXPECTED[name]
    assert result.sets.keys() == expected["scores"].keys()
    for key, scores in expected["scores"].items():
        np.testing.assert_allclose(result.sets[key].score(expected["points"]), scores, rtol=1e-5, atol=1e-5)
    assert result.summary["risk"] == expected["risk"]


@pytest.mark.parametrize("name", ["backward-1.h5", "forward-1.h5", "gp.h5"])
def test_finished_run_can_be_shown_and_extended(name):
    copy_fixtures(name)
    assert "with probability at most" in " ".join(cli("show", name).stdout.split())
    stored = reachlearn.load(FIXTURES / name)
    extended = reachlearn.resume(name, budget=stored.summary["calls"] + 60)
    for column in ("points", "labels", "margins", "trajectories"):
        if column in stored.samples:
            np.testing.assert_array_equal(extended.samples[column][:-60], stored.samples[column])


def test_comparison_keeps_its_table_and_can_be_plotted():
    copy_fixtures("comparison.h5")
    assert cli_json("show", "comparison.h5") == json.loads((FIXTURES / "comparison.json").read_text())
    cli("plot", "comparison.h5", "-o", "curves.png")
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_waiting_manual_run_resumes_without_repeating_a_query():
    copy_fixtures("manual.h5")
    stored = reachlearn.load(FIXTURES / "manual.h5")
    assert (stored.summary["status"], stored.summary["calls"]) == ("waiting", 15)
    queried = []
    while pending := reachlearn.ask("manual.h5"):
        queried += pending
        result = reachlearn.tell("manual.h5", {index: point @ point <= 1 for index, point in pending.items()})
    assert queried == list(range(15, 40))
    assert result.summary["status"] == "done"
    np.testing.assert_array_equal(result.samples["points"][:15], stored.samples["points"])


def test_killed_run_resumes_from_its_journal_without_repeating_a_call():
    copy_fixtures("killed.h5", "killed.h5.journal", "rig.py")
    stored = reachlearn.load("killed.h5")
    assert (stored.summary["status"], stored.summary["calls"]) == ("running", 33)
    result = reachlearn.resume("killed.h5")
    np.testing.assert_array_equal(result.samples["points"][:33], stored.samples["points"])
    np.testing.assert_array_equal(np.loadtxt("calls.log"), result.samples["points"][33:])
    assert (result.summary["status"], result.summary["calls"]) == ("done", 40)
