import numpy as np
import pandas as pd

import dill_learn


def test_update_learns_or_refuses_a_new_column_and_leaves_dropped_ones_out(run):
    a, b = np.random.default_rng(0).normal(size=(2, 400)).round(3)
    rows = pd.DataFrame({"id": range(400), "a": a, "b": b, "y": a + 2 * b})
    rows[:150].drop(columns="b").to_csv("old.csv", index=False)
    rows[150:].to_csv("new.csv", index=False)
    run("fit model old.csv --target y --drop id --schema-changes error")
    assert "added: 'b'" in run("update model new.csv", 1).err
    assert "added: 'b'" in run("predict model new.csv --out p.csv", 1).err
    assert "New columns are learned: 'b'" in run("update model new.csv --schema-changes learn").err
    model = dill_learn.load("model")
    assert list(model.feature_names_in_) == ["a", "b"] and model.schema_changes == "learn"
    assert model.score(rows.drop(columns="id"), "y") > 0.8
    assert "Unlearned 150 rows" in run("unlearn model old.csv").out
