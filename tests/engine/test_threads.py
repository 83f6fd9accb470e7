"""Readers see whole models, and writers take turns."""

import copy
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pytest

from dill_learn import LatticeRegressor, Pyramid, load
from dill_learn._core.table import SumSavepoint
from dill_learn._engine import source
from dill_learn._engine.requests import Output
from tests.checkpoint.models import KINDS, answers, assert_same, environment, frame, new, rows


@pytest.mark.parametrize("part_rows", [256, 65_536], ids=["in rounds", "at once"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_answer_is_from_between_two_calls(kind, part_rows, monkeypatch):
    monkeypatch.setattr(source, "_PART_ROWS", part_rows)
    batches = [(X + seed, y + seed) for seed in range(8) for X, y in [rows(seed, 1500)]]
    model = new(kind).fit(*rows(9))
    twin, done = copy.deepcopy(model), threading.Event()
    wholes = {answers(twin).tobytes(), *(answers(twin.partial_fit(*b)).tobytes() for b in batches)}

    def serve(copies):
        seen = set()
        while not done.is_set():
            seen.add(answers(pickle.loads(pickle.dumps(model)) if copies else model).tobytes())
        return seen

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(serve, copies) for copies in (False, False, True)]
        try:
            for batch in batches:
                model.partial_fit(*batch)
        finally:
            done.set()
    seen = set().union(*(reader.result() for reader in readers))
    assert seen <= wholes and len(seen) > 1
    assert_same(model, twin)


def test_no_writers_update_is_lost():
    planned = new("pyramid").fit(*rows(9))
    model, twin = planned.empty_copy(), planned.empty_copy()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: model.partial_fit(*rows(seed)), range(40)))
    for seed in range(40):
        twin.partial_fit(*rows(seed))
    assert_same(model, twin, 1e-9)


def reading_with(hook):
    def read(seed):
        hook()
        return frame(seed)

    return dd.from_map(read, range(1, 4), meta=frame(0)[:0])


def test_in_the_middle_of_a_call_the_model_is_the_one_before(tmp_path):
    model = new("pyramid").fit(frame(0, 2000), "label")
    before, seen = copy.deepcopy(model), []

    def look():
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(answers, model).result(60))
        model.save(tmp_path)  # As a signal handler might.
        with pytest.raises(RuntimeError, match="within one of its own calls"):
            model.partial_fit(frame(5), "label")

    model.set_params(n_jobs=1).partial_fit(reading_with(look), "label")
    assert len(seen) == 6 and (np.array(seen) == answers(before)).all()
    saved = load(tmp_path)
    samples = [one._model.state.planner.sample.rows().keys for one in (saved, before)]
    np.testing.assert_array_equal(*samples)
    assert_same(saved.partial_fit(reading_with(lambda: None), "label"), model)


def test_a_slow_reader_does_not_hold_a_writer_up():
    model = new("pyramid", n_jobs=1).fit(frame(0), "label")
    expected = model.score(reading_with(lambda: None), "label")
    flipped = frame(7, 200).assign(label=0)

    def write():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(model.partial_fit, flipped, "label").result(60)

    assert model.score(reading_with(write), "label") == expected
    assert model.n_samples_seen_ == 900


def test_a_shallow_copy_and_a_snapshot_are_left_alone():
    model = new("pyramid").fit(*rows(0, 2000))
    twin, held, before = copy.copy(model), model._fitted, answers(model)
    raw = held.store.query(held.plan, rows(1)[0], Output(), 1)
    model.partial_fit(*rows(1))
    np.testing.assert_array_equal(answers(twin), before)
    np.testing.assert_array_equal(held.store.query(held.plan, rows(1)[0], Output(), 1), raw)
    assert_same(twin.partial_fit(*rows(1)), model)


def test_what_a_call_keeps_for_rollback_follows_the_batch_and_not_the_model(monkeypatch):

    X = np.random.default_rng(0).random((40_000, 4))
    layout = Pyramid(n_lattices=2, sample_size=2000)
    model = LatticeRegressor(cell="vector", layout=layout).fit(X, np.sin(9 * X).prod(axis=1))
    release, logged = SumSavepoint.release, []
    monkeypatch.setattr(
        SumSavepoint, "release", lambda s: (logged.append(s._log.nbytes), release(s))
    )
    tables = dict(model._model.store.shard.tables)
    model.predict(X[:9]), model.describe(), model._repr_html_()
    model.partial_fit(X[:10], X[:10, 0])
    assert all(model._model.store.shard.tables[name] is table for name, table in tables.items())
    assert 0 < sum(logged) < model.nbytes_ / 50


def test_a_shallow_copy_of_a_model_that_forgets_has_its_own_window():
    model = new("pyramid", forgetting=500).fit(*rows(0, 200))
    twin, expected = copy.copy(model), copy.deepcopy(model).partial_fit(*rows(1, 10))
    model.partial_fit(*rows(1, 10)), twin.partial_fit(*rows(2, 10))
    windows = [one._model.state.planner.window.rows.keys for one in (model, expected)]
    np.testing.assert_array_equal(*windows)


def test_a_local_cluster_does_not_take_the_threads_of_the_process_that_starts_it():
    script = """
import os, dill_learn, joblib
from distributed import LocalCluster
with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    from dill_learn._core.threads import thread_count
    assert os.environ["OMP_NUM_THREADS"] == "1" and thread_count(None) == joblib.cpu_count()
"""
    plain = {name: value for name, value in environment().items() if name != "OMP_NUM_THREADS"}
    subprocess.run([sys.executable, "-c", script], env=plain, check=True)
