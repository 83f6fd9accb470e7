"""Time and working memory at ten times the usual size and at each limit, and refusals past one.

Each case runs in a process of its own, on one thread. It needs Linux, for the peak of memory.
"""

import argparse
import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tasks import markdown
from dill_learn import LatticeClassifier, LatticeRegressor

#: The usual size, ten times that, and the limit if there is one.
SIZES = {
    "rows": (200_000, 2_000_000),
    "IDs": (20_000, 200_000),
    "columns": (500, 5_000, 50_000),
    "texts": (10_000, 100_000),
    "rows in a window": (50_000, 500_000),
    "classes": (50, 500, 4_096),
    "outputs": (40, 400, 4_096),
}
_CAP = 2 * 2**30
_PART_ROWS, _PART_VALUES = 65_536, 4_000_000


def table(what, size):
    random = np.random.default_rng(0)
    if what == "classes":
        y = np.arange(20_000) % size
        return random.normal(size=(size, 4))[y] + 0.1 * random.normal(size=(len(y), 4)), y
    if what == "outputs":
        X = random.normal(size=(2_000, 8))
        return X, np.sin(X @ random.normal(size=(8, size)) / 3)
    if what == "texts":
        drawn = random.zipf(1.2, (size, 40)) % 100_000
        texts = [" ".join(f"word{k}" for k in row) for row in drawn.tolist()]
        return pd.DataFrame({"text": texts}), random.normal(size=100_000)[drawn].sum(axis=1) > 0
    if what == "rows in a window":
        X, y = table("rows", size)
        times = pd.date_range("2024-01-01", "2024-12-31", periods=size)
        return pd.DataFrame(X).add_prefix("x").assign(time=times), y
    shape = {"rows": (size, 8), "IDs": (400_000, 8), "columns": (500, size)}[what]
    X = random.normal(size=shape)
    signal = X[:, 0] * X[:, 1] + X[:, 2]
    if what == "IDs":
        X[:, -1] = random.integers(size, size=len(X))
        signal += 2 * random.normal(size=size)[X[:, -1].astype(int)]
    return X, signal > 0


def bound(X, y, max_memory):
    """The working memory that docs/limits.md allows one thread, in bytes."""
    width = X.shape[1] + y[0].size
    rows = min(len(X), max(256, min(_PART_ROWS, _PART_VALUES // X.shape[1])))
    return 3 * max_memory + 800e6 + 4 * 8 * rows * width


def _status(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(name))


def _estimator(what, max_memory):
    kind = LatticeRegressor if what == "outputs" else LatticeClassifier
    window = "365D" if what == "rows in a window" else None
    return kind(max_memory=max_memory, window=window, n_jobs=1, progress=False)


def measured(what, size, max_memory):
    """CPU seconds to fit and predict, their peak of memory less the result, and its bound."""
    X, y = table(what, size)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    start, started = _status("VmRSS"), time.process_time()
    predicted = _estimator(what, max_memory).fit(X, y).predict(X)
    seconds = time.process_time() - started
    return seconds, _status("VmHWM") - start - 2 * predicted.nbytes, bound(X, y, max_memory)


def refused(what, size, max_memory):
    """CPU seconds until a call with this many columns, classes or outputs is refused, under a cap
    on the address space."""
    resource.setrlimit(resource.RLIMIT_AS, (_CAP, _CAP))
    n = 100_000
    X = np.broadcast_to(0.0, (n, size if what == "columns" else 4))
    y = np.broadcast_to(0.0, (n, size)) if what == "outputs" else np.arange(n) % size
    started = time.process_time()
    try:
        _estimator(what, max_memory).fit(X, y)
    except ValueError as error:
        if "limit" in str(error):
            return time.process_time() - started
        raise
    raise AssertionError(f"{size:,} {what} were not refused.")


def _apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--max-memory", type=float, default=256e6, help="in bytes")
    parser.add_argument("--sizes", type=int, default=3, help="how many of each, smallest first")
    options = parser.parse_args(arguments)
    warnings.filterwarnings("ignore", "The model was coarsened")
    max_memory, lines = int(options.max_memory), []
    X, y = table("IDs", 100)
    _estimator("IDs", max_memory).fit(X[:2000], y[:2000]).predict(X[:2000])  # Loads the kernels.
    for what in options.only:
        before = None
        for size in SIZES[what][: options.sizes]:
            seconds, peak, allowed = _apart(measured, what, size, max_memory)
            growth = f"{size / before[0]:.3g} / {seconds / before[1]:.1f}" if before else ""
            megabytes = (f"{nbytes / 1e6:,.0f}" for nbytes in (peak, allowed))
            lines.append([f"{size:,} {what}", f"{seconds:.1f}", growth, *megabytes])
            print(*lines[-1], sep=" | ", file=sys.stderr)
            before = size, seconds
        for limit in SIZES[what][2:]:
            seconds = _apart(refused, what, limit + 1, max_memory)
            lines.append([f"{limit + 1:,} {what}", f"{seconds:.1f}", "refused", "", ""])
            print(*lines[-1], sep=" | ", file=sys.stderr)
    columns = ["Case", "CPU s", "Growth: size / time", "Peak MB", "Bound MB"]
    print(markdown(pd.DataFrame(lines, columns=columns).set_index("Case")))


if __name__ == "__main__":
    main()
