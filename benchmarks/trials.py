"""The small models and rows that the fault benchmarks learn again and again."""

import hashlib
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from benchmarks.clusters import generated
from dill_learn import Grid, LatticeClassifier, Pyramid
from dill_learn._engine.shard import Shard

LAYOUTS = {
    "pyramid": Pyramid(n_lattices=2, sample_size=2000),
    "grid": Grid(0.25, batch_size=1700),
    "blended": Pyramid(sample_size=5000),  # It gets keyed and summed lattices, and a blend.
}
# Small tasks and a short lineage put faults into every stage, the cutting of lineage too.
SETTINGS = {"dill_learn.task-rows": 1, "dill_learn.lineage-tasks": 100}


def new_model(layout: str) -> LatticeClassifier:
    cell = "auto" if layout == "blended" else "vector"
    return LatticeClassifier(cell=cell, layout=LAYOUTS[layout], n_jobs=1, progress=False)


def mixed(seed: int, n_rows: int = 1000) -> pd.DataFrame:
    """An ID and six numbers, whose effects add up."""
    random = np.random.default_rng(seed)
    x, ids = random.random((n_rows, 6)), random.integers(300, size=n_rows)
    signal = np.sin(7 * x).sum(axis=1) + 1.5 * np.sin(ids**2) + random.logistic(0, 0.5, n_rows)
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(shop=[f"s{k}" for k in ids], target=(signal > 0).astype(np.int64))


def rows_for(layout: str) -> dd.DataFrame:
    """24 partitions of 1,000 rows."""
    if layout == "blended":
        return dd.from_map(mixed, range(1, 25), meta=mixed(0, 1)[:0])
    return generated(24_000, 1000)[["x0", "x1", "x2", "x3", "target"]]


def fingerprint(model: Any) -> str:
    """A hash of the row count and of every bit of every cell, however they are sharded."""
    digest = hashlib.sha256(str(model.n_samples_seen_).encode())
    for name, table in sorted(Shard.join(model._model.store.shards()).tables.items()):
        order = np.argsort(table.keys)
        digest.update(name.encode() + table.keys[order].tobytes() + table.values[order].tobytes())
    return digest.hexdigest()
