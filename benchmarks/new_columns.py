"""Two useful columns appear halfway through a stream: its score, beside that of one `fit`."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tasks import load_task, markdown
from dill_learn import LatticeClassifier, LatticeRegressor


def compare(task, n_rows, n_calls):
    """The late columns are the two that matter most to a model of the first 5,000 rows."""
    kind = LatticeClassifier if task.classify else LatticeRegressor
    X, y = task.X[:n_rows].reset_index(drop=True), task.y[:n_rows]
    shares = kind(progress=False).fit(X[:5000], y[:5000]).feature_importances_
    late = list(X.columns[np.argsort(-shares)[:2]])
    calls = np.array_split(np.arange(len(X)), n_calls)
    batches = [X.iloc[rows].drop(columns=late * (k < n_calls // 2)) for k, rows in enumerate(calls)]
    stream = kind(schema_changes="learn", progress=False)
    for rows, batch in zip(calls, batches, strict=True):
        stream.partial_fit(batch, y[rows])
    models = {
        "Without them": kind(progress=False).fit(X.drop(columns=late), y),
        '`"learn"`': stream,
        "One `fit`": kind(progress=False).fit(pd.concat(batches), y),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Columns that .* did not learn")
        scores = {name: model.score(task.X_test, task.y_test) for name, model in models.items()}
    line = {"Rows": f"{len(X):,}", "Late columns": ", ".join(late)}
    return line | {name: f"{100 * score:.1f}" for name, score in scores.items()}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    sets = ["adult", "calhousing", "magic", "covtype"]
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument("--rows", type=int, default=240_000, help="the most to learn")
    parser.add_argument("--calls", type=int, default=12)
    options = parser.parse_args(arguments)
    lines = {
        name: compare(load_task(options.data, name), options.rows, options.calls)
        for name in options.sets
    }
    print(markdown(pd.DataFrame(lines).T))


if __name__ == "__main__":
    main()
