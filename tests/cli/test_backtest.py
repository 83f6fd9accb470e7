import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def sales():
    days = pd.date_range("2025-01-01", "2025-06-30").repeat(3)
    price = np.random.default_rng(0).normal(size=len(days))
    table = pd.DataFrame({"Day": days.strftime("%d.%m.%Y"), "price": price, "units": 3 * price})
    table.to_csv("sales.csv", index=False, sep=";")
    return table


def test_a_line_for_each_period(run, sales):
    command = "backtest sales.csv --target units --effort fast --every month --start 2025-05-01"
    head, *lines = (line.split() for line in run(command).out.splitlines())
    assert head[:3] == ["period", "rows", "r2"]
    assert [line[:2] for line in lines] == [
        ["2025-05-01", "93"],
        ["2025-06-01", "90"],
        ["all", "183"],
    ]
    found = json.loads(run(f"{command} --json").out)
    scores = [period["r2"] for period in [*found["periods"], found]]
    assert scores == pytest.approx([float(line[2]) for line in lines], abs=1e-4)
    assert min(scores) > 0.9


def test_refusals_name_the_flags(run, sales):
    assert "--order-by" in run("backtest sales.csv --target units --drop day", 1).err
    assert "Make --every or --gap" in run("backtest sales.csv --target units --every year", 1).err
    assert "--gap must be a duration" in run("backtest sales.csv --target units --gap 28", 1).err


def test_rare_letters_beside_a_zero_are_categories(run, sales):
    holiday = ["a", "b", "c", "a"] + ["0"] * (len(sales) - 4)
    sales.assign(holiday=holiday).to_csv("sales.csv", index=False)
    run("fit model.zarr sales.csv --target units --effort fast")
    assert json.loads(run("info model.zarr --json").out)["columns"]["holiday"] == "category"
