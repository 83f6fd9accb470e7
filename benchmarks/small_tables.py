"""The CPU time of `fit` over default LightGBM's, and `nbytes_` over the table's size at 8 bytes a
value, on the shuffled tables of under 200,000 rows. Both learners have one thread.

    python -m benchmarks.small_tables DATA [--sets NAME ...] [--repeats 3]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.peers import LEARNERS, numeric_targets
from benchmarks.tasks import load_task, markdown, skill, warm_up

SMALL_TABLES = (
    "calhousing", "kin40k", "diamonds", "adult", "magic", "pendigits", "letter", "amazon_access",
    "insteval", "connect4", "otto", "hotel_bookings", "rain_australia",
)  # fmt: skip


def fit_seconds(learner):
    with threadpool_limits(1):
        started = time.process_time()
        learner.fit()
        return time.process_time() - started


def measure(task, repeats):
    """The least time counts, so a kernel that has yet to be compiled does not."""
    y, y_test = numeric_targets(task)
    ours, peer = (LEARNERS[name](task, y, 1) for name in ("Lattice", "LightGBM"))
    runs = [(fit_seconds(ours), fit_seconds(peer)) for _ in range(repeats)]
    seconds, peer_seconds = np.min(runs, axis=0)
    table_bytes = 8 * len(y) * (task.X.shape[1] + 1)
    predicted = ours.probabilities() if task.classify else ours.predict()
    return {
        "CPU seconds": seconds,
        "over LightGBM's": seconds / peer_seconds,
        "MB": ours.nbytes() / 1e6,
        "over the table's": ours.nbytes() / table_bytes,
        "score": 100 * ours.model.score(task.X_test, y_test),
        "skill": skill(y_test, predicted, y),
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    parser.add_argument("--sets", nargs="+", default=SMALL_TABLES)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args(arguments)
    warm_up()
    rows = {name: measure(load_task(options.data, name), options.repeats) for name in options.sets}
    results = pd.DataFrame(rows).T
    results.loc["median"] = results.median()
    print(markdown(results.map("{:.2f}".format)))


if __name__ == "__main__":
    main()
