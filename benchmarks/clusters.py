"""What the cluster benchmarks share: generated rows, and clusters whose costs can be told apart."""

import logging
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, SubprocessCluster
from distributed.utils import get_mp_context
from tornado.iostream import IOStream

from dill_learn._dask import local_cluster

N_FEATURES = 10


def partition(seed: int, n_rows: int) -> pd.DataFrame:
    """Uniform features, and a noisy label that depends on five of them, through interactions."""
    random = np.random.default_rng(seed)
    x = random.random((N_FEATURES, n_rows))
    signal = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    frame = pd.DataFrame(x.T, columns=[f"x{j}" for j in range(N_FEATURES)], copy=False)
    frame["target"] = (signal + random.standard_normal(n_rows, np.float32) > 14.4).astype(np.int64)
    return frame


def generated(n_rows: int, partition_rows: int) -> dd.DataFrame:
    """Friedman's first problem, cut at its median, made afresh whenever a partition is read."""
    seeds = range(1, 1 + max(n_rows // partition_rows, 1))
    make = partial(partition, n_rows=min(partition_rows, n_rows))
    return dd.from_map(make, seeds, meta=partition(0, 0), enforce_metadata=False)


def held_out(n_rows: int = 100_000) -> pd.DataFrame:
    return partition(0, n_rows)


@contextmanager
def restartable_cluster(n_workers: int, **options: Any) -> Iterator[Client]:
    """A local cluster whose workers start in a moment, forked from a process with the imports."""
    config = {
        "distributed.worker.multiprocessing-method": "forkserver",
        "distributed.deploy.lost-worker-timeout": "10 minutes",
    }
    with dask.config.set(config):
        get_mp_context()
        multiprocessing.set_forkserver_preload(["benchmarks.cluster_warm_up"])
        with local_cluster(n_workers, silence_logs=logging.CRITICAL, **options) as client:
            yield client


@contextmanager
def separate_cluster(n_workers: int, memory_limit: str) -> Iterator[Client]:
    """One-thread workers and a scheduler, each in a process other than the client's."""
    with (
        SubprocessCluster(
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            n_workers=n_workers,
            threads_per_worker=1,
            worker_kwargs={"memory_limit": memory_limit},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(n_workers)
        yield client


@contextmanager
def socket_bytes() -> Iterator[dict[str, int]]:
    """Counts what this process sends and receives on Dask's sockets."""
    counts = {"sent": 0, "received": 0}
    originals = {"sent": IOStream.write_to_fd, "received": IOStream.read_from_fd}

    def counting(direction: str) -> Any:
        def move(stream: IOStream, data: Any) -> Any:
            moved = originals[direction](stream, data)
            counts[direction] += moved or 0
            return moved

        return move

    IOStream.write_to_fd, IOStream.read_from_fd = counting("sent"), counting("received")
    try:
        yield counts
    finally:
        IOStream.write_to_fd, IOStream.read_from_fd = originals["sent"], originals["received"]
