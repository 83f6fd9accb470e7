"""The commands as a scheduler runs them: retries, empty days, checks and challengers."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dill_learn import LatticeRegressor, Pyramid, generations, load, serving


def trips(seed, n_rows=200):
    rng = np.random.default_rng(seed)
    km = rng.gamma(2, 3, n_rows).round(3)
    return pd.DataFrame({"km": km, "minutes": (3 * km + 5 + rng.normal(size=n_rows)).round(3)})


@pytest.fixture(autouse=True)
def model():
    Path("days").mkdir()
    for seed in range(4):
        trips(seed).to_csv(f"days/{seed}.csv", index=False)
    model = LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=2))
    model.fit(trips(0), "minutes").save("model", tag="first")
    return model


def test_retries_late_files_and_grown_files(run):
    assert "Saved" in run("update model days/2.csv --tag two").out
    assert "Learned 400 rows" in run("update model days --tag all").out
    again = run("update model days/2.csv --tag two")
    assert "Saved" not in again.out and "learned these rows already" in again.err
    assert generations("model")["rows"].tolist() == [200, 400, 800]
    pd.concat([trips(3), trips(4, 7)]).to_csv("days/3.csv", index=False)
    assert "Learned 7 rows" in run("update model days --resume").out
    assert "Saved" not in run("update model days --resume").out
    assert load("model", generation="two").n_samples_seen_ == 400


def test_batch_ids(run):
    for name in ("a", "a", "b"):
        run(f"update model days/1.csv --batch-id {name}")
    assert load("model").batches_["batch_id"].tolist() == [None, "a", "b"]
    assert "'a' was learned with other rows" in run("update model days/2.csv --batch-id a", 1).err
    assert "batch-id must be" in run(["update", "model", "days/2.csv", "--batch-id", ""], 1).err


@pytest.mark.parametrize("text", ["", "\n", "km,minutes\n", None])
def test_an_empty_day_is_no_failure(run, text):
    trips(0)[:0].to_parquet("empty") if text is None else Path("empty").write_text(text)
    for command in ("update", "unlearn"):
        result = run(f"{command} model empty --tag today")
        assert "Saved" not in result.out and "no rows" in result.err
    assert run("check model empty").out == "No findings.\n"
    assert generations("model")["tag"].tolist() == ["first, today"]
    run("update model nowhere.csv", 1)


def test_check_and_data_changes(run):
    trips(1).eval("km = km * 1000").to_csv("metres.csv", index=False)
    trips(1).eval("km = km * 1000")[["km"]].to_csv("unlabelled.csv", index=False)
    assert run("check model days/1.csv").out == "No findings.\n"
    assert "Column 'km' is about" in run("check model unlabelled.csv", 3).out
    (found,) = json.loads(run("check model metres.csv --json", 3).out)["findings"]
    assert found["column"] == "km" and "another unit" in found["finding"]
    assert "--data-changes warn" in run("update model metres.csv --data-changes error", 1).err
    assert "warning: These rows differ" in run("update model metres.csv").err


def test_a_challenger_is_saved_only_if_it_does_no_worse(run):
    trips(1).eval("minutes = minutes + 9").to_csv("bad.csv", index=False)
    result = run("update model bad.csv --validate days/3.csv --tag new", 3)
    assert "root_mean_squared_error" in result.out and "Saved" not in result.out
    assert generations("model")["rows"].tolist() == [200]
    assert "Saved" in run("update model bad.csv --validate days/3.csv --tolerance 10").out
    assert "Saved" in run("update model days/1.csv --validate days/3.csv").out
    run("update model days/2.csv --validate days/3.csv --resume", 2)


def test_score_predict_and_export_take_a_generation(run, model):
    trips(1).eval("minutes = minutes + 9").to_csv("bad.csv", index=False)
    run("update model bad.csv")
    for flag in ("--generation 1", "--generation previous", "--tag first"):
        score = json.loads(run(f"score model days/3.csv --json {flag}").out)["score"]
        assert score == pytest.approx(model.score(trips(3), "minutes"))
    run("predict model days/3.csv --out said.csv --generation first")
    np.testing.assert_allclose(pd.read_csv("said.csv")["prediction"], model.predict(trips(3)))
    run("export model old.lattice --generation first")
    assert abs(serving.load("old.lattice").predict_one({"km": 5}) - 20) < 1.5
    assert "no generations" in run("score old.lattice days/3.csv --generation 1", 1).err


def test_loss_weights_calibration_and_quantiles_are_as_in_python(run):
    days = [trips(seed).assign(cars=np.arange(200) % 3) for seed in range(3)]
    for seed, day in enumerate(days):
        day.to_parquet(f"{seed}.parquet")
    run("fit new 0.parquet --target minutes --loss gamma --weight cars --effort fast")
    run("update new 1.parquet")
    run("calibrate new 2.parquet")
    twin = LatticeRegressor(loss="gamma", layout=Pyramid(effort="fast"), random_state=0)
    for method, day in zip((twin.fit, twin.partial_fit, twin.calibrate), days, strict=True):
        method(day.drop(columns="cars"), "minutes", day["cars"])
    X = trips(3)
    score = json.loads(run("score new 2.parquet --json").out)["score"]
    assert score == pytest.approx(twin.score(trips(2), "minutes", days[2]["cars"]))
    run("predict new days/3.csv --out said.csv --interval 0.8 --quantiles 0.25,0.5")
    said = pd.read_csv("said.csv")
    assert list(said) == ["prediction", "lower", "upper", "quantile_0.25", "quantile_0.5"]
    expected = [
        twin.predict(X),
        twin.predict_interval(X, 0.8),
        twin.predict_quantiles(X, [0.25, 0.5]),
    ]
    np.testing.assert_allclose(said, np.column_stack(expected))
    run("predict new days/3.csv --out said.csv --quantiles 50", 2)
    assert "no column 'cars'" in run("update new days/3.csv", 1).err


@pytest.mark.filterwarnings("error::UserWarning")
def test_several_targets_are_as_in_python(run):
    days = [trips(seed).eval("fare = 2 * km + 3") for seed in range(3)]
    for seed, day in enumerate(days):
        day.to_csv(f"{seed}.csv", index=False)
    run("fit new 0.csv --target minutes,fare --effort fast")
    run("update new 1.csv")
    twin = LatticeRegressor(layout=Pyramid(effort="fast"), random_state=0)
    twin.fit(days[0], ["minutes", "fare"]).partial_fit(pa.table(days[1]), ["fare", "minutes"])
    run("predict new 2.csv --out said.csv")
    np.testing.assert_allclose(pd.read_csv("said.csv"), twin.predict(days[2]))
    score = json.loads(run("score new 2.csv --json").out)["score"]
    assert score == pytest.approx(twin.score(dd.from_pandas(days[2]), ["minutes", "fare"]))
    days[2].eval("fare = 100 * fare").to_csv("cents.csv", index=False)
    assert run("check new cents.csv", 3).out.startswith("Column 'fare' is about")
    assert "lacks the target" in run("update new days/3.csv 2.csv", 1).err


def test_info_tells_what_the_planner_chose(run, monkeypatch):
    choices = {"kept": ["a key of 'km'"], "dropped": ["trees", "words"]}
    monkeypatch.setattr("dill_learn._engine.planning_log.PlanningLog.summary", lambda _: choices)
    assert run("info model").out.endswith("  kept     a key of 'km'\n  dropped  trees; words\n")


def test_a_window_on_the_column_that_orders_the_rows(run):
    for day in range(4):
        sent = pd.Timestamp("2026-01-01") + pd.Timedelta(days=20 * day)
        rows = trips(day).assign(day=20 * day, sent=sent)
        rows.to_csv(f"days/{day}.csv", index=False)
    for flags in ("--order-by sent --window 30D", "--order-by DAY --window 30"):
        run(f"fit new days/0.csv days/1.csv --target minutes --effort fast {flags}")
        assert "Learned 400 rows" in run("update new days").out
        assert "Nothing was new" in run("update new days").out
        run("replan new")
        assert load("new").n_samples_seen_ == 400
        assert load("new").planning_log_["reason"].str.contains("replan").any()
    run("fit new days --target minutes --effort fast --no-order")
    assert load("new").time is None
    assert "window must be" in run("fit new days --target minutes --window soon", 1).err
