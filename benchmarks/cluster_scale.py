"""Data, and then a model, larger than the workers' memory, with the memory of every process.

python -m benchmarks.cluster_scale rows [--rows 100000000] [--memory 800MB]
python -m benchmarks.cluster_scale model [--rows 700000] [--memory 800MB]
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import psutil
from dask.utils import parse_bytes
from distributed import Client

from benchmarks.clusters import N_FEATURES, generated, held_out, separate_cluster, socket_bytes
from dill_learn import Grid, KNearest, LatticeClassifier, LatticeRegressor, Pyramid, load

N_OUTPUTS = 64


def _size(nbytes: float) -> str:
    return f"{nbytes / 1e6:,.1f} MB"


@contextmanager
def watched(client: Client, stage: str) -> Iterator[dict[str, int]]:
    """Print the peak memory in each quarter of a stage, and the bytes through the client."""
    groups = {
        "client": [os.getpid()],
        "scheduler": [client.run_on_scheduler(os.getpid)],
        "largest worker": list(client.run(os.getpid).values()),
    }
    samples, stop = [], threading.Event()

    def sample() -> None:
        while True:
            samples.append([max(map(_resident, pids)) for pids in groups.values()])
            if stop.wait(0.1):
                return

    sampler, started = threading.Thread(target=sample, daemon=True), time.perf_counter()
    sampler.start()
    with socket_bytes() as moved:
        yield moved
    stop.set()
    sampler.join()
    lost = set(groups["largest worker"]) - set(client.run(os.getpid).values())
    print(f"{stage}: {time.perf_counter() - started:.0f} s, {len(lost)} workers restarted")
    print(f"  the client sent {_size(moved['sent'])} and received {_size(moved['received'])}")
    quarters = [q.max(axis=0) for q in np.array_split(np.array(samples), 4) if len(q)]
    for name, peaks in zip(groups, np.transpose(quarters), strict=True):
        print(f"  {name}, peak MB in each quarter:", *(f"{peak / 1e6:.0f}" for peak in peaks))


def _resident(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def many_rows(n_rows: int, memory: str) -> Any:
    nbytes = n_rows * (N_FEATURES + 1) * 8
    print(f"{n_rows:,} rows: {_size(nbytes)}, {nbytes / 2 / parse_bytes(memory):.1f} x all limits")
    model = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=2), max_memory="64MB")
    with separate_cluster(2, memory) as client:
        with watched(client, "fit"):
            model.fit(generated(n_rows, 250_000), "target")
        print(f"learned {model.n_samples_seen_:,} rows into {_size(model.nbytes_)}")
        print(f"accuracy {model.score(held_out(), 'target'):.2%}")
    return model


class Outcome(NamedTuple):
    nbytes: int
    client_bytes: int
    error: float


def _targets(X: np.ndarray) -> np.ndarray:
    return np.sin(X.sum(axis=1, keepdims=True) + np.arange(N_OUTPUTS))


def large_model(n_rows: int, memory: str, n_workers: int = 4) -> Outcome:
    """A grid so fine that most rows get cells of their own."""
    X = da.random.default_rng(0).random((n_rows, 3), chunks=(25_000, 3))
    y = X.map_blocks(_targets, chunks=(X.chunks[0], N_OUTPUTS), dtype=float)
    layout = Grid(0.001, neighborhood=KNearest(2), batch_size=50_000)
    model = LatticeRegressor(cell="vector", layout=layout, max_memory="100GB")
    with (
        dask.config.set({"dill_learn.keep-on-close": 0}),
        tempfile.TemporaryDirectory() as folder,
        separate_cluster(n_workers, memory) as client,
    ):
        with watched(client, "fit") as learning:
            model.fit(X, y)
        nbytes, shards = model.nbytes_, model.describe()["shards"]
        print(f"{_size(nbytes)} in {shards} shards: {nbytes / parse_bytes(memory):.2f} x one limit")
        with watched(client, "save") as saving:
            model.save(f"{folder}/model.zarr")
        del model
        with watched(client, "load and predict") as predicting:
            model = load(f"{folder}/model.zarr")
            error = float(((model.predict(X) - y) ** 2).mean().compute())
        print(f"mean squared error on the rows learned: {error:.2g}, of a variance of 0.5")
    return Outcome(nbytes, sum(sum(m.values()) for m in (learning, saving, predicting)), error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["rows", "model"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--memory", default="800MB", help="each worker's limit")
    arguments = parser.parse_args()
    if arguments.what == "rows":
        many_rows(arguments.rows or 100_000_000, arguments.memory)
    else:
        large_model(arguments.rows or 700_000, arguments.memory)
