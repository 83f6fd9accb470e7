"""Fitting the blend's linear terms, on what keyed cells say of rows that they have not learned."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dill_learn._core.index import numbered
from dill_learn._core.jit import Floats1, Floats2, Floats3, Keys1
from dill_learn._core.table import SumTable
from dill_learn._pyramid.graph.keyed import Terms, inherited
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import (
    N_FEATURES,
    PLAIN_POOLING,
    UNBOUNDED,
    reaches,
    signals_of,
)
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.losses import Loss
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.planning.words import HeldOutWords

_WORDS_POOLING_VALUES = 50_000  # Rows times scores on which the pooling is fitted.
_WORDS_RIDGE = 100.0  # In rows: how firmly the pooling is held to the plain one.
MOST_VALUES = 4_000_000  # Rows times outputs that a blend is fitted on, which bounds its memory.
_TUNING_VALUES = 10_000  # And those that shrinkage is tuned on, which reads them many times.
# Where the search for a keyed lattice's shrinkage starts, in rows, and how far it goes.
_SHRINKAGE = 4.0
_SHRINKAGE_STEPS = 9
_NEWTON_STEPS = 4  # Enough for a few terms to converge.
# In rows. It settles terms that say the same, and a long sample can afford more: its rows over the
# divisor, up to the second.
_RIDGE, _MOST_RIDGE, _RIDGE_DIVISOR = 10.0, 100.0, 200


def out_of_fold(
    lattice: KeyedLattice,
    table: SumTable,
    X: Floats2,
    targets: Targets,
    folds: Keys1,
    refill: Floats1,
) -> Floats2:
    """Each row's cell, (n, width), without the rows of its fold, which have these `targets`.

    To take out the row alone would not do: within a cell, what was left would tell a tree the
    row's label. Each row of the other folds counts for its weight in `refill` more.
    """
    if not len(table):
        return np.zeros((len(X), table.width))
    keys = lattice.keys(X)
    (rows, distinct), found = numbered(keys + folds), table.find(keys)
    sums = np.zeros((len(distinct), table.width))
    lattice.add(sums, rows, X, targets)
    of_fold = sums.take(rows, axis=0)
    cells = table.sums.take(found, axis=0) - of_fold
    if refill.any():
        for groups, sign in ((np.maximum(found, 0), 1.0), (rows, -1.0)):
            extra = np.zeros((groups.max() + 1, table.width))
            lattice.add(extra, groups, X, targets._replace(weight=refill * (found >= 0)))
            cells += sign * extra[groups]
    cells[(found < 0) | (cells[:, 0] <= 1e-9 * of_fold[:, 0])] = 0.0
    return cells


class TermRows(NamedTuple):
    """The rows that terms are fitted on, and the scores that the terms add to."""

    y: Floats2
    weight: Floats1
    start: Floats2


def _system_at(
    loss: Loss, rows: TermRows, scores: Floats2
) -> Callable[[Floats3], tuple[Floats2, Floats1]]:
    """From features, (d, n, scores), to the Hessian and the negative gradient in their
    coefficients."""
    hessian = loss.hessian(scores, rows.weight)
    gradient = loss.derivatives(scores, rows.y, rows.weight)[0].ravel()

    def system(features: Floats3) -> tuple[Floats2, Floats1]:
        flat = features.reshape(len(features), scores.size)
        images = np.empty_like(features)
        for image, feature in zip(images, features, strict=True):
            image[:] = hessian(feature)
        return flat @ images.reshape(flat.shape).T, flat @ gradient

    return system


def fit_linear(
    loss: Loss,
    rows: TermRows,
    features: Floats3,
    intercept: bool = True,
    prior_rows: float | Floats1 = _RIDGE,
    penalty: float | Floats1 = 0.0,
) -> tuple[Floats1, Floats1]:
    """Coefficients, shared by all scores, and an intercept for each score, by Newton's method.

    The ridge on a coefficient is `prior_rows` of its own feature's curvature, plus the `penalty`.
    """
    means = np.einsum("dik,i->dk", features, rows.weight) / rows.weight.sum() * intercept
    features, coefficients = features - means[:, None], np.zeros(len(features))
    constant, scores = np.zeros(loss.n_scores), rows.start
    # Scores that compete in a softmax all move at once, so each takes half its own step.
    pace = intercept / (2 if loss.classify and not loss.binary else 1)
    best = loss(scores, rows.y, rows.weight)
    for _ in range(_NEWTON_STEPS):
        hessian, gradient = _system_at(loss, rows, scores)(features)
        ridge = prior_rows * np.diag(hessian) / len(scores) + 1e-9 * hessian.max(initial=0)
        ridge = ridge + penalty + 1e-300
        step = np.linalg.solve(hessian + np.diag(ridge), gradient - ridge * coefficients)
        slope, curvature = loss.derivatives(scores, rows.y, rows.weight)
        shift = pace * slope.sum(axis=0) / (curvature.sum(axis=0) + 1e-300)
        change = np.tensordot(step, features, 1) + shift
        for length in (1.0, 0.5, 0.125):
            if (value := loss(scores + length * change, rows.y, rows.weight)) < best:
                break
        else:
            break
        coefficients, constant = coefficients + length * step, constant + length * shift
        scores, best, gain = scores + length * change, value, best - value
        if gain < 1e-5 * best:
            break
    return coefficients, constant - coefficients @ means


def fit_intercept(loss: Loss, rows: TermRows) -> Floats1:
    """The constant that best adds to each score."""
    return fit_linear(loss, rows, np.empty((0, *rows.start.shape)))[1]


@dataclass(frozen=True)
class TermSearch:
    """`cells` holds, by lattice, the result of `out_of_fold` for the rows of `X`.

    `words` is its like for word lattices. Lattices that both lack are idle.

    event_weight : of all rows, for each rare event among them; or 0.
    """

    keyed: Keyed
    response: Response
    prior: Floats1
    X: Floats2
    cells: Mapping[str, Floats2]
    words: Mapping[str, HeldOutWords]
    sparse: bool
    event_weight: float = 0.0

    def signals(self, lattice: KeyedLattice, shrinkage: float, n_rows: int) -> Floats2:
        rows, cells = np.arange(n_rows, dtype=np.int32), self.cells[lattice.name]
        return lattice.signals(cells, rows, self.X[:n_rows], self.response, self.prior, shrinkage)

    def fit(self, rows: TermRows) -> tuple[Terms, Floats1, list[Floats2]]:
        """The terms and the intercept, from the first rows of `X`; and the signals of all.

        Plain columns come first. Pairs and linear cells are then tuned on what those leave.
        """
        lattices, loss, n = self.keyed.lattices, self.response.loss, len(rows.y)
        few = TermRows(*(values[: _TUNING_VALUES // loss.n_scores] for values in rows))
        idle = np.array(
            [lattice.name not in {*self.cells, *self.words} for lattice in lattices], bool
        )
        busy = np.flatnonzero(~idle).tolist()
        plain = [j for j in self.keyed.singles.values() if not idle[j]]
        parents, coefficients = np.full((len(lattices), 2), -1), np.zeros((len(lattices), 2))
        shrinkage = np.full(len(lattices), _SHRINKAGE * self.keyed.unit)
        signals = [np.zeros((len(self.X), 1 + loss.n_scores))] * len(lattices)
        if not busy:
            return Terms(shrinkage, parents, coefficients, idle), np.zeros(loss.n_scores), signals
        for j in plain:
            shrinkage[j] = self._alone(lattices[j], few)
            signals[j] = self.signals(lattices[j], shrinkage[j], len(self.X))
        pooling = np.zeros((len(lattices), N_FEATURES + 2)) if self.words else None
        if pooling is not None:
            worded = [j for j in busy if lattices[j].name in self.words]
            for j, pooled in zip(worded, self._pooled(rows), strict=True):
                shrinkage[j] = self.words[lattices[j].name].shrinkage
                pooling[j], signals[j] = pooled
            plain += worded
        others = [j for j in busy if j not in plain]
        if others:
            said = np.array([signals[j][: len(few.y), 1:] for j in plain])
            found, intercept = fit_linear(loss, few, said)
            few = few._replace(start=few.start + np.tensordot(found, said, 1) + intercept)
        for j in others:
            columns = lattices[j].columns.tolist()
            singles = [self.keyed.singles[column] for column in columns]
            parents[j] = singles if len(singles) == 2 else -1
            shrinkage[j] = self._beside(lattices[j], few, [signals[k] for k in singles])
            signals[j] = self.signals(lattices[j], shrinkage[j], len(self.X))
        pairs = np.flatnonzero(parents[:, 0] >= 0).tolist()
        n = min(n, MOST_VALUES // (loss.n_scores * (len(busy) + len(pairs))))
        features = [signals[j][:n, 1:] for j in busy]
        features += [inherited(signals, j, parents[j])[:n] for j in pairs]
        first = TermRows(*(values[:n] for values in rows))
        ridge = float(np.clip(n / _RIDGE_DIVISOR, _RIDGE, _MOST_RIDGE))
        found, intercept = fit_linear(loss, first, np.array(features), prior_rows=ridge)
        coefficients[busy, 0], coefficients[pairs, 1] = found[: len(busy)], found[len(busy) :]
        return Terms(shrinkage, parents, coefficients, idle, pooling), intercept, signals

    def _pooled(self, rows: TermRows) -> Iterator[tuple[Floats1, Floats2]]:
        """Each word lattice's pooling and signals. Few rows leave the pooling near a plain one."""
        loss = self.response.loss
        n = min(len(rows.y), _WORDS_POOLING_VALUES // loss.n_scores // len(self.words))
        n = len(self.X) if len(self.X) * loss.n_scores <= _WORDS_POOLING_VALUES else n
        described = [words.features(n) for words in self.words.values()]
        y, weight, start = (values[:n] for values in rows)
        features = np.concatenate([one[: len(y)].transpose(1, 0, 2) for _, one in described])
        plain = np.tile(PLAIN_POOLING, len(described)) / (1 if loss.classify else 2)
        plain[N_FEATURES // 2 :] *= not self.sparse
        # Entries of sparse input have any scale, and the ridge has a floor that all features share.
        scale = features.std(axis=(1, 2))
        scale[scale < 1e-12 * np.abs(features).max(axis=(1, 2), initial=1e-280)] = np.inf
        moved = np.tensordot(plain, features, 1)
        moved -= weight @ moved / weight.sum()
        features /= scale[:, None, None]
        ridge = _WORDS_RIDGE * (reaches(np.nan_to_num(scale, posinf=0)) / scale).clip(1, 1e6) ** 2
        found = fit_linear(loss, TermRows(y, weight, start + moved), features, True, ridge)[0]
        poolings = (plain + found / scale).reshape(-1, N_FEATURES)
        for words, first, weights in zip(self.words.values(), described, poolings, strict=True):
            pooling = np.append(weights, UNBOUNDED)
            signals = np.vstack([signals_of(*first, pooling), words.signals(pooling, n)])
            if not loss.classify:
                # A text that was learned finds its target in every rare token, and would overshoot.
                pooling[N_FEATURES:] = signals[:, 1:].min(), signals[:, 1:].max()
            yield pooling, signals

    def _alone(self, lattice: KeyedLattice, rows: TermRows) -> float:
        """The shrinkage at which the cells' means predict best as they are. Their coefficient is
        then near 1, also for a value with far more rows than any in the sample."""
        loss = self.response.loss
        prior = loss.link(self.prior[None])

        def error(shrinkage: float) -> float:
            return loss(
                prior + self.signals(lattice, shrinkage, len(rows.y))[:, 1:], rows.y, rows.weight
            )

        return self._least(error, 2.0)

    def _beside(self, lattice: KeyedLattice, rows: TermRows, singles: Sequence[Floats2]) -> float:
        """The shrinkage at which a Newton step on its term would gain the most."""
        known = sum(single[: len(rows.y), 1:] for single in singles)
        system = _system_at(self.response.loss, rows, rows.start)

        def error(shrinkage: float) -> float:
            said = self.signals(lattice, shrinkage, len(rows.y))
            hessian, gradient = system(np.array([said[:, 1:], said[:, :1] * known]))
            return -float(gradient @ np.linalg.lstsq(hessian, gradient, rcond=1e-9)[0])

        return self._least(error, 2.5)

    @property
    def _first_shrinkage(self) -> float:
        """A few rows' weight or, where events are rare, that of the rows that hold one."""
        return max(_SHRINKAGE * self.keyed.unit, self.event_weight)

    def _least(self, error: Callable[[float], float], factor: float) -> float:
        """Walk from the first shrinkage, by `factor` at a time, while the error falls."""
        first = best = self._first_shrinkage
        least = error(best)
        for step in (factor, 1 / factor):
            for _ in range(_SHRINKAGE_STEPS):
                if (value := error(best * step)) >= least - 1e-5 * abs(least):
                    break
                best, least = best * step, value
            if best != first:
                break
        return best
