import signal

import numpy as np
import pytest

from dill_learn import LatticeRegressor, Pyramid
from dill_learn._pyramid.lattices.nested.vector import VectorLattice


def test_ctrl_c_between_two_lattices_leaves_whole_rounds(monkeypatch):
    monkeypatch.setattr("dill_learn._engine.source._PART_ROWS", 256)
    X = np.random.default_rng(0).random((1024, 2))
    y = X.sum(axis=1)
    planned = LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=4, replan=False)).fit(X, y)
    expected = planned.empty_copy().partial_fit(X[:512], y[:512])
    learn, calls = VectorLattice.learn, iter(range(100))

    def interrupted(*arguments):
        if next(calls) == 5:  # The second lattice of the second round.
            signal.raise_signal(signal.SIGINT)
        learn(*arguments)

    monkeypatch.setattr(VectorLattice, "learn", interrupted)
    model = planned.empty_copy()
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert model.n_samples_seen_ == 512
    assert np.array_equal(model.predict(X), expected.predict(X))
