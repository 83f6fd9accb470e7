"""Rows from arrays, frames and Dask collections, a batch at a time."""

import inspect
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from dill_learn import _data as tables
from dill_learn._engine.reader import Part
from dill_learn._engine.source import MemorySource, Source

# A table (NumPy, CSR or pandas) and its targets.
Rows = tuple[Any, np.ndarray]


def parts(X: Any, y: Any) -> Iterator[Rows]:
    """The rows in order: whole if they are in memory, or else one partition at a time."""
    if y is None:
        raise ValueError("y is None. Pass the targets, or the name of their column in X.")
    name, y = (y, None) if isinstance(y, str | int | np.integer) else (None, y)
    lazy = hasattr(X, "__dask_graph__") or hasattr(y, "__dask_graph__")
    for table, targets, *_ in partitions(X, y) if lazy else [Part(X, y)]:
        rows = _checked(*((table, targets) if name is None else tables.pop_column(table, name)))
        if len(rows[1]):
            yield rows


def partitions(X: Any, y: Any, weight: Any = None, by: Any = None) -> Iterator[Part]:
    """Aligned rows, in this process: a partition at a time, or a slice of those in memory."""
    source: Source
    if any(hasattr(value, "__dask_graph__") for value in (X, y, weight, by)):
        from dill_learn._dask import source_of

        source = source_of(X, y, weight, by)
    else:
        source = MemorySource(Part.of(X, y, weight, by))
    with closing(source):
        yield from map(source.part, range(len(source)))


def _checked(X: Any, y: Any) -> Rows:
    X, y = plain(X), np.asarray(plain(y))
    if X.shape[0] != len(y):
        raise ValueError(f"X has {X.shape[0]} rows and y has {len(y)}.")
    missing = int(pd.isna(y).sum())
    if missing:
        raise ValueError(f"Found {missing} missing values in y. Drop those rows first.")
    return X, y[:, 0] if y.shape[1:] == (1,) else y


def plain(values: Any) -> Any:
    values = tables.as_table(values)
    arrow = isinstance(values, pa.Table | pa.Array | pa.ChunkedArray)
    return values.to_pandas() if arrow else values


def column_labels(X: Any) -> list[Hashable]:
    """Of a pandas, Arrow or Dask frame. An array has none."""
    return getattr(X, "column_names", None) or list(getattr(X, "columns", ()))


def where(table: Any, kept: np.ndarray) -> Any:
    """The rows of a NumPy, CSR, pandas or Arrow table that are true in `kept`."""
    return table[kept] if hasattr(table, "ndim") else table.filter(kept)


def take(rows: Rows, which: slice | np.ndarray) -> Rows:
    X, y = rows
    return (X.iloc[which] if hasattr(X, "iloc") else X[which]), y[which]


def join(pieces: list[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    Xs, ys = zip(*pieces, strict=True)
    return concatenated(Xs), concatenated(ys)


def concatenated(pieces: Sequence[Any]) -> Any:
    """NumPy, CSR or pandas tables, end to end. A column of categories stays one."""
    if sparse.issparse(pieces[0]):
        return sparse.vstack(pieces, format="csr")
    if not isinstance(pieces[0], pd.DataFrame):
        return np.concatenate(pieces)
    categories = pieces[0].select_dtypes("category").columns
    return pd.concat(pieces).astype(dict.fromkeys(categories, "category"))


def batches(source: Iterable[Rows], size: int) -> Iterator[Rows]:
    """The same rows, `size` at a time, wherever the partitions end."""
    pieces, room = [], size
    for rows in source:
        start = 0
        while start < len(rows[1]):
            pieces.append(take(rows, slice(start, start + room)))
            start, room = start + room, room - len(pieces[-1][1])
            if room == 0:
                yield join(pieces)
                pieces, room = [], size
    if pieces:
        yield join(pieces)


def shuffled_sample(source: Iterable[Rows], size: int, random: np.random.Generator) -> Rows:
    """A uniform sample of at most `size` rows: those with the smallest random keys."""
    kept: list[Rows] = []
    keys = np.empty(0)
    for rows in source:
        keys = np.append(keys, random.random(len(rows[1])))
        order = np.argsort(keys)[:size]
        kept, keys = [take(join([*kept, rows]), order)], keys[order]
    if not kept:
        raise ValueError("There are no rows to score.")
    return kept[0]


def classifies(estimator: Any) -> bool:
    """Whether an incremental estimator is a classifier; if not, it is a regressor."""
    if isinstance(estimator, type) or not hasattr(estimator, "partial_fit"):
        raise TypeError(f"Expected an estimator with a partial_fit method, got {estimator!r}.")
    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise TypeError(f"Expected a classifier or a regressor, got {estimator!r}.")
    return is_classifier(estimator)


def needs_classes(estimator: Any) -> bool:
    """Whether to name the classes in advance. This package's own learners never need it."""
    if type(estimator).__module__.startswith("dill_learn."):
        return False
    return "classes" in inspect.signature(estimator.partial_fit).parameters
