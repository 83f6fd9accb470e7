"""Choosing recent lattices, and how far each trusts each of its half-lives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Gain
from dill_learn._pyramid.encoding.calendar import whole_phase
from dill_learn._pyramid.forecast import N_INPUTS, Term, cell_features, effects_in
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS
from dill_learn._pyramid.lattices.recent import RATES, RecentLattice
from dill_learn._pyramid.planning.keys import Errors, choose_keys, code_columns
from dill_learn._pyramid.planning.time.columns import DatedRows

# Each costs every row a trip to memory, and the sample its sums.
_MOST_SINGLES, _MOST_PAIRS = 14, 8
_SHRINKAGES = 1.0, 4.0, 16.0, 64.0, 256.0  # In rows. The last all but passes over a half-life.
# What a lattice must gain, in rows' worth of noise. Rows of one day are far from independent, so
# this is well above what a test of its few numbers would ask. Pairs are many more, and larger.
_SINGLE_NOISE, _PAIR_NOISE = 9.0, 30.0
_TUNING_VALUES = 40_000  # Rows times outputs, which bounds the time.


class _Kinds(NamedTuple):
    """As much of a schema as choosing keys needs."""

    kinds: tuple[str, ...]
    declared: tuple[int, ...]


def candidates(
    dated: DatedRows, scores: Floats2, gains: Floats1, context: FitContext, rate: float
) -> list[RecentLattice]:
    """The root, and then lattices on columns, phases and pairs whose rows share their errors.

    scores, gains : of trees on the ordinary columns.
    """
    rows, time, schema = dated.rows, dated.clock.column, context.schema
    usable = [
        j
        for j, kind in enumerate(schema.kinds)
        if kind != "time" and j not in (time, *dated.trending, *dated.directions)
    ]
    times, X = rows.X[:, time], np.asarray(rows.X)[:, usable]
    phases = {cycle: whole_phase(times, cycle) for cycle in dated.cycles}
    cycles = [cycle for cycle, values in phases.items() if not _is_a_column(values, X)]
    X = np.ascontiguousarray(np.column_stack([X, *(phases[cycle] for cycle in cycles)]))
    kinds = (*(schema.kinds[j] for j in usable), *["number"] * len(cycles))
    columns = _Kinds(kinds, tuple(k for k, j in enumerate(usable) if j in schema.declared))
    relevance = np.append(gains[usable], np.full(len(cycles), gains[time] / max(len(cycles), 1)))
    errors = replace(errors_of(dated, scores, rate), X=X)
    codes = [k for k, j in enumerate(usable) if j in dated.codes]
    keys = choose_keys(
        errors, columns, codes, relevance / (gains.sum() or 1.0), _MOST_PAIRS
    ).columns
    singles = [key for key in keys if len(key) == 1][:_MOST_SINGLES]
    return [
        RecentLattice(
            np.array([usable[k] for k in key if k < len(usable)], np.int64),
            KEY_BITS,
            time,
            tuple(cycles[k - len(usable)] for k in key if k >= len(usable)),
            context.classify,
        )
        for key in ((), *singles, *(key for key in keys if len(key) > 1))
    ]


def errors_of(dated: DatedRows, scores: Floats2, rate: float) -> Errors:
    """Without the level of each stretch of time, which any key that comes and goes would show."""
    y, weight = dated.targets
    gradient, curvature = dated.response.loss.derivatives(scores, y, np.ones(len(y)))
    errors = gradient * (weight > 0)[:, None] / np.sqrt(curvature.mean())
    stretches = np.unique(dated.ticks // 32, return_inverse=True)[1]
    totals = np.bincount(stretches, weight) + 20 * weight.mean()
    for column in errors.T:
        column -= (np.bincount(stretches, weight * column) / totals)[stretches]
    weight = dated.rows.weight / dated.rows.weight.mean()
    return Errors(dated.rows.X, errors, weight, weight, rate, 1 / rate)


def id_columns(dated: DatedRows, context: FitContext, rate: float) -> tuple[int, ...]:
    """The columns of numbers that are codes."""
    start = dated.response.loss.link(dated.prior[None]).repeat(len(dated.rows), axis=0)
    return tuple(code_columns(errors_of(dated, start, rate), context.schema))


def _is_a_column(phase: Floats1, X: Floats2) -> bool:
    """Whether it never varies, or some column tells the same."""
    phase, X = phase[:1000], np.nan_to_num(X[:1000], nan=-1.0)
    _, firsts, groups = np.unique(phase, return_index=True, return_inverse=True)
    follows = np.flatnonzero((X[firsts][groups] == X).all(axis=0))
    return len(firsts) < 2 or any(len(np.unique(X[firsts, j])) == len(firsts) for j in follows)


def tuned_terms(
    lattices: Sequence[RecentLattice],
    cells: dict[str, np.ndarray],
    dated: DatedRows,
    scores: Floats2,
    context: FitContext,
    untried: set[str],
) -> list[Term]:
    """A term for each lattice, each tuned on what `scores` and those before it leave. Lattices with
    a label in `untried` get one only if they add enough. The coefficients are still to be
    fitted."""
    loss = dated.response.loss
    n = min(len(scores), _TUNING_VALUES // loss.n_outputs)
    y, weight = (values[:n] for values in dated.targets)
    scores, terms, root = scores[:n], [], None
    for lattice in lattices:
        gradient, curvature = loss.derivatives(scores, y, weight)
        sums = cells[lattice.label][:n].astype(np.float64)
        shrinkage, gain, moves = _best_shrinkage(dated, sums, root, gradient, curvature)
        if root is None:
            root = cell_features(dated.response, dated.prior, shrinkage, sums)
        if lattice.label in untried:
            coordinates = len(lattice.columns) + len(lattice.cycles)
            noise = (gradient**2).sum() / curvature.sum()
            noise *= _SINGLE_NOISE if coordinates == 1 else _PAIR_NOISE
            found = Gain(gain / 2, noise / 2).over(loss(scores, y, weight) * weight.sum())
            if not context.log.weigh(described(lattice, context), found, 0.0):
                continue
        scores = scores + moves * (1.0 if loss.name == "squared" else 0.8)
        terms.append(Term(lattice.label, lattice.read_columns, shrinkage, np.zeros(N_INPUTS)))
    return terms


def _best_shrinkage(
    dated: DatedRows, sums: Floats2, root: Floats2 | None, gradient: Floats2, curvature: Floats2
) -> tuple[Floats1, float, Floats2]:
    """One for the longest half-life and one for the others, with the `_newton` step that it
    gives."""

    def shrinkage(longest: float, shorter: float) -> Floats1:
        return np.array([longest, *[shorter] * (len(RATES) - 1)])

    def step(rows: Floats1, n_rates: int) -> tuple[float, Floats2]:
        features = cell_features(dated.response, dated.prior, rows, sums, root)
        return _newton(effects_in(features)[:, :n_rates].transpose(1, 0, 2), gradient, curvature)

    longest = max(_SHRINKAGES, key=lambda rows: step(shrinkage(rows, rows), 1)[0])
    shorter = max(_SHRINKAGES, key=lambda rows: step(shrinkage(longest, rows), len(RATES))[0])
    best = shrinkage(longest, shorter)
    return best, *step(best, len(RATES))


def _newton(features: np.ndarray, gradient: Floats2, curvature: Floats2) -> tuple[float, Floats2]:
    """Twice the loss that a step on these features, (d, n, scores), removes; and its moves."""
    means = np.einsum("dik,ik->dk", features, curvature) / (curvature.sum(axis=0) + 1e-300)
    flat = (features - means[:, None]).reshape(len(features), -1)
    hessian = (flat * curvature.ravel()) @ flat.T
    slope = flat @ gradient.ravel()
    ridge = 1e-3 * np.diag(hessian) + 1e-9 * curvature.sum() + 1e-300
    coefficients = np.linalg.solve(hessian + np.diag(ridge), slope)
    return float(f"{slope @ coefficients:.6g}"), (coefficients @ flat).reshape(gradient.shape)


_CYCLE_NAMES = {
    "day": "the hour",
    "week": "the weekday",
    "month": "the day of the month",
    "month end": "the days left in the month",
    "year": "the week of the year",
}


def described(lattice: RecentLattice, context: FitContext) -> str:
    names = [context.column_name(j) for j in lattice.columns.tolist()]
    return "a recent lattice on " + " and ".join(
        [*names, *(_CYCLE_NAMES[c] for c in lattice.cycles)]
    )
