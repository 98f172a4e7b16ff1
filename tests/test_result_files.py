import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from problems import drift
from support import ROOT, cli, write

import reachlearn

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"


def truncated(path):
    path.write_bytes(path.read_bytes()[:20_000])


def foreign(path):
    with h5py.File(path, "w") as file:
        file["x"] = 1


def newer(path):
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 2


def incomplete(path):
    with h5py.File(path, "a") as file:
        del file["summary"], file["about"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncated, "truncated or damaged"),
        (incomplete, "truncated or damaged"),
        (foreign, "not a reachlearn result"),
        (newer, "format 2, newer"),
        (lambda path: write(path, "budget: 1"), "not an HDF5 file"),
        (Path.unlink, "no result file"),
    ],
)
def test_a_bad_file_is_named_and_left_alone(damage, message):
    path = Path(shutil.copy(FIXTURES / "forward-1.h5", "bad.h5"))
    damage(path)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    for action in (reachlearn.load, reachlearn.resume, reachlearn.ask):
        with pytest.raises(reachlearn.InputError, match=message):
            action(path)
    assert message in cli("show", path, status=2).stderr
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_the_file_is_plain_data_and_opens_beside_another_reader():
    result = reachlearn.run(drift(), "tube.h5")
    with h5py.File("tube.h5") as file:
        kinds = set()
        file.visititems(lambda _, item: kinds.add(item.dtype.kind) if isinstance(item, h5py.Dataset) else None)
        assert kinds <= set("biufO")
        assert file.attrs["format_version"] == 1
        np.testing.assert_array_equal(file["samples/trajectories"], result.samples["trajectories"])
        assert reachlearn.load("tube.h5").summary == result.summary
