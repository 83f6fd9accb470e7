"""Deciding on keyed and summed lattices and a blend, each only if it wins a cheap trial."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._data.columns import CATEGORY, NUMBER
from dill_learn._pyramid.blend import Blend, starting_scores
from dill_learn._pyramid.encoding.columns import FEW_VALUES
from dill_learn._pyramid.intervals import limits_of
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS, KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.blending import Blending, Fitted, response_of, scaling_of
from dill_learn._pyramid.planning.boosting import boost
from dill_learn._pyramid.planning.design import Design
from dill_learn._pyramid.planning.effort import EFFORTS, PILOT, SUMMED_BUDGET_DIVISOR, Effort
from dill_learn._pyramid.planning.factors import linear_lattices
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.holdout import ordinary_weight
from dill_learn._pyramid.planning.keys import MOST_KEYED_COLUMNS, Errors, choose_keys, code_columns
from dill_learn._pyramid.planning.newton import no_step
from dill_learn._pyramid.planning.noise import fit_intervals, widened_later
from dill_learn._pyramid.planning.words import idle_columns, word_lattices

_FACTORS_LEAST_BLEND_GAIN = 0.002  # Of the pilot's loss, that linear cells must remove.
_SUMMED_RIDGE = 2.0
_SUMMED_LEAST_TREES = 20
_SUMMED_COST = 0.002  # Of the loss. Trees that remove less have found nothing to improve on.
_LEAST_BYTES = 2_000_000  # With less memory, every byte is better spent on nested cells.
# Of the mean: the least prediction under a loss that needs them to be positive.
_FLOOR_SHARE = 1e-3
# Without IDs, trees lose to an rbf cell on wider tables, and are too slow for more outputs.
_MOST_COLUMNS = 250
_PLAIN_OUTPUTS = 16
_PILOT_ROWS = 30_000
# The pilot goes on if its loss is within this factor of the nested lattices', and it explains this
# share as much; or if pooling the two removes this share of the loss.
_NEAR_LOSS = 1.35
_NEAR_GAIN = 0.7
_POOLED_GAIN = 0.04
# If all rows are over so many times the sample, summed lattices must beat the nested ones.
_FAR_GROWTH = 6.0
# On a table without IDs or categories, no keys are tried if trees alone are this far behind.
_HOPELESS_LOSS = 1.5
_SOLVED_SHARE = 0.01  # Of the loss of the prior. Nested lattices that leave less need no help.
# Of the loss, or of the part of it that is explained if that is less: what nested lattices must add
# on large data to keep their size, and to be consulted at all.
_NESTED_GAIN = 0.02
# Nested lattices that add less get this many bytes: enough for support, and for new classes.
_SPARE_BYTES = 1_000_000


def new_plan(
    design: Design,
    requirements: Requirements,
    effort: str,
    lasting: bool,
    kept: Keyed | None,
    prefix: str,
) -> tuple[PyramidPlan, Floats2]:
    """A plan with one ensemble, and that ensemble's prediction of the held-out rows.

    `lasting` is as for `Pilot`, and `kept` as for its `run`.
    """
    situation, verdict = design.situation, None
    spare = replace(requirements, cell="vector", budget=min(_SPARE_BYTES, requirements.budget))
    ensemble, predicted = design.ensemble(spare if situation.directions else requirements, prefix)
    floor = None if situation.loss == "squared" else _floor(design)
    kept = _with_words(kept, design, predicted, not situation.streaming or lasting)
    response = response_of(design, kept)
    affordable = kept or situation.directions or requirements.budget > _LEAST_BYTES
    if response and requirements.cell == "auto" and affordable:
        predicted = predicted if floor is None else np.maximum(predicted, floor)
        blending = Blending(design, response, requirements.seed)
        pilot = Pilot(blending, requirements, EFFORTS[effort], predicted, lasting)
        verdict = pilot.run(kept, f"{prefix}-summed")
    plan = PyramidPlan(situation.classify, situation.n_outputs, (Nested((ensemble,)),), floor=floor)
    if not situation.classify:
        held, kinds = design.held, situation.schema.kinds
        intervals = fit_intervals(held, predicted, kinds, requirements.budget, requirements.seed)
        intervals = widened_later(intervals, ensemble, held, predicted)
        plan = replace(plan, intervals=intervals, limits=limits_of(design.learned, held))
    if verdict is None:
        return plan.having(kept), predicted
    blend = verdict.blend
    stays = verdict.nested_pays or requirements.n_lattices or situation.directions
    if requirements.large and not stays:
        plan = plan.having(Nested((design.ensemble(spare, prefix)[0],)))
        blend = replace(blend, weights=np.array([[0.0, 1.0]] * 2))
    return plan.having(verdict.keyed, verdict.summed, blend), predicted


def _with_words(kept: Keyed | None, design: Design, nested: Floats2, last: bool) -> Keyed | None:
    """The keyed part that goes on, with a lattice for each column of words that pays."""
    if not (columns := design.situation.schema.words):
        return kept
    idle = idle_columns(design, response_of(design, kept, words=True), nested, last)
    kept = kept or Keyed((), *scaling_of(design), ordinary_weight(design.learned.weight))
    old = [own for own in kept.lattices if own.kind != "words" or own.columns[0] not in idle]
    new = word_lattices([j for j in columns if j not in (*idle, *kept.worded)])
    return replace(kept, lattices=(*old, *new)) if old or new else None


def _floor(design: Design) -> Floats1:
    """Linear cells can predict 0 or less, whose deviance is infinite."""
    least = design.learned.y.min(axis=0)
    share = _FLOOR_SHARE * design.scaling[0]
    return np.where(least > 0, np.minimum(least, share), share).clip(1e-300)


class Verdict(NamedTuple):
    """The parts that won, with a rough blend to answer until the cells have learned.

    nested_pays : whether nested lattices add enough to keep their full size.
    """

    keyed: Keyed | None
    summed: Summed | None
    blend: Blend
    nested_pays: bool


@dataclass(frozen=True)
class Pilot:
    """nested : the nested lattices' prediction of the held-out rows.
    lasting : whether the plan may have to learn many more rows than the sample has.
    """

    blending: Blending
    requirements: Requirements
    effort: Effort
    nested: Floats2
    lasting: bool

    @cached_property
    def _start(self) -> Floats2:
        own = self.blending
        return starting_scores(own.response, own.prior, None, len(own.rows))

    @cached_property
    def _codes(self) -> list[int]:
        return code_columns(self._errors(self._start), self.blending.design.situation.schema)

    @cached_property
    def _bins(self) -> Bytes2:
        """Without the IDs, of which trees would learn a few by heart."""
        own = self.blending
        categories = {category.column for category in own.axes.signals.categories}
        many = categories - set(own.axes.few_categories)
        bins = own.bins.copy()
        bins[np.isin(own.axes.columns, [*self._codes, *many])] = 0
        return bins

    @cached_property
    def _unit(self) -> float:
        return ordinary_weight(self.blending.own)

    @property
    def _growth(self) -> float:
        return max(1.0, self.requirements.expected_rows / self.blending.n_learned)

    def _errors(self, scores: Floats2) -> Errors:
        own, n = self.blending, self.blending.n_learned
        y, weight = (values[:n] for values in own.targets)
        gradient, curvature = own.response.loss.derivatives(scores[:n], y, np.ones(n))
        errors = gradient * (weight > 0)[:, None] / np.sqrt(curvature.mean() + 1e-300)
        whole, single = (values[:n] / self._unit for values in (own.rows.weight, own.own))
        return Errors(own.rows.X[:n], errors, whole, single, own.design.rate, self._growth)

    def _tried(self, keyed: Keyed | None, summed: Summed | None = None, threads: int = 1) -> Fitted:
        """A rough blend, on cells that have learned the sample alone."""
        own, tables = self.blending, dict[str, SumTable]()
        for part in filter(None, (keyed, summed)):
            tables |= {name: SumTable(w) for name, w in part.widths(own.outputs.n).items()}
        if keyed:
            keyed.learn(tables.__getitem__, own.rows, own.outputs, threads)
        return own.fit(keyed, summed, tables, [self.nested], PILOT, _PILOT_ROWS)

    def run(self, kept: Keyed | None, name: str) -> Verdict | None:
        """`kept` is the keyed part of the plan before, whose cells go on."""
        own, situation = self.blending, self.blending.design.situation
        if situation.directions:  # Only a blend keeps them, and summed lattices would not.
            keyed = self._keyed(kept)
            return Verdict(keyed, None, self._tried(keyed).blend, nested_pays=False)
        plain = (
            len(situation.schema.kinds) <= _MOST_COLUMNS and situation.n_outputs <= _PLAIN_OUTPUTS
        )
        if not (plain or kept or CATEGORY in situation.schema.kinds):
            return None
        if kept is None and self._hopeless():
            return None
        keyed = self._keyed(kept)
        if keyed is None and not (plain and self.effort.summed_trees):
            return None
        old, threads = kept.by_name if kept else {}, situation.threads
        if keyed and any(own.kind != "keyed" and own.name not in old for own in keyed.lattices):
            means = (own for own in keyed.lattices if own.kind == "keyed" or own.name in old)
            simpler = replace(keyed, lattices=tuple(means))
            fitted, rival = in_threads(self._tried, [keyed, simpler], threads)
            if fitted.boosted_loss > (1 - _FACTORS_LEAST_BLEND_GAIN) * rival.boosted_loss:
                keyed, fitted = simpler, rival
        else:
            fitted = self._tried(keyed, threads=threads)
        if kept is None and not self._promising(fitted):
            return None
        summed = self._summed(name) if self.lasting and plain else None
        if summed:
            fitted = self._tried(keyed, summed, threads)
            behind = fitted.boosted_loss > fitted.nested_loss
            if behind and keyed is None and self._growth > _FAR_GROWTH:
                return None
        gain, explained = fitted.boosted_loss - fitted.loss, own.spread - fitted.loss
        pays = gain > _NESTED_GAIN * min(fitted.loss, explained)
        return Verdict(keyed, summed, fitted.blend, pays)

    def _hopeless(self) -> bool:
        """Whether the nested lattices need no help, or lead trees by more than keys can make up."""
        own, kinds = self.blending, self.blending.design.situation.schema.kinds
        nested = own.held_loss(own.response.covered(self.nested))
        if nested < own.spread * _SOLVED_SHARE:
            return True
        if CATEGORY in kinds or self._codes:
            return False
        plain = own.held_loss(own.response.loss.mean(self._plain[0][own.n_learned :]))
        return plain > _HOPELESS_LOSS * nested

    def _promising(self, fitted: Fitted) -> bool:
        """The pilot is far from the full blend, so it need only come near the nested lattices."""
        spread, nested, boosted = self.blending.spread, fitted.nested_loss, fitted.boosted_loss
        explains = spread - boosted > _NEAR_GAIN * (spread - nested)
        pools = fitted.loss < (1 - _POOLED_GAIN) * nested
        return pools or (explains and boosted < _NEAR_LOSS * nested)

    @cached_property
    def _plain(self) -> tuple[Floats2, Floats1]:
        """The scores of a few trees on the ordinary columns, and each column's gain."""
        own = self.blending
        examples = own.examples(self._bins, self._start, _PILOT_ROWS)
        trees, gains, _ = boost(examples, own.response.loss, PILOT, own.seed)
        by_column = np.bincount(own.axes.columns, gains, own.rows.X.shape[1]).astype(float)
        return self._start + trees(self._bins), by_column

    def _keyed(self, kept: Keyed | None) -> Keyed | None:
        own, design = self.blending, self.blending.design
        n, response, schema = own.n_learned, own.response, design.situation.schema
        scores, gains = self._plain
        rows, relevance = self._errors(scores), gains / (gains.sum() or 1.0)
        choice = choose_keys(rows, schema, self._codes, relevance, self.effort.most_pairs)
        lattices = [KeyedLattice(np.array(columns), KEY_BITS) for columns in choice.columns]
        if response.loss.n_scores == 1 and self.effort.linear_cells:
            sizes = {
                key[0]: choice.evidence[key].n_values for key in choice.columns if len(key) == 1
            }
            ids = [j for j, size in sizes.items() if size > FEW_VALUES]
            numbers = [
                int(j) for j in np.argsort(-gains) if schema.kinds[j] == NUMBER and j not in ids
            ]
            numbers = [j for j in numbers if j not in design.situation.directions]
            output = int(response.outputs[-1])
            lattices += linear_lattices(
                choice.left, own.targets[0][:n, -1], output, ids, numbers, own.seed
            )
        if kept:
            new = [lattice for lattice in lattices if lattice.name not in kept.by_name]
            singles = [
                lattice for lattice in new if lattice.kind == "keyed" and len(lattice.columns) == 1
            ]
            room = len(kept.lattices) + len(new) <= MOST_KEYED_COLUMNS + self.effort.most_pairs
            return replace(kept, lattices=(*kept.lattices, *(new if room else singles)))
        if not lattices:
            return None
        return Keyed(tuple(lattices), response.centre, response.scale, self._unit)

    def _summed(self, name: str) -> Summed | None:
        own, loss = self.blending, self.blending.response.loss
        budget, examples = self.requirements.budget, own.examples(self._bins, self._start)
        clarity = own.signal_to_noise(self._plain[0][own.n_learned :])
        schedule = self.effort.summed(own.n_learned, loss.n_scores, clarity, budget)
        too_large = own.bins.nbytes > budget / SUMMED_BUDGET_DIVISOR
        if too_large or schedule.n_trees < _SUMMED_LEAST_TREES:
            return None
        boosted = boost(examples, loss, schedule, own.seed)
        if own.spread - boosted.loss < _SUMMED_COST * own.spread:
            return None
        trees, weight = boosted.trees.compacted(), own.targets[1]
        axes = own.axes.only(boosted.trees.axes)
        clarity = own.signal_to_noise((self._start + boosted.trees(self._bins))[own.n_learned :])
        bins = axes(own.rows.X)
        summed = Summed(
            name,
            own.response,
            axes,
            self._start[0],
            trees,
            np.bincount(own.axes.columns, boosted.gains, own.rows.X.shape[1]).astype(float),
            trees.leaf_weights(bins, weight),
            _SUMMED_RIDGE / clarity * len(trees) * float(weight.mean()),
            step=None,
        )
        return replace(summed, step=no_step(summed, bins, weight))
