"""Fitting the blend on the sample, given the cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dill_learn._core.hashing import hash_coordinates
from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._pyramid.blend import Blend, pooled, starting_scores
from dill_learn._pyramid.encoding.bins import Bins, quantile_edges
from dill_learn._pyramid.graph.base import Rows as GraphRows
from dill_learn._pyramid.graph.keyed import Terms
from dill_learn._pyramid.graph.summed import summed_answer
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import WordLattice
from dill_learn._pyramid.lattices.nested.ensemble import padded_sum
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.planning.blend_sample import BlendSample
from dill_learn._pyramid.planning.blend_weights import pooling_weights
from dill_learn._pyramid.planning.boosting import Schedule, boost, refit
from dill_learn._pyramid.planning.holdout import ranges
from dill_learn._pyramid.planning.terms import (
    TermRows,
    TermSearch,
    out_of_fold,
)
from dill_learn._pyramid.planning.words import N_FOLDS, HeldOutWords
from dill_learn._pyramid.trees import Trees

_FEW_SCORES = 3  # With more scores, trees would have too many axes to read each lattice's.
# How far the boosted prediction may be scaled to keep the mean of all rows.
_MEAN_FACTORS = (0.7, 1.4)
_BIAS_ROWS = 2000  # The rows over which the trees' answer for an unknown category is averaged.


class Fitted(NamedTuple):
    """A blend, and held-out losses: its own, and those of its two predictions alone.

    held_means, held_scores : of the held-out rows: its answer, and that of its terms and trees.
    """

    blend: Blend
    loss: float
    nested_loss: float
    boosted_loss: float
    held_means: Floats2
    held_scores: Floats2


def fit_blend(
    sample: BlendSample,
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
    nested : the nested lattices' prediction of those, and perhaps of `ahead`; or none yet.
    most_rows : for a pilot, how many rows its trees may learn.
    mean : under a log link, the mean target of all rows, which predictions are to keep.
    """
    response = sample.response
    loss = sample.response.loss
    n = sample.n_train
    X = sample.rows.X
    constrained = sample.split.context.directions.keys()
    if constrained:  # Only the trees may read those columns.
        assert summed is None
        for lattice in keyed.lattices if keyed else ():
            assert constrained.isdisjoint([*lattice.columns, *lattice.feature_columns])

    def start_of(X: Floats2) -> Floats2:
        means = None
        if summed:
            means = GraphRows(X, tables)[summed_answer(summed, sample.outputs.n)]
        return starting_scores(response, sample.prior, means, len(X))

    start = start_of(X)
    terms, intercept, signals = _terms(sample, keyed, tables, start, most_rows)
    effects = terms.effects(signals)
    lattices = [keyed.lattices[j] for j in effects] if keyed else []
    inputs = np.hstack([start[:, :0], *(signals[j] for j in effects)])
    signal_bins = _signal_bins(sample, lattices, inputs)
    bins = np.vstack([sample.bins, signal_bins(inputs)])
    examples = sample.examples(bins, sum(effects.values(), start + intercept), most_rows)
    boosted = boost(examples, loss, schedule, sample.seed)
    importances = _importances(sample, lattices, effects, start, signal_bins, boosted.gains)
    importances = padded_sum(importances, summed.importances) if summed else importances
    leaf_weights = boosted.trees.leaf_weights(examples.bins, examples.weight)
    blend = Blend(
        response, sample.prior, intercept, terms, sample.axes, signal_bins, boosted.trees,
        np.array([[0.0, 1.0]] * 2), leaf_weights, importances / (importances.sum() or 1.0),
        monotone=bool(constrained),
    )  # fmt: skip

    held = {j: effect[n:] for j, effect in effects.items()}
    held_bins = bins[:, n:].copy()
    scores = blend.scores(start[n:], held, held_bins)
    fitted = Fitted(blend, boosted.loss, np.inf, boosted.loss, loss.mean(scores), scores)
    if nested:
        fitted = pooled_with(sample, fitted, nested[0])
    weights = fitted.blend.weights.copy()
    if sample.ahead is not None and len(nested) > 1:
        held_bins[: len(sample.axes)] = sample.axes(sample.ahead)
        later = blend.scores(start_of(sample.ahead), held, held_bins)
        weights[1] = pooling_weights(sample, response.covered(nested[1]), later)
    trees = boosted.trees if most_rows else refit(boosted.trees, examples, loss, schedule)
    blend = replace(blend, trees=trees, weights=weights)
    if not most_rows:
        blend = replace(blend, unknown_bias=_unknown_bias(sample, trees, bins, start_of))
    if mean is not None:
        all_scores = examples.scores + trees(bins)
        blend = _with_mean(sample, blend, all_scores, response.covered(nested[0]), mean)
    return fitted._replace(blend=blend.with_first_trees(len(trees)))


def pooled_with(sample: BlendSample, fitted: Fitted, nested: Floats2) -> Fitted:
    """With a say for nested lattices that predict this of the held-out rows."""
    means = sample.response.covered(nested)
    weights = np.tile(pooling_weights(sample, means, fitted.held_scores), (2, 1))
    answer = pooled(sample.response.loss, means, fitted.held_scores, weights[:1])
    return fitted._replace(
        blend=replace(fitted.blend, weights=weights),
        loss=sample.held_loss(answer),
        nested_loss=sample.held_loss(means),
        held_means=answer,
    )


def _unknown_bias(
    sample: BlendSample, trees: Trees, bins: Bytes2, start_of: Callable[[Floats2], Floats2]
) -> dict[int, Floats1]:
    known, bins = sample.rows.X[:_BIAS_ROWS], bins[:, :_BIAS_ROWS].copy()

    def mean_score(column: int | None) -> Floats1:
        X = known.copy()
        X[:, [] if column is None else [column]] = -2.0  # No category has this hash.
        bins[: len(sample.axes)] = sample.axes(X)
        return (start_of(X) + trees(bins)).mean(axis=0)

    usual = mean_score(None)
    return {column: mean_score(column) - usual for column in sorted(sample.axes.few_categories)}


def _with_mean(
    sample: BlendSample, blend: Blend, scores: Floats2, nested: Floats2, mean: Floats1
) -> Blend:
    """The sample's mean of a rare or skewed target is a poor guide to that of all rows. The
    mean of its predictions is a good one, so the intercept makes that right."""
    weight, (theirs, ours) = sample.targets[1], blend.weights[0]
    boosted, held = np.exp(scores), weight[sample.n_train :]
    ratio = held @ nested.clip(0) / (held @ boosted[sample.n_train :])
    wanted = sample.response.scaled(mean) / (weight @ boosted / weight.sum())
    factor = (wanted - theirs * ratio) / max(ours, 1e-9)
    return replace(blend, intercept=blend.intercept + np.log(factor.clip(*_MEAN_FACTORS)))


def _terms(
    sample: BlendSample,
    keyed: Keyed | None,
    tables: Mapping[str, SumTable],
    start: Floats2,
    most_rows: int | None,
) -> tuple[Terms, Floats1, list[Floats2]]:
    if keyed is None:
        nothing = Terms(
            np.empty(0), np.empty((0, 2), np.int64), np.empty((0, 2)), np.empty(0, bool)
        )
        return nothing, np.zeros(start.shape[1]), []
    rows, n, tiny = sample.rows, sample.n_train, sample.split.tiny
    targets = keyed.targets(replace(rows, weight=sample.single_weight), sample.outputs)
    # Rows are in random order, and equal rows are one, so their positions can give the folds.
    folds = hash_coordinates(np.arange(len(rows))[:, None] % N_FOLDS)
    refill = sample.excess(rows) / (N_FOLDS - 1)
    known = set(sample.axes.few_categories)
    for lattice in keyed.lattices:
        if len(lattice.columns) > 1 or lattice.kind != "keyed":
            known -= set(lattice.columns)
    cells = {
        name: out_of_fold(
            lattice,
            tables.get(name) or SumTable(lattice.width(sample.outputs.n)),
            rows.X,
            targets,
            folds,
            refill,
        )
        for name, lattice in keyed.by_name.items()
        if lattice.columns[0] not in known and lattice.kind != "words"
    }
    once = targets._replace(weight=targets.weight * (np.arange(len(rows)) < n)) if tiny else targets
    words = {
        name: HeldOutWords(lattice, tables[name], rows.X, once, sample.response, keyed.unit)
        for name, lattice in keyed.by_name.items()
        if isinstance(lattice, WordLattice)
    }
    sparse = bool(sample.split.context.schema.sparse)
    learned = TermRows(*(values[:n][:most_rows] for values in (*sample.targets, start)))
    search = TermSearch(
        keyed, sample.response, sample.prior, rows.X, cells, words, sparse, sample.event_weight
    )
    return search.fit(learned)


def _signal_bins(sample: BlendSample, lattices: Sequence[KeyedLattice], inputs: Floats2) -> Bins:
    """Of many scores, trees read only how far a cell is trusted. A few categories they read
    as they are. With few events, cells are left to the linear terms."""
    n_scores, small = sample.response.loss.n_scores, sample.axes.few_categories
    sources: list[int] = []
    for k, lattice in enumerate(() if sample.has_few_events else lattices):
        if len(lattice.columns) > 1 or lattice.columns[0] not in small:
            at = k * (1 + n_scores)
            sources += range(at, at + 1 + n_scores * (n_scores <= _FEW_SCORES))
    chosen = np.ascontiguousarray(inputs[: sample.n_train, sources].round(9))
    return Bins.of(np.array(sources), quantile_edges(chosen, *ranges(chosen)))


def _importances(
    sample: BlendSample,
    lattices: Sequence[KeyedLattice],
    effects: Mapping[int, Floats2],
    start: Floats2,
    signal_bins: Bins,
    gains: Floats1,
) -> Floats1:
    """By column: the trees' gains, and each term's curvature times its variance."""
    n_columns, n_scores = sample.rows.X.shape[1], start.shape[1]
    plain = gains[: len(sample.axes)]
    importances = np.bincount(sample.axes.columns, plain, n_columns).astype(float)
    if not lattices:
        return importances
    curvature = sample.response.loss.derivatives(start, *sample.targets)[1].sum(axis=0)
    by_lattice = np.array([effect.var(axis=0) @ curvature for effect in effects.values()])
    by_lattice += np.bincount(
        signal_bins.sources // (1 + n_scores), gains[len(sample.axes) :], len(by_lattice)
    )
    for lattice, gain in zip(lattices, by_lattice, strict=True):
        importances[lattice.columns] += gain / len(lattice.columns)
    return importances
