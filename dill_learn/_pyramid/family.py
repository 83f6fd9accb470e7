"""Families of candidate members, and the tools that tune and blend them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from dill_learn._lattice.jit import Floats1, Floats2
from dill_learn._pyramid.member import Member
from dill_learn._pyramid.trial import Trial


@dataclass(frozen=True)
class Brief:
    """What a generation is planned for.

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
        return self.expected_rows > 150_000

    @property
    def lean(self) -> bool:
        """Whether time or memory is short, so that a few sparse lattices are the better buy."""
        return self.large or self.budget < 500 * self.expected_rows

    @property
    def aim(self) -> float:
        """The bytes that one kind of cell should come to: in proportion to the rows, and past
        the budget only so far that coarsening has some choice."""
        return min(3.0 * self.budget, self.portion * (100e6 + 180.0 * self.expected_rows))

    def allows(self, kind: str) -> bool:
        return self.cell in ("auto", kind)


class Family(NamedTuple):
    """Members of one kind, whose weights sum to 1, and their prediction of the held-out rows."""

    members: list[Member]
    predicted: Floats2


def descend(
    loss: Callable[[tuple[int, ...]], float], n_settings: int, reach: int, least_gain: float = 1e-3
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


def blend_weights(trial: Trial, predictions: Sequence[Floats2]) -> tuple[Floats1, float]:
    """The convex weights with the least loss, and that loss. Few rows pull the weights together."""
    weight = trial.held_targets.weight
    root = np.sqrt(weight / weight.sum())[:, None]
    errors = np.array([((p - trial.truth) * root).ravel() for p in predictions])
    products = errors @ errors.T
    steadied = products + np.diag(np.diag(products) * 10 / len(weight) + 1e-12)
    factor = np.linalg.cholesky(steadied / steadied.max())
    weights = optimize.nnls(factor.T, np.linalg.solve(factor, np.ones(len(factor))))[0]
    weights /= weights.sum()
    return weights, float(weights @ products @ weights)


def earns_its_place(trial: Trial, brief: Brief, loss: float, loss_without: float) -> bool:
    """Whether a gain is worth the time and memory of more lattices. Large data asks for more."""
    least = np.clip(loss, trial.spread / 100, trial.spread / 10) * (0.04 if brief.large else 0.01)
    return loss_without - loss > least


def blended(trial: Trial, brief: Brief, families: list[Family]) -> Family:
    """One family from several, given cheapest first, without those that add too little."""
    weights, loss = blend_weights(trial, [family.predicted for family in families])
    for k in reversed(range(len(families))):
        rest = families[:k] + families[k + 1 :]
        if rest:
            other_weights, other_loss = blend_weights(trial, [family.predicted for family in rest])
            if not earns_its_place(trial, brief, loss, other_loss):
                families, weights, loss = rest, other_weights, other_loss
    weights = weights.round(6) / weights.round(6).sum()
    members = [
        replace(member, weight=float(weight * member.weight))
        for family, weight in zip(families, weights, strict=True)
        for member in family.members
    ]
    return Family(members, np.tensordot(weights, [family.predicted for family in families], 1))
