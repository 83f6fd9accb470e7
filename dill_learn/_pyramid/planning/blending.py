"""Fitting the blend on the sample, given the cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.hashing import hash_coordinates
from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._data.columns import CATEGORY
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Gain
from dill_learn._pyramid.blend import Blend, pooled, starting_scores
from dill_learn._pyramid.encoding.bins import Bins, quantile_edges
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.graph.base import Rows as GraphRows
from dill_learn._pyramid.graph.keyed import Terms
from dill_learn._pyramid.graph.summed import summed_answer
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import WordLattice
from dill_learn._pyramid.lattices.nested.ensemble import padded_sum
from dill_learn._pyramid.lattices.part import Outputs
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.losses import LOG, Loss
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.planning.axes import fit_bins
from dill_learn._pyramid.planning.boosting import Examples, Schedule, boost, refit
from dill_learn._pyramid.planning.holdout import ordinary_weight, ranges
from dill_learn._pyramid.planning.rarity import JUDGING_EVENTS, count_events, event_sizes
from dill_learn._pyramid.planning.sample_split import SampleSplit, mean_and_deviation
from dill_learn._pyramid.planning.terms import (
    MOST_VALUES,
    Rows,
    TermSearch,
    fit_linear,
    out_of_fold,
)
from dill_learn._pyramid.planning.words import N_FOLDS, HeldOutWords
from dill_learn._pyramid.trees import Trees

# Fewer rows leave too few held out to stop trees by, or to weigh two predictions.
_LEAST_ROWS = 800
_LEAST_CLASS_ROWS = 5  # A class with fewer rows is left to the nested lattices.
_MOST_OUTPUTS = 128  # The blend's time and memory go as rows times outputs.
# Nothing else can read keyed cells and words, so with those it takes on more.
_MOST_KEYED_OUTPUTS = 1024
_HIDDEN_DATES = 4  # One learned row in so many has its date hidden.
_FEW_SCORES = 3  # With more scores, trees would have too many axes to read each lattice's.
_SIGNAL_TO_NOISE = (0.005, 1.0)  # Its bounds, since ridges are divided by it.
# How far the boosted prediction may be scaled to keep the mean of all rows.
_MEAN_FACTORS = (0.7, 1.4)
_BIAS_ROWS = 2000  # The rows over which the trees' answer for an unknown category is averaged.
_LEAST_POOLING_GAIN = 0.002  # Of the loss. For less, the nested lattices are not consulted.
# 400 years, after which the calendar repeats: weekdays and seasons stay, and the date is new.
_AGES = 146_097 * 86_400.0


def response_of(split: SampleSplit, keyed: Keyed | None, words: bool = False) -> Response | None:
    """The target of a blend on this sample, or None if there is too little to learn of it.

    Keyed cells that are there already keep their scale. Nothing but the blend reads `words`, so
    with those it makes do with any number of rows. Nothing else keeps constraints, so with
    those there is always one.
    """
    context, learned = split.context, split.train
    if context.directions:
        return _of_all_outputs(split, keyed)
    has_keys = keyed or words or CATEGORY in context.schema.kinds
    most_outputs = _MOST_KEYED_OUTPUTS if has_keys else _MOST_OUTPUTS
    if len(learned) < (2 if words else _LEAST_ROWS):
        return None
    if context.n_outputs > most_outputs and not (keyed and context.classify):
        return None
    if context.classify:
        rows = np.bincount(learned.y[:, 0].astype(np.intp))
        commonest = np.sort(np.argsort(-rows, kind="stable")[:most_outputs])
        classes = commonest[rows[commonest] >= (1 if split.tiny else _LEAST_CLASS_ROWS)]
        known = len(classes) > 1 and np.isin(split.validation.y, classes).any()
        return Response(LOG, classes, np.zeros(1), np.ones(1)) if known else None
    return _of_all_outputs(split, keyed)


def _of_all_outputs(split: SampleSplit, keyed: Keyed | None) -> Response:
    context = split.context
    centre, scale = (keyed.centre, keyed.scale) if keyed else scaling_of(split)
    loss_name = LOG if context.classify else context.loss
    return Response(loss_name, np.arange(context.n_outputs), centre, scale)


def scaling_of(split: SampleSplit) -> tuple[Floats1, Floats1]:
    """The `centre` and `scale` of a new response."""
    return scaling_for(split.train, split.context)


def scaling_for(rows: Batch, context: FitContext) -> tuple[Floats1, Floats1]:
    """`scaling_of`, from these rows."""
    if context.classify:
        return np.zeros(1), np.ones(1)
    centre, scale = mean_and_deviation(rows)
    if context.loss != "squared":
        return 0 * centre, np.where(centre > 0, centre, 1.0)
    return centre, scale


class Fitted(NamedTuple):
    """A blend, and held-out losses: its own, and those of its two predictions alone."""

    blend: Blend
    loss: float
    nested_loss: float
    boosted_loss: float
    held_means: Floats2


@dataclass(frozen=True)
class BlendFitter:
    """The sample of a split as one run of rows: the learned ones, then the held-out ones.

    from_sample : whether the cells have learned these rows, as they are weighted here, and no
        others. Otherwise they have learned every row.
    """

    split: SampleSplit
    response: Response
    seed: int
    from_sample: bool = True

    @cached_property
    def rows(self) -> Batch:
        most = MOST_VALUES // self.split.context.n_outputs
        return Batch.join([self.split.train.slice(0, most), self.split.validation])

    @property
    def n_train(self) -> int:
        return len(self.rows) - len(self.split.validation)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.split.context.classify, self.split.context.n_outputs)

    @cached_property
    def targets(self) -> tuple[Floats2, Floats1]:
        return self.response.of(self.rows)

    @cached_property
    def prior(self) -> Floats1:
        y, weight = self.targets
        mean = weight @ y / weight.sum()
        return mean if self.response.loss_name == "squared" else mean.clip(1e-12)

    @cached_property
    def spread(self) -> float:
        """The held-out loss of the prior."""
        return self.held_loss(np.tile(self.prior, (len(self.split.validation), 1)))

    def held_loss(self, means: Floats2) -> float:
        y, weight = (own[self.n_train :] for own in self.targets)
        return float(self.response.loss.deviances(means, y) @ weight / weight.sum())

    def signal_to_noise(self, scores: Floats2) -> float:
        """How much one row tells: the variance of the held-out rows' `scores`, over that which a
        row of average weight leaves them with. Rare events make it small."""
        loss, (y, weight) = self.response.loss, (own[self.n_train :] for own in self.targets)
        gradient, curvature = loss.derivatives(scores, y, weight)
        signal = scores.var(axis=0) @ curvature.mean(axis=0) * curvature.sum()
        return float(np.clip(signal / ((gradient**2).sum() + 1e-300), *_SIGNAL_TO_NOISE))

    @cached_property
    def own(self) -> Floats1:
        """The part of each row's weight that is its own. Further repeats count as other rows."""
        draw, shares = self.split.draw, self.split.shares(self.rows)
        weight = np.minimum(self.rows.weight, draw * shares) if draw else self.rows.weight
        return weight if self.from_sample else weight / shares

    def excess(self, rows: Batch) -> Floats1:
        """How much more of each row's weight in the cells the sample holds than of an ordinary one.

        It holds every rare event and few other rows. So to take a tenth of it out of the cells
        would lower their rate by a tenth, unless the other events made up for that.
        """
        if self.from_sample:
            return np.zeros(len(rows))
        return rows.weight * (1 / self.split.shares(rows) - 1)

    @cached_property
    def n_events(self) -> float | None:
        """As `count_events`."""
        return count_events(*self.targets) if self.response.loss.n_scores == 1 else None

    @property
    def has_few_events(self) -> bool:
        """Whether the held-out rows have too few rare events to show what was learned by heart."""
        held_share = len(self.split.validation) / len(self.rows)
        return self.n_events is not None and self.n_events * held_share < JUDGING_EVENTS

    @property
    def _event_weight(self) -> float:
        """Of the rows in the cells, for each rare event; or 0."""
        if self.n_events is None:
            return 0.0
        y, weight = self.targets
        return float(weight.sum() / (weight @ (event_sizes(y) > 0))) * ordinary_weight(self.own)

    @cached_property
    def axes(self) -> ColumnAxes:
        n, kinds = self.n_train, self.split.context.schema.kinds
        signals, bins, _ = fit_bins(kinds, self.rows.X[:n], *(own[:n] for own in self.targets))
        wanted = np.array(signals.kinds) != "fine date"
        return ColumnAxes(signals, bins.only(np.flatnonzero(wanted)))

    @cached_property
    def bins(self) -> Bytes2:
        """With the dates of some learned rows hidden. With few events, so are the codes of IDs,
        which give away the rows that they were made from."""
        bins = self.axes(self.rows.X)
        bins[self.axes.dated, : self.n_train : _HIDDEN_DATES] = 0
        if self.has_few_events:
            coded = {category.column for category in self.axes.signals.categories}
            bins[np.isin(self.axes.columns, list(coded - set(self.axes.few_categories)))] = 0
        return bins

    @cached_property
    def ahead(self) -> Floats2 | None:
        """The held-out rows, at dates that were never learned. None if rows have no dates."""
        if not (times := list(self.axes.signals.times)):
            return None
        X = self.split.validation.X.copy()
        X[:, times] += _AGES
        return X

    def examples(self, bins: Bytes2, scores: Floats2, most_rows: int | None = None) -> Examples:
        n, directions = self.n_train, self.axes.directions(self.split.context.directions)
        if most_rows is None or n <= most_rows:
            return Examples(bins, *self.targets, scores, n, directions)
        rows = np.r_[:most_rows, n : len(scores)]
        y, weight = self.targets
        bins = np.ascontiguousarray(bins[:, rows])
        return Examples(bins, y[rows], weight[rows], scores[rows], most_rows, directions)

    def _terms(
        self, keyed: Keyed | None, tables: Mapping[str, SumTable], start: Floats2
    ) -> tuple[Terms, Floats1, list[Floats2]]:
        if keyed is None:
            nothing = Terms(
                np.empty(0), np.empty((0, 2), np.int64), np.empty((0, 2)), np.empty(0, bool)
            )
            return nothing, np.zeros(start.shape[1]), []
        rows, n, tiny = self.rows, self.n_train, self.split.tiny
        own = keyed.targets(replace(rows, weight=self.own), self.outputs)
        # Rows are in random order, and equal rows are one, so their positions can give the folds.
        folds = hash_coordinates(np.arange(len(rows))[:, None] % N_FOLDS)
        refill = self.excess(rows) / (N_FOLDS - 1)
        known = set(self.axes.few_categories)
        for lattice in keyed.lattices:
            if len(lattice.columns) > 1 or lattice.kind != "keyed":
                known -= set(lattice.columns)
        cells = {
            name: out_of_fold(
                lattice,
                tables.get(name) or SumTable(lattice.width(self.outputs.n)),
                rows.X,
                own,
                folds,
                refill,
            )
            for name, lattice in keyed.by_name.items()
            if lattice.columns[0] not in known and lattice.kind != "words"
        }
        once = own._replace(weight=own.weight * (np.arange(len(rows)) < n)) if tiny else own
        words = {
            name: HeldOutWords(lattice, tables[name], rows.X, once, self.response, keyed.unit)
            for name, lattice in keyed.by_name.items()
            if isinstance(lattice, WordLattice)
        }
        sparse = bool(self.split.context.schema.sparse)
        learned = Rows(*(values[:n] for values in (*self.targets, start)))
        search = TermSearch(
            keyed, self.response, self.prior, rows.X, cells, words, sparse, self._event_weight
        )
        return search.fit(learned)

    def _signal_bins(self, lattices: Sequence[KeyedLattice], inputs: Floats2) -> Bins:
        """Of many scores, trees read only how far a cell is trusted. A few categories they read
        as they are. With few events, cells are left to the linear terms."""
        n_scores, small = self.response.loss.n_scores, self.axes.few_categories
        sources: list[int] = []
        for k, lattice in enumerate(() if self.has_few_events else lattices):
            if len(lattice.columns) > 1 or lattice.columns[0] not in small:
                at = k * (1 + n_scores)
                sources += range(at, at + 1 + n_scores * (n_scores <= _FEW_SCORES))
        chosen = np.ascontiguousarray(inputs[: self.n_train, sources].round(9))
        return Bins.of(np.array(sources), quantile_edges(chosen, *ranges(chosen)))

    def fit(
        self,
        keyed: Keyed | None,
        summed: Summed | None,
        tables: Mapping[str, SumTable],
        nested: Sequence[Floats2],
        schedule: Schedule,
        most_rows: int | None = None,
        mean: Floats1 | None = None,
    ) -> Fitted:
        """tables : keyed cells that have learned every row, and readable summed ones that have
            not learned the held-out rows.
        nested : the nested lattices' prediction of those, and perhaps of `ahead`.
        most_rows : for a pilot, how many rows its trees may learn.
        mean : under a log link, the mean target of all rows, which predictions are to keep.
        """
        response, loss, n, X = self.response, self.response.loss, self.n_train, self.rows.X
        constrained = self.split.context.directions.keys()
        if constrained:  # Only the trees may read those columns.
            assert summed is None
            for lattice in keyed.lattices if keyed else ():
                assert constrained.isdisjoint([*lattice.columns, *lattice.feature_columns])

        def start_of(X: Floats2) -> Floats2:
            means = None
            if summed:
                means = GraphRows(X, tables)[summed_answer(summed, self.outputs.n)]
            return starting_scores(response, self.prior, means, len(X))

        start = start_of(X)
        terms, intercept, signals = self._terms(keyed, tables, start)
        effects = terms.effects(signals)
        lattices = [keyed.lattices[j] for j in effects] if keyed else []
        inputs = np.hstack([start[:, :0], *(signals[j] for j in effects)])
        signal_bins = self._signal_bins(lattices, inputs)
        bins = np.vstack([self.bins, signal_bins(inputs)])
        examples = self.examples(bins, sum(effects.values(), start + intercept), most_rows)
        boosted = boost(examples, loss, schedule, self.seed)
        importances = self._importances(lattices, effects, start, signal_bins, boosted.gains)
        importances = padded_sum(importances, summed.importances) if summed else importances
        leaf_weights = boosted.trees.leaf_weights(examples.bins, examples.weight)
        blend = Blend(
            response, self.prior, intercept, terms, self.axes, signal_bins, boosted.trees,
            np.zeros((2, 2)), leaf_weights, importances / (importances.sum() or 1.0),
            monotone=bool(constrained),
        )  # fmt: skip

        held, held_bins = {j: own[n:] for j, own in effects.items()}, bins[:, n:].copy()
        scores, means = blend.scores(start[n:], held, held_bins), response.covered(nested[0])
        weights = np.tile(self._weights(means, scores), (2, 1))
        if self.ahead is not None and len(nested) > 1:
            held_bins[: len(self.axes)] = self.axes(self.ahead)
            later = blend.scores(start_of(self.ahead), held, held_bins)
            weights[1] = self._weights(response.covered(nested[1]), later)
        answer = pooled(loss, means, scores, weights[:1])
        trees = boosted.trees if most_rows else refit(boosted.trees, examples, loss, schedule)
        blend = replace(blend, trees=trees, weights=weights)
        if not most_rows:
            blend = replace(blend, unknown_bias=self._unknown_bias(trees, bins, start_of))
        if mean is not None:
            blend = self._with_mean(blend, examples.scores + trees(bins), means, mean)
        losses = self.held_loss(answer), self.held_loss(means), boosted.loss
        return Fitted(blend.with_first_trees(len(trees)), *losses, answer)

    def _unknown_bias(
        self, trees: Trees, bins: Bytes2, start_of: Callable[[Floats2], Floats2]
    ) -> dict[int, Floats1]:
        known, bins = self.rows.X[:_BIAS_ROWS], bins[:, :_BIAS_ROWS].copy()

        def mean_score(column: int | None) -> Floats1:
            X = known.copy()
            X[:, [] if column is None else [column]] = -2.0  # No category has this hash.
            bins[: len(self.axes)] = self.axes(X)
            return (start_of(X) + trees(bins)).mean(axis=0)

        usual = mean_score(None)
        return {column: mean_score(column) - usual for column in sorted(self.axes.few_categories)}

    def _with_mean(self, blend: Blend, scores: Floats2, nested: Floats2, mean: Floats1) -> Blend:
        """The sample's mean of a rare or skewed target is a poor guide to that of all rows. The
        mean of its predictions is a good one, so the intercept makes that right."""
        weight, (theirs, ours) = self.targets[1], blend.weights[0]
        boosted, held = np.exp(scores), weight[self.n_train :]
        ratio = held @ nested.clip(0) / (held @ boosted[self.n_train :])
        wanted = self.response.scaled(mean) / (weight @ boosted / weight.sum())
        factor = (wanted - theirs * ratio) / max(ours, 1e-9)
        return replace(blend, intercept=blend.intercept + np.log(factor.clip(*_MEAN_FACTORS)))

    def _weights(self, nested: Floats2, boosted: Floats2) -> Floats1:
        """Those of `pooled`. The nested lattices get none if they add next to nothing."""
        loss, (y, weight) = self.response.loss, (own[self.n_train :] for own in self.targets)
        if self.split.context.directions:
            return np.array([0.0, 1.0])
        if self.split.tiny:
            return np.array([0.5, 0.5])
        options = [np.array([share, 1 - share]) for share in np.linspace(0, 1, 21)]
        if loss.classify and not self.n_events:  # With rare events, their sum would set the rate.
            options.append(_pooling_weights(loss, loss.link(nested), boosted, y, weight))
        losses = np.array([self.held_loss(pooled(loss, nested, boosted, w[None])) for w in options])
        worth = losses[0] - losses.min() > _LEAST_POOLING_GAIN * min(
            losses[0], self.spread - losses[0]
        )
        best = options[int(losses.round(12).argmin()) if worth else 0]
        if self.n_events:  # Then the gain may well be luck.
            alone, both = (pooled(loss, nested, boosted, w[None]) for w in (options[0], best))
            gain = Gain.of(loss.deviances(alone, y) - loss.deviances(both, y), weight, errors=2.0)
            return best if gain.value > gain.noise else options[0]
        return best

    def _importances(
        self,
        lattices: Sequence[KeyedLattice],
        effects: Mapping[int, Floats2],
        start: Floats2,
        signal_bins: Bins,
        gains: Floats1,
    ) -> Floats1:
        """By column: the trees' gains, and each term's curvature times its variance."""
        n_columns, n_scores = self.rows.X.shape[1], start.shape[1]
        plain = gains[: len(self.axes)]
        importances = np.bincount(self.axes.columns, plain, n_columns).astype(float)
        if not lattices:
            return importances
        curvature = self.response.loss.derivatives(start, *self.targets)[1].sum(axis=0)
        own = np.array([effect.var(axis=0) @ curvature for effect in effects.values()])
        own += np.bincount(signal_bins.sources // (1 + n_scores), gains[len(self.axes) :], len(own))
        for lattice, gain in zip(lattices, own, strict=True):
            importances[lattice.columns] += gain / len(lattice.columns)
        return importances


def _pooling_weights(
    loss: Loss, nested: Floats2, boosted: Floats2, y: Floats2, weight: Floats1
) -> Floats1:
    """Two weights that need not sum to 1, if both come out positive."""
    rows = Rows(y, weight, (nested + boosted) / 2)
    weights = 0.5 + fit_linear(loss, rows, np.array([nested, boosted]), intercept=False)[0]
    return weights.round(4) if (weights > 0).all() else np.array([0.0, 1.0])
