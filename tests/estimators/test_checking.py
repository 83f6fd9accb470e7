"""`check` and `data_changes`: broken files are named, and sound ones are left alone."""

import copy
import warnings
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, load

FEATURES = ["when", "price", "km", "wait", "delay", "items", "heat", "order", "country"]


def orders(week, n_rows=600, weeks=1):
    """With a season, a trend and a counter. `wait` and `delay` have one distribution."""
    rng = np.random.default_rng(week)
    day = np.sort(7 * (week + weeks * rng.random(n_rows)))
    rows = pd.DataFrame(
        {
            "when": pd.Timestamp("2025-01-06") + pd.to_timedelta(day, "D"),
            "price": rng.lognormal(3 + day / 400, 0.8),
            "km": rng.gamma(2, 200, n_rows),
            "wait": rng.normal(10, 2, n_rows),
            "delay": rng.normal(10, 2, n_rows),
            "items": rng.poisson(1.5, n_rows),
            "heat": 12 - 11 * np.cos(day / 58) + rng.normal(0, 3, n_rows),
            "order": (1000 * day).astype(int),
            "country": rng.choice(["DE", "FR", "NL"], n_rows),
        }
    )
    rows["minutes"] = 4 * rows["wait"] + 5 * (rows["country"] == "DE") + rng.normal(size=n_rows)
    rows["late"] = np.where(rows["minutes"] + rng.normal(0, 3, n_rows) > 42, "yes", "no")
    return rows


def fitted(target, **parameters):
    kind = LatticeClassifier if target == "late" else LatticeRegressor
    model = kind(layout=Pyramid(n_lattices=4, effort="fast"), **parameters)
    return model.fit(orders(0, 2000, weeks=20)[[*FEATURES, target]], target)


@pytest.fixture(scope="module")
def models():
    return {target: fitted(target) for target in ("minutes", "late")}


def swap(first, second):
    return {first: lambda _: TODAY[second], second: lambda _: TODAY[first]}


TODAY = orders(20)
FAULTS = [
    ({"price": TODAY["price"] * 100}, r"about 1\d\d times its former size"),
    ({"km": TODAY["km"] / 1000}, r"1/[\d,]+ of its former size"),
    ({"delay": TODAY["delay"] + 25}, r"runs from 3\d"),
    ({"km": np.nan}, "missing in 100%"),
    ({"country": None}, "missing in 100%"),
    ({"price": 0.0}, "is 0 in 100%"),
    ({"items": 0}, "is 0 in 100%"),
    ({"km": 99.0}, "is always 99"),
    (swap("price", "km"), "swapped with '(km|price)'"),
    (swap("wait", "delay"), "swapped with '(wait|delay)'"),
    ({"when": pd.to_datetime(TODAY["order"])}, "start of 1970 in 100%.* 2025-01"),
    ({"when": TODAY["when"] - pd.Timedelta(days=36524)}, "typically 1925"),
    ({"country": TODAY["country"].str.lower()}, "'..' was learned as '[A-Z]+'"),
    ({"country": TODAY["country"] + "U"}, "never learned in 100%"),
    ({"minutes": TODAY["minutes"] * 60}, "another unit"),
    ({"minutes": TODAY["minutes"] / 1.6}, r"0\.6\d* times what the model predicts"),
    ({"minutes": np.nan}, "missing in 600 of 600"),
    ({"late": TODAY["late"].map({"yes": "no", "no": "yes"})}, "labels reversed"),
    ({"late": "no"}, "only the class 'no'"),
]


@pytest.mark.filterwarnings("ignore:Column 'country'")
@pytest.mark.parametrize(("broken", "said"), FAULTS, ids=[said for _, said in FAULTS])
def test_a_fault_is_named(models, broken, said):
    target = "late" if "late" in broken else "minutes"
    found = models[target].check(TODAY.assign(**broken)[[*FEATURES, target]], target)
    assert set(found["column"]) == set(broken)
    assert found["finding"].str.count(said).all(), found["finding"].tolist()


@pytest.mark.parametrize("target", ["minutes", "late"])
def test_seasons_trends_and_counters_are_no_findings(models, target):
    model = copy.deepcopy(models[target]).set_params(data_changes="error")
    assert list(model.check(TODAY[[*FEATURES, target]], target)) == ["column", "finding"]
    for week in range(20, 60, 2):
        model.partial_fit(orders(week, 200)[[*FEATURES, target]], target)
    assert model.n_samples_seen_ == 2000 + 20 * 200


def test_an_update_warns_or_refuses(models, tmp_path):
    models["minutes"].save(tmp_path)
    model, cents = load(tmp_path), TODAY.assign(price=TODAY["price"] * 100)[[*FEATURES, "minutes"]]
    with pytest.raises(ValueError, match=r"Column 'price' is about .* Nothing was learned"):
        model.set_params(data_changes="error").partial_fit(cents, "minutes")
    assert model.n_samples_seen_ == 2000
    with pytest.warns(UserWarning, match="Column 'price' is about"):
        model.set_params(data_changes="warn").partial_fit(cents, "minutes")
    assert model.check(cents, "minutes").empty  # It has become one of the model's batches.
    assert len(model.unlearn(cents, "minutes").check(cents, "minutes")) == 1
    with pytest.raises(ValueError, match="data_changes must be"):
        model.set_params(data_changes="ignore").partial_fit(cents, "minutes")


@pytest.mark.parametrize("n_rows", [1, 20, 600, 20_000])
@pytest.mark.parametrize("sentinel", [-9999, 1e6])
def test_one_sentinel_in_the_target_is_found_and_refused(models, n_rows, sentinel):
    model = copy.deepcopy(models["minutes"]).set_params(data_changes="error")
    rows = orders(20, n_rows)[[*FEATURES, "minutes"]]
    assert model.check(rows, "minutes").empty
    rows.loc[n_rows // 2, "minutes"] = sentinel
    said = f"holds {sentinel:.0f} in 1 of"
    for table in (rows, dd.from_pandas(rows, npartitions=3)):
        [(column, finding)] = model.check(table, "minutes").to_numpy()
        assert column == "minutes" and finding.startswith(said)
    with pytest.raises(ValueError, match=f"Column 'minutes' {said}.* Nothing was learned"):
        model.partial_fit(rows, "minutes")
    assert model.n_samples_seen_ == 2000


def test_an_outlier_that_was_learned_is_no_finding(models):
    model, rows = copy.deepcopy(models["minutes"]), TODAY[[*FEATURES, "minutes"]]
    with pytest.warns(UserWarning, match="holds 1000000 in 1 of") as caught:
        model.partial_fit(rows[:1].assign(minutes=1e6), "minutes")
    assert len(caught) == 1
    assert model.check(rows[1:2].assign(minutes=1e6), "minutes").empty
    assert len(model.check(rows[1:2].assign(minutes=-1e6), "minutes")) == 1


def test_rows_without_targets_lazy_rows_and_few_rows(models):
    cents = TODAY.assign(price=TODAY["price"] * 100, country=TODAY["country"].str.lower())
    with warnings.catch_warnings(action="ignore"):
        for rows in (cents[FEATURES], dd.from_pandas(cents[[*FEATURES, "late"]], npartitions=3)):
            assert models["late"].check(rows)["column"].tolist() == ["price", "country"]
        assert models["late"].check(cents[FEATURES][:5]).empty
        assert models["late"].check(cents[FEATURES][:0]).empty


def test_arrays_and_several_targets():
    X = np.random.default_rng(0).normal(size=(600, 3))
    model = LatticeRegressor(cell="vector").fit(X[:300], X[:300, :2])
    assert model.check(X[300:] * [1, 1, 100])["column"].tolist() == [2]
    assert model.check(X[300:], X[300:, :2] * [1, 100])["column"].tolist() == ["y[1]"]


def test_a_model_without_profiles_is_compared_with_its_sample(models):
    model = copy.deepcopy(models["minutes"])
    model._model.journal = replace(model._model.journal, profiles=())
    assert model.check(TODAY[[*FEATURES, "minutes"]], "minutes").empty
    assert model.check(TODAY.assign(km=0.0)[FEATURES])["column"].tolist() == ["km"]


QUICK = {"cell": "vector", "layout": Pyramid(n_lattices=2, effort="fast")}


def test_a_wide_table_of_other_rows_has_no_swapped_columns():
    X, y = load_digits(return_X_y=True)
    model = LatticeClassifier(**QUICK).fit(X[y < 2], y[y < 2])
    for digit in range(2, 10):
        assert not any("swapped" in text for text in model.check(X[y == digit])["finding"])
    swapped = X[y < 2]
    swapped[:, [3, 22]] = swapped[:, [22, 3]]
    assert model.check(swapped)["column"].tolist() == [3, 22]


def test_rows_that_come_class_by_class_are_checked_only_for_damage():
    X, y = load_digits(return_X_y=True)
    model = LatticeClassifier(**QUICK, data_changes="error")
    for digit in range(9):
        model.partial_fit(X[y == digit], y[y == digit])
    last = X[y == 9]
    last[:, 20] = np.nan
    assert model.check(last, y[y == 9])["column"].tolist() == [20]


@pytest.mark.parametrize("kind", [LatticeClassifier, LatticeRegressor])
def test_a_model_that_forgets_expects_drift_but_not_damage(kind):
    X = np.random.default_rng(0).normal(size=(1200, 2))
    before, after = X[:600], X[600:]
    old, new = (before[:, 0] > 0, after[:, 0] < 0)
    if kind is LatticeRegressor:
        old, new = before[:, 0], 20 - after[:, 0]
    assert len(kind(**QUICK).fit(before, old).check(after, new)) == 1
    model = kind(**QUICK, forgetting=500).fit(before, old)
    assert model.check(after + np.array([0, 20]), new).empty
    assert model.check(after * [1, 100], new)["column"].tolist() == [1]


def test_a_dry_day_is_no_finding():
    random = np.random.default_rng(0)
    hourly = random.exponential(size=2000) * (random.random(2000) < 0.1)
    X = pd.DataFrame({"rain": hourly, "x": random.normal(size=2000)})
    model = LatticeRegressor(**QUICK).fit(X, X["x"] + X["rain"])
    assert model.check(X[:500].assign(rain=0.0)).empty
