"""A model of rare events has their rate and most of the skill there is, in one call or in many."""

import numpy as np
import pytest

from benchmarks.rare_events import skill, table
from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_ROWS, LAYOUT = 300_000, Pyramid(sample_size=8000)


def test_150_events_give_half_the_best_skill_and_their_rate_also_in_a_stream():
    (X, y, _), (X_test, _, chance) = (table("machines", n, 2000, n) for n in (N_ROWS, 50_000))
    fitted, stream = LatticeClassifier(layout=LAYOUT).fit(X, y), LatticeClassifier(layout=LAYOUT)
    for rows in np.array_split(np.arange(N_ROWS), 12):
        stream.partial_fit(X.iloc[rows], y[rows])
    ours, streamed = (model.predict_proba(X_test)[:, 1] for model in (fitted, stream))
    assert skill(ours, chance) > skill(chance, chance) / 2
    assert skill(streamed, chance) > skill(ours, chance) - 2
    assert [ours.mean(), streamed.mean()] == pytest.approx([y.mean()] * 2, rel=0.15)
    assert stream.planning_log_["reason"].str.contains("rare events have doubled").any()


def test_holding_out_a_tenth_of_the_events_does_not_raise_the_rate_that_ids_give():
    random = np.random.default_rng(0)
    shops = random.integers(0, 100, N_ROWS)
    y = random.random(N_ROWS) < random.gamma(1, 0.005, 100)[shops]
    X = np.column_stack([shops, random.normal(size=N_ROWS)])
    model = LatticeClassifier(layout=Pyramid(sample_size=30_000), column_kinds={0: "category"})
    assert model.fit(X, y).predict_proba(X[:50_000])[:, 1].mean() == pytest.approx(y.mean(), 0.04)


def test_nested_cells_alone_keep_a_rate_far_below_their_usual_floor():
    X, y, _ = table("machines", N_ROWS, 5000, 0)
    model = LatticeClassifier(cell="vector", layout=LAYOUT).fit(X, y)
    X_test = table("machines", 50_000, 5000, 1)[0]
    assert model.predict_proba(X_test)[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)


@pytest.mark.parametrize("loss", ["tweedie", "squared"])
def test_rare_large_amounts_keep_their_total_and_are_ranked(loss):
    (X, y, _), (X_test, _, chance) = (table("payments", n, 1000, n) for n in (N_ROWS, 50_000))
    amounts = y * np.random.default_rng(0).gamma(2, 500, N_ROWS)
    said = LatticeRegressor(loss=loss, layout=LAYOUT).fit(X, amounts).predict(X_test)
    assert said.mean() == pytest.approx(amounts.mean(), rel=0.15)
    assert chance[said > np.quantile(said, 0.9)].sum() > 0.35 * chance.sum()
