"""Support: the weight of the learned rows that stand behind an answer."""

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.graph.base import Rows
from dill_learn._pyramid.graph.fading import FadingAnswer
from dill_learn._pyramid.graph.nested import mixtures_in
from dill_learn._pyramid.graph.stage import Formula, PlanParts
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import WordLattice


def support(graph: Formula, rows: Rows, plan: PlanParts) -> Floats1:
    """A geometric mean of the nested lattices' support and the rows of each ID, which count for as
    much as their columns matter."""
    if isinstance(graph.first, FadingAnswer):
        return graph.first.cells.fading.support(rows.tables, rows.X)
    nested = np.ones(len(rows)) if graph.first is None else np.zeros(len(rows))
    for node, share in mixtures_in(graph.first, rows) if graph.first else ():
        view = rows[node.view]
        inside = ~node.ensemble.domain.beyond(view.values)
        nested += share * inside * node.mixture.support(rows.tables, view)
    blend, keyed = plan.get(Blend), plan.get(Keyed)
    if blend is None or keyed is None:
        return nested
    logs, left = np.zeros(len(rows)), 1.0
    for lattice in keyed.lattices:
        column, *others = lattice.columns
        if others or lattice.kind != ("words" if column in keyed.worded else "keyed"):
            continue
        weight = (1 - blend.nested_share) * blend.importances[column]
        logs += weight * np.log1p(rows_in_cell(lattice, rows))
        left -= weight
    return np.where(nested > 0, np.expm1(logs + left * np.log1p(nested)), 0.0)


def rows_in_cell(lattice: KeyedLattice, rows: Rows) -> Floats1:
    table = rows.tables[lattice.name]
    if not len(table):
        return np.zeros(len(rows))
    if isinstance(lattice, WordLattice):
        return lattice.support(table, rows.X)
    found = table.find(lattice.keys(rows.X))
    return np.where(found >= 0, table.sums[found, 0], 0.0).clip(0)
