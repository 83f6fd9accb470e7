"""An update never wrecks the model, however the rows move; nor does a stored one that it did."""

import gzip
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import mean_tweedie_deviance

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, load
from tests.checkpoint.keep_exploded import EXPLODED, months
from tests.pyramid.test_time import sales

pytestmark = pytest.mark.filterwarnings("ignore:These rows differ")

POWERS = {"squared": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
MOVES = ("trend", "counter", "season", "shift", "new IDs")


def period(random, k, loss, moves, dated, n=700):
    t, x = k + random.random(n), random.normal(size=(n, 4))
    who = random.integers(40, size=n) + 15 * k * ("new IDs" in moves)
    score = (x[:, 0] > 0.3) + (x[:, 1] > 0) * (x[:, 2] > -0.5) + 0.5 * np.sin(who) - 1
    score += 0.15 * t * ("trend" in moves) + 0.6 * np.sin(2 * t) * ("season" in moves)
    if "shift" in moves and k >= 6:
        x[:, 0] += 1.5
        score += 1.0
    rows = pd.DataFrame(x, columns=list("abcd")).assign(who=who.astype(str))
    if "counter" in moves:
        rows["visits"] = random.poisson(np.exp(score) * 3 * t)
    if dated:
        rows["at"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(30 * t, "D")
    mean = np.exp(score / 2)
    rows["y"] = {
        "squared": lambda: score + 0.5 * random.normal(size=n),
        "poisson": lambda: random.poisson(3 * mean),
        "tweedie": lambda: random.gamma(2 * random.poisson(2 * mean), 0.5),
        "gamma": lambda: random.gamma(4, mean),
        "two classes": lambda: random.random(n) < expit(2 * score),
        "three classes": lambda: np.digitize(2 * score + random.logistic(size=n), [-0.5, 2]),
    }[loss]()
    return rows


def loss_on(model, rows, loss):
    if loss in POWERS:
        return mean_tweedie_deviance(rows["y"], model.predict(rows), power=POWERS[loss])
    truth = np.searchsorted(model.classes_, rows["y"])
    return -np.log(model.predict_proba(rows)[np.arange(len(rows)), truth].clip(1e-6)).mean()


LOSSES = [*POWERS, "two classes", "three classes"]


@pytest.mark.parametrize(("seed", "loss"), list(enumerate(LOSSES * 2)))
def test_after_an_update_its_own_rows_are_predicted_no_worse(seed, loss):
    """Each loss gets one stream with a timestamp and one without, and one of them a final plan."""
    random, undated = np.random.default_rng(seed), seed >= len(LOSSES)
    moves, final = {move for move in MOVES if random.random() < 0.7}, seed % 2 != undated
    layout = Pyramid(n_lattices=2, sample_size=1500, replan=not final)
    model = LatticeRegressor(loss=loss) if loss in POWERS else LatticeClassifier()
    model.set_params(layout=layout, n_jobs=1, max_memory="10MB")
    model.fit(pd.concat(period(random, k, loss, moves, not undated) for k in range(3)), "y")
    for k in range(3, 9):
        rows = period(random, k, loss, moves, not undated)
        before = loss_on(model, rows, loss)
        assert loss_on(model.partial_fit(rows, "y"), rows, loss) < 1.15 * before, k


@pytest.mark.parametrize("name", ["sampled", "final"])
def test_a_stored_model_whose_step_had_exploded_is_sane_once_loaded(name, tmp_path):
    rows = months(8, 9)
    as_stored = float((EXPLODED / f"{name}.txt").read_text())
    assert abs(as_stored / rows["y"].mean() - 1) > 1
    if name == "final":
        model = pickle.loads(gzip.decompress((EXPLODED / "final.pkl.gz").read_bytes()))
    else:
        model = load(shutil.copytree(EXPLODED / "sampled.zarr", tmp_path / "model"))
    assert model.predict(rows).mean() == pytest.approx(rows["y"].mean(), rel=0.35)
    later = months(9, 10)
    said = model.partial_fit(later, "y").predict(later)
    assert said.mean() == pytest.approx(later["y"].mean(), rel=0.35)


@pytest.mark.parametrize("sample_size", [100_000, 3000])
def test_unlearning_a_month_in_the_wrong_unit_mends_the_plan(sample_size):
    random = np.random.default_rng(0)
    first, bad, test = (period(random, 0, "squared", (), False, n) for n in (3500, 4000, 2000))
    bad["y"] = 60 * bad["y"] + 600
    model = LatticeRegressor(layout=Pyramid(n_lattices=2, sample_size=sample_size)).fit(first, "y")
    before = model.score(test, "y")
    assert model.partial_fit(bad, "y").score(test, "y") < -100
    assert model.unlearn(bad, "y").score(test, "y") > before - 0.03


@pytest.mark.parametrize("replan", [True, False])
def test_rows_of_next_to_no_weight_do_not_block_later_ones(replan):
    X = np.random.default_rng(0).normal(size=(1200, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2]
    model = LatticeRegressor(layout=Pyramid(replan=replan))
    model.partial_fit(X[:600], y[:600], np.full(600, 1e-30)).partial_fit(X[600:], y[600:])
    assert model.score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore:The model was coarsened")
@pytest.mark.parametrize(("n_classes", "days", "window"), [(8, 15, None), (0, 200, "120D")])
def test_later_plans_fit_in_the_memory_that_the_first_did(n_classes, days, window):
    kind = LatticeClassifier if n_classes else LatticeRegressor
    model = kind(max_memory=250_000, window=window)
    for first in range(0, 3 * days, days):
        rows, random = sales(first, first + days, per_day=5), np.random.default_rng(first)
        for j in range(30):
            n = len(rows)
            rows[f"c{j}"] = (
                random.normal(size=n) if j % 3 else random.integers(40, size=n).astype(str)
            )
        if n_classes:
            rows["y"] = (3 * rows["y"]).round() % n_classes
        assert model.partial_fit(rows, "y").nbytes_ <= 250_000
