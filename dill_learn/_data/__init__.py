"""Tables, labels and weights as people have them, turned into the arrays that kernels take."""

from dill_learn._data.frames import as_table, n_rows, pop_column, take_rows
from dill_learn._data.labels import (
    MAX_CLASSES,
    label_codes,
    missing_targets,
    read_labels,
    read_targets,
    read_weights,
    refuse_missing,
)
from dill_learn._data.schema import MAX_COLUMNS, MAX_SPARSE_COLUMNS, Reading, Schema

__all__ = [
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_SPARSE_COLUMNS",
    "Reading",
    "Schema",
    "as_table",
    "label_codes",
    "missing_targets",
    "n_rows",
    "pop_column",
    "read_labels",
    "read_targets",
    "read_weights",
    "refuse_missing",
    "take_rows",
]
