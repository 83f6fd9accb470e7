import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from dill_learn._core.bags import tokens_of
from dill_learn._data import Schema, words
from dill_learn._data.text import text_code, text_codes
from dill_learn._data.words import MAX_TEXT_BYTES, token_names, tokenise, tokenise_one


def bags(X, column=0):
    tokens = tokens_of(X, column)
    return [set(tokens.keys[a:b].tolist()) for a, b in pairwise(tokens.starts)]


def read(values):
    table = values if hasattr(values, "shape") else pd.DataFrame({"c": values})
    return Schema.of(table, {0: "words"}).read(table).matrix


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Not good, NOT good!", "not/good/!/not good/good not/good !"),
        ("c++|science fiction | c#", "c++/science/fiction/c#/science fiction"),
        ("Très  E\u0301TÉ\u2026 \uff21\uff22", "très/été/ab/très été/été ab"),
        ("Очень ПЛОХО", "очень/плохо/очень плохо"),
        ("很好看\u3002ok", "很/好/看/ok/很 好/好 看/看 ok"),
        ("बहुत अच्छा।", "बहुत/अच्छा/बहुत अच्छा"),
        ("ดี", "ด/ี/ด ี"),
        ("wow😀", "wow/😀/wow 😀"),
    ],
)
def test_text_in_any_script_is_split(text, tokens):
    names = token_names(text)
    assert set(names.values()) == set(tokens.split("/"))
    assert sorted(names) == sorted(tokenise(pa.array([text])).keys.tolist())


def test_the_hashes_of_tokens_never_change():
    assert tokenise(pa.array(["Not 好"])).keys.tolist() == [
        3206475465944614,
        6704422369408362,
        10837176629327389867,
    ]


@given(st.lists(st.text("ab c.|", max_size=30), max_size=8))
def test_tokens_match_their_plain_definition(texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(words, "_CHUNK_BYTES", 16)
        tokens = tokenise(pa.array(texts, pa.string()))
    assert len(tokens.sizes) == len(texts)
    for text, (a, b) in zip(texts, pairwise(tokens.starts), strict=True):
        tags = [tag.split() for tag in text.replace(".", " ").split("|")]
        expected = {token for tag in tags for token in (*tag, *map(" ".join, pairwise(tag)))}
        assert sorted(map(token_names(text).get, tokens.keys[a:b].tolist())) == sorted(expected)


def test_texts_with_one_hash_have_the_same_tokens():
    for pair in (["12", " 12.00 "], ["TRUE", "true"], ["é b", "e\u0301 b\u00a0"]):
        first, second = (read([text]) for text in pair)
        assert first[0, 0] == second[0, 0] and bags(first) == bags(second)


def test_lists_of_tags_from_any_library_are_read_as_joined_text():
    lists = [["b", "a"], [], None, ["x y", None]]
    expected = read(["a|b", None, "", "x y"])
    arrow = pa.table({"c": lists})
    tables = [pd.DataFrame({"c": lists}), pl.DataFrame({"c": lists}), arrow, arrow.to_pandas()]
    for table in [*tables, arrow.to_pandas(types_mapper=pd.ArrowDtype)]:
        matrix = Schema.of(table, {"c": "tags"}).read(table).matrix
        assert_array_equal(matrix, expected)
        assert bags(matrix) == bags(expected)
    with pytest.raises(ValueError, match="Column 'c' holds lists beside other values"):
        read([["a"], 3.5])


def test_rows_keep_their_tokens_and_a_loss_is_loud():
    X, other = read(["a b", None, "c", "a b"]), read(["d", "c"])
    expected = bags(X)
    assert [len(bag) for bag in expected] == [3, 0, 1, 3]
    assert bags(X[2:]) == bags(X.take([2, 3], axis=0)) == expected[2:]
    assert bags(np.vstack([X, other]).copy()) == expected + bags(other)
    sent = pickle.loads(pickle.dumps(X[1:3]))
    assert bags(sent) == expected[1:3] and len(sent.bags.codes) == 1
    assert type(X + 1) is type(X[:, 0]) is np.ndarray
    with pytest.raises(RuntimeError, match="lost the words"):
        tokens_of(np.array(X), 0)


def test_tables_without_text_stay_plain_arrays():
    table = pd.DataFrame({"state": ["New York", "Ohio"] * 50, "id": map("u-{}".format, range(100))})
    assert type(Schema.of(table).read(table).matrix) is np.ndarray


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(ValueError, match=r"Column 'c' holds a text of 10,000,002 bytes.*limit"):
        read(["fine", "a " * (MAX_TEXT_BYTES // 2 + 1)])


def test_equal_sparse_rows_are_read_alike_however_they_are_stored():
    tidy = sparse.csr_array(([1.0, -2.0], [5, 2**31 - 1], [0, 2, 2]), (2, 2**31))
    untidy = sparse.csr_array(
        ([-2.0, 0.5, 0.0, 0.5, np.nan], [2**31 - 1, 5, 7, 5, 9], [0, 4, 5]), (2, 2**31)
    )
    first, second = (Schema.of(X).read(X).matrix for X in (tidy, untidy))
    assert_array_equal(first, second)
    assert bags(first) == bags(second) == [{20, 2**33 - 2}, set()]
    assert untidy.nnz == 5


@given(st.text(st.characters(max_codepoint=127) | st.sampled_from("é.0 |!aB"), max_size=90))
@example("It cost 5.00 ")
@example("".join(map(chr, range(128))))
def test_one_text_has_the_tokens_and_the_hash_that_it_has_in_a_batch(text):
    for variant in (text, text.encode("ascii", "ignore").decode()):
        batch = pa.array([variant])
        np.testing.assert_equal(tokenise_one(variant), tokenise(batch))
        np.testing.assert_equal(text_code(variant), text_codes(batch)[0])
