"""The fading kernels against slow twins, which keep every row and no running sums."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dill_learn import LatticeClassifier, Pyramid
from dill_learn._core.hashing import hash_rows
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.lattices.fading import cells, gates, kernels
from dill_learn._pyramid.planning.fading.window import LatestAndSample, Window

RATES = np.array([1 / 4, 1 / 30, 0.0])
# Two lattices over three bits, which the second reads backwards. Each is a family.
LATTICES = np.array([[0, 4, 0, 1, 2, 3], [4, 8, 1, 1, 2, 3]])
GATED = [0, 1, 2, 4, 5]
N_EXPERTS = 2 * 3 * len(RATES)


def paths_of(places):
    backwards = np.array([0, 4, 2, 6, 1, 5, 3, 7])[places]
    columns = [
        first + 2**level - 1 + (leaves >> (3 - level))
        for first, leaves in ((0, places), (15, backwards))
        for level in range(4)
    ]
    return np.stack(columns, axis=1).astype(np.int32)


class Twin:
    def __init__(self, n_outputs):
        self.n_outputs, self.rows, self.reports = n_outputs, defaultdict(list), defaultdict(list)

    def sums(self, cell, rate, time):
        faded = [(w * 2 ** (-(time - t) * rate), y) for t, w, y in self.rows[cell]]
        return sum(w for w, _ in faded), sum(w * y for w, y in faded)

    def estimate(self, path, rate, cut):
        path = [cell for cell in path if self.rows[cell]]
        stamps = [self.rows[cell][-1][0] for cell in path]
        full = [s for c, s in zip(path, stamps, strict=True) if self.sums(c, rate, s)[0] >= 3.5]
        estimate = np.zeros(self.n_outputs)
        for level, cell in enumerate(path[: cut + 1]):
            weight, total = self.sums(cell, rate, max(stamps[level], (full or stamps[:1])[-1]))
            shrinkage = cells.SHRINKAGE if level else 0
            estimate = (total + shrinkage * estimate) / (weight + shrinkage)
        return estimate

    def remembered(self, gate):
        """Its visits, their times, and what it was told: the weight, gradientss and errors."""
        times, told = map(np.array, zip(*self.reports[gate], strict=True))
        kept = (1 - 1 / gates.MEMORY) ** np.arange(len(times))[::-1]
        return kept.sum(), times[-1], 1 + times[-1] - kept @ times / kept.sum(), kept @ told

    def absence(self, gate, time):
        visits, stamp, span, _ = self.remembered(gate)
        trust = 1 - np.exp(-visits / gates.TRUSTED_VISITS)
        return trust * (1 - np.exp(-max(time - stamp, 0) / span))

    def shares(self, path):
        gate_path = [gate for gate in path[GATED] if self.reports[gate]]
        if not gate_path:
            return np.full(N_EXPERTS, 1 / N_EXPERTS)
        stalest = max(gate_path, key=lambda gate: self.absence(gate, self.remembered(0)[1]))
        memories = [self.remembered(gate) for gate in gate_path]
        told = sum((1 - self.absence(stalest, stamp)) * value for _, stamp, _, value in memories)
        gradients, error = told[1 : 1 + N_EXPERTS], told[1 + N_EXPERTS :].sum()
        odds = np.exp(-gates.SHARPNESS * gradients / (error + gates.LEAST_ERROR * told[0]))
        return odds / odds.sum()

    def experts(self, path):
        return np.array(
            [
                self.estimate(half, r, cut)
                for half in np.split(path, 2)
                for cut in (1, 2, 3)
                for r in RATES
            ]
        )

    def learn(self, paths, times, targets, weight):
        for path, time, y, w in zip(paths, times, targets, weight, strict=True):
            experts = self.experts(path)
            blend = self.shares(path) @ experts
            gradients = 2 * (experts - blend) @ (blend - y)
            for gate in path[GATED]:
                self.reports[gate].append((time, w * np.r_[1, gradients, (blend - y) ** 2]))
        for path, *row in zip(paths, times, weight, targets, strict=True):
            for cell in path:
                self.rows[cell].append(row)


@pytest.mark.parametrize("step", [1, 7])
def test_kernels_match_a_twin_that_keeps_every_row(step):
    random, n = np.random.default_rng(step), 70
    # The later rows leave most places behind, and one place never has any.
    places = np.r_[random.integers(7, size=45), random.integers(2, size=25)]
    paths, times, weight = paths_of(places), np.arange(n), random.uniform(0.5, 2, n)
    targets = random.normal(size=(n, 2)) + places[:, None]
    table = np.zeros((30, cells.cell_width(len(RATES), 2)))
    gate_path = np.zeros((30, gates.gate_width(N_EXPERTS, 2)))

    def held(paths):
        return table, paths, gate_path, np.ascontiguousarray(paths[:, GATED]), LATTICES, RATES

    kernels.follow(*held(paths), times, targets, weight, step)
    twin = Twin(2)
    for start in range(0, n, step):
        twin.learn(*(array[start : start + step] for array in (paths, times, targets, weight)))

    asked = paths_of(np.arange(8))
    output, shares, _ = kernels.read(*held(asked))
    np.testing.assert_allclose(shares, [twin.shares(path) for path in asked], atol=1e-7)
    expected = [twin.shares(path) @ twin.experts(path) for path in asked]
    np.testing.assert_allclose(output, expected, atol=1e-7)
    missing = np.where(table[asked, 1] > 0, asked, -1).astype(np.int32)
    assert (missing < 0).any()
    np.testing.assert_array_equal(kernels.read(*held(missing))[0], output)


def test_a_forest_has_the_cells_of_its_geometries():
    X = np.random.default_rng(0).random((300, 3))
    model = LatticeClassifier(forgetting=50, layout=Pyramid(n_lattices=2)).fit(X, X[:, 0] > X[:, 1])
    (forest,) = model._model.plan.fading.forests
    slow = np.concatenate([g.keys(forest.encoding.view(X)) for g in forest.geometries]).T
    pairs = set(zip(forest.keys(X).ravel(), slow.ravel(), strict=True))
    assert (
        len(pairs)
        == len(np.unique(slow))
        == len(np.unique(forest.keys(X)))
        == model.n_cells_ - len(np.unique(forest.keys(X)[:, forest.gated]))
    )


def numbered(values):
    X = np.asarray(values, float).reshape(-1, 1)
    return Batch(X, X, np.ones(len(X)), hash_rows(X, X, 0))


@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from(["whole", "refused", "half"]))))
def test_a_window_holds_the_latest_rows_that_were_learned(calls):
    window, learned, label = Window.like(numbered([]), 12), [], 0
    for n_rows, fate in calls:
        rows, label = list(range(label, label + n_rows)), label + n_rows
        longer = window.until(len(learned)).plus(LatestAndSample(12)(numbered(rows)), n_rows)
        if fate != "refused":
            window = longer
            learned += rows if fate == "whole" else rows[: n_rows // 2]
        held = window.until(len(learned)).rows
        assert held.X[:, 0].tolist() == learned[held.start :]
        assert len(held) <= 12
        if all(fate != "half" for _, fate in calls):
            assert len(held) == min(12, len(learned))


@given(st.lists(st.integers(0, 40), min_size=1, max_size=120), st.integers(1, 50))
def test_picks_do_not_depend_on_the_parts(values, part_size):
    pick, batch = LatestAndSample(8), numbered(values)
    whole, joined = pick(batch), pick(Batch.join([*map(pick, batch.chunks(part_size))]))
    assert whole.X[-8:].tolist() == joined.X[-8:].tolist() == batch.X[-8:].tolist()
    totals = [np.bincount(p.X[:, 0].astype(int), p.weight, 41) for p in (whole, joined)]
    np.testing.assert_array_equal(*totals)
    assert len(whole) <= 17
