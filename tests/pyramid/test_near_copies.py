"""Validation keeps near copies together, so that learning by heart does not pass for skill."""

import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor

VOCABULARY = np.array([f"w{a}{b}{c}" for a in "bcdfghklmn" for b in "aeiou" for c in "prstvxzj"])


def found_copies(model):
    return model.planning_log_["candidate"].str.contains("near copies").any()


def customers(n, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n, 6)), columns=list("abcdef"))
    X["region"] = random.choice(["north", "south", "east"], n)
    return X.assign(y=X["a"] + X["b"] + random.normal(size=n), snapshot=0, balance=0.0)


def snapshots(known):
    random = np.random.default_rng(0)
    return pd.concat(
        [known.assign(snapshot=k, balance=random.normal(size=len(known))) for k in range(5)]
    )


def posts(n, seed, copies=1):
    """A post's words say a little of its label. A repost has two of its 30 words changed."""
    random = np.random.default_rng(seed)
    words = random.integers(0, len(VOCABULARY), (n, 30))
    labels = (words < 40).sum(axis=1) + random.normal(0, 2.5, n) > 3
    words = np.tile(words, (copies, 1))
    for _ in range(2):
        changed = random.integers(0, 30, len(words))
        words[np.arange(len(words)), changed] = random.integers(0, len(VOCABULARY), len(words))
    texts = [" ".join(line) for line in VOCABULARY[words]]
    return pd.DataFrame({"text": texts, "y": np.tile(labels, copies)})


def log_loss(model, rows):
    return -np.log(model.predict_proba(rows)[np.arange(len(rows)), rows["y"].astype(int)]).mean()


@pytest.mark.parametrize("streamed", [False, True])
def test_intervals_hold_for_new_customers_after_snapshots_of_old_ones(streamed):
    rows, model = snapshots(customers(1200, 0)), LatticeRegressor()
    for _, call in rows.groupby("snapshot") if streamed else [(0, rows)]:
        model.partial_fit(call, "y")
    new = customers(2000, 1).assign(snapshot=2)
    low, high = model.predict_interval(new, coverage=0.9).T
    assert found_copies(model) and model.score(new, "y") > 0.6
    assert np.mean((low <= new["y"]) & (new["y"] <= high)) == pytest.approx(0.9, abs=0.04)


def test_probabilities_hold_for_new_customers():
    known, new = (customers(n, n).assign(y=lambda rows: rows["y"] > 0) for n in (1200, 2000))
    once, often = (LatticeClassifier().fit(rows, "y") for rows in (known, snapshots(known)))
    assert found_copies(often) and not found_copies(once)
    assert log_loss(often, new) < log_loss(once, new) + 0.03


def test_probabilities_hold_for_new_posts_after_reposts():
    once, often = (LatticeClassifier().fit(posts(1200, 0, copies), "y") for copies in (1, 4))
    new = posts(2000, 1)
    assert found_copies(often) and not found_copies(once)
    assert log_loss(often, new) < log_loss(once, new) + 0.005 < np.log(2)


def test_rows_that_share_only_an_id_or_have_few_kinds_are_no_copies():
    rows = customers(3000, 0)
    rows["shop"] = np.arange(3000) % 500
    assert not found_copies(LatticeRegressor().fit(rows, "y"))
    assert not found_copies(LatticeRegressor().fit(rows.round(), "y"))
