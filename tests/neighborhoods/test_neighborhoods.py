import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from dill_learn.neighborhoods import AdaptiveRadius, KNearest, Neighborhood, Radius


class Corners(Neighborhood):
    def points(self, x, spacing):
        return list(itertools.product(*([low, low + 1] for low in np.floor(x / spacing))))


EVERY = [
    KNearest(1),
    KNearest(5),
    KNearest(5, truncate=False),
    Radius(0.4),
    AdaptiveRadius(),
    Corners(),
]

# Sixteenths and powers of two are exact in floats, so a tie here is a true tie.
whole = st.one_of(st.integers(-3, 3), st.integers(-(2**44), 2**44))
part = st.one_of(st.sampled_from([0, 8]), st.integers(0, 15))
centers = st.lists(st.builds(lambda w, p: w + Fraction(p, 16), whole, part), min_size=1, max_size=3)
spacings = st.sampled_from([2.0**-10, 0.25, 1.0, 8.0])


def ranked(center, reach):
    """Every point of a box around `center`, by exact squared distance and then coordinates."""
    axes = [
        [((z - c) ** 2, z) for z in range(round(c) - reach, round(c) + reach + 1)] for c in center
    ]
    points = (zip(*choice, strict=True) for choice in itertools.product(*axes))
    return sorted((sum(squares), point) for squares, point in points)


def found(neighborhood, center, spacing=1.0):
    x = np.array([float(c) for c in center]) * spacing
    return [tuple(point) for point in neighborhood.points(x, spacing).tolist()]


def inside(candidates, radius):
    return sorted(point for squared, point in candidates if math.sqrt(squared) <= radius + 1e-9)


@settings(max_examples=150)
@given(centers, spacings, st.integers(1, 9))
@example([Fraction(1, 2)] * 3, 1.0, 5)
@example([Fraction(0)] * 3, 1.0, 9)
def test_k_nearest_equals_brute_force(center, spacing, k):
    expected = [point for _, point in ranked(center, 5 if len(center) < 3 else 2)[:k]]
    assert found(KNearest(k), center, spacing) == expected


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=3), st.floats(1e-3, 10), st.integers(1, 5)
)
def test_k_nearest_has_the_least_distances_for_any_floats(x, spacing, k):
    center = [Fraction(value / spacing) for value in x]
    squared = KNearest(k)._find(np.array([x]), spacing).squared
    np.testing.assert_allclose(squared, [float(s) for s, _ in ranked(center, 3)[:k]], atol=1e-12)


@settings(max_examples=60)
@given(centers, spacings, st.integers(1, 20))
def test_radius_equals_brute_force(center, spacing, eighths):
    expected = inside(ranked(center, 3), eighths / 8)
    assert found(Radius(eighths / 8 * spacing), center, spacing) == expected


@given(centers, spacings, st.sampled_from([None, 0.0, 2.0]))
def test_adaptive_radius_follows_equation_1(center, spacing, scale):
    candidates = ranked(center, 3)
    nearest = math.sqrt(candidates[0][0]) * spacing
    radius = nearest + (1 / len(center) if scale is None else scale) * math.log(1 + nearest)
    expected = inside(candidates, radius / spacing)
    assert expected
    assert found(AdaptiveRadius(scale=scale), center, spacing) == expected


@given(centers, spacings, st.integers(1, 5), st.sampled_from([1.02, 1.2]))
def test_untruncated_form_equals_algorithm_2(center, spacing, k, growth):
    candidates, radius = ranked(center, 4), 0.5
    while len(inside(candidates[:40], radius)) < k:
        radius *= growth
    neighborhood = KNearest(k, truncate=False, growth=growth)
    assert found(neighborhood, center, spacing) == inside(candidates, radius)


@pytest.mark.parametrize("k", [1, 5, 12])
def test_the_map_of_the_plane_changes_no_bit(k):
    rng = np.random.default_rng(k)
    X = np.vstack([rng.uniform(-9, 9, (9000, 2)), rng.integers(-999, 999, (3000, 2)) / 128])
    X[::7] += 2.0**40
    mapped = KNearest(k)._find(X, 1.0)
    searched = [KNearest(k)._find(few, 1.0) for few in np.split(X, 12)]
    np.testing.assert_array_equal(mapped.points, np.vstack([s.points for s in searched]))
    np.testing.assert_array_equal(mapped.squared, np.hstack([s.squared for s in searched]))


def test_a_billion_tied_corners_give_the_first_five():
    expected = [(0,) * 27 + tail for tail in itertools.product((0, 1), repeat=3)][:5]
    assert found(KNearest(5), [0.5] * 30) == expected


def test_thirty_dimensions_equal_a_search_of_the_least_decided_axes():
    x = np.random.default_rng(0).uniform(-5, 5, 30)
    base = np.rint(x)
    axes = np.argsort(-np.abs(x - base))[:8]
    flips = np.zeros((256, 30))
    flips[:, axes] = list(itertools.product((0, 1), repeat=8))
    candidates = base + flips * np.sign(x - base)
    expected = candidates[np.argsort(((candidates - x) ** 2).sum(axis=1))[:5]]
    np.testing.assert_array_equal(KNearest(5).points(x, 1.0), expected)


def test_points_on_the_sphere_survive_decimal_rounding():
    assert Radius(0.1).points([0.6], 0.1).tolist() == [[5], [6], [7]]


@pytest.mark.parametrize("neighborhood", EVERY, ids=repr)
@pytest.mark.parametrize("d", [1, 2, 4])
def test_contract(neighborhood, d):
    X = np.random.default_rng(d).uniform(-3, 3, (20, d))
    X.setflags(write=False)
    starts, points, squared = clone(neighborhood)._find(X, 0.5)
    assert len(starts) == 21
    for x, start, stop in zip(X, starts, starts[1:], strict=False):
        row_points = points[start:stop]
        np.testing.assert_array_equal(row_points, np.reshape(neighborhood.points(x, 0.5), (-1, d)))
        np.testing.assert_allclose(squared[start:stop], ((row_points - x / 0.5) ** 2).sum(axis=1))
        assert len(np.unique(row_points, axis=0)) == len(row_points)
    with pytest.raises(ValueError, match=r"1e\+300 would overflow.*larger spacing"):
        neighborhood._find(np.full((1, d), 1e300), 1e-20)


@pytest.mark.parametrize(
    ("neighborhood", "d"),
    [(Radius(1000.0), 2), (Radius(1e300), 1), (Radius(3.0), 30), (AdaptiveRadius(), 30)],
)
def test_a_radius_of_millions_of_points_is_refused(neighborhood, d):
    with pytest.raises(ValueError, match=r"more than 100,000 grid points.*KNearest"):
        neighborhood._find(np.full((1000, d), 0.5), 1.0)


@pytest.mark.parametrize(
    ("result", "reason"),
    [([1, 2], "shape"), ([[0.5, 1]], "whole numbers"), ([[1, 1], [1, 1]], "twice")],
)
def test_faulty_points_are_named(result, reason):
    class Faulty(Neighborhood):
        def points(self, x, spacing):
            return result

    with pytest.raises(ValueError, match=f"Faulty.points.*{reason}"):
        Faulty()._find(np.zeros((1, 2)), 1.0)


def test_a_subclass_of_a_built_in_is_not_passed_by():
    class AllButNearest(KNearest):
        def points(self, x, spacing):
            return super().points(x, spacing)[1:]

    assert AllButNearest(3)._find(np.array([[0.1]]), 1.0).points.tolist() == [[1], [-1]]
