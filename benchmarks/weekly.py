"""A large table with IDs, fitted on a year and then updated each week, beside retrained LightGBM.

    python -m benchmarks.weekly [--rows 5000000] [--world 0] [--no-peer]
    python -m benchmarks.weekly --lazy-rows 50000000
    python -m benchmarks.weekly --window 120

By default it gives the share of the best possible skill on four weeks, each predicted and then
learned, and the CPU time of an update with its first prediction, over that of 100 LightGBM trees on
the history. `--lazy-rows` compares the wall time of an update after two sizes of history, read
lazily on two workers. `--window` streams ten windows twice, once with the labels of all but the
last flipped, and gives the size and the time of an update in each.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

from benchmarks.backtest import for_lightgbm, lightgbm_settings, skill
from benchmarks.generators import visits
from dill_learn import LatticeClassifier

YEAR, N_WEEKS = 364, 4


def share_of_best(y, said, chance):
    return 100 * skill(y, said, True) / skill(y, chance, True)


def weeks(generate, per_day, world):
    for day in range(YEAR, YEAR + 7 * N_WEEKS, 7):
        yield generate(7 * per_day, (day, day + 7), day, world)


def against_retraining(generate, n_rows, world, peer=True):
    per_day = n_rows // (YEAR + 7 * N_WEEKS)
    X, y, _ = generate(YEAR * per_day, (0, YEAR), 0, world)
    started = time.process_time()
    model = LatticeClassifier(n_jobs=1, progress=False).fit(X, y)
    found, seconds, said = {"fit": time.process_time() - started}, [], []
    later = list(weeks(generate, per_day, world))
    for rows, labels, _ in later:
        said.append(model.predict_proba(rows)[:, 1])
        started = time.process_time()
        model.partial_fit(rows, labels).predict_proba(rows[:1])
        seconds.append(time.process_time() - started)
    truth, chance = (np.concatenate([week[k] for week in later]) for k in (1, 2))
    found["share"] = share_of_best(truth, np.concatenate(said), chance)
    found |= {"mean update": np.mean(seconds), "longest update": max(seconds)}
    if peer:
        import lightgbm

        table = for_lightgbm(pd.concat([X, later[0][0]]), ())
        started = time.process_time()
        booster = lightgbm.train(lightgbm_settings(True), lightgbm.Dataset(table[: len(y)], y), 100)
        found["100 trees"] = time.process_time() - started
        first_week = booster.predict(table[len(y) :])
        found["their share, first week"] = share_of_best(later[0][1], first_week, later[0][2])
    return found


def _part(k, generate, n_rows, world):
    X, y, _ = generate(n_rows, (7 * k, 7 * k + 7), 1000 + k, world)
    return X.astype(dict.fromkeys(X.select_dtypes("category"), "string[pyarrow]")).assign(y=y)


def on_a_cluster(generate, sizes, world):
    """The median wall time of an update of one size, after each size of history."""
    import dask.dataframe as dd
    from distributed import Client

    from dill_learn._dask.launch import loopback_cluster

    found, n_weekly = {}, sizes[0] // (YEAR // 7 + N_WEEKS)
    with loopback_cluster(2, memory_limit="8GB") as cluster, Client(cluster):
        for size in sizes:

            def lazy(numbers, n_rows):
                return dd.from_map(_part, numbers, args=[generate, n_rows, world])

            history = lazy(list(range(YEAR // 7)), size // (YEAR // 7))
            model, seconds = LatticeClassifier(progress=False).fit(history, "y"), []
            for k in range(YEAR // 7, YEAR // 7 + N_WEEKS):
                started = time.perf_counter()
                model.partial_fit(lazy([k], n_weekly), "y")
                seconds.append(time.perf_counter() - started)
            found[f"update after {size:,} rows"] = float(np.median(seconds))
    return found


def under_a_window(generate, days, world, per_day=500, n_windows=10):
    step, found = days // 8, {}
    for flipped in (False, True):
        model = LatticeClassifier(window=f"{days}D", n_jobs=1, progress=False)
        seconds, sizes, end = [], [], n_windows * days
        for day in range(0, end, step):
            X, y, _ = generate(step * per_day, (day, day + step), day, world)
            started = time.process_time()
            model.partial_fit(X, 1 - y if flipped and day + step <= end - days else y)
            seconds.append(time.process_time() - started)
            sizes.append(model.nbytes_ / 1e6)
        X, y, _ = generate(10 * step * per_day, (end, end + step), end, world)
        found["skill, flipped" if flipped else "skill"] = skill(
            y, model.predict_proba(X)[:, 1], True
        )
        if not flipped:
            for name, values in (("seconds", seconds), ("MB", sizes)):
                found[f"{name} by window"] = np.reshape(values, (n_windows, -1)).mean(axis=1)
    return found


def main(generate=visits):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--world", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--lazy-rows", type=int)
    parser.add_argument("--window", type=int, help="in days")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.lazy_rows:
        found = on_a_cluster(generate, (args.rows, args.lazy_rows), args.world)
    elif args.window:
        found = under_a_window(generate, args.window, args.world)
    else:
        found = against_retraining(generate, args.rows, args.world, not args.no_peer)
    for name, value in found.items():
        print(f"{name}: {np.round(value, 2)}")


if __name__ == "__main__":
    main()
