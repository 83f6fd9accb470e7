"""How `kept/release-1` was written: a checkpoint and a pickle of every kind of plan.

It runs only in a checkout of 9b3ef42, as `python -m tests.checkpoint.keep_release_1`. The tests
import `inputs` and `results` from it, to ask later releases the same questions.
"""

import gzip
import json
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
from sklearn.linear_model import LogisticRegression

from dill_learn import (
    Checkpoint,
    Grid,
    LatticeClassifier,
    LatticeRegressor,
    Pyramid,
    baselines,
    load,
)
from tests.checkpoint.keep import BASELINES, KEPT, first_models, rows, table

RELEASE_1 = KEPT / "release-1"


def inputs(name, model, start, n):
    """The X and y of the sample with this name."""
    frame = table(start, n)
    if name.startswith("baseline"):
        return frame[["a", "b"]].fillna(0).to_numpy(), frame["label"].to_numpy(str)
    X, y = rows(model, start, n)
    if name == "pyramid-two-targets":
        return X, np.column_stack([y, X["a"]])
    return (X, y + 5 * np.sin(np.arange(start, start + n) / 25)) if "dated" in name else (X, y)


def results(name, model):
    """Answers for rows within the dates that were learned, and for later ones."""
    found = {}
    for method in ("predict_proba", "predict", "support", "predict_interval"):
        try:
            parts = [getattr(model, method)(inputs(name, model, at, 8)[0]) for at in (30, 1000)]
        except (AttributeError, ValueError):
            continue
        found[method] = np.concatenate(parts).tolist()
    return found


def small(kind, sample_size=60, **parameters):
    return kind(layout=Pyramid(n_lattices=1, sample_size=sample_size), **parameters)


def stopped(model, path):
    """Learn 80 rows, and then 40 of 60 more, in a call that loses its source."""
    frames, reads = [table(80 + 20 * k, 20).drop(columns="label") for k in range(3)], []

    def read(k):
        reads.append(k)
        if k == 2 and reads.count(2) > 1:
            raise KeyboardInterrupt
        return frames[k]

    model.partial_fit(table(0, 80).drop(columns="label"), "amount", checkpoint=path)
    lazy = dd.from_map(read, range(3), meta=frames[0][:0])
    try:
        model.partial_fit(lazy, "amount", checkpoint=Checkpoint(path, every=0))
    except KeyboardInterrupt:
        return model
    raise AssertionError("The call was not stopped.")


def samples():
    """Each model, after a last call that its journal holds."""

    def learn(name, model, start=0, n=80):
        model.metadata_ = {"source": name, "month": 3}
        model.partial_fit(*inputs(name, model, start, n))
        last = inputs(name, model, start + n, 40)
        return name, model.partial_fit(*last, checkpoint=RELEASE_1 / f"{name}.zarr")

    for name, model in first_models():
        yield learn(name, model)
    yield learn("pyramid-two-targets", small(LatticeRegressor))
    yield learn("pyramid-dated", small(LatticeRegressor, 500, cell="vector"), n=400)
    yield learn("pyramid-hosted-classifier", small(LatticeClassifier, cell=LogisticRegression()))
    yield learn("grid-scaled", LatticeRegressor(layout=Grid(0.5, scale=True)))
    coarse = LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=2, replan=False))
    coarse.fit(*rows(coarse, 2000, 3000)).set_params(max_memory="250kB")
    yield learn("pyramid-coarsened", coarse)
    for name, forgetting in (("pyramid-generations", None), ("pyramid-atlases", 500)):
        model = small(LatticeRegressor, cell="vector", forgetting=forgetting)
        X, y = rows(model, 0, 200)
        model.partial_fit(X.assign(a=X["a"] + 9, b=X["b"] - 9), y)
        yield learn(name, model, n=200)
    name, model = learn("pyramid-unlearned", small(LatticeClassifier, 200, cell="vector"))
    yield name, model.unlearn(*rows(model, 0, 10))
    name, model = "pyramid-stopped", small(LatticeRegressor, cell="vector")
    model.metadata_ = {"source": name, "month": 3}
    yield name, stopped(model, RELEASE_1 / f"{name}.zarr")


def main():
    warnings.simplefilter("ignore")
    RELEASE_1.mkdir()
    expected = {}

    def keep(name, model):
        (RELEASE_1 / f"{name}.pkl.gz").write_bytes(gzip.compress(pickle.dumps(model), mtime=0))
        expected[name] = results(name, model)

    for name, model in samples():
        if name == "pyramid-unlearned":
            model.save(RELEASE_1 / f"{name}.zarr")
        keep(name, model)
        assert results(name, load(RELEASE_1 / f"{name}.zarr")) == expected[name], name
        expected[name]["rows"] = model.n_samples_seen_
        print(name, model.n_samples_seen_, model.describe()["plan"], model.describe()["coarsened"])
    for kind, parameters in BASELINES.items():
        name, model = f"baseline-{kind}", getattr(baselines, kind)(**parameters)
        keep(name, model.fit(*inputs(name, model, 0, 120)))
    unfitted = [model for name, model in first_models() if name != "pyramid-pairs"]
    (RELEASE_1 / "unfitted.pkl.gz").write_bytes(gzip.compress(pickle.dumps(unfitted), mtime=0))
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items()]
    (RELEASE_1 / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
