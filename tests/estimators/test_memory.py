"""What `nbytes_` counts, and the arrays that a call holds at once."""

import gc
import sys
import tracemalloc
import types

import numpy as np
import pandas as pd
import pytest

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid
from dill_learn._core.table import SumTable
from dill_learn._pyramid.lattices.nested.base import Targets


def held_bytes(root):
    """Of all the arrays and text that can be reached. Untouched spare room is not memory."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen or isinstance(thing, type | types.ModuleType | types.FunctionType):
            continue
        seen.add(id(thing))
        if isinstance(thing, SumTable):
            total += thing.nbytes
            waiting.append(thing.solved)
        elif isinstance(thing, np.ndarray):
            total += thing.nbytes
            waiting += thing.ravel().tolist() if thing.dtype == object else []
        else:
            total += sys.getsizeof(thing) if isinstance(thing, str) else 0
            waiting += [*gc.get_referents(thing), *(thing if isinstance(thing, dict) else ())]
    return total


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def named_columns(random):
    names = [f"the reading of sensor number {j}" for j in range(2000)]
    return pd.DataFrame(random.normal(size=(40, 2000)), columns=names), np.arange(40) % 2


def long_labels(random):
    labels = np.array([f"{k} {'of a long name ' * 70}" for k in range(300)], object)
    return random.normal(size=(300, 1)), labels


def ids(random):
    user, shop = random.integers(300, size=(2, 4000))
    X = pd.DataFrame({"user": user.astype(str), "shop": shop, "x": random.normal(size=4000)})
    return X, np.sin(user) + np.sin(shop) + X.x > 0


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (named_columns, {"layout": Pyramid(replan=False)}),
        (long_labels, {"layout": Grid(10.0)}),
        (ids, {"layout": Pyramid(replan=False)}),
        (ids, {"cell": "rbf"}),
        (ids, {"forgetting": "auto"}),
    ],
)
def test_nbytes_counts_what_the_model_holds(table, settings):
    X, y = table(np.random.default_rng(0))
    model = LatticeClassifier(**settings).fit(X, y)
    model.predict(X)
    assert held_bytes(model._fitted) <= 1.02 * model.nbytes_


def test_too_many_outputs_are_refused_unread():
    X, y = np.zeros((10**6, 1)), np.broadcast_to(0.0, (10**6, 4097))
    for targets in y, y[:2].tolist():
        with pytest.raises(ValueError, match="4,097 columns, and the limit is 4,096"):
            LatticeRegressor().fit(X[: len(targets)], targets)


def test_labels_are_predicted_without_every_rows_probabilities():
    X = np.random.default_rng(0).normal(size=(40_000, 2))
    model = LatticeClassifier(layout=Pyramid(n_lattices=1), cell="vector", n_jobs=1)
    model.fit(X[:1000], np.arange(1000)).predict(X[:9])
    assert peak_bytes(lambda: model.predict(X)) < 8 * 1000 * len(X) / 2


def test_cells_are_coarsened_before_new_classes_widen_them():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    model = LatticeClassifier(cell="vector", layout=Pyramid(replan=False), max_memory="20MB")
    model.fit(X, 1 * (np.sin(9 * X).prod(axis=1) > 0))
    assert 8 * 2000 * model.n_cells_ > 300e6
    with pytest.warns(UserWarning, match="coarsened"):
        assert peak_bytes(lambda: model.partial_fit(X[:1], [1], classes=np.arange(2000))) < 100e6


def test_a_sketch_of_many_classes_keeps_distances():
    y = np.random.default_rng(0).integers(2000, size=(70_000, 1)).astype(float)
    sketch = Targets(y, np.ones(len(y)), True, 2000).sketch()
    first, second = (y[:, 0] < 100), (y[:, 0] >= 1900)
    distance = np.sum((sketch[first].mean(axis=0) - sketch[second].mean(axis=0)) ** 2)
    assert sketch.shape[1] == 64
    assert distance == pytest.approx(2 / 100, rel=0.5)
