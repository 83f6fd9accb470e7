"""The time of `dill-learn fit` on a CSV file, over that of Arrow's reader and `fit` in Python.

Each is a new process, imports included. The command also saves its model.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

_PYTHON = """
import sys, pyarrow.csv, dill_learn
dill_learn.LatticeClassifier(random_state=0).fit(pyarrow.csv.read_csv(sys.argv[1]), "y")
"""


def write(path, n, quoted):
    """About 91 bytes a row: eight numbers, two categories, a time and a label."""
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(size=n).round(4) for j in range(6)}
    columns["count"] = rng.integers(0, 1000, n)
    columns["amount"] = pa.array(rng.gamma(2, 50, n).round(2), mask=rng.random(n) < 0.05)
    for name, levels in (("shop", 50), ("user", 50_000)):
        columns[name] = rng.choice([f"{name[0]}{k}" for k in range(levels)], n)
    columns["when"] = rng.integers(1_700_000_000, 1_730_000_000, n).astype("M8[s]")
    score = columns["x0"] * columns["x1"] + columns["x2"] + rng.normal(size=n)
    columns["y"] = np.where(score > 0, "yes", "no")
    options = pyarrow.csv.WriteOptions(quoting_style="needed" if quoted else "none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def seconds(*arguments):
    """The CPU and wall time of a Python process."""
    before = os.times()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    spent = np.subtract(os.times(), before)
    return spent[2] + spent[3], spent[4]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_200_000)
    parser.add_argument("--repeats", type=int, default=3, help="the least time counts")
    parser.add_argument("--quoted", action="store_true", help="put all text in quotation marks")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write(path, args.rows, args.quoted)
        command = "-m", "dill_learn", "fit", Path(folder, "model"), path, "--target", "y"
        runs = [(seconds(*command), seconds("-c", _PYTHON, path)) for _ in range(args.repeats)]
        print(f"{path.stat().st_size / 1e6:.0f} MB")
    for clock, ours, theirs in zip(("CPU", "wall"), *np.min(runs, axis=0), strict=True):
        print(f"{clock}: command {ours:.1f} s, Python {theirs:.1f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
