"""What keyed lattices say of a row, and the linear terms that the blend makes of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints2
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.graph.base import Leaf, Node, Rows, Shares
from dill_learn._pyramid.graph.boosting import Expand
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.lattices.keyed.words import WordLattice
from dill_learn._pyramid.losses.response import Response


def inherited(signals: Sequence[Floats2], child: int, parents: np.ndarray) -> Floats2:
    """What a pair's two columns say singly, as far as the pair's own cell is trusted. With a
    negative coefficient, this leaves only what the pair adds to them."""
    return signals[child][:, :1] * (signals[parents[0]][:, 1:] + signals[parents[1]][:, 1:])


@dataclass(frozen=True)
class Terms:
    """The linear terms. Each array has a row for each lattice of the keyed part.

    shrinkage : the weight of rows that the prior mean counts for in a cell.
    parents : for a pair, the lattices of its two columns; otherwise -1.
    coefficients : of the lattice's own signal, and of `inherited`.
    idle : lattices of a few categories, all of which the trees know. They are read only for a
        category that is new.
    pooling : for a word lattice, as `signals_of` takes it. Its `shrinkage` is as in `features`.
    """

    shrinkage: Floats1
    parents: Ints2
    coefficients: Floats2
    idle: np.ndarray
    pooling: Floats2 | None = None

    def effects(self, signals: Sequence[Floats2]) -> dict[int, Floats2]:
        """The term of each lattice that is not idle, (n, scores)."""
        busy = np.flatnonzero(~self.idle).tolist()
        effects = {j: signals[j][:, 1:] * self.coefficients[j, 0] for j in busy}
        for j in np.flatnonzero(self.parents[:, 0] >= 0).tolist():
            effects[j] += self.coefficients[j, 1] * inherited(signals, j, self.parents[j])
        return effects


@dataclass(frozen=True, eq=False)
class KeyedSignals(Leaf):
    """(n, 1 + scores): how far each row's cell in one lattice is trusted, and how far it moves
    each score from the `prior` mean's. The lattice is at `position` in `terms`."""

    lattice: KeyedLattice
    position: int
    terms: Terms
    response: Response
    prior: Floats1

    @property
    def shares(self) -> Shares:
        """A linear cell's term is a product of its key and its features, so each side has half."""
        sides = [side for side in (self.lattice.columns, self.lattice.feature_columns) if len(side)]
        return tuple((int(j), 1 / (len(side) * len(sides))) for side in sides for j in side)

    @property
    def shrinkage(self) -> float:
        return self.terms.shrinkage[self.position]

    def compute(self, rows: Rows) -> Floats2:
        lattice, table, X = self.lattice, rows.tables[self.lattice.name], rows.X
        if isinstance(lattice, WordLattice):
            assert self.terms.pooling is not None
            pooling = self.terms.pooling[self.position]
            return lattice.pooled(table, X, self.response, self.shrinkage, pooling)
        found = table.find(lattice.keys(X))
        return lattice.signals(table.sums, found, X, self.response, self.prior, self.shrinkage)


@dataclass(frozen=True, eq=False)
class Newcomers(Node):
    """By a lattice's position, which rows have a category there that the trees do not know. A
    lattice in which none has may be left out.

    positions : for each column of a few categories, that of its lattice.
    """

    expanded: Expand
    axes: ColumnAxes
    positions: Mapping[int, int]

    def compute(self, rows: Rows) -> dict[int, np.ndarray]:
        if not (self.positions and len(rows[self.expanded].newcomers)):
            return {}
        found = self.axes.newcomers(rows.X)
        return {j: found[column] for column, j in self.positions.items() if column in found}


class Effects(NamedTuple):
    """by_lattice : the term, (n, scores), of each lattice that has one, by its position.
    novelty : for each row, how far the keyed cell of a new category is trusted. None if no row
        has one.
    """

    by_lattice: dict[int, Floats2]
    novelty: Floats1 | None


@dataclass(frozen=True, eq=False)
class KeyedEffects(Node):
    """The `Effects` of all the lattices, which lean on one another. `unknown_bias` is as in the
    blend."""

    signals: tuple[KeyedSignals, ...]
    newcomers: Newcomers
    rules: Terms
    unknown_bias: Mapping[int, Floats1]
    n_scores: int

    def terms(self) -> list["KeyedTerm"]:
        waking = set(self.newcomers.positions.values())
        idle = self.rules.idle
        return [KeyedTerm(self, j) for j in range(len(idle)) if not idle[j] or j in waking]

    def compute(self, rows: Rows) -> Effects:
        nothing = np.zeros((len(rows), 1 + self.n_scores))
        pairs = zip(self.signals, self.rules.idle, strict=True)
        effects = self.rules.effects([nothing if idle else rows[node] for node, idle in pairs])
        new = rows[self.newcomers]
        if not new:
            return Effects(effects, None)
        # Of a category that the trees have never met, its keyed cell is all that is known.
        count, trusts = np.maximum(sum(new.values()), 1), []
        for j, is_new in new.items():
            signals = rows[self.signals[j]]
            bias = self.unknown_bias.get(int(self.signals[j].lattice.columns[0]), 0.0)
            alone = (is_new / count)[:, None] * signals[:, 1:] - bias
            effects[j] = np.where(is_new[:, None], alone, effects.get(j, 0))
            trusts.append(is_new * signals[:, 0])
        return Effects(effects, reduce(np.maximum, trusts))


@dataclass(frozen=True, eq=False)
class KeyedTerm(Leaf):
    """What the lattice at `position` adds to the scores."""

    effects: KeyedEffects
    position: int

    @property
    def shares(self) -> Shares:
        return self.effects.signals[self.position].shares

    def compute(self, rows: Rows) -> Floats2:
        terms = rows[self.effects].by_lattice
        if self.position in terms:
            return terms[self.position]
        return np.zeros((len(rows), self.effects.n_scores))
