"""Nodes that add, weigh, bound and link."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.calibration import Calibration, PowerCalibrator
from dill_learn._pyramid.graph.base import Node, Rows, is_zero
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.losses.response import Response


@dataclass(frozen=True, eq=False)
class ConstantValues(Node):
    """The same `values`, (width,), for every row."""

    values: Floats1

    def compute(self, rows: Rows) -> Floats2:
        return self.values[None].repeat(len(rows), axis=0)


@dataclass(frozen=True, eq=False)
class Given(Node):
    """A value from outside the graph, which `Rows` is given."""

    def compute(self, rows: Rows) -> Floats2:
        raise LookupError("The rows were not given this node's value.")


@dataclass(frozen=True, eq=False)
class Sum(Node):
    terms: tuple[Node, ...]

    def compute(self, rows: Rows) -> Floats2:
        return sum((rows[term] for term in self.terms[1:]), rows[self.terms[0]])


@dataclass(frozen=True, eq=False)
class MatrixProduct(Node):
    """`source` times a `matrix`, (its width, width)."""

    source: Node
    matrix: Floats2

    def compute(self, rows: Rows) -> Floats2:
        return rows[self.source] @ self.matrix


@dataclass(frozen=True, eq=False)
class WeightedSum(Node):
    """The sum of `members`, each times its column of `weights`, (n, members). The weights may vary
    by row, and get no credit. A member that no row gives any weight is not computed."""

    members: tuple[Node, ...]
    weights: Node

    def weighed(self, rows: Rows) -> list[tuple[Node, Floats1]]:
        pairs = [(member, rows[self.weights][:, m]) for m, member in enumerate(self.members)]
        return [(member, weight) for member, weight in pairs if not is_zero(weight)] or pairs[:1]

    def compute(self, rows: Rows) -> Floats2:
        first, *others = (weight[:, None] * rows[member] for member, weight in self.weighed(rows))
        return sum(others, first)


@dataclass(frozen=True, eq=False)
class Elementwise(Node):
    """Each of its numbers is a function of the same one of `source`."""

    source: Node

    @abstractmethod
    def apply(self, values: Floats2) -> Floats2: ...

    def compute(self, rows: Rows) -> Floats2:
        return self.apply(rows[self.source])


@dataclass(frozen=True, eq=False)
class Rescale(Elementwise):
    scale: Floats1
    centre: Floats1

    def apply(self, values: Floats2) -> Floats2:
        return values * self.scale + self.centre


@dataclass(frozen=True, eq=False)
class Bound(Elementwise):
    low: Floats1 | float
    high: Floats1 | float

    def apply(self, values: Floats2) -> Floats2:
        return np.minimum(np.maximum(values, self.low), self.high)


@dataclass(frozen=True, eq=False)
class Link(Node):
    """From the `means` of a loss to its scores."""

    means: Node
    loss: Loss

    def compute(self, rows: Rows) -> Floats2:
        return self.loss.link(rows[self.means])


@dataclass(frozen=True, eq=False)
class InverseLink(Node):
    """From the `scores` of a loss to its means."""

    scores: Node
    loss: Loss

    def compute(self, rows: Rows) -> Floats2:
        return self.loss.mean(rows[self.scores])


@dataclass(frozen=True, eq=False)
class ToResponse(Node):
    """From an `answer` in the model's own terms to the means of a response's loss.

    prior : if given, what a class gets that the answer has nothing for.
    """

    answer: Node
    response: Response
    prior: Floats1 | None = None

    def compute(self, rows: Rows) -> Floats2:
        return self.response.covered(rows[self.answer], self.prior)


@dataclass(frozen=True, eq=False)
class FromResponse(Node):
    """From the `means` of a response's loss to an answer in the model's own terms.

    others : an answer in which the classes that the response does not cover keep their share.
        Without it they get 0.
    """

    means: Node
    response: Response
    n_outputs: int
    others: Node | None = None

    @property
    def covers_all(self) -> bool:
        return len(self.response.outputs) == self.n_outputs

    def compute(self, rows: Rows) -> Floats2:
        answer = self.response.spread_over(rows[self.means], self.n_outputs)
        if self.covers_all or self.others is None:
            return answer
        others, covered = rows[self.others], self.response.outputs
        answer = answer * others[:, covered].sum(axis=1, keepdims=True)
        return np.where(np.isin(np.arange(self.n_outputs), covered), answer, others)


@dataclass(frozen=True, eq=False)
class Sharpen(Node):
    """From the classes' shares in cells to probabilities."""

    shares: Node
    calibrator: PowerCalibrator

    def compute(self, rows: Rows) -> Floats2:
        return self.calibrator(rows[self.shares])


@dataclass(frozen=True, eq=False)
class Calibrate(Node):
    """The last step of a classifier."""

    probabilities: Node
    calibration: Calibration

    def compute(self, rows: Rows) -> Floats2:
        return self.calibration(rows[self.probabilities])


def pooled_answer(
    response: Response, n_outputs: int, before: Node, scores: Node, weights: Node
) -> Node:
    """The answer `before` and a booster's `scores`, pooled by `weights`, (n, 2).

    Classes are pooled as scores, which also calibrates them. Amounts are pooled as means, which
    keeps their total.
    """
    means = pooled_means(response.loss, ToResponse(before, response), scores, weights)
    return FromResponse(means, response, n_outputs, before)


def pooled_means(loss: Loss, means: Node, scores: Node, weights: Node) -> Node:
    """`pooled_answer`, all in the terms of the loss."""
    if loss.classify:
        return InverseLink(WeightedSum((Link(means, loss), scores), weights), loss)
    if loss.positive:
        means = Bound(means, 0.0, np.inf)
    return WeightedSum((means, InverseLink(scores, loss)), weights)
