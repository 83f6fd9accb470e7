"""Pinball loss on the last eighth of tables in time order, beside LightGBM's quantile models."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import for_trees
from benchmarks.tasks import Task, load_task, markdown
from dill_learn import LatticeRegressor

LEVELS = np.array([0.1, 0.5, 0.9])


def last_eighth(folder, name, most_rows):
    """No timestamp lies on both sides of the cut."""
    task = load_task(folder, name, in_time_order=True)
    X = pd.concat([task.X, task.X_test])
    y = np.append(task.y, task.y_test).astype(float)
    times = X.select_dtypes(["datetime", "datetimetz"]).iloc[:, 0]
    order = times.argsort(kind="stable").to_numpy()[-most_rows:]
    X, y, times = X.iloc[order], y[order], times.iloc[order]
    cut = times.searchsorted(times.iloc[len(y) * 7 // 8])
    return Task(name, False, X[:cut], y[:cut], X[cut:], y[cut:])


def pinball(y, quantiles):
    errors = y[:, None] - quantiles
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def lightgbm_quantiles(task):
    from lightgbm import LGBMRegressor

    X, X_test = for_trees(task)
    models = [LGBMRegressor(objective="quantile", alpha=q, n_jobs=1, verbose=-1) for q in LEVELS]
    return np.column_stack([model.fit(X, task.y).predict(X_test) for model in models])


def compared(task):
    model = LatticeRegressor(n_jobs=1, progress=False).fit(task.X, task.y)
    ours = model.predict_quantiles(task.X_test, LEVELS)
    theirs = lightgbm_quantiles(task)
    y = task.y_test
    return {
        "Pinball loss": f"{pinball(y, ours):.4g}",
        "LightGBM's": f"{pinball(y, theirs):.4g}",
        "Ratio": f"{pinball(y, ours) / pinball(y, theirs):.3f}",
        "% from 0.1 to 0.9": f"{100 * np.mean((ours[:, 0] <= y) & (y <= ours[:, 2])):.1f}",
        "LightGBM's %": f"{100 * np.mean((theirs[:, 0] <= y) & (y <= theirs[:, 2])):.1f}",
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    sets = ["rossmann", "taxi_green", "hdb_resale", "household_power"]
    parser.add_argument("--sets", nargs="*", default=sets)
    parser.add_argument("--rows", type=int, default=500_000, help="the latest of each table")
    options = parser.parse_args(arguments)
    lines = {name: compared(last_eighth(options.data, name, options.rows)) for name in options.sets}
    print(markdown(pd.DataFrame(lines).T))


if __name__ == "__main__":
    main()
