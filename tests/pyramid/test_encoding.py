import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dill_learn._pyramid.encoding.bins import Bins, quantile_edges
from dill_learn._pyramid.encoding.pairs import Pairs
from dill_learn._pyramid.encoding.scores import Scores, additive_score
from dill_learn._pyramid.encoding.signals import fit_signals
from dill_learn._pyramid.encoding.view import Features, View
from dill_learn._pyramid.lattices.nested.ensemble import Domain
from dill_learn._pyramid.planning.holdout import ranges

seeds = st.integers(0, 2**32)
values = st.one_of(st.floats(-1e6, 1e6), st.sampled_from([np.nan, 0.0, 1.0]))
matrices = arrays(np.float64, st.tuples(st.integers(1, 300), st.just(3)), elements=values)


@given(matrices, seeds)
def test_bins_count_the_edges_below_a_value(X, seed):
    random = np.random.default_rng(seed)
    edges = [np.unique(random.integers(-300, 300, size)) / 2 for size in (0, 1, 2, 17, 254)]
    sources = random.integers(0, 3, 5)
    expected = [
        [0 if np.isnan(x) else 1 + sum(x > cuts) for x in X[:, source]]
        for source, cuts in zip(sources, edges, strict=True)
    ]
    assert Bins.of(sources, edges)(X).tolist() == expected


@given(matrices)
def test_ranges_ignore_missing_values(X):
    frame = pd.DataFrame(X)
    assert np.array_equal(ranges(X), np.nan_to_num([frame.min(), frame.max()]))


@given(matrices, seeds)
def test_a_row_is_beyond_a_domain_if_any_value_is(X, seed):
    low, high = np.sort(np.random.default_rng(seed).choice([-np.inf, -9, 0, 1, np.inf], (2, 3)), 0)
    expected = [any(x < a or x > b for x, a, b in zip(row, low, high, strict=True)) for row in X]
    assert Domain(low, high, np.ones(1)).beyond(X).tolist() == expected


def test_edges_part_every_value_of_a_discrete_column_and_share_out_a_continuous_one():
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(0, 9, 30_000) ** 3, random.lognormal(size=30_000)])
    X[-1, 0] = 5000  # Once, and past the rows that quantiles are taken from.
    bins = Bins.of(np.arange(2), quantile_edges(X, *ranges(X)))(X)
    assert np.array_equal(bins[0], 1 + np.unique(X[:, 0], return_inverse=True)[1])
    counts = np.bincount(bins[1])[1:]
    assert len(counts) == 255
    assert counts.max() < 2 * counts.min()


@given(matrices, seeds)
def test_features_interpolate_between_their_knots(X, seed):
    random = np.random.default_rng(seed)
    knots, levels = np.sort(random.normal(0, 1e3, (3, 5))), random.normal(size=(3, 5))
    none = np.empty(0, np.uint64)
    view = View(X[:, :2].copy(), X[:, 2:].copy(), np.empty((0, len(X)), np.uint8), none, none)
    expected = [np.interp(X[:, 2 - j], knots[j], levels[j]) for j in range(3)]
    actual = Features(np.array([2, 1, 0]), knots, levels)(view)
    np.testing.assert_allclose(actual, np.nan_to_num(expected).T, atol=1e-9)


@given(seeds, st.integers(1, 600), st.integers(1, 5))
def test_scores_sum_a_term_from_each_axis(seed, n, width):
    random = np.random.default_rng(seed)
    bins, terms = random.integers(0, 256, (4, n), np.uint8), random.normal(size=(2, 256, width))
    expected = terms[0, bins[3]] + terms[1, bins[1]]
    np.testing.assert_allclose(Scores(np.array([3, 1]), terms)(bins), expected, atol=1e-12)


@given(seeds, st.booleans())
def test_the_additive_score_finds_the_steps_that_made_the_target(seed, logistic):
    random = np.random.default_rng(seed)
    bins = random.integers(0, 256, (5, 4000), np.uint8)
    truth = 2.0 * (bins[0] > 60) - 1.5 * (bins[3] > 200) - 1
    y = truth + (random.logistic(size=4000) if logistic else random.normal(size=4000))
    scores = additive_score(
        bins, np.arange(5), (y > 0) * 1.0 if logistic else y, np.ones(4000), logistic
    )
    assert np.corrcoef(scores(bins)[:, 0], truth)[0, 1] > 0.98


def test_times_give_the_hour_the_weekday_and_the_gap_to_the_latest():
    times = pd.date_range("2024-01-01 06:30", periods=40, freq="D", unit="s")
    seconds = times.astype("int64").to_numpy(float)
    X = np.column_stack([seconds - 90, seconds])
    signals = fit_signals(("time", "time"), X, np.zeros((40, 1)), np.ones(40))
    found = signals.expand(X).values
    column = {
        pair: found[:, j] for j, pair in enumerate(zip(signals.kinds, signals.columns, strict=True))
    }
    assert (column["day", 1] == 6.5).all()
    assert column["week", 1].tolist() == times.day_of_week.tolist()
    assert (column["since", 0] == -90).all()
    assert ("year", 1) not in column


def test_an_identifier_gets_no_codes():
    random = np.random.default_rng(0)
    X = np.column_stack([np.arange(3000), random.integers(0, 4, 3000)]).astype(float)
    y = X[:, 1:] + random.normal(size=(3000, 1))
    identifier, group = fit_signals(("category",) * 2, X, y, np.ones(3000)).categories
    assert (len(identifier.keys), identifier.closed) == (0, False)
    assert (len(group.keys), group.closed) == (4, True)


@given(seeds)
def test_pair_terms_are_looked_up_on_their_grids(seed):
    random = np.random.default_rng(seed)
    bins, rows = (
        random.integers(0, 256, (4, 50), np.uint8),
        random.integers(0, 8, (4, 256), np.uint8),
    )
    terms, scores = random.normal(size=(2, 8, 8)), np.ones((50, 1))
    Pairs(np.array([[3, 0], [1, 3]]), rows, terms).add_to(scores, bins)
    first, second = (
        terms[0, rows[0, bins[3]], rows[1, bins[0]]],
        terms[1, rows[2, bins[1]], rows[3, bins[3]]],
    )
    np.testing.assert_allclose(scores[:, 0], 1 + first + second)


@given(seeds)
def test_the_score_finds_the_one_pair_of_columns_that_interact(seed):
    random = np.random.default_rng(seed)
    bins = random.integers(0, 256, (8, 3000), np.uint8)
    truth = 2.0 * ((bins[2] > 127) ^ (bins[5] > 127))
    y = truth + random.normal(size=3000)
    scores = additive_score(bins, np.arange(8), y, np.ones(3000), False, paired=True)
    assert [sorted(pair) for pair in scores.pairs.axes.tolist()] == [[2, 5]]
    assert np.corrcoef(scores(bins)[:, 0], truth)[0, 1] > 0.9
