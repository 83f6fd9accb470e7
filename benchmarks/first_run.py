"""What a newcomer waits for: runs in new processes, with an empty kernel cache and with a full one.

    python -m benchmarks.first_run [DATA] [--other TREE]

It runs the README's first example and, given DATA, a fit of hotel_bookings. `--other` is another
checkout, such as an earlier release, whose first fit is timed too. Spare cores compile side by
side, so leave OMP_NUM_THREADS unset and the machine idle.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
_FIT = """
import pandas as pd
from dill_learn import LatticeClassifier
LatticeClassifier().fit(pd.read_parquet({path!r}), "target")
"""


def seconds_of_runs(code, tree, n_runs):
    """The first run starts with no kernel cached."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(tree.resolve())}
        for _ in range(n_runs):
            with tempfile.TemporaryDirectory() as folder:
                started = time.perf_counter()
                command = [sys.executable, "-c", code]
                subprocess.run(
                    command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE
                )
                seconds.append(time.perf_counter() - started)
    return seconds


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of Parquet files")
    parser.add_argument("--other", type=Path, help="the root of another checkout")
    options = parser.parse_args(arguments)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    first, second = seconds_of_runs(example, ROOT, 2)
    print(f"README: first run {first:.1f} s, second {second:.1f} s, ratio {first / second:.2f}")
    if options.data:
        fit = _FIT.format(path=str(options.data.resolve() / "hotel_bookings.parquet"))
        first, second = seconds_of_runs(fit, ROOT, 2)
        print(f"hotel_bookings: first run {first:.1f} s, second {second:.1f} s")
        if options.other:
            (other,) = seconds_of_runs(fit, options.other, 1)
            print(f"The other checkout: first run {other:.1f} s, ratio {first / other:.2f}")


if __name__ == "__main__":
    main()
