"""Rows that users give to be shown or explained, read along with the names of their categories."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dill_learn import _data as tables
from dill_learn._core.bags import tokens_of
from dill_learn._core.jit import Floats2
from dill_learn._data.columns import as_arrow, plain
from dill_learn._data.frames import is_sparse, labels_of, names_of, raw_column
from dill_learn._data.lists import as_lists, holds_lists, tag_texts
from dill_learn._data.sparse import columns_of
from dill_learn._data.words import texts_of, token_names
from dill_learn._engine.explanation import Share
from dill_learn._engine.model import Model
from dill_learn._engine.reader import Reader
from dill_learn._engine.requests import Explanation, Inspection

MISSING = "(missing)"


def column_names(reader: Reader) -> list[Hashable]:
    """The model's columns: names, or positions if it learned from an array."""
    return reader.schema.labels


@dataclass(frozen=True)
class ExampleRows:
    reader: Reader
    table: Any
    matrix: Floats2
    notes: tuple[str, ...]

    @classmethod
    def of(cls, reader: Reader, X: Any) -> "ExampleRows":
        if hasattr(X, "__dask_graph__"):
            raise TypeError("These rows must be in memory. Take a few first, as with X.head().")
        table = tables.as_table(X)
        reading = reader.features(table)
        return cls(reader, table, reading.matrix, reading.notes)

    @classmethod
    def one(cls, reader: Reader, row: Any) -> "ExampleRows":
        """From a series, a dict, a vector, or a table of one row."""
        if isinstance(row, pd.Series):
            row = pd.DataFrame([row.tolist()], columns=row.index)
        elif isinstance(row, dict):
            row = [row]
        elif not hasattr(row, "__dask_graph__"):
            row = tables.as_table(row)
            row = row[None] if isinstance(row, np.ndarray) and row.ndim == 1 else row
        examples = cls.of(reader, row)
        if len(examples.matrix) != 1:
            raise ValueError(
                f"Expected one row, and got {len(examples.matrix)}. Pass X.iloc[i] or X[i]."
            )
        return examples

    def categories(self, column: int) -> dict[str, float]:
        """The code of each category of a column, by name, the commonest first."""
        codes, first, counts = np.unique(
            self.matrix[:, column], return_index=True, return_counts=True
        )
        return {
            MISSING if np.isnan(codes[k]) else self._text(int(first[k]), column): float(codes[k])
            for k in np.argsort(-counts, kind="stable")[:1000]
        }

    def words(self, column: int) -> dict[int, str]:
        """The name of each token that the first row has in a column of words."""
        keys = tokens_of(self.matrix[:1], column).keys
        if self.reader.schema.sparse:
            return dict(zip(keys.tolist(), map(str, columns_of(keys)), strict=True))
        return token_names(self._text(0, column)) if len(keys) else {}

    def _text(self, row: int, column: int) -> str:
        if self.reader.schema.sparse:
            return "these entries"
        table = tables.take_rows(self.table, row, row + 1)
        target = self.reader.target
        if target is not None and target in labels_of(table):
            table = tables.pop_column(table, target)[0]
        table = table.toarray() if is_sparse(table) else table
        schema = self.reader.schema
        ours = schema.input_names
        theirs = names_of(table)
        at = schema.input_of(column)
        values = raw_column(table, theirs.index(ours[at]) if ours and theirs else at)
        if holds_lists(values):
            values = tag_texts(as_lists(values))
        elif column in dict(schema.tags):
            values = tag_texts(texts_of(as_arrow(plain(values))))
        value = (values.to_pylist() if hasattr(values, "to_pylist") else list(values))[0]
        return schema.spell(value)


def inspected(model: Model, X: Floats2, request: Inspection) -> np.ndarray:
    """Only the cells that the rows reach are fetched."""
    if not model.plan.answers(type(request)):
        raise NotImplementedError(
            "This model's answers cannot be taken apart cell by cell. Those of a Grid can, and "
            "those of a Pyramid with vector, linear or rbf cells and forgetting=None."
        )
    return model.store.query(model.plan, X, request, 1)


def shares_of(model: Model, row: ExampleRows) -> list[Share]:
    """The cells behind one row's answer, the heaviest first."""
    (shares,) = inspected(model, row.matrix, Explanation())
    return sorted(shares, key=lambda share: -share.weight)
