"""The rows that a sample keeps beyond its even draw: rare classes, large targets and recent rows.

A row's *draw* is its content hash, as a number between 0 and 1. It is kept if that is below its
*chance*. Chances only ever fall as rows come, and where they end depends on the set of rows alone.
Weighting a kept row by the inverse of its chance undoes the lean.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Floats3
from dill_learn._engine.batch import Batch

# Each lean's share of the sample's size. Together they leave most of it to the even draw.
_CLASS_SHARE, _TARGET_SHARE, _RECENT_SHARE = 1 / 8, 1 / 16, 1 / 32
# Each level reaches twice as far back as the last, so these reach a million times the first.
_LEVELS = 20
_LEVEL_CHANCES = 0.5 ** np.arange(_LEVELS)


def draws(rows: Batch) -> Floats1:
    return (rows.keys >> np.uint64(11)) * 2.0**-53


@dataclass(frozen=True)
class Priority:
    """size : that of the sample, which each lean has a share of. With 0 there is none.
    labels, class_chances : in the order of the labels. Any other class has the chance 1.
    certain_target : a row's chance is the size of its target over this.
    times : the columns that recent rows are told by.
    starts : for each of them, (levels, 2). Level j keeps the latest of the rows that draw below
        2^-j: those after the time `starts[j, 0]`, and at that time those below `starts[j, 1]`.
    """

    size: int = 0
    classify: bool = False
    labels: Floats1 = field(default_factory=lambda: np.empty(0))
    class_chances: Floats1 = field(default_factory=lambda: np.empty(0))
    certain_target: float = 0.0
    times: tuple[int, ...] = ()
    starts: Floats3 = field(default_factory=lambda: np.empty((0, _LEVELS, 2)))

    def by_times(self, times: tuple[int, ...], since: float = -np.inf) -> "Priority":
        """Leaning on these columns. One that it had not leans only to rows after `since`."""
        known = dict(zip(self.times, self.starts, strict=True))
        unknown = np.tile([since, 0.0], (_LEVELS, 1))
        starts = np.array([known.get(column, unknown) for column in times])
        return replace(self, times=times, starts=starts.reshape(-1, _LEVELS, 2))

    def relabelled(self, names: Floats1) -> "Priority":
        """For rows that call class k by `names[k]`."""
        if not len(self.labels):
            return self
        known = self.labels < len(names)
        labels = names[self.labels[known].astype(np.intp)]
        order = np.argsort(labels)
        return replace(self, labels=labels[order], class_chances=self.class_chances[known][order])

    def chances(self, rows: Batch, recent: bool = True) -> Floats1:
        """Each row's chance by any lean; or by any but that to `recent` rows."""
        if not self.size:
            return np.zeros(len(rows))
        if self.classify:
            chances = self._of_classes(rows.y[:, 0])
        elif self.certain_target:
            chances = np.minimum(_sizes(rows.y), self.certain_target) / self.certain_target
        else:
            chances = np.ones(len(rows))
        return np.maximum(chances, self.recent_chances(rows)) if recent and self.times else chances

    def recent_chances(self, rows: Batch) -> Floats1:
        chances = np.zeros(len(rows))
        for column, starts in zip(self.times, self.starts, strict=True):
            chances = np.maximum(chances, _of_times(rows.X[:, column], starts))
        return chances

    def _of_classes(self, labels: Floats1) -> Floats1:
        if not len(self.labels):
            return np.ones(len(labels))
        at = np.searchsorted(self.labels, labels).clip(max=len(self.labels) - 1)
        return np.where(self.labels[at] == labels, self.class_chances[at], 1.0)

    def narrowed(self, rows: Batch, spare: int = 0) -> "Priority":
        """With chances that keep no more of these rows than each lean's share, and `spare` more.

        The rows are distinct, and in the order of their keys.
        """
        if not self.size:
            return self
        drawn = draws(rows)
        if self.classify:
            narrower = self._with_classes(rows.y[:, 0], drawn, spare)
        else:
            merits = _sizes(rows.y) / np.maximum(drawn, 2.0**-53)
            passed = _next_after(merits, int(self.size * _TARGET_SHARE) + spare)
            narrower = replace(self, certain_target=max(self.certain_target, passed, 1e-300))
        count = max(int(self.size * _RECENT_SHARE), 1) + spare
        starts = self.starts.copy()
        for column, levels in zip(self.times, starts, strict=True):
            _narrow_levels(levels, rows.X[:, column], drawn, count)
        return replace(narrower, starts=starts)

    def _with_classes(self, labels: Floats1, drawn: Floats1, spare: int) -> "Priority":
        every = np.union1d(self.labels, labels)
        chances = self._of_classes(every)
        count = int(self.size * _CLASS_SHARE) // max(len(every), 2) + spare
        positions = np.searchsorted(every, labels)
        sizes = np.bincount(positions, minlength=len(every))
        # NumPy sorts short integers by radix, many times as fast.
        order = np.argsort(positions.astype(np.min_scalar_type(len(every))), kind="stable")
        firsts, crowded = np.cumsum(sizes) - sizes, sizes > count
        chances[crowded] = np.minimum(chances[crowded], drawn[order[firsts[crowded] + count]])
        return replace(self, labels=every, class_chances=chances)

    def shared_with(self, other: "Priority") -> "Priority":
        """The chances by which the rows of both samples were kept."""
        labels = np.union1d(self.labels, other.labels)
        starts = self.starts.copy()
        for level, theirs in zip(
            starts.reshape(-1, 2), other.by_times(self.times).starts.reshape(-1, 2), strict=True
        ):
            level[:] = _later(level, theirs)
        return replace(
            self,
            size=min(self.size, other.size),
            labels=labels,
            class_chances=np.minimum(self._of_classes(labels), other._of_classes(labels)),
            certain_target=max(self.certain_target, other.certain_target),
            starts=starts,
        )


def _sizes(y: Floats2) -> Floats1:
    return np.abs(y).max(axis=1, initial=0.0)


def _next_after(values: Floats1, count: int) -> float:
    """The greatest value but for the `count` greatest, or -inf if there are no more."""
    if len(values) <= count:
        return -np.inf
    return float(np.partition(values, -count - 1)[-count - 1])


def _of_times(times: Floats1, starts: Floats2) -> Floats1:
    """Levels that reach further back come later, so the first that has a row is its best."""
    times, edges = np.nan_to_num(times, nan=-np.inf), starts[:, 0]
    inside = np.append(_LEVEL_CHANCES, 0.0)[np.searchsorted(-edges, -times, "right")]
    at = np.searchsorted(-edges, -times).clip(max=_LEVELS - 1)
    on_edges = (starts[:, 1] * (edges[:, None] == edges)).max(axis=1)  # Levels may share one.
    return np.maximum(inside, on_edges[at] * (edges[at] == times))


def _later(start: Floats1, other: Floats1) -> Floats1:
    """Of two starts of a level, the one that keeps fewer rows."""
    return max(start, other, key=lambda edge: (edge[0], -edge[1]))


def _narrow_levels(starts: Floats2, times: Floats1, drawn: Floats1, count: int) -> None:
    for level, chance in enumerate(_LEVEL_CHANCES):
        among = times[: np.searchsorted(drawn, chance)]
        edge = _next_after(among[~np.isnan(among)], count)
        if edge == -np.inf:
            break
        at_edge = np.flatnonzero(among == edge)[count - np.count_nonzero(among > edge)]
        starts[level] = _later(starts[level], np.array([edge, drawn[at_edge]]))
