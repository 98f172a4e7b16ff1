"""Tables of outcomes whose columns conflict or whose rows lie beyond the domain, and labels from the API."""

from pathlib import Path

import numpy as np
import pytest
from support import write

import reachlearn
from reachlearn import InputError, tables
from reachlearn.config.questions import Backward
from reachlearn.experiment import earlier
from reachlearn.experiment.plan import prepare

DOMAIN = {"x": (0, 9)}
TABLE_USES = [{"oracle": {"table": "t.csv"}}, {"oracle": "manual", "selection": {"initial": "t.csv"}}]


def read_labels(text):
    return tables.read_answers(write("t.csv", text), DOMAIN)[1].labels.tolist()


@pytest.mark.parametrize("use", TABLE_USES, ids=["oracle", "initial"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,label,outcome\n1,1,inside\n2,1,outside\n", "row 3, column 'label': '1' differs .* column 'outcome'"),
        ("x,label,outcome\n1,0,ok\n2,1,crash\n", "row 2, column 'label': '0' differs from 'ok' in column 'outcome'"),
        ("x,label,outcome\n1,0,2\n2,0,1\n3,1,0\n", "row 3, column 'label': '0' differs from '1'"),
        ("x,label,outcome\n1,0,a\n2,0,b\n3,0,c\n4,0,pass\n", "row 5, column 'label': '0' differs from 'pass'"),
        ("x,label,outcome\n" + "1,0,success\n2,1,crash\n3,1,timeout\n" * 2, "'0' differs from 'success'"),
        ("x,label,outcome\n1,run a,1\n2,run b,0\n", "column 'label'.*column 'outcome'"),
        ("x,label\n1,0\n2,1\n3,-1\n4,0\n", "row 4, column 'label': -1 appears in 1 and 0 in 2 of 4 rows"),
        ("x,label,margin\n1,1,2\n2,1,-0.5\n", "row 3, column 'margin': -0.5 contradicts the outcome inside"),
        ("x,label,margin\n1,0,2\n2,1,1\n", r"row 2, column 'margin': 2 contradicts the outcome outside \(1 of 2"),
        ("x,label\n20,0\n30,1\n", r"no row .* 2 with 'x' outside \[0, 9\] \(the column spans 20 to 30\)"),
        ("x,k,label\n1,0.333,0\n", "no row .* 'k' other than 0.333333"),
    ],
)
def test_inconsistent_table_is_refused_with_cause(use, text, message):
    write("t.csv", text)
    with pytest.raises(InputError, match=message):
        reachlearn.check({**use, "backward": {"domain": DOMAIN | {"k": 1 / 3}}, "guarantee": "none"}, call=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,label,outcome\n1,1,inside\n2,0,outside\n", [1, -1]),
        ("x,label,outcome\n1,0,2\n2,1,1\n3,0,0\n", [-1, 1, -1]),
        ("x,answer,result\n1,yes,0\n2,no,3.7\n", [1, -1]),
        ("x,answer,label\n1,yes,run a\n2,no,run b\n3,no,run c\n", [1, -1, -1]),
        ("x,label\n1,1\n2,-1\n3,0\n4,-1\n", [1, -1, 0, -1]),
        ("x,result\n1,PASS\n2,FAIL\n", [1, -1]),
        ("x,label,margin\n1,1,0\n2,0,0\n3,0,\n4,1,nan\n5,0,-inf\n", [1, -1, -1, 1, -1]),
        ("x,margin\n1,inf\n2,-Inf\n3,NaN\n", [1, -1, 0]),
    ],
)
def test_consistent_table_gives_labels(text, expected):
    assert read_labels(text) == expected


@pytest.mark.parametrize("delimiter", [" ", ","])
@pytest.mark.parametrize("outside", [0, -1])
def test_savetxt_labels_are_read(delimiter, outside):
    np.savetxt("t.txt", [[1, 1], [2, outside]], delimiter=delimiter, header=f"x{delimiter}label")
    assert tables.read_answers(Path("t.txt"), DOMAIN)[1].labels.tolist() == [1, -1]


@pytest.mark.parametrize("name", ["x", "answer", "margin", "label"])
def test_exported_samples_read_back(name):
    def compute_margin(x):
        return np.nan if x[0] > 0.8 else -np.inf if x[0] > 0.6 else 0.4 - x[0]

    domain = {name: (0, 1)}
    config = {"oracle": {"python": compute_margin, "returns": "margin"}, "backward": {"domain": domain}}
    result = reachlearn.run(config | {"budget": 15, "guarantee": "none", "estimator": "gp", "workers": 0}, False)
    files = reachlearn.export(result, "csv", "export.csv", estimate=True)
    points, answers = tables.read_answers(files[0], domain)
    assert set(answers.labels) == {1, -1, 0}
    for key, column in (("points", points), ("labels", answers.labels), ("margins", answers.margins)):
        np.testing.assert_array_equal(column, result.samples[key])


def test_rows_beyond_domain_are_counted_with_cause():
    write("t.csv", "x,label\n" + "".join(f"{x},{x % 2}\n" for x in range(400)))
    backward = {"domain": {"x": [0, 59]}}
    oracle = prepare({"oracle": {"table": "t.csv"}, "backward": backward}).oracle
    for outcomes in (oracle.outcomes, earlier.read_earlier_outcomes(Path("t.csv"), Backward.read(backward))):
        assert (outcomes.excluded_count, outcomes.points.ravel().tolist()) == (340, list(range(60)))
        assert outcomes.exclusion_note.startswith("340 of 400 rows of t.csv lie beyond backward.domain")
        assert "'x' outside [0, 59] (the column spans 0 to 399)" in outcomes.exclusion_note
    assert tables.read_outcomes(Path("t.csv"), {"x": (0, 399)}).exclusion_note is None


def test_repeated_point_has_smallest_margin():
    write("t.csv", "x,margin\n1,3\n1,0.5\n1,2\n")
    config = {"oracle": {"table": "t.csv"}, "backward": {"domain": DOMAIN}, "guarantee": "none"}
    assert reachlearn.simulate(config, [[1]]).margins.tolist() == [0.5]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, np.True_, 1, 1.0, np.int8(1), np.array(True), np.array([1.0]), " Inside", "yes", "1.0e+00"], 1),
        ([False, np.False_, 0, -1, np.float32(-1), np.ma.array([0]), "outside", "0", np.str_("no")], -1),
        ([None, np.nan, np.float32("nan"), np.ma.masked, np.ma.array([1], mask=True), 1 + 0j, np.complex64(1)], 0),
        (["unknown"], 0),
    ],
)
def test_parse_label_accepts(values, expected):
    assert [tables.parse_label(value) for value in values] == [expected] * len(values)


@pytest.mark.parametrize(
    "value", [0.3, -2, np.inf, 10**400, "", "maybe", b"1", [True], np.ones(2)], ids=lambda value: repr(value)[:12]
)
def test_parse_label_refuses(value):
    with pytest.raises(InputError, match="is not an outcome"):
        tables.parse_label(value)
