"""How well `contributions` finds the parts of an additive target, and its time over `predict`'s."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tasks import load_task, markdown
from dill_learn import LatticeClassifier, LatticeRegressor

NOISE = ["noise 1", "noise 2", "noise 3", "noise 4"]


def additive(n, seed):
    """The rows, each useful column's true part, and their sum with noise."""
    random = np.random.default_rng(seed)
    names = ["line", "wave", "bowl", "step", "weak", *NOISE]
    X = pd.DataFrame(random.uniform(-1, 1, (n, len(names))), columns=names)
    shops = random.integers(12, size=n)
    X["shop"] = pd.Categorical.from_codes(shops, [f"shop {k}" for k in range(12)])
    parts = {
        "line": 2 * X["line"],
        "wave": np.sin(4 * X["wave"]),
        "bowl": 2 * X["bowl"] ** 2,
        "step": 1.0 * (X["step"] > 0.3),
        "weak": 0.5 * X["weak"],
        "shop": np.cos(1.7 * shops),
    }
    return X, pd.DataFrame(parts), sum(parts.values()) + 0.3 * random.normal(size=n)


def timed(model, X, repeats):
    """The contributions, how far a line is from adding up, and the ratio of least CPU times."""
    seconds, results = np.full(2, np.inf), {}
    for _ in range(repeats):
        for k, call in enumerate((model.predict, model.contributions)):
            started, results[k] = time.process_time(), call(X)
            seconds[k] = min(seconds[k], time.process_time() - started)
    predicted, found = results.values()
    total = found.sum(axis=1).to_numpy()
    if len(getattr(model, "classes_", ())) > 2:
        few = X[:2000]
        odds = np.exp([model.contributions(few, output=c).sum(axis=1) for c in model.classes_]).T
        total = odds / odds.sum(axis=1, keepdims=True)
        predicted = model.predict_proba(few)
    elif hasattr(model, "classes_"):
        total, predicted = 1 / (1 + np.exp(-total)), model.predict_proba(X)[:, 1]
    plan = model.describe()["plan"]
    return found, {
        "Model": ", ".join(filter(None, (plan["lattices"], plan.get("blend")))),
        "Largest gap": f"{np.abs(total - predicted).max():.0e}",
        "Time": f"{seconds[1] / seconds[0]:.1f}",
    }


def generated(cell, n_rows, seed, repeats):
    X, _, y = additive(n_rows, seed)
    model = LatticeRegressor(cell=cell, progress=False).fit(X, y)
    X, parts, _ = additive(20_000, seed + 1)
    found, line = timed(model, X, repeats)
    sizes = found.drop(columns="(base)").abs().mean()
    return line | {
        "Least correlation": f"{found[parts.columns].corrwith(parts).min():.3f}",
        "Largest share of noise": f"{100 * sizes[NOISE].max() / sizes.sum():.1f}%",
    }


def real(folder, name, n_rows, repeats):
    task = load_task(folder, name)
    kind = LatticeClassifier if task.classify else LatticeRegressor
    model = kind(progress=False).fit(task.X[:n_rows], task.y[:n_rows])
    return timed(model, task.X_test[:50_000], repeats)[1]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    sets = ["flights", "adult", "covtype", "amazon_access", "kin40k"]
    parser.add_argument("--sets", nargs="*", default=sets)
    parser.add_argument("--cells", nargs="*", default=["auto", "vector", "linear", "rbf"])
    parser.add_argument("--rows", type=int, default=30_000, help="the most to learn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    for lines in (
        {
            cell: generated(cell, options.rows, options.seed, options.repeats)
            for cell in options.cells
        },
        {name: real(options.data, name, options.rows, options.repeats) for name in options.sets},
    ):
        if lines:
            print(markdown(pd.DataFrame(lines).T), end="\n\n")


if __name__ == "__main__":
    main()
