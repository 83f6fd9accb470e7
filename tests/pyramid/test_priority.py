"""The sample's lean to rare classes, large targets and recent rows, and the weights that undo
it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dill_learn._engine.batch import Batch
from dill_learn._pyramid.priority import Priority
from dill_learn._pyramid.sample import Sample
from tests.pyramid.test_planning import batch_of


def rows_of(seed, classify, n=6000):
    """The first column is a time, with many ties and some gaps."""
    random = np.random.default_rng(seed)
    X = np.column_stack([random.integers(300, size=n), random.random(n)]).astype(float)
    X[::50, 0] = np.nan
    rare = random.random(n) < 0.004
    y = np.where(rare, 2, random.integers(2, size=n)) if classify else rare * 500 + random.random(n)
    return batch_of(X, y, np.ones(n))


def blank(rows, classify, size=512):
    return Sample.like(rows, size, priority=Priority(size, classify).by_times((0,)))


def drawn(rows, classify):
    sample = blank(rows, classify)
    sample.add(rows)
    sample.shrink(sample.size, 0)
    return sample


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.booleans(), st.integers(100, 3000), st.booleans())
def test_parts_in_any_order_and_merged_halves_give_one_sample(seed, classify, chunk, by_time):
    rows = rows_of(seed, classify)
    expected = drawn(rows, classify)
    assert len(expected) == 512
    rows = rows.take(np.argsort(rows.X[:, 0] if by_time else rows.y[:, 0]))
    picker, picks = blank(rows, classify).picker(), rows.slice(0, 0)
    for part in rows.chunks(chunk):
        picks = picker(Batch.join([picks, picker(part)]))
        picker = picker.after([picks])
    assert np.array_equal(drawn(picks, classify).rows().keys, expected.rows().keys)
    halves = [drawn(half, classify) for half in rows.chunks(3000)]
    merged = halves[0].joined(halves[1], np.arange(3) if classify else None)
    assert set(merged.rows().keys) <= set(expected.rows().keys) and len(merged) > 480


@pytest.mark.parametrize("classify", [True, False])
def test_rare_and_recent_rows_are_kept_and_weights_keep_the_totals(classify):
    ratios = []
    for seed in range(40):
        rows = rows_of(seed, classify)
        sample = drawn(rows, classify)
        held, rare = sample.rows(), rows.y[:, 0] >= 2
        assert np.count_nonzero(held.y >= 2) >= min(rare.sum(), 20)
        assert np.count_nonzero(held.X[:, 0] >= 298) >= 16
        weight = sample.shares(held) / sample.rate
        facts = [
            [(one.y[:, 0] >= 2), one.X[:, 0] >= 280, one.X[:, 0] < 100] for one in (held, rows)
        ]
        ratios.append((np.array(facts[0]) @ weight) / np.sum(facts[1], axis=1))
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.06)
