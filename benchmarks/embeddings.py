"""A fit on one column of embeddings, beside a fit on a column for each of their components."""

import argparse
import time

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn import LatticeClassifier


def tables(n, width):
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(n, 12))
    vectors = (topics @ rng.normal(size=(12, width)) + rng.normal(size=(n, width))).astype(
        "float32"
    )
    y = topics[:, 0] + topics[:, 1] * topics[:, 2] + rng.normal(0, 0.3, n) > 0
    return y, {
        "columns": pd.DataFrame(vectors),
        "pandas": pd.DataFrame({"embedding": list(vectors)}),
        "arrow": pa.table({"embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)}),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    y, given = tables(args.rows + args.rows // 4, args.width)
    seconds, scores = dict.fromkeys(given, np.inf), {}
    for _ in range(args.repeats):
        for name, X in given.items():
            model = LatticeClassifier(random_state=0, n_jobs=1)
            start = time.process_time()
            model.fit(X[: args.rows], y[: args.rows])
            seconds[name] = min(seconds[name], time.process_time() - start)
            scores[name] = model.score(X[args.rows :], y[args.rows :])
    for name in given:
        ratio = seconds[name] / seconds["columns"]
        print(f"{name}: accuracy {scores[name]:.4f}, CPU time {ratio:.2f}")


if __name__ == "__main__":
    main()
