"""When a pyramid is planned, and planned again.

While the sample holds every row, a new plan replaces the old one and learns them all afresh.
After that, cells hold what the sample does not: a new generation then joins the old ones, and
knows the past by the sample.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan, Planner, Revision, Situation
from dill_learn._lattice.stored import stored
from dill_learn._lattice.threads import blas_threads
from dill_learn._pyramid.design import Design
from dill_learn._pyramid.family import Brief
from dill_learn._pyramid.generation import Generation
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.sample import Sample, SmallestKeys

_NEWS = 1 / 8  # The share of all weight that must be new in kind before another plan is made.
_MOST_GENERATIONS = 3
_TRICKLE_ROWS = 32
_LONG_STREAM = 8  # How many times its sample a stream that outgrows it is expected to bring.


@stored("pyramid.planner")
@dataclass
class PyramidPlanner(Planner):
    """`sample` is None before the first rows, and for good once a plan that may not change is made.

    planned_weight : all the weight there was when the last plan was made.
    news : the weight since then of rows in classes or regions that its sample hardly had.
    broken : whether a call was cut short, so that the sample holds rows that were not learned.
    """

    cell: str
    n_lattices: int | None
    sample_size: int
    replan: bool
    seed: int
    sample: Sample | None = None
    n_plans: int = 0
    planned_weight: float = 0.0
    planned_kinds: tuple[str, ...] = ()
    news: float = 0.0
    broken: bool = False

    @property
    def nbytes(self) -> int:
        return 0 if self.sample is None else self.sample.table.nbytes

    @property
    def reserved(self) -> int:
        sample = self.sample
        if sample is None:
            return 0
        return int(sample.size * Sample.bytes_per_row(sample.table.width - 1))

    def _size(self, n_values: int, max_memory: int) -> int:
        return int(max(1, min(self.sample_size, max_memory / 4 / Sample.bytes_per_row(n_values))))

    def picker(self, n_features: int, max_memory: int) -> Callable[[Batch], Batch]:
        if self.sample is not None:
            return self.sample.picker()
        if self.n_plans:
            return SmallestKeys(0, 0)
        return SmallestKeys(self._size(n_features + 1, max_memory), 2**64 - 1)

    def interrupted(self) -> None:
        self.broken = True

    def without(self, picked: Batch) -> Planner:
        if self.sample is None:
            return self
        if not self.sample.holds(picked):
            raise ValueError(
                "Some of these rows were never learned, or not with these targets and weights, "
                "so they cannot be taken out."
            )
        return replace(self, sample=self.sample.without(picked))

    def frozen(self) -> Planner:
        return replace(self, sample=None)

    def revise(self, plan: Plan | None, picked: Batch, situation: Situation) -> Revision:
        size = self._size(picked.X.shape[1] + picked.y.shape[1], situation.max_memory)
        if plan is None:
            return self._planned(None, Sample.like(picked, size), picked, situation)
        assert isinstance(plan, PyramidPlan)
        if plan.n_outputs != situation.n_outputs:
            plan = replace(plan, n_outputs=situation.n_outputs)
        if self.sample is None:
            return Revision(self, plan)
        if size < self.sample.size:  # max_memory has been lowered.
            self.sample.shrink(size)
            picked = self.sample.picker()(picked)
        news = self.news + _novel(plan.generations[-1], picked, situation, self.sample.rate)
        if self._due(self.sample, news, picked, situation):
            return self._planned(plan, self.sample, picked, situation)
        self.sample.add(picked)
        self.news = news
        return Revision(self, plan)

    def _due(self, sample: Sample, news: float, picked: Batch, situation: Situation) -> bool:
        total = situation.totals.sum()
        grown = total / self.planned_weight
        # A column that was empty when the plan was made has no axis.
        if news > _NEWS * total or (situation.schema.kinds != self.planned_kinds and grown > 1.05):
            return True
        if self.broken or not sample.complete:
            return False
        last_chance = len(sample) + len(picked) > sample.size
        return bool(grown >= 2 or (last_chance and grown > 1.25))

    def _planned(
        self, old: PyramidPlan | None, past: Sample, picked: Batch, situation: Situation
    ) -> Revision:
        sample = past.copy()
        sample.add(picked)
        planner = replace(
            self,
            sample=sample if self.replan else None,
            n_plans=self.n_plans + 1,
            planned_weight=float(situation.totals.sum()),
            planned_kinds=situation.schema.kinds,
            news=0.0,
        )
        fresh = old is None or (past.complete and not self.broken)
        kept = () if old is None or fresh else old.generations
        seed = past.rows(situation.threads) if len(past) else None
        with blas_threads(1):
            design = Design.of(sample.rows(situation.threads), situation, self.seed)
            brief = planner._brief(sample, situation, len(kept))
            new = design.generation(brief, f"g{self.n_plans}")
            if seed is not None and not fresh:
                new = replace(new, missed=float(seed.weight.sum() * (1 / past.rate - 1)))
                seed = replace(seed, weight=seed.weight / past.rate)
            generations = _shared(design, (*kept, new), planner.planned_weight)
        plan = PyramidPlan(generations, situation.classify, situation.n_outputs)
        return Revision(planner, plan, fresh, seed, replace(plan, generations=generations[-1:]))

    def _brief(self, sample: Sample, situation: Situation, n_older: int) -> Brief:
        expected = len(sample) / sample.rate
        if situation.streaming:
            soon_full = 2 * len(sample) > sample.size or not self.replan
            expected = max(2 * expected, _LONG_STREAM * len(sample) * soon_full)
        budget = (situation.max_memory - self.reserved) // min(1 + n_older, _MOST_GENERATIONS)
        trickle = situation.streaming and situation.new_rows < _TRICKLE_ROWS
        seed = self.seed + self.n_plans
        n_rows, portion = int(max(expected, 2)), 0.6 if n_older else 1.0
        return Brief(
            self.cell, self.n_lattices, n_rows, budget, trickle, seed, portion, situation.streaming
        )


def _novel(generation: Generation, picked: Batch, situation: Situation, rate: float) -> float:
    """An estimate of the weight of a call's rows that the generation's sample was no guide to."""
    if not len(picked):
        return 0.0
    territory = generation.territory
    expanded = generation.encoding.signals.expand(picked.X)
    # Rows beyond the range still reach the cells at its edge, so they count for half.
    novelty = 0.5 * (territory.beyond(expanded.values) - territory.strays)
    if len(expanded.newcomers):
        novelty[expanded.newcomers != 0] = 1.0
    if situation.classify:
        then = np.zeros(situation.n_outputs)
        then[: len(territory.class_shares)] = territory.class_shares
        rare = then * (4 * situation.totals.sum()) < situation.totals
        novelty[rare[picked.y[:, 0].astype(np.intp)]] = 1.0
    return float(novelty @ picked.weight) / rate


def _shared(
    design: Design, generations: tuple[Generation, ...], total: float
) -> tuple[Generation, ...]:
    """Share the output by how well each generation's lattices suit the rows, and how many of the
    rows it has learned. The one that knows the most of the past stays while it is any good."""
    if len(generations) == 1:
        return generations
    skills = np.array([max(design.skill(generation), 1e-3) for generation in generations])
    skills /= skills.max()
    known = np.array([1 - generation.missed / total for generation in generations]).clip(1e-6)
    merits = skills**8 * known
    able = np.flatnonzero(skills > 0.5)
    chosen = {len(generations) - 1, int(able[0])}
    for k in np.argsort(-merits, kind="stable"):
        if len(chosen) < _MOST_GENERATIONS and merits[k] > 0.3 * merits.max():
            chosen.add(int(k))
    whole = merits[list(chosen)].sum()
    return tuple(replace(generations[k], share=float(merits[k] / whole)) for k in sorted(chosen))
