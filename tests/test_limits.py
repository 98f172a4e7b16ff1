"""Input past a limit is refused before any work, and within a small amount of memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, write

import reachlearn
from reachlearn import InputError, limits
from reachlearn.tables import read_table

BACKWARD = "system: {next: {x: x / 2}}\nbackward: {domain: {x: [0, 1]}, steps: 2, target: x <= 0.1}\n"
FORWARD = "system: {next: {x: x / 2}}\nforward: {initial: {x: [0, 1]}, steps: 2}\n"
# One process tries them all, since starting one costs more than a refusal.
CAPPED = """
import json, resource, sys
import reachlearn.api
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
outcomes = {}
for name in sys.argv[1:]:
    try:
        outcomes[name] = repr(reachlearn.run(name + ".yaml"))
    except Exception as error:
        outcomes[name] = f"{type(error).__name__}: {error}"[:500]
print(json.dumps(outcomes))
"""


def with_states(count, **settings):
    names = [f"x{index}" for index in range(count)]
    question = {"domain": {name: [0, 1] for name in names}, "steps": 1, "target": "x0 <= 0.5"}
    return yaml.safe_dump({"system": {"next": dict(zip(names, names))}, "backward": question, **settings})


def with_target(text, define=None):
    return BACKWARD.replace("x <= 0.1", json.dumps(text)).replace("}}", f"}}, define: {json.dumps(define)}}}", 1)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
DOUBLINGS = {"c0": "x < 1"} | {f"c{n + 1}": f"c{n} and c{n}" for n in range(60)}
ALTERNATIONS = {"c0": "x < 1"} | {f"c{n + 1}": f"(c{n} or x < 2) and x < 3" for n in range(2000)}
PAST = {
    "file": BACKWARD + "#" * limits.CONFIG_BYTES,
    "nesting": "a: " + "[" * 40 + "]" * 40,
    "deep_nesting": "a: " + "[" * 100_000,
    "aliases": LAUGHS,
    "circular_alias": "a: &a [*a]",
    "aliased_text": BACKWARD + f"require: [&a {'1+' * 40_000}1 > 0{', *a' * 1000}]",
    "long_expression": with_target("x+" * 60_000 + "x <= 1"),
    "deep_expression": with_target("(" * 5000 + "x" + ")" * 5000 + " <= 1"),
    "many_signs": with_target("-" * 5000 + "x <= 1"),
    "doubling_definitions": with_target("c60", DOUBLINGS),
    "nested_definitions": with_target("c2000", ALTERNATIONS),
    "states": with_states(limits.STATES + 1),
    "dimensions": with_states(limits.BACKWARD_DIMENSIONS + 1),
    "grid": with_states(6, evaluation={"grid": 300}),
    "huge_grid": with_states(30, evaluation={"grid": 1e300}),
    "samples": BACKWARD + "evaluation: {samples: 1e9}",
    "steps": BACKWARD.replace("steps: 2", "steps: 1e9"),
    "time": BACKWARD.replace("steps: 2", "time: 1e300"),
    "budget": BACKWARD + "budget: 1e7",
    "workers": BACKWARD + "workers: 1e4",
    "pool": BACKWARD + "selection: {name: submodular, pool: 1e10}",
    "trajectories": FORWARD.replace("steps: 2", "steps: 1e5") + "budget: 1e6",
    "memory_at_hand": FORWARD.replace("steps: 2", "steps: 1000") + "budget: 3e5",
    "backward_trajectories": BACKWARD.replace("steps: 2", "steps: 1e6") + "budget: 1e4",
    "optimiser_steps": BACKWARD.replace("x / 2}", "x + u}, inputs: [u]").replace("steps: 2", "steps: 1e4"),
    "optimiser_size": BACKWARD.replace(
        "next: {x: x / 2}", "derivative: {x: -900*x + u}, inputs: [u], period: 1"
    ).replace("steps: 2", "steps: 2000"),
    "endless_table": "oracle: {table: endless.csv}\nbackward: {domain: {x: [0, 1]}}",
    "large_table": "oracle: {table: large.csv}\nbackward: {domain: {x: [0, 1]}}",
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, text in PAST.items():
        write(folder / f"{name}.yaml", text)
    for name, size in (("endless", limits.TABLE_BYTES), ("large", limits.TABLE_BYTES + 1)):
        with open(folder / f"{name}.csv", "wb") as file:
            file.truncate(size)  # sparse, so it takes no room
    environment = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", CAPPED, *PAST], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), folder


@pytest.mark.parametrize("name", PAST)
def test_a_refusal_names_the_file_and_the_limit(name, refusals):
    outcomes, folder = refusals
    assert outcomes[name].startswith(f"InputError: {name}.yaml")
    assert "limit" in outcomes[name]
    assert not list(folder.glob(f"{name}.h5*"))


def test_a_grid_too_fine_is_refused_before_any_call():
    calls = []
    config = {"oracle": calls.append, "backward": {"domain": {name: [0, 1] for name in "abcdef"}}, "workers": 0}
    with pytest.raises(InputError, match="use 'samples"):
        reachlearn.run(config, overrides=["evaluation.grid=300"])
    assert not calls


def test_large_input_within_the_limits_is_taken():
    write("c.yaml", with_target("x + " * 4999 + "x <= 500"))
    assert list(reachlearn.simulate("c.yaml", [[0.39], [0.41]]).labels) == [1, -1]
    assert len(read_table(write(Path("t.csv"), "x," * 5000 + "y\n" + "1.5," * 5000 + "2\n"), ["y"])) == 1
