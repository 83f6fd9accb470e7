"""The migrations of the kinds in `kinds/data.py`."""

from typing import Any

from dill_learn._data.notation import GAP_CODES
from dill_learn._format.tree import Migration, StoredRecord


def _schema(fields: dict[str, Any]) -> StoredRecord:
    """Format 2 had a `version` for how values become floats, and kept no unit or precision."""
    first = fields.pop("version", 1) == 1
    fields["category_rule"] = "printed" if first else "trimmed"
    fields["rounds_integers"], fields["sketches_levels"] = first, not first
    unknown = {"unit": None, "bits": None}
    notations = [StoredRecord("notation", unknown)] * len(fields["kinds"])
    # The sketch shows some of the marks for a gap that were learned as categories.
    categories = [j for j, kind in enumerate(fields["kinds"]) if kind == "category"]
    sketch = fields.get("levels")
    for j, codes in zip(categories, () if sketch is None else sketch, strict=False):
        literal = sorted(mark for code, mark in GAP_CODES.items() if code in codes)
        if literal:
            notations[j] = StoredRecord("notation", unknown | {"literal": tuple(literal)})
    return StoredRecord("schema", fields | {"notations": tuple(notations)})


MIGRATIONS: dict[str, Migration] = {"schema": _schema}
