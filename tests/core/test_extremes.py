import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dill_learn._core.extremes import KEPT, Extremes, usual_ranges


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(-12, 12), max_size=60), st.integers(0, 60))
def test_extremes_are_the_ends_of_a_sort_however_parted(numbers, cut):
    x = np.array(numbers, float).reshape(-1, 1)
    found = Extremes.of(x[cut:]).including(Extremes.of(x[:cut]))
    for end, signed in enumerate([x, -x]):
        values, counts = (array[::-1][:KEPT] for array in np.unique(signed, return_counts=True))
        assert found.values[0, end, : len(values)].tolist() == values.tolist()
        assert found.counts[0, end].tolist() == [*counts, *[0] * (KEPT - len(counts))]


def test_usual_ranges_leave_out_only_what_lies_beyond_a_gap():
    random = np.random.default_rng(0)
    X = np.column_stack([*random.normal(size=(2, 1000)), random.lognormal(0, 2, 1000)])
    X = np.column_stack([X, 1e30 * (np.arange(1000) == 7), np.full(1000, np.nan)])
    X[:3, :2] = 0.0
    expected = np.nan_to_num([X.min(axis=0), X.max(axis=0)])
    X[:3, 0], X[0, 1] = (1.7e308, -1.7e308, 1e4), np.nan
    np.testing.assert_array_equal(usual_ranges(X), expected)
