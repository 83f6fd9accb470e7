"""Columns, labels and texts."""

from dill_learn._format.kind import Kind

KINDS = (
    Kind(
        "reader",
        "_engine.reader.Reader",
        "schema classify target drop_missing seed owner loss strict",
    ),
    Kind(
        "schema",
        "_data.schema.Schema",
        "names kinds zones declared version wide numbered outputs levels words finds_words sparse "
        "ordinary n_added",
    ),
    Kind("classes", "_engine.classes.Classes", "labels"),
    Kind("bags", "_core.bags.Bags", "columns codes tokens"),
    Kind("tokens", "_core.bags.Tokens", "starts keys values"),
)
