"""The migrations of the kinds in `kinds/planning.py`."""

from typing import Any

import numpy as np

from dill_learn._core.extremes import RUNS
from dill_learn._format.format_2.unsolved import UnsolvedSummed
from dill_learn._format.tree import Migration, Rewriter, StoredRecord, build


def _summed(fields: dict[str, Any]) -> Any:
    """Format 2 kept rows for the Hessian, and solved the step whenever it was asked."""
    for name in ("damping", "rough"):
        del fields[name]
    reference, weight = fields.pop("reference"), fields.pop("reference_weight")
    deferring, trees = fields.pop("deferring"), Rewriter(build)(fields["trees"])
    leaf_weights = np.ones(trees.values.shape[:2])
    if reference.size:
        if reference.ndim != 2 or trees.axes.max(initial=0) >= len(reference):
            raise ValueError("its rows for the Hessian lack an axis that its trees read")
        counted = weight if len(weight) == reference.shape[1] else np.ones(reference.shape[1])
        leaf_weights = trees.leaf_weights(reference, counted)
    fields |= {"leaf_weights": leaf_weights, "step": None}
    if not len(weight):
        return StoredRecord("summed", fields)
    return UnsolvedSummed(
        **Rewriter(build)(fields), reference=reference, weight=weight, deferring=deferring
    )


def _planner(fields: dict[str, Any]) -> StoredRecord:
    """Format 2 counted the news of each kind, where a review now finds them all."""
    for name in ("planned_kinds", "news", "arrival"):
        fields.pop(name, None)
    return StoredRecord("pyramid-planner", fields)


def _extremes(fields: dict[str, Any]) -> StoredRecord:
    """Format 2 had only the first values of each end. The rows between them become one run."""
    values, counts, n_rows = fields["values"], fields["counts"], fields["n_rows"]
    runs = np.full((3, len(values), 2, RUNS), -np.inf)
    runs[2] = 0.0
    for j, end in np.ndindex(len(values), 2):
        known: dict[float, float] = {}
        for side, sign in (end, 1), (1 - end, -1):
            filled = counts[j, side] > 0
            known |= dict(zip(sign * values[j, side, filled], counts[j, side, filled], strict=True))
        lines = [(value, value, count) for value, count in known.items()]
        high, low = values[j, end, -1], -values[j, 1 - end, -1]
        if low < high and (n_between := n_rows - sum(known.values())) > 0:
            lines.append((np.nextafter(high, low), np.nextafter(low, high), n_between))
        runs[:, j, end, : len(lines)] = np.transpose(sorted(lines, reverse=True))
    named = dict(zip(("values", "inner", "counts"), runs, strict=True))
    return StoredRecord("extremes", fields | named)


MIGRATIONS: dict[str, Migration] = {
    "summed": _summed,
    "pyramid-planner": _planner,
    "extremes": _extremes,
}
