import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import SGDRegressor
from sklearn.naive_bayes import GaussianNB

from dill_learn import (
    CheckpointError,
    Grid,
    KNearest,
    LatticeClassifier,
    LatticeRegressor,
    Radius,
    load,
)
from dill_learn.cells import MLP
from dill_learn.neighborhoods import Neighborhood
from dill_learn.projections import LDAProjection, PCAProjection, TransformerProjection
from dill_learn.targets import NeuralField, TargetRule

X = np.random.default_rng(0).uniform(-1, 1, (150, 2))
y = np.sin(3 * X[:, 0]) * X[:, 1]
labels = np.where(np.arange(150) < 100, y > 0, 2)
weight = np.linspace(0.5, 2, 150)


def coarse(**settings):
    return Grid(1.5, neighborhood=KNearest(2), batch_size=45, **settings)


MODELS = {
    "vector": LatticeRegressor(layout=Grid(0.3, batch_size=30)),
    "converging": LatticeRegressor(layout=Grid(0.3, batch_size=70, max_rounds=9, tolerance=0.02)),
    "empty": LatticeRegressor(
        layout=Grid(neighborhood=Radius(0.12), targets=NeuralField(), batch_size=35)
    ),
    "mlp": LatticeClassifier(cell=MLP(3), layout=coarse(max_rounds=2)),
    "rbf": LatticeClassifier(cell="rbf", layout=coarse(projection=LDAProjection(1, n_rows=120))),
    "linear": LatticeRegressor(
        cell="linear", layout=coarse(projection=PCAProjection(1, n_rows=60))
    ),
    "sgd": LatticeRegressor(cell=SGDRegressor(), layout=coarse(scale=True)),
    "forest": LatticeRegressor(cell=RandomForestRegressor(2), layout=coarse()),
    "bayes": LatticeClassifier(
        cell=GaussianNB(), layout=coarse(projection=TransformerProjection(PCA(1), n_rows=120))
    ),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def lazy(values):
    return da.from_array(values, chunks=(32, *values.shape[1:]))


def teach(model, rows, convert=np.asarray):
    target = labels if isinstance(model, LatticeClassifier) else y
    return model.partial_fit(
        convert(X[rows]), convert(target[rows]), sample_weight=convert(weight[rows])
    )


def assert_same(model, expected, convert=np.asarray):
    method = "predict_proba" if isinstance(model, LatticeClassifier) else "predict"
    for name in (method, "support"):
        found = np.asarray(getattr(model, name)(convert(2 * X)))
        np.testing.assert_allclose(found, getattr(expected, name)(2 * X), rtol=1e-13, atol=1e-15)
    assert (model.n_cells_, model.n_samples_seen_) == (expected.n_cells_, expected.n_samples_seen_)


@every_model
def test_dask_equals_one_process(client, model):
    local, sharded = clone(model), clone(model)
    for rows in (slice(0, 100), slice(100, 150)):
        teach(local, rows)
        teach(sharded, rows, lazy)
    assert sharded.describe()["shards"] > 1
    assert_same(sharded, local, lazy)
    assert_same(sharded, local)


@every_model
def test_a_checkpoint_goes_on_as_the_model_does(model, tmp_path):
    model = teach(clone(model), slice(0, 100))
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert repr(loaded) == repr(model)
    assert_same(teach(loaded, slice(100, 150)), teach(model, slice(100, 150)))


def test_a_sharded_checkpoint_opens_in_one_process(client, tmp_path):
    model = teach(clone(MODELS["sgd"]), slice(0, 100), lazy)
    model.save(tmp_path / "m")
    assert_same(load(tmp_path / "m"), teach(clone(model), slice(0, 100)))


def test_own_plug_ins_travel_and_load_only_when_trusted(client, tmp_path):
    class Floor(Neighborhood):
        def points(self, x, spacing):
            return [np.floor(x / spacing)]

    class Even(TargetRule):
        def targets(self, outputs, weights, target):
            return outputs + (target - weights @ outputs)

    model = LatticeRegressor(layout=Grid(0.5, neighborhood=Floor(), targets=Even()))
    local = teach(clone(model), slice(None))
    assert_same(teach(model, slice(None), lazy), local, lazy)
    local.save(tmp_path / "m")
    with pytest.raises(CheckpointError, match=r"Even.*Floor"):
        load(tmp_path / "m")
    assert_same(load(tmp_path / "m", trusted=[Floor, Even]), local)


@pytest.mark.parametrize(("spread", "error"), [(1, MemoryError), (1e300, ValueError)])
def test_a_cluster_refuses_a_call_whole(client, spread, error):
    model = LatticeRegressor(layout=Grid(0.001, batch_size=1000), max_memory="300kB")
    expected = teach(clone(model), slice(0, 50))
    teach(model, slice(0, 50), lazy)
    many = np.random.default_rng(1).uniform(-1, 1, (2000, 2))
    many[-1] *= spread
    with pytest.raises((error, MemoryError) if spread == 1 else error):
        model.set_params(max_memory="300kB" if spread == 1 else "1GB")
        model.partial_fit(da.from_array(many), da.ones(2000))
    assert_same(model, expected)
