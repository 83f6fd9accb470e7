"""The parameters that speak of columns: `schema_changes`, `column_kinds` and `monotonic_cst`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dill_learn import _data as tables
from dill_learn._core.warn import warn
from dill_learn._data.constraints import constraints_of, keeping_order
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
    awaited = [key for key in column_kinds if isinstance(key, str) and key not in present]
    if awaited:
        warn(f"column_kinds names {listed(awaited)}, which X lacks. It will apply if they come.")
    return {key: kind for key, kind in column_kinds.items() if key not in awaited}


def constrained(schema: tables.Schema, monotonic_cst: Any, planner: Planner) -> tables.Schema:
    """The schema of a new model, with its constraints."""
    monotonic = constraints_of(monotonic_cst, schema)
    if not monotonic:
        return schema
    if not planner.keeps_constraints:
        raise ValueError(
            "monotonic_cst can be guaranteed only by a Pyramid with cell='auto', without "
            "forgetting. A Grid, other cells and forgetting average rows, which keeps no order."
        )
    return keeping_order(replace(schema, monotonic=monotonic))


def require_same_constraints(schema: tables.Schema, monotonic_cst: Any) -> None:
    if constraints_of(monotonic_cst, schema) != schema.monotonic:
        raise ValueError(
            "monotonic_cst has changed since this model began, and its plan keeps only the "
            "constraints that it began with. Set it back, or call fit."
        )


def with_new_columns(reader: Reader, planner: Planner, table: Any, column_kinds: Any) -> Reader:
    """The reader for a call that learns every column of `table`, which may have no rows."""
    if reader.target is not None and reader.target in labels_of(table):
        table = tables.pop_column(table, reader.target)[0]
    new = new_names(reader.schema, table)
    if not new:
        return reader
    if not planner.takes_columns:
        raise ValueError(
            f"This model cannot learn the new columns {listed(new)}: that needs a new plan. A Grid "
            "keeps its axes, and a Pyramid's plan is final with replan=False, after merge and in "
            "an empty_copy. Drop the columns, set schema_changes='warn', or call fit."
        )
    return reader.using(widened(reader.schema, table, column_kinds))
