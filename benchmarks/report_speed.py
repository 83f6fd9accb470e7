"""The time of `evaluate.report` over that of `predict`, and how far it is from scikit-learn."""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.tasks import load_task, markdown
from dill_learn import LatticeClassifier, LatticeRegressor
from dill_learn._dask import local_cluster
from dill_learn.evaluate import report

_GROUPS = 12


def exact(model, X, y):
    if not hasattr(model, "classes_"):
        predicted = model.predict(X)
        return {
            "r2": metrics.r2_score(y, predicted),
            "mean_absolute_error": metrics.mean_absolute_error(y, predicted),
        }
    p, labels = model.predict_proba(X), model.classes_
    ranked = [k for k, label in enumerate(labels) if (y == label).any() and k >= (len(labels) == 2)]
    curves = [(y == labels[k], p[:, k]) for k in ranked]
    return {
        "accuracy": metrics.accuracy_score(y, model.predict(X)),
        "log_loss": metrics.log_loss(y, p, labels=labels),
        "roc_auc": np.mean([metrics.roc_auc_score(*curve) for curve in curves]),
        "average_precision": np.mean([metrics.average_precision_score(*c) for c in curves]),
    }


def measure(model, rows, client, repeats):
    """The least CPU time of each call, in this process and on the workers."""

    def clock():
        return time.process_time() + (sum(client.run(time.process_time).values()) if client else 0)

    frame = dd.from_pandas(rows, npartitions=4).persist() if client else rows
    X = frame.drop(columns=["target", "group"])
    calls = [
        lambda: model.predict(X).compute() if client else model.predict(X),
        lambda: report(model, X, frame["target"]),
        lambda: report(model, frame, "target", by="group"),
    ]
    seconds, results = np.full(len(calls), np.inf), {}
    for _ in range(repeats):
        for k, call in enumerate(calls):
            started, results[k] = clock(), call()
            seconds[k] = min(seconds[k], clock() - started)
    gap = max(
        abs(table.loc[key, name] - value)
        for table, groups in ((results[1], [("all", rows)]), (results[2], rows.groupby("group")))
        for key, group in groups
        for name, value in exact(model, group[X.columns], group["target"].to_numpy()).items()
    )
    return {
        "Rows": f"{len(rows):,}",
        "`predict`": f"{seconds[0]:.2f} s",
        "`report`": f"{seconds[1] / seconds[0]:.2f}",
        f"In {_GROUPS} groups": f"{seconds[2] / seconds[0]:.2f}",
        "Largest gap": f"{gap:.0e}",
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    parser.add_argument("--sets", nargs="+", default=["skin", "covtype", "letter", "flights"])
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--train", type=int, default=50_000, help="the most rows to learn")
    parser.add_argument("--repeats", type=int, default=3)
    options, lines = parser.parse_args(arguments), {}
    with local_cluster(options.workers) if options.workers else nullcontext() as client:
        for name in options.sets:
            task = load_task(options.data, name)
            kind = LatticeClassifier if task.classify else LatticeRegressor
            model = kind(progress=False).fit(task.X[: options.train], task.y[: options.train])
            rows = task.X_test.assign(target=task.y_test).reset_index(drop=True)
            rows["group"] = rows.index % _GROUPS
            lines[name] = measure(model, rows, client, options.repeats)
    print(markdown(pd.DataFrame(lines).T))


if __name__ == "__main__":
    main()
