"""Where a command's work runs: in this process, on local workers, or on the user's cluster."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def connected(args: Namespace) -> Iterator[Any]:
    """The active client, or None for this process."""
    scheduler = getattr(args, "scheduler", None)
    if scheduler:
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
