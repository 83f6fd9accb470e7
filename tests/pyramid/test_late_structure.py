"""What starts to matter after the sample is full is learned about as well as by a fresh fit."""

import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAMPLE, EARLY, CALL, CALLS = 4000, 8000, 3000, 10
EFFECTS = np.random.default_rng(0).normal(size=(2, 150))


def rows(n, seed, news=None):
    random = np.random.default_rng([1, seed])
    X = pd.DataFrame(random.normal(size=(n, 4)), columns=list("abcd"))
    X["shop"], X["item"] = random.integers(0, 150, n), random.integers(0, 6, n).astype(str)
    X["seller"] = random.integers(0, 40, n).astype(str)
    y = X["a"] + np.abs(X["b"]) + random.normal(0, 0.5, n)
    if news == "column":
        y += 1.5 * X["c"]
    elif news == "ID":
        y += 1.5 * EFFECTS[0, X["shop"]]
    elif news == "pair":
        y += 1.5 * EFFECTS[1, X["seller"].astype(int)] * np.where(X["item"].astype(int) % 2, 1, -1)
    return X, y.to_numpy()


def labelled(n, seed, news=None):
    X, y = rows(n, seed)
    labels = np.where(y > 0.8, "high", "low")
    return X, np.where((X["d"] > 1.3) & (news is not None), "new", labels)


def skill(model, X, y):
    """In points: R², or the share of the base rates' log loss that is removed."""
    if isinstance(model, LatticeRegressor):
        return 100 * model.score(X, y)
    truth = np.searchsorted(model.classes_, y)
    said = model.predict_proba(X)[np.arange(len(y)), truth]
    return 100 * (1 - np.log(said).mean() / np.log(np.bincount(truth)[truth] / len(y)).mean())


@pytest.mark.parametrize("news", ["column", "ID", "pair", "class"])
def test_a_stream_comes_within_two_points_of_a_fresh_fit(news):
    kind, draw = (LatticeClassifier, labelled) if news == "class" else (LatticeRegressor, rows)
    stream, fresh = (kind(layout=Pyramid(sample_size=SAMPLE)) for _ in range(2))
    calls = [draw(EARLY, 0), *(draw(CALL, k, news) for k in range(1, 1 + CALLS))]
    test = draw(5000, 99, news)
    stream.partial_fit(*calls[0])
    unaware = 0 if news == "class" else skill(stream, *test)
    for X, y in calls[1:]:
        stream.partial_fit(X, y)
    fresh.fit(pd.concat([X for X, _ in calls]), np.concatenate([y for _, y in calls]))
    print(
        news,
        unaware,
        skill(stream, *test),
        skill(fresh, *test),
        stream._fitted.plan.describe(),
        fresh._fitted.plan.describe(),
    )  # DBG
    L = stream.planning_log_
    print(L[L.candidate.str.contains("plan|earlier")].iloc[:, :3].values.tolist())  # DBG
    assert skill(fresh, *test) > unaware + 25
    assert skill(stream, *test) > skill(fresh, *test) - 2
