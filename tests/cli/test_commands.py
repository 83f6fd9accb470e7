import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dill_learn
from dill_learn._data.files.table import FilePart


def rows(n=120, seed=0):
    rng = np.random.default_rng(seed)
    size, shop = rng.choice([0.5, 1.25, 7.5, 9.75], n), rng.choice(["north", "south"], n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) % 28, unit="D")
    label = np.where(size > 5, "big", "small")
    return pd.DataFrame({"id": range(n), "day": day, "size": size, "shop": shop, "label": label})


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def fitted(run):
    rows().to_csv("train.csv", index=False)
    return run("fit model train.csv --target label --drop id")


def test_fit_update_predict_score_info(run, fitted):
    assert "Task: classify 'label' (a guess" in fitted.out
    assert "120 rows of 3 columns (1 category, 1 number, 1 time)" in fitted.out
    assert fitted.err == ""
    rows(60, 1).assign(size=50.0, label="huge").iloc[:, ::-1].to_parquet("more.parquet")
    assert "180 rows in all" in run("update model more.parquet").out
    facts = json.loads(run("info model --json").out)
    assert (facts["rows"], facts["target"]) == (180, "label")
    assert facts["classes"] == ["big", "huge", "small"]
    assert "'shop'" in run("info model").out
    run("predict model train.csv --out p.csv --keep id,label --proba")
    written = pd.read_csv("p.csv")
    assert written["id"].tolist() == list(range(120))
    np.testing.assert_allclose(written.filter(like="probability_").sum(axis=1), 1)
    score = json.loads(run("score model train.csv --json").out)["score"]
    assert score == pytest.approx((written["prediction"] == written["label"]).mean())
    assert score > 0.9


def test_a_file_saved_otherwise_gives_the_same_model(run, fitted):
    text = (
        rows()
        .rename(columns=str.upper)
        .to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", index=False, lineterminator="\r\n")
    )
    Path("other.csv").write_text("Sales\r\n\r\n" + text, "utf-16", newline="")
    run("fit other other.csv --target label --drop id")
    clean = run("predict model train.csv --out - --proba").out
    assert run("predict other train.csv --out - --proba").out == clean
    assert run("predict model other.csv --out - --proba").out == clean


def test_files_without_a_header(run):
    frame = rows().assign(label=lambda f: np.where(f["size"] > 5, 4, 2))
    frame.to_csv("train.data", header=False, index=False)
    frame.iloc[:3, :-1].to_csv("new.data", header=False, index=False)
    assert "120 rows of 3 columns" in run("fit model train.data --target -1 --drop 0").out
    expected = ["prediction", *map(str, frame["label"][:3])]
    assert run("predict model new.data --out -").out.split() == expected


def test_the_target_shows_which_of_two_headers_names_the_columns(run):
    Path("a.csv").write_text("X1,X2,X3,X4,Y\n" + rows().to_csv(index=False))
    assert "Learned 120 rows" in run("fit model a.csv --target label").out


def test_later_files_are_read_as_the_first_were(run):
    frame = rows().assign(shop=lambda f: f["shop"].replace({"north": "007"}))
    frame.to_csv("a.csv", index=False, date_format="%d/%m/%Y")
    run("fit model a.csv --target label --missing unknown")
    Path("b.csv").write_text("id,day,size,shop,label,extra\nunknown,01/02/2024,1.25,007,small,1\n")
    assert "ignored: 'extra'" in run("update model b.csv").err
    Path("c.csv").write_text("id,day,size,shop,label\n1,2024-02-01,1,007,Small.\n")
    assert "'Small.' is read as 'small'" in run("score model c.csv").err


def test_an_integer_column_gains_a_blank_in_the_fourth_file(run):
    for i in range(4):
        frame = rows(30, i).astype({"id": "Int64"})
        frame.loc[5, "id"] = None if i == 3 else 5
        frame.to_csv(f"part{i}.csv", index=False)
    assert "120 rows of 4 columns (1 category, 2 number" in run("fit m part*.csv --target -1").out


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (np.arange(120) / 7, "regress"),
        (np.arange(120), "regress"),
        (np.arange(120) % 2 == 0, "classify"),
    ],
)
def test_the_task_is_guessed(run, target, task):
    rows().assign(label=target).to_csv("a.csv", index=False)
    assert f"Task: {task}" in run("fit model a.csv --target label").out
    run("predict model a.csv --out p.parquet")
    assert pd.read_parquet("p.parquet")["prediction"].dtype.kind == "bf"[task == "regress"]


@pytest.mark.parametrize("named", [True, False])
def test_a_model_made_in_python(run, named):
    frame = rows()[["size", "id", "label"]]
    X = frame[["size", "id"]] if named else frame[["size", "id"]].to_numpy()
    model = dill_learn.LatticeClassifier().fit(X, frame["label"])
    model.save("model")
    frame.to_csv("a.csv", index=False)
    assert "--target" in run("update model a.csv", 1).err
    assert f"{model.score(X, frame['label']):.4f}" in run("score model a.csv --target label").out
    frame[:10].assign(size=0.25).to_csv("b.csv", index=False)
    run("update model b.csv --target label")
    assert len(run("predict model a.csv --out -").out.split()) == 121


def test_formulas_stay_text_and_numbers_stay_numbers(run):
    notes = ["=1+1", "@sum", "+cmd", "-x", "\t=1", "-5", "+44", "-", 'a,"b"\nc', "007"]
    frame = pd.DataFrame({"=note": notes, "n": [-1.5] * 10, "label": "=evil()"})
    frame.to_csv("a.csv", index=False)
    run("fit model a.csv --target label")
    run(["predict", "model", "a.csv", "--out", "p.csv", "--keep", "=note", "--keep", "n"])
    with Path("p.csv").open(newline="") as file:
        header, *written = csv.reader(file)
    assert header == ["'=note", "n", "prediction"]
    safe = ["'=1+1", "'@sum", "'+cmd", "'-x", "'\t=1", "-5", "'+44", "-", 'a,"b"\nc', "007"]
    assert written == [[note, "-1.5", "'=evil()"] for note in safe]


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("p.parquet", pd.read_parquet),
        ("p.jsonl", lambda path: pd.read_json(path, lines=True, dtype=False)),
        ("p.tsv.gz", lambda path: pd.read_csv(path, sep="\t", dtype={"zip": str})),
    ],
)
def test_kept_columns_lose_nothing(run, fitted, name, load):
    rows(2).assign(id=[2**60 + 1, 7], zip=["007", "123"]).to_csv("a.csv", index=False)
    run(f"predict model a.csv --out {name} --keep id,zip")
    assert load(name).iloc[:, :2].to_dict("list") == {"id": [2**60 + 1, 7], "zip": ["007", "123"]}


def test_predict_never_leaves_half_a_file(run, fitted, monkeypatch):
    rows().to_csv("second.csv", index=False)
    Path("p.csv").write_text("earlier")
    before, read = contents("."), FilePart.read

    def interrupted(part, columns):
        if part.source.file.name == "second.csv":
            raise KeyboardInterrupt
        return read(part, columns)

    monkeypatch.setattr(FilePart, "read", interrupted)
    run("predict model train.csv second.csv --out p.csv", 130)
    assert contents(".") == before


def test_mistakes_get_one_line_and_change_nothing(run, fitted):
    rows().assign(label=None).to_csv("unlabelled.csv", index=False)
    rows().assign(size="large").to_csv("words.csv", index=False)
    rows().drop(columns="label").to_csv("bare.csv", index=False)
    rows(0).to_csv("header.csv", index=False)
    rows(5000).to_csv("many.csv", index=False)
    before = contents(".")
    for line, message in {
        "fit model train.csv --target lable": "Did you mean 'label'",
        "fit model train.csv --target 9": "positions are 0 to 4",
        "fit model train.csv": "--target",
        "fit model nowhere.csv --target label": "nowhere.csv does not exist",
        "fit train.csv bare.csv --target label": "The model comes first",
        "fit model train.csv --target size --task classify": "continuous",
        "fit model many.csv --target id --task classify": "limit is 4,096",
        "fit model train.csv --target label --task regress": "must hold numbers",
        "fit model train.csv --target label --max-memory lots": "--max-memory must be",
        "fit model header.csv --target label": "no rows",
        "update model unlabelled.csv": "--drop-missing-target",
        "update model words.csv": "row 1 of words.csv has 'large'",
        "update model bare.csv": "lacks the target column 'label'",
        "update absent train.csv": "absent",
        "info train.csv": "train.csv",
        "predict model train.csv --out train.csv": "part of the data",
        "predict model train.csv --out no/p.csv": "does not exist",
        "predict model train.csv --out p.xlsx": "must end in",
    }.items():
        error = run(line, 1).err
        assert (message in error, error.count("\n")) == (True, 1), (line, error)
    assert run("fit model", 2).err.count("\n") == 1
    assert contents(".") == before


def test_with_resume_no_row_is_learned_twice(run):
    rows().to_csv("a.csv", index=False)
    rows(50, 1).to_csv("b.csv", index=False)
    run("fit model a.csv --target label --text day,id --resume")
    assert "Learned 50 rows of 4 columns (3 category" in run("update model b.csv --resume").out
    assert "170 rows in all" in run("update model b.csv --resume").out


def test_rows_without_a_target_are_left_out_on_request(run):
    rows().assign(label=lambda f: f["label"].where(f["id"] >= 20)).to_csv("a.csv", index=False)
    assert "Learned 100 rows" in run("fit model a.csv --target label --drop-missing-target").out


def test_a_cluster_gives_the_same_predictions(run, fitted, client):
    for i in range(5):
        rows(40, i).to_csv(f"new{i}.csv.gz", index=False)
    cluster = f"--scheduler {client.scheduler.address}"
    run(f"fit remote train.csv --target label --drop id {cluster}")
    for flags in ("", "--proba"):
        run(f"predict model new*.gz --out here.csv --keep size {flags}")
        run(f"predict remote new*.gz --out there.csv --keep size {flags} {cluster}")
        pd.testing.assert_frame_equal(pd.read_csv("here.csv"), pd.read_csv("there.csv"))
    assert run(f"score remote new*.gz {cluster}").out == run("score model new*.gz").out


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dill_learn", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert not [name for name in ("numpy", "fsspec", "dask", "tqdm") if name in result.stderr]


@pytest.mark.parametrize(("first", "second"), [("", "."), (".", "")])
def test_a_full_stop_after_every_label_makes_no_new_class(run, first, second):
    for name, stop in (("a.data", first), ("b.data", second)):
        Path(name).write_text(f"1, low{stop}\n9, high{stop}\n" * 20)
    classes = [f"high{first}", f"low{first}"]
    run("fit model a.data --target -1")
    scored = run("score model b.data")
    assert scored.out.startswith("accuracy 1.0000\n")
    assert f"'low{second}' is read as 'low{first}'" in scored.err
    for line in ("update model b.data", "fit model a.data b.data --target -1"):
        run(line)
        assert dill_learn.load("model").classes_.tolist() == classes


@pytest.mark.parametrize(
    "labels", [["10:00", "11:00"], ["No", "No."], [str(10**20 + 1), str(10**20 + 2)]]
)
def test_labels_come_back_as_written(run, labels):
    Path("a.csv").write_text("x,y\n" + f"1,{labels[0]}\n9,{labels[1]}\n" * 20)
    run("fit model a.csv --target y")
    assert run("predict model a.csv --out -").out.split()[1:3] == labels


@pytest.mark.parametrize("labels", [["0.5", "1.5"], list(range(30))])
def test_a_nominal_target_is_classified_whatever_its_labels(run, labels):
    head = f"@relation r\n@attribute x real\n@attribute y {{{','.join(map(str, labels))}}}\n@data\n"
    Path("a.arff").write_text(head + "".join(f"{label},{label}\n" for label in labels))
    fitted = run("fit model a.arff")
    assert dill_learn.load("model").classes_.tolist() == labels
    assert ("most have only one row" in fitted.err) == (len(labels) == 30)


def test_score_names_labels_that_the_model_never_learned(run):
    Path("a.csv").write_text("x,y\n" + "1,0\n9,1\n" * 20)
    Path("b.csv").write_text("x,y\n1,-1\n9,1\n")
    run("fit model a.csv --target y")
    assert run("score model a.csv").err == ""
    assert "count as wrong: -1. It knows 0, 1." in run("score model b.csv").err


def test_a_later_file_without_a_header_may_end_in_blanks(run):
    Path("a.csv").write_text("1,2,3,low\n9,8,7,high\n" * 20)
    Path("b.csv").write_text("9,8,\n")
    run("fit model a.csv --target -1")
    result = run("predict model b.csv --out -")
    assert len(result.out.split()) == 2
    assert "Absent columns are missing values: 'column_2'" in result.err


def test_a_header_repeated_among_words_is_not_learned(run):
    Path("a.csv").write_text("x,y\nleft,low\nright,high\n" * 5)
    assert "Learned 10 rows" in run("fit model a.csv --target y").out


def test_values_that_begin_with_a_minus_are_not_flags(run):
    Path("a.csv").write_text("y,a,b,c\n" + "low,-1e30,2,3\nhigh,5,6,7\n" * 5)
    fitted = run("fit model a.csv --target 0 --drop -1,-2 --missing -1e30")
    assert list(dill_learn.load("model").describe()["columns"]) == ["a"]
    assert "'-1e30' (5)" in fitted.err


@pytest.mark.parametrize("paths", [["model", ""], ["", "a.csv"]])
def test_an_empty_path_is_not_the_current_folder(run, paths):
    rows().to_csv("a.csv")
    assert "a path is empty" in run(["fit", *paths, "--target", "label"], 2).err


def test_a_mixed_column_gets_the_commands_note_and_no_advice_on_pandas(run):
    cells = [f"{i}.5" for i in range(60)] + list("abcdefg")
    Path("a.csv").write_text("x,y\n" + "".join(f"{cell},low\n" for cell in cells))
    assert run("fit model a.csv --target y").err.splitlines() == [
        "dill-learn: note: Column 'x' is read as text: only 90% of its values are numbers."
    ]


@pytest.mark.parametrize(
    "content",
    [
        "@relation r\n@attribute size numeric\n@data\n1.5\n?\n\n9\n",
        "size,shop\n1.5,north\n,\n\n9,south\n",
        'size\n1.5\n""\n9\n',
        "size\n1.5\n\n9\n",
        ",,\n2024-01-01,1.5,north\n2024-01-02,9,south\n".replace("\n", ",\n"),
        '{"size": 1.5}\n{}\n\n{"size": 9}\n',
    ],
)
def test_a_row_without_values_gets_a_prediction(run, fitted, content):
    Path("new").write_text(content)
    assert len(run("predict model new --out -").out.split()) == 4


def test_a_model_knows_its_folders_and_padded_labels(run):
    rows().assign(label=lambda f: f["label"].str.ljust(8)).to_parquet("a", partition_cols=["shop"])
    run("fit model a --target label")
    rows().drop(columns="shop").to_csv("a/shop=north/new.csv", index=False)
    result = run("score model a/shop=north/new.csv")
    assert result.out.startswith("accuracy 1.0000")
    assert "Absent" not in result.err


def test_the_effort_is_remembered(run, fitted):
    run("fit quick train.csv --target label --drop id --effort fast")
    assert dill_learn.load("quick").layout.effort == "fast"
    assert dill_learn.load("model").layout == "auto"
