"""Accuracy on drifting streams, and what following drift costs where there is none.

    python -m benchmarks.drift DATA_FOLDER

The folder holds a Parquet file for each stream, with the label in `target`, and covtype.parquet.
Scores are test-then-train accuracy in %. Times are CPU time, so run it with OMP_NUM_THREADS=1.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import SGDClassifier

from benchmarks.tasks import load_task
from dill_learn import LatticeClassifier
from dill_learn.evaluate import StreamScore, test_then_train

STREAMS = (
    "elec2", "weather", "outdoor_stream", "sea", "moving_squares", "interchanging_rbf",
    "transient_chessboard",
)  # fmt: skip
PARTS = ("batches", "peers", "covtype", "rows")

Line = dict[str, Any]


class AdaptiveForest(ClassifierMixin, BaseEstimator):
    """River's adaptive random forest at its defaults, which are 10 trees."""

    def partial_fit(self, X: np.ndarray, y: np.ndarray, classes: Any = None) -> Self:
        if not hasattr(self, "forest_"):
            from river.forest import ARFClassifier

            self.forest_ = ARFClassifier(seed=0)
        for row, label in zip(X.tolist(), y.tolist(), strict=True):
            self.forest_.learn_one(dict(enumerate(row)), label)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.array([self.forest_.predict_one(dict(enumerate(row))) for row in X.tolist()])


def lattice() -> LatticeClassifier:
    return LatticeClassifier(forgetting="auto")


def read_stream(folder: Path, name: str, n_rows: int | None) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_parquet(folder / f"{name}.parquet").iloc[:n_rows]
    return frame.drop(columns="target").to_numpy(float), frame["target"].to_numpy()


def timed(model: Any, X: np.ndarray, y: np.ndarray, batch_size: int) -> tuple[StreamScore, float]:
    """The result, and microseconds for each row, with the planning and the scoring."""
    started = time.process_time()
    result = test_then_train(model, X, y, batch_size=batch_size)
    return result, 1e6 * (time.process_time() - started) / len(y)


def row_by_row(X: np.ndarray, y: np.ndarray) -> Line:
    result, cost = timed(lattice(), X, y, 1)
    return {
        "rows": len(y),
        "lattice": 100 * result.score,
        "last label": 100 * result.persistence_score,
        "µs/row": cost,
        "MB": result.estimator.nbytes_ / 1e6,
    }


def in_batches(X: np.ndarray, y: np.ndarray) -> Line:
    line: Line = {"rows": len(y)}
    for size in (100, 1000):
        if len(y) > size:
            result, cost = timed(lattice(), X, y, size)
            line |= {f"batches of {size}": 100 * result.score, f"µs/row at {size}": cost}
    return line


def beside_peers(X: np.ndarray, y: np.ndarray) -> Line:
    """Row by row. Times are the lattice's over the peer's, so below 1 is quicker."""
    ours, forest, sgd = (
        timed(model, X, y, 1)
        for model in (lattice(), AdaptiveForest(), SGDClassifier(random_state=0))
    )
    return {
        "rows": len(y),
        "lattice": 100 * ours[0].score,
        "River ARF": 100 * forest[0].score,
        "time / ARF": ours[1] / forest[1],
        "time / SGD": ours[1] / sgd[1],
    }


def without_drift(folder: Path, n_rows: int | None) -> Iterator[tuple[str, Line]]:
    task = load_task(folder, "covtype")
    for forgetting in (None, "auto"):
        started = time.process_time()
        model = LatticeClassifier(forgetting=forgetting).fit(task.X[:n_rows], task.y[:n_rows])
        line = {"seconds": time.process_time() - started, "MB": model.nbytes_ / 1e6}
        score = model.score(task.X_test[:n_rows], task.y_test[:n_rows])
        yield f"forgetting={forgetting!r}", {"accuracy": 100 * score, **line}


def show(title: str, lines: dict[str, Line], mean: bool = True) -> None:
    table = pd.DataFrame.from_dict(lines, orient="index", dtype=float)
    if mean:
        table.loc["mean"] = table.mean()
    text = table.to_string(float_format="{:.2f}".format, formatters={"rows": "{:,.0f}".format})
    print(f"\n{title}\n{text}", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--streams", nargs="+", default=STREAMS)
    parser.add_argument("--rows", type=int, help="use only the first rows of each set")
    parser.add_argument("--peer-rows", type=int, default=20_000, help="rows beside the peers")
    args = parser.parse_args(argv)
    peer_rows = min(args.peer_rows, args.rows or args.peer_rows)
    parts = {
        "rows": ("Row by row", row_by_row, args.rows),
        "batches": ("In batches", in_batches, args.rows),
        "peers": (f"Beside peers, on the first {peer_rows:,} rows", beside_peers, peer_rows),
    }
    # Kernels are compiled before any clock starts.
    timed(lattice(), *read_stream(args.folder, args.streams[0], 300), 10)
    for part in args.parts:
        if part == "covtype":
            show("Shuffled covtype", dict(without_drift(args.folder, args.rows)), mean=False)
            continue
        title, measure, n_rows = parts[part]
        show(title, {s: measure(*read_stream(args.folder, s, n_rows)) for s in args.streams})


if __name__ == "__main__":
    main()
