"""Whether more rows give a better model: generated tables beside LightGBM, on one thread."""

import argparse
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.generators import GENERATORS
from benchmarks.tasks import markdown, skill, warm_up
from dill_learn import LatticeClassifier

_BATCH, _FILE_ROWS, _TEST_ROWS = 100_000, 500_000, 200_000


def _pieces(generate, n_rows, world):
    for seed, start in enumerate(range(0, n_rows, _FILE_ROWS), 1):
        X, y, _ = generate(min(_FILE_ROWS, n_rows - start), seed, world)
        yield X.assign(target=y)


def _timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def _streamed(frame):
    model = LatticeClassifier(n_jobs=1, progress=False)
    for start in range(0, len(frame), _BATCH):
        model.partial_fit(frame[start : start + _BATCH], "target")
    return model


def measure(generate, n_rows, world, lazy):
    """Each learner's share of the best possible skill, in %, and its CPU seconds to fit.

    With `lazy` the lattice reads Parquet files, which is timed. LightGBM always has its rows in
    memory beforehand.
    """
    from lightgbm import LGBMClassifier

    X, y, chance = generate(_TEST_ROWS, 0, world)

    def share(probabilities):
        return 100 * skill(y, probabilities, y) / skill(y, np.c_[1 - chance, chance], y)

    frame = pd.concat(_pieces(generate, n_rows, world))
    model = LatticeClassifier(n_jobs=1)
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, n_rows if lazy else 0, _FILE_ROWS):
            frame[start : start + _FILE_ROWS].to_parquet(
                Path(folder, f"{start:012}.parquet"), index=False
            )
        rows = dd.read_parquet(folder) if lazy else frame
        _, seconds = _timed(lambda: model.fit(rows, "target").predict(X[:1]))
    features = frame.drop(columns="target")
    booster = LGBMClassifier(n_jobs=1, verbose=-1)
    _, booster_seconds = _timed(lambda: booster.fit(features, frame["target"]))
    return {
        "Lattice": f"{share(model.predict_proba(X)):.1f}",
        "Streamed": "" if lazy else f"{share(_streamed(frame).predict_proba(X)):.1f}",
        "LightGBM": f"{share(booster.predict_proba(X)):.1f}",
        "Seconds": f"{seconds:.1f}",
        "LightGBM's": f"{booster_seconds:.1f}",
        "Times as fast": f"{booster_seconds / seconds:.2f}",
        "MB": f"{model.nbytes_ / 1e6:.0f}",
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(GENERATORS), choices=list(GENERATORS))
    parser.add_argument("--rows", nargs="+", type=int, default=[200_000, 2_000_000])
    parser.add_argument("--world", type=int, default=0)
    parser.add_argument("--lazy", action="store_true", help="read the rows from Parquet files")
    options = parser.parse_args(arguments)
    warm_up()
    with threadpool_limits(1):
        results = {
            f"{name}, {n:,} rows": measure(GENERATORS[name], n, options.world, options.lazy)
            for name in options.tables
            for n in options.rows
        }
    print(markdown(pd.DataFrame(results).T))


if __name__ == "__main__":
    main()
