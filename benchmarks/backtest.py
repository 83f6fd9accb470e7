"""Updated against retrained: real tables in time order, each period predicted and then learned.

    python -m benchmarks.backtest DATA [--sets NAME ...] [--learners ours lightgbm] [--first-half]

A table's last 500,000 rows are taken in time order. A learner fits the first half, and the rest is
cut into eight periods, with no timestamp on both sides of a cut. Ours is only ever updated, at its
defaults. LightGBM is trained again on all earlier rows before each period, is told which integers
are IDs, and has its trees counted on the latest eighth of its first rows. With `--first-half` the
scored periods are left out altogether: tune on that.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dill_learn import LatticeClassifier, LatticeRegressor

MOST_ROWS, N_PERIODS = 500_000, 8


class Table(NamedTuple):
    time: str
    classify: bool
    ids: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()


TABLES = {
    "flights": Table(
        "time_hour", False, ("flight",), ("dep_time", "dep_delay", "arr_time", "air_time")
    ),
    "hotel_bookings": Table("time", True, ("agent", "company")),
    "rain_australia": Table("Date", True),
    "household_power": Table("date_time", False, leaks=("Global_intensity",)),
    "rossmann": Table("time", False, ("Store",)),
    "hdb_resale": Table("time", False),
    "taxi_green": Table("time", False, ("PULocationID", "DOLocationID", "VendorID")),
    "movielens_100k": Table("time", False, ("user_id", "movie_id")),
    "talkingdata": Table("time", True, ("ip", "app", "device", "os", "channel")),
    "tennis_atp": Table("time", True, ("a_id", "b_id")),
}


class Job(NamedTuple):
    """Rows in time order. `cuts` are where each period begins, and then where the last one ends."""

    X: pd.DataFrame
    y: np.ndarray
    table: Table
    cuts: list[int]


def read_job(folder: Path, name: str, first_half: bool = False) -> Job:
    table = TABLES[name]
    X = pd.read_parquet(folder / f"{name}.parquet").drop(columns=list(table.leaks))
    X = X.dropna(subset="target")
    if table.time not in X:
        parts = X[[f"arrival_date_{part}" for part in ("year", "month", "day_of_month")]]
        X[table.time] = pd.to_datetime(parts.astype(str).agg(" ".join, axis=1), format="%Y %B %d")
    X = X.sort_values(table.time, kind="stable").tail(MOST_ROWS).reset_index(drop=True)
    X = X.head(len(X) // 2) if first_half else X
    target = X.pop("target")
    y = pd.factorize(target, sort=True)[0] if table.classify else target.to_numpy(float)
    even = np.linspace(len(X) // 2, len(X), N_PERIODS, endpoint=False).astype(int)
    starts = np.unique(X[table.time].searchsorted(X[table.time].iloc[even]))
    return Job(X, y, table, [*starts.tolist(), len(X)])


def skill(y: np.ndarray, said: np.ndarray, classify: bool) -> float:
    """R² or, from the chance of the second of two classes, the share of the base rate's log loss
    that is removed. In %."""
    if not classify:
        return float(100 * (1 - np.mean((y - said) ** 2) / y.var()))
    ours, base = (np.log(np.where(y, p, 1 - p).clip(1e-6)).mean() for p in (said, y.mean()))
    return float(100 * (1 - ours / base))


def updated(job: Job, inside: list[np.ndarray] | None = None) -> Iterator[np.ndarray]:
    """`inside` gets, for each period of a regression, which rows are in the 90% interval."""
    X, y, table, cuts = job
    model = (LatticeClassifier if table.classify else LatticeRegressor)(n_jobs=1, progress=False)
    model.fit(X[: cuts[0]], y[: cuts[0]])
    for start, stop in pairwise(cuts):
        rows, truth = X[start:stop], y[start:stop]
        yield model.predict_proba(rows)[:, 1] if table.classify else model.predict(rows)
        if inside is not None and not table.classify:
            low, high = model.predict_interval(rows, 0.9).T
            inside.append((low <= truth) & (truth <= high))
        if stop < len(y):
            model.partial_fit(rows, truth)


def for_lightgbm(X: pd.DataFrame, ids: tuple[str, ...]) -> pd.DataFrame:
    """Texts and IDs as categories, and each timestamp as a number and its calendar."""
    columns = {}
    for name, values in X.items():
        if values.dtype.kind == "M":
            columns[f"{name}_seconds"] = (values - values.min()).dt.total_seconds()
            for part in ("hour", "day_of_week", "day_of_year"):
                columns[f"{name}_{part}"] = getattr(values.dt, part)
        elif name in ids or values.dtype.kind not in "biuf":
            columns[name] = pd.Categorical(pd.factorize(values)[0] + 1)
        else:
            columns[name] = values.astype(np.float32)
    return pd.DataFrame(columns).rename(columns=lambda name: name.replace(" ", "_"))


def lightgbm_settings(classify: bool) -> dict:
    return {
        "objective": "binary" if classify else "l2",
        "num_leaves": 63,
        "min_data_in_leaf": 50,
        "feature_fraction": 0.8,
        "lambda_l2": 5,
        "num_threads": 1,
        "verbosity": -1,
    }


def retrained(job: Job, half_life: float = np.inf) -> Iterator[np.ndarray]:
    """`half_life` is that of a row's weight, as a share of the table's rows."""
    import lightgbm

    X, y = for_lightgbm(job.X, job.table.ids), job.y
    settings, n_trees = lightgbm_settings(job.table.classify), 0
    for start, stop in pairwise(job.cuts):
        weight = np.exp2(np.arange(-start, 0) / (half_life * len(y)))
        weight /= weight.mean()
        if not n_trees:
            early, late = (
                lightgbm.Dataset(X[rows], y[rows], weight=weight[rows])
                for rows in (slice(start * 7 // 8), slice(start * 7 // 8, start))
            )
            stopping = [lightgbm.early_stopping(20, verbose=False)]
            trial = lightgbm.train(settings, early, 400, [late], callbacks=stopping)
            n_trees = max(trial.best_iteration, 10)
        history = lightgbm.Dataset(X[:start], y[:start], weight=weight)
        yield lightgbm.train(settings, history, n_trees).predict(X[start:stop])


LEARNERS: dict[str, Callable[[Job], Iterator[np.ndarray]]] = {
    "ours": updated,
    "lightgbm": retrained,
    "lightgbm_recent": lambda job: retrained(job, half_life=1 / 8),
}


def measure(learner: str, job: Job) -> dict[str, float]:
    """Skill over all periods together, CPU seconds and, for ours, the 90% interval's coverage."""
    inside: list[np.ndarray] = []
    started = time.process_time()
    answers = updated(job, inside) if learner == "ours" else LEARNERS[learner](job)
    said = np.concatenate(list(answers))
    found = {"skill": skill(job.y[job.cuts[0] :], said, job.table.classify)}
    found["seconds"] = time.process_time() - started
    return found | ({"covered": 100 * np.concatenate(inside).mean()} if inside else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument("--learners", nargs="+", default=list(LEARNERS), choices=LEARNERS)
    parser.add_argument("--first-half", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    lines = {}
    for name in args.sets:
        job = read_job(args.data, name, args.first_half)
        lines[name] = {
            (learner, figure): value
            for learner in args.learners
            for figure, value in measure(learner, job).items()
        }
        print(
            name,
            *(f"{' '.join(key)} {value:.2f};" for key, value in lines[name].items()),
            flush=True,
        )
    table = pd.DataFrame(lines).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
