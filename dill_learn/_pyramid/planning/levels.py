"""How deep nested lattices go: what each level will cost, and the sizes that a family can have."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dill_learn._core.index import numbered
from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._pyramid.lattices.nested.base import Lattice
from dill_learn._pyramid.lattices.nested.geometry import levels_of
from dill_learn._pyramid.planning.family import Family
from dill_learn._pyramid.planning.holdout import FittedLattice, Holdout
from dill_learn._pyramid.planning.search import Search

_TRIAL_BYTES = 2**29  # The most that a family may take while it is tried, whatever the budget.
_CELL_GROWTH = 0.8  # Damps the Good-Turing forecast of new cells, whose rate falls as they fill.
_SIZE_STEP = 2  # In bits of depth, between the sizes that are tried: about a level of each lattice.
_HOPELESS_LOSS = 1.25  # Times the deepest size's. No saving repays more, so no coarser is tried.


class Costed(NamedTuple):
    """A lattice, and the bytes of each of its levels: in a trial, and with the expected rows."""

    lattice: Lattice
    trial_bytes: Floats1
    expected_bytes: Floats1


def deepest(search: Search, width: int, count: int, beyond_rows: float) -> float:
    """The depth to grow to: by the rows expected, unless the cells would clearly not fit."""
    requirements = search.requirements
    depth = np.log2(requirements.expected_rows) + beyond_rows
    cells = requirements.aim / (count * SumTable.bytes_per_cell(width))
    if cells <= 2 * requirements.expected_rows:
        depth = min(depth, np.log2(cells + 1) + 1)
    return float(depth)


def costed(search: Search, holdout: Holdout, lattices: Sequence[Lattice]) -> list[Costed]:
    """Cells are counted by their keys, so that none is made before it is known to fit."""
    growth = max(1.0, search.requirements.expected_rows / len(holdout.view))

    def counted(lattice: Lattice) -> Costed:
        n_levels = len(lattice.geometry)
        rows, keys = numbered(lattice.geometry.keys(holdout.view).reshape(-1))
        weights = np.bincount(rows, np.tile(holdout.targets.weight, n_levels))
        level = levels_of(keys)
        cells = np.bincount(level, minlength=n_levels)
        # By Good and Turing, the share of cells with one row is how fast new cells still come.
        lone = np.bincount(level, weights <= holdout.unit, n_levels) / np.maximum(cells, 1)
        nbytes: Floats1 = cells.astype(np.float64)
        nbytes *= SumTable.bytes_per_cell(lattice.width(holdout.targets.n_outputs))
        return Costed(lattice, nbytes, nbytes * growth ** (_CELL_GROWTH * lone))

    return in_threads(counted, lattices, holdout.threads)


def affordable(search: Search, lattices: Sequence[Costed], count: int) -> list[Costed]:
    """Without the levels that would take `count` such lattices past what they may take."""
    depths = np.concatenate([one.lattice.geometry.depths for one in lattices])
    order, scale = np.argsort(depths, kind="stable"), count / len(lattices)
    trial = scale * np.concatenate([one.trial_bytes for one in lattices])[order].cumsum()
    expected = scale * np.concatenate([one.expected_bytes for one in lattices])[order].cumsum()
    fits = (trial <= _TRIAL_BYTES) & (expected <= search.requirements.aim)
    depth = depths[order][fits].max(initial=0.0)
    return [one._replace(lattice=_cut(one.lattice, depth)) for one in lattices]


def _cut(lattice: Lattice, depth: float) -> Lattice:
    """Without the levels finer than `depth`. It keeps one below its root."""
    return lattice.first(max(2, int((lattice.geometry.depths <= depth).sum())))


def sizes(search: Search, fitted: Sequence[FittedLattice], costs: Sequence[Costed]) -> list[Family]:
    """The family at ever coarser depths, and perhaps with half its lattices; the largest first."""
    holdout, requirements, families = search.holdout, search.requirements, []
    # A lean plan has few lattices as it is.
    halves = len(fitted) >= 4 and not (requirements.n_lattices or requirements.lean)
    count = len(fitted) // 2 if halves else len(fitted)
    depth = max(one.lattice.geometry.depths[-1] for one in fitted)
    most_loss = np.inf
    while True:
        cut = [one._replace(lattice=_cut(one.lattice, depth)) for one in fitted]
        predicted = first = holdout.predict(cut[:count])
        if halves:
            predicted = first + (holdout.predict(cut[count:]) - first) * (1 - count / len(cut))
        loss = holdout.loss(predicted)
        if loss > most_loss:
            break
        families.append(_family(search, fitted, costs, depth, predicted))
        if halves:
            families.append(_family(search, fitted[:count], costs[:count], depth, first))
        if depth <= _SIZE_STEP:
            break
        most_loss, depth = min(most_loss, _HOPELESS_LOSS * loss), depth - _SIZE_STEP
    return sorted(families, key=lambda family: -family.nbytes)


def _family(
    search: Search,
    fitted: Sequence[FittedLattice],
    costs: Sequence[Costed],
    depth: float,
    predicted: Floats2,
) -> Family:
    """Lattices that `predicted` this at a `depth`, with the further levels that the rows still to
    come will fill as well."""
    if not search.ahead:
        depth += np.log2(search.growth)
    lattices, nbytes = [], 0.0
    for one, cost in zip(fitted, costs, strict=True):
        lattice = _cut(one.lattice, depth)
        geometry = replace(lattice.geometry, newcomer_level=(len(lattice.geometry) + 1) // 2)
        lattices.append(replace(lattice, geometry=geometry, weight=1 / len(fitted)))
        nbytes += cost.expected_bytes[: len(geometry)].sum()
    return Family(lattices, predicted, nbytes)
