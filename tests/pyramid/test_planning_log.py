import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid


def choices_of(model):
    return model.planning_log_.drop_duplicates("candidate", keep="last").set_index("candidate")


@pytest.fixture(scope="module")
def booked():
    """Cancellations follow the agent, a number whose order means nothing, and the lead time."""
    random, n = np.random.default_rng(0), 6000
    X = pd.DataFrame(
        {
            "agent": random.integers(150, size=n),
            "room": random.integers(150, size=n),
            "lead_time": random.exponential(size=n),
            "meal": random.choice(["none", "half", "full"], n),
        }
    )
    odds = np.exp(1.5 * random.normal(size=150)[X["agent"]] + X["lead_time"] - 1)
    return LatticeClassifier().fit(X, random.random(n) < odds / (1 + odds))


def test_the_log_says_which_columns_were_keyed_and_why(booked):
    choices = choices_of(booked)
    agent, room, meal, lead_time = (
        choices.loc[f"keyed cells for {name!r}"] for name in ("agent", "room", "meal", "lead_time")
    )
    assert agent["kept"]
    assert agent["gain"] > 0.1
    assert f"{agent['gain']:.2%}" in agent["reason"]
    assert not room["kept"]
    assert room["gain"] <= max(room["noise"], room["cost"])
    assert meal["kept"]
    assert "category" in meal["reason"]
    assert not lead_time["kept"]
    assert "hardly ever repeat" in lead_time["reason"]


def test_the_log_agrees_with_the_lattices_that_the_model_has(booked):
    kept, lattices = choices_of(booked)["kept"], booked.describe()["plan"]["lattices"]
    assert kept["nested linear cells"] == ("linear" in lattices)
    assert kept["an rbf cell"] == ("rbf" in lattices)
    assert not kept["summed lattices"]
    assert "summed" not in lattices
    assert f"{kept.filter(like='keyed cells for').sum()} keyed" in lattices


def test_keys_are_not_logged_as_kept_when_the_blend_is_dropped():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1500, 2)), columns=["a", "b"])
    X["shop"] = random.choice(["north", "south"], len(X))
    choices = choices_of(LatticeRegressor().fit(X, X["a"] - 2 * X["b"]))
    assert not choices.loc["a blend of trees", "kept"]
    assert "less than 1%" in choices.loc["a blend of trees", "reason"]
    assert not choices.index.str.startswith("keyed").any()


def test_the_log_says_which_texts_keep_their_words():
    random, n = np.random.default_rng(0), 1500
    words = np.array([f"{a}{b}ing" for a in "bcdfghjklm" for b in "aeiou"])
    drawn = random.integers(len(words), size=(2, n, 5))
    X = pd.DataFrame(
        {"note": map(" ".join, words[drawn[0]]), "address": map(" ".join, words[drawn[1]])}
    )
    y = random.normal(size=len(words))[drawn[0]].sum(axis=1)
    choices = choices_of(LatticeRegressor(layout=Pyramid(n_lattices=2)).fit(X, y))
    assert choices.loc["the words of 'note'", "kept"]
    assert choices.loc["the words of 'note'", "gain"] > 0.5
    assert not choices.loc["the words of 'address'", "kept"]
