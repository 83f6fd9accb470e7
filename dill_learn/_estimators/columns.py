"""What `schema_changes` does about a table whose columns are not the model's."""

from collections.abc import Mapping
from typing import Any

from dill_learn import _data as tables
from dill_learn._core.warn import warn
from dill_learn._data.frames import labels_of, listed
from dill_learn._data.widening import new_names, widened
from dill_learn._engine.planner import Planner
from dill_learn._engine.reader import Reader

CHOICES = ("warn", "error", "learn")


def checked_choice(schema_changes: Any) -> str:
    if not (isinstance(schema_changes, str) and schema_changes in CHOICES):
        raise ValueError(
            f"schema_changes must be one of {listed(CHOICES)}, not {schema_changes!r}."
        )
    return schema_changes


def kinds_at_hand(column_kinds: Any, table: Any) -> Any:
    """`column_kinds` without the names of columns that are yet to come."""
    if not isinstance(column_kinds, Mapping):
        return column_kinds
    present = set(map(str, labels_of(table)))
    if awaited := [key for key in column_kinds if isinstance(key, str) and key not in present]:
        warn(f"column_kinds names {listed(awaited)}, which X lacks. It will apply if they come.")
    return {key: kind for key, kind in column_kinds.items() if key not in awaited}


def with_new_columns(reader: Reader, planner: Planner, table: Any, column_kinds: Any) -> Reader:
    """The reader for a call that learns every column of `table`, which may have no rows."""
    if reader.target is not None and reader.target in labels_of(table):
        table = tables.pop_column(table, reader.target)[0]
    if not (new := new_names(reader.schema, table)):
        return reader
    if not planner.takes_columns:
        raise ValueError(
            f"This model cannot learn the new columns {listed(new)}: that needs a new plan. A Grid "
            "keeps its axes, and a Pyramid's plan is final with replan=False, after merge and in "
            "an empty_copy. Drop the columns, set schema_changes='warn', or call fit."
        )
    return reader.using(widened(reader.schema, table, column_kinds))
