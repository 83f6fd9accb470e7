"""`window`: rows expire by their time."""

import copy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, load
from tests.pyramid.test_time import START, assert_same, error, quick, sales


def held(rows, latest_day, days=60, period=5):
    """Those from the periods that begin within the window."""
    since_1970 = (rows["at"] - pd.Timestamp(0)).dt.days
    latest = (START - pd.Timestamp(0)).days + latest_day
    return rows[since_1970 // period * period > latest - days]


@pytest.fixture(scope="module")
def final():
    return quick(replan=False, window="60D").fit(sales(5, 55), "y")


def test_expired_rows_leave_the_cells_and_the_counts_exactly(final):
    model, rows = copy.deepcopy(final), [sales(day, day + 7) for day in range(55, 230, 7)]
    for week in rows:
        model.partial_fit(week, "y")
    left = held(pd.concat(rows), 229)
    assert model.n_samples_seen_ == len(left) > 55 * 40
    fresh = final.empty_copy().partial_fit(left, "y")
    assert_same(model, fresh)
    np.testing.assert_allclose(model.support(left), fresh.support(left), atol=1e-6)


def test_rows_that_are_too_old_or_have_no_time_are_counted_and_not_learned(final):
    model = copy.deepcopy(final).partial_fit(sales(55, 100), "y")
    stale, late = sales(0, 10, seed=1), sales(90, 91, seed=1)
    stale.loc[:9, "at"] = pd.NaT
    with pytest.warns(UserWarning, match="400 of 440 rows were not learned"):
        mixed = copy.deepcopy(model).partial_fit(pd.concat([stale, late]), "y")
    assert_same(mixed, model.partial_fit(late, "y"))
    assert mixed.n_samples_seen_ == model.n_samples_seen_


def test_one_date_in_the_far_future_expires_nothing(final):
    row = sales(55, 56)[:1].assign(at=pd.Timestamp("2204-01-01"))
    with pytest.warns(UserWarning, match="1 of 1 rows were not learned"):
        model = copy.deepcopy(final).partial_fit(row, "y")
    assert model.n_samples_seen_ == final.n_samples_seen_


def test_merging_and_unlearning_respect_the_window(final):
    early, late = sales(55, 90), sales(90, 130)
    whole = copy.deepcopy(final).partial_fit(early, "y").partial_fit(late, "y")
    merged = (
        copy.deepcopy(final)
        .partial_fit(early, "y")
        .merge(final.empty_copy().partial_fit(late, "y"))
    )
    assert_same(merged, whole)
    assert merged.n_samples_seen_ == whole.n_samples_seen_
    whole.unlearn(early, "y")  # Some have expired already.
    assert_same(whole, final.empty_copy().partial_fit(late, "y"))
    assert whole.n_samples_seen_ == len(late)


def test_a_long_history_gives_the_model_of_its_last_window(client, tmp_path):
    rows = sales(0, 300)
    with pytest.warns(UserWarning, match="rows were not learned"):
        model = quick(window="60D", sample_size=1500).fit(dd.from_pandas(rows, npartitions=4), "y")
    alone = quick(window="60D", sample_size=1500).fit(held(rows, 299), "y")
    assert_same(model, alone, 300)
    model.save(tmp_path / "model")
    week = sales(300, 307)
    model = load(tmp_path / "model").partial_fit(dd.from_pandas(week, npartitions=2), "y")
    assert_same(model, alone.partial_fit(week, "y"), 307)
    assert error(model, sales(307, 312)) < 0.8


def test_expired_labels_stop_mattering_and_the_size_stays_flat():
    def labelled(first, stop, flip=False):
        rows = sales(first, stop, 60)
        return rows.assign(y=(rows["y"] > first / 50) ^ flip)

    scores, sizes = [], []
    for flip in (False, True):
        model = quick(LatticeClassifier, window="60D", sample_size=2000)
        for day in range(0, 150, 15):
            model.partial_fit(labelled(day, day + 15, flip and day < 90), "y")
            sizes.append(model.nbytes_)
        rows = labelled(150, 165)
        chance = model.predict_proba(rows)[np.arange(len(rows)), rows["y"].astype(int)]
        scores.append(1 - np.log(chance).mean() / np.log(0.5))
    assert scores[1] > scores[0] - 0.03 > 0.3
    assert max(sizes[7:10]) < 1.5 * max(sizes[4:7])


def in_calls(model, rows, size):
    for start in range(0, len(rows), size):
        model.partial_fit(rows[start : start + size], "y")
    return model


@pytest.mark.parametrize(("days_ahead", "size"), [(25, 40), (365, 40), (300, 5), (300, 1), (25, 1)])
def test_a_few_mistyped_dates_expire_nothing(final, days_ahead, size):
    day = sales(55, 56)
    expected = copy.deepcopy(final).partial_fit(day, "y")
    day.loc[[0, 39], "at"] += pd.Timedelta(days=days_ahead)
    model = in_calls(copy.deepcopy(final), day, size)
    assert model.n_samples_seen_ == expected.n_samples_seen_
    assert error(model, sales(56, 58)) == pytest.approx(error(expected, sales(56, 58)), rel=0.01)


def test_a_mistyped_date_alone_in_its_call_leaves_the_forecast():
    model, later = quick().fit(sales(0, 100), "y"), sales(100, 103)
    before = error(model, later)
    model.partial_fit(sales(10, 11, seed=1), "y")  # The gap back to late rows is not a usual one.
    model.partial_fit(sales(100, 101)[:1].assign(at=START + pd.Timedelta(days=300)), "y")
    assert error(model, later) == pytest.approx(before, rel=0.02)


@pytest.mark.parametrize("position", [0, 1, 5])
def test_a_mistyped_date_among_the_first_rows_loses_none(position):
    rows = sales(0, 1, 20).sort_values("at", ignore_index=True)
    rows.loc[position, "at"] += pd.Timedelta(days=300)
    assert in_calls(quick(window="60D"), rows, 1).n_samples_seen_ == 20


def test_a_number_that_is_mistyped_expires_nothing():
    rows = sales(0, 50).assign(at=lambda rows: (rows["at"] - START).dt.days)
    model = quick(time="at", window=60).fit(rows, "y")
    assert model.partial_fit(rows[:1].assign(at=490), "y").n_samples_seen_ == len(rows) + 1


@pytest.mark.parametrize("size", [1, 3, 8])
def test_a_small_stream_goes_on_after_a_real_gap_and_loses_no_row(final, size, tmp_path):
    rows = sales(300, 301, 12)
    in_calls(copy.deepcopy(final), rows[:size], size).save(tmp_path / "model")
    model = in_calls(load(tmp_path / "model"), rows[size:], size)
    assert model.n_samples_seen_ == len(rows)
    expected = final.empty_copy().partial_fit(rows, "y")
    np.testing.assert_allclose(model.support(rows), expected.support(rows), atol=1e-6)


@pytest.mark.parametrize("window", [None, "400D"])
def test_rows_that_were_doubted_come_out_exactly(window):
    first = sales(0, 100, 10)
    first.loc[0, "at"] += pd.Timedelta(days=300)
    model, rows = quick(replan=False, window=window).fit(first, "y"), sales(190, 191, 20)
    expected = copy.deepcopy(model).unlearn(first[:1], "y").partial_fit(rows[4:], "y")
    in_calls(model, rows, 1).unlearn(rows[:4], "y").unlearn(first[:1], "y")
    assert_same(model, expected, 191)


def test_rows_ahead_of_the_present_are_merged_and_expire_in_their_turn(final):
    stray, later = sales(100, 101)[:1], sales(200, 210)
    model = copy.deepcopy(final).merge(final.empty_copy().partial_fit(stray, "y"))
    assert model.n_samples_seen_ == final.n_samples_seen_ + 1
    assert_same(model, copy.deepcopy(final).partial_fit(stray, "y"))
    assert_same(model.partial_fit(later, "y"), final.empty_copy().partial_fit(later, "y"))


def test_the_first_rows_of_the_next_quarter_are_no_mistake():
    def quarter(k, n_rows):
        return sales(k, k + 1, n_rows).assign(at=START + pd.DateOffset(months=3 * k))

    model = quick(window="720D").fit(quarter(0, 40), "y")
    model.partial_fit(pd.concat([quarter(1, 40), quarter(2, 2)]), "y")
    assert model.n_samples_seen_ == 82
