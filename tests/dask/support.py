"""Small models and data for the cluster tests. Workers import this too."""

import os
import signal
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid

COLUMNS = ["a", "b", "c"]
LAYOUTS = {"pyramid": Pyramid(n_lattices=2, sample_size=1000), "grid": Grid(0.5, batch_size=700)}
both_layouts = pytest.mark.parametrize("layout", LAYOUTS)


def classifier(layout="pyramid", **options):
    return LatticeClassifier(cell="vector", layout=LAYOUTS.get(layout, layout), **options)


def regressor(layout="pyramid", **options):
    return LatticeRegressor(cell="vector", layout=LAYOUTS.get(layout, layout), **options)


def rows(seed=0, n=4000):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, 3)), columns=COLUMNS)
    return frame.assign(y=np.where(frame.a * frame.b > 0, "same", "other"))


PROBES = rows(99, 300)[COLUMNS]


def assert_same(model, other, tolerance=1e-9):
    assert (model.n_samples_seen_, model.n_cells_) == (other.n_samples_seen_, other.n_cells_)
    answer = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    probes = PROBES if hasattr(model, "feature_names_in_") else PROBES.to_numpy()
    ours, theirs = getattr(model, answer)(probes), getattr(other, answer)(probes)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def _read(index, hook):
    if hook is not None:
        hook(index)
    return rows(index, 500)


def frame_of(n_partitions=8, hook=None, first=0):
    """Partitions of 500 rows. `hook(index)` runs wherever and whenever one is read."""
    indices = range(first, first + n_partitions)
    return dd.from_map(partial(_read, hook=hook), indices, meta=rows(0, 1).iloc[:0])


def _act(index, folder, partition, reads, action):
    if index == partition:
        with (Path(folder) / "reads").open("a") as log:
            log.write(".")
            count = log.tell()
        if count in reads:
            action()


def on_read(folder, partition, reads, action):
    """A hook that acts at these reads of a partition. The first is the survey's."""
    return partial(_act, folder=str(folder), partition=partition, reads=reads, action=action)


def times_read(folder):
    return len((Path(folder) / "reads").read_text())


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)


def kill(client, addresses=None):
    """SIGKILL these workers, or all, and wait until their nannies have replaced them."""
    scheduler = client.cluster.scheduler
    count, addresses = len(scheduler.workers), set(addresses or scheduler.workers)
    for address in addresses:
        os.kill(client.cluster.workers[scheduler.workers[address].name].pid, signal.SIGKILL)
    until(lambda: addresses.isdisjoint(scheduler.workers) and len(scheduler.running) == count)


def resize(client, count):
    cluster = client.cluster
    leaving = sorted(cluster.workers)[: max(len(cluster.workers) - count, 0)]
    if leaving:
        cluster.sync(cluster.scheduler.retire_workers, names=leaving)
        cluster.sync(cluster.scale_down, leaving)
    cluster.scale(count)
    until(lambda: len(cluster.scheduler.running) == len(cluster.scheduler.workers) == count)


def task_states(client, prefix=""):
    tasks = list(client.cluster.scheduler.tasks.values())
    return [task.state for task in tasks if task.prefix.name.startswith(prefix)]


def owners(model):
    return {load.worker for load in model._model.store.loads() if load.n_cells}
