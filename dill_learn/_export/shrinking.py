"""From a plan and its cells to those of an export, one table at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dill_learn._core.table import SumTable
from dill_learn._engine.plan import Plan
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import Store
from dill_learn._export.coded import CodedTable, SolvedKeyedLattice, rounded
from dill_learn._export.pruning import solved
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.lattices.keyed.linear import KeyedLinearLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble, Mixture
from dill_learn._pyramid.lattices.nested.landmarks import off_rows
from dill_learn._pyramid.lattices.nested.linear import LinearLattice
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice
from dill_learn._pyramid.lattices.nested.vector import VectorLattice
from dill_learn._pyramid.lattices.recent import TIMES, Recent
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.trees import Trees

#: The mean square by which pruning may move a nested lattice's outputs: of a regressor, in
#: variances of the target; of a classifier, summed over the shares of the classes.
TOLERANCES = {"regression": 0.001, "classes": 0.002}
_MOST_LENIENCY = 8.0  # Times the tolerance, for a lattice that has little say in the answer.
_FEW_ROWS = 4.5  # The exact sums of so few could give one of them away.
_FADED = 0.001  # Of an ordinary row.
_LEAF_BITS, _WEIGHT_BITS = 12, 4


def shrunk(plan: Plan, store: Store, row_weight: float) -> tuple[Plan, dict[str, Any]]:
    """The plan and the tables of an export. Raises ValueError if there can be none.

    row_weight : the mean weight of the rows that were learned.
    """
    if not isinstance(plan, PyramidPlan):
        return plan, _grid_tables(plan, store)
    if plan.hosted:
        raise _hosting(plan)
    shrinking = _Shrinking(
        plan, lambda name: plan.tables.readable(store.table(name), name), _FEW_ROWS * row_weight
    )
    return shrinking.plan(), shrinking.tables


def _hosting(plan: Plan) -> ValueError:
    return ValueError(
        f"A model whose cells are {plan.describe()['cell']} cannot be exported: such cells are "
        "Python objects or training rows, and an export holds neither. Use a built-in cell, or "
        "serve the checkpoint with dill_learn.load."
    )


def _grid_tables(plan: Any, store: Store) -> dict[str, Any]:
    """A grid's cells are as many as its user chose, and are kept as they are."""
    from dill_learn.cells._compiled import CompiledCell  # It loads scikit-learn.

    rules = plan.rules
    if not isinstance(rules.cell, CompiledCell):
        raise _hosting(plan)
    used = rules.cell, rules.neighborhood, rules.similarity, rules.targets, rules.projection
    for part in (*used, plan.space.transformer):
        if part is not None and not type(part).__module__.startswith("dill_learn."):
            raise ValueError(
                f"This Grid cannot be exported: it uses {part!r}, and an export names no code "
                "from outside dill_learn. Serve the checkpoint with dill_learn.load."
            )
    return Shard.join(store.shards()).tables


def _trees(trees: Trees) -> Trees:
    return Trees(trees.splits, rounded(trees.values, _LEAF_BITS))


class _Shrinking:
    """Parts that it does not know keep their sums as they are."""

    def __init__(self, plan: PyramidPlan, read: Callable[[str], SumTable], few: float) -> None:
        self._plan, self._read, self._few = plan, read, few
        self.tables: dict[str, Any] = {}

    def plan(self) -> PyramidPlan:
        plan, blend = self._plan, self._plan.blend
        changed: dict[str, Any] = {}
        if plan.nested:
            ensembles = tuple(map(self._ensemble, plan.ensembles))
            changed["nested"] = replace(plan.nested, ensembles=ensembles)
        if blend:
            changed["blend"] = replace(
                blend,
                trees=_trees(blend.trees),
                leaf_weights=rounded(blend.leaf_weights, _WEIGHT_BITS),
            )
            changed["keyed"] = plan.keyed and self._keyed(plan.keyed, blend)
            changed["summed"] = plan.summed and self._summed(plan.summed)
        recent = plan.get(Recent)
        if recent:
            changed["recent"] = self._recent(recent)
        for part in plan.parts:
            if any(type(part) is type(new) for new in changed.values()):
                continue
            for name in part.widths(plan.n_outputs):
                table = self._read(name)
                coded = part is not plan.fading
                self.tables[name] = CodedTable.of(table.keys, table.values) if coded else table
        return replace(plan.having(*changed.values()), window=None)

    def _ensemble(self, ensemble: Ensemble) -> Ensemble:
        calendar = ensemble.calendar
        if calendar:
            self.tables[calendar.name] = CodedTable.rounding(self._read(calendar.name), self._few)
        return replace(
            ensemble,
            mixture=self._mixture(ensemble.mixture),
            dated=ensemble.dated and self._mixture(ensemble.dated),
        )

    def _mixture(self, mixture: Mixture) -> Mixture:
        plan, lattices = self._plan, []
        weighed = [lattice for lattice in mixture.lattices if lattice.weight]
        say = float(plan.blend.weights[:, 0].max()) if plan.blend else 1.0
        tolerance = TOLERANCES["classes" if plan.classify else "regression"]
        for lattice in weighed:
            shrunk_lattice: Any = lattice
            table: Any = self._read(lattice.name)
            if isinstance(lattice, VectorLattice | LinearLattice):
                leniency = 1 / max(say * lattice.weight * len(weighed), 1 / _MOST_LENIENCY)
                shrunk_lattice, table = solved(
                    lattice, table, plan.n_outputs, tolerance * leniency, self._few
                )
            elif isinstance(lattice, RbfLattice) and lattice.on_rows:
                shrunk_lattice, table = off_rows(lattice, table)
            lattices.append(shrunk_lattice)
            self.tables[lattice.name] = table
        return replace(mixture, lattices=tuple(lattices))

    def _keyed(self, keyed: Keyed, blend: Blend) -> Keyed:
        lattices = list(keyed.lattices)
        for j, lattice in enumerate(keyed.lattices):
            table = self._read(lattice.name)
            if isinstance(lattice, KeyedLinearLattice):
                shrinkage = float(blend.terms.shrinkage[j])
                lattices[j], coded = SolvedKeyedLattice.of(lattice, table, shrinkage)
            else:
                coded = CodedTable.rounding(table, self._few)
            self.tables[lattice.name] = coded
        return replace(keyed, lattices=tuple(lattices))

    def _recent(self, recent: Recent) -> Recent:
        """Sums that have faded to next to nothing are 0, so that more cells are alike."""
        for lattice in recent.lattices:
            table = self._read(lattice.name)
            weights = np.abs(table.values) * recent.discount_now(table.width) / recent.unit
            table = SumTable.of(table.keys, table.values * (weights > _FADED))
            self.tables[lattice.name] = CodedTable.rounding(table, self._few)
        self.tables[TIMES] = CodedTable.of(np.empty(0, np.uint64), np.empty((0, 1)))
        return recent

    def _summed(self, summed: Summed) -> Summed:
        """Its table has each cell's whole step, so it need not learn."""
        self.tables[summed.name] = self._read(summed.name)
        leaf_weights = rounded(summed.leaf_weights, _WEIGHT_BITS)
        return replace(summed, trees=_trees(summed.trees), leaf_weights=leaf_weights, step=None)
