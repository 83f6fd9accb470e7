"""The plan of a pyramid, as the engine sees it. `composition.py` has what it is made of."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Messages
from dill_learn._engine.plan import Additive, Census, Coupling, Fetch, Plan
from dill_learn._engine.requests import (
    Contributions,
    Explanation,
    Interval,
    Outline,
    Quantiles,
    Request,
    Support,
)
from dill_learn._engine.shard import Shard
from dill_learn._pyramid import formula, predicting, pruning
from dill_learn._pyramid.composition import Composition
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.graph.base import Node
from dill_learn._pyramid.graph.stage import Formula, Stage
from dill_learn._pyramid.lattices.as_of import AsOf
from dill_learn._pyramid.lattices.hosted import POOLS
from dill_learn._pyramid.lattices.keyed.part import Keyed, KeyedPart
from dill_learn._pyramid.lattices.keyed.words import WordLattice, gains
from dill_learn._pyramid.lattices.part import Part, Tables
from dill_learn._pyramid.lattices.recent import Recent


@dataclass(frozen=True)
class PyramidPlan(Composition, Plan):
    """It hands each job to the tables of its parts and to its hosted estimators, if any."""

    def __getstate__(self) -> dict[str, Any]:
        """Without the graph, which each process makes for itself."""
        return {name: value for name, value in vars(self).items() if name != "graph"}

    def only(self, *members: Part | Stage | None) -> "PyramidPlan":
        """A plan for the same outputs that has these and nothing else."""
        return PyramidPlan(self.classify, self.n_outputs).having(*members)

    @cached_property
    def before_forecast(self) -> Self:
        """The plan for what it says of dates that it has learned. It is only for reading cells."""
        return replace(self.without(Forecast, Recent, AsOf), calibration=None, window=None)

    @cached_property
    def _nbytes(self) -> int:
        parts = sum(part.nbytes(self.n_outputs) for part in self.parts)
        others = (self.hosted, *self.stages, self.intervals)
        return parts + sum(member.nbytes for member in others if member)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def __sizeof__(self) -> int:
        return self.nbytes

    def describe(self) -> dict[str, Any]:
        counts = sum((part.lattice_counts() for part in self.parts), Counter())
        lattices = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        facts: dict[str, Any] = {"layout": "Pyramid", "lattices": lattices}
        for member in (*self.parts, self.hosted, *self.stages):
            if member:
                facts |= member.describe()
        return facts

    @cached_property
    def row_bytes(self) -> float:
        keyed = [part for part in self.parts if isinstance(part, KeyedPart)]
        widths = [width for part in keyed for width in part.widths(self.n_outputs).values()]
        return sum(map(SumTable.bytes_per_cell, widths))

    # Learning.

    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        if self.hosted:
            self.add_updates(shard, self.updates(batch, {}, {})[0])
        else:
            self.tables.learn(shard, batch, threads if len(batch) >= predicting.THREAD_ROWS else 1)

    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        pooled = self.hosted.updates(batch) if self.hosted else {}
        return {**self.tables.updates([batch], answers), **pooled}, 0.0

    def add_updates(self, shard: Shard, updates: Messages) -> None:
        self.tables.add_updates(shard, updates)
        if self.hosted:
            self.hosted.add_updates(shard, updates)

    # Predicting.

    def ask(self, X: Floats2) -> Messages:
        return {**self.tables.ask(X), **(self.hosted.ask(X) if self.hosted else {})}

    def answer(self, shard: Shard, questions: Messages) -> Messages:
        pooled = self.hosted.answer(shard, questions, self.outputs) if self.hosted else {}
        return {**self.tables.answer(shard, questions), **pooled}

    def answers(self, kind: type[Request]) -> bool:
        if kind in (Interval, Quantiles):
            return not self.classify and bool(self.intervals or not self.hosted)
        if kind in (Contributions, Explanation, Outline):
            return not (self.fading or self.hosted)
        return super().answers(kind)

    @cached_property
    def graph(self) -> Formula:
        """The formula of a prediction."""
        return formula.graph_of(self)

    def combine(
        self, X: Floats2, asked: Messages, answers: Messages, request: Request
    ) -> np.ndarray:
        return self.results(self.tables.received(answers), X, request, 1, answers)

    def query(self, shard: Shard, X: Floats2, request: Request, threads: int) -> np.ndarray:
        pooled = None
        if self.hosted and not isinstance(request, Support):
            pooled = self.hosted.answer(shard, self.hosted.ask(X), self.outputs)
        return self.results(self.tables.read(shard), X, request, threads, pooled)

    def results(
        self,
        tables: Tables,
        X: Floats2,
        request: Request,
        threads: int,
        pooled: Messages | None = None,
    ) -> np.ndarray:
        """From readable tables. `pooled` is what hosted estimators said."""
        given: dict[Node, Floats2] = {}
        if self.hosted and pooled:
            outputs, weights = self.hosted.outputs(pooled)
            given = {formula.HOSTED_OUTPUTS: outputs, formula.HOSTED_WEIGHTS: weights}
        return predicting.results(self, self.graph, tables, X, given, request, threads)

    # Keeping within memory.

    def conform(self, shard: Shard) -> None:
        """Also drops the cells that unlearning has emptied."""
        self.tables.conform(shard)
        for name in shard.tables.keys() - self.tables.stored.keys() - {POOLS}:
            del shard.tables[name]
        if self.hosted:
            self.hosted.conform(shard)

    def same_tables(self, previous: Plan) -> bool:
        if not isinstance(previous, PyramidPlan) or previous.hosted is not self.hosted:
            return False
        if previous.tables.stored != self.tables.stored:
            return False
        pairs = [(part, previous.get(type(part))) for part in self.parts]
        return all(before is not None and part.same_tables(before) for part, before in pairs)

    def census(self, shard: Shard) -> Census:
        return self.tables.census(shard) | (self.hosted.census(shard) if self.hosted else {})

    def n_parameters(self, census: Census) -> int:
        pooled = self.hosted.n_parameters(census, self.outputs) if self.hosted else 0
        return self.tables.n_parameters(census) + pooled

    def within(self, census: Census, budget: int) -> tuple[Plan, str]:
        """Hosted estimators get three quarters of the budget."""
        pruned = pruning.pruned(self, budget + self.nbytes)
        if pruned:
            return pruned
        parts, losses = self.tables.within(census, budget // 4 if self.hosted else budget)
        plan = self.having(*parts)
        if self.hosted:
            hosted, loss = self.hosted.within(census, 0.75 * budget, self.outputs)
            if loss:
                plan, losses = replace(plan, hosted=hosted), [*losses, loss]
        return (plan, "; ".join(losses)) if losses else (self, "")

    # What its parts allow.

    @property
    def additive(self) -> Additive | None:
        if self.hosted or not all(part.additive for part in self.parts):
            return None
        return _Sums(self)

    @property
    def coupling(self) -> Coupling | None:
        if self.fading is None:
            return None
        return _InOrder(self.fading.batch_size(self.n_outputs))

    @property
    def cache_headroom(self) -> float | None:
        return self.hosted.headroom if self.hosted else None

    def spanning(self, ends: Floats2) -> "PyramidPlan":
        if self.limits is None:
            return self
        limits = np.array([np.minimum(self.limits, ends)[0], np.maximum(self.limits, ends)[1]])
        return self if np.array_equal(limits, self.limits) else replace(self, limits=limits)

    def importances(self) -> Floats1 | None:
        if self.fading:
            return None
        shares = self.nested.importances() if self.nested else np.zeros(0)
        for stage in self.stages:
            shares = stage.column_shares(shares)
        return shares

    def token_importances(self, column: int, tokens: Keys1, fetch: Fetch) -> Floats1:
        keyed = cast(Keyed, self.keyed)
        lattice = cast(WordLattice, keyed.by_name[f"words-{column}"])
        keys = lattice.cells(tokens)
        table = self.tables.read(fetch({lattice.name: np.unique(keys)}))[lattice.name]
        return gains(table, keys, keyed.unit)


class _InOrder(NamedTuple):
    batch_size: int

    def repeats(self, errors: Sequence[float]) -> bool:
        return False


@dataclass(frozen=True)
class _Sums(Additive):
    plan: PyramidPlan

    @property
    def planned_outputs(self) -> int:
        nested = self.plan.nested.planned_outputs if self.plan.nested else 0
        return max([nested, *(stage.planned_outputs for stage in self.plan.stages)])

    @property
    def knows_every_row(self) -> bool:
        return not any(ensemble.missed for ensemble in self.plan.ensembles)

    def sums(self, batches: Iterable[Batch]) -> Messages:
        return self.plan.tables.updates(batches, {})

    def sums_nbytes(self, n_rows: int) -> float:
        return self.plan.tables.expected_nbytes(n_rows)

    def with_outputs(self, n_outputs: int) -> Plan:
        return replace(self.plan, n_outputs=n_outputs)

    def shared_with(self, other: Plan, n_outputs: int) -> Plan:
        plan = replace(self.plan, n_outputs=n_outputs)
        kinds = {type(part) for part in plan.parts}
        if isinstance(other, PyramidPlan) and kinds == {type(part) for part in other.parts}:
            shared = [part.shared_with(cast(Part, other.get(type(part)))) for part in plan.parts]
            if all(shared):
                both = plan.having(*shared)
                if plan.window and other.window:
                    both = replace(both, window=plan.window.merged(other.window))
                return both if other.limits is None else both.spanning(other.limits)
        raise ValueError(
            "These models do not share a plan, so their cells cannot be added. Start one from "
            "the other with empty_copy(), and keep the first from planning again."
        )

    def taking_outputs(self, positions: np.ndarray) -> Plan:
        values = {each.name: getattr(self.plan, each.name) for each in fields(self.plan)}
        return _Rearranging(**values, positions=positions)


@dataclass(frozen=True)
class _Rearranging(PyramidPlan):
    """Conforming to this also moves output k to `positions[k]`."""

    positions: np.ndarray = field(kw_only=True)

    def conform(self, shard: Shard) -> None:
        super().conform(shard)
        self.tables.move_outputs(shard, self.positions)
