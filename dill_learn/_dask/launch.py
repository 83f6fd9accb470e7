"""A cluster on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

# What feeds the dashboard takes some of every core, whether or not there is one.
_UNWATCHED = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}


def loopback_cluster(n_workers: int, **options: Any) -> LocalCluster:
    """One-thread worker processes, of which nothing listens beyond loopback.

    `options` are those of `LocalCluster`.
    """
    # Without a dashboard the scheduler still serves HTTP, and by default on every interface.
    scheduler = {"dashboard_address": "127.0.0.1:0", "worker_ttl": "60s"}
    if "dashboard_address" in options:
        del scheduler["dashboard_address"]
    options = {
        "threads_per_worker": 1,
        "processes": True,
        "host": "127.0.0.1",
        "dashboard_address": None,
        **options,
        "scheduler_kwargs": scheduler | options.get("scheduler_kwargs", {}),
    }
    with dask.config.set({} if options["dashboard_address"] else _UNWATCHED):
        return LocalCluster(n_workers=n_workers, **options)


@contextmanager
def local_cluster(n_workers: int, **options: Any) -> Iterator[Client]:
    """The active client of a `loopback_cluster`. Both are closed afterwards."""
    with loopback_cluster(n_workers, **options) as cluster, Client(cluster) as client:
        yield client
