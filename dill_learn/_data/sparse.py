"""Wide sparse input. A row's entries are its bag of tokens, and it is never made dense.

The matrix has the hash of those entries in column 0, and after it the few columns of the input
that nearly every row has, which are read as ordinary numbers.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._core.bags import Bags, Tokens, bags_of, tokens_of, with_bags
from dill_learn._core.hashing import chain
from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Ints1, Keys1, kernel
from dill_learn._data.frames import as_table, is_sparse
from dill_learn._data.matrix import MAX_DENSIFIED_COLUMNS, MAX_SPARSE_COLUMNS
from dill_learn._data.words import UNREAD

#: A frame whose one column has this type is sparse input, as wide LIBSVM files are read.
ENTRIES = pa.map_(pa.int32(), pa.float64())
SPARSE = "(sparse)"  # The name of that column.

_NARROW = 1024  # Sparse input of up to this many columns is read as the dense table that it is.
_MOST_ORDINARY, _LEAST_ROWS = 64, 20
_ORDINARY_SHARE = 0.9  # Of the rows, which a column must fill.
_DENSE_SHARE = 0.1  # Of the entries. With more, the input is a dense table in a sparse format.


def unpacked(X: Any, width: int = MAX_SPARSE_COLUMNS) -> Any:
    """`X` as a table. A column of `ENTRIES` becomes a sparse matrix, at least this wide."""
    table = as_table(X)
    if not (isinstance(table, pd.DataFrame) and table.shape[1] == 1):
        return table
    if getattr(table.dtypes.iloc[0], "pyarrow_dtype", None) != ENTRIES:
        return table
    from scipy import sparse

    rows = pa.table(table).column(0).combine_chunks()
    starts = rows.offsets.to_numpy()
    columns, values = (
        array[starts[0] : starts[-1]].to_numpy() for array in (rows.keys, rows.items)
    )
    shape = len(rows), max(width, int(columns.max(initial=0)) + 1)
    return sparse.csr_array((values, columns, starts - starts[0]), shape)


def stays_sparse(width: int, declared: bool, reads_words: bool) -> bool:
    """Whether input of this width is read here. `declared` says that column_kinds was given."""
    if width > MAX_DENSIFIED_COLUMNS and (declared or not reads_words):
        cause = "column_kinds does not apply to so many" if reads_words else UNREAD
        raise ValueError(
            f"X is sparse with {width:,} columns, but {cause}. Or reduce it to "
            f"{MAX_DENSIFIED_COLUMNS:,} columns, for example with TruncatedSVD."
        )
    return width > _NARROW and reads_words and not declared


def columns_of(keys: Keys1) -> Ints1:
    """A token is 4 * column, + 2 for a negative entry."""
    return (keys >> np.uint64(2)).astype(np.int64)


def tokens_for(width: int) -> Keys1:
    """The two tokens of each column, in turn."""
    return np.arange(0, 4 * width, 2, dtype=np.uint64)


@kernel
def _row_codes(starts: Ints1, keys: Keys1, values: Floats1) -> Floats1:
    """A 52-bit hash of each row's tokens and values, or NaN if it has none."""
    codes, bits = np.full(len(starts) - 1, np.nan), values.view(np.int64)
    for i in range(len(codes)):
        code = np.uint64(0)
        for at in range(starts[i], starts[i + 1]):
            code = chain(code + keys[at], bits[at])
        if starts[i + 1] > starts[i]:
            codes[i] = np.int64(code >> np.uint64(12))
    return codes


def read_sparse(table: Any, ordinary: tuple[int, ...]) -> np.ndarray:
    """The matrix of a table, with its bags. `ordinary` is sorted. NaN and infinity are absent."""
    if not is_sparse(table):
        from scipy import sparse

        table = sparse.csr_array(np.asarray(table, np.float64))
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    starts = table.indptr.astype(np.int64)
    columns = table.indices[: starts[-1]].astype(np.int64)
    values = table.data[: starts[-1]].astype(np.float64, copy=False)
    matrix = np.zeros((table.shape[0], 1 + len(ordinary)))
    finite = np.isfinite(values)
    kept = finite & (values != 0)
    if ordinary:
        at = np.flatnonzero(np.isin(columns, ordinary))
        places = (
            np.searchsorted(starts, at, "right") - 1,
            1 + np.searchsorted(ordinary, columns[at]),
        )
        matrix[places], kept[at] = np.where(finite[at], values[at], np.nan), False
    if not kept.all():
        starts = starts - np.searchsorted(np.flatnonzero(~kept), starts)
        columns, values = columns[kept], values[kept]
    tokens = Tokens(starts, (4 * columns + 2 * (values < 0)).view(np.uint64), np.abs(values))
    matrix[:, 0] = _row_codes(*tokens)
    index, rows = Index(), np.flatnonzero(tokens.sizes)
    rows = rows[np.unique(index.insert(matrix[rows, 0].astype(np.uint64)), return_index=True)[1]]
    tokens = tokens if len(rows) == len(matrix) else tokens.take(rows)
    return with_bags(matrix, Bags((0,), index.keys, tokens))


def ordinary_columns(sample: np.ndarray, width: int) -> tuple[int, ...] | None:
    """The columns that nearly all of a sample's rows fill with one of several values, or None if
    the whole input is better made dense. `sample` was read with no ordinary columns."""
    if bags_of(sample) is None:
        return ()
    tokens = tokens_of(sample[:2000], 0)
    n_rows, columns = len(tokens.sizes), columns_of(tokens.keys)
    if width <= MAX_DENSIFIED_COLUMNS and len(columns) > _DENSE_SHARE * width * n_rows:
        return None
    found, counts = np.unique(columns, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_ORDINARY]
    common = found[order[counts[order] >= max(_ORDINARY_SHARE * n_rows, _LEAST_ROWS)]]
    return tuple(int(j) for j in np.sort(common) if np.ptp(tokens.values[columns == j]) > 0)
