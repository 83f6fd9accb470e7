import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._core.gather import gathered


@given(st.integers(0, 2**32), st.sampled_from([0, 1, 40, 9000]), st.integers(1, 3))
def test_gathered_rows_are_those_that_indexing_gives(seed, n, threads):
    random = np.random.default_rng(seed)
    source = random.random((50, random.integers(1, 90)))
    rows, first = random.integers(0, 50, n), random.integers(source.shape[1] + 1)
    assert np.array_equal(gathered(source, rows, first, threads), source[rows, first:])
