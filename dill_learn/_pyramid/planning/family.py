"""Families of candidate lattices, and the tools that tune and blend them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.lattices.nested.base import Lattice
from dill_learn._pyramid.planning.holdout import Holdout

_LARGE_ROWS = 150_000  # Above this, learning outweighs planning, and costly cells must gain more.
_LEAN_ROW_BYTES = 500  # With less budget for each row, many fine lattices would only be coarsened.
_BASE_BYTES = 100e6  # What one kind of cell aims at, however few the rows.
_ROW_BYTES = 180.0  # What it adds to that for each row.
_OVERSHOOT = 3.0  # How many times the budget it may aim at, so that coarsening has some choice.
_FAMILY_GAIN = 0.01  # The share of the loss that another family of lattices must save.
_LARGE_FAMILY_GAIN = 0.04  # On large data it costs more.
NOISY_RATIO = 10  # Those shares are of at most the spread over this, since the rest may be noise.
_SOLVED_RATIO = 100  # A family's is of at least the spread over this, so a tiny loss buys nothing.
_WEIGHT_PRIOR_ROWS = 10  # Pulls the families' weights together when held-out rows are few.


@dataclass(frozen=True)
class Requirements:
    """What an ensemble is planned for.

    cell : the one kind of cell allowed, or "auto".
    expected_rows : how many rows it is likely to learn.
    budget : bytes for its cells.
    portion : how much of the usual size to aim at, where other lattices learn the same rows.
    trickle : whether rows come a few at a time, so that each call must be cheap.
    """

    cell: str
    n_lattices: int | None
    expected_rows: int
    budget: int
    trickle: bool
    seed: int
    portion: float = 1.0
    streaming: bool = False

    @property
    def large(self) -> bool:
        return self.expected_rows > _LARGE_ROWS

    @property
    def lean(self) -> bool:
        """Whether time or memory is short, so that a few sparse lattices are the better buy."""
        return self.large or self.budget < _LEAN_ROW_BYTES * self.expected_rows

    @property
    def aim(self) -> float:
        """The bytes that one kind of cell should come to: in proportion to the rows, and past
        the budget only so far that coarsening has some choice."""
        return min(
            _OVERSHOOT * self.budget,
            self.portion * (_BASE_BYTES + _ROW_BYTES * self.expected_rows),
        )

    def allows(self, kind: str) -> bool:
        return self.cell in ("auto", kind)


class Family(NamedTuple):
    """Lattices of one kind, whose weights sum to 1, and their prediction of the held-out rows."""

    lattices: list[Lattice]
    predicted: Floats2


def descend(
    loss: Callable[[tuple[int, ...]], float], n_settings: int, reach: int, least_gain: float
) -> tuple[int, ...]:
    """Walk each whole-numbered setting away from 0, by up to `reach`, while the loss falls."""
    best = (0,) * n_settings
    losses = {best: loss(best)}
    for _ in range(2):
        for k in range(n_settings):
            for step in (1, -1):
                while abs(best[k] + step) <= reach:
                    point = (*best[:k], best[k] + step, *best[k + 1 :])
                    if point not in losses:
                        losses[point] = loss(point)
                    if losses[point] >= losses[best] * (1 - least_gain):
                        break
                    best = point
    return best


def blend_weights(holdout: Holdout, predictions: Sequence[Floats2]) -> tuple[Floats1, float]:
    """The convex weights with the least loss, and that loss. Few rows pull the weights together."""
    weight = holdout.held_targets.weight
    root = np.sqrt(weight / weight.sum())[:, None]
    errors = np.array([((p - holdout.truth) * root).ravel() for p in predictions])
    products = errors @ errors.T
    steadied = products + np.diag(np.diag(products) * _WEIGHT_PRIOR_ROWS / len(weight) + 1e-12)
    factor = np.linalg.cholesky(steadied / steadied.max())
    weights = optimize.nnls(factor.T, np.linalg.solve(factor, np.ones(len(factor))))[0]
    weights /= weights.sum()
    return weights, float(weights @ products @ weights)


def earns_its_place(
    holdout: Holdout, requirements: Requirements, loss: float, loss_without: float
) -> bool:
    """Whether a gain is worth the time and memory of more lattices. Large data asks for more."""
    least, most = holdout.spread / _SOLVED_RATIO, holdout.spread / NOISY_RATIO
    gain = _LARGE_FAMILY_GAIN if requirements.large else _FAMILY_GAIN
    return loss_without - loss > np.clip(loss, least, most) * gain


def blended(holdout: Holdout, requirements: Requirements, families: list[Family]) -> Family:
    """One family from several, given cheapest first, without those that add too little."""
    weights, loss = blend_weights(holdout, [family.predicted for family in families])
    for k in reversed(range(len(families))):
        rest = families[:k] + families[k + 1 :]
        if rest:
            other_weights, other_loss = blend_weights(
                holdout, [family.predicted for family in rest]
            )
            if not earns_its_place(holdout, requirements, loss, other_loss):
                families, weights, loss = rest, other_weights, other_loss
    weights = weights.round(6) / weights.round(6).sum()
    lattices = [
        replace(lattice, weight=float(weight * lattice.weight))
        for family, weight in zip(families, weights, strict=True)
        for lattice in family.lattices
    ]
    return Family(lattices, np.tensordot(weights, [family.predicted for family in families], 1))
