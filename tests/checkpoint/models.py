"""Small models of each layout, and ways to compare them."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import dill_learn
from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

KINDS = ("pyramid", "grid")
ROOT = Path(__file__).parents[2]


def new(kind, **parameters):
    if kind == "pyramid":
        layout = Pyramid(n_lattices=2, sample_size=500)
        return LatticeClassifier(**{"cell": "vector", "layout": layout} | parameters)
    if kind == "grid":
        return LatticeClassifier(**{"layout": dill_learn.Grid(0.25)} | parameters)
    return LatticeRegressor(cell=Ridge(), layout=dill_learn.Grid(1.0), **parameters)


def rows(seed, n=300):
    X = np.random.default_rng(seed).normal(size=(n, 2))
    return X, (X[:, 0] > 0) + 2 * (X[:, 0] * X[:, 1] > 0.3)


def frame(seed, n=300):
    X, y = rows(seed, n)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": y})


def answers(model):
    X = frame(999).drop(columns="label") if hasattr(model, "feature_names_in_") else rows(999)[0]
    return getattr(model, "predict_proba", model.predict)(X)


def assert_same(model, expected, tolerance=0.0):
    assert model.n_samples_seen_ == expected.n_samples_seen_
    assert model.n_cells_ == expected.n_cells_
    np.testing.assert_allclose(answers(model), answers(expected), rtol=0, atol=tolerance)


def files(path):
    return {str(p.relative_to(path)): p.read_bytes() for p in path.rglob("*") if p.is_file()}


PRELUDE = "import sys\nfrom dill_learn import *\nfrom tests.checkpoint.models import *\n"


def command(script, *arguments, prelude=PRELUDE):
    return [sys.executable, "-c", prelude + textwrap.dedent(script), *map(str, arguments)]


def environment():
    return {**os.environ, "PYTHONPATH": str(ROOT)}


def run(script, *arguments, prelude=PRELUDE):
    """Run a script in a new process, with this module's names and the package's."""
    done = subprocess.run(
        command(script, *arguments, prelude=prelude),
        env=environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
