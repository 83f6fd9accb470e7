"""Data, and then a model, larger than the workers' memory, with the memory of every process.

python -m benchmarks.cluster_scale rows [--rows 1000000000] [--memory 2GB] [--lattices N]
python -m benchmarks.cluster_scale model [--rows 36000000] [--memory 900MB]
python -m benchmarks.cluster_scale grid [--rows 700000] [--memory 800MB]
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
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

    sampler = threading.Thread(target=sample, daemon=True)
    started = time.perf_counter()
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


def many_rows(n_rows: int, memory: str, n_lattices: int | None = None) -> Any:
    nbytes = n_rows * (N_FEATURES + 1) * 8
    print(f"{n_rows:,} rows: {_size(nbytes)}, {nbytes / 2 / parse_bytes(memory):.1f} x all limits")
    layout = Pyramid(n_lattices=n_lattices, effort="fast")
    model = LatticeClassifier(layout=layout, max_memory="256MB", progress=False)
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


def visits(seed: int, n_rows: int) -> pd.DataFrame:
    """A third of the visits are by 20,000 regulars, and the rest by people who come once."""
    random = np.random.default_rng(seed)
    regular = random.random(n_rows) < 1 / 3
    visitor = np.where(
        regular, random.integers(20_000, size=n_rows), random.integers(2**50, size=n_rows)
    )
    keenness = pd.util.hash_array(visitor) / 2.0**64
    hour = random.uniform(0, 24, n_rows)
    bought = random.random(n_rows) < keenness * (0.8 + 0.2 * np.sin(hour / 4))
    return pd.DataFrame({"visitor": visitor, "hour": hour, "target": bought.astype(np.int8)})


def large_pyramid(n_rows: int, memory: str, n_workers: int = 4) -> Outcome:
    """The default layout, with a cell for each of very many IDs."""
    size = min(250_000, n_rows // 4)
    frame = dd.from_map(visits, range(n_rows // size), n_rows=size, meta=visits(0, 0))
    asked = frame.partitions[:4]

    def error(model: Any) -> float:
        return 1 - model.score(asked, "target")

    model = LatticeClassifier(max_memory="100GB", progress=False)
    outcome = _stages(lambda: model.fit(frame, "target"), error, memory, n_workers)
    print(
        f"{outcome.error:.1%} of the first rows are predicted wrongly, against 40% by the base rate"
    )
    return outcome


def large_grid(n_rows: int, memory: str, n_workers: int = 4) -> Outcome:
    """A grid so fine that most rows get cells of their own."""
    X = da.random.default_rng(0).random((n_rows, 3), chunks=(25_000, 3))
    y = X.map_blocks(_targets, chunks=(X.chunks[0], N_OUTPUTS), dtype=float)
    layout = Grid(0.001, neighborhood=KNearest(2), batch_size=50_000)
    model = LatticeRegressor(cell="vector", layout=layout, max_memory="100GB")

    def error(model: Any) -> float:
        return float(((model.predict(X) - y) ** 2).mean().compute())

    outcome = _stages(lambda: model.fit(X, y), error, memory, n_workers)
    print(f"mean squared error on the rows learned: {outcome.error:.2g}, of a variance of 0.5")
    return outcome


def _stages(fit: Callable, error: Callable, memory: str, n_workers: int) -> Outcome:
    with (
        dask.config.set({"dill_learn.keep-on-close": 0}),
        tempfile.TemporaryDirectory() as folder,
    ):
        with separate_cluster(n_workers, memory) as client:
            with watched(client, "fit") as learning:
                model = fit()
            nbytes, shards = model.nbytes_, model.describe()["shards"]
            print(
                f"{_size(nbytes)} in {shards} shards: {nbytes / parse_bytes(memory):.2f} x a limit"
            )
            print(f"{model.n_cells_:,} cells: {model.describe()['plan']}")
            with watched(client, "save") as saving:
                model.save(f"{folder}/model.zarr")
        with (
            separate_cluster(n_workers, memory) as client,
            watched(client, "load on a new cluster, and predict") as predicting,
        ):
            found = error(load(f"{folder}/model.zarr"))
    return Outcome(nbytes, sum(sum(m.values()) for m in (learning, saving, predicting)), found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["rows", "model", "grid"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--memory", help="each worker's limit")
    parser.add_argument("--lattices", type=int, help="for rows; by default the planner chooses")
    given = parser.parse_args()
    if given.what == "rows":
        many_rows(given.rows or 1_000_000_000, given.memory or "2GB", given.lattices)
    elif given.what == "model":
        large_pyramid(given.rows or 36_000_000, given.memory or "900MB")
    else:
        large_grid(given.rows or 700_000, given.memory or "800MB")
