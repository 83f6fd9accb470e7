"""Everything that the package takes from Dask beyond its documented interface.

No other module may use such a name. `tests/dask/test_internals.py` checks that, and has a case for
each name here, so a release of Dask that changes one fails by that name.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from types import MethodType
from typing import Any, Protocol

from dask._task_spec import convert_legacy_graph, execute_graph
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise, Expr, are_co_aligned
from dask.typing import Key
from distributed import Client, Scheduler, Worker, get_worker, stealing
from distributed.core import ConnectionPool, clean_exception
from distributed.protocol import to_serialize
from distributed.protocol.pickle import dumps
from distributed.utils import sync
from distributed.utils_comm import gather_from_workers

__all__ = ["ConnectionPool", "convert_legacy_graph", "dumps", "execute_graph", "to_serialize"]

# Steps that pass a column's values on as they are.
PASSING = {"Projection", "Filter", "Drop", "DropnaFrame", "Repartition", "Partitions", "Sample"}
PASSING |= {"ResetIndex", "SetIndex", "SortValues", "Shuffle", "Assign"}


# Graphs and expressions.


def is_barrier(task: Any) -> bool:
    """Whether a task is the middle of a peer-to-peer shuffle, whose rows come in any order."""
    return getattr(task, "block_fusion", False)


def lowered(frame: Any) -> Any:
    """The frame's expression, ready to run. The full optimiser would also merge Parquet files,
    differently for each choice of columns."""
    return frame.expr.simplify().lower_completely()


def of_one_origin(frames: Iterable[Any]) -> bool:
    """Whether Dask knows that the partitions of these frames pair up."""
    return are_co_aligned(*(frame.expr for frame in frames))


def pandas_behind(frame: Any) -> tuple[Any, set[Any]]:
    """What `from_pandas` was given, or None, and the columns that were assigned since."""
    step, assigned = frame.expr, set()
    while (name := type(step).__name__) in PASSING:
        assigned |= set(step.keys) if name == "Assign" else set()
        step = step.frame
    given = getattr(step.operand("frame"), "_data", None) if name == "FromPandas" else None
    return given, assigned


class Mapper(Protocol):
    """Makes a result for each partition of a frame, by tasks of its own."""

    prefix: str

    def empty(self, index: Any) -> Any: ...

    def tasks(self, name: str, blocks: list[Any], keys: list[Any]) -> dict[Any, Any]: ...


def mapped(frame: Any, mapper: Mapper) -> Any:
    """The collection of the mapper's results."""
    return new_collection(Answers(frame.expr, mapper))


class _Asked(Expr):
    _parameters = ["frame", "mapper"]  # noqa: RUF012

    @cached_property
    def _meta(self) -> Any:
        return self.mapper.empty(self.frame._meta.index)

    @property
    def _projection_columns(self) -> Any:
        return self.frame.columns


class Answers(_Asked, Blockwise):
    """Tells Dask that each partition depends on the same one of the frame, and on no other.

    So `frame.assign(p=answers)` pairs them as they are, without a shuffle on the index.
    """

    def _lower(self) -> Expr:
        return _Answered(*self.operands)


class _Answered(_Asked):
    """The graph behind `Answers`, made once the frame's real partitions are known.

    It is not `Blockwise`, or Dask would fuse it as if a partition took a single task.
    """

    @cached_property
    def _name(self) -> str:
        return f"{self.mapper.prefix}-{self.deterministic_token}"

    def _divisions(self) -> Any:
        return self.frame.divisions

    def _layer(self) -> dict[Any, Any]:
        return self.mapper.tasks(self._name, self.frame.__dask_keys__(), self.__dask_keys__())


# Clients and schedulers.


@contextmanager
def clients_unlocked() -> Iterator[None]:
    """Around a wait for the cluster while Dask may be pickling a user's graph in this thread.

    Dask holds a client's lock meanwhile, and the event loop stops as soon as it needs that lock
    to drop a future. The graph's own futures are counted by then, so none of those is dropped.
    """
    held = []
    for client in list(Client._instances):
        with suppress(AttributeError, RuntimeError):  # The second ends the loop: no longer held.
            while True:
                client._refcount_lock.release()
                held.append(client._refcount_lock)
    try:
        yield
    finally:
        for lock in held:
            lock.acquire()


def before_closing(client: Client, preload: Any) -> None:
    """Have `preload.teardown()` awaited before the client disconnects."""
    with suppress(AttributeError):
        client.preloads._preloads.append(preload)


def adapts(client: Client) -> bool:
    """Whether `adapt` is in force on the cluster object that the client was made from."""
    adaptive = getattr(client.cluster, "_adaptive", None)
    return getattr(adaptive, "state", None) in ("starting", "running")


def scheduler_here(address: str) -> Scheduler | None:
    """The scheduler at this address, if it runs in this process."""
    running = (one for one in Scheduler._instances if one.status.name == "running")
    return next((one for one in running if one.address == address), None)


def unpacked_error(exception: Any, traceback: Any) -> BaseException:
    """A task's error, from the form in which the scheduler keeps it."""
    _, error, frames = clean_exception(exception, traceback)
    if error is None:
        return RuntimeError("A task failed.")
    return error.with_traceback(frames)


def never_steal(prefixes: Iterable[str]) -> None:
    stealing.fast_tasks.update(prefixes)


async def gather_directly(holders: Mapping[Key, Sequence[str]], pool: Any) -> dict[Key, Any]:
    """Those of these results that the workers which are said to hold them still have."""
    return (await gather_from_workers(holders, pool))[0]


# Workers.


def on_loop(worker: Worker, function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
    """Run a coroutine on the worker's event loop, from a task."""
    return sync(worker.loop, function, *arguments)


def serve(worker: Worker, name: str, handler: Callable[..., Any]) -> None:
    """Answer other workers' `worker.rpc(address).<name>(...)` by `handler(worker, ...)`."""
    worker.handlers[name] = MethodType(handler, worker)  # Dask logs its name. A partial has none.


def share_of_memory(worker: Worker) -> float:
    """How much of its limit the worker's process uses, or 0 if it has none."""
    limit = worker.memory_manager.memory_limit
    return worker.monitor.get_process_memory() / limit if limit else 0.0


def abandoned() -> bool:
    """Whether nobody wants the result of the task that calls this any more."""
    try:
        worker = get_worker()
    except ValueError:
        return False
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"
