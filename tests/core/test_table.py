import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dill_learn._core.index import Index
from dill_learn._core.table import SumTable

# Keys that share their low bits all want the same slot.
keys = st.one_of(st.integers(0, 2**64 - 1), st.integers(0, 40).map(lambda k: k << 32))
batches = st.lists(st.lists(keys, max_size=150), min_size=1, max_size=5)


@given(batches, st.lists(keys, max_size=50))
def test_the_index_agrees_with_a_dict(batches, others):
    index, twin = Index(), {}
    for batch in batches:
        rows = index.insert(np.array(batch, np.uint64))
        assert rows.tolist() == [twin.setdefault(key, len(twin)) for key in batch]
    wanted = [*others, *twin]
    for variant in (index, index.copy(), pickle.loads(pickle.dumps(index))):
        assert variant.find(np.array(wanted, np.uint64)).tolist() == [
            twin.get(k, -1) for k in wanted
        ]


@given(batches)
def test_sums_agree_with_a_dict_and_stay_within_their_stated_cost(batches):
    table, twin = SumTable(3), {}
    for batch in batches:
        values = np.random.default_rng(len(batch)).random((len(batch), 3))
        table.add(np.array(batch, np.uint64), values)
        for key, row in zip(batch, values, strict=True):
            twin[key] = twin.get(key, 0) + row
        assert table.nbytes <= max(len(table), 1) * SumTable.bytes_per_cell(3)
    assert table.keys.tolist() == list(twin)
    assert np.array_equal(table.values, np.array(list(twin.values())).reshape(-1, 3))


def test_a_table_in_read_only_memory_can_learn():
    sums = np.ones((2, 1))
    sums.flags.writeable = False
    table = SumTable.of(np.array([5, 6], np.uint64), sums)
    table.add(np.array([6], np.uint64), np.array([[2.0]]))
    assert table.values.tolist() == [[1.0], [3.0]]
    assert sums.tolist() == [[1.0], [1.0]]


def test_a_large_table_grows_in_place_and_leaves_its_copies_alone():
    table, expected, twins = SumTable(512), np.zeros(6000), []
    for stop in range(1000, 6001, 500):
        table.add(np.arange(stop, dtype=np.uint64), np.ones((stop, 512)))
        expected[:stop] += 1
        twins += [(twin, expected[:stop].copy()) for twin in (table.copy(), copy.deepcopy(table))]
        assert table.nbytes <= stop * SumTable.bytes_per_cell(table.width)
        if stop == 2500:
            table.widen(513)
    for twin, wanted_sums in [*twins, (table, expected)]:
        assert np.array_equal(twin.values[:, 511], wanted_sums)
        assert not twin.sums[len(wanted_sums) :].any()


def test_sums_too_wide_are_refused():
    with pytest.raises(ValueError, match="Cannot add 3 sums to cells of 2"):
        SumTable(2).add(np.zeros(1, np.uint64), np.ones((1, 3)))


@given(st.lists(st.booleans(), min_size=1, max_size=80))
def test_cells_that_are_dropped_leave_zeros_for_the_next(wanted):
    keys, wanted = np.arange(len(wanted), dtype=np.uint64), np.array(wanted)
    table = SumTable.of(keys, keys[:, None] + 1.0)
    table.keep(wanted)
    assert sorted(table.keys) == keys[wanted].tolist()
    table.add(keys, np.full((len(keys), 1), 0.5))
    assert np.array_equal(table.sums[table.find(keys), 0], (keys + 1) * wanted + 0.5)


@given(st.lists(st.tuples(st.sampled_from(["add", "keep", "widen"]), st.integers(0, 600))))
def test_a_savepoint_gives_back_what_a_copy_would(changes):
    random = np.random.default_rng(0)
    table = SumTable(2)
    table.add(np.arange(400, dtype=np.uint64), random.random((400, 2)))
    expected, nbytes, savepoint = table.copy(), table.nbytes, table.savepoint()
    for change, n in changes:
        if change == "add":
            table.add(random.integers(0, 900, n).astype(np.uint64), random.random((n, 2)))
        elif change == "keep":
            table.keep(table.keys % np.uint64(2 + n) != 0)
        else:
            table.widen(table.width + 1)
    for old in (savepoint.table(), savepoint.roll_back()):
        assert old.nbytes == nbytes and not old.sums[len(old) :].any()
        np.testing.assert_array_equal(old.find(expected.keys), np.arange(400))
        np.testing.assert_array_equal(old.values, expected.values)
