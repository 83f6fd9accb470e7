"""Whatever is written as a record comes back equal, and nothing unknown is run."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import pickle
import sys
import threading
import warnings
import zoneinfo

import hypothesis.extra.numpy as hnp
import msgpack
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from hypothesis import given
from hypothesis import strategies as st
from sklearn import (
    calibration,
    discriminant_analysis,
    dummy,
    ensemble,
    feature_selection,
    gaussian_process,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone, is_classifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import make_pipeline

from dill_learn import CheckpointError, baselines
from dill_learn._checkpoint import Trust, encode, open_folder
from dill_learn._checkpoint.record import read_record, write_record
from dill_learn._format.decode import decode


def through(value, trusted=()):
    encoded = encode(value)
    return decode(encoded.tree, lambda p, _: [a.copy() for a in encoded.pools[p]], Trust(trusted))


def same(a, b):
    assert type(a) is type(b)
    if isinstance(a, np.ndarray | np.generic):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        assert a.tobytes() == b.tobytes() if a.dtype.kind not in "OT" else a.tolist() == b.tolist()
    elif isinstance(a, dict):
        same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            same(*pair)
    else:
        assert repr(a) == repr(b)


ARRAYS = hnp.arrays(
    hnp.scalar_dtypes() | hnp.unicode_string_dtypes() | hnp.byte_string_dtypes(),
    hnp.array_shapes(min_dims=0, min_side=0, max_side=40, max_dims=2),
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | ARRAYS
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(st.text() | st.integers() | st.tuples(st.booleans()), inner)
    ),
    max_leaves=12,
)


@given(TREES)
def test_any_tree_comes_back(value):
    same(through(value), value)


BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    "value",
    [
        np.array(["b", None, 3, (1, 2), b"x"], dtype=object),
        np.array([["é", "\ud800"]], dtype=object),
        np.array(["a", "bc"], dtype=np.dtypes.StringDType()),
        np.array([dt.date(2024, 2, 29), pd.Timestamp(1, tz=BERLIN), pd.Timedelta(5)], object),
        np.arange(3000).astype("M8[ms]"),
        np.arange(3000).astype("U7"),
        np.arange(6000.0)[::2],
        np.arange(3000, dtype=">i4"),
        np.zeros(900, np.dtype([("a", "u1"), ("b", "f8", 2)], align=True)),
        [np.float32(1.5), np.str_(""), np.datetime64("NaT"), np.bool_(True), np.dtype("f4")],
        [dt.datetime(2024, 10, 27, 2, 30, tzinfo=BERLIN, fold=1), dt.time(3), dt.timedelta(-1)],
        [pd.Timestamp("2024-01-01", tz="UTC"), pd.Period("2024-03"), pd.Interval(0, 1), pd.NA],
        [decimal.Decimal("1.10"), 2**200, -(2**63) - 1, 1j, {3}, frozenset("a"), range(3)],
        [
            collections.defaultdict(list, a=[1]),
            collections.deque([1], 5),
            collections.Counter("aa"),
        ],
        [np.log1p, np.float64, int, slice(1, None), pd.Index(["a"], name="n"), bytearray(b"a")],
    ],
    ids=lambda value: str(getattr(value, "dtype", type(value[0]).__name__)),
)
def test_labels_and_odd_values_keep_their_type(value):
    same(through(value), value)


def test_arrays_keep_their_order_and_are_writable():
    for size in (3, 100):
        array = through(np.asfortranarray(np.arange(size * size).reshape(size, size)))
        assert array.flags.f_contiguous and array.flags.writeable and array[0, 1] == 1


def test_sparse_matrices_and_generators_go_on():
    matrix = sp.csc_array(np.random.default_rng(0).normal(size=(9, 4)).clip(0))
    generators = np.random.RandomState(1), np.random.default_rng(1)
    for generator in generators:
        generator.normal()
    back, twins = through((matrix, generators))
    assert type(back) is type(matrix) and (back != matrix).nnz == 0
    assert [twin.normal() for twin in twins] == [generator.normal() for generator in generators]


def test_shared_and_cyclic_values_stay_so():
    array, cycle = np.zeros(3), []
    cycle.append(cycle)
    first, second, back = through((array, array, cycle))
    assert first is second and back[0] is back


def estimators():
    steps = preprocessing.FunctionTransformer(np.abs), preprocessing.StandardScaler()
    yield make_pipeline(*steps, feature_selection.SelectKBest(k=2), linear_model.Ridge())
    yield make_pipeline(preprocessing.SplineTransformer(), linear_model.LinearRegression())
    yield make_pipeline(preprocessing.KBinsDiscretizer(), linear_model.LogisticRegression())
    yield from (linear_model.SGDClassifier(average=True), linear_model.SGDRegressor())
    yield from (linear_model.Perceptron(), linear_model.PoissonRegressor(), linear_model.RidgeCV())
    yield from (naive_bayes.GaussianNB(), dummy.DummyClassifier(), svm.SVC(), svm.LinearSVR())
    yield from (neighbors.KNeighborsRegressor(), tree.DecisionTreeClassifier())
    yield neighbors.KNeighborsClassifier(algorithm="ball_tree", metric="manhattan")
    yield discriminant_analysis.LinearDiscriminantAnalysis()
    yield from (ensemble.RandomForestClassifier(3), ensemble.AdaBoostRegressor(n_estimators=3))
    yield ensemble.GradientBoostingClassifier(n_estimators=2)
    yield ensemble.HistGradientBoostingRegressor(max_iter=2)
    yield ensemble.VotingRegressor([("ridge", linear_model.Ridge())])
    yield neural_network.MLPClassifier((3,), max_iter=3, random_state=0)
    yield gaussian_process.GaussianProcessRegressor()
    yield calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2)
    yield from (baselines.IncrementalELM(), baselines.LearnPlusPlus(), baselines.IncrementalLVQ())
    yield from (baselines.IncrementalSVM(), baselines.OnlineRandomForest())


def check_estimator_comes_back(estimator):
    X = np.random.default_rng(0).normal(size=(120, 3))
    y = (X[:, 0] > 0) + 1 * (X[:, 1] > 0)
    y = y if is_classifier(estimator) else y.astype(float)
    assert type(through(estimator)) is type(estimator)
    estimator = clone(estimator).fit(X, y)
    back = through(estimator)
    np.testing.assert_array_equal(back.predict(X), estimator.predict(X))
    if hasattr(estimator, "partial_fit") and estimator.get_params().get("random_state") is not None:
        results = [model.partial_fit(X + 1, y).predict(X) for model in (back, estimator)]
        np.testing.assert_array_equal(*results)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", list(estimators()), ids=lambda e: type(e).__name__)
def test_fitted_estimators_need_no_trust_and_no_pickle(estimator, monkeypatch):
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    check_estimator_comes_back(estimator)
    monkeypatch.setattr(pickle, "loads", None)
    through(estimator)


@pytest.mark.parametrize("name", ["lightgbm.LGBMClassifier", "xgboost.XGBRegressor"])
def test_boosters_need_no_trust(name):
    package, kind = name.split(".")
    check_estimator_comes_back(
        getattr(pytest.importorskip(package), kind)(n_estimators=2, n_jobs=1)
    )


def test_names_are_the_public_ones():
    named = encode([linear_model.Ridge(), baselines.IncrementalELM()]).named
    assert list(named) == ["sklearn.linear_model.Ridge", "dill_learn.baselines.IncrementalELM"]


def test_another_scikit_learn_version_is_reported():
    state = ["dict", "_sklearn_version", "0.1"]
    node = ["new", "sklearn.linear_model.Ridge", ["tuple"], state, ["tuple"], ["tuple"]]
    with pytest.warns(InconsistentVersionWarning):
        decode(msgpack.packb([{}, [node[1]], node]), None, Trust())


@dataclasses.dataclass(frozen=True, slots=True)
class Own:
    value: int


class Colour(enum.Enum):
    RED = 1


def own_function(x):
    return x


@pytest.mark.parametrize(
    ("value", "code"), [(Own(1), Own), (Colour.RED, Colour), (own_function, own_function)]
)
def test_own_code_loads_only_when_trusted(value, code):
    with pytest.raises(CheckpointError, match=rf"trusted=\['.*{code.__name__}'\]"):
        through(value)
    assert through(value, [code]) == value
    assert through(value, [f"{__name__}.{code.__name__}"]) == value


@pytest.mark.parametrize(
    "name",
    [
        "os.getcwd",
        "builtins.getattr",
        "numpy.load",
        "numpy.memmap",
        "sklearn.datasets.clear_data_home",
        "sklearn.base.copy.deepcopy",
        "dill_learn.load",
        "dill_learn.baselines._svm.np.load",
        "lightgbm.basic.Path",
        "this.s",
    ],
)
def test_the_allow_list_holds_only_estimators_and_their_parts(name):
    with pytest.raises(CheckpointError, match=r"does not know|cannot be imported"):
        Trust().resolve([name])
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("value", "cause"),
    [(lambda: 0, "lambda"), (threading.Lock(), "lock"), (Own(1).__repr__, "method")],
)
def test_what_cannot_be_saved_is_named(value, cause):
    with pytest.raises(CheckpointError, match=cause):
        encode({"cell": value})


def test_a_record_is_few_files_of_ordinary_zarr(tmp_path):
    rng, folder = np.random.default_rng(0), open_folder(tmp_path)
    tables = [rng.normal(size=(n, 3)) for n in rng.integers(200, 9000, 40)]
    value = {"tables": tables, "keys": np.zeros(5000, np.uint64), "tiny": [*np.eye(500, 4)]}
    record = write_record(folder, "training", value)
    same(read_record(folder, record, Trust()), value)
    assert sum(path.is_file() for path in tmp_path.rglob("*")) < 20
    with warnings.catch_warnings(action="error"):
        group = zarr.open_group(tmp_path / record.folder, mode="r")
        assert sorted(group.array_keys()) == ["float64", "tree", "uint64"]
    np.testing.assert_array_equal(group["float64"][:], np.concatenate(tables).ravel())


def test_thousands_of_estimators_are_three_files(tmp_path):
    fitted = linear_model.Ridge().fit([[0.0], [1.0]], [0.0, 1.0])
    cells, folder = [through(fitted) for _ in range(2000)], open_folder(tmp_path)
    back = read_record(folder, write_record(folder, "shard-0", cells), Trust())
    assert back[-1].predict([[2.0]]) == fitted.predict([[2.0]]) and back[0] is not back[1]
    assert sum(path.is_file() for path in tmp_path.rglob("*")) <= 6


def test_a_tree_with_more_outputs_than_it_lists_is_refused_before_it_allocates():
    classes = ["array", "<i8", [1], "C", bytes(8)]
    node = ["call", "sklearn.tree._tree.Tree", ["tuple", 2, classes, 2**31], None]
    with pytest.raises(CheckpointError, match="2147483648 outputs, and classes for 1"):
        decode(msgpack.packb([{}, [node[1]], node]), None, Trust())
