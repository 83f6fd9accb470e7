"""A model's columns, and the conversion of any table to a matrix with those columns."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dill_learn._data.columns import (
    CATEGORY,
    EMPTY,
    NOUNS,
    NUMBER,
    NUMERIC,
    TIME,
    describe,
    is_numbers_as_text,
    plain,
    to_floats,
    zone_of,
)
from dill_learn._data.frames import as_table, listed, names_of, no_such_column, raw_column, shape_of

MAX_COLUMNS = 50_000
MAX_SPARSE_COLUMNS = 10_000
DECLARABLE = (NUMBER, CATEGORY, TIME)

_BLOCK_VALUES = 1 << 16  # A block of columns is transposed while it is in the processor's cache.


class Reading(NamedTuple):
    """A table as a C-contiguous float64 matrix, the schema it leaves, and what to warn of."""

    matrix: np.ndarray
    schema: "Schema"
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Schema:
    """Column names (None for arrays) and kinds: "number", "category", "time" or "empty".

    `zones` pairs the position of each zone-aware column with the zone that it is read in.
    `declared` holds the positions of the columns whose kind the user gave.
    """

    names: tuple[str, ...] | None
    kinds: tuple[str, ...]
    zones: tuple[tuple[int, str], ...] = ()
    declared: tuple[int, ...] = ()

    @classmethod
    def of(cls, X: Any, column_kinds: Any = None) -> "Schema":
        """The schema of a first table. `column_kinds` maps names or positions to kinds."""
        table = _checked(X)
        names, width = names_of(table), table.shape[1]
        _refuse_duplicates(names or ())
        given = _declared_kinds(column_kinds, names, width)
        blank = cls(names, tuple(given.get(j, EMPTY) for j in range(width)), (), tuple(given))
        if sparse.issparse(table):
            return blank._with(dict.fromkeys(blank._empty, (NUMBER, None)))
        if isinstance(table, np.ndarray) and table.dtype.kind in NUMERIC:
            filled = np.isfinite(table[:1]).any(axis=0)
            filled = filled if filled.all() else np.isfinite(table).any(axis=0)
            return blank._with({j: (NUMBER, None) for j in blank._empty if filled[j]})
        columns = blank._plain_columns(table, range(width))
        for note in blank._unparsed(columns):
            warnings.warn(note, stacklevel=4)
        zones = {j: (TIME, zone_of(columns[j])) for j, kind in given.items() if kind == TIME}
        return blank._with(zones)._settled(columns)

    def read(self, X: Any, *, owner: str = "the model") -> Reading:
        """Convert `X`, which is never written to. The matrix may share its memory."""
        table = _checked(X)
        positions, notes = self._match(table, owner)
        if sparse.issparse(table):
            table = table.toarray()
        if self._all_numbers and (matrix := _numeric_matrix(table, positions)) is not None:
            return Reading(matrix, self._settled_numbers(matrix), notes)
        columns = self._plain_columns(table, positions or range(len(self.kinds)))
        schema, notes = self._settled(columns), notes + self._unparsed(columns)
        return Reading(_stack(schema._floats(columns), table.shape[0]), schema, notes)

    def union(self, other: "Schema") -> "Schema":
        """This schema, with the empty columns settled that `other` has settled."""
        if other == self:
            return self
        if self.names != other.names or len(self.kinds) != len(other.kinds):
            raise ValueError("The parts of the data do not have the same columns.")
        for j, (ours, theirs) in enumerate(zip(self.kinds, other.kinds, strict=True)):
            if ours != theirs and EMPTY not in (ours, theirs):
                raise ValueError(
                    f"{self._label(j)} holds {NOUNS[ours]} in one part of the data and "
                    f"{NOUNS[theirs]} in another. Give it one type throughout."
                )
        zones = dict(other.zones)
        return self._with({j: (other.kinds[j], zones.get(j)) for j in self._empty})

    @cached_property
    def _all_numbers(self) -> bool:
        return set(self.kinds) <= {NUMBER, EMPTY}

    @cached_property
    def _empty(self) -> list[int]:
        return [j for j, kind in enumerate(self.kinds) if kind == EMPTY]

    def _label(self, j: int) -> str:
        return f"Column {j if self.names is None else self.names[j]!r}"

    @contextmanager
    def _naming(self, j: int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            problem = str(error)
            if j in self.declared:
                kind = self.kinds[j]
                said = f"is a {kind!r} in column_kinds, but"
                problem = problem.replace(f"held {NOUNS[kind]} before, and now", said)
            raise ValueError(f"{self._label(j)} {problem}.") from None

    def _match(self, table: Any, owner: str) -> tuple[list[int] | None, tuple[str, ...]]:
        """Where each of our columns is in `table`: -1 if absent, None if all are in place."""
        names = None if self.names is None else names_of(table)
        if names is None and self.names is not None and isinstance(table, pd.DataFrame):
            numbered = tuple(map(str, table.columns))
            names = numbered if set(self.names) <= set(numbered) else None
        if names is None or self.names is None or names == self.names:
            if table.shape[1] != len(self.kinds):
                raise ValueError(
                    f"X has {table.shape[1]} features, but {owner} is expecting "
                    f"{len(self.kinds)} features as input."
                )
            return None, ()
        _refuse_duplicates(names)
        found = {name: j for j, name in enumerate(names)}
        positions = [found.pop(name, -1) for name in self.names]
        missing = [name for name, j in zip(self.names, positions, strict=True) if j < 0]
        if len(missing) == len(self.names):
            raise ValueError(
                f"X has none of the columns that {owner} learned from ({listed(missing)}). "
                f"Its columns are {listed(names)}."
            )
        notes = []
        if found:
            notes.append(f"Columns that {owner} did not learn are ignored: {listed(list(found))}.")
        if missing:
            notes.append(f"Absent columns are taken as missing values: {listed(missing)}.")
        return positions, tuple(notes)

    def _plain_columns(self, table: Any, positions: Sequence[int]) -> list[Any]:
        columns = []
        for j, position in enumerate(positions):
            with self._naming(j):
                absent = np.broadcast_to(np.nan, table.shape[:1])
                columns.append(absent if position < 0 else plain(raw_column(table, position)))
        return columns

    def _floats(self, columns: list[Any]) -> list[np.ndarray]:
        zones, floats = dict(self.zones), []
        for j, (column, kind) in enumerate(zip(columns, self.kinds, strict=True)):
            with self._naming(j):
                floats.append(to_floats(column, NUMBER if kind == EMPTY else kind, zones.get(j)))
        return floats

    def _settled(self, columns: list[Any]) -> "Schema":
        return self._with({j: describe(columns[j]) for j in self._empty})

    def _unparsed(self, columns: list[Any]) -> tuple[str, ...]:
        """Notes on the columns about to be settled as categories, though they hold numbers."""
        return tuple(
            f"{self._label(j)} holds numbers as text, which are read as categories. Convert it "
            'with pandas.to_numeric(errors="coerce"), or make it a pandas category.'
            for j in self._empty
            if is_numbers_as_text(columns[j])
        )

    def _settled_numbers(self, matrix: np.ndarray) -> "Schema":
        if not self._empty:
            return self
        filled = ~np.isnan(matrix[:, self._empty]).all(axis=0)
        return self._with(dict.fromkeys(np.compress(filled, self._empty).tolist(), (NUMBER, None)))

    def _with(self, found: dict[int, tuple[str, str | None]]) -> "Schema":
        if all(kind == EMPTY for kind, _ in found.values()):
            return self
        kinds = tuple(found[j][0] if j in found else kind for j, kind in enumerate(self.kinds))
        zones = [(j, zone) for j, (_, zone) in found.items() if zone]
        return replace(self, kinds=kinds, zones=tuple(sorted([*self.zones, *zones])))


def _checked(X: Any) -> Any:
    table = as_table(X)
    shape = shape_of(table)
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table, got {len(shape)}D input of shape {shape}. Reshape your data "
            "with reshape(-1, 1) if it has one feature, or reshape(1, -1) if it is one row."
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > MAX_SPARSE_COLUMNS and sparse.issparse(table):
        raise ValueError(
            f"X is sparse with {shape[1]:,} columns, and the limit for sparse input is "
            f"{MAX_SPARSE_COLUMNS:,}. Reduce it first, for example with TruncatedSVD."
        )
    if shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if not isinstance(table, pd.DataFrame) and hasattr(table, "dtype") and table.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as columns.")
    return table


def _declared_kinds(column_kinds: Any, names: Sequence[str] | None, width: int) -> dict[int, str]:
    """`column_kinds` by position, in order. A whole number that is a name counts as the name."""
    if column_kinds is None:
        return {}
    if not isinstance(column_kinds, Mapping):
        raise ValueError(
            "column_kinds must be None or a dict from a column's name or position to its kind, "
            f"such as {{'user': 'category'}}, not {column_kinds!r}."
        )
    positions = {name: j for j, name in enumerate(names or ())}
    given: dict[int, str] = {}
    for key, kind in column_kinds.items():
        if not (isinstance(kind, str) and kind in DECLARABLE):
            raise ValueError(
                f"column_kinds gives {key!r} the kind {kind!r}. The kinds are {listed(DECLARABLE)}."
            )
        if str(key) in positions:
            j = positions[str(key)]
        elif isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -width <= key < width:
                raise ValueError(f"column_kinds has position {key}, but X has {width} features.")
            j = int(key) % width
        elif names is None:
            raise ValueError(f"column_kinds names {key!r}, but X has no names. Give positions.")
        else:
            raise ValueError(f"column_kinds must name features. {no_such_column(key, names)}")
        if given.setdefault(j, kind) != kind:
            raise ValueError(f"column_kinds gives the column {key!r} two kinds.")
    return dict(sorted(given.items()))


def _refuse_duplicates(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has duplicate column names: {listed(twice)}. Rename them.")


def _numeric_matrix(table: Any, positions: list[int] | None) -> np.ndarray | None:
    """The quick way, for arrays and for frames of NumPy numbers in the model's order."""
    if isinstance(table, pd.DataFrame) and positions is None:
        dtypes = set(table.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC for dtype in dtypes):
            return None
        if table.size > 16 * _BLOCK_VALUES and len(dtypes) > 1:
            return None
        table = table.to_numpy(None if len(dtypes) == 1 else np.float64)
    if not isinstance(table, np.ndarray) or table.dtype.kind not in NUMERIC:
        return None
    if table.size > _BLOCK_VALUES and table.strides[0] < table.strides[1]:
        return _stack(list(table.T), len(table))
    matrix = np.ascontiguousarray(table, np.float64)
    if table.dtype.kind == "f" and np.count_nonzero(infinite := np.isinf(matrix)):
        return np.where(infinite, np.nan, matrix)
    return matrix


def _stack(columns: list[np.ndarray], n: int) -> np.ndarray:
    matrix = np.empty((n, len(columns)))
    step = max(_BLOCK_VALUES // len(columns), 1000)
    buffer = np.empty((len(columns), min(step, n)))
    for start in range(0, n, step):
        block = buffer[:, : n - start]
        for j, column in enumerate(columns):
            block[j] = column[start : start + step]
        block[np.isinf(block)] = np.nan
        matrix[start : start + step] = block.T
    return matrix
