from collections import Counter
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._core.hashing import hash_rows
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.bins import bin_mass
from dill_learn._pyramid.planning.choice import promising
from dill_learn._pyramid.planning.halving import SearchData
from dill_learn._pyramid.planning.holdout import split
from dill_learn._pyramid.sample import Sample

seeds = st.integers(0, 2**32)


def batch_of(X, y, weight):
    X, y = np.ascontiguousarray(X, float), np.ascontiguousarray(y, float).reshape(-1, 1)
    return Batch(X, y, np.asarray(weight, float), hash_rows(X, y, 0))


def squared_error(targets, weight):
    return weight @ ((targets - np.average(targets, axis=0, weights=weight)) ** 2).sum(axis=1)


@given(seeds, st.booleans())
def test_each_step_is_the_cut_with_the_best_gain_for_its_cost(seed, classify):
    """With two values on each axis there is one cut of each, so all can be tried by hand."""
    random = np.random.default_rng(seed)
    x, weight = random.random((300, 5)) < random.uniform(0.3, 0.7, 5), random.uniform(0.5, 2, 300)
    y = x @ random.normal(size=5) + x[:, 0] * x[:, 1] + random.normal(size=300)
    label = np.digitize(y, np.quantile(y, [0.3, 0.7])) * classify
    value = np.ones(300) if classify else y
    targets = np.eye(3)[label] * value[:, None]
    bins = x.astype(np.uint8) + 1
    data = SearchData(bins, bin_mass(bins.T), label, value, weight)
    steps = data.grow(np.arange(300), np.ones(5), 128, 2.5, seed)

    cell, left = np.zeros(300, int), set(range(5))
    for step in range(len(steps.depths)):
        cells = [
            cell == c for c in np.unique(cell) if len(np.unique(targets[cell == c], axis=0)) > 1
        ]
        merits = {}
        for axis in left:
            gain = parted = 0.0
            for in_cell in cells:
                n, halves = in_cell.sum(), [in_cell & x[:, axis], in_cell & ~x[:, axis]]
                if all(half.any() for half in halves):
                    before = squared_error(targets[in_cell], weight[in_cell])
                    after = sum(squared_error(targets[half], weight[half]) for half in halves)
                    gain += before - after - before / (n - 1)
                    share = weight[halves[0]].sum() / weight[in_cell].sum()
                    parted += 2 * share * (1 - share) * n * n / (n - 1)
            merits[axis] = gain / (parted / np.sum(cells) + 0.03 * (gain > 0))
        axis = max(merits, key=merits.get)
        assert steps.bits[steps.axes.tolist().index(axis), 1:3].tolist() == [0, 1 << 63 - step]
        cell, left = 2 * cell + x[:, axis], left - {axis}


@given(seeds, st.integers(1, 60), st.integers(1, 100))
def test_the_sample_is_the_rows_with_the_smallest_hashes_however_they_come(seed, size, chunk):
    random = np.random.default_rng(seed)
    rows = batch_of(
        random.integers(0, 6, (200, 2)), random.integers(0, 2, 200), random.integers(1, 4, 200)
    )
    sample = Sample.like(rows, size)
    for part in rows.chunks(chunk):
        sample.add(sample.picker()(part))
    weights = Counter()
    for key, weight in zip(rows.keys.tolist(), rows.weight, strict=True):
        weights[key] += weight
    held = sample.rows()
    assert min(size, len(weights)) <= len(held) <= 1.15 * size
    assert (
        list(zip(held.keys.tolist(), held.weight, strict=True))
        == sorted(weights.items())[: len(held)]
    )
    assert np.array_equal(hash_rows(held.X, held.y, 0), held.keys)
    assert sample.complete == (len(held) == len(weights))


def test_repeats_are_shared_between_the_sides_of_a_split_and_importance_is_not():
    random = np.random.default_rng(0)
    repeated = batch_of(np.arange(12)[:, None] // 2, np.arange(12) % 2, np.full(12, 500))
    learned, held, _ = split(repeated, 0)
    assert (learned.weight.tolist(), held.weight.tolist()) == ([400] * 12, [100] * 12)
    distinct = batch_of(random.random((500, 2)), random.random(500), np.ones(500))
    learned, held, _ = split(replace(distinct, weight=random.integers(50, 900, 500) * 1.0), 0)
    assert len(learned) + len(held) == 500
    assert not set(learned.keys) & set(held.keys)


def test_an_rbf_cell_that_is_far_behind_but_gaining_fast_is_tried_in_full():
    """As with many classes, for which a few hundred landmarks are too few."""
    assert promising(loss=0.22, cut=0.64, rivals=0.13, wide=False)
    assert not promising(loss=0.22, cut=0.88, rivals=0.13, wide=False)
    assert not promising(loss=0.13, cut=0.97, rivals=0.13, wide=False)
    assert promising(loss=0.13, cut=0.97, rivals=0.13, wide=True)
