"""What the runtime needs from the scheduler. It touches no tasks but its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin, stealing
from distributed.metrics import time

from dill_learn._dask.graph import PREFIX, is_barrier

# Dask blames a death on every task that was queued on the worker, and gives a task up after
# three. Ours queue deep, so they get more lives, and get them back whenever they succeed.
_EXTRA_LIVES = 5
_AT_SHARD = (PREFIX + "answer", PREFIX + "visit")
_NEVER_STOLEN = (*_AT_SHARD, *(PREFIX + verb for verb in ("absorb", "shard", "backup", "receipt")))


class WorkerInfo(NamedTuple):
    """A worker. `silent` is the seconds since it was last heard from."""

    address: str
    threads: int
    memory: int
    status: str
    silent: float


def _ours(key: Key) -> bool:
    return type(key) is tuple and isinstance(key[0], str) and key[0].startswith(PREFIX)


class LatticePlugin(SchedulerPlugin):
    name = "dill-learn"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        scheduler.handlers.update(
            lattice_roster=self.roster, lattice_retry=self.retry, lattice_repeats=self.repeats
        )
        # To steal one of these would be to move a shard.
        stealing.fast_tasks.update(_NEVER_STOLEN)

    def roster(self) -> dict[str, Any]:
        now = time()
        members = [
            (w.address, w.nthreads, w.memory_limit or 0, w.status.name, now - w.last_seen)
            for w in self.scheduler.workers.values()
        ]
        return {"members": members, "ttl": self.scheduler.worker_ttl or 0}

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
            if task.group.name in _AT_SHARD and not task.worker_restrictions:
                shards = [t for t in task.dependencies if t.who_has]
                if shards:
                    holders = max(shards, key=lambda t: t.nbytes).who_has or ()
                    task.worker_restrictions = {worker.address for worker in holders}
                    task.loose_restrictions = True

    def transition(self, key: Key, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "memory" and _ours(key):
            self.scheduler.tasks[key].suspicious = -_EXTRA_LIVES
        elif finish == "no-worker" and _ours(key):
            # Even a loose pin waits for ever on a dead worker, if no other was up at the time.
            self.scheduler.tasks[key].worker_restrictions = None
