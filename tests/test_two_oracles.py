import numpy as np
import pytest
from problems import anywhere, ball, learn, set_error, yes_no

import reachlearn


def petals(x):
    return np.hypot(*x.T) <= 0.6 + 0.15 * np.sin(3 * np.arctan2(*x.T) + 1)


def paired(weak, budget, **options):
    oracle = {"weak": {"python": weak, "batch": True}, "strong": {"python": petals, "batch": True}, **options}
    return yes_no(petals, 2, budget=budget) | {"oracle": oracle}


def timid(x):
    """Never wrong about inside, but it gives up on a fifth of the points."""
    return petals(x) & (np.sin(1e5 * x.sum(1)) < 0.8)


@pytest.mark.parametrize(("weak", "gain"), [(petals, 5), (timid, 1.5)])
def test_a_good_weak_oracle_saves_strong_calls(weak, gain):
    result = reachlearn.run(paired(weak, 80), False)
    assert result.summary["calls"] == 80 < result.summary["weak_calls"]
    assert set_error(result.set, petals) < set_error(learn(petals, budget=80).set, petals) / gain


@pytest.mark.parametrize("weak", [lambda x: ~petals(x), lambda x: petals(x / 1.1), lambda x: petals(x - 0.05), ball])
def test_a_wrong_weak_oracle_is_found_out(weak):
    assert set_error(reachlearn.run(paired(weak, 250), False).set, petals) < 0.01


def test_the_papers_method_brackets_the_disagreement_and_counts_each_phase():
    config = paired(lambda x: petals(x) & (x[:, 0] < 0.2), 400, method="disagreement", initial=100, active=150)
    config["oracle"] |= {"batch": 25, "labels": 200}
    result = reachlearn.run(config, "pair.h5")
    phases, points = result.summary["phases"], anywhere(result.set)
    assert phases["disagreement"] == {"calls": 250, "weak_calls": 250}
    assert phases["learn"]["calls"] < phases["learn"]["weak_calls"] / 2 == 100
    outer, inner = (
        reachlearn.load("pair.h5").sets[f"disagreement_{side}"].contains(points) for side in ("outer", "inner")
    )
    differ = petals(points) & (points[:, 0] >= 0.2)
    assert outer[inner].all()
    assert outer[differ].mean() > 0.99
    assert differ[inner].mean() > 0.99
    assert set_error(result.set, petals) < 0.03
    assert result.plot(kind="disagreement").has_data()


@pytest.mark.parametrize("method", ["correct", "disagreement"])
def test_a_stopped_run_resumes_to_the_same_samples_and_the_check_is_strong(method):
    calls = []

    def stopping(x):
        calls.append(x)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return petals(x)

    config = paired(timid, 150, method=method, initial=30, active=30, batch=10, labels=120) | {"guarantee": {}}
    unbroken = reachlearn.run(config, False)
    config["oracle"]["strong"]["python"] = stopping
    with pytest.raises(KeyboardInterrupt):
        reachlearn.run(config, "pair.h5")
    resumed = reachlearn.resume("pair.h5", config=config)
    np.testing.assert_array_equal(resumed.samples["points"], unbroken.samples["points"])
    assert resumed.summary["phases"]["check"] == {"calls": 45, "weak_calls": 0}
    assert resumed.summary["calls"] <= 150
