"""The docs, the shipped configs and the layers, held against the code."""

import ast
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from support import CONFIGS, ROOT, cli, write

import reachlearn
from reachlearn import examples
from reachlearn.cli.commands import app
from reachlearn.experiment.schema import config_schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(yaml|python|sh)(?: title="(.+)")?\n((?s:.*?))^```', re.MULTILINE)
VOLUMES = {
    "van-der-pol": 13.73,
    "oscillator": 0.398,
    "nonpolynomial": 2.30,
    "double-integrator": 60,
    "cartpole": 0.256 * 600,
    "planar-quadrotor": 0.233 * 188_160,
    "pin": 0.997,
}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_of_a_page_run_in_order(page):
    ran = 0
    for language, name, text in BLOCK.findall(page.read_text("utf-8")):
        if name:
            write(name, text)
        elif language == "python":
            ran += bool(runpy.run_path(write("example.py", text)))
        else:
            ran += len([cli(*shlex.split(line)[1:]) for line in text.splitlines() if line.startswith("reachlearn ")])
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_key_name_and_command_is_documented():
    def words(schema):
        if isinstance(schema, dict):
            yield from (*schema.get("properties", ()), *schema.get("enum", ()))
        for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
            yield from words(part)

    documented = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("config.md", "systems.md"))
    assert set(words(config_schema())) - set(re.findall(r"[\w-]+", documented)) == set()
    commands = (ROOT / "docs" / "commands.md").read_text("utf-8")
    assert all(f"`{command.callback.__name__}" in commands for command in app.registered_commands)


def test_the_schema_takes_every_shipped_config_and_no_misspelt_key():
    validator = jsonschema.Draft202012Validator(config_schema())
    for file in CONFIGS.glob("*.yaml"):
        validator.validate(yaml.safe_load(file.read_text("utf-8")))
    for wrong in ({"budjet": 1}, {"estimator": "gpp"}, {"selection": {"bach": 1}}, {"system": {"state": []}}):
        assert not validator.is_valid(wrong)


@pytest.mark.parametrize("name", examples.titles())
def test_a_shipped_config_runs(name):
    examples.write(name, Path(), force=False)
    if name == "fmu":
        subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "room.py"], check=True)
    smaller = {"evaluation": {"grid": 60} if name == "pin" else "none"}
    if name in ("tora-backward", "quadrotor-backward", "cwh-backward", "nonpolynomial", "mpc-in-loop"):
        smaller |= {"budget": 800 if name == "nonpolynomial" else 60, "guarantee": "none"}
    if name in ("tora-backward", "quadrotor-backward"):  # cartpole and planar-quadrotor test the default estimator
        smaller["estimator"] = "gp"
    if name == "double-integrator":
        smaller |= {"oracle.active": 400, "oracle.labels": 300}
    summary = reachlearn.run(f"{name}.yaml", overrides=smaller).summary
    assert (summary["status"], summary["unmet"], summary["unknown"]) == (
        "waiting" if name == "manual" else "done",
        [],
        0,
    )
    if name in VOLUMES:
        assert summary["volume"] == pytest.approx(VOLUMES[name], rel=0.15 if name in ("pin", "oscillator") else 0.03)


def test_a_learned_terminal_set_keeps_the_cart_off_the_wall(capsys):
    runpy.run_path(ROOT / "examples" / "terminal_set.py", run_name="__main__")
    wall, without, with_set = np.array(re.findall(r"\d+\.\d+", capsys.readouterr().out), float)
    assert wall - 0.3 < with_set < wall < without


def test_each_layer_imports_only_what_the_architecture_allows():
    rows = re.findall(r"^\| (`.*?) \|.*\|(.*)\|$", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.MULTILINE)
    allowed = {}
    for names, may in rows:
        names = re.findall(r"`(\w+)", names)
        permitted = {*allowed, *names} if "all of the above" in may else set(re.findall(r"`(\w+)", may))
        allowed |= {name: permitted | {name} for name in names}
    found = set()
    for file in (ROOT / "reachlearn").rglob("*.py"):
        layer = file.relative_to(ROOT / "reachlearn").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("reachlearn") and layer != "__init__":
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                found |= {(layer, name) for name in used if name in allowed and name not in allowed.get(layer, ())}
    assert found == {("results", "report"), ("__main__", "cli")}
