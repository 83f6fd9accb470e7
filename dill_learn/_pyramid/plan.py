"""The plan of a pyramid: which parts it has, and how their results make one answer."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Messages
from dill_learn._engine.periods import Window
from dill_learn._engine.plan import Additive, Census, Coupling, Fetch, Plan
from dill_learn._engine.requests import (
    Contributions,
    Explanation,
    Inspection,
    Interval,
    Outline,
    Quantiles,
    Request,
    Support,
)
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.calibration import Calibration
from dill_learn._pyramid.explain.cells import explanations
from dill_learn._pyramid.explain.contributions import of_classes, of_target
from dill_learn._pyramid.explain.nested_cells import outline
from dill_learn._pyramid.explain.support import support
from dill_learn._pyramid.forecast import Forecast
from dill_learn._pyramid.graph.arithmetic import Bound, Calibrate, Given, Pool
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.graph.fading import FadingAnswer, FadingCells
from dill_learn._pyramid.graph.nested import nested_answer
from dill_learn._pyramid.graph.quantiles import QuantileReader
from dill_learn._pyramid.graph.stage import Graph, Stage
from dill_learn._pyramid.intervals import Intervals, allowed_range
from dill_learn._pyramid.lattices.as_of import AsOf
from dill_learn._pyramid.lattices.fading.part import Fading
from dill_learn._pyramid.lattices.hosted import POOLS, Hosted
from dill_learn._pyramid.lattices.keyed.part import Keyed, KeyedPart
from dill_learn._pyramid.lattices.keyed.words import WordLattice, gains
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.lattices.part import Outputs, Part, Tables
from dill_learn._pyramid.lattices.recent import Recent
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.lattices.tables import PartTables

_THREAD_ROWS = 1024  # Fewer rows are not worth waking a thread for.
_CONTRIBUTED_VALUES = 2**20
_TREE_SHARE = 0.5  # Of the memory for the plan and the cells.

_HOSTED_OUTPUTS, _HOSTED_WEIGHTS = Given(), Given()

T = TypeVar("T")


@dataclass(frozen=True)
class PyramidPlan(Plan):
    """parts : the kinds of lattice that it has, at most one of each class. They own the tables.
    stages : request makes one answer of the parts, in turn.
    hosted : estimators, which keep rows and not sums. They answer on top of the rest, and look
        after their own table.
    floor : the least prediction of each target, under a loss that needs them to be positive.
    intervals : without them, `nested` or `fading` give their own.
    limits : the least and the greatest of each target so far, (2, targets), or None if unknown.
    calibration : the last step of a classifier's probabilities.
    window : the periods that its cells hold, if rows expire.
    """

    classify: bool
    n_outputs: int
    parts: tuple[Part, ...] = ()
    stages: tuple[Stage, ...] = ()
    hosted: Hosted | None = None
    floor: Floats1 | None = None
    intervals: Intervals | None = None
    limits: Floats2 | None = None
    calibration: Calibration | None = None
    window: Window | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Without the graph, which each process makes for itself."""
        return {name: value for name, value in vars(self).items() if name != "graph"}

    # What it is made of.

    def get(self, kind: type[T]) -> T | None:
        """Its part or stage of this class."""
        for member in (*self.parts, *self.stages):
            if isinstance(member, kind):
                return member
        return None

    def having(self, *members: Part | Stage | None) -> Self:
        """The plan with these parts and stages, each in place of any of its own class."""
        by_class = {type(member): member for member in (*self.parts, *self.stages, *members)}
        parts = [member for member in by_class.values() if isinstance(member, Part)]
        stages = [member for member in by_class.values() if isinstance(member, Stage)]
        stages.sort(key=lambda stage: stage.position)
        return replace(self, parts=tuple(parts), stages=tuple(stages))

    def without(self, *kinds: type[Part | Stage]) -> Self:
        parts = tuple(part for part in self.parts if not isinstance(part, kinds))
        stages = tuple(stage for stage in self.stages if not isinstance(stage, kinds))
        return replace(self, parts=parts, stages=stages)

    def only(self, *members: Part | Stage | None) -> "PyramidPlan":
        """A plan for the same outputs that has these and nothing else."""
        return PyramidPlan(self.classify, self.n_outputs).having(*members)

    @property
    def nested(self) -> Nested | None:
        return self.get(Nested)

    @property
    def fading(self) -> Fading | None:
        return self.get(Fading)

    @property
    def keyed(self) -> Keyed | None:
        return self.get(Keyed)

    @property
    def summed(self) -> Summed | None:
        return self.get(Summed)

    @property
    def blend(self) -> Blend | None:
        return self.get(Blend)

    @cached_property
    def before_forecast(self) -> Self:
        """The plan for what it says of dates that it has learned. It is only for reading cells."""
        return replace(self.without(Forecast, Recent, AsOf), calibration=None, window=None)

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.classify, self.n_outputs)

    @cached_property
    def tables(self) -> PartTables:
        return PartTables(self.parts, self.outputs, self.window)

    @property
    def ensembles(self) -> tuple[Ensemble, ...]:
        return self.nested.ensembles if self.nested else ()

    @cached_property
    def _nbytes(self) -> int:
        parts = sum(part.nbytes(self.n_outputs) for part in self.parts)
        return parts + sum(own.nbytes for own in (self.hosted, *self.stages, self.intervals) if own)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def __sizeof__(self) -> int:
        return self.nbytes

    def describe(self) -> dict[str, Any]:
        facts = [own.describe() for own in (*self.parts, self.hosted, *self.stages) if own]
        counts = sum((part.lattice_counts() for part in self.parts), Counter())
        lattices = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        return {"layout": "Pyramid", "lattices": lattices} | {
            name: fact for own in facts for name, fact in own.items()
        }

    @cached_property
    def row_bytes(self) -> float:
        keyed = [part for part in self.parts if isinstance(part, KeyedPart)]
        widths = [width for part in keyed for width in part.widths(self.n_outputs).values()]
        return sum(map(SumTable.bytes_per_cell, widths))

    def target_ranges(self) -> Floats2 | None:
        own = self.fading or (self.ensembles[-1] if self.nested else None)
        if own is None:
            return self.limits
        return own.centre + np.array([[-4.0], [4.0]]) * own.scale

    # Learning.

    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        if self.hosted:
            self.absorb(shard, self.updates(batch, {}, {})[0])
        else:
            self.tables.learn(shard, batch, threads if len(batch) >= _THREAD_ROWS else 1)

    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        pooled = self.hosted.updates(batch) if self.hosted else {}
        return {**self.tables.updates([batch], answers), **pooled}, 0.0

    def absorb(self, shard: Shard, updates: Messages) -> None:
        self.tables.absorb(shard, updates)
        if self.hosted:
            self.hosted.absorb(shard, updates)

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
    def graph(self) -> Graph:
        """The formula of a prediction."""
        first: Node | None = None
        if self.nested:
            first = nested_answer(self.nested, self.n_outputs)
        elif self.fading:
            first = FadingAnswer(FadingCells(self.fading, self.outputs))
        answer, stages = first, []
        for stage in self.stages:
            answer = stage.answer(answer, self)
            stages.append((stage, answer))
        if answer is None:
            raise ValueError("This plan has no part or stage that gives an answer.")
        if self.hosted:
            answer = Pool((_HOSTED_OUTPUTS, answer), _HOSTED_WEIGHTS)
        if self.calibration:
            answer = Calibrate(answer, self.calibration)
        elif (bounds := self._bounds()) is not None:
            answer = Bound(answer, *bounds)
        return Graph(first, tuple(stages), answer)

    def _bounds(self) -> Floats2 | None:
        """The least and the greatest prediction of each target, (2, targets)."""
        if self.limits is None and self.floor is None:
            return None
        bounds = allowed_range(self.limits, self.n_outputs, moving=bool(self.fading))
        if self.floor is not None:
            bounds = np.array([self.floor, np.maximum(bounds[1], self.floor)])
        return bounds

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
        """From readable tables, a chunk to a thread. `pooled` is what hosted estimators said."""
        given: dict[Node, Floats2] = {}
        if self.hosted and pooled:
            given[_HOSTED_OUTPUTS], given[_HOSTED_WEIGHTS] = self.hosted.outputs(pooled)
        most = min((part.chunk_rows for part in self.parts), default=Part.chunk_rows)
        if isinstance(request, Contributions):
            most = min(most, max(_CONTRIBUTED_VALUES // max(X.shape[1], self.n_outputs), 64))
        size = min(most, max(_THREAD_ROWS, -(-len(X) // threads)))

        def result(start: int) -> np.ndarray:
            chunk = slice(start, start + size)
            known = {node: values[chunk] for node, values in given.items()}
            return self._result(Rows(X[chunk], tables, known), request)

        with self.tables.one_blas_thread():
            # An outline is chosen for all its rows.
            if len(X) <= size or isinstance(request, Inspection):
                return self._result(Rows(X, tables, given), request)
            return np.concatenate(in_threads(result, range(0, len(X), size), threads))

    def _result(self, rows: Rows, request: Request) -> np.ndarray:
        """Hands the graph to the reader that the request needs."""
        graph = self.graph
        match request:
            case Support():
                return support(graph, rows, self)
            case Interval() | Quantiles():
                return self._quantiles(rows, request)
            case Contributions() if self.classify:
                return of_classes(graph.output, rows, request)
            case Contributions():
                return of_target(graph.output, rows, request, self.floor)
            case Explanation():
                return explanations(graph, rows, self)
            case Outline():
                return outline(self.ensembles, rows.tables, rows.X, request)
        return rows[graph.output]

    def _quantiles(self, rows: Rows, request: Interval | Quantiles) -> Floats2:
        """Rows that a forecast answers have errors of their own."""
        forecast = self.get(Forecast)

        def by(intervals: Intervals | None) -> Floats2:
            return QuantileReader(self.graph, rows, intervals, self.limits)(request)

        if not (forecast and forecast.intervals and (later := forecast.is_later(rows.X)).any()):
            return by(self.intervals)
        if later.all():
            return by(forecast.intervals)
        return np.where(later[:, None], by(forecast.intervals), by(self.intervals))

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
        if lighter := self._lighter(budget + self.nbytes):
            return lighter
        parts, losses = self.tables.within(census, budget // 4 if self.hosted else budget)
        plan = self.having(*parts)
        if self.hosted:
            hosted, loss = self.hosted.within(census, 0.75 * budget, self.outputs)
            if loss:
                plan, losses = replace(plan, hosted=hosted), [*losses, loss]
        return (plan, "; ".join(losses)) if losses else (self, "")

    def _lighter(self, room: int) -> tuple[Plan, str] | None:
        """Trees cannot be coarsened. They were planned to fit, but `max_memory` can be lowered."""
        summed, n = self.summed, self.n_outputs
        size = summed.nbytes(n) + 16 * sum(summed.widths(n).values()) if summed else 0
        if summed and summed.learns and size > _TREE_SHARE * room:
            return self.having(summed.without_cells()), "the summed lattices stopped learning"
        if (
            self.nested
            and self.stages
            and size + sum(stage.nbytes for stage in self.stages) > _TREE_SHARE * room
        ):
            if self.blend and self.blend.monotone:
                return self._with_fewer_trees(self.blend)
            bare = replace(self, parts=(), stages=()).having(self.nested)
            return bare, "all but the nested lattices were given up"
        return None

    def _with_fewer_trees(self, blend: Blend) -> tuple[Plan, str] | None:
        """For a plan whose blend must stay, since the nested lattices keep no constraint."""
        if self.get(Forecast):
            return self.without(Forecast, Recent, AsOf), "the forecast was given up"
        if not len(blend.trees):
            return None
        count = len(blend.trees) // 2
        return self.having(blend.with_first_trees(count)), f"the blend was cut to {count} trees"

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
                if plan.window and other.window and other.window.last > plan.window.last:
                    both = replace(both, window=other.window)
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
