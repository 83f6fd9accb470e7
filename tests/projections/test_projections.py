import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.random_projection import GaussianRandomProjection

from dill_learn import Grid, LatticeClassifier, LatticeRegressor
from dill_learn.projections import (
    Columns,
    LDAProjection,
    PCAProjection,
    Projection,
    RandomProjection,
    TransformerProjection,
)

X, y = make_blobs(400, n_features=8, centers=3, random_state=0)
ONES = np.ones(len(X))


class Sum(Projection):
    def freeze(self, X, y, weight, seed):
        return np.ones((X.shape[1], 1))


EVERY = [
    RandomProjection(2),
    PCAProjection(2, n_rows=100),
    LDAProjection(2, n_rows=100),
    Columns([0, 3, -1]),
    TransformerProjection(GaussianRandomProjection(2), n_rows=100),
    Sum(),
]


def model(projection, **settings):
    return LatticeClassifier(layout=Grid(1.0, projection=projection, batch_size=10, **settings))


@pytest.mark.parametrize("projection", EVERY, ids=repr)
def test_contract(projection):
    """Frozen on the first rows, whatever calls they came in, and never moved afterwards."""
    whole, stream = model(projection).fit(X[:300], y[:300]), model(projection)
    for start in range(0, 300, 10):
        stream.partial_fit(X[start : start + 10], y[start : start + 10])
        assert stream.score(X[:10], y[:10]) > 0.6
    np.testing.assert_array_equal(stream.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_array_equal(stream.support(X), whole.support(X))
    assert stream._model.state.planner.held is None
    assert whole.score(X[300:], y[300:]) > 0.9


def test_the_random_matrix_is_the_authors():
    matrix = RandomProjection(3).freeze(X, y, ONES, 0)
    np.testing.assert_allclose(matrix.mean(axis=0), 0, atol=1e-15)
    np.testing.assert_allclose(matrix.std(axis=0), 1 / 8)
    assert (matrix != RandomProjection(3).freeze(X, y, ONES, 1)).all()
    np.testing.assert_array_equal(RandomProjection(2).freeze(X[:, :1], y, ONES, 0), [[1]])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(PCAProjection(2), PCA(2)), (LDAProjection(2), LinearDiscriminantAnalysis())],
)
def test_fitted_projections_equal_scikit_learns(ours, theirs):
    found = ours.freeze(X, y, ONES, 0).transform(X)
    np.testing.assert_allclose(np.abs(found), np.abs(theirs.fit_transform(X, y)), atol=1e-9)


@pytest.mark.parametrize("projection", [PCAProjection(3), LDAProjection(2), PCA(3)], ids=repr)
def test_a_stream_may_begin_with_one_row(projection):
    stream = model(projection)
    for i in range(40):
        stream.partial_fit(X[i : i + 1], y[i : i + 1])
        assert np.isfinite(stream.predict_proba(X[:3])).all()
    assert stream.n_samples_seen_ == 40
    assert stream.score(X[:40], y[:40]) > 0.9


def test_a_projection_sees_its_own_number_of_rows():
    seen = []

    class Watched(Sum):
        n_rows = 30

        def freeze(self, X, y, weight, seed):
            seen.append(len(X))
            return super().freeze(X, y, weight, seed)

    model(Watched(), scale=True).fit(X, y)
    assert seen == [30]


def test_fit_keeps_no_rows():
    assert model(PCAProjection(2)).fit(X, y)._model.state.planner.held is None


def test_a_fitted_transformer_is_used_as_it_is():
    frozen = FrozenEstimator(PCA(2).fit(X))
    found = model(frozen).fit(X[:50], y[:50]).predict_proba(X)
    expected = model(None).fit(frozen.transform(X[:50]), y[:50]).predict_proba(frozen.transform(X))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_columns_locate_but_cells_see_everything():
    frame = pd.DataFrame(X).add_prefix("x")
    layout = Grid(50.0, projection=Columns(["x1"]), max_rounds=20)
    fitted = LatticeRegressor(cell="linear", layout=layout).fit(frame, X[:, 5])
    assert fitted.n_cells_ == 5
    assert fitted.score(frame, X[:, 5]) > 0.999
    with pytest.raises(ValueError, match=r"'nope'.*x0"):
        model(Columns(["nope"])).fit(frame, y)


def test_lda_needs_classes():
    with pytest.raises(ValueError, match="needs classes"):
        LatticeRegressor(layout=Grid(projection=LDAProjection())).fit(X, X[:, 0])


def test_waiting_rows_stay_within_max_memory():
    stream = model(PCAProjection(2, n_rows=10_000)).set_params(max_memory="250kB")
    with pytest.raises(MemoryError, match="n_rows"):
        stream.partial_fit(np.tile(X, (5, 1)), np.tile(y, 5))


def test_a_transformer_that_never_fits_is_reported():
    with pytest.raises(ValueError, match="n_components=20"):
        model(PCA(20)).fit(X, y)
