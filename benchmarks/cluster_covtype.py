"""Covtype at the defaults, read lazily from Parquet files, on no, one and two worker processes.

python -m benchmarks.cluster_covtype DATA
"""

import argparse
import tempfile
from contextlib import nullcontext
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

from benchmarks.tasks import load_task
from dill_learn import LatticeClassifier
from dill_learn._dask import local_cluster


def fitted(train: pd.DataFrame, test: pd.DataFrame, n_workers: int, name: str) -> np.ndarray:
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(n_workers) if n_workers else nullcontext(),
    ):
        for part, table in {"train": train, "test": test}.items():
            (Path(folder) / part).mkdir()
            for k, rows in enumerate(np.array_split(np.arange(len(table)), 8)):
                table.iloc[rows].to_parquet(f"{folder}/{part}/{k}.parquet", index=False)
        model = LatticeClassifier(random_state=0).fit(dd.read_parquet(f"{folder}/train"), "target")
        probabilities = model.predict_proba(dd.read_parquet(f"{folder}/test")).compute().to_numpy()
        accuracy = np.mean(model.classes_[probabilities.argmax(axis=1)] == test["target"])
        cells = pd.DataFrame(model._model.store.loads()).groupby("worker", dropna=False).n_cells
        print(
            f"{name}: accuracy {accuracy:.2%}, cells by worker {cells.sum().tolist()}", flush=True
        )
        del model  # Or it would be brought home when the client closes.
    return probabilities


def run(folder: Path) -> dict[str, float]:
    """The greatest difference between each run's probabilities and those without workers."""
    task = load_task(folder, "covtype")
    train = task.X.assign(target=task.y)
    test = task.X_test.assign(target=task.y_test)
    expected = fitted(train, test, 0, "no workers")
    others = {
        "1 worker": (train, 1),
        "2 workers": (train, 2),
        "2 workers, rows sorted by class": (train.sort_values("target"), 2),
    }
    return {
        name: float(np.abs(fitted(rows, test, n_workers, name) - expected).max())
        for name, (rows, n_workers) in others.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds covtype.parquet")
    for name, difference in run(parser.parse_args().folder).items():
        print(f"{name}: probabilities within {difference:.1g} of those without workers")
