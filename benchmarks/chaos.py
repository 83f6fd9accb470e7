"""Kills, freezes and resizes workers during learning, and compares every model with a calm run's.

    python -m benchmarks.chaos [--faults 100] [--crashes 20] [--seed 0]

A trial is a `fit`, a `partial_fit` and a lazy prediction. Trials take the models in turn,
until the faults are used up. The seed fixes the faults, and how many steps of the scheduler lie
between them. `--crashes` are the faults of `benchmarks.crashes`, which a checkpoint must survive.
"""

import argparse
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import dask
from distributed import Client

from benchmarks import crashes
from benchmarks.clusters import restartable_cluster
from benchmarks.trials import LAYOUTS, SETTINGS, fingerprint, new_model, rows_for

FAULTS = {"kill": 5, "kill all": 1, "add": 2, "retire": 2, "freeze": 1}


def trial(layout: str) -> tuple[str, bytes]:
    rows = rows_for(layout)
    first, second = rows.partitions[:16], rows.partitions[16:]
    model = new_model(layout).fit(first, "target")
    model.partial_fit(second, "target")
    plan = model._model.plan
    assert layout != "blended" or (plan.keyed and plan.summed and plan.summed.learns)
    predicted = model.predict_proba(second.drop(columns="target")).compute()
    return fingerprint(model), predicted.to_numpy().tobytes()


class Saboteur(threading.Thread):
    """Acts when the scheduler has moved on, so that faults land in work on any machine."""

    def __init__(self, client: Client, n_faults: int, seed: int) -> None:
        super().__init__(daemon=True)
        self.cluster, self.n_faults, self.random = client.cluster, n_faults, random.Random(seed)
        self.done: Counter[str] = Counter()
        self.stop = threading.Event()

    def run(self) -> None:
        scheduler = self.cluster.scheduler
        while self.done.total() < self.n_faults:
            due = scheduler.transition_counter + self.random.randint(100, 900)
            while scheduler.transition_counter < due or not self.settled():
                if self.stop.wait(0.005):
                    return
            self.strike(self.random.choices(list(FAULTS), list(FAULTS.values()))[0])

    def settled(self) -> bool:
        running = {worker.name for worker in list(self.cluster.scheduler.running)}
        return running == set(self.cluster.worker_spec) == set(self.cluster.workers)

    def strike(self, fault: str) -> None:
        names = sorted(self.cluster.workers)
        name = self.random.choice(names)
        if fault in ("add", "retire"):
            fault = {1: "add", 4: "retire"}.get(len(names), fault)
        if fault == "add":
            self.cluster.scale(len(names) + 1)
        elif fault == "retire":
            self.cluster.sync(self.cluster.scheduler.retire_workers, names=[name])
            self.cluster.sync(self.cluster.scale_down, [name])
        elif fault == "freeze":
            self.signal([name], signal.SIGSTOP)
            time.sleep(1)
            self.signal([name], signal.SIGCONT)
        else:
            victims = names if fault == "kill all" else [name]
            workers = self.cluster.scheduler.workers
            addresses = {
                worker.address for worker in list(workers.values()) if worker.name in victims
            }
            self.signal(victims, signal.SIGKILL)
            while addresses & set(workers):
                time.sleep(0.005)
        self.done[fault] += 1

    def signal(self, names: list[Any], number: int) -> None:
        for name in names:
            with suppress(ProcessLookupError):
                os.kill(self.cluster.workers[name].pid, number)


def run(n_faults: int, seed: int = 0) -> tuple[Counter[str], Counter[tuple[str, bool]]]:
    """The faults by kind, and the trials by layout and by whether they matched."""
    trials: Counter[tuple[str, bool]] = Counter()
    with restartable_cluster(2) as client, dask.config.set(SETTINGS):
        calm = {layout: trial(layout) for layout in LAYOUTS}
        saboteur = Saboteur(client, n_faults, seed)
        saboteur.start()
        try:
            while saboteur.is_alive() or trials.total() < len(LAYOUTS):
                layout = list(LAYOUTS)[trials.total() % len(LAYOUTS)]
                trials[layout, trial(layout) == calm[layout]] += 1
        finally:
            saboteur.stop.set()
            saboteur.join()
    return saboteur.done, trials


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--crashes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    differed = False
    for stage, n_faults in ((run, arguments.faults), (crashes.run, arguments.crashes)):
        if n_faults:
            faults, trials = stage(n_faults, arguments.seed)
            kinds = ", ".join(f"{n} {kind}" for kind, n in faults.most_common())
            print(f"{faults.total()} faults: {kinds}")
            for layout in LAYOUTS:
                same, other = trials[layout, True], trials[layout, False]
                print(f"{layout}: {same} of {same + other} trials equal the calm run, bit for bit")
            differed |= any(not matched for _, matched in trials)
    raise SystemExit(differed)
