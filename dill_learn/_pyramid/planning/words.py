"""Which columns of words get a lattice, and how the blend pools a row's cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from dill_learn._core.bags import Tokens, tokens_of
from dill_learn._core.hashing import hash_rows
from dill_learn._core.jit import Floats1, Floats2, Floats3, Ints1
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._engine.planning_log import Gain
from dill_learn._pyramid.encoding.columns import FEW_VALUES
from dill_learn._pyramid.lattices.keyed import words
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS
from dill_learn._pyramid.lattices.keyed.words import (
    N_FEATURES,
    PLAIN_POOLING,
    UNBOUNDED,
    WordLattice,
)
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.planning.holdout import ordinary_weight
from dill_learn._pyramid.planning.sample_split import SampleSplit

_PROSE_TOKENS = 26  # Words and pairs: some 14 words, which is more than an address has.
_TRIAL_ROWS = 20_000  # Enough for words that tell anything to show it.
_STREAMED_ROWS = 2000  # A stream that may plan again holds the trial once it has this many rows.
# In standard errors, which are too small by the root of 2, as each pair of rows counts twice.
_SIGNIFICANCE = 4.0
_RESIDUAL_ROWS = 800  # With this many held-out rows, words must also add to the nested lattices.
_RESIDUAL_SIGNIFICANCE = 2.5
_PRIOR_ROWS = 5.0  # Without an error, that shrink each token's mean in a review.
_TOO_EARLY = "There are too few rows to tell whether they help."
N_FOLDS = 10  # A row is described by nine tenths of the sample's rows, and all others.


@dataclass(frozen=True)
class HeldOutWords:
    """What a lattice's cells say of each row of `X`, without the rows of its fold.

    Rows with one text are in one fold. `table` has learned the rows, with these `targets`. It is
    changed while this works, and put back.
    """

    lattice: WordLattice
    table: SumTable
    X: Floats2
    targets: Targets
    response: Response
    unit: float

    @cached_property
    def shrinkage(self) -> float:
        """As `words.features` takes it."""
        total = self.table.find(words.TOTALS)[0]
        weight = self.table.sums[total, 0] if total >= 0 else 0.0
        return float(self.unit / max(weight, self.unit) ** words.GROWTH)

    def _folds(self, first: int, stop: int) -> Iterator[tuple[Ints1, Ints1, Floats3]]:
        """Positions between `first` and `stop`, with their numbers of tokens and their features."""
        codes, sums = np.ascontiguousarray(self.X[:, self.lattice.columns]), self.table.sums
        folds = hash_rows(codes, np.empty((len(codes), 0)), 0) % np.uint64(N_FOLDS)
        shrinkage = self.shrinkage
        for fold in range(N_FOLDS if stop > first else 0):
            members = np.flatnonzero(folds == fold)
            tokens = self.lattice.tokens(self.X[members])
            rows = self.table.find(self.lattice.cells(tokens.keys))
            y, weight, classify = (
                self.targets.y[members],
                self.targets.weight[members],
                self.targets.classify,
            )
            words.add_tokens(sums, rows, rows[-1], tokens.starts, y, -weight, classify)
            low, high = np.searchsorted(members, [first, stop])
            for run in words.chunks(high - low, self.targets.n_outputs):
                a, b = low + run.start, min(low + run.stop, high)
                some = Tokens(tokens.starts[a : b + 1], tokens.keys, tokens.values)
                found = words.features(sums, rows, rows[-1], some, self.response, shrinkage)
                yield members[a:b], some.sizes, found
            words.add_tokens(sums, rows, rows[-1], tokens.starts, y, weight, classify)

    def features(self, n_rows: int) -> tuple[Ints1, Floats3]:
        """For the first rows: their numbers of tokens, and their features."""
        sizes = np.zeros(n_rows, np.int64)
        features = np.zeros((n_rows, N_FEATURES, self.response.loss.n_scores))
        for rows, fold_sizes, found in self._folds(0, n_rows):
            sizes[rows], features[rows] = fold_sizes, found
        return sizes, features

    def signals(self, pooling: Floats1, first: int = 0) -> Floats2:
        """For the rows from `first` on."""
        signals = np.zeros((len(self.X) - first, 1 + self.response.loss.n_scores))
        for rows, sizes, features in self._folds(first, len(self.X)):
            signals[rows - first] = words.signals_of(sizes, features, pooling)
        return signals


def word_lattices(columns: Sequence[int]) -> list[WordLattice]:
    return [WordLattice(np.array([column]), KEY_BITS) for column in columns]


def idle_columns(
    split: SampleSplit, response: Response | None, nested: Floats2, last: bool
) -> list[int]:
    """The columns that were guessed to hold words, and are better left as categories.

    Prose keeps its words whatever they predict. Short texts must show that their words predict
    the target of other texts, which those of names and addresses do not. A stream keeps them until
    it has the rows to tell, unless this may be its `last` plan.

    nested : the nested lattices' prediction of the held-out rows.
    """
    context = split.context
    guessed = [j for j in context.schema.words if j not in context.schema.declared]
    rows = Batch.join([split.validation, split.train.slice(0, _TRIAL_ROWS)]) if guessed else None
    idle = []
    for lattice in word_lattices(context.schema.words):
        column = int(lattice.columns[0])
        candidate = f"the words of {context.column_name(column)}"
        if rows is None or column not in guessed:
            context.log.note(candidate, True, "It was declared to hold words.")
        elif (
            response is None
            or (not last and len(rows) < _STREAMED_ROWS)
            or not np.ptp(rows.y, axis=0).any()
        ):
            context.log.note(candidate, True, _TOO_EARLY)
        elif not _pays(candidate, lattice, rows, response, response.covered(nested), split):
            idle.append(column)
    return idle


def worth_watching(codes: Floats1) -> bool:
    """Whether an idle column's words could yet tell more than its whole texts, which seldom
    recur."""
    codes = codes[~np.isnan(codes)]
    return 2 * len(np.unique(codes)) >= len(codes)


def explained_by_words(rows: Batch, column: int, errors: Floats2) -> Gain:
    """How much of the centred `errors` the words of a column remove. Half of its distinct texts
    give each token's mean error, and a multiple of their sum is tried on the other half."""
    distinct = np.unique(rows.X[:, column], return_index=True)[1]  # In the order of their hashes.
    tokens = tokens_of(rows.X, column).take(distinct)
    keys, positions = np.unique(tokens.keys, return_inverse=True)
    shape, n = (len(distinct), len(keys)), len(distinct) // 2
    has = csr_array((np.ones(len(positions)), positions, tokens.starts), shape)
    errors, weight = errors[distinct], rows.weight[distinct, None] / rows.weight.mean()
    means = has[:n].T @ (weight * errors)[:n] / (has[:n].T @ weight[:n] + _PRIOR_ROWS)
    said, errors, weight = has[n:] @ means, errors[n:], weight[n:]
    said -= (weight * said).sum(axis=0) / weight.sum()
    by_text = (weight * said * errors).sum(axis=1)
    if by_text.sum() <= 0:
        return Gain(0.0)
    found = Gain(float(by_text.sum()) ** 2, _SIGNIFICANCE**2 * float(by_text @ by_text))
    return found.over(float((weight * said**2).sum() * weight.sum()))


def _pays(
    candidate: str,
    lattice: WordLattice,
    rows: Batch,
    response: Response,
    nested: Floats2,
    split: SampleSplit,
) -> bool:
    codes, log = rows.X[:, lattice.columns[0]], split.context.log
    if split.tiny:
        return log.note(candidate, True, _TOO_EARLY)
    distinct, groups = np.unique(codes, return_inverse=True)
    sizes, repeated = lattice.tokens(rows.X[:1000]).sizes, 2 * len(distinct) < len(codes)
    if sizes.sum() >= _PROSE_TOKENS * max(int(np.count_nonzero(sizes)), 1):
        if repeated and len(distinct) <= FEW_VALUES:
            return log.note(candidate, False, "It repeats a few texts, and so is a category.")
        return log.note(candidate, True, "It holds prose.")
    y, weight = response.of(rows)
    targets = Targets(
        rows.y if response.classify else y, weight, response.classify, split.context.n_outputs
    )
    table, unit = SumTable(lattice.width(targets.n_outputs)), ordinary_weight(rows.weight)
    lattice.learn(table, rows.X, targets)
    held_out = HeldOutWords(lattice, table, rows.X, targets, response, unit)
    signal = held_out.signals(np.append(PLAIN_POOLING, UNBOUNDED))[:, 1:]
    signal -= weight @ signal / weight.sum()

    def gain(errors: Floats2, significance: float) -> Gain:
        """The share of the errors on the first rows that a multiple of the signal removes, which is
        their squared correlation. For its noise, a text counts once."""
        n = len(errors)
        said, errors = signal[:n], errors[:, -signal.shape[1] :]
        by_text = np.bincount(groups[:n], np.einsum("ik,ik,i->i", said, errors, weight[:n]))
        scale = np.prod([np.einsum("ik,ik,i->", v, v, weight[:n]) for v in (said, errors)])
        found = Gain(
            max(float(by_text.sum()), 0.0) ** 2, significance**2 * float(by_text @ by_text)
        )
        return found.over(float(scale))

    alone = gain(y - weight @ y / weight.sum(), _SIGNIFICANCE)
    if alone.value <= alone.noise or repeated or len(nested) < _RESIDUAL_ROWS:
        return log.weigh(candidate, alone, 0.0, "the target's variance")
    # An address may only say again what a column of cities says.
    beside = gain(y[: len(nested)] - nested, _RESIDUAL_SIGNIFICANCE)
    return log.weigh(candidate, beside, 0.0, "the errors that nested lattices leave")
