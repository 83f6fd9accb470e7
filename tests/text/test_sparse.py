import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import HashingVectorizer

import dill_learn
from dill_learn import Grid, LatticeClassifier, LatticeRegressor
from dill_learn._cli import main
from tests.text.corpus import topics

ROWS = topics(900, 3)
Y = ROWS.y.to_numpy()


def hashed(width):
    return HashingVectorizer(n_features=width).transform(ROWS.text)


@pytest.fixture(scope="module")
def model():
    return LatticeClassifier().fit(hashed(2**20)[:600], Y[:600])


def test_memory_follows_the_entries(model):
    X = hashed(2**30)
    X = sparse.csr_array((X.data, 2 * X.indices.astype(np.int64) + 1, X.indptr), (len(Y), 2**31))
    tracemalloc.start()
    wide = LatticeClassifier().fit(X[:600], Y[:600])
    score, peak = wide.score(X[600:], Y[600:]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.95 and peak < 50e6 and wide.n_features_in_ == 2**31
    with pytest.raises(ValueError, match="X has 1048576 features"):
        wide.predict(hashed(2**20))


def test_explanations_and_importances_name_columns(model):
    X = hashed(2**20)
    why = model.explain(X[[700]])
    named = set(why["range", "(sparse)"][why["kind"] == "words"])
    assert named and named <= set(map(str, X[[700]].indices))
    telling = HashingVectorizer().transform(f"t{k}x{j}" for k in range(3) for j in range(50))
    importances = model.feature_importances_
    assert importances.shape == (2**20,) and importances.sum() == pytest.approx(1)
    assert importances[telling.indices].sum() > 0.5


def test_columns_that_every_row_fills_are_ordinary_numbers():
    age = np.random.default_rng(0).uniform(20, 80, len(Y))
    X, y = sparse.hstack([hashed(2**14), age[:, None]]).tocsr(), Y + ((age - 50) / 20) ** 2
    model = LatticeRegressor().fit(X[:700], y[:700])
    assert model.describe()["columns"][str(2**14)] == "number"
    assert model.score(X[700:], y[700:]) > 0.75


def test_the_sizes_of_entries_count():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.normal(size=(3000, 60)) * (rng.random((3000, 60)) < 0.08))
    y = X @ rng.normal(size=60)
    X.resize(3000, 50_000)
    assert LatticeRegressor().fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.85


def test_input_that_could_be_dense_may_come_in_either_form():
    X = hashed(2048)
    model = LatticeClassifier().fit(X, Y)
    assert_allclose(model.predict_proba(X[:9].toarray()), model.predict_proba(X[:9]))
    full = sparse.csr_array(np.random.default_rng(0).random((12, 1100)))
    assert len(LatticeClassifier(cell="vector").fit(full, Y[:12]).describe()["columns"]) == 1100


def test_what_cannot_read_wide_input_says_why():
    with pytest.raises(ValueError, match="sparse with 1,048,576 columns, but a Grid"):
        LatticeClassifier(layout=Grid()).fit(hashed(2**20), Y)
    with pytest.raises(ValueError, match="column_kinds does not apply"):
        LatticeClassifier(column_kinds={0: "category"}).fit(hashed(2**20), Y)


@pytest.mark.parametrize("library", ["scipy", "sparse"])
def test_sparse_dask_arrays(model, request, library):
    X = hashed(2**20)[:600]
    lazy = da.from_array(X, chunks=(200, -1), asarray=False)
    if library == "scipy":
        request.getfixturevalue("client")
    else:
        convert = pytest.importorskip("sparse").COO.from_scipy_sparse
        lazy = lazy.map_blocks(convert, meta=convert(X[:1]))
    answers = LatticeClassifier().fit(lazy, Y[:600]).predict_proba(lazy).compute()
    assert_allclose(answers, model.predict_proba(X), atol=1e-6)


def command(line, capsys):
    assert main(line.split()) == 0
    return capsys.readouterr()


def test_libsvm_files_of_any_width(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X = hashed(2**20)
    dump_svmlight_file(X[:600], Y[:600], "a.svm")
    dump_svmlight_file(X[600:], Y[600:], "b.svm")
    (tmp_path / "narrow.svm").write_text("1 3:0.5\n0\n")
    (tmp_path / "widest.svm").write_text(f"1 {2**31 - 1}:1\n")
    assert "602 rows" in command("fit m a.svm narrow.svm", capsys).out
    command("update m widest.svm", capsys)
    assert len(command("predict m narrow.svm --out -", capsys).out.split()) == 3
    assert dill_learn.load("m").score(dill_learn.read("b.svm"), "label") > 0.95
    model.save("python")
    printed = command("predict python b.svm --out -", capsys)
    assert list(map(int, printed.out.split()[1:])) == model.predict(X[600:]).tolist()
    assert "Index 0" in printed.err


def test_the_command_reads_words_and_lists(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = ROWS[:300].assign(tags=ROWS.text.str.split().str[:9], code=np.arange(900)[:300] % 7)
    rows.to_json("a.jsonl", orient="records", lines=True)
    rows.to_parquet("a.parquet")
    command("fit m a.jsonl a.parquet --target y --words code", capsys)
    model = dill_learn.load("m")
    assert model.describe()["columns"] == {"text": "words", "tags": "tags", "code": "words"}
    printed = command("predict m a.jsonl --out -", capsys).out.split()[1:]
    assert list(map(int, printed)) == model.predict(rows).tolist()
