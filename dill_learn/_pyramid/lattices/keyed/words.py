"""Word lattices: keyed lattices in which a row has a key for each of its tokens.

A cell says how far the rows with its token lie from all rows: r, a shrunk log ratio or, under
squared loss, a shrunk difference. A row's r are pooled into a few features, which the blend weighs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dill_learn._core.bags import Tokens, tokens_of
from dill_learn._core.hashing import mix
from dill_learn._core.index import AHEAD, prefetch
from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Floats3,
    Ints1,
    Keys1,
    OutFloats2,
    Rows1,
    kernel,
)
from dill_learn._core.table import SumTable
from dill_learn._pyramid.lattices.keyed.means import (
    KEY_BITS,
    LOG_ODDS,
    LOGARITHM,
    KeyedLattice,
    folded,
    link_of,
)
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.losses.response import Response

#: The key of the cell that every token adds to. Folding leaves it as it is.
TOTALS = np.zeros(1, np.uint64)

# Stored blends have a coefficient for each feature, so none of this may change.
_LIGHT, _FIRM = 2.0, 10.0  # Shrinkages, in rows.
_MOST = 4.0
GROWTH = 0.75
_BAND, _CUBES, _TOTAL, _GROUP = 5, 20, 21, 24  # Places among the features.
N_FEATURES = 2 * _GROUP
#: A start for the coefficients: naive Bayes, over the root of the number of tokens.
PLAIN_POOLING = np.tile(np.isin(np.arange(_GROUP), range(0, _CUBES, _BAND)), 2).astype(np.float64)
UNBOUNDED = np.array([-np.inf, np.inf])

_CHUNK_VALUES = 2**14  # Rows times outputs.


@kernel
def _mixed(tokens: Keys1) -> Keys1:
    keys = np.empty_like(tokens)
    for i in range(len(tokens)):
        keys[i] = mix(~tokens[i])
    return keys


@kernel
def add_tokens(
    sums: OutFloats2,
    rows: Rows1,
    total: int,
    starts: Ints1,
    y: Floats2,
    weight: Floats1,
    classify: bool,
) -> None:
    """Add [w, w y] of text i to `sums[rows[starts[i] : starts[i + 1]]]` and, once for each of
    those, to `sums[total]`. Rows of -1 are passed over. `y` is as in `Targets`."""
    width = sums.shape[1]
    for i in range(len(weight)):
        for at in range(starts[i], starts[i + 1] + 1):
            if at + AHEAD < len(rows):
                prefetch(sums, rows[at + AHEAD] * width)
            last = at == starts[i + 1]
            row = total if last else rows[at]
            w = weight[i] * (at - starts[i]) if last else weight[i]
            if row < 0:
                continue
            sums[row, 0] += w
            if classify:
                sums[row, 1 + int(y[i, 0])] += w
            else:
                for k in range(y.shape[1]):
                    sums[row, 1 + k] += w * y[i, k]


@kernel
def _features(
    sums: Floats2,
    rows: Rows1,
    starts: Ints1,
    tokens: Keys1,
    values: Floats1,
    outputs: Ints1,
    prior: Floats1,
    unit: float,
    link: int,
) -> Floats3:
    """(n, N_FEATURES, scores): a group for words, then one for pairs. Sparse input has its columns
    in place of words, and in place of pairs the same again, each times the size of its entry.

    With L tokens in the row, and r shrunk firmly unless said otherwise, a group has:
        0-19   for tokens of up to 10, 100, 1000 and more rows in turn, over sqrt(L), the sums of
               r shrunk lightly; of r and r^2 where r > 0; and of both where r < 0
        20     the sum of r^3, over sqrt(L)
        21-23  the sum of r: as it is, over L, and over sqrt(sum of r^2 + 0.1)
    """
    n_scores = len(outputs) - (link == LOG_ODDS)
    out = np.zeros((len(starts) - 1, N_FEATURES, n_scores))
    log_light, log_firm, scaled = np.log(_LIGHT), np.log(_FIRM), 1 / (prior * unit)
    for i in range(len(out)):
        for at in range(starts[i], starts[i + 1]):
            if at + AHEAD < len(rows):
                prefetch(sums, rows[at + AHEAD] * sums.shape[1])
            row = rows[at]
            n = sums[row, 0] / unit if row >= 0 else 0.0
            if n < 1e-6:
                continue
            first = _GROUP * int(tokens[at] & np.uint64(1))
            band = _BAND * ((n > 10.5) + (n > 100.5) + (n > 1000.5))  # Clear of rounding.
            if link == LOG_ODDS:
                n = max(sums[row, 1 + outputs[0]], 0.0) * scaled[0]
            less_light = np.log(n + _LIGHT) if link == LOGARITHM else 0.0
            less_firm = np.log(n + _FIRM) if link == LOGARITHM else 0.0
            for k in range(n_scores):
                output = k + (link == LOG_ODDS)
                total = sums[row, 1 + outputs[output]]
                m = max(total, 0.0) * scaled[output]
                if link == LOG_ODDS:
                    light = np.log((m + _LIGHT) / (n + _LIGHT))
                    firm = np.log((m + _FIRM) / (n + _FIRM))
                elif link == LOGARITHM:
                    light = (np.log(m + _LIGHT) if m else log_light) - less_light
                    firm = (np.log(m + _FIRM) if m else log_firm) - less_firm
                else:
                    m = total / unit - n * prior[k]
                    light, firm = m / (n + _LIGHT), m / (n + _FIRM)
                light, firm = min(max(light, -_MOST), _MOST), min(max(firm, -_MOST), _MOST)
                side = band + 1 + 2 * (firm < 0)
                for weighted in range(2 if len(values) else 1):
                    size, to = (min(values[at], 1e30), _GROUP) if weighted else (1.0, first)
                    out[i, to + band, k] += size * light
                    out[i, to + side, k] += size * firm
                    out[i, to + side + 1, k] += size * firm * firm
                    out[i, to + _CUBES, k] += size * firm * firm * firm
        length = max(starts[i + 1] - starts[i], 1)
        for first in (0, _GROUP):
            for k in range(n_scores):
                total = squares = 0.0
                for side in range(first, first + _CUBES, _BAND):
                    total += out[i, side + 1, k] + out[i, side + 3, k]
                    squares += out[i, side + 2, k] + out[i, side + 4, k]
                for j in range(first, first + _TOTAL):
                    out[i, j, k] /= np.sqrt(length)
                out[i, first + _TOTAL, k], out[i, first + _TOTAL + 1, k] = total, total / length
                out[i, first + _TOTAL + 2, k] = total / np.sqrt(squares + 0.1)
    return out


def features(
    sums: Floats2, rows: Rows1, total: int, tokens: Tokens, response: Response, shrinkage: float
) -> Floats3:
    """`_features`, where token t has the cell `sums[rows[t]]`.

    A cell is compared with the totals as they are now. The prior of the blend would not do: once
    the classes' shares had moved, every token would speak for the class that had grown.
    Counts are in units of `shrinkage` * total^GROWTH, which was one row when the blend was fitted.
    With a fixed unit, the features would drift from the blend's weights as the cells fill.
    """
    if total < 0 or sums[total, 0] <= 0:
        return np.zeros((len(tokens.starts) - 1, N_FEATURES, response.loss.n_scores))
    link, prior = link_of(response.loss), sums[total, 1 + response.outputs] / sums[total, 0]
    prior = prior.clip(1e-9) if link in (LOGARITHM, LOG_ODDS) else prior
    unit = shrinkage * sums[total, 0] ** GROWTH
    return _features(sums, rows, *tokens, response.outputs, prior, unit, link)


def reaches(spreads: Floats1) -> Floats1:
    """Each feature's spread, or the greatest of its like in any band of counts. Tokens move up the
    bands as rows come, so a band that is nearly empty may not stay so."""
    groups = spreads.reshape(-1, _GROUP).copy()
    bands = groups[:, :_CUBES].reshape(len(groups), -1, _BAND)
    groups[:, :_CUBES] = np.tile(bands.max(axis=1), bands.shape[1])
    return groups.ravel()


def chunks(n_rows: int, n_outputs: int) -> Iterator[slice]:
    """Runs of rows whose tokens and features take little memory."""
    step = min(max(_CHUNK_VALUES // n_outputs, 1), 2048)
    return (slice(start, start + step) for start in range(0, n_rows, step))


@dataclass(frozen=True)
class WordLattice(KeyedLattice):
    """`columns` is one column of words. A cell has learned the rows that have its token."""

    kind: ClassVar[str] = "words"

    def tokens(self, X: Floats2) -> Tokens:
        return tokens_of(X, int(self.columns[0]))

    def cells(self, tokens: Keys1) -> Keys1:
        """The key of each token's cell, and last that of the totals."""
        keys = _mixed(tokens)
        return np.append(folded(keys, self.bits) if 0 < self.bits < KEY_BITS else keys, TOTALS)

    def keys(self, X: Floats2) -> Keys1:
        """The cells of all the rows, end to end."""
        return self.cells(self.tokens(X).keys)

    def learn(self, table: SumTable, X: Floats2, targets: Targets) -> None:
        for run in chunks(len(X), 1):
            tokens, run_targets = self.tokens(X[run]), targets.slice(run.start, run.stop)
            rows = table.insert(self.cells(tokens.keys))
            add_tokens(
                table.sums,
                rows,
                rows[-1],
                tokens.starts,
                run_targets.y,
                run_targets.weight,
                run_targets.classify,
            )

    def pooled(
        self, table: SumTable, X: Floats2, response: Response, shrinkage: float, pooling: Floats1
    ) -> Floats2:
        """The lattice's signals, as `signals_of` gives them."""
        parts = [np.empty((0, 1 + response.loss.n_scores))]
        for run in chunks(len(X), len(response.outputs)):
            tokens = self.tokens(X[run])
            rows = table.find(self.cells(tokens.keys))
            token_features = features(table.sums, rows, rows[-1], tokens, response, shrinkage)
            parts.append(signals_of(tokens.sizes, token_features, pooling))
        return np.vstack(parts)

    def by_token(
        self, table: SumTable, row: Floats2, response: Response, shrinkage: float, pooling: Floats1
    ) -> tuple[Keys1, Floats2, Floats2]:
        """For one row, (1, columns): its tokens that were learned, their cells, and each one's
        part of the row's scores, (tokens, scores)."""
        tokens = self.tokens(row)
        rows, length = table.find(self.cells(tokens.keys)), max(len(tokens.keys), 1)
        singly = tokens._replace(starts=np.arange(len(rows)))
        token_features = features(table.sums, rows, rows[-1], singly, response, shrinkage)
        groups = token_features.reshape(len(token_features), 2, _GROUP, token_features.shape[2])
        squares = sum(groups[:, :, j:_CUBES:_BAND].sum(axis=(0, 2)) for j in (2, 4))
        groups[:, :, :_TOTAL] /= np.sqrt(length)
        groups[:, :, _TOTAL + 1] /= length
        groups[:, :, _TOTAL + 2] = groups[:, :, _TOTAL] / np.sqrt(squares + 0.1)
        known = np.flatnonzero(token_features.any(axis=(1, 2)))
        return (
            tokens.keys[known],
            table.sums[rows[known]],
            np.einsum("ifk,f->ik", token_features[known], pooling[:N_FEATURES]),
        )

    def support(self, table: SumTable, X: Floats2) -> Floats1:
        """The geometric mean of 1 + the rows that have each of a row's tokens, less 1."""
        means = [np.empty(0)]
        for run in chunks(len(X), 1):
            tokens = self.tokens(X[run])
            rows, sizes = table.find(self.cells(tokens.keys))[:-1], tokens.sizes
            logs = np.zeros(len(rows))
            logs[rows >= 0] = np.log1p(table.sums[rows[rows >= 0], 0].clip(0))
            totals = np.bincount(np.repeat(np.arange(len(sizes)), sizes), logs, len(sizes))
            means.append(totals / np.maximum(sizes, 1))
        return np.expm1(np.concatenate(means))


def signals_of(sizes: Ints1, features: Floats3, pooling: Floats1) -> Floats2:
    """(n, 1 + scores): how much text a row has, from 0 to 1, and how far that moves each score.

    pooling : a weight for each feature, and then the least and the greatest move.
    """
    moves = np.einsum("ifk,f->ik", features, pooling[:N_FEATURES]).clip(*pooling[N_FEATURES:])
    return np.column_stack([sizes / (sizes + 10.0), moves])


def gains(table: SumTable, keys: Keys1, unit: float) -> Floats1:
    """The squared error that each cell's shrunk mean removes. The last key is the totals'."""
    rows, out = table.find(keys), np.zeros(len(keys))
    if rows[-1] >= 0:
        cells, total = table.sums[rows[rows >= 0]], table.sums[rows[-1]]
        gaps = cells[:, 1:] - cells[:, :1] * total[1:] / total[0]
        out[rows >= 0] = (gaps**2).sum(axis=1) / (cells[:, 0] + _FIRM * unit)
    return out[:-1]
