import numpy as np
import pandas as pd

import dill_learn


def test_fit_takes_constraints_and_update_keeps_them(run):
    rate, income = np.random.default_rng(0).uniform(0, 9, (2, 600)).round(2)
    rows = pd.DataFrame({"Rate": rate, "income": income, "city": ["a", "b"] * 300})
    rows["y"] = rate + 2 * np.sin(3 * rate) - income
    rows[:300].to_csv("old.csv", index=False)
    rows[300:].to_csv("new.csv", index=False)
    assert "'city'" in run("fit model old.csv --target y --increasing city", 1).err
    assert "both" in run("fit model old.csv --target y --increasing 0 --decreasing rate", 1).err
    run("fit model old.csv --target y --increasing rate --decreasing income")
    run("update model new.csv")
    model = dill_learn.load("model")
    assert model.monotonic_cst == {"Rate": 1, "income": -1}
    swept = model.predict(pd.DataFrame({"Rate": np.sort(rate), "income": 4.0, "city": "a"}))
    assert np.diff(swept).min() >= 0 and np.ptp(swept) > 5
