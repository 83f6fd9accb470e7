"""Columns that join a model after its first rows. They go last, so no other column moves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dill_learn._core.hashing import hash_coordinates, hash_rows
from dill_learn._core.jit import Floats2, Keys1
from dill_learn._data.frames import listed, names_of
from dill_learn._data.matrix import MAX_COLUMNS, checked
from dill_learn._data.schema import Schema


def new_names(schema: Schema, X: Any) -> list[str]:
    """The named columns of a table that a schema lacks."""
    if schema.names is None:
        return []
    known = set(schema.input_names or ())
    return [name for name in names_of(checked(X)) or () if name not in known]


def widened(schema: Schema, X: Any, column_kinds: Any) -> Schema:
    """With the table's new columns. `column_kinds` may name them, and any others."""
    table, ours, new = checked(X), schema.names or (), new_names(schema, X)
    if len(new) == table.shape[1]:
        return schema  # Reading refuses a table that shares no column.
    if len(ours) + len(new) > MAX_COLUMNS:
        raise ValueError(f"With {listed(new)}, the model would pass {MAX_COLUMNS:,} columns.")
    positions = np.flatnonzero(np.isin(names_of(table) or (), new)).tolist()
    table = table.iloc[:, positions] if isinstance(table, pd.DataFrame) else table.select(positions)
    given = column_kinds if isinstance(column_kinds, Mapping) else {}
    theirs = Schema.of(table, {k: v for k, v in given.items() if k in new}, schema.finds_words)

    def moved(columns: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(len(ours) + j for j in columns)

    both = replace(
        schema,
        names=(*ours, *new),
        kinds=schema.kinds + theirs.kinds,
        zones=schema.zones + tuple((len(ours) + j, zone) for j, zone in theirs.zones),
        declared=schema.declared + moved(theirs.declared),
        notations=schema.notations + theirs.notations,
        undecided={len(ours) + j: clues for j, clues in theirs.undecided.items()},
        words=schema.words + moved(theirs.words),
        n_added=schema.n_added + len(new),
    )
    return both.with_levels_of(schema)


def row_keys(X: Floats2, y: Floats2, n_added: int, seed: int) -> Keys1:
    """A hash of each row's content. A gap in one of the last `n_added` columns adds nothing, so a
    row from before they came keeps its place in the sample and in the journal."""
    if not n_added:
        return hash_rows(X, y, seed)
    X, first = np.asarray(X), X.shape[1] - n_added
    keys = hash_rows(np.ascontiguousarray(X[:, :first]), y, seed)
    nothing = np.empty((len(X), 0))
    filled = np.flatnonzero(~np.isnan(X[:, first:]).all(axis=1))
    added = np.zeros(len(X), np.uint64)
    for j in range(first, X.shape[1]):
        added += hash_rows(X[:, j : j + 1].copy(), nothing, j) * ~np.isnan(X[:, j])
    keys[filled] = hash_coordinates(np.column_stack([keys, added])[filled].view(np.int64))
    return keys
