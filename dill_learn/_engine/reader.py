"""From a part of the user's data to a batch. This runs wherever the part is."""

import hashlib
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dill_learn import _data as tables
from dill_learn._data import MatrixReading, Schema, doubts
from dill_learn._data.frames import labels_of
from dill_learn._data.matching import output_names, output_order
from dill_learn._data.notation import as_written
from dill_learn._data.widening import row_keys
from dill_learn._engine.batch import Batch
from dill_learn._engine.leaks import Leaks


class Part(NamedTuple):
    """Aligned rows in memory, as the user has them. `y` is None if a column of X is the target.

    `by` holds each row's group, in a report whose groups are not columns of X.
    """

    X: Any
    y: Any = None
    weight: Any = None
    by: Any = None

    @staticmethod
    def of(*values: Any) -> "Part":
        """From anything that users pass as X, y and weights."""
        part = Part(*(v if v is None else tables.as_table(v) for v in values))
        for name, other in (("y", part.y), ("sample_weight", part.weight), ("by", part.by)):
            doubt = doubts.mispairing(part.X, other, name)
            if doubt:
                warnings.warn(doubt, stacklevel=5)
        return part

    def slice(self, start: int, stop: int) -> "Part":
        return Part(*(v if v is None else tables.take_rows(v, start, stop) for v in self))


@dataclass(frozen=True)
class ReadPart:
    """A part, read.

    labels : the distinct labels, or None for regression.
    totals : the weight of each of them; for regression, (1,): all weight.
    flat : whether y had one dimension.
    n_missing : the rows that were left out for having no target. It is for the caller to refuse
        them, once it has counted those of every part.
    """

    batch: Batch
    schema: Schema
    notes: tuple[str, ...]
    labels: np.ndarray | None
    totals: np.ndarray
    flat: bool
    n_missing: int
    leaks: Leaks


def digest(batch: Batch) -> str:
    """A fingerprint of the rows, their order and their weights."""
    fingerprint = hashlib.sha256(batch.keys.data)
    fingerprint.update(batch.weight.data)
    return fingerprint.hexdigest()[:32]


@dataclass(frozen=True)
class Reader:
    """How parts are read. Rows of weight 0 are left out, as if they had never come.

    target : the column of X that holds y, if any. Predictions ignore it.
    owner : the estimator's name, for messages.
    loss : a regressor's, which sets the range of its targets.
    strict : whether an added or absent column is refused.
    """

    schema: Schema
    classify: bool
    target: Hashable | None
    drop_missing: bool
    seed: int
    owner: str
    loss: str = "squared"
    strict: bool = False

    def features(self, X: Any) -> MatrixReading:
        """The `MatrixReading` of rows to predict, or of training rows whose target is apart."""
        targets = [] if self.target is None else [self.target]
        if self.schema.names:
            targets += [name for name in self.schema.outputs or () if name not in self.schema.names]
        for name in targets:
            X = tables.as_table(X)
            if name in labels_of(X):
                X, _ = tables.pop_column(X, name)
        return self.schema.read(X, owner=self.owner, strict=self.strict)

    def read(self, part: Part) -> ReadPart:
        X, y = part.X, part.y
        if y is None:
            X, y = tables.pop_column(X, self.target)
        reading, y = self.features(X), self.in_order(y)
        written = as_written(y).get(getattr(y, "name", ""))
        schema, given = reading.schema.with_target(written), y
        if schema.outputs is None and not self.classify:
            names = output_names(y)
            if names:
                schema = replace(schema, outputs=names)
        matrix, n_targets = reading.matrix, tables.n_rows(y)
        if n_targets != len(matrix):
            raise ValueError(
                f"X has {len(matrix)} rows and y has {n_targets}: "
                "found inconsistent numbers of samples."
            )
        weight = tables.read_weights(part.weight, len(matrix))
        flat = len(getattr(y, "shape", (0,))) == 1
        keep = weight > 0
        missing = keep & tables.missing_targets(y)
        keep ^= missing
        if np.count_nonzero(keep) < len(keep):
            matrix, weight, y = matrix[keep], weight[keep], _where(y, keep)
        labels, y, totals = self._targets(y, weight)
        batch = Batch(matrix, y, weight, row_keys(matrix, y, schema.n_added, self.seed))
        n_missing = int(np.count_nonzero(missing))
        leaks = Leaks.of(schema, batch, labels, getattr(given, "name", None))
        schema = schema.having_learned(matrix)
        return ReadPart(batch, schema, reading.notes, labels, totals, flat, n_missing, leaks)

    def in_order(self, y: Any) -> Any:
        """A frame of several targets, with its columns in the model's order."""
        order = output_order(self.schema.outputs, y)
        if order is None:
            return y
        return y.iloc[:, order] if hasattr(y, "iloc") else y.select(order)

    def scored(self, part: Part) -> ReadPart:
        """The rows of a part that no survey has checked."""
        rows = self.read(part)
        if rows.n_missing and not self.drop_missing:
            tables.refuse_missing(rows.n_missing, rows.n_missing + len(rows.batch))
        return rows

    def _targets(
        self, y: Any, weight: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        if not self.classify:
            return None, tables.read_targets(y), weight.sum(keepdims=True)
        labels, inverse = tables.read_labels(y)
        codes = tables.label_codes(labels)[inverse].reshape(-1, 1)
        return labels, codes, np.bincount(inverse, weight, len(labels))

    def with_words(self, columns: tuple[int, ...]) -> "Reader":
        """One that reads the words of these columns too."""
        return self.using(self.schema.with_words(columns, ())) if columns else self

    def using(self, schema: Schema) -> "Reader":
        return self if schema is self.schema else replace(self, schema=schema)


def _where(y: Any, keep: np.ndarray) -> Any:
    # Polars and Arrow select rows with `filter`; pandas has an unrelated method of that name.
    return y.filter(keep) if hasattr(y, "filter") and not hasattr(y, "iloc") else y[keep]
