"""Tables as people and spreadsheets save them."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

import reachlearn
from reachlearn import InputError
from reachlearn.cli.arguments import point_blocks, read_told_labels, varied
from reachlearn.tables import read_answers, read_table, stream_table, write_rows

POINTS = [[0.5, -2], [1250.25, 0.001]]
DOMAIN = {"x": (-9, 9)}


def numbers(text, names=("x", "v")):
    Path("t.csv").write_bytes(text.encode())
    return read_table(Path("t.csv"), names).numbers(names).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "x,v\n0.5,-2\n1250.25,0.001",
        "\ufeffx,v\r\n.5,-2.\r\n+1250.25,1E-03\r\n",
        "x,v\r0.5,-2\r1250.25,0.001\r",
        "x;v\n0,5;-2\n1250,25;1,0e-3\n",
        "sep=;\nx;v\n0,5;−2\n1\xa0250,25;0,001\n",
        'x,v\n0.5,-2\n"1,250.25",0.001\n',
        "x;v\n0,5;-2\n1.250,25;0,001\n",
        "x\tv\n0,5\t-2\n1250,25\t0,001\n",
        '"x","v"\n"0,5","-2"\n"1250,25","0,001"\n',
        "   x        v\n   0.5     -2\n1250.25  0.001 \n",
        "Starts of x and v, second rig\n,\n\nx,v\n\n0.5,-2\n,\n1250.25,0.001\n\n",
        "# x,v\n0.5,-2\n# checked twice, by eye\n#3,4 was dropped, twice\n1250.25,0.001\n",
        ' V , note , X ,\n-2 , "a, b\nc" , 0.5 ,\n0.001,,1250.25,\n',
        "run,x,v\n#1,0.5,-2\n#2,1250.25,0.001\n",
    ],
)
def test_each_way_of_saving_gives_the_same_points(text):
    assert numbers(text) == POINTS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n0,5\n2\n", [[0.5], [2]]),
        ("x;v\n1,250;0,5\n", [[1.25]]),
        ("x;v\n1,250;2\n", [[1.25]]),
        ("x;v\n1.250;0.5\n", [[1.25]]),
        ("x,v\n1.250,2\n", [[1.25]]),
    ],
)
def test_the_decimal_mark_is_taken_from_the_whole_table(text, expected):
    assert numbers(text, ["x"]) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\nx,v\n1,2\n\n3,\n", "row 5, column 'v': the cell is empty"),
        ("x,v\n1,2\n3\n", "row 3, column 'v': the cell is empty"),
        ("x,v\n1,2\n#N/A,4\n", "row 3, column 'x': '#N/A' is not a finite number"),
        ("x,v\n1,NaN\n", "row 2, column 'v': 'NaN' is not a finite number"),
        ("x,v\n1,2 m\n", "row 2, column 'v': '2 m'"),
        ("x,v\n0,5,1,5\n", "row 2: 4 cells under 2"),
        ("x;v\n1.250;0,5\n", "row 2, column 'x': '1.250' could hold .* thousands"),
        ("x;v\n0,5;1.250\n", "row 2, column 'v': '1.250' could hold"),
        ("x\tv\n1,250\t0.5\n", "row 2, column 'x': '1,250' could hold"),
        ('x,v\n"1,250",2\n', "row 2, column 'x': '1,250' could hold"),
        ("x;v\n0.5;1\n0,5;1\n", "row 3, column 'x'"),
        ("x,v,v\n1,2,3\n", "two columns 'v'"),
        ("x,w\n1,2\n", "no column 'v'.*x, w"),
        ("1,2\n3,4\n", "no column 'x'"),
        ('x,v,note\n1,2,"open\n3,4,b\n', "row 2.*quote"),
        ("x,v\n", "no rows"),
        ("\n", "is empty"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(text, message):
    with pytest.raises(InputError, match=message):
        numbers(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_cure(encoding):
    Path("t.csv").write_bytes("x,é\n1,2\n".encode(encoding))
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_table(Path("t.csv"), ["x"])


def test_names_that_differ_only_in_case_need_a_column_each():
    assert numbers("V,v\n1,2\n", ["v", "V"]) == [[2, 1]]
    with pytest.raises(InputError, match="no column 'V'"):
        numbers("v,w\n1,2\n", ["v", "V"])


def test_blocks_keep_their_rows_and_the_files_decimal_mark():
    blocks = stream_table(write("t.csv", "x\tv\n0,5\t1\n2\t1\n1,250\t1\n"), ["x"], 2)
    assert [(block.numbers(["x"]).tolist(), block.lines) for block in blocks] == [
        ([[0.5], [2]], [2, 3]),
        ([[1.25]], [4]),
    ]


@pytest.mark.parametrize("words", ["1 0", "1 -1", "+1 −1", "1.0 0.0", "TRUE False", "yes no", "Inside outside"])
def test_each_spelling_of_an_outcome(words):
    path = write("t.csv", "Outcome;x\n{};1\n{};2\nunknown;3".format(*words.split()))
    assert list(read_answers(path, DOMAIN)[1].labels) == [1, -1, 0]


def test_a_margin_stands_for_an_outcome_unless_it_is_a_state():
    path = write("t.csv", "x,margin\n1,0\n2,-0.1\n")
    assert list(read_answers(path, DOMAIN)[1].labels) == [1, -1]
    with pytest.raises(InputError, match="no column 'answer'"):
        read_answers(path, DOMAIN | {"margin": (-1, 1)})


@pytest.mark.parametrize(("cell", "message"), [("", "the cell is empty"), ("2", "'2' is not an outcome")])
def test_a_bad_outcome_is_never_read_as_outside(cell, message):
    with pytest.raises(InputError, match=f"row 3, column 'label': {message}"):
        read_answers(write("t.csv", f"x,label\n1,1\n2,{cell}\n"), DOMAIN)


def test_rows_at_another_value_of_a_fixed_entry_are_left_out():
    points, _ = read_answers(write("t.csv", "x,k,label\n1,2,1\n3,2.5,1\n"), DOMAIN | {"k": (2, 2)})
    assert points.tolist() == [[1]]


def test_a_database_reads_as_a_file_does():
    with closing(sqlite3.connect("old runs.db")) as database, database:
        database.execute('CREATE TABLE "rig 1" (X REAL, inside INTEGER)')
        database.executemany('INSERT INTO "rig 1" VALUES (?, ?)', [(0.1, 1), (1.125, 0)])
        database.execute("CREATE TABLE gaps AS SELECT NULL AS x, 1 AS inside")
    config = {"oracle": {"table": "old runs.db", "from": "rig 1"}, "backward": {"domain": DOMAIN}, "guarantee": "none"}
    assert list(reachlearn.simulate(config, [[0.1], [1.125], [2]]).labels) == [1, -1, 0]
    for relation, message in ((None, "choose one with 'from:'"), ("gaps", "row 1, column 'x': the cell is empty")):
        with pytest.raises(InputError, match=message):
            read_answers(Path("old runs.db"), DOMAIN, relation)


def test_a_recording_from_a_spreadsheet_gives_its_runs():
    write("log.csv", "Rig 2\n\nX;Time;Run;operator\n1,5;0;a;Li\n2,5;0,5;a;Li\n\n3;0;b;Bo\n4;0,5;b;Bo\n")
    config = {"system": {"recorded": "log.csv", "states": ["x"]}, "forward": {}, "guarantee": "none"}
    assert reachlearn.simulate(config, [[0], [1]]).trajectories[..., 0].tolist() == [[1.5, 2.5], [3, 4]]


@pytest.mark.parametrize("clock", ["step", "Time", "t"])
def test_a_temperature_is_not_taken_for_the_time(clock):
    write("log.csv", f"run,T,{clock}\n1,300,0\n1,290,1\n1,295,2\n")
    config = {"system": {"recorded": "log.csv", "states": ["T"]}, "forward": {}, "guarantee": "none"}
    assert reachlearn.simulate(config, [[0]]).trajectories.ravel().tolist() == [300, 290, 295]


def test_answers_may_be_told_in_part():
    assert read_told_labels(write("t.csv", "id;x;answer\n3;0,5;yes\n4;1;\n5;2;no\n"), [])[0] == {3: 1, 5: -1}
    with pytest.raises(InputError, match=r"row 3.*two different answers"):
        read_told_labels(write("t.csv", "id,answer\n3,yes\n3,no\n"), [])


def test_points_and_lists_on_the_command_line():
    ((points, _),) = point_blocks(["x", "v"], None, ["v=max(1, 2), x=-pi", "-.5,1e3"])
    assert points.tolist() == [[-np.pi, 2], [-0.5, 1000]]
    assert varied(["a.b=[0, 1],{c: 1, d: 2}, 3"]) == {"a.b": ["[0, 1]", "{c: 1, d: 2}", "3"]}


@pytest.mark.parametrize("text", ["1", "x=1", "x=1,w=2", "x=1,2", "1,inf", "x=1,v=2,x=3", ""])
def test_a_bad_point_on_the_command_line_is_refused(text):
    with pytest.raises(InputError):
        list(point_blocks(["x", "v"], None, [text]))


def test_written_text_cannot_become_a_formula():
    write_rows(sheet := io.StringIO(), [["=1+1", "@a", -1.5, np.nan, "plain"]])
    assert sheet.getvalue() == "'=1+1,'@a,-1.5,,plain\n"


@settings(max_examples=300)
@given(st.sampled_from(["", "x,v\n", "x;v\n", "x v\n"]), st.text() | st.text('xv,;\t "\r\n#.-12e\0'))
def test_any_text_gives_finite_numbers_or_our_own_error(header, text):
    try:
        assert np.isfinite(numbers(header + text)).all()
    except InputError as error:
        assert str(error).startswith("t.csv")
