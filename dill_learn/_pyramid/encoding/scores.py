"""Scores: axes that sum a term from every column, so that one cut can follow an oblique trend.

A single target gets an additive model, with terms for pairs of columns too. Several classes or
targets get the linear directions that explain the most of them and, if they are few, an additive
model each.
"""

from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.jit import (
    Bytes2,
    Floats1,
    Floats2,
    Floats3,
    Ints1,
    OutFloats1,
    OutFloats2,
    kernel,
)
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.encoding.pairs import Pairs, fit_pairs

_SWEEPS = 8
_MOST_DIRECTIONS = 8
MOST_LINEAR_COLUMNS = 256


@kernel
def _sum_terms(bins: Bytes2, axes: Ints1, terms: Floats3) -> Floats2:
    """out[i, k] = sum over a of terms[a, bins[axes[a], i], k].

    bins : (all axes, n).
    terms : (axes, bins, scores).
    Returns (n, scores).
    """
    n, width = bins.shape[1], terms.shape[2]
    out = np.zeros((n, width))
    for start in range(0, n, 256):
        block = out[start : start + 256]
        for a in range(len(axes)):
            binned, table = bins[axes[a], start : start + 256], terms[a]
            for i in range(len(binned)):
                for k in range(width):
                    block[i, k] += table[binned[i], k]
    return out


@dataclass(frozen=True)
class Scores:
    """`terms` is (len(axes), bins, scores). `pairs` add to the first score."""

    axes: Ints1
    terms: Floats3
    pairs: Pairs | None = None

    @classmethod
    def joined(cls, parts: list["Scores"]) -> "Scores":
        axes = np.unique(np.concatenate([part.axes for part in parts]))
        blocks = [np.zeros((len(axes), N_BINS, len(part))) for part in parts]
        for block, part in zip(blocks, parts, strict=True):
            block[np.searchsorted(axes, part.axes)] = part.terms
        return cls(axes, np.concatenate(blocks, axis=2))

    @property
    def nbytes(self) -> int:
        return self.terms.nbytes + (self.pairs.nbytes if self.pairs else 0)

    @property
    def all_axes(self) -> np.ndarray:
        return np.append(self.axes, self.pairs.axes) if self.pairs else self.axes

    def renumbered(self, numbers: np.ndarray) -> "Scores":
        pairs = self.pairs and replace(self.pairs, axes=numbers[self.pairs.axes])
        return Scores(numbers[self.axes], self.terms, pairs)

    def shares(self, mass: Floats2) -> Floats2:
        """Each axis's share of each score's variance, given the rows in each bin of each axis."""
        spreads = np.zeros((len(mass), len(self)))
        row_shares = mass[self.axes, :, None] / mass[0].sum()
        centred = self.terms - (row_shares * self.terms).sum(axis=1, keepdims=True)
        spreads[self.axes] = (row_shares * centred**2).sum(axis=1)
        if self.pairs:
            np.add.at(
                spreads[:, 0], self.pairs.axes, self.pairs.terms.var(axis=(1, 2))[:, None] / 2
            )
        return spreads / spreads.sum(axis=0).clip(1e-300)

    def __len__(self) -> int:
        return self.terms.shape[2]

    def __call__(self, bins: Bytes2) -> Floats2:
        scores = _sum_terms(bins, self.axes, self.terms)
        if self.pairs:
            self.pairs.add_to(scores, bins)
        return scores


@kernel
def _sweep(
    bins: Bytes2,
    masses: Floats1,
    least_gain: float,
    terms: OutFloats2,
    score: OutFloats1,
    pulls: OutFloats1,
    work: OutFloats2,
) -> None:
    """Add a step function to each axis's terms, a boosted stump at a time, while stumps stand out.

    With G and H the sums of `pulls` (negative gradients) and `masses` (Hessians) on a side, the
    side moves by 0.15 G / (H + 2), and a cut gains G² / (H + 2) summed over its sides, less that of
    the whole. `score` and `pulls`, (n,), follow. `work` is (3, bins).
    """
    pull, mass, step = work[0], work[1], work[2]
    for a in range(len(bins)):
        for b in range(N_BINS):
            pull[b] = mass[b] = step[b] = 0.0
        for i in range(len(pulls)):
            pull[bins[a, i]] += pulls[i]
            mass[bins[a, i]] += masses[i]
        for _ in range(12):
            total_pull = total_mass = below_pull = below_mass = 0.0
            for b in range(N_BINS):
                total_pull, total_mass = total_pull + pull[b], total_mass + mass[b]
            best, cut, left, right = least_gain, -1, 0.0, 0.0
            for b in range(N_BINS - 1):
                below_pull, below_mass = below_pull + pull[b], below_mass + mass[b]
                low = below_pull / (below_mass + 2.0)
                high = (total_pull - below_pull) / (total_mass - below_mass + 2.0)
                gain = low * below_pull + high * (total_pull - below_pull)
                gain -= total_pull * total_pull / (total_mass + 2.0)
                if gain > best:
                    best, cut, left, right = gain, b, low, high
            if cut < 0:
                break
            for b in range(N_BINS):
                change = 0.15 * (left if b <= cut else right)
                step[b] += change
                pull[b] -= change * mass[b]
        for b in range(N_BINS):
            terms[a, b] += step[b]
        for i in range(len(pulls)):
            score[i] += step[bins[a, i]]
            pulls[i] -= step[bins[a, i]] * masses[i]


def _backfit(
    bins: Bytes2, y: Floats1, weight: Floats1, logistic: bool
) -> tuple[Floats2, Floats1, Floats1]:
    """Terms (axes, bins) of an additive model, by backfitting Newton's working residuals; and
    what is left for each row, as the loss's slope and curvature.

    The model is score[i] = base + sum over a of terms[a, bins[a, i]], with squared or logistic
    loss. `bins` is (axes, n); the other arrays in and out are (n,).
    """
    n_axes, n = bins.shape
    terms, mean = np.zeros((n_axes, N_BINS)), (weight * y).sum() / weight.sum()
    score = np.full(n, np.log((mean + 1e-9) / (1 - mean + 1e-9)) if logistic else mean)
    work, masses = np.empty((3, N_BINS)), np.array(weight)
    for _ in range(_SWEEPS):
        fitted = score
        if logistic:
            fitted = 1 / (1 + np.exp(-score.clip(-700)))
            masses = weight * np.maximum(fitted * (1 - fitted), 0.02)
        pulls = weight * (y - fitted)
        least_gain = (3.0 + np.log(n_axes)) * (pulls @ pulls) / masses.sum()
        _sweep(bins, masses, least_gain, terms, score, pulls, work)
    return terms, pulls, masses


def additive_score(
    bins: Bytes2,
    axes: np.ndarray,
    y: Floats1,
    weight: Floats1,
    logistic: bool,
    paired: bool = False,
) -> Scores | None:
    terms, pulls, masses = _backfit(bins[axes], y, weight, logistic)
    sizes = np.ptp(terms, axis=1)
    likeliest = axes[np.argsort(-sizes, kind="stable")]
    pairs = fit_pairs(bins, likeliest, pulls, masses) if paired else None
    if not (sizes.any() or pairs):
        return None
    return Scores(axes[sizes > 0], terms[sizes > 0][:, :, None].copy(), pairs)


def linear_scores(
    bins: Bytes2, axes: np.ndarray, levels: Floats2, targets: Floats2, weight: Floats1
) -> Scores | None:
    """Canonical directions between `levels[axis, bin]` and the targets."""
    if not 2 <= len(axes) <= min(MOST_LINEAR_COLUMNS, len(weight) // 10):
        return None
    root = np.sqrt(weight / weight.sum())[:, None]
    x = np.stack([levels[axis][bins[axis]] for axis in axes], axis=1)
    x = (x - np.average(x, axis=0, weights=weight)) * root
    t = (targets - np.average(targets, axis=0, weights=weight)) * root
    cross = x.T @ t / np.sqrt((t**2).sum(axis=0) + 0.1 / targets.shape[1])
    ridge = 0.01 + len(axes) / len(weight)
    from scipy import linalg  # Slow to load, and predicting does not need it.

    strengths, directions = linalg.eigh(cross @ cross.T, x.T @ x + ridge * np.eye(len(axes)))
    kept = np.flatnonzero(strengths > 0.05)[::-1][:_MOST_DIRECTIONS]
    if not len(kept):
        return None
    return Scores(axes, np.ascontiguousarray(levels[axes, :, None] * directions[:, None, kept]))
