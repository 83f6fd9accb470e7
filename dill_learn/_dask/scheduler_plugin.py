"""What the runtime needs from the scheduler. It touches no tasks but its own."""

import asyncio
from collections import Counter, deque
from collections.abc import Sequence
from graphlib import TopologicalSorter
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
_CLIENT = "dill-learn-exchange"
_SENT, _COLLECT = PREFIX + "sent", PREFIX + "collect"
_DUE = {"waiting", "queued", "no-worker", "processing"}
_AT_INPUT = {_SENT, PREFIX + "answer", PREFIX + "visit"}  # They run at their largest input.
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
    inputs = [one for one in task.dependencies if one.who_has]
    if inputs:
        holders = max(inputs, key=lambda one: one.nbytes).who_has
        task.worker_restrictions = {worker.address for worker in holders}
        task.loose_restrictions = True


def _lineage(results: Sequence[Any]) -> set[Any]:
    """These tasks, all that would run to compute them again, and all that failed with any."""
    stack, seen = list(results), set(results)
    while stack:
        task = stack.pop()
        inputs = {one for one in task.dependencies if one.state != "memory"}
        failed = {one for one in task.dependents if one.exception_blame}
        stack += (inputs | failed) - seen
        seen |= inputs | failed
    return seen


def _is_needed(task: Any) -> bool:
    return bool(task.who_wants) or any(one.state == "waiting" for one in task.dependents)


class _Mail:
    """Wants the results of an exchange's senders while any of its `collect` tasks is due."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._barriers: dict[Key, Key] = {}  # Of each `collect` that is due.
        self._due: Counter[Key] = Counter()  # By barrier.
        self._wanted: dict[Key, list[Key]] = {}

    def note(self, collect: Key, due: bool) -> None:
        if due == (collect in self._barriers):
            return
        if due:
            barrier = next(iter(self.scheduler.tasks[collect].dependencies)).key
            self._barriers[collect] = barrier
        else:
            barrier = self._barriers.pop(collect)
        self._due[barrier] += 1 if due else -1
        # One transition must not start another.
        asyncio.get_running_loop().call_soon(self._settle, barrier)

    def _settle(self, barrier: Key) -> None:
        scheduler = self.scheduler
        if not self._due[barrier]:
            del self._due[barrier]
            keys = self._wanted.pop(barrier, None)
            if keys:
                scheduler.client_releases_keys(keys, _CLIENT)
        elif barrier not in self._wanted and barrier in scheduler.tasks:
            sent = scheduler.tasks[barrier].dependencies
            senders = [sender for task in sent for sender in task.dependencies]
            self._wanted[barrier] = [sender.key for sender in senders]
            scheduler.client_desires_keys(self._wanted[barrier], _CLIENT)
            gone = [sender.key for sender in senders if sender.state in ("released", "erred")]
            scheduler.transitions(dict.fromkeys(gone, "waiting"), f"lattice-messages-{time()}")


class LatticePlugin(SchedulerPlugin):
    name = "dill-learn"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._threads, self._mail = scheduler.total_nthreads, _Mail(scheduler)
        self._departures: deque[tuple[float, int]] = deque(maxlen=10_000)
        scheduler.handlers.update(
            lattice_roster=self.roster,
            lattice_retry=self.retry,
            lattice_recovery=self.recovery,
            lattice_repeats=self.repeats,
            lattice_failure=self.failure,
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
        """Forget every failure in the lineage of these results, and compute those that are missing.

        `Client.retry` walks every path to a failure, and also starts what nobody wants any more.
        """
        scheduler, stimulus = self.scheduler, f"lattice-retry-{time()}"
        lineage = _lineage([scheduler.tasks[key] for key in keys if key in scheduler.tasks])
        erred = {task for task in lineage if task.state == "erred"}
        # Dependents go first, since Dask starts the failed dependents of a task that is released.
        for task in TopologicalSorter(
            {one: one.dependents & erred for one in erred}
        ).static_order():
            scheduler.transitions({task.key: "released"}, stimulus)
        for task in lineage:
            task.exception_blame = None
            # A run that began earlier, even a cancelled one, may yet fail for a cause that is gone.
            task.retries = max(task.retries, 1)
        needed = [task.key for task in lineage if task.state == "released" and _is_needed(task)]
        scheduler.transitions(dict.fromkeys(needed, "waiting"), stimulus)

    def recovery(self, keys: Sequence[Key]) -> dict[str, Any]:
        """Whether any of these results is still to come, and the error of one that has failed."""
        tasks = [self.scheduler.tasks[key] for key in keys if key in self.scheduler.tasks]
        missing = [task for task in tasks if task.state != "memory"]
        for task in missing:
            for one in (task, *task.dependencies):
                cause = one.exception_blame
                if one.state == "erred" and cause is not None:
                    return {"pending": False, "error": (cause.exception, cause.traceback)}
        return {"pending": bool(missing), "error": None}

    def failure(self, key: Key) -> str | None:
        """Why a result will never come, if it will not."""
        task = self.scheduler.tasks.get(key)
        if task is None:
            return "Rows that the work needs are no longer on the cluster."
        if task.state != "erred":
            return None
        return (task.exception_blame or task).exception_text or "A task failed."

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
        if _ours(key) and key[0] == _COLLECT:  # type: ignore[index]
            self._mail.note(key, finish in _DUE)
        if finish == "memory" and _ours(key):
            task = self.scheduler.tasks[key]
            task.suspicious = -_EXTRA_LIVES
            for dependent in task.dependents if task.group.name == PREFIX + "route" else ():
                if dependent.group.name == _SENT and dependent.state == "waiting":
                    _pin_to_input(dependent)
        elif finish == "no-worker" and _ours(key):
            # Even a loose pin waits for ever on a dead worker, if no other was up at the time.
            self.scheduler.tasks[key].worker_restrictions = None
