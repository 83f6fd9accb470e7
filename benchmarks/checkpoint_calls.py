"""Whether a checkpointed call slows down as the journal grows, for a model of steady size."""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from dill_learn import Grid, LatticeRegressor
from dill_learn._estimators.resuming import CheckpointSaver

_TIMED = 20


def measure(folder, n_calls):
    """Median CPU and wall seconds of calls 10 to 29 of one model, and of the last 20 of another.

    The two take turns, so that a busy machine slows both alike. To be quick, the calls in between
    are learned and journalled, but only the last nine before the timed ones are saved.
    """
    random = np.random.default_rng(0)
    models = [LatticeRegressor(layout=Grid(0.25)).fit(*rows(random, 5000)) for _ in range(2)]

    def call(k):
        started = np.array([time.process_time(), time.perf_counter()])
        models[k].partial_fit(*rows(random, 25), checkpoint=Path(folder, str(k)))
        return np.array([time.process_time(), time.perf_counter()]) - started

    with mock.patch.object(CheckpointSaver, "save", lambda saver, model: None):
        for _ in range(n_calls - _TIMED - 9):
            call(1)
    for _ in range(9):
        call(0), call(1)
    assert len(models[1].batches_) == 1 + n_calls - _TIMED
    return np.median([[call(0), call(1)] for _ in range(_TIMED)], axis=0)


def rows(random, n_rows):
    X = random.random((n_rows, 2))
    return X, X.sum(axis=1)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=5000)
    n_calls = parser.parse_args(arguments).calls
    with tempfile.TemporaryDirectory() as folder:
        early, late = measure(folder, n_calls)
    for clock, first, last in zip(("CPU", "wall"), early, late, strict=True):
        print(
            f"{clock}: call 10 takes {1e3 * first:.1f} ms, and call {n_calls:,} "
            f"{1e3 * last:.1f} ms: {last / first:.2f} times as long"
        )


if __name__ == "__main__":
    main()
