"""Bags of tokens, and the matrix that carries them.

In the matrix, a text is its hash, as any category is, and so is a row of sparse input. The tokens
are looked up by that code. So whatever hashes, samples or cuts rows needs to know nothing of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Floats2, Ints1, Keys1, kernel

_BYTES_PER_BAG = 48  # Its code and start, and its place in the index.


@kernel
def _runs(items: Keys1, starts: Ints1, sizes: Ints1) -> Keys1:
    """The runs items[starts[i] : starts[i] + sizes[i]], end to end."""
    out, at = np.empty(sizes.sum(), np.uint64), 0
    for i in range(len(starts)):
        source, target = items[starts[i] : starts[i] + sizes[i]], out[at : at + sizes[i]]
        for j in range(len(source)):
            target[j] = source[j]
        at += sizes[i]
    return out


class Tokens(NamedTuple):
    """Row i has the distinct tokens `keys[starts[i] : starts[i + 1]]`.

    keys : odd for a pair of words, and even for a word or a column of sparse input.
    values : the size of each entry of sparse input. Empty for text.
    """

    starts: Ints1
    keys: Keys1
    values: Floats1

    @property
    def sizes(self) -> Ints1:
        return np.diff(self.starts)

    def take(self, rows: np.ndarray) -> "Tokens":
        """The rows at these positions. A position of -1 gives a row with no tokens."""
        first = self.starts[rows]
        sizes = np.where(rows < 0, 0, self.starts[rows + 1] - first)
        values = self.values
        if len(values):
            values = _runs(values.view(np.uint64), first, sizes).view(np.float64)
        return Tokens(np.append(0, np.cumsum(sizes)), _runs(self.keys, first, sizes), values)

    @staticmethod
    def join(parts: Sequence["Tokens"]) -> "Tokens":
        if len(parts) == 1:
            return parts[0]
        return Tokens(
            np.cumsum(np.concatenate([[0], *(part.sizes for part in parts)])),
            np.concatenate([np.empty(0, np.uint64), *(part.keys for part in parts)]),
            np.concatenate([np.empty(0), *(part.values for part in parts)]),
        )


def _as_keys(codes: np.ndarray) -> Keys1:
    """Codes as integers. A missing one is 2^52, which no hash is."""
    return np.fmin(codes, 2.0**52).astype(np.uint64).ravel()


@dataclass(frozen=True)
class Bags:
    """The tokens of each of some distinct `codes`, which the matrix has in `columns`."""

    columns: tuple[int, ...]
    codes: Keys1
    tokens: Tokens

    @cached_property
    def _index(self) -> Index:
        return Index(self.codes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bags, (self.columns, self.codes, self.tokens)

    @property
    def nbytes(self) -> int:
        return (
            _BYTES_PER_BAG * len(self.codes) + self.tokens.keys.nbytes + self.tokens.values.nbytes
        )

    def find(self, codes: np.ndarray) -> np.ndarray:
        """The position of each code, in the shape of `codes`; -1 if it is missing or not held."""
        return self._index.find(_as_keys(codes)).reshape(codes.shape)

    def row_bytes(self, X: Floats2) -> Ints1:
        """The most that each row's bags take, (n,)."""
        each = self.tokens.sizes * (16 if len(self.tokens.values) else 8) + _BYTES_PER_BAG
        return np.append(each, 0)[self.find(np.asarray(X)[:, self.columns])].sum(axis=1)

    def only(self, X: Floats2) -> "Bags":
        """Those that these rows have."""
        used = np.zeros(len(self.codes) + 1, bool)
        used[self.find(np.asarray(X)[:, self.columns])] = True
        if used[:-1].all():
            return self
        rows = np.flatnonzero(used[:-1])
        return Bags(self.columns, self.codes[rows], self.tokens.take(rows))

    @staticmethod
    def join(parts: Sequence["Bags"]) -> "Bags":
        parts = list({id(part): part for part in parts}.values())
        if len(parts) == 1:
            return parts[0]
        index, tokens = Index(), []
        for part in parts:
            before = len(index)
            new = np.flatnonzero(index.insert(part.codes) >= before)
            tokens.append(part.tokens if len(new) == len(part.codes) else part.tokens.take(new))
        columns = tuple(sorted({j for part in parts for j in part.columns}))
        return Bags(columns, index.keys, Tokens.join(tokens))


class TextMatrix(np.ndarray):
    """A matrix with the bags of its texts. Tables without text are plain arrays.

    Rows that are selected, copied, concatenated or pickled keep their bags. Other results do not:
    `with_bags(result, bags_of(X))` gives them back.
    """

    bags: Bags | None = None

    def __getitem__(self, key: Any) -> Any:
        result = np.asarray(self)[key]
        whole_rows = np.ndim(result) == 2 and result.shape[1:] == self.shape[1:]
        return with_bags(result, self.bags) if whole_rows else result

    def take(self, *args: Any, **kwargs: Any) -> Any:
        """Unlike indexing, this lets go of the bags of the other rows."""
        result = np.asarray(self).take(*args, **kwargs)
        if self.bags is None or result.shape[1:] != self.shape[1:]:
            return result
        return with_bags(result, self.bags.only(result))

    def copy(self, order: Any = "C") -> Any:
        return with_bags(np.asarray(self).copy(order), self.bags)

    def repeat(self, *args: Any, **kwargs: Any) -> Any:
        return self._if_rows(np.asarray(self).repeat(*args, **kwargs), [self])

    def _if_rows(self, result: np.ndarray, sources: Sequence[Any]) -> np.ndarray:
        bags = [found for found in map(bags_of, sources) if found]
        rows = bags and result.shape[1:] == self.shape[1:]
        return with_bags(result, Bags.join(bags)) if rows else np.asarray(result)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.concatenate, np.vstack):
            plain = [np.asarray(part) for part in args[0]]
            return self._if_rows(function(plain, *args[1:], **kwargs), args[0])
        result = super().__array_function__(function, types, args, kwargs)
        return np.asarray(result) if type(result) is TextMatrix and not result.bags else result

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return with_bags, (np.asarray(self), self.bags and self.bags.only(self))


def with_bags(X: Floats2, bags: Bags | None) -> Floats2:
    if bags is None:
        return np.asarray(X)
    matrix = X.view(TextMatrix)
    matrix.bags = bags
    return matrix


def bags_of(X: Any) -> Bags | None:
    return getattr(X, "bags", None)


def lacks_bags(X: Floats2, columns: Sequence[int]) -> bool:
    """Whether some row has a text in these columns whose tokens the matrix does not carry."""
    codes, bags = np.asarray(X)[:, list(columns)], bags_of(X)
    return bool((~np.isnan(codes) & (bags is None or bags.find(codes) < 0)).any())


def tokens_of(X: Floats2, column: int) -> Tokens:
    """The tokens that each row has in a column of words."""
    bags = bags_of(X)
    if bags and len(X) == len(bags.codes) == 1 and X.item(0, column) == bags.codes.item():
        return bags.tokens
    if lacks_bags(X, [column]):
        raise RuntimeError(f"The rows have lost the words of column {column} on their way.")
    if bags is None:
        return Tokens(np.zeros(len(X) + 1, np.int64), np.empty(0, np.uint64), np.empty(0))
    return bags.tokens.take(bags.find(X[:, column]))
