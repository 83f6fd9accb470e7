"""Two processes at a time run, retry, reorder, correct, roll back and are killed.

Each version of each batch has a class of its own, so the model's weight of that class counts how
often it was learned, whatever the journal says. After each pair of jobs, the checkpoint must be
what some order of them gives: with each job that reported a save, and without each that was
refused. One that was killed may count or not.
"""

import itertools
import multiprocessing
import os
import random
import signal
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np

from dill_learn import CheckpointError, LatticeClassifier, Pyramid, load
from dill_learn._checkpoint.folder import LocalFolder

ROWS, CORRECTED, BATCHES = 40, range(3), range(14)
SAVED, REFUSED, KILLED = 0, 7, -signal.SIGKILL


class Job(NamedTuple):
    """fatal : the number of the write after which its process is killed.
    slow : whether, as the second of a pair, it waits between its load and its save for the first.
    """

    action: str
    batch: int
    version: int
    by_checkpoint: bool
    fatal: int | None
    slow: bool


def rows(batch, version):
    X = np.random.default_rng([batch, version]).normal(size=(ROWS, 2))
    return X, np.full(ROWS, 2 * batch + version)


def learn(model, batch, version, **options):
    name = f"batch {batch}" if batch % 2 else None
    return model.partial_fit(*rows(batch, version), batch_id=name, **options)


def kill_after(n_writes):
    count = itertools.count()

    def fatal(method):
        def write(*arguments):
            method(*arguments)
            if next(count) == n_writes:
                os.kill(os.getpid(), signal.SIGKILL)

        return write

    LocalFolder.flush, LocalFolder._replace = map(fatal, (LocalFolder.flush, LocalFolder._replace))


def work(path, job, turn):
    if job.fatal is not None:
        kill_after(job.fatal)
    try:
        model = load(path, generation="safe" if job.action == "roll back" else None)
        if turn is not None and job.slow:
            turn.wait()
        if job.action == "correct":
            model.unlearn(*rows(job.batch, 1 - job.version))
        if job.action != "roll back":
            learn(model, job.batch, job.version, checkpoint=path if job.by_checkpoint else None)
        if job.action == "roll back" or not job.by_checkpoint:
            model.save(path)
    except CheckpointError as error:
        if "nother writer" not in str(error):
            raise
        os._exit(REFUSED)


def held(path):
    state = load(path)._model.state
    counts = dict(zip(state.classes.labels.tolist(), state.totals / ROWS, strict=True))
    assert set(counts.values()) <= {0, 1}, counts
    return frozenset(divmod(label, 2) for label in counts if counts[label] and label >= 0)


def after(state, job, safe):
    if job.action == "roll back":
        return safe
    return state - {(job.batch, 1 - job.version)} | {(job.batch, job.version)}


def possible(state, jobs, outcomes, safe):
    counted = [{SAVED: [True], REFUSED: [False], KILLED: [True, False]}[one] for one in outcomes]
    for counts in itertools.product(*counted):
        for order in itertools.permutations(itertools.compress(jobs, counts)):
            result = state
            for job in order:
                result = after(result, job, safe)
            yield result


def draw(rng, earlier):
    action = rng.choices(["learn", "correct", "roll back", "retry"], [5, 2, 1, 3])[0]
    batch, version = rng.choice(BATCHES[len(CORRECTED) :]), 0
    if action == "correct":
        batch, version = rng.choice(CORRECTED), rng.randrange(2)
    if action == "retry":
        action, batch, version = rng.choice(earlier[-4:])[:3]
    fatal = rng.randrange(6) if rng.random() < 0.3 else None
    return Job(action, batch, version, rng.random() < 0.3, fatal, rng.random() < 0.6)


def first_model():
    layout = Pyramid(n_lattices=1, replan=False)
    model = LatticeClassifier(cell="vector", layout=layout, n_jobs=1)
    return model.fit(rows(99, 0)[0], np.full(ROWS, -1), classes=np.arange(2 * len(BATCHES)))


def simulate(path, seed, n_rounds):
    """Returns how many jobs had each outcome."""
    warnings.simplefilter("ignore")
    rng, model = random.Random(seed), first_model()
    for batch in CORRECTED:
        learn(learn(model, batch, 1).unlearn(*rows(batch, 1)), batch, 0)
    model.save(path, tag="safe")
    state = safe = held(path)
    earlier, seen = [Job("learn", BATCHES[-1], 0, False, None, False)], Counter()
    for _ in range(n_rounds):
        jobs = [draw(rng, earlier) for _ in range(2)]
        fork = multiprocessing.get_context("fork")
        turn = fork.Event()
        processes = [
            fork.Process(target=work, args=(path, *one))
            for one in zip(jobs, [None, turn], strict=True)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
            turn.set()
        outcomes = [process.exitcode for process in processes]
        before, state = state, held(path)
        assert state in possible(before, jobs, outcomes, safe), (jobs, outcomes, before, state)
        earlier += jobs
        seen.update(outcomes)
        if rng.random() < 0.2:
            load(path).save(path, tag="safe")
            safe = state
    twin = first_model()
    for batch, version in state:
        learn(twin, batch, version)
    X = rows(98, 0)[0]
    np.testing.assert_allclose(load(path).predict_proba(X), twin.predict_proba(X), atol=1e-9)
    return seen
