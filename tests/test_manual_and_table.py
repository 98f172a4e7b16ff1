"""Oracles that compute nothing: a table, a person, and the answers of an earlier run."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import cli, cli_json, write

import reachlearn
from reachlearn import examples
from reachlearn.errors import InputError

SQUARE = {"domain": {"a": [-1, 1], "b": [-1, 1]}}
DISC = {"backward": SQUARE, "budget": 30, "estimator": "gp", "selection": {"initial": 11, "batch": 5}}
ROWS = np.random.default_rng(0).uniform(-1, 1, (200, 2)).round(4)


def in_disc(x):
    return bool(x @ x <= 0.5)


def write_rows(name, rows):
    return write(name, "B,note,a,answer\n" + "".join(f"{x[1]},-,{x[0]},{in_disc(x)}\n" for x in rows))


def answer_all(file):
    while waiting := reachlearn.ask(file):
        result = reachlearn.tell(file, {number: in_disc(point) for number, point in waiting.items()})
    return result


def test_a_table_is_asked_only_for_its_rows_in_csv_and_in_sqlite():
    write_rows("past.csv", ROWS)
    with closing(sqlite3.connect("past.db")) as database, database:
        database.execute("CREATE TABLE notes (text)")
        database.execute("CREATE TABLE trials (a, b, inside)")
        database.executemany("INSERT INTO trials VALUES (?, ?, ?)", [(*x.tolist(), in_disc(x)) for x in ROWS])
    text, stored = (
        reachlearn.run({**DISC, "budget": 60, "oracle": oracle}, False)
        for oracle in ({"table": "past.csv"}, {"table": "past.db", "from": "trials"})
    )
    points = text.samples["points"]
    assert len(set(map(tuple, points)) & set(map(tuple, ROWS))) == len(points) <= 60
    assert (text.samples["labels"] == 1).tolist() == list(map(in_disc, points))
    assert text.summary["volume"] == pytest.approx(np.pi / 2, rel=0.15)
    np.testing.assert_array_equal(stored.samples["points"], points)
    with pytest.raises(InputError, match="notes, trials; choose one with 'from:'"):
        reachlearn.check({**DISC, "oracle": {"table": "past.db"}})


def test_a_table_smaller_than_the_budget_is_used_up():
    write_rows("past.csv", ROWS[:25])
    result = reachlearn.run({**DISC, "budget": 500, "guarantee": "none", "oracle": {"table": "past.csv"}}, False)
    assert sorted(result.samples["points"].tolist()) == sorted(ROWS[:25].tolist())


def test_a_repeated_row_counts_as_its_worst_outcome_and_another_point_is_unknown():
    write("past.csv", "a,b,answer\n0,0,inside\n0,0,outside\n0,0,inside\n0.5,0,inside\n")
    config = {"backward": SQUARE, "oracle": {"table": "past.csv"}}
    assert reachlearn.simulate(config, [[0, 0], [0.5, 0], [0.1, 0]]).labels.tolist() == [-1, 1, 0]


def test_the_shipped_table_gives_the_stopping_distance():
    result = reachlearn.run(examples.write("table", Path(), False)[0], False, overrides={"budget": 60})
    assert result.summary["volume"] == pytest.approx(80 * 30 - 30**3 / 36, rel=0.06)


def test_a_manual_run_answered_in_parts_has_the_samples_of_an_automatic_one():
    automatic = reachlearn.run({**DISC, "oracle": in_disc}, False)
    assert reachlearn.run({**DISC, "oracle": "manual"}, "lab.h5").summary["status"] == "waiting"
    first = reachlearn.ask("lab.h5")
    reachlearn.tell("lab.h5", {3: not in_disc(first[3]), 7: in_disc(first[7])})
    assert list(reachlearn.ask("lab.h5")) == [number for number in first if number not in (3, 7)]
    assert reachlearn.resume("lab.h5").summary["pending"] == 9
    reachlearn.tell("lab.h5", {3: in_disc(first[3])})
    result = answer_all("lab.h5")
    for name in ("points", "labels"):
        np.testing.assert_array_equal(result.samples[name], automatic.samples[name])
    for name in ("status", "volume", "inner_volume", "risk"):
        assert result.summary[name] == automatic.summary[name]


def test_a_correction_after_the_end_counts_and_asks_nothing_more():
    reachlearn.run({**DISC, "oracle": "manual"}, "lab.h5")
    before = answer_all("lab.h5")
    checked = np.flatnonzero(before.samples["role"] == "check")
    deepest = int(checked[before.inner.score(before.samples["points"][checked]).argmax()])
    after = reachlearn.tell("lab.h5", {deepest: False})
    assert (after.summary["calls"], after.summary["inside"]) == (30, before.summary["inside"] - 1)
    assert after.summary["check_failures"] == before.summary["check_failures"] + 1
    assert reachlearn.load("lab.h5").samples["labels"][deepest] == -1


def test_an_unknown_outcome_can_be_asked_again():
    reachlearn.run({**DISC, "oracle": "manual"}, "lab.h5")
    first = reachlearn.ask("lab.h5")
    reachlearn.tell("lab.h5", {number: None if number == 2 else in_disc(x) for number, x in first.items()})
    assert 2 not in reachlearn.ask("lab.h5")
    reachlearn.resume("lab.h5", retry=True)
    np.testing.assert_array_equal(reachlearn.ask("lab.h5")[2], first[2])


def test_ask_and_tell_across_processes():
    reachlearn.run(examples.write("manual", Path(), False)[0])
    header, *rows = cli("ask", "manual.h5").stdout.splitlines()
    assert (header, len(rows)) == ("id,temperature,minutes,answer", 10)
    write("answers.csv", "\n".join([header, rows[0] + "inside", rows[1] + "outside", *rows[2:]]))
    assert cli_json("tell", "manual.h5", "answers.csv")["pending"] == 8
    summary = cli_json(
        "tell", "manual.h5", "-", input="id,answer\n" + "".join(f"{n},yes\n" for n in range(1, 9)) + "9,no"
    )
    assert [summary[key] for key in ("status", "calls", "inside", "pending")] == ["waiting", 10, 9, 5]
    assert list(reachlearn.ask("manual.h5")) == [10, 11, 12, 13, 14]


def test_a_wrong_id_stores_nothing_and_only_a_manual_run_takes_answers():
    reachlearn.run({**DISC, "oracle": "manual"}, "lab.h5")
    with pytest.raises(InputError, match="no point has the id 11"):
        reachlearn.tell("lab.h5", {0: True, 11: True})
    assert len(reachlearn.ask("lab.h5")) == 11
    write_rows("past.csv", ROWS)
    reachlearn.run({**DISC, "oracle": {"table": "past.csv"}}, "table.h5")
    with pytest.raises(InputError, match="not manual"):
        reachlearn.tell("table.h5", {0: True})


@pytest.mark.parametrize("file", ["past.csv", "past.h5"])
def test_earlier_answers_start_a_run_and_cost_no_budget(file):
    write_rows("past.csv", [*ROWS[:50], np.array([3.0, 0.0])])
    if file == "past.h5":
        reachlearn.run({**DISC, "budget": 50, "guarantee": "none", "oracle": {"table": "past.csv"}}, file)

    def logged(x):
        with open("calls", "a") as log:
            print(*x, file=log)
        return in_disc(x)

    config = {**DISC, "oracle": logged, "selection": {"initial": file}, "budget": 10, "guarantee": "none"}
    result = reachlearn.run(config, "new.h5")
    radii = np.linalg.norm(np.loadtxt("calls"), axis=1)
    assert (len(radii), result.summary["calls"], result.summary["given"]) == (10, 10, 50)
    assert np.median(abs(radii - np.sqrt(0.5))) < 0.1  # the very first calls are at the boundary
    assert reachlearn.resume("new.h5", budget=14, config=config).summary["given"] == 50
    assert len(np.loadtxt("calls")) == 14


def test_earlier_answers_from_another_slice_are_refused():
    config = {**DISC, "oracle": in_disc, "backward": {"domain": {"a": [-1, 1], "b": 0}}}
    reachlearn.run(config, "past.h5")
    with pytest.raises(InputError, match=r"has its answers at b = 0, not 0\.5"):
        reachlearn.check(config, overrides={"backward.domain.b": 0.5, "selection.initial": "past.h5"})


def test_tell_takes_words_and_stores_nan_as_unknown():
    reachlearn.run({**DISC, "oracle": "manual"}, "lab.h5")
    answers = {0: np.nan, 1: "inside", 2: "Outside", 3: np.ma.masked, 4: np.True_}
    assert reachlearn.tell("lab.h5", answers).samples["labels"].tolist() == [0, 1, -1, 0, 1]


def test_answers_for_another_run_are_refused_but_rounded_ones_are_not():
    for seed, name in enumerate(["first.h5", "second.h5"]):
        reachlearn.run({**DISC, "oracle": "manual", "seed": seed}, name)
    rows = [f"{index},{a:.1f},{b:.4g},inside\n" for index, (a, b) in reachlearn.ask("first.h5").items()]
    write("answers.csv", "id,a,b,answer\n" + "".join(rows[:8]))
    assert "belong to another run" in cli("tell", "second.h5", "answers.csv", status=2).stderr
    assert len(reachlearn.ask("second.h5")) == 11
    assert cli_json("tell", "first.h5", "answers.csv")["pending"] == 3


def test_states_may_have_the_names_of_the_columns_of_ask():
    reachlearn.run({**DISC, "oracle": "manual", "backward": {"domain": {"id": [0, 1], "answer": [0, 1]}}}, "lab.h5")
    header, *rows = cli("ask", "lab.h5").stdout.splitlines()
    assert header == "id_,id,answer,answer_"
    write("answers.csv", "\n".join([header, rows[0] + "inside", *rows[1:]]))
    assert cli_json("tell", "lab.h5", "answers.csv")["pending"] == 10


def test_rows_beyond_the_domain_are_reported():
    write_rows("past.csv", ROWS)
    config = {**DISC, "oracle": {"table": "past.csv"}, "backward": {"domain": {"a": [0, 1], "b": [0, 1]}}}
    for notes in (reachlearn.check(config)["notes"], reachlearn.run(config, False).summary["notes"]):
        assert f"{(ROWS < 0).any(1).sum()} of 200 rows" in " ".join(notes)
