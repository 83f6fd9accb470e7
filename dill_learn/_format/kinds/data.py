"""Columns, labels and texts."""

from typing import Any

from dill_learn._format.kind import Kind


def _fitting_columns(fields: dict[str, Any]) -> None:
    n_columns, tags = len(fields["kinds"]), fields.get("tags", ())
    runs = [*fields.get("vectors", ()), *((start, 1 + len(flagged)) for start, flagged in tags)]
    inside = all(0 <= start < start + width <= n_columns for start, width in runs)
    if not inside or len(fields.get("notations", ())) > n_columns:
        raise ValueError("its notations, vectors or tags do not match its columns")


KINDS = (
    Kind(
        "reader",
        "_engine.reader.Reader",
        "schema classify target drop_missing seed owner loss strict",
    ),
    Kind(
        "schema",
        "_data.schema.Schema",
        "names kinds zones declared wide numbered outputs levels words finds_words sparse ordinary "
        "n_added notations target_unit vectors tags category_rule rounds_integers sketches_levels "
        "monotonic",
        pickled="undecided",
        check=_fitting_columns,
    ),
    Kind("notation", "_data.notation.Notation", "unit mark missing literal digits bits"),
    Kind("classes", "_engine.classes.Classes", "labels"),
    Kind("bags", "_core.bags.Bags", "columns codes tokens"),
    Kind("tokens", "_core.bags.Tokens", "starts keys values"),
)
