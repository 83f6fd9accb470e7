"""The default model under harder conditions: streams, little memory, the future, other cells."""

import argparse
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.peers import BATCH, LEARNERS
from benchmarks.tasks import load_task, warm_up
from dill_learn import LatticeClassifier, LatticeRegressor


def fed(task, order, **options):
    """A model fed in batches, and the largest that it ever was."""
    model, X, sizes = LatticeClassifier(**options), task.X.to_numpy(), []
    for start in range(0, len(order), BATCH):
        rows = order[start : start + BATCH]
        sizes.append(model.partial_fit(X[rows], task.y[rows]).nbytes_)
    return model, max(sizes)


def say(what, model, task, size=None):
    score = 100 * model.score(task.X_test.to_numpy(), task.y_test)
    print(f"{task.name}, {what}: {score:.1f}, {(size or model.nbytes_) / 1e6:.1f} MB", flush=True)


def streams(folder):
    for name in ("covtype", "mnist"):
        task = load_task(folder, name)
        say("fit", LatticeClassifier().fit(task.X.to_numpy(), task.y), task)
        orders = {"shuffled": np.arange(len(task.y)), "by class": np.argsort(task.y, kind="stable")}
        for how, order in orders.items():
            model, size = fed(task, order)
            say(f"partial_fit, {how}", model, task, size)


def _growth(folder, times):
    """Seconds, largest `nbytes_`, and the peak of the process's memory over its start."""
    warnings.simplefilter("ignore")
    warm_up()
    task, random = load_task(folder, "covtype"), np.random.default_rng(0)
    X, model = task.X.to_numpy(), LatticeClassifier(max_memory="32MB", n_jobs=1)
    process, seconds, sizes, peaks = psutil.Process(), 0.0, [], []
    base = process.memory_info().rss
    for start in list(range(0, len(X), BATCH)) * times:
        batch = X[start : start + BATCH].astype(float)
        batch[:, :10] += random.normal(size=(len(batch), 10))  # So that no row repeats.
        started = time.process_time()
        model.partial_fit(batch, task.y[start : start + BATCH])
        seconds += time.process_time() - started
        sizes.append(model.nbytes_)
        peaks.append(process.memory_info().rss - base)
    return model.n_samples_seen_, seconds, max(sizes), max(peaks)


def memory(folder):
    task = load_task(folder, "covtype")
    say("32MB, fit", LatticeClassifier(max_memory="32MB").fit(task.X.to_numpy(), task.y), task)
    model, size = fed(task, np.arange(len(task.y)), max_memory="32MB")
    say("32MB, partial_fit", model, task, size)
    for times in (1, 10, 20):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            n_rows, seconds, size, peak = pool.submit(_growth, folder, times).result()
        print(
            f"{n_rows:,} rows: {seconds:.1f} s, nbytes_ at most {size / 1e6:.1f} MB, "
            f"process at most {peak / 1e6:.0f} MB above its start"
        )


def future(folder):
    for name in ("household_power", "flights"):
        task = load_task(folder, name, in_time_order=True)
        for kind in ("Lattice", "LightGBM"):
            learner = LEARNERS[kind](task, task.y, 1)
            learner.fit()
            score = 100 * learner.model.score(learner.X_test, task.y_test)
            print(f"{name}, the last 20% from the first 80%, {kind}: {score:.1f}", flush=True)


def intervals(folder):
    for name in ("calhousing", "kin40k", "diamonds"):
        task = load_task(folder, name)
        model = LatticeRegressor().fit(task.X, task.y)
        lower, upper = model.predict_interval(task.X_test).T
        covered = 100 * np.mean((lower <= task.y_test) & (task.y_test <= upper))
        errors = np.abs(model.predict(task.X_test) - task.y_test)
        quarters = np.array_split(errors[np.argsort(model.support(task.X_test), kind="stable")], 4)
        shares = ", ".join(f"{part.mean() / errors.mean():.2f}" for part in quarters)
        print(f"{name}: 90% intervals cover {covered:.1f}%; error by quarter of support: {shares}")


def estimators(folder):
    import dask.dataframe as dd
    from lightgbm import LGBMClassifier

    from dill_learn._dask import local_cluster

    task = load_task(folder, "covtype")
    for cell in (LGBMClassifier(verbose=-1, n_jobs=1), HistGradientBoostingClassifier()):
        model = LatticeClassifier(cell=cell).fit(task.X.to_numpy(), task.y)
        say(type(cell).__name__, model, task)
    with tempfile.TemporaryDirectory() as files, local_cluster(2):
        frame = pd.DataFrame(task.X).assign(target=task.y).reset_index(drop=True)
        dd.from_pandas(frame, npartitions=8).to_parquet(files)
        model = LatticeClassifier(cell=LGBMClassifier(verbose=-1, n_jobs=1))
        say("LGBMClassifier, on 2 workers", model.fit(dd.read_parquet(files), "target"), task)


def main(arguments=None):
    parts = {part.__name__: part for part in (streams, memory, future, intervals, estimators)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    options = parser.parse_args(arguments)
    warnings.filterwarnings("ignore", "The model was coarsened")
    for name in options.parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
