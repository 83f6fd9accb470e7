"""The migrations of the kinds in `kinds/pyramid.py`."""

from typing import Any

import numpy as np

from dill_learn._format.tree import Migration, StoredRecord


def _rbf_share(nested: StoredRecord | None) -> float:
    """In format 2, only an rbf cell left a new category to its keyed cell."""
    share = 0.0
    for ensemble in nested.fields["ensembles"] if nested else ():
        for lattice in ensemble.fields["mixture"].fields["lattices"]:
            if lattice.kind == "rbf-lattice":
                share += ensemble.fields["share"] * lattice.fields["weight"]
    return share


def _plan(fields: dict[str, Any]) -> StoredRecord:
    """Format 2 had a field for each kind of part."""

    def present(*names: str) -> tuple[StoredRecord, ...]:
        values = [fields.pop(name, None) for name in names]
        return tuple(value for value in values if value is not None)

    if fields.get("blend"):
        fields["blend"].fields["handover"] = _rbf_share(fields.get("nested"))
    fields["parts"] = present("nested", "fading", "keyed", "summed")
    fields["stages"] = present("blend")
    fields["calibration"] = fields.pop("recalibration", None)
    return StoredRecord("pyramid-plan", fields)


def _spread(fields: dict[str, Any]) -> StoredRecord:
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
    return StoredRecord("intervals", intervals)


def _mixture(fields: dict[str, Any]) -> StoredRecord:
    if fields["calibration"].kind == "intervals":
        fields["intervals"], fields["calibration"] = fields["calibration"], None
    return StoredRecord("mixture", fields)


def _blend(fields: dict[str, Any]) -> StoredRecord:
    """An export kept no weights of leaves."""
    if not fields["leaf_weights"].size:
        fields["leaf_weights"] = np.ones(fields["trees"].fields["values"].shape[:2])
    return StoredRecord("blend", fields)


def _domain(fields: dict[str, Any]) -> StoredRecord:
    """Format 2 also kept the share of validation rows that lay outside, and knew no categories."""
    fields.pop("strays", None)
    return StoredRecord("domain", fields | {"closed": False})


MIGRATIONS: dict[str, Migration] = {
    "pyramid-plan": _plan,
    "spread": _spread,
    "mixture": _mixture,
    "blend": _blend,
    "domain": _domain,
    "rbf-lattice": lambda fields: StoredRecord("rbf-lattice", fields | {"on_rows": True}),
}
