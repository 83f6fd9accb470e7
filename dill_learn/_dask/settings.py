"""The runtime's settings. They are read from Dask's configuration, under `dill_learn`."""

import dask
from dask.utils import parse_bytes, parse_timedelta

_DEFAULTS: dict[str, int | str] = {
    "task-rows": "auto",
    "task-size": "128MiB",
    "adaptive": "auto",
    "shard-size": "256MiB",
    "small-model": "auto",
    "lineage-tasks": 10_000,
    "lineage-size": "256MiB",
    "lineage-time": "10 minutes",
    "scheduler-copy": "32MiB",
    "keep-on-close": "1GB",
    "patience": "2 minutes",
}


def value(name: str) -> int | str:
    return dask.config.get(f"dill_learn.{name}", _DEFAULTS[name])


def count(name: str) -> int:
    return int(value(name))


def size(name: str) -> int:
    return parse_bytes(value(name))


def seconds(name: str) -> float:
    return parse_timedelta(value(name))
