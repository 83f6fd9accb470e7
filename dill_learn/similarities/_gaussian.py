"""Gaussian similarities: equations 3 and 4."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from dill_learn._lattice.jit import Floats1, Ints1, kernel
from dill_learn._lattice.plugin import check_choice, check_number
from dill_learn._lattice.stored import stored
from dill_learn.similarities.base import Similarity, normalize_rows


@kernel
def _exponents(starts: Ints1, squared: Floats1, rate: float, scaled: bool, shift: bool) -> Floats1:
    """-rate * squared, over the row's largest if `scaled`.

    `shift` takes the row's least away first. Normalising cancels that, and it cannot underflow.
    """
    exponents = np.empty(len(squared))
    for i in range(len(starts) - 1):
        row, out = squared[starts[i] : starts[i + 1]], exponents[starts[i] : starts[i + 1]]
        least, most = np.inf, 0.0
        for p in range(len(row)):
            least, most = min(least, row[p]), max(most, row[p])
        factor = -rate / max(most, 1e-300) if scaled else -rate
        for p in range(len(row)):
            out[p] = factor * (row[p] - least if shift else row[p])
    return exponents


def _gaussians(
    starts: Ints1, squared: Floats1, rate: float, scaled: bool, normalize: bool
) -> Floats1:
    weights = _exponents(starts, squared, min(rate, 1e300), scaled, bool(normalize))
    np.exp(weights, out=weights)
    if normalize:
        normalize_rows(starts, weights)
    return weights


@stored("gaussian")
@dataclass(repr=False, eq=False)
class Gaussian(Similarity):
    """`exp(-distance² / variance)` (equation 3).

    Parameters
    ----------
    variance : float
        In the squared units of the features.
    normalize : bool
        Scale each row's weights to a sum of 1 (equation 5).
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


@stored("scaled-gaussian")
@dataclass(repr=False, eq=False)
class ScaledGaussian(Similarity):
    """A Gaussian whose variance is set, row by row, by the furthest point (equation 4).

    Parameters
    ----------
    furthest : float
        The similarity of that point, before normalising.
    normalize : bool
        Scale each row's weights to a sum of 1 (equation 5).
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
