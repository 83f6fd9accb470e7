"""When a pyramid is planned, and planned again.

While the sample holds every row, a new plan replaces the old one and learns them all afresh.
After that, cells hold what the sample does not: a new ensemble then joins the old ones, and
knows the past by the sample. Keyed lattices go on from plan to plan. The blend is fitted when a
call's rows are in the cells, after a new plan and whenever the rows have doubled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._core.records import changed
from dill_learn._core.table import Table
from dill_learn._core.threads import blas_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Fetch, Plan
from dill_learn._engine.planner import Planner, Revision, Situation
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.constants import BLEND, REPLAN, SUMMED, WORDS
from dill_learn._pyramid.planning.design import Design
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.finishing import with_final_blend
from dill_learn._pyramid.planning.pilot import new_plan
from dill_learn._pyramid.sample import Sample, SmallestKeys


@dataclass(frozen=True)
class PyramidPlanner(Planner):
    """`sample` is None before the first rows, and for good once a plan that may not change is made.

    planned_weight : all the weight there was when the last plan was made.
    news : the weight since then of rows in classes or regions that its sample hardly had.
    broken : whether a call was cut short, so that the sample holds rows that were not learned.
    arrival : all the weight there was before the latest column began to have values, or 0.
    blended : the totals, as in `Situation`, when the blend was last fitted. Empty if it is due,
        and None if this plan is to have none. A final plan keeps its sample until then.
    misled : what must be made again if outliers are unlearned: "plan", "blend" or "".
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
    effort: str = "auto"
    blended: Floats1 | None = None
    misled: str = ""
    arrival: float = 0.0

    @property
    def takes_columns(self) -> bool:
        return self.replan and self.sample is not None

    @property
    def reads_words(self) -> bool:
        return True

    @property
    def nbytes(self) -> int:
        return 0 if self.sample is None else self.sample.nbytes

    @property
    def reserved(self) -> int:
        return 0 if self.sample is None else self.sample.reserved

    def _room(self, n_features: int, max_memory: int) -> int:
        """As in `Sample`."""
        rows = self.sample_size * Sample.bytes_per_row(n_features + 1)
        return int(min(max_memory / 4, rows + WORDS.sample_bytes))

    def _size(self, n_values: int, max_memory: int) -> int:
        return int(max(1, min(self.sample_size, max_memory / 4 / Sample.bytes_per_row(n_values))))

    def picker(self, n_features: int, max_memory: int) -> Callable[[Batch], Batch]:
        if self.sample is not None:
            return self.sample.picker()
        if self.n_plans:
            return SmallestKeys(0, 0)
        size = self._size(n_features + 1, max_memory)
        return SmallestKeys(size, 2**64 - 1, self._room(n_features, max_memory))

    def tables(self) -> Sequence[Table]:
        return () if self.sample is None else (self.sample.table,)

    def interrupted(self) -> Planner:
        return replace(self, broken=True)

    def without(self, picked: Batch) -> Planner:
        if self.sample is None:
            return self
        if not self.sample.holds(picked):
            raise ValueError(
                "Some of these rows were never learned, or not with these targets and weights, "
                "so they cannot be taken out."
            )
        return replace(self, sample=self.sample.without(picked))

    def every_row(self) -> Batch | None:
        sample = self.sample
        return sample.rows() if sample and sample.complete and not self.broken else None

    def mended(self, total: float) -> Planner:
        blended = np.empty(0) if self.misled and self.blended is not None else self.blended
        planned = total / REPLAN.growth if self.misled == "plan" else total
        weight = min(self.planned_weight, planned)
        return replace(self, planned_weight=weight, blended=blended, misled="")

    def frozen(self) -> Planner:
        return replace(self, sample=None)

    def revise(self, plan: Plan | None, picked: Batch, situation: Situation) -> Revision:
        size = self._size(picked.X.shape[1] + picked.y.shape[1], situation.max_memory)
        room = self._room(picked.X.shape[1], situation.max_memory)
        if plan is None:
            return self._planned(None, Sample.like(picked, size, room), picked, situation)
        assert isinstance(plan, PyramidPlan)
        if (ready := self._ready_for(picked, situation)) is not self:
            return ready.revise(plan, picked, situation)
        if plan.n_outputs != situation.n_outputs:
            plan = replace(plan, n_outputs=situation.n_outputs)
        deferring = situation.new_rows < REPLAN.deferred_rows
        if plan.summed and plan.summed.deferring != deferring:
            plan = plan.having(replace(plan.summed, deferring=deferring))
        if self.sample is None:
            return Revision(self, plan)
        sample = self.sample.sharing()
        lowered = size < sample.size or (sample.bags and room < sample.room)  # By max_memory.
        if lowered:
            sample.shrink(size, room)
            picked = sample.picker()(picked)
        news = self.news + _novel(
            plan.ensembles[-1], _usual(picked, situation), situation, sample.rate
        )
        if self.replan and self._due(sample, news, picked, situation):
            return self._planned(plan, sample, picked, situation)
        if not len(picked) and not lowered:
            return Revision(self, plan)
        sample.add(picked)
        return Revision(changed(self, sample=sample, news=news), plan)

    def _ready_for(self, picked: Batch, situation: Situation) -> "PyramidPlanner":
        """With room in the sample for new columns, and a note of when they came."""
        if self.sample is not None and self.sample.n_columns < picked.X.shape[1]:
            return replace(self, sample=self.sample.widened(picked.X.shape[1]))
        if situation.schema.kinds == self.planned_kinds or self.arrival >= self.planned_weight:
            return self
        before = situation.rows_before / (situation.rows_before + situation.new_rows)
        return replace(self, arrival=max(before * situation.totals.sum(), self.planned_weight))

    def _columns_are_due(self, total: float) -> bool:
        """A column that was empty when the plan was made has no axis, and one that few rows had
        has a poor one. So plans follow as its rows grow, until they are half of all."""
        if self.planned_weight >= REPLAN.growth * self.arrival:
            return False
        first = (REPLAN.new_kind_growth - 1) * self.arrival
        return total - self.arrival >= max(
            first, REPLAN.column_growth * (self.planned_weight - self.arrival)
        )

    def _due(self, sample: Sample, news: float, picked: Batch, situation: Situation) -> bool:
        total = situation.totals.sum()
        grown = total / self.planned_weight
        if situation.bounds and situation.bounds.heavy:  # Then only rows tell the growth.
            before, now = situation.rows_before, situation.rows_before + situation.new_rows
            grown = 2.0 ** (now.bit_length() - before.bit_length())
        if news > REPLAN.novel_share * total or self._columns_are_due(total):
            return True
        if not sample.complete and situation.schema.kinds == self.planned_kinds:
            return False
        last_chance = sample.complete and sample.fullness(picked) > 1
        return bool(grown >= REPLAN.growth or (last_chance and grown > REPLAN.last_growth))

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
            misled="plan" if _misleading(sample, situation) else "",
        )
        fresh = old is None or (past.complete and not self.broken)
        kept = None if fresh else old
        with blas_threads(1):
            design = self._design(sample, situation)
            requirements = planner._requirements(
                sample, situation, len(kept.ensembles) if kept else 0
            )
            lasting = not self.replan or _nearly_full(sample)
            plan = new_plan(
                design,
                requirements,
                self.effort,
                lasting,
                kept.keyed if kept else None,
                f"g{self.n_plans}",
            )
            seed, seed_plan = past.rows(situation.threads) if len(past) else None, plan
            if kept is not None:
                missed = float(seed.weight.sum() * (1 / past.rate - 1)) if seed else 0.0
                new = replace(plan.ensembles[0], missed=missed)
                ensembles = _shared(design, (*kept.ensembles, new), planner.planned_weight)
                plan = plan.having(Nested(ensembles))
                keyed = plan.keyed and plan.keyed.without(kept.keyed)
                seed_plan = plan.having(Nested(ensembles[-1:], 1 / past.rate), keyed)
        schema = situation.schema
        if (worded := plan.keyed.worded if plan.keyed else ()) != schema.words:
            schema = replace(schema, words=worded)
            sample.keep_words(worded)
        if plan.blend or worded:
            planner = replace(planner, sample=sample, blended=np.empty(0))
        else:
            planner = replace(planner, blended=None)
        return Revision(planner, plan, fresh, seed, seed_plan, schema)

    def _design(self, sample: Sample, situation: Situation) -> Design:
        # Rows that summed lattices were grown on must not be held out for a later blend.
        stable = not sample.complete or (self.replan and _nearly_full(sample))
        rows = _usual(sample.rows(situation.threads), situation)
        return Design.of(rows, situation, self.seed, sample.rate, stable)

    def finish(self, plan: Plan, fetch: Fetch, situation: Situation) -> tuple[Planner, Plan]:
        if (
            self.sample is None
            or self.blended is None
            or not _outgrown(self.blended, situation.totals, len(self.sample))
            or (len(self.blended) and situation.bounds and situation.bounds.heavy)
        ):
            return self, plan
        assert isinstance(plan, PyramidPlan)
        budget = situation.max_memory - self.reserved
        with blas_threads(1):
            design = self._design(self.sample, situation)
            plan = with_final_blend(plan, design, self.effort, fetch, budget, self.seed)
        # It was fitted to cells that hold the outliers, so the sample stays to fit it again.
        misled = self.misled or ("blend" if situation.bounds else "")
        sample = self.sample if self.replan or situation.bounds else None
        return replace(self, sample=sample, blended=situation.totals, misled=misled), plan

    def _requirements(self, sample: Sample, situation: Situation, n_older: int) -> Requirements:
        expected = len(sample) / sample.rate
        if situation.streaming:
            soon_full = sample.fullness() > 0.5 or not self.replan
            expected = max(2 * expected, REPLAN.long_stream * len(sample) * soon_full)
        budget = (situation.max_memory - self.reserved) // min(1 + n_older, REPLAN.most_ensembles)
        trickle = situation.streaming and situation.new_rows < REPLAN.trickle_rows
        seed = self.seed + self.n_plans
        n_rows, portion = int(max(expected, 2)), REPLAN.later_portion if n_older else 1.0
        return Requirements(
            self.cell, self.n_lattices, n_rows, budget, trickle, seed, portion, situation.streaming
        )


def _usual(rows: Batch, situation: Situation) -> Batch:
    return situation.bounds.usual(rows) if situation.bounds else rows


def _misleading(sample: Sample, situation: Situation) -> bool:
    """Whether the rows that a plan is made from may hold outliers."""
    bounds = situation.bounds
    return len(sample) < REPLAN.judged_rows or bool(bounds and not bounds.whole)


def _nearly_full(sample: Sample) -> bool:
    return not sample.complete or sample.fullness() > SUMMED.lasting_share


def _outgrown(then: Floats1, now: Floats1, n_sampled: int) -> bool:
    """Whether a blend that was fitted at the totals `then` is due again."""
    total = now.sum()
    if total >= REPLAN.growth * then.sum():
        return True
    if len(now) == 1:
        return False
    then = np.append(then, np.zeros(max(len(now) - len(then), 0)))[: len(now)]
    share = min(BLEND.grown_class_share, BLEND.grown_class_rows / max(n_sampled, 1))
    return bool(now @ (now > REPLAN.rare_class_ratio * then) > share * total)


def _novel(ensemble: Ensemble, picked: Batch, situation: Situation, rate: float) -> float:
    """An estimate of the weight of a call's rows that the ensemble's sample was no guide to."""
    if not len(picked):
        return 0.0
    domain = ensemble.domain
    expanded = ensemble.encoding.signals.expand(picked.X)
    # Rows beyond the range still reach the cells at its edge, so they count for less.
    novelty = REPLAN.beyond_novelty * (domain.beyond(expanded.values) - domain.strays)
    if len(expanded.newcomers):
        novelty[expanded.newcomers != 0] = 1.0
    if situation.classify:
        then = np.zeros(situation.n_outputs)
        then[: len(domain.class_shares)] = domain.class_shares
        rare = then * (REPLAN.rare_class_ratio * situation.totals.sum()) < situation.totals
        novelty[rare[picked.y[:, 0].astype(np.intp)]] = 1.0
    return float(novelty @ picked.weight) / rate


def _shared(design: Design, ensembles: tuple[Ensemble, ...], total: float) -> tuple[Ensemble, ...]:
    """Share the output by how well each ensemble's lattices suit the rows, and how many of the
    rows it has learned. The one that knows the most of the past stays while it is any good."""
    if len(ensembles) == 1:
        return ensembles
    skills = np.array([max(design.skill(ensemble), 1e-3) for ensemble in ensembles])
    skills /= skills.max()
    known = np.array([1 - ensemble.missed / total for ensemble in ensembles]).clip(1e-6)
    merits = skills**REPLAN.skill_power * known
    able = np.flatnonzero(skills > REPLAN.able_skill)
    chosen = {len(ensembles) - 1, int(able[0])}
    for k in np.argsort(-merits, kind="stable"):
        if len(chosen) < REPLAN.most_ensembles and merits[k] > REPLAN.kept_merit * merits.max():
            chosen.add(int(k))
    whole = merits[list(chosen)].sum()
    return tuple(replace(ensembles[k], share=float(merits[k] / whole)) for k in sorted(chosen))
