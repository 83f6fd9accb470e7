"""Each kind of cell against a slow, obvious twin."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._core.table import SumTable
from dill_learn._pyramid.encoding.view import Features, View
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS, Geometry, levels_of
from dill_learn._pyramid.lattices.nested.linear import LinearLattice
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice
from dill_learn._pyramid.lattices.nested.vector import VectorLattice

NONE = np.empty(0, np.uint64)
STEPS = np.array([0, 1, 3, 6])
cases = st.tuples(st.integers(0, 2**32), st.integers(1, 120), st.integers(1, 4), st.booleans())


def view_of(x):
    bins = np.ascontiguousarray((np.clip(x[:, [0, -1]] + 3, 0, 5.99) * 42).astype(np.uint8).T)
    return View(x, np.empty((len(x), 0)), bins, NONE, NONE)


def geometry():
    """Steps take turns between the leading bits of two axes."""
    bits = np.zeros((2, 256), np.uint64)
    for step in range(6):
        side = np.arange(256, dtype=np.uint64) >> np.uint64(7 - step // 2) & np.uint64(1)
        bits[step % 2] |= side << np.uint64(63 - step)
    return Geometry(np.arange(2), bits, STEPS, STEPS.astype(float), 7, MOST_LEVELS, False)


def coordinates(view, level):
    first, second = (STEPS[level] + 1) // 2, STEPS[level] // 2
    return (view.bins[0].astype(int) >> 8 - first) * 256 + (view.bins[1].astype(int) >> 8 - second)


def case(seed, n, d, classify):
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, (n, 1)).astype(float) if classify else random.normal(size=(n, 3))
    targets = Targets(y, random.uniform(0.2, 3, n), classify, 3)
    identity = np.tile([-100.0, 100.0], (d, 1))
    features = Features(np.arange(d), identity, identity)
    return (
        view_of(random.normal(size=(n, d))),
        targets,
        view_of(random.normal(size=(9, d))),
        features,
    )


def predicted(lattice, view, targets, asked):
    table, half = SumTable(lattice.width(3)), len(view) // 2
    for start, stop in ((0, half), (half, len(view))):
        if stop > start:
            lattice.learn(table, view.slice(start, stop), targets.slice(start, stop))
    table, out = lattice.readable(table, 3), np.zeros((len(asked), 3))
    lattice.predict(table, asked, lattice.find(table, asked), out, targets.classify)
    return out / lattice.weight


def mates(view, asked, i):
    """For each level, which learned rows share the cell of asked row i."""
    return [coordinates(view, level) == coordinates(asked, level)[i] for level in range(4)]


@given(cases)
def test_keys_are_equal_exactly_where_coordinates_are(arguments):
    view = case(*arguments)[0]
    keys = geometry().keys(view)
    for level, level_keys in enumerate(keys):
        where = coordinates(view, level)
        assert np.array_equal(level_keys[:, None] == level_keys, where[:, None] == where)
        assert (levels_of(level_keys) == level).all()
    assert np.array_equal(geometry().first(3).keys(view), keys[:3])


@given(cases)
def test_vector_cells_are_means_shrunk_toward_their_parents(arguments):
    view, targets, asked, _ = case(*arguments)
    shrinkage = np.array([1e-9, 0.5, 2.0, 1.0])
    expected = np.zeros((len(asked), 3))
    for i in range(len(asked)):
        for in_cell, s in zip(mates(view, asked, i), shrinkage, strict=True):
            w = targets.weight[in_cell]
            expected[i] = (w @ targets.dense()[in_cell] + s * expected[i]) / (w.sum() + s)
    lattice = VectorLattice("v", 0.25, geometry(), shrinkage)
    np.testing.assert_allclose(predicted(lattice, view, targets, asked), expected, atol=1e-12)


@given(cases)
def test_linear_cells_are_least_squares_pulled_toward_their_parents(arguments):
    view, targets, asked, features = case(*arguments)
    shrinkage, ridge = np.array([1e-9, 0.5, 2.0, 1.0]), np.array([0.3, 1.0, 2.0, 5.0])
    d, expected = len(features), []
    for i in range(len(asked)):
        solution = np.zeros((d + 1, 3))
        for level, in_cell in enumerate(mates(view, asked, i)):
            if in_cell.any():
                z, w = (
                    np.column_stack([np.ones(in_cell.sum()), view.values[in_cell]]),
                    targets.weight[in_cell],
                )
                # The penalty as extra rows that the parent fits exactly.
                mean = np.average(z, axis=0, weights=w)
                pulls = np.vstack(
                    [shrinkage[level] ** 0.5 * mean, ridge[level] ** 0.5 * np.eye(d + 1)[1:]]
                )
                root = np.sqrt(w)[:, None]
                rows = np.vstack([root * z, pulls])
                wanted = np.vstack([root * targets.dense()[in_cell], pulls @ solution])
                solution = np.linalg.lstsq(rows, wanted)[0]
        expected.append(np.append(1, asked.values[i]) @ solution)
    expected = np.clip(expected, 0, 1) if targets.classify else expected
    lattice = LinearLattice("l", 0.5, geometry(), features, shrinkage, ridge)
    np.testing.assert_allclose(predicted(lattice, view, targets, asked), expected, atol=1e-8)


@given(cases)
def test_the_rbf_cell_is_penalised_least_squares_on_gaussians(arguments):
    view, targets, asked, features = case(*arguments)
    landmarks = view.values[:7].copy()

    def design(x):
        return np.array([[1, *(np.exp(-((row - c) ** 2).sum()) for c in landmarks)] for row in x])

    z, penalty = design(view.values), np.zeros((len(landmarks) + 1,) * 2)
    penalty[1:, 1:] = design(landmarks)[:, 1:] + 0.01 * np.eye(len(landmarks))
    weighted = z.T * targets.weight
    solution = np.linalg.solve(weighted @ z + 0.3 * penalty, weighted @ targets.dense())
    expected = design(asked.values) @ solution
    expected = np.clip(expected, 0, 1) if targets.classify else expected
    lattice = RbfLattice("r", 2.0, Geometry.root(1), features, None, landmarks, 0.3)
    np.testing.assert_allclose(predicted(lattice, view, targets, asked), expected, atol=1e-8)


@given(cases, st.integers(1, 20))
def test_an_rbf_solution_that_follows_rows_is_the_one_that_is_solved_afresh(arguments, step):
    view, targets, _, features = case(*arguments)
    lattice = RbfLattice("r", 1.0, Geometry.root(1), features, None, view.values[:40].copy(), 0.01)
    followed, whole = SumTable(lattice.width(3)), SumTable(lattice.width(3))
    lattice.learn(whole, view, targets)
    for start in range(0, len(view), step):
        lattice.learn(followed, view.slice(start, start + step), targets.slice(start, start + step))
        assert followed.solved is not None or not start or step > 16
        found = lattice.readable(followed, 3)
    np.testing.assert_allclose(followed.values, whole.values, atol=1e-9)
    np.testing.assert_allclose(found.values, lattice.readable(whole, 3).values, atol=1e-6)
    lattice.learn(
        followed, view.slice(0, 1), targets._replace(weight=-targets.weight / 2).slice(0, 1)
    )
    assert followed.solved is None
