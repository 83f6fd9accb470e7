import numpy as np
import pandas as pd
import pytest

from benchmarks import contributions, intervals, new_columns, quantiles


@pytest.fixture
def data(tmp_path):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 900))
    when = pd.date_range("2020", periods=900, freq="4h")
    frame = pd.DataFrame({"when": when, "a": a, "b": b, "c": c, "target": a + b + noise / 4})
    frame.to_parquet(tmp_path / "kin40k.parquet")
    return [str(tmp_path), "--sets", "kin40k"]


def last_line(capsys):
    return [
        cell.strip() for cell in capsys.readouterr().out.strip().splitlines()[-1].split("|")[1:-1]
    ]


def test_intervals(data, capsys):
    intervals.main([*data, "--months", "1", "--rows"])
    assert 75 < float(last_line(capsys)[2]) <= 100


def test_contributions(data, capsys):
    contributions.main([*data, "--cells", "vector", "--rows", "300", "--repeats", "1"])
    *_, gap, ratio = last_line(capsys)
    assert float(gap) < 1e-9 and float(ratio) > 0


def test_new_columns(data, capsys):
    new_columns.main([*data, "--calls", "2"])
    *_, late, without, learned, _ = last_line(capsys)
    assert set(late.split(", ")) == {"a", "b"} and float(learned) > float(without) + 50


def test_quantiles(data, capsys):
    quantiles.main(data)
    _, _, _, ratio, inside, _ = last_line(capsys)
    assert 0.3 < float(ratio) < 1.5 and 60 < float(inside) < 95
