"""Speed on one table, as ratios to peers in the same run. Run it while nothing else does."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import SGDClassifier
from threadpoolctl import threadpool_limits

from benchmarks.peers import BATCH, VowpalWabbit, numeric_targets, standardised
from benchmarks.tasks import load_task, markdown, warm_up
from dill_learn import LatticeClassifier

_FIRST_FIT = """
import time
started = time.perf_counter()
import numpy as np
from dill_learn import LatticeClassifier
X = np.random.default_rng(0).random((5000, 8))
LatticeClassifier().fit(X, X[:, 0] > X[:, 1] * X[:, 2]).predict(X)
print(time.perf_counter() - started)
"""


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def whole(model, X, y, X_test):
    """Seconds to fit and first predict, and to predict again."""
    both = timed(lambda: model.fit(X, y).predict(X_test))
    return both, timed(lambda: model.predict(X_test))


def streamed(model, X, y, n_single):
    """Seconds for a row, in batches over the second half of the rows; and for a one-row pair."""

    def feed(start, stop):
        for first in range(start, stop, BATCH):
            rows = slice(first, min(first + BATCH, stop))
            model.partial_fit(X[rows], y[rows], **({} if first else {"classes": np.unique(y)}))

    def pairs():
        for i in range(stop, len(y)):
            model.predict(X[i : i + 1])
            model.partial_fit(X[i : i + 1], y[i : i + 1])

    half, stop = len(y) // 2, len(y) - n_single
    feed(0, half)
    return timed(lambda: feed(half, stop)) / (stop - half), timed(pairs) / n_single


def at_once(model, X, y):
    """Seconds for a row, when the last 40% come in one batch, which is too few to plan again."""
    first = len(y) * 3 // 5
    model.partial_fit(X[:first], y[:first])
    return timed(lambda: model.partial_fit(X[first:], y[first:])) / (len(y) - first)


def measure(task, repeats):
    from lightgbm import LGBMClassifier

    X, X_test = (np.ascontiguousarray(frame, float) for frame in (task.X, task.X_test))
    y, scaled = numeric_targets(task)[0], standardised(task)[0]
    wabbit, n_single = VowpalWabbit(task, y, 1), min(2000, len(y) // 10)
    runs = []
    for _ in range(repeats):
        with threadpool_limits(1):
            run = [
                *whole(LatticeClassifier(n_jobs=1, progress=False), X, y, X_test),
                *whole(LatticeClassifier(n_jobs=2, progress=False), X, y, X_test),
                *whole(LGBMClassifier(n_jobs=1, verbose=-1), X, y, X_test),
                *streamed(LatticeClassifier(n_jobs=1), X, y, n_single),
                *streamed(LatticeClassifier(n_jobs=2), X, y, n_single),
                *streamed(SGDClassifier(random_state=0), scaled, y, n_single),
                timed(wabbit.fit) / len(y),
                *(at_once(LatticeClassifier(n_jobs=k, progress=False), X, y) for k in (1, 2)),
            ]
        runs.append(run)
    fit, ask, fit2, ask2, tree_fit, tree_ask, *rest = np.median(runs, axis=0)
    row, pair, row2, _, sgd_row, sgd_pair, wabbit_row, large, large2 = 1e6 * np.array(rest)
    return [
        ("`fit` and first `predict`", "s", fit, "LightGBM", tree_fit),
        ("`predict`", "s", ask, "LightGBM", tree_ask),
        ("`partial_fit` in batches", "µs a row", row, "SGDClassifier", sgd_row),
        ("`partial_fit` in batches", "µs a row", row, "Vowpal Wabbit", wabbit_row),
        ("One-row `predict` and `partial_fit`", "µs", pair, "SGDClassifier", sgd_pair),
        ("`fit` and first `predict`, 2 threads", "s", fit2, "1 thread", fit),
        ("`predict`, 2 threads", "s", ask2, "1 thread", ask),
        ("`partial_fit` in batches, 2 threads", "µs a row", row2, "1 thread", row),
        ("`partial_fit` of one large batch, 2 threads", "µs a row", large2, "1 thread", large),
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    parser.add_argument("--set", default="covtype", help="a classification of numbers")
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    options = parser.parse_args(arguments)
    warm_up()
    rows = [
        (work, f"{ours:.3g} {unit}", peer, f"{theirs:.3g} {unit}", f"{theirs / ours:.2f}")
        for work, unit, ours, peer, theirs in measure(
            load_task(options.data, options.set), options.repeats
        )
    ]
    columns = ["", "Lattice", "Against", "Its time", "Times as fast"]
    print(markdown(pd.DataFrame(rows, columns=columns).set_index("")))
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    seconds = float(subprocess.check_output([sys.executable, "-c", _FIRST_FIT], env=one_thread))
    print(f"\nImport, first fit and predict of 5,000 rows in a new process: {seconds:.1f} s")


if __name__ == "__main__":
    main()
