"""A value that a column of a few categories did not have when the model was planned."""

import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, serving
from tests.pyramid.test_time import quick, sales

OLD, ALL = ["p", "q", "r"], ["p", "q", "r", "new"]


def rows(n, values, effect, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    table["shop"] = random.choice(values, n)
    level = table["shop"].map({"p": 0, "q": 1, "r": -1, "new": effect})
    return table.assign(y=np.sin(table["a"]) + table["b"] + level + 0.1 * random.normal(size=n))


def updated(effect, cell="auto", sample_size=10_000):
    layout = Pyramid(n_lattices=2, sample_size=sample_size, effort="fast")
    model = LatticeRegressor(cell=cell, layout=layout).fit(rows(3000, OLD, effect, 0), "y")
    return model.partial_fit(rows(400, ALL, effect, 1), "y")


@pytest.mark.parametrize("cell", ["auto", "vector", "linear", "rbf"])
@pytest.mark.parametrize("sample_size", [10_000, 2000])
def test_it_is_learned_from_the_first_update(cell, sample_size, tmp_path):
    model, new = updated(5, cell, sample_size), rows(500, ["new"], 5, 2)
    assert abs((model.predict(new) - new["y"]).mean()) < 0.5
    if cell == "rbf":
        model.export(tmp_path / "model.lattice")
        served = serving.load(tmp_path / "model.lattice").predict_one(new.iloc[0, :3].to_dict())
        assert served == pytest.approx(model.predict(new[:1])[0], abs=0.05)


def test_one_that_is_like_the_others_costs_no_plan():
    assert updated(0)._model.state.planner.n_plans == 1


def test_a_classifier_learns_it_from_small_calls():
    def labelled(*arguments):
        return rows(*arguments).assign(y=lambda table: table["y"] > 1)

    layout = Pyramid(n_lattices=2, effort="fast")
    model = LatticeClassifier(cell="rbf", layout=layout).fit(labelled(3000, OLD, 5, 0), "y")
    for seed in range(1, 11):
        model.partial_fit(labelled(10, ["new"], 5, seed), "y")
    assert model.score(labelled(500, ["new"], 5, 99), "y") > 0.9


def test_a_model_that_forecasts_learns_it_too():
    def days(first, stop, share_new):
        table = sales(first, stop)
        is_new = np.arange(len(table)) % 10 < 10 * share_new
        kind = np.where(is_new, "new", np.array(OLD)[table.index % 3])
        return table.assign(kind=kind, y=table["y"] + 5 * is_new)

    model = quick().fit(days(0, 200, 0), "y")
    for day in range(200, 210):
        model.partial_fit(days(day, day + 1, 0.2), "y")
    new = days(210, 213, 1)
    assert abs((model.predict(new) - new["y"]).mean()) < 2
