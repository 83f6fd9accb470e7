"""Imported by the process that workers are forked from, so that each starts with kernels loaded."""

import gc

import dill_learn._dask  # noqa: F401
from benchmarks.clusters import partition
from benchmarks.trials import mixed, new_model
from dill_learn import Grid, LatticeClassifier, Pyramid
from dill_learn._engine import messages

_rows = partition(0, 50)
for _layout in (Pyramid(n_lattices=1), Grid()):
    _model = LatticeClassifier(cell="vector", layout=_layout, n_jobs=1).fit(_rows, "target")
    _model.predict(_rows)
    messages.split(_model._model.plan.ask(_rows.to_numpy()[:, :-1].copy()), 2)
_rows = mixed(0, 6000)
new_model("blended").fit(_rows, "target").predict(_rows)
gc.freeze()
