"""Fixed integer hashes. Checkpoints hold their results, so none of them may ever change."""

from collections.abc import Iterable

import numpy as np

from dill_learn._core.jit import Floats2, Ints2, Keys1, Keys2, OutKeys1, inline, kernel

N_BUCKETS = 4096
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(z: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: a bijection in which each bit depends on every input bit."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def chain(key: np.uint64, value: int) -> np.uint64:
    """The hash of a sequence that hashed to `key`, with `value` appended."""
    return mix(key + _GOLDEN + mix(np.uint64(value)))


def chained(values: Iterable[int]) -> int:
    """`chain` of each unsigned value in turn, from 0, in plain Python."""

    def mixed(z: int) -> int:
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    key = 0
    for value in values:
        key = mixed((key + int(_GOLDEN) + mixed(value)) % 2**64)
    return key


@kernel
def hash_coordinates(coordinates: Ints2) -> Keys1:
    """The key of each row of integer coordinates, (n, dimensions) -> (n,)."""
    keys = np.empty(len(coordinates), np.uint64)
    for i in range(len(coordinates)):
        key = np.uint64(0)
        for j in range(coordinates.shape[1]):
            key = chain(key, coordinates[i, j])
        keys[i] = key
    return keys


@kernel
def _fold(
    values: Floats2, bits: Keys2, offset: int, seeded: bool, seed: int, keys: OutKeys1
) -> None:
    """Add to each row's key a hash of each of its values with its column's number + `offset`, and
    mix. If `seeded`, chain the `seed` to the result.

    `bits` is `values`, (n, d), viewed as integers.
    """
    for i in range(len(values)):
        total = np.uint64(0)
        for j in range(values.shape[1]):
            value = values[i, j]
            z = bits[i, j] if value != 0.0 else np.uint64(0)
            z = z if value == value else np.uint64(1)
            z = (z ^ (z >> np.uint64(32))) + np.uint64(offset + j) * _GOLDEN
            z *= np.uint64(0xBF58476D1CE4E5B9)
            total += z ^ (z >> np.uint64(29))
        keys[i] = mix(keys[i] + total)
        if seeded:
            keys[i] = chain(keys[i], seed)


def hash_rows(X: Floats2, y: Floats2, seed: int) -> Keys1:
    """A hash of each row's content. All NaNs count as one value, and so do 0.0 and -0.0.

    (n, d) and (n, targets) -> (n,).
    """
    keys = np.zeros(len(X), np.uint64)
    _fold(X, X.view(np.uint64), 1, True, seed, keys)
    _fold(y, y.view(np.uint64), X.shape[1] + 1, False, seed, keys)
    return keys


def bucket_of(keys: Keys1) -> np.ndarray:
    """Each key's bucket: its top 12 bits. The index within a table uses the low bits."""
    return (keys >> np.uint64(52)).astype(np.int64)


def shard_of(keys: Keys1, n_shards: int) -> np.ndarray:
    """Each key's owner, when `n_shards` shards hold equal runs of buckets."""
    return bucket_of(keys) * n_shards // N_BUCKETS
