"""Mixing families of nested lattices, each at the size that repays its cost, or not at all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.planning_log import Gain, Log
from dill_learn._pyramid.planning.family import Family
from dill_learn._pyramid.planning.holdout import Holdout
from dill_learn._pyramid.planning.search import Search

# The share of the loss that repays a family's time, and that of its finest levels. On large data,
# where learning outweighs planning, both cost more.
_FAMILY_COST, _LEVELS_COST, _LARGE_COST_RATIO = 0.01, 0.001, 4
# Costs are shares of a loss within these shares of a constant's: a greater one is mostly noise,
# and a smaller one leaves nothing worth paying for.
_LOSS_AT_STAKE = 0.01, 0.1
# Of the loss, or of the part of it that is explained if that is less: what a family seems to add to
# the pilot's few trees, and would not add to all of them.
_ROUGHNESS = 0.015
_LEAST_SAY = 0.3  # Lattices also learn between blends, count support, and take in new classes.
_WEIGHT_PRIOR_ROWS = 10  # Pulls the families' weights together when validation rows are few.


def mixing_weights(holdout: Holdout, predictions: Sequence[Floats2]) -> tuple[Floats1, float]:
    """The convex weights with the least loss, and that loss."""
    weight = holdout.validation_targets.weight
    root = np.sqrt(weight / weight.sum())[:, None]
    errors = np.array([((p - holdout.truth) * root).ravel() for p in predictions])
    products = errors @ errors.T
    steadied = products + np.diag(np.diag(products) * _WEIGHT_PRIOR_ROWS / len(weight) + 1e-12)
    factor = np.linalg.cholesky(steadied / steadied.max())
    weights = optimize.nnls(factor.T, np.linalg.solve(factor, np.ones(len(factor))))[0]
    weights /= weights.sum()
    return weights, float(weights @ products @ weights)


def mixed_loss(holdout: Holdout, families: Sequence[Family]) -> float:
    return mixing_weights(holdout, [family.predicted for family in families])[1]


def say_of(search: Search, families: Sequence[Family]) -> float:
    """The weight that these families would have together, beside the search's rival."""
    if search.rival is None:
        return 1.0
    predictions = [search.rival, *(family.predicted for family in families)]
    return float(1 - mixing_weights(search.holdout, predictions)[0][0])


def _cost(search: Search, loss: float, time_cost: float, nbytes: float, say: float = 1.0) -> float:
    """What time and bytes come to, in the units of the `loss`. A blend gains only the square of the
    lattices' `say` times what they do, so the less they have, the dearer they are."""
    requirements, spread = search.requirements, search.holdout.spread
    if requirements.large:
        time_cost *= _LARGE_COST_RATIO
    at_stake = np.clip(loss, _LOSS_AT_STAKE[0] * spread, _LOSS_AT_STAKE[1] * spread)
    at_stake /= max(say, _LEAST_SAY) ** 2
    return float(at_stake * (time_cost + requirements.cost_of(nbytes, search.n_signals)))


def repays(
    search: Search, log: Log, candidate: str, loss: float, loss_without: float, nbytes: float = 0.0
) -> bool:
    """Whether another family of lattices is kept. Even by chance, a mixture loses nothing by one
    more member, so only its cost counts."""
    cost = _cost(search, loss, _FAMILY_COST, nbytes) / max(loss_without, 1e-300)
    gain = Gain(loss_without - loss).over(loss_without)
    return log.weigh(candidate, gain, cost, "the nested lattices' loss")


def adds_enough(
    search: Search, log: Log, candidate: str, family: Family, others: list[Family]
) -> bool:
    """Whether a family is kept beside the `others`, and beside the search's rival if it has one."""
    holdout = search.holdout
    if search.rival is None:
        losses = mixed_loss(holdout, [*others, family]), mixed_loss(holdout, others)
        return repays(search, log, candidate, *losses, family.nbytes)
    others = [Family([], search.rival, 0.0), *others]
    loss = mixed_loss(holdout, [*others, family])
    loss_without = mixed_loss(holdout, others)
    cost = _cost(search, loss, _FAMILY_COST, family.nbytes)
    cost += _ROUGHNESS * max(min(loss, holdout.spread - loss), 0.0)
    gain = Gain(loss_without - loss).over(loss_without)
    return log.weigh(candidate, gain, cost / max(loss_without, 1e-300), "a rough blend's loss")


def _best_size(search: Search, sizes: Sequence[Family], others: list[Family], say: float) -> Family:
    """The smallest of the `sizes` that no larger one beats by more than it costs."""
    losses = [mixed_loss(search.holdout, [*others, size]) for size in sizes]
    least = min(losses)
    priced = [
        loss + _cost(search, least, 0.0, size.nbytes, say)
        for size, loss in zip(sizes, losses, strict=True)
    ]
    bar = min(priced) + _cost(search, least, _LEVELS_COST, 0.0)
    return [size for size, loss in zip(sizes, priced, strict=True) if loss <= bar][-1]


def mixed(search: Search, candidates: dict[str, list[Family]], log: Log) -> Family:
    """One family from several.

    candidates : by name, the cheapest kind first; each in several sizes, the largest first.
    """
    holdout = search.holdout
    chosen = {name: sizes[0] for name, sizes in candidates.items()}
    say = say_of(search, list(chosen.values()))
    for name, sizes in reversed(candidates.items()):
        others = [family for other, family in chosen.items() if other != name]
        family = chosen[name] = _best_size(search, sizes, others, say)
        if not others:
            log.note(name, True, "No other kind of nested cell is left.")
            continue
        if not adds_enough(search, log, name, family, others):
            del chosen[name]
    families = list(chosen.values())
    predictions = [family.predicted for family in families]
    weights = mixing_weights(holdout, predictions)[0].round(6)
    weights /= weights.sum()
    lattices = [
        replace(lattice, weight=float(weight * lattice.weight))
        for family, weight in zip(families, weights, strict=True)
        for lattice in family.lattices
    ]
    nbytes = sum(family.nbytes for family in families)
    return Family(lattices, np.tensordot(weights, predictions, 1), nbytes)
