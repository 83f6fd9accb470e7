"""The migrations of the kinds in `kinds/pyramid.py`."""

from typing import Any

from dill_learn._format.tree import Migration, Node


def _plan(fields: dict[str, Any]) -> Node:
    """Format 2 had a field for each kind of part."""

    def present(*names: str) -> tuple[Node, ...]:
        values = [fields.pop(name, None) for name in names]
        return tuple(value for value in values if value is not None)

    fields["parts"] = present("nested", "fading", "keyed", "summed")
    fields["stages"] = present("blend")
    fields["calibration"] = fields.pop("recalibration", None)
    return Node("pyramid-plan", fields)


MIGRATIONS: dict[str, Migration] = {"pyramid-plan": _plan}
