import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dill_learn._core.hashing import N_BUCKETS, hash_coordinates, hash_rows, shard_of

WORD = 2**64
GOLDEN = 0x9E3779B97F4A7C15


def mix(z):
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB % WORD
    return z ^ (z >> 31)


def chain(key, value):
    return mix((key + GOLDEN + mix(value % WORD)) % WORD)


def fold(values, offset):
    total = 0
    for j, value in enumerate(values, offset):
        z = 1 if np.isnan(value) else int(np.float64(value + 0.0).view(np.uint64))
        z = ((z ^ (z >> 32)) + j * GOLDEN) * 0xBF58476D1CE4E5B9 % WORD
        total += z ^ (z >> 29)
    return total % WORD


@given(arrays(np.int64, st.tuples(st.integers(0, 5), st.integers(0, 6))))
def test_coordinates_hash_as_in_plain_integers(coordinates):
    expected = []
    for row in coordinates.tolist():
        key = 0
        for value in row:
            key = chain(key, value)
        expected.append(key)
    assert hash_coordinates(coordinates).tolist() == expected


@given(arrays(np.float64, (4, 5)), arrays(np.float64, (4, 2)), st.integers(0, 2**31))
def test_rows_hash_as_in_plain_integers(X, y, seed):
    expected = [
        mix((chain(mix(fold(x, 1)), seed) + fold(t, 6)) % WORD) for x, t in zip(X, y, strict=True)
    ]
    assert hash_rows(X, y, seed).tolist() == expected


def test_rows_of_small_integers_do_not_collide():
    bits = (np.arange(2**16)[:, None] >> np.arange(16) & 1).astype(float)
    signed = np.vstack([bits, -bits[1:], 2 * bits[1:]])
    assert len(np.unique(hash_rows(signed, np.zeros((len(signed), 1)), 0))) == len(signed)


def test_neighbouring_cells_spread_evenly_over_shards():
    grid = np.stack(np.meshgrid(np.arange(-100, 100), np.arange(200)), -1).reshape(-1, 2)
    keys = hash_coordinates(grid)
    counts = np.bincount(shard_of(keys, 7))
    assert len(counts) == 7
    assert counts.max() / counts.min() < 1.1
    assert np.array_equal(shard_of(keys, N_BUCKETS) // 2, shard_of(keys, N_BUCKETS // 2))
