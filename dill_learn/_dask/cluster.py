"""The coordinator's line to a cluster: submit graphs, and wait without ever hanging."""

import asyncio
import concurrent.futures
import time
import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from distributed import Client, Future, default_client, get_client, get_worker, worker_client

from dill_learn._dask import internals, settings
from dill_learn._dask.graph import Graph, Ref
from dill_learn._dask.scheduler_plugin import LatticePlugin, WorkerInfo
from dill_learn._engine.transaction import uninterrupted

_POLL_SECONDS = 1.0
_RECOVERY_POLL_SECONDS = 0.05
_LARGE_BYTES = 2**20
_OFFERED_PER_THREAD = 4
_CLIENT_HIDDEN = ContextVar("client_hidden", default=False)


class ClusterError(RuntimeError):
    """The cluster cannot go on with the work."""


def in_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


@contextmanager
def without_client() -> Iterator[None]:
    """In this block there is no active client, so a model that is loaded stays in this process."""
    token = _CLIENT_HIDDEN.set(True)
    try:
        yield
    finally:
        _CLIENT_HIDDEN.reset(token)


def active_client() -> Client | None:
    """The client that Dask would compute with here, if any. In a task, the worker's."""
    if _CLIENT_HIDDEN.get():
        return None
    try:
        client = get_client() if in_task() else default_client()
    except ValueError:
        return None
    return client if client.status == "running" and not client.asynchronous else None


def release(futures: Iterable[Future]) -> None:
    """Drop tasks now. A traceback, which notebooks keep, would hold them for ever."""
    with uninterrupted():
        for future in futures:
            future.release()


def growing_share(done: int, total: int, threads: int) -> int:
    """How much of a job to give the next task on an adaptive cluster.

    Several tasks are offered for each thread, and together they hold about as much as is done. So
    the longer a job has run, the more workers it asks for, while there is enough left to share.
    """
    return min(done, total - done) // (_OFFERED_PER_THREAD * threads)


def slots_of(workers: Sequence[WorkerInfo]) -> list[str | None]:
    """An address for each thread, neighbours differing. There is at least one entry."""
    depth = max((worker.threads for worker in workers), default=0)
    return [w.address for t in range(depth) for w in workers if t < w.threads] or [None]


@contextmanager
def _aside() -> Iterator[None]:
    """A task that waits for other tasks must give its thread to them."""
    if in_task():
        with worker_client():
            yield
    else:
        yield


@contextmanager
def _large_on_purpose() -> Iterator[None]:
    """Dask would have such data scattered, which could not be recovered."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


class Cluster:
    """most_threads : the most that it has lately had, as of the last look at its members."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.identity = client.scheduler.address
        self._ttl, self.most_threads = 0.0, 0
        self._wait(lambda: client.register_plugin(LatticePlugin()), watching=False)

    @property
    def open(self) -> bool:
        return self.client.status == "running"

    @property
    def adaptive(self) -> bool:
        """Whether it grows with the work that it is offered: to one thread for each ready task."""
        given = settings.value("adaptive")
        return internals.adapts(self.client) if given == "auto" else bool(given)

    def members(self) -> list[WorkerInfo]:
        """Every worker, in a fixed order."""
        roster = self.ask("roster")
        self._ttl, self.most_threads = roster["ttl"], roster["most_threads"]
        return sorted(WorkerInfo(*member) for member in roster["members"])

    def workers(self) -> list[WorkerInfo]:
        """The workers to place work on. One that has paused for memory will be back."""
        return [member for member in self.members() if member.status in ("running", "paused")]

    def slots(self) -> list[str | None]:
        return slots_of(self.workers())

    def submit(self, graph: Graph, wanted: Sequence[Ref], priority: int = 0) -> list[Future]:
        self._check_open()
        keys = [ref.key for ref in wanted]
        quiet = _large_on_purpose() if graph.nbytes > _LARGE_BYTES else nullcontext()
        with quiet, uninterrupted():  # Dask could never release a future that is half made.
            return self.client.get(
                graph.annotated(), keys, sync=False, priority=priority, fifo_timeout=0
            )

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        """The results, after which the futures are released, whatever happens."""
        try:
            with _aside():
                return self._wait(lambda: self.client.gather(list(futures), asynchronous=True))
        except concurrent.futures.CancelledError as error:
            self._check_open()
            raise ClusterError(
                "The scheduler dropped the work. It was restarted, or scattered data that the "
                f"work needs was lost with a worker. ({error})"
            ) from None
        finally:
            release(futures)

    def compute(self, graph: Graph, wanted: Sequence[Ref], priority: int = 0) -> list[Any]:
        return self.gather(self.submit(graph, wanted, priority))

    def recover(self, futures: Sequence[Future]) -> BaseException | None:
        """Wait until lost results have been computed again. Returns the error that prevents it.

        Only the scheduler is asked, since a future's status may be that of an earlier attempt.
        """
        keys, scheduler = [future.key for future in futures], self.client.scheduler

        async def settled() -> Any:
            while (recovery := await scheduler.lattice_recovery(keys=keys))["pending"]:
                await asyncio.sleep(_RECOVERY_POLL_SECONDS)
            return recovery["error"]

        self.ask("retry", keys=keys)
        with _aside():
            error = self._wait(settled)
        return None if error is None else internals.unpacked_error(*error)

    def ask(self, method: str, **arguments: Any) -> Any:
        """Call a method of the `LatticePlugin`."""
        handler = f"lattice_{method}"
        return self._wait(lambda: getattr(self.client.scheduler, handler)(**arguments), False)

    def _wait(self, start: Callable[[], Awaitable[Any]], watching: bool = True) -> Any:
        """Await on the client's loop. With `watching`, for as long as the workers are well."""
        self._check_open()
        if self.client.asynchronous:
            raise ClusterError(
                "A model that is sharded over a cluster cannot be fetched from Dask's own event "
                "loop, as when a task returns it. Save it, or return `copy.deepcopy(model)`."
            )

        async def run() -> tuple[Any, BaseException | None]:
            try:
                return await start(), None
            except (Exception, asyncio.CancelledError) as error:
                return None, error

        loop: Any = self.client.loop
        call = asyncio.run_coroutine_threadsafe(run(), loop.asyncio_loop)
        patience, well = settings.seconds("patience"), time.monotonic()
        try:
            while not concurrent.futures.wait([call], _POLL_SECONDS).done:
                self._check_open()
                trouble = self._trouble() if watching else "The scheduler has not answered"
                if trouble is None:
                    well = time.monotonic()
                elif time.monotonic() - well > patience:
                    raise ClusterError(
                        f"{trouble} for {patience:g} seconds. To wait longer, raise "
                        "`dill_learn.patience` in Dask's configuration."
                    )
        finally:
            call.cancel()
        result, error = call.result()
        if isinstance(error, OSError) and not watching:
            raise ClusterError(f"The scheduler cannot be reached: {error}") from error
        if error is not None:
            raise error
        return result

    def _trouble(self) -> str | None:
        members = self.members()
        if not members:
            return "The cluster has had no workers"
        if all(member.status != "running" for member in members):
            return "Every worker has been paused, for lack of memory,"
        # The scheduler replaces a frozen worker within two times to live, if it has one.
        frozen = [member.address for member in members if member.silent > 2 * self._ttl + 10]
        return f"Worker {frozen[0]} has been frozen" if frozen else None

    def _check_open(self) -> None:
        if not self.open:
            raise ClusterError("The client is closed, or has lost its scheduler.")
