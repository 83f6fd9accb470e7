"""How each kind of node hands credit on to its inputs, and in the end to the columns.

Probabilities are followed as scores, whose softmax they roughly are. Two classes have half the log
odds each, with opposite signs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._pyramid.explain.breakdown import Breakdown, chosen
from dill_learn._pyramid.explain.nested_credits import Credits
from dill_learn._pyramid.explain.paths import add_tree_moves
from dill_learn._pyramid.graph.arithmetic import (
    Calibrate,
    ConstantValues,
    Elementwise,
    FromResponse,
    InverseLink,
    Link,
    MatrixProduct,
    Sharpen,
    Sum,
    ToResponse,
    WeightedSum,
)
from dill_learn._pyramid.graph.base import Leaf, Node, Rows
from dill_learn._pyramid.graph.boosting import Bin, TreeSum
from dill_learn._pyramid.graph.nested import MixtureSum
from dill_learn._pyramid.graph.summed import SummedMeans
from dill_learn._pyramid.trees import Trees

_NO_CHANCE = -30.0  # The score of a class that cannot be, below that of all the others together.


class Crediting:
    """Takes nodes apart for some `rows`."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._whole: dict[tuple[Node, int], tuple[Breakdown, Floats2]] = {}

    def breakdown(self, node: Node, outputs: Ints1) -> tuple[Breakdown, Floats2]:
        """Of `outputs[i]` of a node's value for row i; and all of that value, as `credit` gives
        it. Neither may be changed."""
        same = len(outputs) > 0 and (outputs == outputs[0]).all()
        if same and (node, int(outputs[0])) in self._whole:
            return self._whole[node, int(outputs[0])]
        whole = Breakdown.zeros(self.rows.X.shape)
        found = whole, credit(node, Claim(self, outputs, np.ones(len(outputs)), whole))
        if same:
            self._whole[node, int(outputs[0])] = found
        return found


@dataclass(frozen=True)
class Claim:
    """For row i, `factor[i]` times `outputs[i]` of some node's value is to be added to `total`."""

    crediting: Crediting
    outputs: Ints1
    factor: Floats1
    total: Breakdown

    @property
    def rows(self) -> Rows:
        return self.crediting.rows

    def times(self, factor: np.ndarray | float) -> "Claim":
        return replace(self, factor=self.factor * factor)

    def on(self, outputs: Ints1 | int) -> "Claim":
        return replace(self, outputs=np.zeros_like(self.outputs) + outputs)

    def add_base(self, values: Floats1) -> None:
        self.total.base += self.factor * values

    def through(self, node: Node, function: Callable[[Floats2], Floats2]) -> None:
        """Settle it with a function of `node`, which takes each of its numbers alone."""
        whole, values = self.crediting.breakdown(node, self.outputs)

        def of_output(numbers: Floats1) -> Floats1:
            return chosen(function(np.broadcast_to(numbers[:, None], values.shape)), self.outputs)

        self.total.add(whole.through(of_output), self.factor)

    def pass_on(self, node: Node, output: int, amount: Floats1) -> None:
        """Credit an amount that one output of `node` has caused to the columns behind that."""
        amount = self.factor * amount
        if isinstance(node, Leaf):
            for column, share in node.shares:
                self.total.moves[:, column] += share * amount
        elif amount.any():
            whole = self.crediting.breakdown(node, np.full(len(amount), output))[0]
            self.total.add(whole.spread(amount), np.ones(len(amount)))


def log_total(scores: Floats2) -> Floats1:
    top = scores.max(axis=1)
    return top + np.log(np.exp(scores - top[:, None]).sum(axis=1))


@singledispatch
def credit(node: Node, claim: Claim) -> Floats2:
    """Settle a claim on a node. Returns the node's value or, for probabilities, their scores.

    This is the rule for a node that has no other. Its inputs start at their bases, and move to the
    row's values one number at a time. Each change in the node goes to the number that made it.
    """
    rows, inputs = claim.rows, dict[Node, Floats2]()
    for source in node.inputs:
        values = rows[source]
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind == "f":
            inputs[source] = _bases(source, claim.crediting)

    def value() -> Floats1:
        return chosen(Rows(rows.X, rows.tables, inputs)[node], claim.outputs)

    before = value()
    claim.add_base(before)
    for source, moving in inputs.items():
        for k in range(moving.shape[1]):
            moving[:, k] = rows[source][:, k]
            after = value()
            claim.pass_on(source, k, after - before)
            before = after
    return rows[node]


def _bases(node: Node, crediting: Crediting) -> Floats2:
    values = crediting.rows[node]
    if isinstance(node, Leaf):
        return np.zeros(values.shape)
    found = [crediting.breakdown(node, np.full(len(values), k)) for k in range(values.shape[1])]
    bases = np.column_stack([whole.base for whole, _ in found])
    if np.allclose(found[0][1], values):
        return bases
    return np.exp(bases - log_total(bases)[:, None])  # The values are probabilities.


@credit.register
def _(node: Leaf, claim: Claim) -> Floats2:
    claim.pass_on(node, 0, np.nan_to_num(chosen(claim.rows[node], claim.outputs)))
    return claim.rows[node]


@credit.register
def _(node: ConstantValues, claim: Claim) -> Floats2:
    claim.add_base(node.values[claim.outputs])
    return claim.rows[node]


@credit.register
def _(node: Sum, claim: Claim) -> Floats2:
    return np.sum([credit(term, claim) for term in node.terms], axis=0)


@credit.register
def _(node: WeightedSum, claim: Claim) -> Floats2:
    members = node.weighed(claim.rows)
    return np.sum([w[:, None] * credit(member, claim.times(w)) for member, w in members], axis=0)


@credit.register
def _(node: MatrixProduct, claim: Claim) -> Floats2:
    values = claim.rows[node.source]
    for k in np.flatnonzero(node.matrix.any(axis=1)).tolist():
        values = credit(node.source, claim.on(k).times(node.matrix[k, claim.outputs]))
    return values @ node.matrix


@credit.register
def _(node: Elementwise, claim: Claim) -> Floats2:
    claim.through(node.source, node.apply)
    return claim.rows[node]


# Links, and the scores of classes.


def _halves(log_odds: Floats2) -> Floats2:
    return log_odds * [-0.5, 0.5]


@credit.register
def _(node: Link, claim: Claim) -> Floats2:
    if node.loss.binary:
        return 2 * credit(node.means, claim.on(1).times(2.0))[:, 1:]
    if node.loss.positive:
        claim.through(node.means, node.loss.link)
        return claim.rows[node]
    return credit(node.means, claim)


@credit.register
def _(node: InverseLink, claim: Claim) -> Floats2:
    if node.loss.binary:
        return _halves(credit(node.scores, claim.on(0).times(claim.outputs - 0.5)))
    if node.loss.positive:
        claim.through(node.scores, node.loss.mean)
        return claim.rows[node]
    return credit(node.scores, claim)


@credit.register
def _(node: ToResponse, claim: Claim) -> Floats2:
    response, covered = node.response, node.response.outputs
    if not response.classify:
        scale = response.scale[claim.outputs]
        centre = response.centre[claim.outputs]
        credit(node.answer, claim.times(1 / scale))
        claim.add_base(-centre / scale)
        return claim.rows[node]
    answer = claim.rows[node.answer]
    if len(covered) == answer.shape[1] and (node.prior is None or answer.all()):
        return credit(node.answer, claim)
    whole = Breakdown.zeros(claim.total.moves.shape)
    inner = replace(claim, factor=np.ones(len(answer)), total=whole)
    if response.loss.binary:  # Two of several classes, whose scores need not be opposite.
        credit(node.answer, inner.on(covered[claim.outputs]).times(0.5))
        credit(node.answer, inner.on(covered[1 - claim.outputs]).times(-0.5))
        scores = _halves(response.loss.link(claim.rows[node]))
    else:
        scores = credit(node.answer, inner.on(covered[claim.outputs]))
        scores = np.log(claim.rows[node]) + log_total(scores[:, covered])[:, None]
    absent = chosen(answer, covered[claim.outputs]) == 0
    claim.total.add(whole, claim.factor * ~absent)
    claim.add_base(chosen(scores, claim.outputs) * absent)
    return scores


@credit.register
def _(node: FromResponse, claim: Claim) -> Floats2:
    response, covered = node.response, node.response.outputs
    if not response.classify:
        credit(node.means, claim.times(response.scale[claim.outputs]))
        claim.add_base(response.centre[claim.outputs])
        return claim.rows[node]
    if node.covers_all:
        return credit(node.means, claim)
    is_covered = np.isin(claim.outputs, covered)
    places = np.searchsorted(covered, claim.outputs) * is_covered
    inner = credit(node.means, claim.on(places).times(is_covered))
    lift, others = log_total(inner), claim.times(~is_covered)
    if node.others is None:
        scores = np.full((len(inner), node.n_outputs), _NO_CHANCE)
        others.add_base(scores[:, 0])
    else:
        scores = credit(node.others, others)
        lift -= log_total(scores[:, covered])
    others.add_base(lift)
    scores = scores + lift[:, None]
    scores[:, covered] = inner
    return scores


@credit.register
def _(node: Sharpen, claim: Claim) -> Floats2:
    def score(shares: np.ndarray) -> np.ndarray:
        log_odds = node.calibrator.log_odds
        if values.shape[1] == 2:
            return (log_odds(shares.clip(0)) - log_odds((1 - shares).clip(0))) / 2
        return log_odds(shares.clip(0))

    whole, values = claim.crediting.breakdown(node.shares, claim.outputs)
    whole = whole.settled(chosen(values, claim.outputs))
    claim.total.add(whole.through(score), claim.factor)
    return score(values)


@credit.register
def _(node: Calibrate, claim: Claim) -> Floats2:
    power, shift = node.calibration.of_classes(claim.rows[node].shape[1])
    shift = shift - shift.mean()
    claim.add_base(shift[claim.outputs])
    return power.mean() * credit(node.probabilities, claim.times(power.mean())) + shift


# Lattices and trees.


@credit.register
def _(node: MixtureSum, claim: Claim) -> Floats2:
    rows = claim.rows
    credits = Credits(node.ensemble, rows[node.view], claim.outputs, node.n_outputs)
    claim.total.add(credits.of(node.mixture, rows.tables, rows.X.shape[1]), claim.factor)
    return rows[node]


@credit.register
def _(node: SummedMeans, claim: Claim) -> Floats2:
    """Each step counts as a part of its leaf's value."""
    summed = node.summed
    cells = summed.cells(claim.rows.tables)
    trees = Trees(summed.trees.splits, summed.trees.values + cells[:, :, 1:])
    weights = cells[:, :, 0]
    if not weights.any():
        weights = summed.leaf_weights
    scores = Sum((ConstantValues(summed.base), TreeSum(node.sums.bins, trees, weights)))
    return credit(InverseLink(scores, summed.response.loss), claim)


@credit.register
def _(node: TreeSum, claim: Claim) -> Floats2:
    """Each split is credited with the change in the mean of the rows on that side of it."""
    rows = claim.rows
    trees = node.trees_in(claim.rows.tables)
    n_columns = claim.total.moves.shape[1]
    weights = np.ones(trees.values.shape[:2]) if node.leaf_weights is None else node.leaf_weights
    weights = np.ascontiguousarray(weights, np.float64)
    features, places = _features_cut(node.bins, rows)
    groups = np.append(node.bins.axes.columns, n_columns + places).astype(np.int64)
    base = np.zeros(len(rows))
    moves = np.zeros((len(rows), n_columns + len(features)))
    for k in np.unique(claim.outputs):
        these = np.flatnonzero(claim.outputs == k)
        bins = rows[node.bins].take(these, axis=1)
        found = np.zeros((len(these), moves.shape[1]))
        values = np.ascontiguousarray(trees.values[:, :, k])
        base[these] = add_tree_moves(bins, trees.splits, values, weights, groups, found)
        moves[these] = found
    claim.total.add(Breakdown(base, moves[:, :n_columns]), claim.factor)
    for place, (feature, output) in enumerate(features, n_columns):
        claim.pass_on(feature, output, moves[:, place])
    return rows[node]


def _features_cut(node: Bin, rows: Rows) -> tuple[list[tuple[Node, int]], Ints1]:
    """The nodes behind the axes that are not columns', each with an output; and each axis's place
    among them. All the outputs of a `Leaf` count as one."""
    if not node.feature_bins:
        return [], np.empty(0, np.int64)
    every = [
        (feature, 0 if isinstance(feature, Leaf) else k)
        for feature in node.features
        for k in range(rows[feature].shape[1])
    ]
    cut = [every[source] for source in node.feature_bins.sources]
    distinct = list(dict.fromkeys(cut))
    return distinct, np.array([distinct.index(each) for each in cut])
