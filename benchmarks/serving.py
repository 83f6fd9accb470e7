"""Exports beside LightGBM: `python -m benchmarks.serving DATA [--sets ...] [--large]`.

Size and score on the test rows; the time for one row, as the median and 99th percentile of CPU
time, asked in turns; a batch, as the least CPU time of three; and a new process, as the median CPU
time. Run it with OMP_NUM_THREADS=1. LightGBM gets its rows encoded, and texts as TF-IDF.
"""

import argparse
import compileall
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.peers import LargeLightGBM, LightGBM
from benchmarks.tasks import ID_TABLES, TABLES, load_task, markdown, skill
from dill_learn import LatticeClassifier, LatticeRegressor, serving

SETS = (*TABLES, *ID_TABLES, "mnist", "imdb")
ROWS, BATCH = 2000, 50_000
OURS = """
import json, sys
from dill_learn import serving
serving.load(sys.argv[1]).predict_one(json.loads(sys.argv[2]))
"""
THEIRS = """
import json, sys
import lightgbm, numpy
lightgbm.Booster(model_file=sys.argv[1]).predict(numpy.array([json.loads(sys.argv[2])], float))
"""


def booster_of(kind, task, worded):
    """A fitted booster, some encoded test rows, and its answers for all of them."""
    y = np.unique(task.y, return_inverse=True)[1] if task.classify else task.y
    peer = kind(task, y, 1)
    if worded:
        vectoriser = TfidfVectorizer(min_df=20, dtype=np.float32)
        peer.X = vectoriser.fit_transform(task.X[worded[0]])
        peer.X_test = vectoriser.transform(task.X_test[worded[0]])
    peer.fit()
    answers = peer.probabilities() if task.classify else peer.predict()
    rows = peer.X_test[:ROWS]
    if not worded:
        codes = {name: rows[name].cat.codes for name in rows.select_dtypes("category")}
        rows = np.ascontiguousarray(rows.assign(**codes), float)
    return peer.model.booster_, rows, answers


def score(task, answers):
    """In %: skill on the ID and mixed tables, and elsewhere accuracy or R²."""
    if task.name in ID_TABLES or not task.classify:
        return skill(task.y_test, answers, task.y)
    return 100 * np.mean(np.unique(task.y)[answers.argmax(axis=1)] == task.y_test)


def in_turns(*askers):
    """Microseconds for each row, (askers, rows). Each asks for 100 rows and then gives way."""
    times = np.empty((len(askers), len(askers[0][1])))
    for start in [0, *range(0, times.shape[1], 100)]:
        for taken, (ask, rows) in zip(times, askers, strict=True):
            for i, row in enumerate(rows[start : start + 100], start):
                began = time.thread_time()
                ask(row)
                taken[i] = 1e6 * (time.thread_time() - began)
    return times


def cpu(function, X):
    began = time.process_time()
    function(X)
    return time.process_time() - began


def new_process(script, path, row):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", script, path, json.dumps(row)]
    subprocess.run(command, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(task, folder, large, starts):
    kind = LatticeClassifier if task.classify else LatticeRegressor
    model = kind(n_jobs=1, progress=False).fit(task.X, task.y)
    path = folder / f"{task.name}.lattice"
    model.export(path)
    predictor, described = serving.load(path), model.describe()
    asks = [
        getattr(answerer, "predict_proba" if task.classify else "predict")
        for answerer in (model, predictor)
    ]
    worded = [name for name, kind in described["columns"].items() if kind == "words"]
    booster, encoded, theirs = booster_of(LightGBM, task, worded)
    booster.save_model(their_path := folder / f"{task.name}.txt")
    X = task.X_test[:ROWS]
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    rows = json.loads(json.dumps(rows, default=str))
    lines = [encoded[i : i + 1] for i in range(len(rows))]
    times = in_turns((predictor.predict_one, rows), (booster.predict, lines))
    batches = np.min([[cpu(ask, task.X_test[:BATCH]) for ask in asks] for _ in range(3)], axis=0)
    scores = [score(task, ask(task.X_test)) for ask in asks]
    line = {
        "columns": task.X.shape[1],
        "rbf": "rbf" in described["plan"]["lattices"],
        "model MB": model.nbytes_ / 1e6,
        "export MB": path.stat().st_size / 1e6,
        "times smaller": model.nbytes_ / path.stat().st_size,
        "score": scores[1],
        "lost": scores[0] - scores[1],
        "LightGBM MB": their_path.stat().st_size / 1e6,
        "LightGBM score": score(task, theirs),
        "µs": np.median(times[0]),
        "p99 µs": np.percentile(times[0], 99),
        "LightGBM µs": np.median(times[1]),
        "LightGBM p99 µs": np.percentile(times[1], 99),
        "batch / estimator": batches[1] / batches[0],
    }
    if starts and not sparse.issparse(encoded):
        both = (OURS, path, rows[0]), (THEIRS, their_path, encoded[0].tolist())
        seconds = np.median([[new_process(*job) for job in both] for _ in range(starts)], axis=0)
        line |= {"start s": seconds[0], "LightGBM start s": seconds[1]}
    if large:
        booster, _, theirs = booster_of(LargeLightGBM, task, worded)
        size = len(booster.model_to_string()) / 1e6
        line |= {"large MB": size, "large score": score(task, theirs)}
    return line


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--large", nargs="*", help="also the large LightGBM: on all sets, or these")
    parser.add_argument("--starts", type=int, default=3, help="new processes for each set")
    options, lines = parser.parse_args(argv), {}
    compileall.compile_dir(Path(serving.__file__).parent, quiet=1)  # As pip has for LightGBM.
    with tempfile.TemporaryDirectory() as folder:
        for name in options.sets:
            large = options.large is not None and name in (options.large or options.sets)
            lines[name] = measure(
                load_task(options.data, name), Path(folder), large, options.starts
            )
            print(name, pd.Series(lines[name]).to_json(double_precision=3), file=sys.stderr)
    table = pd.DataFrame.from_dict(lines, orient="index")
    print(markdown(table.round(2).fillna("")))
    print(f"\nThe median export is {table['times smaller'].median():.0f} times smaller.")
    print(f"The most that one loses is {table['lost'].max():.2f} points.")


if __name__ == "__main__":
    main()
