"""The rule for repeats: batches, IDs, events, corrections, merges, and two writers."""

import copy
import datetime as dt
import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dill_learn import CheckpointError, generations, load, read
from dill_learn._engine import journal, source
from tests.checkpoint.models import assert_same, frame, new, run

pytestmark = pytest.mark.filterwarnings(
    "ignore:The model has .* already", "ignore:This unlearning", "ignore:.*differ from"
)


@pytest.fixture
def path(tmp_path):
    """A checkpoint of a model that has outgrown its sample, and never plans again."""
    model = new("pyramid")
    model.set_params(layout__replan=False).fit(frame(0, 1000), "label").save(tmp_path / "model")
    return tmp_path / "model"


def job(path, rows, method="partial_fit", **options):
    """One run of a scheduled job. Returns how many rows the checkpoint has beyond its first."""
    getattr(load(path), method)(rows, "label", **options).save(path)
    return load(path).n_samples_seen_ - 1000


def test_a_retry_changes_nothing_and_says_so(path):
    job(path, frame(1))
    with pytest.warns(UserWarning, match="learned these rows already"):
        assert job(path, frame(1)) == 300
    assert generations(path)[["generation", "rows"]].to_numpy().tolist() == [[1, 1000], [2, 1300]]


def test_batches_are_known_in_any_order_and_any_parts(path):
    assert [job(path, frame(seed)) for seed in (2, 3, 1, 2, 3)] == [300, 600, 900, 900, 900]
    assert job(path, frame(2)[::-1]) == 900
    assert job(path, dd.from_pandas(frame(2), npartitions=7)) == 900
    assert job(path, pd.concat([frame(3), frame(1)]).sample(frac=1, random_state=0)) == 900


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("part_rows", [256, 65_536])
def test_a_log_that_grows_adds_its_new_rows(path, lazy, part_rows, monkeypatch):
    monkeypatch.setattr(source, "_PART_ROWS", part_rows)
    log, straight = frame(1, 1500), load(path)
    log["label"] = log["label"].where(log.index % 7 > 0)
    straight.set_params(missing_target="drop").save(path)
    for stop in (300, 310, 700, 310, 1500):
        rows = log[:stop]
        job(path, dd.from_pandas(rows, npartitions=3) if lazy else rows)
    assert_same(load(path), straight.partial_fit(log, "label"), 1e-9)


def test_a_folder_that_has_gained_files_adds_just_those(path, tmp_path):
    (folder := tmp_path / "days").mkdir()
    totals = []
    for name, rows in [("c", frame(3)), ("d", frame(4, 3)), ("a", frame(1)), ("b", frame(3))]:
        rows.to_parquet(folder / f"{name}.parquet")
        totals.append(job(path, read(folder)))
    frame(4, 9).to_parquet(folder / "d.parquet")
    with pytest.warns(UserWarning, match="learned 903 of these 909 rows already"):
        assert [*totals, job(path, read(folder))] == [300, 303, 603, 603, 609]


def test_a_folder_adds_just_its_new_files_on_a_cluster(path, client):
    days = [frame(1), frame(2), frame(3, 400)]
    straight = load(path).partial_fit(pd.concat(days), "label")
    job(path, dd.concat([dd.from_pandas(days[0]), dd.from_pandas(days[2][:150])]))
    job(path, dd.concat([dd.from_pandas(day) for day in days]))
    assert_same(load(path), straight, 1e-9)


def test_old_rows_that_cannot_be_told_from_new_ones_are_refused(path):
    job(path, frame(1), batch_id="monday")
    corrected = frame(1).assign(label=lambda rows: rows["label"].mask(rows.index == 150, 7))
    mixed = pd.concat([frame(1), frame(2)]).sample(frac=1, random_state=0)
    for rows, weight in [
        (corrected, None),
        (mixed, None),
        (frame(1)[:100], None),
        (frame(1), np.full(300, 2.0)),
    ]:
        with pytest.raises(CheckpointError, match=r"300 that were learned before .*'monday'"):
            job(path, rows, sample_weight=weight)
    assert job(path, mixed, batch_id="on purpose") == 900


@pytest.mark.parametrize("n_kinds", [4, 60, 400, 5000])
def test_batches_of_common_rows_are_never_taken_for_repeats(path, n_kinds):
    model, kinds, rng = load(path), frame(1, n_kinds), np.random.default_rng(0)
    for _ in range(40):
        model.partial_fit(kinds.sample(200, replace=True, random_state=rng), "label")
    assert model.n_samples_seen_ == 1000 + 40 * 200


def test_small_equal_batches_are_events(path):
    assert [job(path, frame(1, 5)) for _ in range(3)] == [5, 10, 15]
    assert [job(path, frame(1, 5), batch_id=n) for n in (1, 2, "1")] == [20, 25, 25]
    assert load(path).batches_["batch_id"].tolist() == [None, "1", "2"]


def test_a_model_without_a_checkpoint_learns_what_it_is_given():
    model = new("grid").fit(frame(0), "label", batch_id="first")
    assert model.partial_fit(frame(0), "label").n_samples_seen_ == 600
    assert model.partial_fit(frame(0), "label", batch_id="first").n_samples_seen_ == 600


def test_an_id_names_one_batch(path):
    day = dt.date(2026, 3, 1)
    assert [job(path, frame(1), batch_id=name) for name in (day, "2026-03-01")] == [300, 300]
    with pytest.raises(CheckpointError, match="'2026-03-01' was learned with other rows"):
        job(path, frame(2), batch_id=day)
    assert job(path, frame(1), batch_id="again") == 600
    assert job(path, frame(1), "unlearn", batch_id=day) == 300
    assert job(path, frame(2), batch_id=day) == 600
    held = load(path).batches_.query("state == 'learned'")
    assert held["batch_id"].tolist() == [None, "again", "2026-03-01"]
    assert held["rows"].tolist() == [1000, 300, 300]
    for name in ("", True, 1.5, ["a"]):
        with pytest.raises(ValueError, match="batch_id must be"):
            job(path, frame(3), batch_id=name)


def test_a_growing_folder_with_a_new_id_each_day_is_not_learned_again(path):
    for name, seeds in [("a", [1]), ("b", [1, 2]), ("c", [1, 2])]:
        job(path, dd.concat([dd.from_pandas(frame(seed)) for seed in seeds]), batch_id=name)
    assert load(path).n_samples_seen_ == 1600


@pytest.mark.parametrize("corrects", [slice(None), slice(40, 45), slice(100, 200)])
def test_a_correction_that_is_retried_and_reversed_ends_right(path, corrects):
    job(path, frame(1))
    before, old = load(path), frame(1)[corrects]
    mended = old.assign(a=old["a"].mask(old.index == old.index[2], 0.5))
    for taken, given in [(old, mended), (mended, old)] * 2:
        for _ in range(1 if len(given) < 20 else 2):
            job(path, taken, "unlearn")
            job(path, taken, "unlearn")
            assert job(path, given) == 300
    assert_same(load(path), before, 1e-9)


def test_rows_are_taken_out_once(path):
    job(path, frame(1))
    with pytest.warns(UserWarning, match="unlearned these rows already"):
        assert [job(path, frame(1)[5:6], "unlearn") for _ in range(2)] == [299, 299]
    assert job(path, frame(1)) == 299  # A retry of the update does not bring the row back.
    with pytest.raises(CheckpointError, match="1 that were unlearned before"):
        job(path, frame(1)[:50], "unlearn")
    with pytest.raises(CheckpointError, match="1 that were unlearned before"):
        job(path, frame(1), "unlearn")


def test_a_batch_that_was_taken_out_in_pieces_can_come_back(path):
    job(path, frame(1))
    job(path, frame(1)[::2], "unlearn")
    assert job(path, frame(1)[1::2], "unlearn") == 0
    assert [job(path, frame(1)), job(path, frame(1)), job(path, frame(1)[::2], "unlearn")] == [
        300,
        300,
        150,
    ]


def test_equal_events_are_taken_out_one_by_one():
    model, event = new("pyramid").fit(frame(0, 100), "label"), frame(1, 1)
    model.partial_fit(event, "label").partial_fit(event, "label")
    assert [model.unlearn(event, "label").n_samples_seen_ for _ in range(3)] == [101, 100, 100]


def test_a_merge_never_counts_shared_rows_twice(path):
    north, south = (load(path).partial_fit(frame(seed), "label") for seed in (1, 2))
    blank = north.empty_copy()
    east, west = (copy.deepcopy(blank).partial_fit(frame(3, 1), "label") for _ in range(2))
    assert north.merge(east.merge(west)).n_samples_seen_ == 1302
    again = copy.deepcopy(blank).partial_fit(frame(4), "label").partial_fit(frame(1), "label")
    for other in (south, east, north, again):
        with pytest.raises(CheckpointError, match="same rows"):
            north.merge(other)
    north.merge(blank.partial_fit(frame(5), "label")).save(path)
    assert job(path, frame(5)) == 602


@pytest.mark.parametrize("change", ["rows", "calibration", "notes", "rollback"])
def test_a_save_never_overwrites_another_writer(path, change):
    job(path, frame(1))
    mine, theirs = load(path), load(path, generation="previous" if change == "rollback" else None)
    if change == "rows":
        theirs.partial_fit(frame(2), "label")
    elif change == "calibration":
        theirs.calibrate(frame(2), "label")
    elif change == "notes":
        theirs.metadata_["approved"] = True
    theirs.save(path)
    with pytest.raises(CheckpointError):
        mine.partial_fit(frame(3), "label", checkpoint=path)
    with pytest.raises(CheckpointError, match=r"another writer.*overwrite=True"):
        mine.partial_fit(frame(3), "label").save(path)
    assert_same(load(path), theirs)
    mine.save(path, overwrite=True)
    assert_same(load(path), mine)


def test_a_rollback_does_not_undo_what_came_after_its_load(path):
    job(path, frame(1))
    earlier = load(path, generation="previous")
    job(path, frame(2))
    with pytest.raises(CheckpointError, match="another writer"):
        earlier.save(path)


def test_a_tag_by_another_writer_is_no_conflict(path):
    mine = load(path)
    load(path).save(path, tag="approved")
    mine.partial_fit(frame(1), "label").save(path)
    assert generations(path)["tag"].tolist() == ["approved", None]


def test_a_late_retry_leaves_its_tag(path):
    for seed, tag in [(1, "february"), (2, "march")]:
        load(path).partial_fit(frame(seed), "label").save(path, tag=tag)
    with pytest.warns(UserWarning, match="'february' stays"):
        load(path).partial_fit(frame(1), "label").save(path, tag="february")
    assert load(path, generation="february").n_samples_seen_ == 1300


def test_a_long_stream_keeps_its_files_and_ids_and_its_latest_batches(path, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_PASSING_LINES", 8)
    job(path, frame(1), batch_id="kept")
    job(path, dd.from_pandas(frame(2)))
    model = load(path)
    for seed in range(3, 40):
        model.partial_fit(frame(seed, 30), "label")
    model.save(path)
    assert len(model.batches_) <= 12
    before = model.n_samples_seen_ - 1000
    assert [job(path, rows) for rows in (frame(1), frame(2), frame(39, 30))] == [before] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_two_jobs_that_retry_correct_roll_back_and_die_save_each_batch_once(tmp_path):
    script = """
        from tests.checkpoint.two_jobs import *
        seen = sum((simulate(f"{sys.argv[1]}/{seed}", seed, 25) for seed in range(2)), Counter())
        print(seen[SAVED], seen[REFUSED], seen[KILLED])
    """
    assert min(map(int, run(script, tmp_path).split())) > 0
