"""FMUs: declared steps and limits, and conditions between periods, against FMPy and against the equations."""

import subprocess
import sys

import fmpy
import numpy as np
import pytest
from support import write

import reachlearn
from reachlearn import InputError
from reachlearn.answers import INSIDE, OUTSIDE, UNKNOWN

SOURCE = """
import math
from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real

class Models(Fmi2Slave):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.x1 = self.x2 = self.x1_start = self.x2_start = self.model = self.u = self.tolerance = 0.0
        self.rate, self.tick_count = 1.0, 0
        for name in ("x1_start", "x2_start", "model", "rate"):
            self.register_variable(Real(name, causality=Fmi2Causality.parameter, variability=Fmi2Variability.fixed))
        self.register_variable(Real("u", causality=Fmi2Causality.input))
        for name in ("x1", "x2"):
            self.register_variable(Real(name, causality=Fmi2Causality.output))

    def exit_initialization_mode(self):
        self.x1, self.x2 = self.x1_start, self.x2_start

    def do_step(self, time, size):
        models = [self.rotate, self.step_van_der_pol, self.step_euler, self.step_ticks]
        [*models, self.step_rounded, self.step_constant][int(self.model)](time, size)
        return self.x1 < 1e7

    def rotate(self, time, size):
        cosine, sine = math.cos(self.rate * size), math.sin(self.rate * size)
        self.x1, self.x2 = cosine * self.x1 + sine * self.x2, cosine * self.x2 - sine * self.x1

    def step_van_der_pol(self, time, size):
        count = math.ceil(size / 0.005)
        for _ in range(count):
            x1, x2, h = self.x1, self.x2, size / count
            m1, m2 = x1 + h / 2 * x2, x2 + h / 2 * ((1 - x1 * x1) * x2 - x1)
            self.x1, self.x2 = x1 + h * m2, x2 + h * ((1 - m1 * m1) * m2 - m1)

    def step_euler(self, time, size):
        self.x1, self.x2 = self.x1 + size * (self.u + self.rate * self.x2), self.x2 + size * (time - self.x2)

    def step_ticks(self, time, size):
        while (self.tick_count + 1) * 0.1 <= time + size + 1e-9:
            self.x1, self.tick_count = self.x1 + 0.1, self.tick_count + 1

    def step_rounded(self, time, size):
        for _ in range(round(size / 0.01)):
            self.rotate(time, 0.01)

    def step_constant(self, time, size):
        self.rotate(time, 0.1)
"""
ROTATION, VAN_DER_POL, EULER, TICKS, ROUNDED, CONSTANT = range(6)


@pytest.fixture(scope="module")
def fmu_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fmu")
    write(directory / "models_unit.py", SOURCE)
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "models_unit.py"], cwd=directory, check=True)
    return str(directory / "Models.fmu")


@pytest.fixture
def description(fmu_file, monkeypatch):
    """The model description, for a test to edit. pythonfmu writes FMI 2 alone, and no limits."""
    model_description = fmpy.read_model_description(fmu_file)
    monkeypatch.setattr(fmpy, "read_model_description", lambda *_, **__: model_description)
    return model_description


@pytest.fixture
def simulate(fmu_file):
    def simulate_model(model, points, system=(), rate=1, initial=(), **question):
        fmu = {"file": fmu_file, "start": {"x1": "x1_start", "x2": "x2_start"}}
        system = {"states": ["x1", "x2"], "fmu": fmu, "parameters": {"model": model, "rate": rate}, **dict(system)}
        forward = {"initial": {"x1": [0, 1], "x2": [0, 1], **dict(initial)}, **question}
        return reachlearn.simulate({"system": system, "forward": forward, "workers": 0}, points)

    return simulate_model


def test_a_van_der_pol_peak_between_periods_is_a_violation(simulate):
    points = np.random.default_rng(0).uniform([2.19, 3.39], [2.21, 3.41], (100, 2))
    question = {"time": 2, "constraints": "x1 <= 2.6"}
    answers = simulate(VAN_DER_POL, points, {"period": 1}, **question)
    equations = {"derivative": {"x1": "x2", "x2": "(1 - x1^2)*x2 - x1"}, "period": 1}
    expected = reachlearn.simulate(
        {"system": equations, "forward": {"initial": {"x1": 0, "x2": 0}, **question}}, points
    )
    assert answers.trajectories[:, :, 0].max() < 2.6
    assert (answers.labels == OUTSIDE).sum() == 100
    np.testing.assert_allclose(answers.margins, expected.margins, atol=1e-3)


@pytest.mark.parametrize(("length_unit", "time_unit"), [(1, 1), (1e-6, 1e6), (1e6, 1e-6)])
def test_a_peak_between_communication_points_is_resolved_in_any_units(length_unit, time_unit, simulate):
    points = np.array([[0, 1 + 1e-8], [0, 1 - 1e-8]]) * length_unit
    question = {"time": 3 * time_unit, "constraints": f"x1 <= {length_unit}"}
    answers = simulate(ROTATION, points, {"period": time_unit}, 1 / time_unit, **question)
    assert answers.labels.tolist() == [OUTSIDE, INSIDE]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ({"constraints": "abs(x1 - 0.5) >= 1e-6"}, OUTSIDE),
        ({"target": "abs(x1 - 0.5) <= 1e-6", "reach": "any"}, INSIDE),
        ({"target": "x1 >= 0.5", "constraints": "x1 <= 0.500001", "reach": "any"}, INSIDE),
        ({"target": "x1 >= 0.5", "constraints": "x1 <= 0.499999", "reach": "any"}, OUTSIDE),
        ({"constraints": "not 0.50001 <= t <= 0.50002 or x1 <= 0"}, OUTSIDE),
    ],
    ids=str,
)
def test_a_brief_event_between_periods_counts(question, expected, simulate):
    assert simulate(ROTATION, [[0, 1]], {"period": 1}, time=1, **question).labels[0] == expected


@pytest.mark.parametrize(("model", "period"), [(ROUNDED, 0.1), (ROUNDED, 0.5), (CONSTANT, 0.1)])
@pytest.mark.parametrize("time", [2, 6, 10])
def test_monitoring_keeps_the_trajectory_of_an_fmu_with_an_undeclared_step(model, period, time, simulate):
    points = [[0, 0], [0, 0.999], [0, 1.001]]  # at rest, and on each side of the bound
    answers = simulate(model, points, {"period": period}, time=time, constraints="x1 <= 1")
    assert answers.labels.tolist() == [INSIDE, INSIDE, OUTSIDE]
    expected = 0.999 * np.sin(np.linspace(0, time, round(time / period) + 1))
    np.testing.assert_allclose(answers.trajectories[1, :, 0], expected, atol=1e-9)


def test_a_declared_step_is_not_refined_if_the_fmu_rounds_to_it(simulate, description):
    description.defaultExperiment = fmpy.model_description.DefaultExperiment(stepSize="0.01")
    answers = simulate(ROUNDED, [[0, 1 - 1e-8]], {"period": 1}, time=2, constraints="x1 <= 1")
    assert answers.trajectories[0, -1, 0] == pytest.approx(np.sin(2))


def test_an_euler_step_is_subdivided_although_the_result_changes(simulate):
    answers = simulate(EULER, [[0, 1]], {"period": 4}, time=4, constraints="x1 <= 100")
    assert answers.trajectories[0, -1, 1] == pytest.approx(3 + 2 * np.exp(-4), rel=1e-3)


def test_a_control_law_is_monitored_as_it_is_held(simulate):
    system = {"period": 1, "inputs": ["u"], "controller": {"u": "sin(pi * t)"}}
    assert simulate(EULER, [[0, 0]], system, time=2, constraints="u <= 0.5").labels[0] == INSIDE


def test_a_target_that_is_reached_before_a_step_fails_counts(simulate):
    system, question = {"period": 1}, {"time": 1, "reach": "any"}
    assert simulate(ROTATION, [[0, 1e8]], system, target="x1 >= 1e6", **question).labels[0] == INSIDE
    assert simulate(ROTATION, [[0, 1e8]], system, target="x1 >= 5e7", **question).labels[0] == UNKNOWN


@pytest.mark.parametrize("constraints", [[], "x1 <= 1000"])
def test_the_default_experiment_applies_as_in_fmpy(constraints, simulate, description, fmu_file, monkeypatch):
    description.defaultExperiment = fmpy.model_description.DefaultExperiment(startTime=3, stepSize=0.1, tolerance=1e-9)
    start_values = {"x1_start": 1, "x2_start": 2, "model": EULER}
    expected = fmpy.simulate_fmu(fmu_file, stop_time=5, start_values=start_values, model_description=description)
    experiments = []
    monkeypatch.setattr(fmpy.fmi2.FMU2Slave, "setupExperiment", lambda _, **settings: experiments.append(settings))
    answers = simulate(EULER, [[1, 2]], {"period": 0.5}, time=2, constraints=constraints)
    np.testing.assert_allclose(answers.trajectories[0].T, [expected["x1"][::5], expected["x2"][::5]], rtol=1e-12)
    assert experiments[0]["tolerance"] == 1e-9


@pytest.mark.parametrize("declaration", ["fixed step", "default experiment"])
@pytest.mark.parametrize("question", [{"time": 2}, {"time": 23.1}, {"steps": 5}], ids=str)
def test_the_default_period_gives_no_stale_state(declaration, question, simulate, description):
    if declaration == "fixed step":
        description.coSimulation.fixedInternalStepSize = "0.1"
    else:
        description.defaultExperiment = fmpy.model_description.DefaultExperiment(stepSize="0.1")
    states = simulate(TICKS, [[0, 0]], **question).trajectories[0, :, 0]
    np.testing.assert_allclose(states, np.linspace(0, question.get("time", 0.5), len(states)))


@pytest.mark.parametrize(
    ("system", "question"), [({"period": 0.25}, {"time": 1}), ({}, {"time": 1.05}), ({}, {"time": 1, "steps": 4})]
)
def test_a_time_between_two_fixed_steps_is_refused(system, question, simulate, description):
    description.coSimulation.fixedInternalStepSize = "0.1"
    with pytest.raises(InputError, match=r"multiple of the FMU's fixed step of 0\.1 s"):
        simulate(TICKS, [[0, 0]], system, **question)


@pytest.mark.parametrize("name", ["x1", "x1_start", "rate"])
@pytest.mark.parametrize("is_declared_by_type", [False, True])
def test_a_range_beyond_the_limit_of_a_variable_is_refused(name, is_declared_by_type, simulate, description):
    variable = next(variable for variable in description.modelVariables if variable.name == name)
    if is_declared_by_type:
        variable.declaredType = fmpy.model_description.SimpleType(max="0.5")
    else:
        variable.max = "0.5"
    with pytest.raises(InputError, match=rf"starts at 1, but the FMU limits '{name}' to \[-inf, 0.5\]"):
        simulate(ROTATION, [[0, 0]], time=1)


def test_a_point_beyond_a_limit_is_refused_and_a_normal_draw_is_unknown(simulate, description):
    next(variable for variable in description.modelVariables if variable.name == "x1_start").min = "0"
    with pytest.raises(InputError, match="'x1' starts at -1"):
        simulate(ROTATION, [[-1, 0]], time=1)
    answers = simulate(ROTATION, [[-1, 0], [1, 0]], initial={"x1": {"normal": {"mean": 2, "std": 1}}}, time=1)
    assert answers.labels.tolist() == [UNKNOWN, INSIDE]
