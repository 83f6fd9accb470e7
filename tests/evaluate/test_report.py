"""`report` against scikit-learn's metrics."""

import warnings
from itertools import product

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid
from dill_learn._engine import source
from dill_learn.evaluate import _ranking, report

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

rng = np.random.default_rng(0)
N, FEATURES = 3000, ["a", "b", "shelf"]
ROWS = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"]).assign(
    shelf=rng.choice(["low", "high"], N),
    region=rng.choice(["north", "south", "west", None], N),
    sent=pd.Timestamp("2025-01-20") + pd.to_timedelta(rng.uniform(0, 90, N), "D"),
    w=rng.choice([0, 0.5, 1, 7], N),
)
ROWS["amount"] = 1e6 + ROWS.a + (ROWS.shelf == "low") + rng.normal(size=N)
ROWS["late"] = np.where(ROWS.a + rng.normal(size=N) > 1, "yes", "no")
ROWS["size"] = np.digitize(ROWS.b + rng.normal(size=N), [-1, 0, 1.5]) * 10
TRAIN, TEST = ROWS[:1000], ROWS[1000:]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(source, "_PART_ROWS", 700)


def fitted(target, **options):
    kind = LatticeClassifier if target in ("late", "size") else LatticeRegressor
    options = {"cell": "vector", "layout": Pyramid(n_lattices=3), **options}
    return kind(**options).fit(TRAIN[[*FEATURES, target]], target)


@pytest.fixture(scope="module")
def models():
    return {target: fitted(target) for target in ("late", "size", "amount")}


def of_classes(labels, y, p, w):
    predicted, binary = labels[p.argmax(axis=1)], len(labels) == 2
    average = {"pos_label": labels[1]} if binary else {"average": "macro"}
    shares = metrics.precision_recall_fscore_support(
        y, predicted, sample_weight=w, zero_division=0, **{"average": "binary", **average}
    )
    curves = [(y == c, p[:, k]) for k, c in enumerate(labels) if (y == c).any() and k >= binary]
    return {
        "accuracy": metrics.accuracy_score(y, predicted, sample_weight=w),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, sample_weight=w),
        **dict(zip(["precision", "recall", "f1"], shares, strict=False)),
        "log_loss": metrics.log_loss(y, p, sample_weight=w, labels=labels),
        "brier_score": metrics.brier_score_loss(y, p, sample_weight=w, labels=labels),
        "roc_auc": np.mean([metrics.roc_auc_score(*c, sample_weight=w) for c in curves]),
        "average_precision": np.mean(
            [metrics.average_precision_score(*c, sample_weight=w) for c in curves]
        ),
    }


def of_numbers(y, p, w):
    names = ["root_mean_squared_error", "mean_absolute_error", "mean_squared_error"]
    errors = {name: getattr(metrics, name)(y, p, sample_weight=w) for name in names}
    return {"r2": metrics.r2_score(y, p, sample_weight=w), **errors}


def expected(model, rows, target):
    rows = rows[rows.w > 0]
    X, y, w = rows[FEATURES], rows[target].to_numpy(), rows.w.to_numpy()
    with warnings.catch_warnings(action="ignore"):
        if hasattr(model, "classes_"):
            return {"rows": len(y), **of_classes(model.classes_, y, model.predict_proba(X), w)}
        y, bounds = y.reshape(len(y), -1), model.predict_interval(X)
    pinball = [
        metrics.mean_pinball_loss(y, model.predict_quantiles(X, [q]), alpha=q, sample_weight=w)
        for q in (0.1, 0.5, 0.9)
    ]
    lower, upper = bounds[:, ::2], bounds[:, 1::2]
    return {
        "rows": len(y),
        **of_numbers(y, model.predict(X), w),
        "interval_coverage": np.average(((lower <= y) & (y <= upper)).mean(axis=1), weights=w),
        "interval_width": np.average((upper - lower).mean(axis=1), weights=w),
        "pinball_loss": np.mean(pinball),
    }


def check(table, model, target, by):
    groups = list(iter(TEST.groupby(by, dropna=False)))  # pandas 2 cannot count these groups.
    wanted = pd.DataFrame([expected(model, rows, target) for _, rows in groups])
    assert list(table.columns) == list(wanted.columns)
    np.testing.assert_allclose(table, wanted, atol=2e-4, rtol=0)
    assert list(table.index.dropna()) == [key for key, _ in groups if pd.notna(key)]


@pytest.mark.parametrize("target", ["late", "size", "amount"])
def test_one_line_agrees_with_scikit_learn_and_with_score(models, target):
    model, rows = models[target], TEST[[*FEATURES, target]]
    table = report(model, rows, target, sample_weight=TEST.w)
    assert table.loc["all"].to_dict() == pytest.approx(expected(model, TEST, target), abs=2e-4)
    assert report(model, rows, target).iloc[0, 1] == pytest.approx(model.score(rows, target))


@pytest.mark.parametrize("where", ["memory", "no client", "replicated", "routed"])
@pytest.mark.parametrize(
    ("target", "by"), [("late", "shelf"), ("size", "region"), ("amount", "region")]
)
def test_groups_agree_wherever_they_are_summed(models, target, by, where, request):
    if where in ("replicated", "routed"):
        request.getfixturevalue("client")
    frame = TEST if where == "memory" else dd.from_pandas(TEST, npartitions=10)
    columns = list(dict.fromkeys([*FEATURES, target, by]))
    with dask.config.set({"dill_learn.small-model": 0 if where == "routed" else "auto"}):
        table = report(models[target], frame[columns], target, by=by, sample_weight=frame.w)
    check(table, models[target], target, by)
    assert table.index.name == by


@pytest.mark.parametrize(
    ("freq", "zone"),
    [
        *product(["MS", "ME", "W", "QS", "YE", "D", "30min"], [None, "Europe/Paris"]),
        ("D", "America/Havana"),  # Its summer time skips midnight.
    ],
)
def test_periods_are_those_of_pandas(models, freq, zone):
    sent = TEST.sent.dt.tz_localize("UTC").dt.tz_convert(zone)
    rows, by = TEST[[*FEATURES, "amount"]].assign(sent=sent), pd.Grouper(key="sent", freq=freq)
    sizes = rows.groupby(by).size()
    table = report(models["amount"], rows, "amount", by=by)
    assert list(table["rows"].items()) == list(sizes[sizes > 0].items())


def test_groups_may_be_values_lists_positions_or_the_index(models):
    model, X, y = models["late"], TEST[FEATURES], TEST.late
    months = TEST.sent.dt.to_period("M")
    by_month = report(model, X, y, by=months, sample_weight=TEST.w)
    check(by_month, model, "late", months)
    lazy = dd.from_pandas(TEST, npartitions=3)
    same = report(
        model, lazy[FEATURES], lazy.late, by=lazy.sent.dt.to_period("M"), sample_weight=lazy.w
    )
    pd.testing.assert_frame_equal(same, by_month, atol=2e-4)
    dated = report(model, X.set_axis(TEST.sent), y, by=pd.Grouper(freq="MS"), sample_weight=TEST.w)
    np.testing.assert_allclose(dated, by_month)
    by = pd.Grouper(key="sent", freq="MS")
    dated = report(model, X.set_axis(months), y, by=by, sample_weight=TEST.w)
    np.testing.assert_allclose(dated, by_month)

    both = report(model, X.assign(region=TEST.region), y, by=["region", "shelf"])
    assert both["rows"].tolist() == TEST.groupby(["region", "shelf"], dropna=False).size().tolist()
    assert both.index.names == ["region", "shelf"]
    bands = pd.cut(TEST.a, [-9, 0, 1, 9], labels=["low", "middle", "high"])
    assert list(report(model, X, y, by=bands).index) == ["low", "middle", "high"]
    shelves = report(model, X, y, by="shelf")
    np.testing.assert_allclose(report(model, X, y, by=TEST.shelf.tolist()), shelves)
    np.testing.assert_allclose(report(model, X.to_numpy(), y, by=2), shelves)
    polars = pl.from_pandas(X.assign(late=y, place=TEST.shelf))
    np.testing.assert_allclose(report(model, polars, "late", by="place"), shelves)


def test_a_column_that_is_empty_in_some_parts_and_empty_partitions(models):
    rows = TEST[[*FEATURES, "late"]].assign(sent=TEST.sent.where(TEST.index >= 2000))
    lazy = dd.from_pandas(rows, npartitions=8).map_partitions(lambda part: part[part.index < 2500])
    by = pd.Grouper(key="sent", freq="YS")
    table = report(models["late"], lazy, "late", by=by)
    assert list(table["rows"].items()) == [(pd.Timestamp("2025"), 500), (pd.NaT, 1000)]


def test_a_group_with_one_class_has_no_auc(models):
    for target in ("late", "size"):
        table = report(models[target], TEST[[*FEATURES, target]], target, by=target)
        assert table["roc_auc"].isna().all() and table["log_loss"].notna().all()
    assert table["average_precision"].tolist() == pytest.approx([1] * 4)


def test_constant_targets_and_single_rows(models):
    y, by = np.full(len(TEST), 0.1), np.arange(len(TEST)) == 0
    table = report(models["amount"], TEST[FEATURES], y, by=by)
    assert table["r2"].tolist() == pytest.approx([0, np.nan], nan_ok=True)


def test_labels_never_learned_have_probability_zero(models):
    model, y = models["size"], TEST["size"].to_numpy().copy()
    y[5:50], y[-30:] = 77, 55
    with pytest.warns(UserWarning, match="count as wrong: 55, 77. It knows 0, 10, 20, 30"):
        table = report(model, TEST[FEATURES], y)
    p = np.pad(model.predict_proba(TEST[FEATURES]), [(0, 0), (0, 2)])
    wanted = of_classes(np.array([0, 10, 20, 30, 55, 77]), y, p, None)
    assert table.iloc[0, 1:].to_dict() == pytest.approx(wanted, abs=2e-4)

    model, y = models["late"], TEST.late.where(TEST.b < 1, "lost")
    with pytest.warns(UserWarning, match="'lost'"):
        line = report(model, TEST[FEATURES], y).iloc[0]
    auc = metrics.roc_auc_score(y == "yes", model.predict_proba(TEST[FEATURES])[:, 1])
    assert line["roc_auc"] == pytest.approx(auc, abs=2e-4)
    assert line["accuracy"] == pytest.approx(model.score(TEST[FEATURES], y))


def test_missing_targets_follow_the_model(models):
    rows = TEST[[*FEATURES, "region"]].assign(late=TEST.late.where(TEST.b < 1))
    with pytest.raises(ValueError, match="target is missing"):
        report(models["late"], rows, "late", by="region")
    model = fitted("late", missing_target="drop")
    kept = report(model, rows.dropna(subset="late"), "late", by="region")
    pd.testing.assert_frame_equal(report(model, rows, "late", by="region"), kept, atol=2e-4)


def test_several_targets_and_other_layouts():
    targets = ["amount", "size"]
    model = LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=2))
    model.fit(TRAIN[FEATURES], TRAIN[targets])
    table = report(model, TEST[FEATURES], TEST[targets], by="shelf", sample_weight=TEST.w)
    check(table, model, targets, "shelf")
    with pytest.raises(ValueError, match="y has 1 column"):
        report(model, TEST[FEATURES], TEST.amount)
    fading = fitted("amount", forgetting=500)
    table = report(fading, TEST[FEATURES], TEST.amount, by="shelf", sample_weight=TEST.w)
    check(table, fading, "amount", "shelf")
    grid, X = LatticeRegressor(cell="vector", layout=Grid()), TEST[["a", "b"]]
    y = TEST.a + TEST.b
    line = report(grid.fit(X, y), X, y).iloc[0, 1:]
    assert line.to_dict() == pytest.approx(of_numbers(y, grid.predict(X), None))


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_a_loss_adds_its_deviance(loss, power):
    X, y = TEST[["a", "b"]], np.exp(TEST.a + TEST.amount - 1e6).round() + (loss == "gamma")
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=5).fit(X, y)
    model.loss = loss
    table = report(model, X, y, sample_weight=TEST.w)
    wanted = metrics.mean_tweedie_deviance(y, model.predict(X), sample_weight=TEST.w, power=power)
    assert table[f"mean_{loss}_deviance"].item() == pytest.approx(wanted)
    assert np.isnan(report(model, X, y - 2)[f"mean_{loss}_deviance"].item())


def test_a_warning_says_when_areas_are_rough(models, monkeypatch):
    monkeypatch.setattr(_ranking, "_MOST_ENTRIES", 100)
    with pytest.warns(UserWarning, match="roc_auc and average_precision may be off"):
        report(models["size"], TEST[FEATURES], TEST["size"])


def test_other_estimators():
    X, frame = TEST[["a", "b"]], dd.from_pandas(TEST[["a", "b", "shelf", "size"]], npartitions=3)
    model = LogisticRegression().fit(X, TEST["size"])
    low = TEST[TEST.shelf == "low"]
    p = model.predict_proba(low[["a", "b"]])
    line = report(model, frame, "size", by="shelf").loc["low"]
    wanted = of_classes(model.classes_, low["size"], p, None)
    assert line[1:].to_dict() == pytest.approx(wanted, abs=2e-4)
    auc = metrics.roc_auc_score(low["size"], p, multi_class="ovr")
    assert line["roc_auc"] == pytest.approx(auc, abs=2e-4)
    model = RidgeClassifier().fit(X, TEST.late)
    table = report(model, X, TEST.late)
    assert "roc_auc" not in table
    assert table["accuracy"].item() == pytest.approx(model.score(X, TEST.late))


def test_refusals(models):
    model, rows = models["late"], TEST[[*FEATURES, "late", "sent"]]
    many = pd.concat([rows] * 6, ignore_index=True).drop(columns="sent")
    for X, by, message in [
        (many, many.index, "groups, and the limit is 10,000"),
        (rows, "Shelf", "Did you mean 'shelf'"),
        (rows, ["shelf", "sen"], "Did you mean 'sent'"),
        (rows, np.zeros(5), "by has 5"),
        (rows, pd.Grouper(key="sent", freq="2MS"), "which row comes first"),
        (rows, pd.Grouper(key="sent", freq="7h"), "which row comes first"),
        (rows, pd.Grouper(key="shelf", freq="D"), "needs times"),
        (rows[:0], "sent", "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            report(model, X, "late", by=by)
    with pytest.raises(TypeError, match="as one frame"):
        report(model, rows, "late", by=["shelf", rows.a > 0])
    wide = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=1))
    wide.fit(TRAIN[["a"]], TRAIN.index % 60)
    with pytest.raises(ValueError, match="limit on their product is 100,000"):
        report(wide, TEST[["a"]], TEST.index % 60, by="a")
    with pytest.raises(NotFittedError):
        report(LatticeClassifier(), rows, "late")
    with pytest.raises(TypeError, match="classifier or regressor"):
        report("model.zarr", rows, "late")
    with pytest.warns(UserWarning, match="Absent columns"):
        report(model, rows[["a", "b", "late"]], "late")


def test_a_column_of_lists_makes_no_groups():
    model = LogisticRegression().fit(ROWS[["a", "b"]], ROWS.a > 0)
    rows = ROWS[["a", "b"]].assign(tags=[["new", "sale"]] * N)
    for table in (rows, pl.from_pandas(rows)):
        with pytest.raises(ValueError, match="Column 'tags' holds lists"):
            report(model, table, ROWS.a > 0, by="tags")
