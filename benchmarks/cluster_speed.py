"""Learning and predicting from Parquet, on one thread and on two workers, beside peers.

    python -m benchmarks.cluster_speed orders [--rows 20000000] [--repeats 3] [--peers NAME ...]
    python -m benchmarks.cluster_speed household_power --data DATA

The table is a generator's (`visits` has a timestamp), or a data set repeated to that many rows.
It may also be a folder that holds `train/*.parquet` and `test.parquet`, with a column `target`.

Times cover the whole of `fit`: both reads of the data, and planning. Starting the cluster, loading
compiled code and encoding the columns for the peers are left out. Run it on an idle machine.
One thread and the workers take turns, since a machine's speed drifts; the peers follow the last
turn, on its cluster. XGBoost and LightGBM listen on every interface while they learn.

`--ceiling` adds to each turn two processes that each learn all the rows alone, at the same time.
They exchange nothing, so they show how much each core slows down when the other is busy.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from sklearn.metrics import log_loss, r2_score
from threadpoolctl import threadpool_limits

from benchmarks.cluster_peers import PEERS, Encoded
from benchmarks.generators import GENERATORS, visits
from benchmarks.tasks import load_task
from dill_learn import LatticeClassifier, LatticeRegressor
from dill_learn._dask import local_cluster

GENERATED = (*GENERATORS, "visits")
PARTITION_ROWS = 250_000
ALONE, CLUSTER = "dill_learn, one thread", "dill_learn, two workers"
PAIR = "dill_learn, one thread, beside another"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def write(table: str, data: Path | None, n_rows: int, folder: Path) -> None:
    size = min(PARTITION_ROWS, n_rows // 2)
    if table in GENERATED:

        def part(k: int) -> pd.DataFrame:
            if table in GENERATORS:
                X, y, _ = GENERATORS[table](size, seed=k + 1)
            else:  # A year in time order, and then a week to test on.
                days = 364 * size / n_rows * np.array([k, k + 1]) if k >= 0 else (364, 371)
                X, y, _ = visits(size, days, seed=k + 1)
            return X.astype(dict.fromkeys(X.select_dtypes("category"), str)).assign(target=y)

        test = part(-1)
    else:
        task = load_task(data, table)
        train = task.X.assign(target=task.y)
        test = task.X_test.assign(target=task.y_test)

        def part(k: int) -> pd.DataFrame:
            return train.iloc[np.arange(k * size, (k + 1) * size) % len(train)]

    (folder / "train").mkdir()
    test.to_parquet(folder / "test.parquet", index=False)
    for k in range(n_rows // size):
        part(k).to_parquet(folder / "train" / f"{k:05}.parquet", index=False)


def cpu_seconds() -> float:
    """Of the client and its scheduler, the workers, and their helpers."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def timed(function: Callable[[], Any]) -> tuple[Any, Cost]:
    started, used = time.perf_counter(), cpu_seconds()
    result = function()
    return result, Cost(time.perf_counter() - started, cpu_seconds() - used)


def skill(y: pd.Series, predicted: np.ndarray, classify: bool) -> float:
    """R², or the share of the base rate's log loss that is removed."""
    if not classify:
        return r2_score(y, predicted)
    return 1 - log_loss(y, predicted) / log_loss(y, np.full(len(y), y.mean()))


def lattice(
    files: list[str], test: pd.DataFrame, classify: bool, predicts: bool, **options: Any
) -> tuple:
    """The cost of learning, the skill, and the cost of predicting every row that was learned."""
    kind = LatticeClassifier if classify else LatticeRegressor

    def predict(model: Any, frame: Any) -> Any:
        X = frame.drop(columns="target")
        return model.predict_proba(X) if classify else model.predict(X)

    few = dd.read_parquet(files[:4]).sample(frac=0.25, random_state=0)
    predict(kind(progress=False, **options).fit(few, "target"), few).mean().compute()
    frame = dd.read_parquet(files)
    model, learning = timed(lambda: kind(progress=False, **options).fit(frame, "target"))
    predicting = timed(lambda: predict(model, frame).mean().compute())[1] if predicts else None
    predicted = predict(model, test)
    return learning, skill(test.target, predicted, classify), predicting


def alone(files: list[str], test: pd.DataFrame, classify: bool, predicts: bool) -> tuple:
    threads = pa.cpu_count()
    pa.set_cpu_count(1)
    with threadpool_limits(1), dask.config.set(scheduler="sync"):
        result = lattice(files, test, classify, predicts, n_jobs=1)
    pa.set_cpu_count(threads)
    return result


def side_by_side(files: list[str], test: pd.DataFrame, classify: bool) -> tuple:
    """As `alone`, with the mean cost of two processes."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(alone, files, test, classify, False) for _ in range(2)]
    costs, skills, _ = zip(*(job.result() for job in jobs), strict=True)
    return Cost(*np.mean(costs, axis=0)), skills[0], None


def show(name: str, learning: Cost, score: float, predicting: Cost | None = None) -> None:
    rest = " | ".join(f"{value:.1f}" for value in predicting) if predicting else " | "
    seconds, cpu = learning
    print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {score:.2%} | {rest} |", flush=True)


def run(
    folder: Path, peers: Sequence[str], repeats: int, predicts: bool, ceiling: bool = False
) -> dict[str, list[tuple]]:
    """Each learner's results, as `lattice` gives them."""
    files = sorted(map(str, folder.glob("train/*.parquet")))
    test = pd.read_parquet(folder / "test.parquet")
    classify, results = test.target.nunique() == 2, defaultdict(list)

    def note(name: str, result: tuple) -> None:
        results[name].append(result)
        show(name, *result)

    print("| Learner | Seconds | CPU seconds | Skill | Seconds to predict | CPU seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    for turn in range(1, repeats + 1):
        if ceiling:
            note(PAIR, side_by_side(files, test, classify))
        note(ALONE, alone(files, test, classify, predicts))
        with local_cluster(2), tempfile.TemporaryDirectory() as scratch:
            note(CLUSTER, lattice(files, test, classify, predicts))
            if peers and turn == repeats:
                encoded = Encoded(files, Path(scratch))
                for name in peers:
                    learn = PEERS[name]
                    learn(encoded, encoded.files[:2], classify, quick=True)
                    predict, cost = timed(partial(learn, encoded, encoded.files, classify))
                    predicted = predict(encoded.numbers(test))
                    note(name, (cost, skill(test.target, predicted, classify), None))
    return results


def _spread(ratios: np.ndarray) -> str:
    return f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"


def report(results: dict[str, list[tuple]]) -> None:
    print()
    for who, name, k, jobs in (
        ("Two workers learn", CLUSTER, 0, 1),
        ("Two workers predict", CLUSTER, 2, 1),
        ("Two separate processes learn", PAIR, 0, 2),
    ):
        if name in results and results[name][0][k]:
            one, two = (np.array([run[k] for run in results[key]]) for key in (ALONE, name))
            speed = _spread(jobs * one[:, 0] / two[:, 0])
            cpu = _spread(two[:, 1] / one[:, 1])
            print(f"{who} {speed} times as fast, with {cpu} times the CPU time.")
    ours = np.median([run[0].seconds for run in results[CLUSTER]])
    for name in filter(PEERS.__contains__, results):
        print(f"They learn {results[name][0][0].seconds / ours:.1f} times as fast as {name}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", help="a generator, a data set in --data, or a folder")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-predict", action="store_true")
    parser.add_argument("--ceiling", action="store_true")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if not (place := Path(arguments.table)).is_dir():
            if arguments.table not in GENERATED and arguments.data is None:
                parser.error(f"{arguments.table} is no generator or folder, so it needs --data.")
            write(arguments.table, arguments.data, arguments.rows, place := Path(name))
        predicts = not arguments.no_predict
        report(run(place, arguments.peers, arguments.repeats, predicts, arguments.ceiling))
