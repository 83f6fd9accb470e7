"""Write the kept samples of the current format: `python -m tests.checkpoint.keep`.

Each is a checkpoint and a pickle. Give each new kind of stored state a model in `models`. Exports
are kept beside them, of the models in `tests/serving/models.py`.
"""

import gzip
import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from dill_learn import (
    AdaptiveRadius,
    Grid,
    LatticeClassifier,
    LatticeRegressor,
    Pyramid,
    Radius,
    baselines,
    cells,
    load,
    projections,
    similarities,
    targets,
)

KEPT = Path(__file__).with_name("kept")
#: Formats up to this one have samples, which are never written again.
RELEASED = 3


def table(start, n):
    """Raw rows, by a formula that no library's version can change. Never edit it."""
    i = np.arange(start, start + n)
    a, b = (i * 37 % 101) / 50 - 1, (i * 59 % 103) / 50 - 1
    return pd.DataFrame(
        {
            "a": a,
            "b": np.where(i % 17, b, np.nan),
            "town": np.array(["Oslo", "Lima", "Pune"])[i % 3],
            "when": pd.Timestamp("2024-01-01", tz="Europe/Oslo") + pd.to_timedelta(7 * i, "h"),
            "amount": 3 * a * a + b + i % 3,
            "label": np.where(a * b > 0, "even", "odd"),
        }
    )


def sales(start, n):
    """Rows with IDs and text, by a formula too. Never edit it."""

    def draw(salt, size):
        i = np.arange(start, start + n) + 100_003 * salt
        return (i * i % 1_000_003 * (i % 9973) + 7919 * i) % 1_000_003 % size

    customer, price, mood = draw(1, 150), draw(3, 997) / 500 - 1, draw(4, 3)
    product = np.where(draw(7, 20), draw(2, 21), 21 + draw(2, 19))
    taste, style, thrift = np.sin(customer * 1.7), np.cos(product * 2.3), np.cos(customer * 5.1)
    amount = np.sin(customer * 9.1) + 2 * taste * style + 2 * thrift * price + np.sin(4 * price)
    said = np.array(["poor", "fair", "great"])[mood]
    return pd.DataFrame(
        {
            "customer": [f"c{k}" for k in customer],
            "product": [f"p{k}" for k in product],
            "price": price,
            "review": [
                f"a {w} buy on day {k} I think" for w, k in zip(said, draw(5, 500), strict=True)
            ],
            "amount": np.round(
                9 + amount + mood + (draw(6, 100) / 50 - 1) * (0.1 + (price > 0.5)), 6
            ),
            "label": np.array(["low", "usual", "high"])[np.digitize(amount + mood, [0.0, 2.0])],
        }
    )


def visits(start, n):
    """Rows in time order, with an ID, tags, a vector and a number as text. Never edit it."""
    i = np.arange(start, start + n)
    shop, rate, day = i * i % 1009 % 40, (i * 37 % 101) / 10, i // 8
    amount = 9 + np.sin(shop + day / 20) + day / 50 + rate / 5 + (i % 3 == 0) + (i * 59 % 103) / 200
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D"),
            "shop": [f"s{k}" for k in shop],
            "rate": [f"{value:.1f}%" for value in rate],
            "size": (i * 7 % 23 / 10).astype(np.float32),
            "tags": [["gift", "web"][int(k % 3 > 0) :] for k in i],
            "vector": [[k % 5 / 4, k % 7 / 6] for k in i],
            "amount": np.round(amount, 6),
            "label": np.where(amount - day / 50 > 10.6, "busy", "quiet"),
        }
    )


def rows(model, start, n):
    """The X and y that a kept model learns."""
    target = "label" if isinstance(model, LatticeClassifier) else "amount"
    if name := getattr(model, "metadata_", {}).get("table"):
        frame = sales(start, n) if name == "sales" else visits(800 + start, n)
        return frame.drop(columns=["amount", "label"]), frame[target]
    frame = table(start, n)
    X = frame[["a", "b"]].fillna(0) if isinstance(model.layout, Grid) else frame.iloc[:, :4]
    return X, frame[target]


def answers(model):
    X = rows(model, 1000, 8)[0]
    return getattr(model, "predict_proba", model.predict)(X)


def models():
    def blended(kind, **parameters):
        """It has learned rows by the thousand, and is calibrated."""
        model = kind(layout=Pyramid(n_lattices=1, sample_size=3200), **parameters)
        model.metadata_ = {"table": "sales"}
        return model.fit(*rows(model, 2000, 4000)).calibrate(*rows(model, 6000, 2000))

    def dated(kind, **parameters):
        """It has learned a hundred days, and the last ten of them as a named batch."""
        layout = Pyramid(n_lattices=1, sample_size=600, effort="fast")
        model = kind(layout=layout, max_memory="16MB", **parameters)
        model.metadata_ = {"table": "visits"}
        model.fit(*rows(model, -800, 720))
        return model.partial_fit(*rows(model, -80, 80), batch_id="last days")

    def corrected():
        """Its target has jumped at the start of the rows that every kept model learns."""
        layout = Pyramid(n_lattices=1, sample_size=600, effort="fast")
        model = LatticeRegressor(layout=layout, max_memory="16MB")
        model.metadata_ = {"table": "visits"}
        X, y = rows(model, -800, 800)
        return model.fit(X, y - 5)

    yield from first_models()
    yield "blend-regressor", blended(LatticeRegressor, max_memory="6MB")
    # That one has an rbf cell, which takes a megabyte.
    with mock.patch("dill_learn._pyramid.planning.choice._rbf_candidate", return_value={}):
        classifier = blended(LatticeClassifier, max_memory="6MB")
        counts = blended(LatticeRegressor, max_memory="6MB", loss="poisson")
    yield from (("blend-classifier", classifier), ("blend-counts", counts))
    with mock.patch("dill_learn._pyramid.planning.choice._rbf_candidate", return_value={}):
        windowed = dated(LatticeRegressor, window="360D")
        constrained = dated(LatticeClassifier, monotonic_cst={"rate": 1})
        yield "dated-break", corrected()
    yield "dated-window", windowed
    yield "dated-constrained", constrained.tune_threshold(*rows(constrained, 200, 200), recall=0.9)


def first_models():
    """Those that release 1 can make too."""

    def pyramid(kind, n_lattices=1, **parameters):
        return kind(layout=Pyramid(n_lattices=n_lattices, sample_size=60), **parameters)

    def grid(cell, kind=LatticeRegressor, spacing=1.5, **parameters):
        return kind(cell=cell, layout=Grid(spacing, **parameters))

    yield "pyramid-classifier", pyramid(LatticeClassifier, 4, cell="vector")
    yield "pyramid-regressor", pyramid(LatticeRegressor, cell="linear")
    yield (
        "pyramid-estimator",
        LatticeRegressor(cell=Ridge(), layout=Pyramid(n_lattices=1, sample_size=60)),
    )
    yield "pyramid-half-life", pyramid(LatticeRegressor, 2, forgetting=100)
    yield "pyramid-forgetting", pyramid(LatticeClassifier, forgetting="auto")
    paired = Pyramid(n_lattices=1, replan=False)
    planned = LatticeClassifier(cell="linear", layout=paired)
    yield "pyramid-pairs", planned.fit(*rows(planned, 2000, 500)).empty_copy()
    yield "pyramid-rbf", pyramid(LatticeRegressor, cell="rbf")
    yield (
        "grid-estimator",
        grid(Ridge(), projection=projections.TransformerProjection(StandardScaler())),
    )
    yield "grid-vector", grid("vector", LatticeClassifier, projection=projections.LDAProjection(1))
    yield "grid-linear", grid("linear", neighborhood=Radius(2.0), targets=targets.Direct())
    yield (
        "grid-rbf",
        grid(
            cells.RBF(),
            similarity=similarities.Gaussian(),
            targets=targets.NeuralField(),
            projection=projections.PCAProjection(1),
        ),
    )
    yield (
        "grid-mlp",
        grid(cells.MLP(), projection=projections.Columns(["a"]), targets=targets.LeastChange()),
    )
    yield (
        "grid-sgd",
        grid(
            cells.SGDLinear(),
            neighborhood=AdaptiveRadius(),
            projection=projections.RandomProjection(1),
            similarity=similarities.ScaledGaussian(),
        ),
    )
    for kind in BASELINES:
        cell = getattr(baselines, kind)(**BASELINES[kind])
        yield f"grid-{kind}", grid(cell, LatticeClassifier, 100.0, neighborhood=Radius(50.0))


BASELINES = {
    "IncrementalELM": {"n_hidden": 5},
    "IncrementalLVQ": {},
    "IncrementalSVM": {},
    "LearnPlusPlus": {"chunk_size": 50, "n_estimators": 2},
    "OnlineRandomForest": {"n_estimators": 2},
}


def write(folder):
    expected = {}
    for name, model in models():
        path = folder / f"{name}.zarr"
        model.partial_fit(*rows(model, 0, 80))
        model.partial_fit(*rows(model, 80, 40), checkpoint=path)
        loaded = load(path)
        expected[name] = answers(loaded).tolist()
        # A pickle remembers where its model was saved, and this machine's paths mean nothing.
        journal = loaded._model.journal
        saves = tuple(save._replace(location=path.name) for save in journal.saves)
        loaded._model.journal = replace(journal, saves=saves)
        path.with_suffix(".pkl.gz").write_bytes(gzip.compress(pickle.dumps(loaded), mtime=0))
        size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        print(f"{name}: {size / 1000:.0f} kB")
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    # Release 1, which imports this file for `keep_release_1`, has no such modules.
    from dill_learn._format.encode import FORMAT
    from dill_learn._format.kind import Kind
    from dill_learn._format.kinds import BY_NAME
    from tests.serving import keep as exports

    if FORMAT <= RELEASED:
        raise SystemExit(f"Format {FORMAT} has been released: its samples must stay as they are.")
    folder = KEPT / f"format-{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    with mock.patch.object(Kind, "fields_of", autospec=True, side_effect=Kind.fields_of) as spy:
        write(folder)
        exports.write(folder / "exports")
    written = {call.args[0].name for call in spy.call_args_list}
    print("Kinds in none of them:", sorted(BY_NAME.keys() - written))


if __name__ == "__main__":
    main()
