"""A table that is learned by one road gets the same answers by each of the others."""

import io
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import dill_learn
from dill_learn import LatticeRegressor, serving
from dill_learn._cli import main
from tests.serving.test_server import started

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FRAMES = {
    "pandas": lambda rows: rows,
    "polars": lambda rows: pl.from_arrow(pa.table(rows)),
    "arrow": pa.table,
    "dask": lambda rows: dd.from_pandas(rows, 2),
}
FILES = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
}
ROADS = [*FRAMES, *FILES]
EUROPEAN = str.maketrans(",.", ".,")


def orders(seed, n=500):
    """Each column bears on the target, and the seed chooses how it is spelled."""
    rng = np.random.default_rng(seed)
    price, region, code = (rng.integers(size, size=n) for size in (30, 4, 5))
    amount, day = rng.gamma(2, 900, n), rng.integers(60, size=n)
    tags = [rng.choice(["new", "gift", "red wine"], rng.integers(3), False).tolist() for _ in day]
    vectors = rng.normal(size=(n, 2)).round(2)
    money = ["${:,.2f}".format, lambda value: f"{value:,.2f} €".translate(EUROPEAN)][seed % 2]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    rows = {
        "price": rng.uniform(1, 50, 30).round(2)[price],
        "region": np.array(["NA", "EU", "APAC", "MEA"])[region],
        "zip": np.array(["01234", "00501", "94103", "10001", "02139"])[code],
        "amount": list(map(money, amount)),
        "placed": dates.strftime(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M"][seed % 3]),
        "tags": tags,
        "embedding": vectors.tolist(),
    }
    y = rng.normal(size=30)[price] + 2 * (region == 0) + (code < 2) + amount / 1000 + vectors[:, 0]
    return pd.DataFrame(rows).assign(
        y=y + (dates.day_of_week > 4) + ["gift" in row_tags for row_tags in tags]
    )


def saved(rows, road, folder):
    FILES[road](rows, folder / f"rows.{road}")
    return str(folder / f"rows.{road}")


def learned(rows, road, folder):
    if road in FRAMES:
        return LatticeRegressor(random_state=0).fit(FRAMES[road](rows), "y")
    words = ["fit", str(folder / "first"), saved(rows, road, folder), "--target", "y"]
    assert main([*words, "--text", "zip"]) == 0
    return dill_learn.load(folder / "first")


def asked(predictor, path, rows, road, folder, capsys):
    if road in FRAMES:
        return np.asarray(predictor.predict(FRAMES[road](rows)))
    capsys.readouterr()
    assert main(["predict", str(path), saved(rows, road, folder), "--out", "-"]) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out))["prediction"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model.lattice"
    LatticeRegressor(cell="vector").fit([[1], [2]], [1, 2]).export(path)
    with started(path) as server:
        yield server


@pytest.mark.parametrize("seed", range(len(ROADS)), ids=ROADS)
def test_every_road_gives_the_same_answers(seed, server, tmp_path, capsys):
    rows, bits = orders(seed), ["float32", "float64"][seed // 2 % 2]
    model = learned(rows.astype({"price": bits}), ROADS[seed], tmp_path)
    kinds = ["number", "category", "category", "number", "time", "tags", "vector"]
    assert list(model.describe()["columns"].values()) == kinds
    assert model.score(rows, "y") > 0.7
    model.save(tmp_path / "model")
    model.export(server.path)
    # No day here is past the 12th, so only the model knows whether it comes first.
    later = rows[rows.placed.str[:5].str.fullmatch(r"(0\d|1[012]).(0\d|1[012])")][:40]
    later, predictor = later.drop(columns="y").reset_index(drop=True), serving.load(server.path)
    for asker, path in [(model, tmp_path / "model"), (predictor, server.path)]:
        expected = asker.predict(later.astype({"price": bits}))
        for turn, road in enumerate(ROADS):
            given = later.astype({"price": ["float32", "float64"][(turn + (asker is model)) % 2]})
            assert_allclose(
                asked(asker, path, given, road, tmp_path, capsys),
                expected,
                1e-9,
                1e-9,
                err_msg=road,
            )
    assert_allclose(expected, model.predict(later), atol=0.1)
    # A spreadsheet, or pandas, has made numbers of the codes.
    as_json = json.loads(later.astype({"zip": int}).to_json(orient="records"))
    assert_allclose([predictor.predict_one(row) for row in as_json], expected, 1e-5, 1e-5)
    server.wait_for(server.path.read_bytes())
    assert_allclose(server.answer(as_json)["predictions"], expected, 1e-5, 1e-5)
