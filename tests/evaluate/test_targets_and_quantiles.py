import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_pinball_loss, r2_score

from dill_learn import LatticeRegressor, Pyramid, evaluate, plot
from dill_learn._cli import main

SMALL = {"cell": "vector", "layout": Pyramid(n_lattices=2, effort="fast")}
NAMES = ["units", "revenue"]

random = np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "day": pd.date_range("2025-01-01", periods=300).repeat(4),
        "shop": ["north", "south"] * 600,
        "price": random.uniform(1, 5, 1200),
    }
)
SALES["units"] = 40 / SALES.price + random.normal(0, 2, 1200)
SALES["revenue"] = 100 * SALES.price + random.normal(0, 60, 1200)
PAST, NEXT = SALES[:900], SALES[900:]


@pytest.fixture(scope="module")
def model():
    return LatticeRegressor(**SMALL).fit(PAST, NAMES)


def test_an_update_matches_targets_by_name():
    ours, theirs = (LatticeRegressor(**SMALL).fit(PAST, NAMES) for _ in range(2))
    ours.partial_fit(NEXT, NAMES[::-1])
    np.testing.assert_allclose(ours.predict(NEXT), theirs.partial_fit(NEXT, NAMES).predict(NEXT))
    assert evaluate.report(ours, NEXT, NAMES[::-1]).index.tolist() == NAMES


def test_wrong_names_are_refused():
    with pytest.raises(ValueError, match="Did you mean 'revenue'"):
        LatticeRegressor().fit(PAST, ["units", "revenu"])
    with pytest.raises(ValueError, match="names a column twice"):
        LatticeRegressor().fit(PAST, ["units", "units"])


def test_the_report_has_a_line_for_each_target(model):
    predicted = pd.DataFrame(model.predict(NEXT), NEXT.index, NAMES)
    expected = {name: r2_score(NEXT[name], predicted[name]) for name in NAMES}
    assert evaluate.report(model, NEXT, NAMES)["r2"].to_dict() == pytest.approx(expected)
    by_shop, south = evaluate.report(model, NEXT, NAMES, by="shop"), NEXT.shop == "south"
    assert by_shop.index.tolist() == [(shop, name) for shop in ("north", "south") for name in NAMES]
    assert by_shop.loc[("south", "units"), "r2"] == pytest.approx(
        r2_score(NEXT.units[south], predicted.units[south])
    )
    ridge = Ridge().fit(PAST[["price"]], PAST[NAMES])
    assert evaluate.report(ridge, NEXT[["price", *NAMES]], NAMES).index.tolist() == NAMES


def test_a_backtest_has_lines_for_each_target():
    found = evaluate.backtest(
        LatticeRegressor(**SMALL), SALES, NAMES, every="MS", start="2025-09-01"
    )
    assert found.loc["all"].index.tolist() == NAMES and len(found) == 6
    assert (found["r2"] > 0.5).all()
    assert len(plot.backtest(found, ax=Figure().subplots()).lines) == 2


def test_pinball_loss_and_coverage_are_those_of_the_quantiles(model):
    levels, weight = [0.1, 0.5, 0.9], np.arange(300) % 3
    found = evaluate.report(model, NEXT, NAMES, quantiles=levels, sample_weight=weight)
    quantiles = model.predict_quantiles(NEXT, levels).reshape(300, 2, 3)
    for k, name in enumerate(NAMES):
        losses = []
        for level, values in zip(levels, quantiles[:, k].T, strict=True):
            losses.append(mean_pinball_loss(NEXT[name], values, alpha=level, sample_weight=weight))
            covered = np.average(NEXT[name] <= values, weights=weight)
            assert found.loc[name, f"pinball_loss_q{level}"] == pytest.approx(losses[-1])
            assert found.loc[name, f"coverage_q{level}"] == pytest.approx(covered)
        assert found.loc[name, "pinball_loss"] == pytest.approx(np.mean(losses))
    usual = evaluate.report(model, NEXT, NAMES, sample_weight=weight)
    pd.testing.assert_frame_equal(usual, found[usual.columns])
    with pytest.raises(ValueError, match="quantiles need a LatticeRegressor"):
        evaluate.report(Ridge().fit([[1], [2]], [1, 2]), [[1]], [1], quantiles=levels)


def test_the_fan_draws_the_quantiles_along_time(model):
    series = NEXT[::4].sample(frac=1, random_state=0)
    ax = plot.fan(
        model, series, NAMES, output="revenue", quantiles=[0.9, 0.5, 0.1], ax=Figure().subplots()
    )
    median, observed = ax.lines
    expected = model.predict_quantiles(NEXT[::4], [0.1, 0.5, 0.9])[:, 3:]
    np.testing.assert_allclose(median.get_ydata(), expected[:, 1])
    np.testing.assert_allclose(observed.get_ydata(), NEXT.revenue[::4])
    assert (median.get_xdata() == NEXT.day[::4]).all() and ax.get_ylabel() == "revenue"
    (band,) = ax.collections
    assert np.ptp(band.get_paths()[0].vertices[:, 1]) == pytest.approx(np.ptp(expected))
    assert "Means" in plot.fan(model, NEXT.drop(columns=NAMES), ax=Figure().subplots()).get_title()


def test_the_commands_give_a_line_for_each_target(model, tmp_path, capsys):
    data, saved = str(tmp_path / "sales.parquet"), str(tmp_path / "m.zarr")
    SALES.to_parquet(data)
    model.save(saved)
    assert (
        main(["score", saved, data, "--target", "units,revenue", "--quantiles", "0.9", "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    expected = evaluate.report(model, SALES, NAMES, quantiles=[0.9])["coverage_q0.9"]
    assert {g["group"]["target"]: g["coverage_q0.9"] for g in found["groups"]} == expected.to_dict()
    assert found["score"] == pytest.approx(model.score(SALES, NAMES))
    options = ["--every", "month", "--start", "2025-10-01", "--effort", "fast", "--json"]
    assert main(["backtest", data, "--target", "units,revenue", *options]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [line["target"] for line in lines] == NAMES and min(line["r2"] for line in lines) > 0.5
