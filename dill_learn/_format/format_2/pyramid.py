"""The migrations of the kinds in `kinds/pyramid.py`."""

from typing import Any

import numpy as np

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


def _spread(fields: dict[str, Any]) -> Node:
    """A mixture's intervals were a kind of their own, with evenly spaced quantiles."""
    quantiles = fields["quantiles"]
    intervals = {
        "unit": np.ones(len(quantiles)),
        "knots": fields["knots"],
        "sizes": fields["errors"],
        "noise": (),
        "quantiles": quantiles,
        "shares": np.linspace(0, 1, quantiles.shape[1]),
    }
    return Node("intervals", intervals)


def _mixture(fields: dict[str, Any]) -> Node:
    if fields["calibration"].kind == "intervals":
        fields["intervals"], fields["calibration"] = fields["calibration"], None
    return Node("mixture", fields)


def _blend(fields: dict[str, Any]) -> Node:
    """An export kept no weights of leaves."""
    if not fields["leaf_weights"].size:
        fields["leaf_weights"] = np.ones(fields["trees"].fields["values"].shape[:2])
    return Node("blend", fields)


MIGRATIONS: dict[str, Migration] = {
    "pyramid-plan": _plan,
    "spread": _spread,
    "mixture": _mixture,
    "blend": _blend,
    "rbf-lattice": lambda fields: Node("rbf-lattice", fields | {"on_rows": True}),
}
