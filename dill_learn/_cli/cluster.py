"""Where a command's work runs: in this process, on local workers, or on the user's cluster."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from dill_learn._cli.console import watched


@contextmanager
def connected(args: Namespace) -> Iterator[Any]:
    """The active client, or None for this process."""
    if scheduler := getattr(args, "scheduler", None):
        from distributed import Client

        try:
            client = Client(scheduler)
        except OSError as error:
            raise OSError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        with client:
            yield client
    elif args.workers:
        from dill_learn._dask import local_cluster

        # The command reports a task's error itself, in one line.
        quiet = logging.WARNING if args.traceback else logging.CRITICAL
        with local_cluster(args.workers, silence_logs=quiet) as client:
            yield client
    else:
        yield None


def run_each(
    client: Any, function: Callable[[Any], Any], items: Sequence[Any], label: str
) -> Iterable[Any]:
    """`function` of each item, in order."""
    results = map(function, items) if client is None else _on_cluster(client, function, items)
    return watched(results, len(items), label)


def _on_cluster(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    for future in client.map(partial(_catching, function), items, pure=False, key="read-files"):
        if isinstance(result := future.result(), ValueError):
            raise result
        yield result


def _catching(function: Callable[[Any], Any], item: Any) -> Any:
    """A fault in the data is returned, since a worker would log its traceback."""
    try:
        return function(item)
    except ValueError as error:
        return error
