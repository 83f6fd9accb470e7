"""Planning linear cells for an ID: the features whose slopes differ from one value to the next."""

import numpy as np

from dill_learn._core.extremes import magnitude
from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Floats2, Floats3, Rows1, kernel
from dill_learn._pyramid.lattices.keyed.linear import Factors, KeyedLinearLattice, Slopes
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS, value_keys
from dill_learn._pyramid.planning.keys import PAIRED_COLUMNS, Errors

_OWNERS = 3  # The best ID columns that are tried. Linear cells are ten times as large.
_N_FACTORS = 6  # Factors of a partner's values. A few rows for each owner cannot settle more.
_SWEEPS = 20  # Of EM, which is about as many as move the factors.
_RIDGE = 20.0  # In rows, on each value's factors, so that rarer values get smaller ones.
_LEAST_ROWS = 100  # A value with fewer rows in the sample would get factors of noise.
_LEAST_ITEMS = 20  # Fewer common values are better served by a pair.
_MOST_MEETINGS = 8  # So are values that meet each owner more often than this.
_MOST_SLOPES = 4  # A cell grows with the square of its features.
_SIGNIFICANCE = 5.0  # Standard errors. A slope's test has heavier tails than a mean's.
_LEAST_GAIN = 0.01  # Of the squared error: ten times a mean's bar, for a cell ten times as large.


@kernel
def _moments(
    owners: Rows1, n_owners: int, items: Rows1, factors: Floats2, y: Floats1, weight: Floats1
) -> Floats3:
    """[sum of w x x' | sum of w x y] for each owner, (owners, d, d + 1). x is an item's factors."""
    d = factors.shape[1]
    sums = np.zeros((n_owners, d, d + 1))
    for i in range(len(owners)):
        moments, x = sums[owners[i]], factors[items[i]]
        for a in range(d):
            scaled = weight[i] * x[a]
            for b in range(d):
                moments[a, b] += scaled * x[b]
            moments[a, d] += scaled * y[i]
    return sums


@kernel
def _posteriors(sums: Floats3, noise: float) -> tuple[Floats2, Floats3]:
    """Each owner's expected u and u u', from its `_moments`.

    LAPACK would spend most of its time entering and leaving such small matrices. They are positive
    definite, so Gauss-Jordan elimination needs no pivoting.
    """
    n, d = sums.shape[:2]
    mean = np.empty((n, d))
    second = np.empty((n, d, d))
    work = np.empty((d, d + 1))
    for g in range(n):
        for a in range(d):
            for b in range(d + 1):
                work[a, b] = sums[g, a, b] / noise + (a == b)
        for p in range(d):  # The precision becomes its inverse, and the last column the mean.
            scale, work[p, p] = 1 / work[p, p], 1.0
            for b in range(d + 1):
                work[p, b] *= scale
            for a in range(d):
                if a != p:
                    times, work[a, p] = work[a, p], 0.0
                    for b in range(d + 1):
                        work[a, b] -= times * work[p, b]
        for a in range(d):
            mean[g, a] = work[a, d]
            for b in range(d):
                second[g, a, b] = work[a, b] + work[a, d] * work[b, d]
    return mean, second


def _loadings(
    owners: Rows1, items: Rows1, y: Floats1, weight: Floats1, seed: int
) -> tuple[Floats2, float]:
    """Factors for each item, and the noise's variance, by EM for probabilistic PCA with gaps:
    y = factors[item] . u[owner] + noise, where u is standard normal.

    It averages over what few rows leave open about an owner, where alternating least squares
    would fit their noise.
    """
    from scipy import sparse

    n_owners, n_items, d = owners.max() + 1, items.max() + 1, _N_FACTORS
    noise = float(np.average(y * y, weights=weight))
    factors = np.random.default_rng(seed).normal(0, 0.1 * np.sqrt(noise), (n_items, d))
    factors[:, 0] += 0.5 * np.sqrt(noise)
    met = sparse.csr_array((weight, (items, owners)), (n_items, n_owners))
    said = sparse.csr_array((weight * y, (items, owners)), (n_items, n_owners))
    for _ in range(_SWEEPS):
        sums = _moments(owners, n_owners, items, np.ascontiguousarray(factors), y, weight)
        mean, second = _posteriors(sums, noise)
        left = (met @ second.reshape(n_owners, -1)).reshape(n_items, d, d)
        right = said @ mean
        factors = np.linalg.solve(left + _RIDGE * np.eye(d), right[:, :, None])[:, :, 0]
        noise = max((weight @ (y * y) - (factors * right).sum()) / weight.sum(), 1e-3 * noise)
    return factors, noise


def _factors(rows: Errors, y: Floats1, owner: int, partner: int, seed: int) -> Factors | None:
    """Factors for the partner's common values, if its owners' tastes show on other owners."""
    if len(y) > _MOST_MEETINGS * rows.groups((owner, partner))[1]:
        return None
    index = Index()
    items = index.insert(value_keys(rows.X, np.array([partner])))
    counts = np.bincount(items)
    common = counts >= _LEAST_ROWS
    if common.sum() < _LEAST_ITEMS or counts[common].sum() < len(y) / 2:
        return None
    keep = common[items]
    items = (np.cumsum(common) - 1)[items[keep]].astype(np.int32)
    y = y[keep]
    weight = rows.weight[keep]
    owners = Index().insert(value_keys(rows.X[keep], np.array([owner])))
    means = np.bincount(items, weight * y) / np.bincount(items, weight)
    y, shared = y - means[items], np.bincount(owners)[owners] > 1
    if shared.sum() < _LEAST_ROWS * common.sum() / 2:
        return None
    owners = Index().insert(
        value_keys(owners[shared, None].astype(np.float64), np.zeros(1, np.int64))
    )
    factors, noise = _loadings(owners, items[shared], y[shared], weight[shared], seed)
    # An owner's mean is its cell's intercept, and the strongest directions of the rest its slopes.
    left, sizes, _ = np.linalg.svd(factors - factors.mean(axis=0), full_matrices=False)
    values = np.zeros((common.sum() + 1, factors.shape[1]))
    values[: len(means), 0] = means
    values[: len(left), 1:] = (left * sizes)[:, :-1] / np.sqrt(noise)
    return Factors(partner, index.keys[common], values)


def _slopes(rows: Errors, y: Floats1, owner: int, numbers: list[int]) -> Slopes:
    """The columns in which the errors of one owner's rows slope alike."""
    groups, x = rows.groups((owner,)), rows.X[:, numbers]
    low, high = np.nanquantile(x, [0.01, 0.99], axis=0) if numbers else np.zeros((2, 0))
    size = magnitude(np.maximum(high, -low))
    mean, unit = (size * of(x.clip(low, high) / size, axis=0) for of in (np.nanmean, np.nanstd))
    unit, columns = np.where(unit > 0, unit, 1.0), np.array(numbers, np.int64)
    x = Slopes(columns, low, high, mean, unit, 0 * mean)(rows.X)
    found = [rows.evidence(groups, rows.errors * one[:, None]) for one in x.T]
    strong = [
        k
        for k, one in enumerate(found)
        if one.significance > _SIGNIFICANCE and one.gain > _LEAST_GAIN
    ]
    best = np.array(sorted(strong, key=lambda k: -found[k].gain)[:_MOST_SLOPES], np.int64)
    size = np.sqrt(np.array([found[k].variance for k in best]) / rows.noise)
    x = x[:, best] * size
    common = np.linalg.lstsq(x, y, rcond=None)[0]
    return Slopes(columns[best], low[best], high[best], mean[best], unit[best] / size, common)


def linear_lattices(
    rows: Errors, y: Floats1, output: int, ids: list[int], numbers: list[int], seed: int
) -> list[KeyedLinearLattice]:
    """Candidates, which the blend must still find a use for. `y` is the one target.

    ids : the keyed columns that have many values, the best first.
    """
    mean, lattices = float(np.average(y, weights=rows.weight)), []
    sizes = {j: rows.groups((j,))[1] for j in ids[:_OWNERS]}
    numbers = [j for j in numbers if np.isfinite(rows.X[:, j]).any()][:PAIRED_COLUMNS]
    for owner, size in sizes.items():
        partners = [j for j in sizes if sizes[j] < size]
        factors = _factors(rows, y - mean, owner, partners[0], seed) if partners else None
        slopes = _slopes(rows, y - mean, owner, [j for j in numbers if j != owner])
        if factors or len(slopes.columns):
            columns = np.array([owner])
            lattices.append(KeyedLinearLattice(columns, KEY_BITS, output, mean, factors, slopes))
    return lattices
