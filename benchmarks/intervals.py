"""How many targets 90% intervals cover, before and after `calibrate`."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tasks import load_task, markdown
from dill_learn import LatticeRegressor


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return (lower <= y) & (y <= upper)


def by_month(folder, name, n_learned):
    """Learn the first months, and calibrate on a half of each of the next three in turn."""
    task = load_task(folder, name, in_time_order=True)
    X, y = pd.concat([task.X, task.X_test]), np.append(task.y, task.y_test)
    when = X.select_dtypes(["datetime", "datetimetz"]).iloc[:, 0]
    month = (12 * when.dt.year + when.dt.month).to_numpy()
    month = month - month.min()
    half = np.random.default_rng(0).random(len(X)) < 0.5
    model = LatticeRegressor(progress=False).fit(X[month < n_learned], y[month < n_learned])

    def share(rows):
        return f"{100 * covered(model, X[rows], y[rows]).mean():.1f}"

    later = range(n_learned, n_learned + 3)
    early = (when.dt.day <= 15).to_numpy()
    lines = {m: {"After `fit`": share((month == m) & ~half)} for m in later}
    for m, line in lines.items():
        model.calibrate(X[(month == m) & half], y[(month == m) & half])
        line |= {"Other half": share((month == m) & ~half), "Next month": share(month == m + 1)}
        model.calibrate(X[(month == m) & early], y[(month == m) & early])
        line["From the 16th, by days 1 to 15"] = share((month == m) & ~early)
    return {f"{name}, month {m + 1}": line for m, line in lines.items()}


def noisy_rows(n, seed):
    """The noise grows tenfold along the first column."""
    random = np.random.default_rng(seed)
    X = random.random((n, 6))
    return X, 3 * X[:, 1] + np.sin(4 * X[:, 2]) + (0.1 + 0.9 * X[:, 0]) * random.normal(size=n)


def by_quarter(n_rows, seed):
    model = LatticeRegressor(progress=False).fit(*noisy_rows(n_rows, seed))
    (X, y), lines = noisy_rows(40_000, seed + 1), {}
    for label in ("After `fit`", "After `calibrate`"):
        shares = pd.Series(covered(model, X, y)).groupby(X[:, 0] // 0.25).mean()
        lines[f"{label}, {n_rows:,} rows"] = {
            f"Quarter {k + 1}": f"{100 * share:.1f}" for k, share in enumerate(shares)
        }
        model.calibrate(*noisy_rows(n_rows // 4, seed + 2))
    return lines


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    parser.add_argument("--sets", nargs="*", default=["flights", "household_power"])
    parser.add_argument("--months", type=int, default=6, help="how many to learn")
    parser.add_argument("--rows", type=int, nargs="*", default=[5000, 40_000], help="to generate")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    for tables in (
        [by_month(options.data, name, options.months) for name in options.sets],
        [by_quarter(n_rows, options.seed) for n_rows in options.rows],
    ):
        if tables:
            print(markdown(pd.concat([pd.DataFrame(lines).T for lines in tables])), end="\n\n")


if __name__ == "__main__":
    main()
