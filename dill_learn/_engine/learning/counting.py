"""The rows and the weight that a model holds after a call. `sign` is -1 to unlearn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dill_learn._engine.classes import Classes
from dill_learn._engine.model import ModelState
from dill_learn._engine.survey import Receipt, Survey


def totals_after(
    totals: np.ndarray, classes: Classes | None, receipts: Sequence[Receipt], sign: float
) -> np.ndarray:
    """The weight of each class, once the parts with these receipts are counted."""
    totals = totals.copy()
    for receipt in receipts:
        if classes is None or receipt.labels is None:
            totals += sign * receipt.totals
            continue
        position = classes.position_of_only(receipt.labels)
        if position is None:
            totals[classes.positions_of(receipt.labels)] += sign * receipt.totals
        else:
            totals[position] += sign * receipt.totals[0]
    return totals


def within_window(state: ModelState, found: Survey, sign: float) -> ModelState:
    """The state of a model whose rows expire, with the counts of those that are left."""
    assert state.timing is not None
    timing = state.timing.counting(found.periods, state.classes, sign)
    totals = timing.counts.totals(len(state.totals))
    return replace(state, timing=timing, n_rows=timing.counts.n_rows, totals=totals)
