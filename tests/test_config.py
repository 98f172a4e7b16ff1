"""Configs as people type them, and overrides."""

import json
import math
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import CONFIGS, cli, cli_json, write

import reachlearn
from reachlearn import InputError
from reachlearn.config import Config, document
from reachlearn.config.files import Files
from reachlearn.config.overrides import apply, expand_system
from reachlearn.experiment.plan import prepare

CLEAN = """\
system:
  states: [x, v]
  parameters: {k: 0.001}
  next:
    x: x + v
    v: v - k * x**2
backward:
  domain:
    x: [-0.5, 10]
    v: [-3.141592653589793, 1]
  steps: 2
  target: x**2 + v**2 <= 4
budget: 1000
"""


def read(text=CLEAN, *overrides):
    return prepare(write("c.yaml", text), overrides).config.resolved()


def changed(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new, 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.001", "1e-3"),
        ("0.001", "'1/1000'"),
        ("0.001", "10^-3"),
        ("1000", "1e3"),
        ("1000", "1_000"),
        ("1000", "1000.0"),
        ("-0.5", "-.5"),
        ("-0.5", "−0.5"),
        ("-3.141592653589793", "-pi"),
        (" 10]", " 010]"),
        ("[x, v]", "\n    - x\n    - v"),
        ("  states: [x, v]\n", ""),
        ("budget: 1000", "budget: 1000  # é\nevaluation:\nstop: None\n..."),
        ("budget: 1000", "budget: 1000\nestimator: {}"),
        ("target: x**2 + v**2 <= 4", "target: [x**2 + v**2 <= 4]"),
        ("{k: 0.001}", "{<<: {k: 0.001}}"),
    ],
)
def test_other_spellings_mean_the_same(old, new):
    assert read(changed(old, new)) == read()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_from_windows_mean_the_same(encoding, newline):
    Path("w.yaml").write_bytes(f"# θ\n{CLEAN}".replace("\n", newline).encode(encoding))
    assert prepare("w.yaml").config.resolved() == read()


@pytest.mark.parametrize("name", ["on", "no", "y", "lambda", "θ", "e", "beta", "name", "file", "time", "network"])
def test_a_state_may_have_any_name(name):
    write("c.yaml", re.sub(r"\bv\b", name, CLEAN.replace("**", "^")))
    answers = reachlearn.simulate("c.yaml", [[1, 0.25]])
    assert answers.trajectories[0, -1] == pytest.approx([1.499, 0.249 - 0.001 * 1.25**2])
    assert answers.margins[0] == pytest.approx(4 - sum(answers.trajectories[0, -1] ** 2))


@pytest.mark.parametrize("bounds", ["[-inf, inf]", "[-.inf, .Inf]", "[null, ~]", "null", ""])
def test_an_input_may_be_unbounded(bounds):
    config = read(changed("  next:", f"  inputs:\n    u: {bounds}\n  next:"))
    assert config["system"]["inputs"] == {"u": [-math.inf, math.inf]}


MISTAKES = [
    ("budget: 1000", "budget: 1000\nbudget: 5", 14, "'budget' is repeated .*c.yaml:13"),
    ("budget", "budjet", 13, "Did you mean 'budget'"),
    ("  steps", "  step", 11, "Did you mean 'steps'"),
    ("  steps", "steps", 12, "indentation"),
    ("k * x", "K * x", 6, "unknown name 'K'. Did you mean 'k'"),
    ("    v: v - k * x**2\n", "", 4, "'v' has no equation"),
    ("    v: v - k * x**2", "    v:", 6, "an expression is needed"),
    ("    x: [-0.5, 10]\n", "", 8, "'x' is missing"),
    ("[-0.5, 10]", "[10, -0.5]", 9, r"reversed; write \[-0.5, 10\]"),
    ("[-0.5, 10]", "[-0,5, 10]", 9, r"\[low, high\]"),
    ("[-0.5, 10]", "[0, inf]", 9, "finite"),
    ("<= 4", "= 4", 12, "write '=='"),
    ("<= 4", "", 12, "not a condition"),
    ("x**2 + v**2 <= 4", "[max(x, v) <= 1]", 12, "splits text at each comma"),
    ("x**2 + v**2 <= 4", "|x| <= 1", 12, "quotes"),
    ("x**2 + v**2 <= 4", "!(x < 1) and v < 1", 12, "'not'"),
    ("x**2 + v**2 <= 4", "! x < 1", 12, "'not'"),
    ("x + v", "- x", 5, "quotes"),
    ("x + v", "__import__('os').system('true')", 5, "not a function"),
    ("x + v", "x.real", 5, "attribute"),
    ("x + v", "!!python/object/apply:os.getcwd []", 5, "an expression is needed"),
    ("  steps", "\tsteps", 11, "tab"),
    ("{k: 0.001}", "{k:0.001}", 3, "needs a space"),
    ("{k: 0.001}", "{k: 0,001}", 3, "decimal point"),
    ("{k: 0.001}", "{k: {normal: {mean: 0, sd: 1}}}", 3, "Did you mean 'std'"),
    ("{k: 0.001}", "{x: 1}", 3, "already a name"),
    ("{k: 0.001}", "{t: 1}", 3, "another name"),
    ("steps: 2", "steps: 2.5", 11, "whole number"),
    ("steps: 2", "steps: 1:30", 11, "':' is not expected"),
    ("steps: 2", "time: 2.5", 11, "whole number of periods"),
    ("1000", "0", 13, "greater than or equal to 1"),
    ("1000", "yes", 13, "a number is needed"),
    ("budget: 1000", "estimator: svn", 13, "Did you mean 'svm'"),
    ("budget: 1000", "estimator: {name: svm, kernal: rbf}", 13, "Did you mean 'kernel'"),
    ("budget: 1000", "oracle: {table: absent.csv}", 13, "no file 'absent.csv'"),
    ("budget: 1000", "guarantee: {risk: 5}", 13, "less than 1"),
    ("budget: 1000", "require: [AUC > 0.9]", 13, "Did you mean 'auc'"),
    ("budget: 1000", 'seed: "\\U99999999"', None, "escape"),
    ("budget: 1000", "seed: \x07", 13, "control character"),
    (CLEAN, "# nothing yet\n", 1, "empty"),
]


@pytest.mark.parametrize(("old", "new", "line", "cure"), MISTAKES, ids=lambda x: str(x)[:24])
def test_a_mistake_gets_its_line_and_cure(old, new, line, cure):
    with pytest.raises(InputError, match=f"^c.yaml:{line or ''}.*{cure}"):
        read(changed(old, new))


def test_a_legacy_encoding_is_refused_with_its_line():
    Path("c.yaml").write_bytes(f"{CLEAN}# é\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"c.yaml:14: .*save the file as UTF-8"):
        prepare("c.yaml")


def test_the_command_refuses_a_bad_config_and_writes_nothing():
    done = cli("run", write("c.yaml", changed("budget", "budjet")), status=2)
    assert done.stderr == "error: c.yaml:13: budjet: unknown key 'budjet'. Did you mean 'budget'?\n"
    assert list(Path().iterdir()) == [Path("c.yaml")]


def test_paths_are_relative_to_the_file_that_names_them():
    Path("my runs/the plant").mkdir(parents=True)
    write("my runs/the plant/a step.py", "def f(x):\n    return x / 2\n")
    write("my runs/the plant/s.yaml", "states: [x]\nnext: a step.py:f\n")
    question = "backward: {domain: {x: [0, 1]}, steps: 1, target: x <= 0.3}"
    write("my runs/a b.yaml", f"system: {{file: the plant/s.yaml}}\n{question}")
    assert cli_json("check", "../a b.yaml", cwd="my runs/the plant")["trial"]["answer"] == "inside"
    assert reachlearn.check("my runs/a b.yaml", overrides=["workers=0"])["trial"]["answer"] == "inside"


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_resolved_config_reads_back_as_itself(path):
    def resolved(data):
        expand_system(data, Files(CONFIGS))
        return Config.read(data).resolved()

    stored = json.loads(json.dumps(resolved(document.read(path))))
    assert resolved(document.from_python(stored)) == stored


@pytest.mark.parametrize(
    ("overrides", "old", "new"),
    [
        (["budget=2e3"], "1000", "2000"),
        (["budget=5", "budget = 700"], "1000", "700"),
        (["system.parameters.k=[0, 1]"], "0.001", "[0, 1]"),
        (["system.parameters.b=2", "system.next.x=b"], "}\n  next:\n    x: x + v", ", b: 2}\n  next:\n    x: b"),
        (["guarantee=off"], "1000", "1000\nguarantee: none"),
        (["guarantee=none", "guarantee="], "1000", "1000"),
        (["system.parameters.k.normal.std=1", "system.parameters.k.choice=[1, 2]"], "0.001", "{choice: [1, 2]}"),
        (
            ["system.parameters.k.normal.std=1", "system.parameters.k.normal.mean=2"],
            "0.001",
            "{normal: {mean: 2, std: 1}}",
        ),
        (["system.next.x=x - v"], "x + v", "x - v"),
        (["backward.domain.x=[0, 1]"], "[-0.5, 10]", "[0, 1]"),
        (["backward.domain={x: 3}"], "[-0.5, 10]", "3"),
        (["backward.time=3"], "steps: 2", "time: 3"),
        (["backward.target=max(x, v) == 1"], "x**2 + v**2 <= 4", "max(x, v) == 1"),
        (["guarantee=none", "guarantee.risk=0.1"], "1000", "1000\nguarantee: {risk: 0.1}"),
        (["evaluation.grid=9", "evaluation.samples=50"], "1000", "1000\nevaluation: {samples: 50}"),
        (["evaluation.grid=9", "evaluation=none"], "1000", "1000"),
        (["selection.batch=7", "selection=margin"], "1000", "1000\nselection: {name: margin, batch: 7}"),
        (["estimator={name: svm, kernel: rbf}", "estimator=gp"], "1000", "1000\nestimator: gp"),
    ],
)
def test_an_override_is_the_same_as_an_edit(overrides, old, new):
    assert read(CLEAN, *overrides) == read(changed(old, new))


@pytest.mark.parametrize("name", ["beta", "uniform", "time", "controller"])
def test_overriding_one_state_keeps_the_others_whatever_its_name(name):
    text = re.sub(r"\bv\b", name, changed("  next:", "  noise: {x: 1, v: 2}\n  next:"))
    config = read(text, f"backward.domain.{name}=[0, 1]", f"system.next.{name}=0", f"system.noise.{name}=[0, 3]")
    assert config["backward"]["domain"] == {"x": [-0.5, 10], name: [0, 1]}
    assert config["system"]["next"] == {"x": "x + " + name, name: "0"}
    assert config["system"]["noise"] == {"x": 1, name: [0, 3]}


KEY_NAMES = [
    *("table", "file", "files", "network", "command", "initial", "python", "recorded", "fmu", "within"),
    *("sequence", "nmpc", "expressions", "hold", "system", "controller", "oracle", "forward", "time", "grid"),
]


@pytest.mark.parametrize("name", KEY_NAMES)
@pytest.mark.parametrize("in_system_file", [False, True])
def test_input_may_be_named_like_config_key(name, in_system_file):
    others = ["backward", "steps", "samples", "next"]
    system = {
        "inputs": dict.fromkeys([name, *others]),
        "next": {"x": " + ".join(["x", name, *others])},
        "controller": {name: "-0.25*x", **dict.fromkeys(others, 1)},
    }
    if in_system_file:
        Path("plant").mkdir()
        system = {"file": str(write("plant/s.yaml", json.dumps(system)))}
    config = {"system": system, "backward": {"domain": {"x": [0, 9]}, "steps": 1, "target": "x <= 9"}}
    assert reachlearn.simulate(config, [[4]]).trajectories.ravel().tolist() == [4, 7]
    resolved = prepare(config, [f"system.controller.{name}=-0.5*x"]).config.resolved()
    assert reachlearn.simulate(resolved, [[4]]).trajectories.ravel().tolist() == [4, 6]


def test_input_named_network_may_have_network_controller():
    system = {"inputs": ["network"], "controller": {"network": "policy.onnx"}}
    write("policy.onnx", "")
    assert list(Files().named_in({"system": system})) == ["policy.onnx"]


def test_environment_options_are_not_paths():
    options = {"table": "oak", "file": "none", "nested": {"python": "a.py:b", "files": ["c"]}}
    assert Files().named_in({"system": {"gymnasium": {"id": "Env-v0", "options": options}}}) == {}


def test_override_of_environment_option_keeps_other_options():
    data = document.parse("system: {gymnasium: {options: {controller: {steps: 1, network: a}}}}", "c.yaml")
    apply(data, ["system.gymnasium.options.controller={time: 2, python: b}"])
    assert list(data["system"]["gymnasium"]["options"]["controller"]) == ["steps", "network", "time", "python"]


def test_variant_may_name_files():
    Path("study").mkdir()
    write("study/rig.awk", "BEGIN { print 0.5 - ARGV[1] }")
    variant = "{name: rig, oracle: {command: [awk, -f, rig.awk, '{x}']}}"
    config = write("study/c.yaml", f"{CLEAN}compare: [{variant}]")
    changes = prepare(config).data["compare"][0]
    plan = prepare(config, {"oracle": changes["oracle"]})
    assert plan.files == {"rig.awk": Path("study/rig.awk").absolute()}


def test_override_of_weak_oracle_kind_replaces_it():
    plan = prepare(CONFIGS / "double-integrator.yaml", ["oracle.weak.command=[echo, inside]"])
    assert plan.pairing.weak.name == "command"


def test_keys_beside_a_built_in_name_change_only_themselves():
    overrides = ["system.parameters.m=150", "system.noise.x=0", "system.controller={Fx: 0, Fy: -y}"]
    system = prepare(CONFIGS / "cwh.yaml", overrides).config.resolved()["system"]
    assert system["parameters"] == {"omega": 1.236744e-3, "m": 150}
    assert (system["noise"]["x"], system["noise"]["y"]["normal"]["std"]) == (0, 0.01)
    assert system["controller"]["expressions"] == {"Fx": "0", "Fy": "-y"}
    for_all = prepare(CONFIGS / "cwh.yaml", ["system.noise.beta={a: 1, b: 2}"]).config.system.noise
    assert [law.beta.b for law in for_all.values()] == [2] * 4
    with pytest.raises(InputError, match=r"no expression uses a parameter 'M'\. Did you mean 'm'"):
        prepare(CONFIGS / "cwh.yaml", ["system.parameters.M=150"])


def test_one_side_of_a_pair_of_oracles_can_be_overridden():
    plan = prepare(CONFIGS / "double-integrator.yaml", ["oracle.weak.iterations=50", "oracle.strong=nmpc"])
    assert sorted(type(oracle).__name__ for oracle in plan.oracles.values()) == ["Admm", "Nmpc"]
    assert plan.pairing.weak.options["iterations"] == "50"
    swapped = prepare(CONFIGS / "double-integrator.yaml", ["oracle.weak=active-set"])
    assert prepare(swapped.config.resolved()).config.resolved() == swapped.config.resolved()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget", "write key=value"),
        ("budgt=5", "^--set budgt=5: .*Did you mean 'budget'"),
        ("budget=many", "^--set budget=many: budget: .*a number is needed"),
        ("backward.domain.x=[1, 0]", r"^--set backward.domain.x=\[1, 0\]: .*reversed"),
        ("backward.domain.x=[1", r"^--set backward.domain.x=\[1: "),
        ("backward.domain.x.0=1", r"^--set .*\[low, high\]"),
        ("system.parameters.K=1", "^--set .*Did you mean 'k'"),
        ("selection.bach=3", "^--set .*Did you mean 'batch'"),
    ],
)
def test_a_bad_override_is_blamed_and_not_the_file(override, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN, override)


def test_the_callers_mapping_is_left_as_it_was():
    config = yaml.safe_load(CLEAN)
    assert prepare(config, {"system.parameters.k": 2, "budget": 500}).budget == 500
    assert config == yaml.safe_load(CLEAN)


def is_read_or_refused(text, *overrides):
    Path("c.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    try:
        return prepare("c.yaml", overrides).budget > 0
    except InputError as error:
        return bool(str(error).encode())


@settings(max_examples=300)
@given(st.binary() | st.text(), st.integers(0, len(CLEAN)), st.integers(0, 20))
@example("%YAML 1." + "9" * 5000 + "\n---\n", 0, 0)
@example('"\\ud800": 1\n', 0, 0)
def test_any_text_is_read_or_refused_in_our_words(text, position, cut):
    assert is_read_or_refused(text)
    if isinstance(text, str):
        assert is_read_or_refused(CLEAN[:position] + text + CLEAN[position + cut :])


SECTIONS = {
    "": "system backward forward oracle selection estimator budget guarantee evaluation require seed workers compare",
    "system.": "name file states angles inputs parameters define next derivative period controller noise recorded fmu",
    "backward.": "domain steps time target constraints reach domain.x",
    "forward.": "initial at search initial.x steps",
    "oracle.": "name weak strong table command python timeout",
    "selection.": "name initial batch",
    "evaluation.": "grid samples within domain",
    "system.controller.": "network sequence nmpc hold expressions",
}
KEYS = [prefix + key for prefix, keys in SECTIONS.items() for key in keys.split()]
WORDS = st.sampled_from(
    [None, "", "x", "v", "u", "pin", "nmpc", "none", 0, 1, -1, 0.5, "1e-320", "1e308", "1e999", "nan", ".", "a\0.csv"]
)
VALUES = st.recursive(
    WORDS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["x", "u", "name", "file", "normal", "std", "weak"]), inner, max_size=2)
    ),
    max_leaves=3,
)
FORWARD = CLEAN.replace("backward", "forward").replace("domain", "initial")


@settings(max_examples=600)
@given(st.sampled_from([CLEAN, FORWARD]), st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_any_value_under_any_key_is_read_or_refused_in_our_words(text, changes):
    assert is_read_or_refused(text, *(f"{key}={json.dumps(value)}" for key, value in changes.items()))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("steps: 2", "steps:\xa02", 11),
        ("steps: 2", "steps\xa0: 2", 11),
        ("budget: 1000", "budget:\u202f1000", 13),
        ("backward:", "backward:\xa0", 7),
        ("system:", "system:\xa0", 1),
        ("k: 0.001", "k:\xa00.001", 3),
        ("  steps", "\xa0\xa0steps", 11),
    ],
)
def test_a_non_breaking_space_beside_a_key_is_named(old, new, line):
    with pytest.raises(InputError, match=rf"c\.yaml:{line}: .*non-breaking"):
        read(changed(old, new))
