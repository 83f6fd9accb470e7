"""Families of candidate lattices, and the tools that tune and blend them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.lattices.nested.base import Lattice
from dill_learn._pyramid.planning.constants import SELECTION, SIZE
from dill_learn._pyramid.planning.holdout import Holdout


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
        return self.expected_rows > SIZE.large_rows

    @property
    def lean(self) -> bool:
        """Whether time or memory is short, so that a few sparse lattices are the better buy."""
        return self.large or self.budget < SIZE.lean_row_bytes * self.expected_rows

    @property
    def aim(self) -> float:
        """The bytes that one kind of cell should come to: in proportion to the rows, and past
        the budget only so far that coarsening has some choice."""
        return min(
            SIZE.overshoot * self.budget,
            self.portion * (SIZE.base_bytes + SIZE.row_bytes * self.expected_rows),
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
    steadied = products + np.diag(
        np.diag(products) * SELECTION.weight_prior_rows / len(weight) + 1e-12
    )
    factor = np.linalg.cholesky(steadied / steadied.max())
    weights = optimize.nnls(factor.T, np.linalg.solve(factor, np.ones(len(factor))))[0]
    weights /= weights.sum()
    return weights, float(weights @ products @ weights)


def earns_its_place(
    holdout: Holdout, requirements: Requirements, loss: float, loss_without: float
) -> bool:
    """Whether a gain is worth the time and memory of more lattices. Large data asks for more."""
    least, most = holdout.spread / SELECTION.solved_ratio, holdout.spread / SELECTION.noisy_ratio
    gain = SELECTION.large_family_gain if requirements.large else SELECTION.family_gain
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
