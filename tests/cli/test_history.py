"""Tags, the log, rolling back and unlearning, and one command at a time."""

import json
import shutil
import threading
from pathlib import Path

import pytest

from dill_learn import load
from dill_learn._cli import learn, main
from tests.checkpoint.models import assert_same, frame, new


@pytest.fixture(autouse=True)
def model():
    for seed, name in enumerate(["january", "february"]):
        frame(seed, 100).to_parquet(f"{name}.parquet")
    model = new("pyramid").partial_fit(frame(0, 100), "label")
    model.metadata_["source"] = "bell\a"
    model.save("model", tag="first")
    return model


def test_tag_log_rollback_and_untag(run, model):
    for _ in range(2):
        run("update model february.parquet --resume --tag second")
    lines = json.loads(run("log model --json").out)["generations"]
    assert [(line["rows"], line["tag"]) for line in lines] == [(100, "first"), (200, "second")]
    assert lines[1]["notes"] == {"source": "bell\a"}
    assert run("log model").out.splitlines()[1].endswith("100  first   source=bell\\x07")
    assert "100 rows" in run("rollback model first").out
    assert_same(load("model"), model)
    run("untag model first")
    assert "no generation 'first'" in run("rollback model first", 1).err
    assert "A tag is" in run("update model february.parquet --tag previous", 1).err
    for line in ("log nowhere", "untag nowhere a", "rollback nowhere 1"):
        assert "no checkpoint" in run(line, 1).err and not Path("nowhere").exists()


def test_unlearn(run):
    run("update model february.parquet")
    assert "Unlearned 100 rows" in run("unlearn model february.parquet --resume").out
    again = run("unlearn model february.parquet")
    assert "Unlearned 0 rows" in again.out and "unlearned these rows already" in again.err
    assert load("model").n_samples_seen_ == 100


def test_info_reads_neither_cells_nor_sample(run, model):
    for folder in (*Path("model").glob("shard-*"), *Path("model").glob("training-*")):
        shutil.rmtree(folder)
    facts = json.loads(run("info model --json").out)
    assert (facts["rows"], facts["cells"], facts["nbytes"]) == (100, model.n_cells_, model.nbytes_)


@pytest.mark.parametrize(
    "second", ["update model january.parquet", "fit model january.parquet --target label"]
)
def test_a_command_between_anothers_load_and_save_is_refused(run, second, monkeypatch):
    statuses, whole = [], learn._learn

    def overlapped(*arguments):
        monkeypatch.setattr(learn, "_learn", whole)
        other = threading.Thread(target=lambda: statuses.append(main(second.split())))
        other.start(), other.join()
        return whole(*arguments)

    monkeypatch.setattr(learn, "_learn", overlapped)
    assert "Another writer" in run("update model february.parquet").err
    assert (statuses, load("model").n_samples_seen_) == ([1], 200)
