"""What changes between the files of one model is never learned as if it had not."""

from pathlib import Path

import pytest

import dill_learn
from dill_learn._cli import main


def written(name, labels, encoding="utf-8", above=""):
    rows = "".join(f"{k},{labels[k % 2]}\n" for k in range(99 * ord(name), 99 * ord(name) + 12))
    Path(name).write_text(f"{above}x,y\n{rows}", encoding)
    return name


def fit(*words):
    assert main(["fit", "model", *words, "--target", "y", "--task", "classify"]) == 0


def classes():
    return dill_learn.load("model").classes_.tolist()


def test_the_flags_of_fit_are_remembered(capsys):
    labels = ["低", "高"]
    fit(written("a", labels, "gbk", "1,2\n"), "--encoding", "gbk", "--skip-rows", "1")
    assert main(["update", "model", written("b", labels, "gbk", "3,4\n")]) == 0
    assert "encoding 'gbk', skip-rows 1" in capsys.readouterr().err
    assert main(["update", "model", written("c", labels), "--skip-rows=0", "--encoding=utf8"]) == 0
    assert (classes(), dill_learn.load("model").n_samples_seen_) == (labels, 36)


def test_remembered_flags_skip_no_rows_of_a_file_without_title_or_footer(capsys):
    fit(written("a", "pq", above="Sales\n\n"), "--skip-rows=2", "--skip-footer=1")
    for flag, cause in [("--skip-footer=0", "like the header"), ("--skip-rows=0", "like a row")]:
        assert main(["update", "model", written("b", "pq"), flag]) == 1
        assert cause in capsys.readouterr().err


def test_utf_8_is_not_garbled_by_a_remembered_encoding(capsys):
    labels = ["bon", "médiocre"]
    fit(written("a", labels, "cp1252"), "--encoding", "cp1252")
    assert main(["update", "model", written("b", labels)]) == 1
    assert "looks like UTF-8, and the model's first files were cp1252" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("first", "later", "new"),
    [
        (["01", "02"], ["1", "2"], []),
        (["No", "Yes"], ["no", "YES."], []),
        (["A", "B"], ["a", "B"], ["a"]),
        (["No", "Yes"], ["no", "No"], ["no"]),
    ],
)
def test_labels_in_another_spelling_are_no_new_classes(first, later, new):
    fit(written("a", first))
    assert main(["update", "model", written("b", later)]) == 0
    assert classes() == first + new
    fit("a", "b")
    assert classes() == first + new
