import numpy as np

from dill_learn._pyramid.planning.factors import _moments, _posteriors


def test_each_owner_has_the_posterior_of_a_ridge_regression():
    random = np.random.default_rng(0)
    owners, items = (random.integers(0, n, 200).astype(np.int32) for n in (30, 9))
    factors, y, weight = random.normal(size=(9, 4)), random.normal(size=200), random.random(200)
    mean, second = _posteriors(_moments(owners, 31, items, factors, y, weight), 0.3)
    for owner in range(31):  # The last has no rows.
        x, precision = factors[items], weight * (owners == owner) / 0.3
        covariance = np.linalg.inv((x.T * precision) @ x + np.eye(4))
        expected = covariance @ (x.T * precision) @ y
        np.testing.assert_allclose(mean[owner], expected, atol=1e-12)
        moment = covariance + np.outer(expected, expected)
        np.testing.assert_allclose(second[owner], moment, atol=1e-12)
