"""Writes models whose summed lattices have exploded, as release 2 left them after some updates.

Run it with release 2 installed: `python tests/checkpoint/keep_exploded.py`. Beside each model is
its mean prediction of the last month, as that release gave it.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

EXPLODED = Path(__file__).parent / "exploded"


def months(first, stop, n=1500):
    """Sales that rise with the date."""
    random = np.random.default_rng(first)
    t = random.uniform(first, stop, n * (stop - first))
    x = random.normal(size=(len(t), 2))
    mean = (10 + 2 * t + 3 * np.sin(9 * t)) * (1 + 0.5 * (x[:, 0] > 0) * (x[:, 1] > 0))
    at = pd.Timestamp("2025-01-01") + pd.to_timedelta((30 * 86_400 * t).astype(int), "s")
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "at": at, "y": random.poisson(mean)})


def main():
    import dill_learn

    if dill_learn.__version__ != "0.2.0" or EXPLODED.exists():
        raise SystemExit("These are written once, by release 2.")
    EXPLODED.mkdir()
    for name, replan in (("sampled", True), ("final", False)):
        layout = dill_learn.Pyramid(n_lattices=1, sample_size=2000, replan=replan)
        model = dill_learn.LatticeRegressor(layout=layout, max_memory="3MB").fit(months(0, 5), "y")
        model.set_params(max_memory="1400kB" if replan else "800kB")  # To keep the files small.
        for month in range(5, 9):
            model.partial_fit(months(month, month + 1), "y")
        (EXPLODED / f"{name}.txt").write_text(f"{model.predict(months(8, 9)).mean():.1f}\n")
        if replan:
            model.save(EXPLODED / f"{name}.zarr")
        else:
            (EXPLODED / f"{name}.pkl.gz").write_bytes(gzip.compress(pickle.dumps(model), mtime=0))


if __name__ == "__main__":
    main()
