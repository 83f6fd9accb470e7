"""Learning from Parquet in this process, on one worker and on two, beside dask-ml and XGBoost.

    python -m benchmarks.cluster_speed [--rows 10000000] [--no-peers]

Times cover the whole of `fit`: both reads of the data, and planning. Starting the cluster and
loading compiled code are left out for every learner. Run it on an idle machine.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client
from threadpoolctl import threadpool_limits

from benchmarks.clusters import held_out, partition
from dill_learn import LatticeClassifier
from dill_learn._dask import local_cluster

PARTITION_ROWS = 250_000

Predict = Callable[[pd.DataFrame], np.ndarray]


class Result(NamedTuple):
    seconds: float
    cpu_seconds: float
    accuracy: float


def lattice(frame: dd.DataFrame, client: Client | None) -> Predict:
    # Planning happens in the client, which gets as many threads as the learning does.
    threads = 1 if client is None else len(client.nthreads())
    return LatticeClassifier(n_jobs=threads).fit(frame, "target").predict


def dask_ml(frame: dd.DataFrame, client: Client) -> Predict:
    from dask_ml.wrappers import Incremental
    from sklearn.linear_model import SGDClassifier

    rows = frame.to_dask_array()
    model = Incremental(SGDClassifier(random_state=0), random_state=0)
    model.fit(rows[:, :-1], rows[:, -1], classes=[0, 1])
    return lambda X: model.estimator_.predict(X.to_numpy())


def xgboost(frame: dd.DataFrame, client: Client) -> Predict:
    from xgboost import collective
    from xgboost import dask as xgboost_dask

    tracker = collective.Config(tracker_host_ip="127.0.0.1")
    model = xgboost_dask.DaskXGBClassifier(coll_cfg=tracker)
    frame = frame.persist()
    model.fit(frame.drop(columns="target"), frame["target"])
    return lambda X: model.get_booster().inplace_predict(X) > 0.5


def cpu_seconds() -> float:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measured(learn: Callable[..., Predict], folder: Path, client: Client | None) -> Result:
    files = sorted(map(str, folder.glob("*.parquet")))
    learn(dd.read_parquet(files[:2]).sample(frac=0.3, random_state=0), client)
    started, used = time.perf_counter(), cpu_seconds()
    predict = learn(dd.read_parquet(files), client)
    seconds, used = time.perf_counter() - started, cpu_seconds() - used
    test = held_out()
    return Result(seconds, used, float(np.mean(predict(test.iloc[:, :-1]) == test["target"])))


def run(n_rows: int, peers: bool = True) -> dict[str, Result]:
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder, n_files = Path(name), max(2, n_rows // PARTITION_ROWS)
        for k in range(n_files):
            rows = partition(k + 1, n_rows // n_files)
            rows.to_parquet(folder / f"{k:05}.parquet", use_dictionary=False)
        with threadpool_limits(1):
            results["dill_learn, in process"] = measured(lattice, folder, None)
        with local_cluster(1) as client:
            results["dill_learn, 1 worker"] = measured(lattice, folder, client)
        with local_cluster(2) as client:
            results["dill_learn, 2 workers"] = measured(lattice, folder, client)
            if peers:
                results["dask-ml Incremental(SGD), 2 workers"] = measured(dask_ml, folder, client)
                results["XGBoost on Dask, 2 workers"] = measured(xgboost, folder, client)
    return results


def report(results: dict[str, Any], n_rows: int) -> None:
    print("| Learner | Seconds | CPU seconds | Rows a second | Accuracy |\n|---|--:|--:|--:|--:|")
    for name, (seconds, cpu, accuracy) in results.items():
        print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {n_rows / seconds:,.0f} | {accuracy:.2%} |")
    alone, one, two = (result.seconds for result in list(results.values())[:3])
    print(f"\nOne worker has {alone / one:.0%} of the in-process rate.")
    print(f"Two workers are {one / two:.2f} times as fast as one.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    report(run(arguments.rows, not arguments.no_peers), arguments.rows)
