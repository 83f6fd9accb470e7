"""Scores: axes that sum a term from every column, so that one cut can follow an oblique trend.

A single target gets an additive model. Several classes or targets get the linear directions
that explain the most of them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dill_learn._lattice.jit import Bytes2, Floats1, Floats2, Floats3, Ints1, inline, kernel
from dill_learn._lattice.stored import stored
from dill_learn._pyramid.bins import N_BINS

_SWEEPS = 8
_MOST_DIRECTIONS = 8
_MOST_COLUMNS = 256


@kernel
def _sum_terms(bins: Bytes2, axes: Ints1, terms: Floats3) -> Floats2:
    """out[i, k] = sum over a of terms[a, bins[axes[a], i], k]."""
    n, width = bins.shape[1], terms.shape[2]
    out = np.zeros((n, width))
    for start in range(0, n, 256):
        block = out[start : start + 256]
        for a in range(len(axes)):
            own, table = bins[axes[a], start : start + 256], terms[a]
            for i in range(len(own)):
                for k in range(width):
                    block[i, k] += table[own[i], k]
    return out


@stored("pyramid.scores")
@dataclass(frozen=True)
class Scores:
    """`terms` is (len(axes), bins, scores)."""

    axes: Ints1
    terms: Floats3

    def __len__(self) -> int:
        return self.terms.shape[2]

    def __call__(self, bins: Bytes2) -> Floats2:
        return _sum_terms(bins, self.axes, self.terms)


@inline
def _add_steps(pull: Floats1, mass: Floats1, step: np.ndarray, least_gain: float) -> None:
    """Fit a step function to a histogram, a damped step at a time, while steps stand out."""
    for _ in range(12):
        total_pull, total_mass = pull.sum(), mass.sum()
        best, cut, left, right = least_gain, -1, 0.0, 0.0
        below_pull = below_mass = 0.0
        for b in range(N_BINS - 1):
            below_pull += pull[b]
            below_mass += mass[b]
            low = below_pull / (below_mass + 2.0)
            high = (total_pull - below_pull) / (total_mass - below_mass + 2.0)
            gain = low * below_pull + high * (total_pull - below_pull)
            gain -= total_pull**2 / (total_mass + 2.0)
            if gain > best:
                best, cut, left, right = gain, b, low, high
        if cut < 0:
            return
        for b in range(N_BINS):
            change = 0.15 * (left if b <= cut else right)
            step[b] += change
            pull[b] -= change * mass[b]


@kernel
def _backfit(bins: Bytes2, y: Floats1, weight: Floats1, logistic: bool) -> Floats2:
    """Terms (axes, bins) of an additive model, by backfitting Newton's working residuals."""
    n_axes, n = bins.shape
    terms, mean = np.zeros((n_axes, N_BINS)), (weight * y).sum() / weight.sum()
    score = np.full(n, np.log((mean + 1e-9) / (1 - mean + 1e-9)) if logistic else mean)
    pulls, masses = np.empty(n), np.empty(n)
    for _ in range(_SWEEPS):
        noise = 0.0
        for i in range(n):
            fitted = 1 / (1 + np.exp(-score[i])) if logistic else score[i]
            pulls[i] = weight[i] * (y[i] - fitted)
            masses[i] = weight[i] * (max(fitted * (1 - fitted), 0.02) if logistic else 1.0)
            noise += pulls[i] ** 2
        noise /= masses.sum()
        for a in range(n_axes):
            own, pull, mass, step = bins[a], np.zeros(N_BINS), np.zeros(N_BINS), np.zeros(N_BINS)
            for i in range(n):
                pull[own[i]] += pulls[i]
                mass[own[i]] += masses[i]
            _add_steps(pull, mass, step, (3.0 + np.log(n_axes)) * noise)
            for b in range(N_BINS):
                terms[a, b] += step[b]
            for i in range(n):
                score[i] += step[own[i]]
                pulls[i] -= step[own[i]] * masses[i]
    return terms


def additive_score(
    bins: Bytes2, axes: np.ndarray, y: Floats1, weight: Floats1, logistic: bool
) -> Scores | None:
    terms = _backfit(bins[axes], np.ascontiguousarray(y), weight, logistic)
    used = np.ptp(terms, axis=1) > 0
    return Scores(axes[used], terms[used][:, :, None].copy()) if used.any() else None


def linear_scores(
    bins: Bytes2, axes: np.ndarray, levels: Floats2, targets: Floats2, weight: Floats1
) -> Scores | None:
    """Canonical directions between `levels[axis, bin]` and the targets."""
    if not 2 <= len(axes) <= min(_MOST_COLUMNS, len(weight) // 10):
        return None
    root = np.sqrt(weight / weight.sum())[:, None]
    x = np.stack([levels[axis][bins[axis]] for axis in axes], axis=1)
    x = (x - np.average(x, axis=0, weights=weight)) * root
    t = (targets - np.average(targets, axis=0, weights=weight)) * root
    cross = x.T @ t / np.sqrt((t**2).sum(axis=0) + 0.1 / targets.shape[1])
    ridge = 0.01 + len(axes) / len(weight)
    strengths, directions = linalg.eigh(cross @ cross.T, x.T @ x + ridge * np.eye(len(axes)))
    kept = np.flatnonzero(strengths > 0.05)[::-1][:_MOST_DIRECTIONS]
    if not len(kept):
        return None
    return Scores(axes, np.ascontiguousarray(levels[axes, :, None] * directions[:, None, kept]))
