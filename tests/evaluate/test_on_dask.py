import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

from dill_learn import LatticeClassifier, Pyramid
from dill_learn.evaluate import compare, test_then_train

X, y = make_classification(400, 4, random_state=0)
COLUMNS = list("abcd")
FRAME = pd.DataFrame(X, columns=COLUMNS).assign(label=np.array(["no", "yes"])[y])


def outcome(*data):
    stream = test_then_train(GaussianNB(), *data, batch_size=30)
    table = compare([GaussianNB()], *data, max_rows=250)
    return stream.score, stream.n_rows, table["score"].tolist(), table.attrs


@pytest.fixture
def files(tmp_path):
    for i in range(8):
        FRAME[50 * i : 50 * (i + 1)].to_parquet(tmp_path / f"{i}.parquet", index=False)
    return dd.read_parquet(tmp_path)


def test_frames_score_as_in_memory(files):
    assert outcome(files, "label") == outcome(files[COLUMNS], files["label"]) == outcome(X, y)


def test_arrays_with_different_chunks_are_paired():
    assert outcome(da.from_array(X, (70, 2)), da.from_array(y, 110)) == outcome(X, y)


def test_empty_partitions_and_unknown_sizes():
    frame = dd.from_pandas(FRAME.assign(row=range(400), code=y), npartitions=8)
    kept = frame[frame["row"] % 100 >= 50]
    rows = np.arange(400) % 100 >= 50
    assert outcome(kept[COLUMNS].values, kept["code"].values) == outcome(X[rows], y[rows])


def test_partitions_are_read_as_the_learner_reaches_them():
    read, ahead = set(), []

    def partition(i):
        read.add(i)
        return FRAME[50 * i : 50 * (i + 1)]

    class Watching(GaussianNB):
        def partial_fit(self, X, y, classes=None):
            ahead.append(max(read) - X.index[0] // 50)
            return super().partial_fit(X, y, classes)

    frame = dd.from_delayed([dask.delayed(partition)(i) for i in range(8)], meta=FRAME[:0])
    test_then_train(Watching(), frame, "label", batch_size=25, classes=["no", "yes"])
    assert ahead == [0] * 16


def test_with_a_cluster(files, client):
    assert outcome(files, "label") == outcome(X, y)


def test_the_lattice_is_scored_and_counted(files):
    model = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=2))
    row = compare([model], files, "label").loc["LatticeClassifier"]
    assert row["score"] > 0.75 and row["parameters"] > 0
    stream = test_then_train(model, files, "label")
    assert stream.score > stream.trivial_score + 0.2
