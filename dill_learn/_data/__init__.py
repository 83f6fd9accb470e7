"""Tables, labels and weights as people have them, turned into the arrays that kernels take."""

from dill_learn._data.frames import as_table, n_rows, named_target, pop_column, take_rows
from dill_learn._data.labels import (
    MAX_CLASSES,
    joined_labels,
    label_codes,
    label_notes,
    missing_targets,
    read_labels,
    read_targets,
    read_weights,
    refuse_missing,
    require_one_type,
)
from dill_learn._data.matrix import MAX_COLUMNS, MAX_SPARSE_COLUMNS
from dill_learn._data.schema import MatrixReading, Schema

__all__ = [
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_SPARSE_COLUMNS",
    "MatrixReading",
    "Schema",
    "as_table",
    "joined_labels",
    "label_codes",
    "label_notes",
    "missing_targets",
    "n_rows",
    "named_target",
    "pop_column",
    "read_labels",
    "read_targets",
    "read_weights",
    "refuse_missing",
    "require_one_type",
    "take_rows",
]
