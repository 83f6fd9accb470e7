"""Tags, `keep`, "previous", listings and rolling back."""

import datetime as dt
import shutil

import numpy as np
import pytest

from dill_learn import Checkpoint, CheckpointError, Pyramid, generations, load, remove_tag
from dill_learn._engine import source
from tests.checkpoint.keep_release_1 import RELEASE_1
from tests.checkpoint.models import answers, assert_same, files, new, rows
from tests.checkpoint.test_resuming import stopped_after


def listed(path, column="rows"):
    return generations(path)[column].tolist()


def months(path, n_months, tagged=3, **options):
    model, at_tag = new("pyramid"), None
    for month in range(1, n_months + 1):
        model.metadata_ = {"month": month}
        model.partial_fit(*rows(month), checkpoint=Checkpoint(path, **options))
        if month == tagged:
            model.save(path, tag="march")
            at_tag = answers(model)
    return model, at_tag


def test_a_tag_outlasts_twelve_months_in_a_bounded_folder(tmp_path):
    model, at_tag = months(tmp_path / "year", 12)
    np.testing.assert_array_equal(answers(load(tmp_path / "year", generation="march")), at_tag)
    frame = generations(tmp_path / "year")
    assert frame["rows"].tolist() == [900, 3300, 3600]
    assert frame["tag"].tolist() == ["march", None, None]
    assert frame["notes"].tolist() == [{"month": 3}, {"month": 11}, {"month": 12}]
    assert (dt.datetime.now(dt.UTC) - frame["time"]).max() < dt.timedelta(minutes=10)
    model.save(tmp_path / "one")
    year, one = (sum(map(len, files(tmp_path / name).values())) for name in ("year", "one"))
    assert year <= 3 * one

    remove_tag(tmp_path / "year", "march")
    assert listed(tmp_path / "year") == [3300, 3600]
    assert len(list((tmp_path / "year").glob("shard-*"))) == 2
    for action in (lambda p: load(p, generation="march"), lambda p: remove_tag(p, "march")):
        with pytest.raises(CheckpointError, match=r"has no \w+ 'march'"):
            action(tmp_path / "year")


@pytest.mark.filterwarnings("ignore:The model has learned", "ignore:No rows were new")
def test_a_script_run_again_leaves_its_tag_where_it_was(tmp_path):
    months(tmp_path, 4)
    months(tmp_path, 5)
    assert load(tmp_path, generation="march").n_samples_seen_ == 900
    load(tmp_path).save(tmp_path, tag="march")
    assert load(tmp_path, generation="march").n_samples_seen_ == 1500


def test_keep_is_remembered_and_a_tag_on_the_latest_adds_no_generation(tmp_path):
    model, _ = months(tmp_path, 5, tagged=None, keep=4)
    model.save(tmp_path, tag="b")
    load(tmp_path).save(tmp_path, tag="a")
    assert listed(tmp_path) == [600, 900, 1200, 1500]
    assert listed(tmp_path, "tag")[-1] == "a, b"
    assert load(tmp_path, generation="previous").n_samples_seen_ == 1200
    for seed in (6, 7):
        model.partial_fit(*rows(seed)).save(Checkpoint(tmp_path, keep=1))
    assert listed(tmp_path) == [1500, 2100]
    with pytest.raises(CheckpointError, match="no generation 'previous'"):
        load(tmp_path, generation="previous")


def test_rolling_back_is_one_step_and_the_month_can_be_learned_again(tmp_path):
    model, _ = months(tmp_path, 4)
    load(tmp_path, generation="march").save(tmp_path)
    assert load(tmp_path).n_samples_seen_ == 900
    assert_same(load(tmp_path, generation="previous"), model)
    with pytest.raises(CheckpointError, match="another model"):
        model.partial_fit(*rows(5), checkpoint=tmp_path)
    assert_same(load(tmp_path).partial_fit(*rows(4), checkpoint=tmp_path), model)


def test_previous_is_never_the_middle_of_a_call(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_PART_ROWS", 256)
    model, often = new("pyramid"), Checkpoint(tmp_path, every=0)
    model.partial_fit(*rows(0, 1024), checkpoint=often)
    with pytest.raises(CheckpointError, match="no generation 'previous'"):
        load(tmp_path, generation="previous")
    with stopped_after(3, KeyboardInterrupt):
        model.partial_fit(*rows(1, 1024), checkpoint=often)
    assert (listed(tmp_path), listed(tmp_path, "partial")) == ([1024, 1792], [False, True])
    assert load(tmp_path, generation="previous").n_samples_seen_ == 1024
    model.partial_fit(*rows(1, 1024), checkpoint=often)
    assert listed(tmp_path) == [1024, 2048]
    (tmp_path / "zarr.json").unlink()
    assert load(tmp_path, generation="previous").n_samples_seen_ == 1024


def test_a_damaged_root_loses_no_tag(tmp_path):
    model, at_tag = months(tmp_path, 5, keep=1)
    (tmp_path / "zarr.json").write_bytes(b"{")
    model.save(tmp_path)
    assert listed(tmp_path) == [900, 1500]
    np.testing.assert_array_equal(answers(load(tmp_path, generation="march")), at_tag)


@pytest.mark.parametrize("tag", ["", "previous", "12", " a", "a\nb", "x" * 101, 3])
def test_a_bad_tag_is_refused(tag, tmp_path):
    with pytest.raises(ValueError, match="A tag is"):
        new("grid").fit(*rows(0)).save(tmp_path, tag=tag)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("keep", [0, 1.5, True, "all"])
def test_a_bad_keep_is_refused(keep):
    with pytest.raises(ValueError, match="keep must be"):
        Checkpoint("anywhere", keep=keep)


def test_notes_of_any_kind_are_listed(tmp_path):
    model = new("grid").fit(*rows(0))
    model.metadata_ = {"auc": np.float32(0.5), "day": dt.date(2026, 1, 2), 7: list(range(9999))}
    model.metadata_["gap"] = float("nan")
    model.save(tmp_path)
    assert listed(tmp_path, "notes") == [
        {"auc": 0.5, "day": "2026-01-02", "7": "[0, 1, 2, 3, 4, 5, ...]", "gap": "nan"}
    ]


def test_a_checkpoint_of_format_1_is_listed_and_tagged(tmp_path):
    path = shutil.copytree(RELEASE_1 / "pyramid-two-targets.zarr", tmp_path / "model")
    assert (listed(path), listed(path, "notes")[0]["month"]) == ([120], 3)
    load(path).save(path, tag="old")
    assert listed(path, "tag") == [None, "old"]


@pytest.mark.filterwarnings("ignore:The model has .* already", "ignore:This unlearning")
@pytest.mark.parametrize("start", ["new", "loaded"])
def test_a_script_run_again_unlearns_nothing_twice(start, tmp_path):
    steps = [("partial_fit", 0), ("partial_fit", 1), ("unlearn", 1), ("partial_fit", 1)]

    def script(n_steps, path):
        model = new("pyramid", layout=Pyramid(n_lattices=2, replan=False))  # So cells are exact.
        if start == "loaded" and path and path.exists():
            model = load(path)
        for method, seed in steps[:n_steps]:
            getattr(model, method)(*rows(seed, 100), checkpoint=path)
        return model

    for n_steps in (2, 3, 3, 4, 4):
        assert_same(script(n_steps, tmp_path / "model"), script(n_steps, None))
        assert_same(load(tmp_path / "model"), script(n_steps, None))


def test_only_an_approximate_unlearn_warns(recwarn):
    model = new("pyramid").partial_fit(*rows(0, 2000)).unlearn(*rows(0, 10))
    assert not recwarn.list
    X, y = rows(1, 2000)
    model.partial_fit(X + 50, y + 4)
    with pytest.warns(UserWarning, match="approximate"):
        model.unlearn(X[:10] + 50, y[:10] + 4)
