"""Kills the client or the scheduler of a checkpointed `fit`, and runs the same call again.

It also kills in the middle of saves, and freezes workers until the scheduler gives them up. The
finished model and its checkpoint must equal a calm run's. Run it through `benchmarks.chaos`.
"""

import asyncio
import logging
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

import dask
from distributed import Client, Scheduler, Worker

from benchmarks.trials import LAYOUTS, SETTINGS, fingerprint, new_model, rows_for
from dill_learn import Checkpoint, load
from dill_learn._estimators import snapshots

KINDS = (
    "client", "scheduler", "frozen worker",
    "client in a save", "scheduler in a save", "worker in a save",
)  # fmt: skip
_IMPATIENT = {"distributed.comm.timeouts.connect": "5s", "dill_learn.patience": "30s"}
_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
_HUNG_SECONDS = 300


def _serve(make: Callable[[], Any], line: Connection) -> None:
    async def serve() -> None:
        async with make() as server:
            line.send(server.address)
            await server.finished()

    asyncio.run(serve())


def _scheduler(line: Connection) -> None:
    _serve(lambda: Scheduler(port=0, worker_ttl="10s", **_LOOPBACK), line)


def _worker(line: Connection, address: str) -> None:
    _serve(lambda: Worker(address, nthreads=1, **_LOOPBACK), line)


def _client(line: Connection, address: str, layout: str, path: str) -> None:
    """Says when each save begins and ends, and at last what it learned or why it failed."""
    write = snapshots.write

    def announced(*arguments: Any, **options: Any) -> None:
        line.send("saving")
        write(*arguments, **options)
        line.send("saved")

    snapshots.write = announced
    try:
        with Client(address):
            rows = rows_for(layout)
            model = new_model(layout).fit(rows, "target", checkpoint=Checkpoint(path, every=0))
            predicted = model.predict_proba(rows.partitions[0].drop(columns="target")).compute()
            line.send((fingerprint(model), fingerprint(load(path)), predicted.to_numpy().tobytes()))
    except Exception as error:
        line.send(RuntimeError(repr(error)))


def _quietly(role: Callable[..., None], *arguments: Any) -> None:
    logging.disable()
    with dask.config.set(SETTINGS | _IMPATIENT):
        role(*arguments)


class Process:
    """One role, forked from a process that has everything loaded."""

    def __init__(self, role: Callable[..., None], *arguments: Any) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["benchmarks.cluster_warm_up"])
        self.line, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_quietly, args=(role, theirs, *arguments))
        self._process.start()
        theirs.close()

    def hear(self) -> Any:
        if not self.line.poll(_HUNG_SECONDS):
            raise TimeoutError(f"A process has said nothing for {_HUNG_SECONDS} seconds.")
        return self.line.recv()

    def freeze(self) -> None:
        os.kill(self._process.pid, signal.SIGSTOP)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


class Deployment(ExitStack):
    """A scheduler and two workers."""

    def start(self, role: Callable[..., None], *arguments: Any) -> Process:
        process = Process(role, *arguments)
        self.callback(process.kill)
        return process

    def restart(self) -> None:
        self.close()
        self.scheduler = self.start(_scheduler)
        self.address = self.scheduler.hear()
        self.workers = [self.start(_worker, self.address) for _ in range(2)]
        for worker in self.workers:
            worker.hear()

    def replace_worker(self, end: Callable[[Process], None]) -> None:
        end(self.workers.pop(0))
        self.workers.append(self.start(_worker, self.address))


def _struck(cluster: Deployment, client: Process, kind: str) -> Process | None:
    """Strike, and return the client if its call goes on."""
    if "worker" in kind:
        cluster.replace_worker(Process.freeze if "frozen" in kind else Process.kill)
        return client
    if "scheduler" in kind:
        cluster.scheduler.kill()
        with suppress(EOFError):
            while isinstance(client.hear(), str):  # It must end with an error, and not hang.
                pass
        cluster.restart()
    client.kill()
    return None


def trial(cluster: Deployment, layout: str, pending: list[str], chance: random.Random) -> Any:
    """Run one call to its end, with up to three of the `pending` faults, which are removed."""
    left, client = 3, None
    with tempfile.TemporaryDirectory() as folder:
        while True:
            client = client or cluster.start(_client, cluster.address, layout, f"{folder}/model")
            news = client.hear()
            if isinstance(news, Exception):
                raise news
            if not isinstance(news, str):
                client.kill()
                return news
            due = pending and left and news == ("saving" if "save" in pending[-1] else "saved")
            # If the client speaks during the wait, the save or the round is over already.
            if due and chance.random() < 0.6 and not client.line.poll(chance.expovariate(15)):
                client, left = _struck(cluster, client, pending.pop()), left - 1
                time.sleep(0.05)


def run(
    n_faults: int, seed: int = 0, layouts: Sequence[str] = (*LAYOUTS,), kinds: Sequence[str] = KINDS
) -> tuple[Counter[str], Counter[tuple[str, bool]]]:
    """The faults by kind, and the trials by layout and by whether they matched."""
    chance, trials = random.Random(seed), Counter()
    pending = [kinds[k % len(kinds)] for k in range(n_faults)]
    chance.shuffle(pending)
    faults = Counter(pending)
    with Deployment() as cluster:
        cluster.restart()
        calm = {layout: trial(cluster, layout, [], chance) for layout in layouts}
        while pending:
            layout = layouts[trials.total() % len(layouts)]
            trials[layout, trial(cluster, layout, pending, chance) == calm[layout]] += 1
    return faults, trials
