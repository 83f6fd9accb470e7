"""What predicting needs is light."""

import subprocess
import sys


def test_the_plan_loads_no_scikit_learn_and_no_scipy_of_its_own():
    # Numba itself imports the top of SciPy, to read its version.
    script = (
        "import sys, numba; before = set(sys.modules); import dill_learn._pyramid.plan;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "dill_learn" in loaded and not loaded & {"sklearn", "scipy", "dask", "pandas"}
