"""A Grid of vector cells against the same learner in plain Python: python -m benchmarks.grid_speed

Both run on one thread, in 2 dimensions, with the 5 nearest points, and must give the same answers.
"""

import argparse
import math
import time
from collections.abc import Callable

import numpy as np

from dill_learn import Grid, KNearest, LatticeRegressor


def radius_points(center: list[float], radius: float) -> list[tuple[int, ...]]:
    """Algorithm 1, in grid steps."""
    steps = range(math.ceil(center[0] - radius), math.floor(center[0] + radius) + 1)
    if len(center) == 1:
        return [(step,) for step in steps]
    return [
        (step, *rest)
        for step in steps
        for rest in radius_points(
            center[1:], math.sqrt(max(radius**2 - (step - center[0]) ** 2, 0))
        )
    ]


class PlainGrid:
    """The paper's algorithms a row at a time, with floats, lists and a dict."""

    def __init__(self, spacing: float, batch_size: int, k: int = 5) -> None:
        self.spacing, self.batch_size, self.k = spacing, batch_size, k
        self.cells: dict[tuple[int, ...], float] = {}

    def neighbors(self, x: list[float]) -> tuple[list[tuple[int, ...]], list[float]]:
        """Algorithm 2, and equations 3 to 5."""
        center, radius = [value / self.spacing for value in x], 0.5
        while len(points := radius_points(center, radius)) < self.k:
            radius *= 1.2
        nearest = sorted((math.dist(point, center), point) for point in points)[: self.k]
        weights = [0.01 ** ((distance / nearest[-1][0]) ** 2) for distance, _ in nearest]
        total = sum(weights)
        return [point for _, point in nearest], [weight / total for weight in weights]

    def output(self, points: list[tuple[int, ...]], weights: list[float]) -> float:
        return sum(w * self.cells.get(p, 0.0) for p, w in zip(points, weights, strict=True))

    def fit(self, X: list[list[float]], y: list[float]) -> None:
        self.cells = {}
        for start in range(0, len(X), self.batch_size):
            targets: dict[tuple[int, ...], list[float]] = {}
            for i in range(start, min(start + self.batch_size, len(X))):
                points, weights = self.neighbors(X[i])
                step = 0.5 * (y[i] - self.output(points, weights)) / sum(w**3 for w in weights)
                for point, weight in zip(points, weights, strict=True):
                    target = self.cells.get(point, 0.0) + step * weight**2
                    targets.setdefault(point, []).append(target)
            for point, values in targets.items():
                self.cells[point] = sum(values) / len(values)

    def predict(self, X: list[list[float]]) -> list[float]:
        return [self.output(*self.neighbors(x)) for x in X]


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(
    rows: int, plain_rows: int, spacing: float, batch_size: int, repeats: int
) -> dict[str, tuple[float, float]]:
    """Rows a second, ours and plain Python's: the best of `repeats`, taken in turns."""
    X = np.random.default_rng(0).uniform(-1, 1, (rows, 2))
    y = np.sin(3 * X[:, 0]) * X[:, 1]
    few, few_y = X[:plain_rows].tolist(), y[:plain_rows].tolist()
    layout = Grid(spacing, neighborhood=KNearest(5), batch_size=batch_size, fallback="zero")
    ours = LatticeRegressor(cell="vector", layout=layout, n_jobs=1, progress=False)
    plain = PlainGrid(spacing, batch_size)
    plain.fit(few, few_y)
    np.testing.assert_allclose(ours.fit(few, few_y).predict(few), plain.predict(few), atol=1e-9)
    work = {
        "learn": (lambda: ours.fit(X, y), lambda: plain.fit(few, few_y)),
        "predict": (lambda: ours.predict(X), lambda: plain.predict(few)),
    }
    rates = {}
    for name, pair in work.items():
        fast, slow = np.min([[_seconds(task) for task in pair] for _ in range(repeats)], axis=0)
        rates[name] = rows / fast, len(few) / slow
    return rates


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.grid_speed", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--plain-rows", type=int, default=20_000)
    parser.add_argument("--spacing", type=float, default=0.05)
    parser.add_argument("--batch-size", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args(argv)
    print("| | Grid, rows/s | Plain Python, rows/s | Ratio |\n| --- | --: | --: | --: |")
    for name, (ours, plain) in measure(**vars(arguments)).items():
        print(f"| {name} | {ours:,.0f} | {plain:,.0f} | {ours / plain:.0f} |")
    X = np.random.default_rng(0).uniform(-1, 1, (arguments.plain_rows, 30))
    wide = LatticeRegressor(layout=Grid(0.5), n_jobs=1, progress=False)
    seconds = min(_seconds(lambda: wide.fit(X, X[:, 0])) for _ in range(arguments.repeats))
    print(f"\nIn 30 dimensions, KNearest(5) learns {len(X) / seconds:,.0f} rows/s.")


if __name__ == "__main__":
    main()
