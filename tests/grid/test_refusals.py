import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

from dill_learn import AdaptiveRadius, Grid, KNearest, LatticeRegressor, Radius
from dill_learn.cells import MLP, RBF, SGDLinear
from dill_learn.projections import Columns, PCAProjection
from dill_learn.similarities import Gaussian
from dill_learn.targets import LeastChange, NeuralField, TargetRule

X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
y = X[:, 0]


def assert_refused_whole(model, rows, targets, error, message):
    def state():
        sizes = model.n_cells_, model.n_samples_seen_, model.nbytes_
        return sizes, model.predict(3 * X[:50]).tolist(), model.support(X[:50]).tolist()

    before = state()
    with pytest.raises(error, match=message):
        model.partial_fit(rows, targets)
    assert state() == before


@pytest.mark.parametrize("cell", ["vector", MLP(4), KNeighborsRegressor()], ids=repr)
def test_max_memory_refuses_a_call_whole(cell):
    model = LatticeRegressor(cell=cell, layout=Grid(0.001), max_memory="300kB").fit(X[:9], y[:9])
    advice = "None of them was learned. Raise max_memory, or use a larger spacing.*projection"
    assert_refused_whole(model, X, y + 1, MemoryError, advice)
    assert model.partial_fit(X[:12], y[:12]).nbytes_ <= 300_000
    assert model.set_params(max_memory="1GB").partial_fit(X[:500], y[:500]).n_samples_seen_ == 521


def test_a_stream_never_passes_max_memory():
    model = LatticeRegressor(layout=Grid(0.001), max_memory="300kB")
    with pytest.raises(MemoryError):
        for rows in np.split(np.arange(3000), 100):
            assert model.partial_fit(X[rows], y[rows]).nbytes_ <= 300_000
    assert model.nbytes_ > 200_000


def test_a_refusal_in_a_late_round_undoes_the_earlier_ones():
    model = LatticeRegressor(layout=Grid(0.5)).fit(X, y)
    rows = np.vstack([np.tile(X, (23, 1)), [[1e300, 0]]])
    assert_refused_whole(model, rows, np.ones(len(rows)), ValueError, "overflow")


def test_coordinates_that_would_overflow_are_refused():
    model = LatticeRegressor(layout=Grid(1e-3)).fit(X[:50], y[:50])
    assert_refused_whole(model, [[0, 0], [0, 1e14]], [1, 1], ValueError, r"1e\+14 would overflow")
    with pytest.raises(ValueError, match="overflow"):
        model.predict([[-1e14, 0]])


class Overshoot(TargetRule):
    def targets(self, outputs, weights, target):
        return outputs + 2.5 * (target - weights @ outputs)


UNNORMALISED = {"neighborhood": Radius(3.0), "similarity": Gaussian(9.0, normalize=False)}


@pytest.mark.parametrize(
    ("cell", "layout"),
    [
        ("vector", Grid(targets=NeuralField(), **UNNORMALISED)),
        ("vector", Grid(targets=NeuralField(), max_rounds=1000, **UNNORMALISED)),
        ("vector", Grid(targets=Overshoot(), batch_size=3000, max_rounds=1000)),
        (SGDLinear(eta0=100), Grid()),
        (SGDLinear(eta0=100), Grid(batch_size=3000)),
    ],
)
def test_divergence_is_refused(cell, layout):
    model = LatticeRegressor(cell=cell, layout=layout).fit([[50.0, 50.0]], [0.0])
    assert_refused_whole(
        model, X[:1200], y[:1200] + 1, FloatingPointError, "diverged.*smaller step"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layout__spacing": 0}, "spacing of Grid must be a finite number above 0, not 0"),
        ({"layout__spacing": np.nan}, "spacing"),
        ({"layout__spacing": "1"}, "spacing"),
        ({"layout__batch_size": 0.5}, "batch_size"),
        ({"layout__max_rounds": 0}, "max_rounds"),
        ({"layout__tolerance": -1}, "tolerance"),
        ({"layout__fallback": "nan"}, "'mean' or 'zero'"),
        ({"layout__neighborhood": 5}, "dill_learn.neighborhoods.Neighborhood"),
        ({"layout__neighborhood": KNearest}, "an instance"),
        ({"layout__neighborhood": KNearest(10**7)}, "k of KNearest.*10,000"),
        ({"layout__neighborhood": KNearest(growth=1)}, "growth"),
        ({"layout__neighborhood": Radius(-1)}, "r of Radius"),
        ({"layout__neighborhood": Radius(1e4)}, "more than 100,000 grid points"),
        ({"layout__neighborhood": AdaptiveRadius(scale=-1)}, "scale"),
        ({"layout__similarity": Gaussian(0)}, "variance"),
        ({"layout__targets": LeastChange(step=2)}, "step"),
        ({"layout__projection": "pca"}, "projection of Grid"),
        ({"layout__projection": PCAProjection(0)}, "n_components"),
        ({"layout__projection": Columns("ab")}, "list of names"),
        ({"layout__projection": Columns([2])}, "2 unnamed columns"),
        ({"cell": "tree"}, "cell must be"),
        ({"cell": StandardScaler()}, "cell must be"),
        ({"cell": KNeighborsRegressor}, "cell must be"),
        ({"cell": RBF(0)}, "n_neurons"),
        ({"cell": LogisticRegression()}, "is a classifier"),
        ({"forgetting": 100}, "takes no forgetting"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        LatticeRegressor(layout=Grid()).set_params(**settings).fit(X[:5], y[:5])


def test_intervals_are_refused_with_a_reason():
    with pytest.raises(ValueError, match=r"cannot give an interval.*Pyramid"):
        LatticeRegressor(layout=Grid()).fit(X[:5], y[:5]).predict_interval(X[:5])
