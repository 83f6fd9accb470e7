"""Near copies: rows that agree in their target and in nearly all else, such as snapshots of one
customer or reposts of one text. Validation that parts them takes memorising for learning, so
planning treats each set of them as one row."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dill_learn._core.bags import bags_of
from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._engine.batch import Batch

_AGREEMENT = 0.7  # Of all that a row's values tell: the share in which near copies agree.
_TEXT_AGREEMENT = 0.35  # Lower, since one changed word changes two pairs of words as well.
_CONFLICTS = 0.2  # Their targets differ less than this share as often as chance's would.
_LEAST_SHARE = 0.02  # Of the rows. Fewer copies do not sway a validation.
_LEAST_ROWS = 100  # Fewer cannot show how often values agree by chance.
_MOST_COPIES = 100  # A larger set is a kind of row, which will come again.
# The most telling columns, by whose equal values candidates are found. Copies of a text differ in
# any of its hashes, so those take more. Ties are broken by at most so many further columns.
_ANCHORS, _TEXT_ANCHORS, _TIE_BREAKERS = 3, 10, 3
_TRIAL_ROWS = 2000  # Enough to measure columns, and to see that there are no copies.
_MOST_COLUMNS = 128
_MIN_HASHES = 20  # Each stands for a text as a column would. Two agree as often as tokens do.


def without_near_copies(rows: Batch) -> Batch:
    """One row of each set, with the weight of all. The rows are distinct, and in random order."""
    if len(rows) < _LEAST_ROWS:
        return rows
    values, n_hashes = _values(rows)
    information = _information(values[:_TRIAL_ROWS], len(rows))
    least = (
        _TEXT_AGREEMENT * information[:n_hashes].sum() + _AGREEMENT * information[n_hashes:].sum()
    )
    # Two of n rows that agree by chance can do so in about this much.
    least = max(least, 2 * np.log(len(rows)))
    ranked = np.argsort(-information, kind="stable")
    n_anchors = min(_TEXT_ANCHORS if n_hashes else _ANCHORS, len(ranked))
    pairs = [_near_pairs(values, information, ranked[k:], least) for k in range(n_anchors)]
    first, second = np.hstack([np.empty((2, 0), np.intp), *pairs])
    if len(first) < _LEAST_SHARE * len(rows):
        return rows
    differ = (rows.y[first] != rows.y[second]).any(axis=1)
    by_chance = (rows.y[1:] != rows.y[:-1]).any(axis=1).mean()
    if differ.mean() > _CONFLICTS * by_chance:
        return rows
    links = coo_array(
        (np.ones((~differ).sum()), (first[~differ], second[~differ])), [len(rows)] * 2
    )
    sets = connected_components(links, directed=False)[1]
    sets = np.where(np.bincount(sets)[sets] > _MOST_COPIES, len(rows) + np.arange(len(rows)), sets)
    _, firsts, members = np.unique(sets, return_index=True, return_inverse=True)
    if len(firsts) > (1 - _LEAST_SHARE) * len(rows):
        return rows
    order = np.argsort(firsts)
    weight = np.bincount(members, rows.weight).astype(np.float64)
    return replace(rows.take(firsts[order]), weight=weight[order])


def _values(rows: Batch) -> tuple[Floats2, int]:
    """The columns, with each text as a few hashes of its tokens; and how many of the first are."""
    X, bags = np.asarray(rows.X), bags_of(rows.X)
    if bags is None:
        return X[:, :: -(-X.shape[1] // _MOST_COLUMNS)], 0
    starts, filled = bags.tokens.starts[:-1], bags.tokens.sizes > 0
    hashes = np.full((len(starts) + 1, _MIN_HASHES), np.nan)
    for k in range(_MIN_HASHES if filled.any() else 0):
        shuffled = bags.tokens.keys * np.uint64((2 * k + 1) * 0x9E3779B97F4A7C15 % 2**64)
        hashes[:-1, k][filled] = np.minimum.reduceat(shuffled, starts[filled])
    texts = [hashes[bags.find(X[:, column])] for column in bags.columns]
    values = np.hstack([*texts, np.delete(X, bags.columns, axis=1)])
    return values[:, :_MOST_COLUMNS], _MIN_HASHES * len(texts)


def _equal(first: Floats2, second: Floats2) -> np.ndarray:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def _information(values: Floats2, n_rows: int) -> Floats1:
    """For each column, minus the logarithm of the chance that two rows agree in it."""
    ordered = np.sort(values, axis=0)
    places = np.arange(1, len(values))[:, None]
    run_starts = np.maximum.accumulate(places * ~_equal(ordered[1:], ordered[:-1]), axis=0)
    agreeing = (places - run_starts).sum(axis=0) / (len(values) * (len(values) - 1) / 2)
    return -np.log(np.maximum(agreeing, 1 / n_rows))


def _near_pairs(values: Floats2, information: Floats1, columns: Ints1, least: float) -> np.ndarray:
    """Those that agree in the first of `columns`, and in the `least` information: (2, pairs).

    Rows are sorted by as many of the columns as it takes to put copies side by side.
    """
    enough = np.searchsorted(np.cumsum(information[columns]), np.log(len(values)) - 1)
    order = np.lexsort(values[:, columns[: 1 + min(enough, _TIE_BREAKERS)][::-1]].T)
    tied = np.flatnonzero(np.diff(values[order, columns[0]]) == 0)

    def near(places: np.ndarray) -> np.ndarray:
        return _equal(values[order[places]], values[order[places + 1]]) @ information >= least

    trial = tied[:: max(len(tied) // _TRIAL_ROWS, 1)]
    if not len(tied) or near(trial).mean() * len(tied) < _LEAST_SHARE / _ANCHORS * len(values):
        return np.empty((2, 0), np.intp)
    found = tied[near(tied)]
    return np.array([order[found], order[found + 1]])
