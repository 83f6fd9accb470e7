from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dill_learn._core.extremes import KEPT, Extremes, usual_ranges
from dill_learn._format.format_2 import migrate


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(-12, 12), max_size=60), st.integers(0, 60))
def test_extremes_are_the_ends_of_a_sort_however_parted(numbers, cut):
    x = np.array(numbers, float).reshape(-1, 1)
    found = Extremes.of(x[cut:]).including(Extremes.of(x[:cut]))
    for end, signed in enumerate([x, -x]):
        values, counts = (array[::-1][:KEPT] for array in np.unique(signed, return_counts=True))
        assert found.values[0, end, : len(values)].tolist() == values.tolist()
        assert found.counts[0, end, : len(values)].tolist() == counts.tolist()
        assert found.counts[0, end].sum() == len(x)


@pytest.mark.parametrize("spread", [1, 30])
def test_the_bands_are_the_same_however_the_rows_are_ordered_or_parted(spread):
    random = np.random.default_rng(0)
    x = random.lognormal(0, spread, (2000, 2)) * random.choice([-1, 0, 1], (2000, 2))
    whole = Extremes.of(x)
    parted = reduce(Extremes.including, map(Extremes.of, np.array_split(np.sort(x, axis=0), 70)))
    for field in ("values", "inner", "counts"):
        np.testing.assert_array_equal(getattr(parted, field), getattr(whole, field))


@pytest.mark.parametrize("centre", [0, 1000])
def test_any_number_of_distinct_outliers_is_found_at_both_ends(centre):
    random = np.random.default_rng(0)
    x = centre + random.normal(size=(40_000, 1))
    x[19_700:20_000, 0] = random.choice([-1, 1], 300) * 10 ** random.uniform(5, 15, 300)
    x[20_000:] = np.nan
    assert usual_ranges(x).ravel().tolist() == [x[:19_700].min(), x[:19_700].max()]


def test_the_extremes_of_format_2_count_the_rows_between_their_ends():
    x = np.append(-1e6, np.random.default_rng(0).normal(size=999))
    ends = np.array([[np.sort(x)[::-1][:KEPT], -np.sort(x)[:KEPT]]])
    fields = {"values": ends, "counts": np.ones_like(ends), "n_rows": len(x)}
    old = Extremes(**migrate("extremes", fields).fields)
    fences = old.including(Extremes.of(np.array([[1e-9], [0.5]]))).fences()
    assert (fences.low, fences.high, fences.n_outside) == (x[1:].min(), x.max(), 1)


def test_usual_ranges_leave_out_only_what_lies_beyond_a_gap():
    random = np.random.default_rng(0)
    X = np.column_stack([*random.normal(size=(2, 1000)), random.lognormal(0, 2, 1000)])
    X = np.column_stack([X, 1e30 * (np.arange(1000) == 7), np.full(1000, np.nan)])
    X[:3, :2] = 0.0
    expected = np.nan_to_num([X.min(axis=0), X.max(axis=0)])
    X[:3, 0], X[0, 1] = (1.7e308, -1.7e308, 1e4), np.nan
    np.testing.assert_array_equal(usual_ranges(X), expected)
