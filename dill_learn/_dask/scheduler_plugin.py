"""What the runtime needs from the scheduler. It touches no tasks but its own."""

from collections import deque
from collections.abc import Sequence
from time import time
from typing import Any, NamedTuple

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin

from dill_learn._dask.graph import PREFIX
from dill_learn._dask.internals import is_barrier, never_steal

# Dask blames a death on every task that was queued on the worker, and gives a task up after
# three. Ours queue deep, so they get more lives, and get them back whenever they succeed.
_EXTRA_LIVES = 5
_REMEMBERED_SECONDS = 600
# These run where their largest input is. The first three are too slight for Dask to place so.
_AT_MAIL = {PREFIX + verb for verb in ("sent", "hold", "got")}
_AT_INPUT = _AT_MAIL | {PREFIX + verb for verb in ("answer", "visit")}
_AT_HOME = {PREFIX + verb for verb in ("absorb", "shard", "backup", "receipt", "collect")}


class WorkerInfo(NamedTuple):
    """A worker. `silent` is the seconds since it was last heard from."""

    address: str
    threads: int
    memory: int
    status: str
    silent: float


def _ours(key: Key) -> bool:
    return type(key) is tuple and isinstance(key[0], str) and key[0].startswith(PREFIX)


def _pin_to_input(task: Any) -> None:
    if inputs := [one for one in task.dependencies if one.who_has]:
        holders = max(inputs, key=lambda one: one.nbytes).who_has
        task.worker_restrictions = {worker.address for worker in holders}
        task.loose_restrictions = True


class LatticePlugin(SchedulerPlugin):
    name = "dill-learn"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._threads = scheduler.total_nthreads
        self._departures: deque[tuple[float, int]] = deque(maxlen=10_000)
        scheduler.handlers.update(
            lattice_roster=self.roster, lattice_retry=self.retry, lattice_repeats=self.repeats
        )
        # To steal one of these would be to move a shard.
        never_steal(_AT_INPUT | _AT_HOME)

    def roster(self) -> dict[str, Any]:
        now = time()
        members = [
            (w.address, w.nthreads, w.memory_limit or 0, w.status.name, now - w.last_seen)
            for w in self.scheduler.workers.values()
        ]
        lately = [n for then, n in self._departures if now - then < _REMEMBERED_SECONDS]
        most = max([self.scheduler.total_nthreads, *lately])
        return {"members": members, "ttl": self.scheduler.worker_ttl or 0, "most_threads": most}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._threads = scheduler.total_nthreads

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._departures.append((time(), self._threads))
        self._threads = scheduler.total_nthreads

    def retry(self, keys: Sequence[Key]) -> None:
        """Run again what these keys failed on. `Client.retry` walks every path to it."""
        tasks = [self.scheduler.tasks[key] for key in keys if key in self.scheduler.tasks]
        blamed = {task.exception_blame.key for task in tasks if task.exception_blame}
        self.scheduler.transitions(dict.fromkeys(blamed, "waiting"), f"lattice-retry-{time()}")

    def repeats(self, keys: Sequence[Key]) -> bool:
        """Whether these results owe nothing to scattered data, or to a peer-to-peer shuffle."""
        stack = [self.scheduler.tasks.get(key) for key in keys]
        seen = set(stack)
        while stack:
            task = stack.pop()
            if task is None or task.run_spec is None or task.has_lost_dependencies:
                return False
            if is_barrier(task.run_spec):
                return False
            stack += task.dependencies - seen
            seen |= task.dependencies
        return True

    def update_graph(self, scheduler: Scheduler, *, tasks: Sequence[Key], **_: Any) -> None:
        for task in (scheduler.tasks[key] for key in tasks if _ours(key)):
            task.suspicious = -_EXTRA_LIVES
            if task.group.name in _AT_INPUT and not task.worker_restrictions:
                _pin_to_input(task)

    def transition(self, key: Key, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "memory" and _ours(key):
            task = self.scheduler.tasks[key]
            task.suspicious = -_EXTRA_LIVES
            if task.group.name != PREFIX + "barrier":
                for dependent in task.dependents:
                    if dependent.group.name in _AT_MAIL and dependent.state == "waiting":
                        _pin_to_input(dependent)
        elif finish == "no-worker" and _ours(key):
            # Even a loose pin waits for ever on a dead worker, if no other was up at the time.
            self.scheduler.tasks[key].worker_restrictions = None
