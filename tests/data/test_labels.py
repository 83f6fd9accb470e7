import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from dill_learn._data import (
    MAX_CLASSES,
    joined_labels,
    label_codes,
    missing_targets,
    read_labels,
    read_targets,
    read_weights,
)

CONTAINERS = [
    list,
    np.array,
    pd.Series,
    pd.array,
    pd.Categorical,
    pa.array,
    pl.Series,
    lambda v: np.array(v, object),
    lambda v: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(v))),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("values", [[1000, 3, 1000], [True, False, True], ["b", "", "b"]])
def test_labels_are_sorted_and_keep_their_type(container, values):
    classes, inverse = read_labels(container(values))
    assert [(c, type(c)) for c in classes.tolist()] == [(v, type(v)) for v in values[1:]]
    assert (inverse.tolist(), inverse.dtype) == ([1, 0, 1], np.int64)
    assert np.isfinite(label_codes(classes)).all()


def test_label_codes_ignore_the_dtype_and_tell_labels_apart():
    for dtype in (float, np.uint8, object):
        assert label_codes(np.array([3], dtype)) == [3]
    assert len(set(label_codes(np.array([2**60, 2**60 + 1, 3])))) == 3
    days = np.array(["2024-01-01", "2024-01-02"], "M8[D]")
    assert_array_equal(label_codes(read_labels(days)[0]), label_codes(days.astype("M8[ns]")))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("read", [read_labels, read_targets])
def test_missing_targets_are_counted(container, read):
    y = container([1.0, np.nan, np.inf, 2.0])
    assert missing_targets(y).tolist() == [False, True, True, False]
    with pytest.raises(ValueError, match="in 2 of 4 rows"):
        read(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1.0], "Unknown label type: continuous"),
        (np.arange(MAX_CLASSES + 1), "limit is 4,096 classes"),
        (["a", 1], "mixes int and str"),
        (["a", None], "in 1 of 2 rows"),
        (np.ones((3, 2)), "1d array"),
        (None, "requires y to be passed"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y)


def test_a_column_of_labels_warns():
    with pytest.warns(DataConversionWarning, match="column-vector y"):
        assert read_labels(np.array([[2], [1]]))[1].tolist() == [1, 0]


def test_targets():
    y = pd.DataFrame({"a": pd.array([1, 2]), "b": pd.to_timedelta([3, 4], unit="s")})
    assert_array_equal(read_targets(y), [[1, 3], [2, 4]])
    with pytest.raises(ValueError, match="must hold numbers"):
        read_targets(["a", "b"])


def test_weights():
    assert_array_equal(read_weights(None, 2), [1, 1])
    assert_array_equal(read_weights(pl.Series([0, 2]), 2), [0, 2])
    for bad in ([1, -1], [1, np.nan], [1], [[1], [1]]):
        with pytest.raises(ValueError, match="sample_weight"):
            read_weights(bad, 2)


def test_joined_labels_lose_nothing():
    ids = joined_labels(np.array([2**60 + 1]), np.array([2**63 + 1], np.uint64))
    assert ids.tolist() == [2**60 + 1, 2**63 + 1]
    days = joined_labels(np.array([dt.date(2025, 1, 1)]), np.array(["2025-01-02"], "M8[ns]"))
    assert days.tolist() == [dt.date(2025, 1, 1), dt.date(2025, 1, 2)]


@pytest.mark.parametrize("dtype", [str, object])
def test_labels_that_differ_after_a_nul_are_two_classes(dtype):
    classes, positions = read_labels(np.array(["a\0c", "a\0b", "a\0c"], dtype))
    assert classes.tolist() == ["a\0b", "a\0c"] and positions.tolist() == [1, 0, 1]
