"""The answer of nested lattices: mixtures, pooled by date and then by ensemble."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.encoding.columns import few_categories
from dill_learn._pyramid.encoding.signals import Category
from dill_learn._pyramid.encoding.view import Encoding, View
from dill_learn._pyramid.graph.arithmetic import Rescale, Sharpen, WeightedSum
from dill_learn._pyramid.graph.base import Node, Rows
from dill_learn._pyramid.lattices.nested.ensemble import Domain, Ensemble, Mixture
from dill_learn._pyramid.lattices.nested.part import Nested


@dataclass(frozen=True, eq=False)
class Encode(Node):
    """The rows as an ensemble's lattices read them: a `View`."""

    encoding: Encoding

    def compute(self, rows: Rows) -> View:
        return self.encoding.view(rows.X)


@dataclass(frozen=True, eq=False)
class MixtureSum(Node):
    """The weighted sum of some lattices' estimates: of scaled targets, or of classes' shares."""

    view: Encode
    ensemble: Ensemble
    mixture: Mixture
    n_outputs: int

    def compute(self, rows: Rows) -> Floats2:
        return self.mixture.raw(rows.tables, rows[self.view], self.n_outputs)


@dataclass(frozen=True, eq=False)
class DateWeights(Node):
    """(n, 2): 1 in the second column for a row on a date that was learned, or else in the first."""

    view: Encode
    ensemble: Ensemble

    def compute(self, rows: Rows) -> Floats2:
        known = self.ensemble.on_learned_dates(rows.tables, rows[self.view])
        return np.column_stack([1.0 - known, known])


@dataclass(frozen=True, eq=False)
class Beyond(Node):
    """(n,): whether each row lies outside a domain, or has a new value of one of `categories`."""

    view: Encode
    domain: Domain
    categories: tuple[Category, ...]

    def compute(self, rows: Rows) -> np.ndarray:
        view = rows[self.view]
        beyond = self.domain.beyond(view.values)
        for category in self.categories if len(view.newcomers) else ():
            beyond = beyond | category.lacks(rows.X)
        return beyond


@dataclass(frozen=True, eq=False)
class EnsembleWeights(Node):
    """Each ensemble's share of each row's answer. One that was planned far from a row, or
    before its category came, has few cells that suit it, and leaves it to the others."""

    beyond: tuple[Beyond, ...]
    shares: tuple[float, ...]

    def compute(self, rows: Rows) -> Floats2:
        pairs = zip(self.beyond, self.shares, strict=True)
        weights = np.column_stack([share * np.where(rows[far], 0.01, 1.0) for far, share in pairs])
        return weights / weights.sum(axis=1, keepdims=True)


def nested_answer(nested: Nested, n_outputs: int) -> Node:
    members, beyond = [], []
    for ensemble in nested.ensembles:
        view = Encode(ensemble.encoding)
        answer = _mixture_answer(MixtureSum(view, ensemble, ensemble.mixture, n_outputs))
        if ensemble.dated:
            dated = _mixture_answer(MixtureSum(view, ensemble, ensemble.dated, n_outputs))
            answer = WeightedSum((answer, dated), DateWeights(view, ensemble))
        members.append(answer)
        closed = few_categories(ensemble.encoding.signals) if ensemble.domain.closed else {}
        beyond.append(Beyond(view, ensemble.domain, tuple(closed.values())))
    if len(members) == 1:
        return members[0]
    shares = tuple(ensemble.share for ensemble in nested.ensembles)
    return WeightedSum(tuple(members), EnsembleWeights(tuple(beyond), shares))


def _mixture_answer(raw: MixtureSum) -> Node:
    if raw.mixture.calibration:
        return Sharpen(raw, raw.mixture.calibration)
    return Rescale(raw, raw.ensemble.scale, raw.ensemble.centre)


def mixtures_in(answer: Node, rows: Rows) -> list[tuple[MixtureSum, np.ndarray]]:
    """The mixtures that a `nested_answer` rests on for these rows, each with its share of each."""
    if isinstance(answer, MixtureSum):
        return [(answer, np.ones(len(rows)))]
    if not isinstance(answer, WeightedSum):
        return mixtures_in(answer.inputs[0], rows)
    return [
        (mixture, weight * share)
        for member, weight in answer.weighed(rows)
        for mixture, share in mixtures_in(member, rows)
    ]
