"""ROC AUC and average precision in bounded memory, from digests that can be merged.

A digest lists the scores of one side of a curve, its positives or its negatives, from the highest
down. Neighbours are pooled, as in a t-digest, while they weigh little beside both the whole digest
(which AUC needs) and all that lies above them (which precision needs). Pools go by rank and not by
value, so it makes no difference how close the scores are, and a rare side keeps every score.
"""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    Ints2,
    OutFloats2,
    OutInts1,
    kernel,
)

# An entry: the mean score and the weight of its rows, and the weight that ties with one of them,
# on average. That is all its weight if it holds one score.
_SCORE, _WEIGHT, _TIED = 0, 1, 2

_SHARE = 5e-4  # The most of a digest's weight in one pool.
_TOP = 4  # A pool is also within this many times that share of the weight above it.
_MOST_ENTRIES = 2**22  # Beyond these 100 MB, the share doubles.


@kernel
def _sorted_entries(
    scores: Floats2, order: Ints2, truth: Ints1, weight: Floats1, group: Ints1, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """An entry for each row and class. `order` sorts each line of `scores`, (classes, n)."""
    n_classes, n = scores.shape
    sizes = np.zeros((n_groups, n_classes, 2), np.int64)
    in_group = np.bincount(group)
    for g in range(len(in_group)):
        sizes[g, :, 0] = in_group[g]
    for i in range(n):
        if 0 <= truth[i] < n_classes:
            sizes[group[i], truth[i], 0] -= 1
            sizes[group[i], truth[i], 1] += 1
    offsets = np.zeros(sizes.size + 1, np.int64)
    offsets[1:] = np.cumsum(sizes)
    ends, entries = offsets[1:].copy(), np.empty((n_classes * n, 3))
    for k in range(n_classes):
        for i in order[k]:
            digest = 2 * (group[i] * n_classes + k) + (truth[i] == k)
            ends[digest] -= 1
            at = ends[digest]
            entries[at, _SCORE] = scores[k, i]
            entries[at, _WEIGHT] = entries[at, _TIED] = weight[i]
    return offsets, entries


@kernel
def _interleaved(
    first: Floats2, first_spans: Ints2, second: Floats2, second_spans: Ints2
) -> tuple[np.ndarray, np.ndarray]:
    """Each digest's entries from both, in order. Spans are (digests, 2): a start and a stop."""
    offsets = np.zeros(len(first_spans) + 1, np.int64)
    entries, at = np.empty((len(first) + len(second), 3)), 0
    for digest in range(len(first_spans)):
        i, i_stop = first_spans[digest]
        j, j_stop = second_spans[digest]
        while i < i_stop or j < j_stop:
            if j == j_stop or (i < i_stop and first[i, _SCORE] >= second[j, _SCORE]):
                for c in range(3):
                    entries[at, c] = first[i, c]
                i += 1
            else:
                for c in range(3):
                    entries[at, c] = second[j, c]
                j += 1
            at += 1
        offsets[digest + 1] = at
    return offsets, entries


@kernel
def _pool(offsets: OutInts1, entries: OutFloats2, share: float) -> None:
    """Join equal scores, and then light neighbours, in place."""
    i, last = 0, -1
    for digest in range(len(offsets) - 1):
        stop, first = offsets[digest + 1], last + 1
        total, above = entries[i:stop, _WEIGHT].sum(), 0.0
        while i < stop:
            score, weight, tied = entries[i, _SCORE], 0.0, 0.0
            while True:
                weight = weight + entries[i, _WEIGHT]
                tied = tied + entries[i, _TIED]
                i = i + 1
                if i == stop or entries[i, _SCORE] != score:
                    break
            held = entries[last, _WEIGHT] if last >= first else 0.0
            if last >= first and held + weight <= share * min(total, _TOP * above):
                part = weight / (held + weight)
                entries[last, _SCORE] += part * (score - entries[last, _SCORE])
                entries[last, _TIED] += part * (tied - entries[last, _TIED])
                entries[last, _WEIGHT] += weight
            else:
                above, last = above + held, last + 1
                entries[last, _SCORE], entries[last, _WEIGHT] = score, weight
                entries[last, _TIED] = tied
        offsets[digest + 1] = last + 1


@kernel
def _areas(offsets: Ints1, entries: Floats2) -> np.ndarray:
    """(curves, 2): AUC, and average precision; NaN for a curve without the rows that they need.

    Over the positives, AUC is the mean share of negatives that score lower, a tie counting half,
    and average precision is the mean of TP / (TP + FP) among rows that score at least as high.
    """
    areas = np.full((len(offsets) // 2, 2), np.nan)
    for curve in range(len(areas)):
        first, middle, stop = offsets[2 * curve : 2 * curve + 3]
        j, passed, found, outranked, precision = first, 0.0, 0.0, 0.0, 0.0
        for i in range(middle, stop):
            score, weight = entries[i, _SCORE], entries[i, _WEIGHT]
            while j < middle and entries[j, _SCORE] > score:
                passed, j = passed + entries[j, _WEIGHT], j + 1
            higher, equal = passed, 0.0
            if j < middle and entries[j, _SCORE] == score:
                equal = entries[j, _TIED]
                higher += (entries[j, _WEIGHT] - equal) / 2
            elif first < j < middle:
                # Half of a pool lies on either side of its mean, and is spread to the next one.
                upper, lower = entries[j - 1], entries[j]
                along = (upper[_SCORE] - score) / (upper[_SCORE] - lower[_SCORE])
                higher -= (1 - along) * (upper[_WEIGHT] - upper[_TIED]) / 2
                higher += along * (lower[_WEIGHT] - lower[_TIED]) / 2
            hits = found + (weight + entries[i, _TIED]) / 2
            precision += weight * (hits / (hits + higher + equal))
            found += weight
            outranked += weight / found * (higher + equal / 2 - outranked)
        if stop > middle:
            areas[curve, 1] = precision / found
            if middle > first:
                areas[curve, 0] = 1 - outranked / entries[first:middle, _WEIGHT].sum()
    return areas


@dataclass(frozen=True)
class Curves:
    """A curve for each group and class: a digest of its negatives, then one of its positives.

    offsets : (groups * classes * 2 + 1,), where each digest begins among the entries.
    entries : (entries, 3)
    share : the most of a digest's weight that has been allowed in one pool.
    """

    n_classes: int
    offsets: Ints1
    entries: Floats2
    share: float

    @classmethod
    def of(cls, scores: Floats2, truth: Ints1, weight: Floats1, group: Ints1) -> "Curves":
        """`scores` is (n, classes). A row is a positive in column `truth`, if there is one."""
        scores = np.ascontiguousarray(scores.T)
        order, n_groups = np.argsort(scores, axis=1), int(group.max()) + 1
        offsets, entries = _sorted_entries(scores, order, truth, weight, group, n_groups)
        return cls._pooled(len(scores), offsets, entries, _SHARE)

    @classmethod
    def _pooled(cls, n_classes: int, offsets: Ints1, entries: Floats2, share: float) -> "Curves":
        _pool(offsets, entries, share)
        while offsets[-1] > _MOST_ENTRIES and share < 1:
            share *= 2
            _pool(offsets, entries, share)
        return cls(n_classes, offsets, entries[: offsets[-1]].copy(), share)

    def join(self, other: "Curves", ours: Ints1, theirs: Ints1, n_groups: int) -> "Curves":
        """Both, with the groups of each moved to these positions."""
        offsets, entries = _interleaved(
            self.entries, self._spans(ours, n_groups), other.entries, other._spans(theirs, n_groups)
        )
        return self._pooled(self.n_classes, offsets, entries, max(self.share, other.share))

    def _spans(self, positions: Ints1, n_groups: int) -> Ints2:
        spans = np.zeros((n_groups, 2 * self.n_classes, 2), np.int64)
        ends = np.column_stack([self.offsets[:-1], self.offsets[1:]])
        spans[positions] = ends.reshape(len(positions), -1, 2)
        return spans.reshape(-1, 2)

    def areas(self) -> np.ndarray:
        """(groups, classes, 2): AUC, and average precision."""
        return _areas(self.offsets, self.entries).reshape(-1, self.n_classes, 2)
