import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "size": rng.normal(size=300).round(3),
        "floor": rng.integers(0, 2, 300),
        "sent": pd.date_range("2024-12-30", periods=300, freq="8h"),
        "region": rng.choice(["north", "\x1b[31msouth", None], 300),
    }
)
ROWS["late"] = np.where(ROWS["size"] + rng.normal(size=300) > 0, "yes", "no")
X, SMALL = ROWS[["size", "floor"]], {"cell": "vector", "layout": Pyramid(n_lattices=2)}


@pytest.fixture
def model():
    ROWS.to_csv("a.csv", index=False)
    model = LatticeClassifier(**SMALL).fit(ROWS[["size", "floor", "late"]], "late")
    model.save("model")
    return model


def result(run, line):
    return json.loads(run(f"{line} --json").out, parse_constant=pytest.fail)


def test_the_measures_follow_the_score(run, model):
    found, p = result(run, "score model a.csv"), model.predict_proba(X)[:, 1]
    accuracy, auc = model.score(X, ROWS["late"]), roc_auc_score(ROWS["late"], p)
    assert list(found.items())[:3] == [
        ("target", "late"),
        ("metric", "accuracy"),
        ("score", accuracy),
    ]
    assert (found["rows"], found["roc_auc"]) == (300, pytest.approx(auc))
    lines = run("score model a.csv").out.splitlines()
    assert lines[0] == f"accuracy {accuracy:.4f}" and f"roc_auc {auc:.4f}" in lines


def test_by_columns(run, model):
    found, north = result(run, "score model a.csv --by Region"), ROWS[ROWS["region"] == "north"]
    groups = found.pop("groups")
    assert found == pytest.approx(result(run, "score model a.csv"))
    assert [line["group"]["region"] for line in groups] == ["\x1b[31msouth", "north", None]
    assert groups[1]["accuracy"] == pytest.approx(model.score(north[X.columns], north["late"]))
    shown = run("score model a.csv --by region,floor")
    assert "\x1b" not in shown.out and "\\x1b[31msouth  1 " in shown.out
    assert "region" not in shown.err
    by_label = result(run, "score model a.csv --by late")["groups"]
    assert [line["roc_auc"] for line in by_label] == [None, None]
    assert "regin" in run("score model a.csv --by regin", 1).err


@pytest.mark.parametrize(
    ("period", "name", "rows"),
    [("week", "2025-W01", 21), ("month", "2024-12", 6), ("quarter", "2024-Q4", 6)],
)
def test_by_period(run, model, period, name, rows):
    first = result(run, f"score model a.csv --by sent --period {period}")["groups"][0]
    assert (first["group"], first["rows"]) == ({"sent": name}, rows)
    assert "dates or times" in run(f"score model a.csv --by floor --period {period}", 1).err


def test_a_regressor_without_names_and_a_single_row(run):
    rows = ROWS[["region", "size", "floor"]].assign(y=ROWS["size"] * 2)
    model = LatticeRegressor(**SMALL).fit(X.to_numpy(), rows["y"])
    model.save("model")
    rows.to_csv("a.csv", index=False)
    found = result(run, "score model a.csv --target y --by region")
    assert found["score"] == found["r2"] == pytest.approx(model.score(X.to_numpy(), rows["y"]))
    rows.drop(columns="region")[:1].to_csv("b.csv", index=False)
    found = result(run, "score model b.csv --target y --by floor")
    assert (found["score"], found["r2"], len(found["groups"])) == (0, None, 1)
