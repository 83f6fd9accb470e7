import numpy as np
import pytest
from sklearn.base import clone

from dill_learn.similarities import Gaussian, ScaledGaussian, Similarity
from dill_learn.similarities._gaussian import _exp


class Inverse(Similarity):
    def weigh(self, distances):
        return 1 / (1 + distances)


EVERY = [
    Gaussian(0.3),
    Gaussian(0.3, normalize=False),
    ScaledGaussian(),
    ScaledGaussian(0.2, normalize=False),
    Inverse(),
]


def weights(similarity, *distances):
    return similarity._weights(
        np.array([0, len(distances)]), np.square(distances, dtype=float), 1.0
    )


@pytest.mark.parametrize("similarity", EVERY, ids=repr)
def test_contract(similarity):
    rows = [np.array(row, float) for row in ([0.1, 0.5, 2], [], [0], [1, 1], [0, 3], [0.7])]
    starts = np.cumsum([0, *map(len, rows)])
    found = clone(similarity)._weights(starts, np.concatenate(rows) ** 2, 0.5)
    for row, weights in zip(rows, np.split(found, starts[1:-1]), strict=True):
        if len(row):
            expected = similarity.weigh(row * 0.5)
            np.testing.assert_allclose(
                weights, expected / (expected.sum() if similarity.normalize else 1)
            )
            assert (weights > 0).all()
            assert (np.diff(weights) <= 0).all()


def test_equations_3_to_5():
    np.testing.assert_allclose(weights(Gaussian(2, normalize=False), 0, 2), [1, np.exp(-2)])
    np.testing.assert_allclose(
        weights(ScaledGaussian(normalize=False), 0, 1, 2), [1, 0.1**0.5, 0.01]
    )
    np.testing.assert_allclose(weights(ScaledGaussian(), 0, 7), [100 / 101, 1 / 101])


def test_a_narrow_gaussian_still_sums_to_one():
    assert weights(Gaussian(1e-9), 3, 4).tolist() == [1, 0]


def test_the_exponential_equals_numpys():
    powers = -np.concatenate([[0, 800, np.inf], np.geomspace(1e-12, 700, 5000)])
    values = powers.copy()
    _exp(values)
    np.testing.assert_allclose(values, np.exp(powers), rtol=1e-15)


@pytest.mark.parametrize("result", [[1.0], [1, -1], [1, np.nan], [np.inf, 1]])
def test_faulty_weights_are_named(result):
    class Faulty(Gaussian):
        def weigh(self, distances):
            return result

    with pytest.raises(ValueError, match=r"Faulty.weigh must return a finite weight"):
        weights(Faulty(), 1, 2)
