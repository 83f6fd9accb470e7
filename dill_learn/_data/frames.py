"""The shape of a table, whichever library made it: its rows, names and raw columns."""

import difflib
import functools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._data.numbers import is_large

_SLICEABLE = (pd.DataFrame, pd.Series, pa.Table, pa.Array, pa.ChunkedArray)


def is_sparse(X: Any) -> bool:
    """Whether `X` is one of SciPy's sparse matrices, which nobody has before importing them."""
    sparse = sys.modules.get("scipy.sparse")
    return hasattr(X, "nnz") and sparse is not None and sparse.issparse(X)


def as_table(X: Any) -> Any:
    """`X` as a table or vector that slices cheaply: NumPy, CSR, pandas or Arrow."""
    if type(X) is np.ndarray and X.dtype.names is None:
        return X
    if isinstance(X, _SLICEABLE):
        return X
    if is_sparse(X):
        return X.tocsr()
    if hasattr(X, "to_scipy_sparse") and X.ndim == 2:  # The `sparse` package's, as in Dask arrays.
        return X.to_scipy_sparse().tocsr()
    if isinstance(X, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(X)
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "biuf" else None, X.data)  # type: ignore[arg-type]
    if isinstance(X, np.ndarray):
        return pd.DataFrame(X) if X.dtype.names else np.asarray(X)
    if isinstance(X, dict):
        if not any(map(pd.api.types.is_list_like, X.values())):
            return _from_list([X])
        return pd.DataFrame({name: _kept_exact(values) for name, values in X.items()})
    if isinstance(X, list | tuple):
        return _from_list(X)
    return _from_other_library(X)


def _kept_exact(values: Any) -> Any:
    """pandas would make floats of a list of integers with a gap."""
    return (
        pd.Series(values, dtype=object).to_numpy() if isinstance(values, list | tuple) else values
    )


def _from_list(rows: Sequence[Any]) -> Any:
    if rows and isinstance(rows[0], dict):
        return pd.DataFrame(list(rows), dtype=object)
    try:
        if rows and isinstance(rows[0], np.ndarray) and rows[0].dtype.kind in "biuf":
            return np.asarray(rows)
        objects = np.asarray(rows, dtype=object)
        # NumPy would make every cell as wide as the longest text, and floats of large integers.
        if any(issubclass(type_, str | bytes) for type_ in set(map(type, objects.flat))):
            return objects
        array = np.asarray(rows)
    except ValueError:
        if all(isinstance(row, list | tuple) and len(row) == len(rows[0]) for row in rows):
            return pd.DataFrame(list(rows), dtype=object)  # Some of their values are lists.
        raise ValueError("The rows are not all of the same length.") from None
    return objects if array.dtype.kind == "f" and is_large(array) else array


def _from_other_library(X: Any) -> Any:
    import narwhals as nw

    if isinstance(X, pa.RecordBatch):
        return pa.Table.from_batches([X])
    wrapped = nw.from_native(X, pass_through=True, allow_series=True)
    # Polars would hand Arrow the addresses of its objects.
    if isinstance(wrapped, nw.Series) and wrapped.dtype == nw.Object:
        return pd.Series(wrapped.to_list(), dtype=object, name=wrapped.name)
    if isinstance(wrapped, nw.DataFrame) and nw.Object in wrapped.schema.dtypes():
        columns = {name: as_table(wrapped[name].to_native()) for name in wrapped.columns}
        return pd.DataFrame({name: _as_series(values) for name, values in columns.items()})
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped.to_arrow()
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(
            f"A lazy {type(X).__name__} cannot be read here. Collect it first, or pass "
            "X and y both as Dask collections."
        )
    if hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__array__"):
        return pa.RecordBatchReader.from_stream(X).read_all()
    array = np.asarray(X)
    if array.ndim == 0:
        raise ValueError(f"Expected a table or an array-like, got {type(X).__name__}.")
    return array


def _as_series(values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return values
    return pd.Series(pd.arrays.ArrowExtensionArray(values))


def n_rows(X: Any) -> int:
    return int(X.shape[0]) if getattr(X, "shape", None) else len(as_table(X))


def take_rows(X: Any, start: int, stop: int) -> Any:
    """Rows `start` to `stop` of a table or vector, without a copy where its library allows."""
    X = as_table(X)
    return X.iloc[start:stop] if isinstance(X, pd.DataFrame | pd.Series) else X[start:stop]


def shape_of(table: Any) -> tuple[int, ...]:
    return (len(table),) if isinstance(table, pa.Array | pa.ChunkedArray) else table.shape


def names_of(table: Any) -> tuple[str, ...] | None:
    """The column names as text. A frame with the default labels 0, 1, 2... has none."""
    if isinstance(table, pa.Table):
        return tuple(table.column_names)
    if not isinstance(table, pd.DataFrame):
        return None
    labels = table.columns.tolist()
    return None if labels == list(range(len(labels))) else tuple(map(str, labels))


def labels_of(table: Any) -> list[Any]:
    """The column labels as they are, or none for an array."""
    if isinstance(table, pd.DataFrame):
        return table.columns.tolist()
    return table.column_names if isinstance(table, pa.Table) else []


def column_types(table: Any) -> list[Any]:
    if isinstance(table, pd.DataFrame):
        return table.dtypes.tolist()
    return table.schema.types if isinstance(table, pa.Table) else [table.dtype] * table.shape[1]


def raw_column(table: Any, position: int) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, position]
    return table.column(position) if isinstance(table, pa.Table) else table[:, position]


def pop_column(X: Any, name: Any) -> tuple[Any, Any]:
    """The table without the column `name`, and that column. `X` itself is not changed.

    For a tuple of names, the second is a table of those columns.
    """
    table = as_table(X)
    if isinstance(name, tuple) and name not in labels_of(table):
        rest = functools.reduce(lambda left, one: pop_column(left, one)[0], name, table)
        return rest, table.select(name) if isinstance(table, pa.Table) else table[list(name)]
    if not isinstance(table, pd.DataFrame | pa.Table):
        raise ValueError(
            f"{name!r} is given as the name of a column, but X has no column names. "
            "Pass a data frame, or pass the values themselves."
        )
    labels = labels_of(table)
    if name not in labels:
        raise ValueError(no_such_column(name, labels))
    if labels.count(name) > 1:
        raise ValueError(f"X has {labels.count(name)} columns named {name!r}. Rename them.")
    if isinstance(table, pa.Table):
        return table.drop_columns([name]), table.column(name)
    return table.drop(columns=[name]), table[name]


def named_target(y: Any, X: Any, several: bool = True) -> Any:
    """The column of X that `y` names, or a tuple of `several`. None if `y` holds the targets."""
    if isinstance(y, str | int | np.integer):
        return y if isinstance(y, str) else int(y)
    if not (several and isinstance(y, list | tuple) and all(isinstance(one, str) for one in y)):
        return None
    labels = X if isinstance(X, dict) else getattr(X, "column_names", getattr(X, "columns", ()))
    if set(labels).isdisjoint(y):
        return None
    unknown = [name for name in y if name not in labels]
    if unknown:
        raise ValueError(no_such_column(unknown[0], labels))
    if len(set(y)) < len(y):
        raise ValueError(f"y names a column twice: {listed(y)}.")
    return tuple(y) if len(y) > 1 else y[0]


def no_such_column(name: Any, labels: Iterable[Any]) -> str:
    names = {str(label).casefold(): str(label) for label in labels}
    near = difflib.get_close_matches(str(name).casefold(), names, n=3)
    if near:
        return f"There is no column {name!r}. Did you mean {listed([names[n] for n in near])}?"
    return f"There is no column {name!r}. The columns are {listed(list(names.values()), 20)}."


def listed(names: Sequence[Any], limit: int = 10) -> str:
    text = ", ".join(repr(name) for name in names[:limit])
    return text if len(names) <= limit else f"{text} and {len(names) - limit:,} more"
