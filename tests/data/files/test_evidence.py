import pyarrow as pa

from dill_learn._data.spelling.evidence import survey


def test_columns_with_the_same_texts_keep_their_own_counts_and_rows():
    first = survey(pa.array(["1,500", "oops", "1,500"]), (), False)
    first.unclear.clear()
    second = survey(pa.array(["1,500"] * 4 + ["oops"] * 3), (), False)
    assert (first.count, first.fits[","], first.misfits[","]) == (3, 2, {"oops": 2})
    assert (second.count, second.fits[","], second.misfits[","]) == (7, 4, {"oops": 5})
    assert list(second.unclear.values()) == ["1,500"]
