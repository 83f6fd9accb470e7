"""Gaussian similarities: equations 3 and 4."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Ints1, OutFloats1, kernel
from dill_learn._core.plugin import check_choice, check_number
from dill_learn.similarities.base import Similarity, normalize_rows

_LOG2_E, _LN2_HIGH, _LN2_LOW = 1 / math.log(2), 0.693359375, -2.1219444005469058e-4
_TAYLOR = tuple(1 / math.factorial(n) for n in range(12, -1, -1))


@kernel
def _exponents(starts: Ints1, squared: Floats1, rate: float, scaled: bool, shift: bool) -> Floats1:
    """-rate * squared, over the row's largest if `scaled`.

    `shift` takes the row's least away first. Normalising cancels that, and it cannot underflow.
    """
    exponents = np.empty(len(squared))
    for i in range(len(starts) - 1):
        row = squared[starts[i] : starts[i + 1]]
        out = exponents[starts[i] : starts[i + 1]]
        least, most = np.inf, 0.0
        for p in range(len(row)):
            least, most = min(least, row[p]), max(most, row[p])
        factor = -rate / max(most, 1e-300) if scaled else -rate
        for p in range(len(row)):
            out[p] = factor * (row[p] - least if shift else row[p])
    return exponents


@kernel
def _exp(values: OutFloats1) -> None:
    """e to each of these powers of 0 or less, in place: 2^n times a Taylor series of the rest.

    Unlike NumPy's, it uses vector instructions on any processor, and gives the same bits on all.
    """
    scales = np.empty(len(values))
    bits = scales.view(np.int64)
    for i in range(len(values)):
        power = max(values[i], -709.0)
        n = np.rint(power * _LOG2_E)
        rest, total = (power - n * _LN2_HIGH) - n * _LN2_LOW, 0.0
        for term in _TAYLOR:
            total = total * rest + term
        values[i], scales[i] = total, n + (2.0**52 + 1023)  # Leaves n + 1023 in the lowest bits.
    for i in range(len(values)):
        bits[i] <<= 52
    for i in range(len(values)):
        values[i] *= scales[i]


def _gaussians(
    starts: Ints1, squared: Floats1, rate: float, scaled: bool, normalize: bool
) -> Floats1:
    weights = _exponents(starts, squared, min(rate, 1e300), scaled, bool(normalize))
    _exp(weights)
    if normalize:
        normalize_rows(starts, weights)
    return weights


@dataclass(repr=False, eq=False)
class Gaussian(Similarity):
    """`exp(-distance² / variance)` (equation 3).

    Parameters
    ----------
    variance : float
        In the squared units of the features.
    normalize : bool
        Scale each row's weights to a sum of 1 (equation 5).

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.similarities import Gaussian
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(similarity=Gaussian(variance=0.5)))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    variance: float = 1.0
    _: KW_ONLY
    normalize: bool = True

    def weigh(self, distances: np.ndarray) -> np.ndarray:
        return np.exp(-np.square(distances) / self.variance)

    def _weights(self, starts: Ints1, squared: Floats1, spacing: float) -> Floats1:
        return _gaussians(starts, squared, spacing * spacing / self.variance, False, self.normalize)

    def _check(self) -> None:
        check_number(self, "variance")
        check_choice(self, "normalize", True, False)


@dataclass(repr=False, eq=False)
class ScaledGaussian(Similarity):
    """A Gaussian whose variance is set, row by row, by the furthest point (equation 4).

    Parameters
    ----------
    furthest : float
        The similarity of that point, before normalising.
    normalize : bool
        Scale each row's weights to a sum of 1 (equation 5).

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.similarities import ScaledGaussian
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(similarity=ScaledGaussian()))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    furthest: float = 0.01
    _: KW_ONLY
    normalize: bool = True

    def weigh(self, distances: np.ndarray) -> np.ndarray:
        return self.furthest ** np.square(np.divide(distances, np.max(distances) or 1.0))

    def _weights(self, starts: Ints1, squared: Floats1, spacing: float) -> Floats1:
        return _gaussians(starts, squared, -np.log(self.furthest), True, self.normalize)

    def _check(self) -> None:
        check_number(self, "furthest", 0, 1)
        check_choice(self, "normalize", True, False)
