"""`unlearn` and `replan`: what is left of a customer whose rows have all been taken out."""

import numpy as np
import pandas as pd
import pytest

from dill_learn import Grid, LatticeRegressor, Pyramid, serving
from dill_learn._format import pickling
from dill_learn._pyramid.encoding.signals import _category_keys
from dill_learn._pyramid.lattices.keyed.means import value_keys

pytestmark = pytest.mark.filterwarnings("ignore:This unlearning may be approximate")


def orders(n, dated):
    random = np.random.default_rng(0)
    who, x = random.integers(25, size=n), random.normal(size=n)
    y = np.where(who == 7, 9.0, np.sin(who)) + np.sin(2 * x) + 0.3 * random.normal(size=n)
    rows = pd.DataFrame({"who": [f"c{k}" for k in who], "x": x, "y": y})
    if dated:
        rows["at"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(200, size=n), "D")
    return rows


def stored_words(model):
    """Every eight bytes that a checkpoint would hold of the plan, the sample and the cells."""
    state, shard = model._model.state, model._model.store.shard
    packed = pickling.pack([state.plan, state.planner, state.tails, shard])
    arrays = [array for pool in packed["arrays"].values() for array in pool]
    return packed["tree"] + b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("sample_size", [100_000, 1500])
def test_an_erased_customer_is_a_stranger_and_is_not_stored(sample_size, dated, tmp_path):
    rows = orders(3000, dated)
    theirs = rows[rows["who"] == "c7"]
    layout = Pyramid(n_lattices=2, sample_size=sample_size, effort="fast")
    model = LatticeRegressor(layout=layout, max_memory="10MB").fit(rows, "y")
    X = np.asarray(model._state.reader.features(theirs).matrix)
    traces = [X[0, :1], _category_keys(X[:1, 0]), value_keys(X[:1], np.array([0]))]
    traces += [*X[:, 1:2], *theirs[["y"]].to_numpy()]
    stored = stored_words(model)
    assert all(trace.tobytes() in stored for trace in traces[:3])

    model.unlearn(theirs, "y").replan()
    stored = stored_words(model)
    assert not [k for k, trace in enumerate(traces) if trace.tobytes() in stored]
    later = theirs.assign(at=pd.Timestamp("2025-08-01")) if dated else theirs
    model.export(tmp_path / "model")
    for predictor in (model, serving.load(tmp_path / "model")):
        for asked in (theirs, later):
            stranger = predictor.predict(asked.assign(who="nobody"))
            np.testing.assert_allclose(predictor.predict(asked), stranger, atol=1e-9)
    others = rows[rows["who"] != "c7"]
    assert model.score(others, "y") > 0.85


def test_replan_keeps_what_keyed_cells_know_of_rows_that_have_left_the_sample():
    random = np.random.default_rng(0)
    who = random.integers(3000, size=40_000)
    X, y = pd.DataFrame({"who": who.astype(str)}), np.sin(who) + 0.3 * random.normal(size=40_000)
    model = LatticeRegressor(layout=Pyramid(sample_size=2000)).fit(X[2000:], y[2000:])
    assert model.replan().score(X[:2000], y[:2000]) > 0.8


@pytest.mark.parametrize(
    "parameters", [{"layout": Pyramid(replan=False)}, {"layout": Grid()}, {"forgetting": 50}]
)
def test_a_model_that_cannot_plan_again_says_so(parameters):
    model = LatticeRegressor(**parameters).fit([[1], [2], [8], [9]], [1, 1, 5, 5])
    with pytest.raises(ValueError, match="cannot plan again"):
        model.replan()
