"""Whichever step of a call fails, the model is unchanged or as the error describes it."""

import copy
import itertools
import re
import signal
import sys
from collections import Counter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from dill_learn import Checkpoint, Grid, LatticeClassifier, LatticeRegressor, Pyramid, load
from dill_learn._checkpoint import encode
from dill_learn._engine import store
from dill_learn._engine.journal import journal_of
from dill_learn._format import parts
from tests.engine.faults import STEPS, arm, disarm

SMALL = Pyramid(n_lattices=2, sample_size=150)
MODELS = {
    "pyramid": lambda: LatticeClassifier(cell="vector", layout=SMALL),
    "linear": lambda: LatticeRegressor(cell="linear", layout=SMALL),
    "fading": lambda: LatticeClassifier(forgetting=500, layout=SMALL),
    "hosted": lambda: LatticeRegressor(cell=Ridge(), layout=SMALL),
    "grid": lambda: LatticeClassifier(layout=Grid(0.5, batch_size=100)),
    "grid of estimators": lambda: LatticeRegressor(cell=Ridge(), layout=Grid(9.0, batch_size=100)),
}


def table(seed, n_rows):
    """Later tables lie further out and bring new labels, so that plans change along the way."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows))
    return pd.DataFrame({"a": a + seed // 3, "b": b, "y": (a * b > 0) + 2 * (seed // 4)})


PROBES = pd.concat([table(seed, 10) for seed in range(12)]).drop(columns="y")


def answers(model):
    return getattr(model, "predict_proba", model.predict)(PROBES)


def state(model):
    """Every cell, and a digest of the state, with its planner and history, and of the journal."""
    if not hasattr(model, "n_cells_"):
        return None
    fitted, cells = model._model, {}
    for shard in fitted.store.shards():
        for name, held in shard.tables.items():
            values = held.values if hasattr(held, "values") else held.sizes()
            cells |= {(name, k): v.tobytes() for k, v in zip(held.keys, values, strict=True)}
    journal = journal_of(fitted)
    rest = encode([parts.split(fitted.state), journal.content, journal.lines]).digest()
    return cells, rest, answers(model).round(9).tolist()


def assert_same(model, twin):
    assert (model.n_samples_seen_, model.n_cells_) == (twin.n_samples_seen_, twin.n_cells_)
    np.testing.assert_allclose(answers(model), answers(twin), rtol=0, atol=1e-7)


def fails(call, fault, client=None):
    """The error, or None if the step did not run often enough to reach the fault."""
    arm(*fault)
    if client and issubclass(fault[2], Exception):
        client.run(arm, *fault)
    try:
        call()
    except fault[2] as error:
        assert "injected" in str(error)
        return error
    finally:
        disarm()
        if client:
            client.run(disarm)
    return None


def live_through_faults(name, steps, path, client=None):
    """A stream in which each call meets a fault and is made again, beside one without faults."""
    random, outcomes = np.random.default_rng(list(MODELS).index(name)), Counter()
    model, twin = MODELS[name](), MODELS[name]()
    for seed, step in enumerate(steps):
        rows = table(seed, 400 if client else random.choice([40, 400, 400]))
        lazy = dd.from_pandas(rows, npartitions=2 if client else 4)
        saves = step == "saving" or (not client and random.random() < 0.2)
        checkpoint = Checkpoint(path, every=0) if saves else None

        def call(lazy=lazy, checkpoint=checkpoint):
            model.partial_fit(lazy, "y", checkpoint=checkpoint)

        nths = {"reading": [1] if client else [1, 6, 7]}
        nths |= {name: [0] for name in ("planning", "finishing", "saving")}
        nth = random.choice(nths.get(step, [0] if client else [0, 1, 3]))
        errors = [OSError, KeyboardInterrupt, MemoryError, RuntimeError]
        kind = random.choice([OSError, RuntimeError] if client else errors)
        before, n_before = state(model), getattr(model, "n_samples_seen_", 0)
        if error := fails(call, (step, nth, kind), client):
            told = " ".join(getattr(error, "__notes__", ()))
            if kept := re.search(r"(had learned|whole call, of) (\d+)", told):
                assert model.n_samples_seen_ == n_before + int(kept[2])
            else:
                assert state(model) == before
            if saved := re.search(r"checkpoint at .* has learned (\d+)", told):
                assert load(path).n_samples_seen_ == n_before + int(saved[1])
            outcomes.update([step, "kept" if kept else "unchanged"])
            call()
        assert_same(model, twin.partial_fit(rows if client else lazy, "y"))
    return outcomes


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(store, "_COUPLED_ROWS", 100)
    with dask.config.set({"dill_learn.task-rows": 1}):
        yield


@pytest.mark.parametrize("name", MODELS)
def test_each_step_fails_in_turn(name, tmp_path):
    outcomes = live_through_faults(name, [*STEPS, *reversed(STEPS)], tmp_path)
    assert outcomes.keys() == {*STEPS, "kept", "unchanged"}


@pytest.mark.parametrize("name", ["pyramid", "grid"])
def test_each_step_fails_in_turn_on_a_cluster(name, client, tmp_path):
    outcomes = live_through_faults(name, ["planning", *STEPS], tmp_path, client)
    assert outcomes.keys() >= {*STEPS, "unchanged"}


@pytest.mark.filterwarnings("ignore:This unlearning")
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("method", ["fit", "unlearn", "merge"])
def test_the_other_calls_are_all_or_nothing(method, error):
    model = MODELS["pyramid"]().fit(table(0, 400), "y").partial_fit(table(1, 100), "y")
    given = [dd.from_pandas(table(1, 100), npartitions=4), "y"]
    given = [model.empty_copy().partial_fit(*given)] if method == "merge" else given
    before, n_faults = state(model), 0
    for step, nth in itertools.product(["reading", "summing", "absorbing", "bounding"], [0, 1, 6]):
        twin = copy.deepcopy(model)
        if fails(lambda twin=twin: getattr(twin, method)(*given), (step, nth, error)):
            assert state(twin) == before
            n_faults += 1
    assert n_faults >= 3


def test_a_refusal_for_memory_restores_the_size_too():
    X = np.random.default_rng(0).normal(size=(3000, 16))
    model = LatticeClassifier(cell="linear", max_memory="250kB", layout=Pyramid(replan=False))
    model.fit(X[:200], (X[:200, 0] > 0) * 1)
    before = model.nbytes_, model.predict_proba(X[:9]).tolist(), model.history_.to_json()
    with pytest.raises(MemoryError):
        model.partial_fit(X, np.arange(3000) % 1500)
    assert (model.nbytes_, model.predict_proba(X[:9]).tolist(), model.history_.to_json()) == before


def test_a_stopped_call_that_is_given_up_cannot_be_learned_twice():
    model = MODELS["pyramid"]().fit(table(0, 400), "y")
    lazy = dd.from_pandas(table(1, 400), npartitions=4)
    assert fails(lambda: model.partial_fit(lazy, "y"), ("reading", 6, OSError))
    with pytest.raises(ValueError, match="stopped and was given up"):
        model.partial_fit(table(2, 10), "y").partial_fit(lazy, "y")
    assert model.n_samples_seen_ == 610


def test_planning_goes_on_after_a_stopped_call_is_given_up(tmp_path):
    model = LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=1))
    lazy = dd.from_pandas(table(0, 40), npartitions=2)
    assert fails(lambda: model.partial_fit(lazy, "y", checkpoint=tmp_path), ("reading", 3, OSError))
    assert model.partial_fit(table(1, 400), "y")._model.state.planner.n_plans == 2


def test_ctrl_c_at_any_call_in_the_engine_leaves_a_model_that_goes_on():
    start = MODELS["pyramid"]().fit(table(0, 100), "y")
    rows, n_calls = table(1, 5), 0
    outcomes = [answers(start), answers(copy.deepcopy(start).partial_fit(rows, "y"))]

    def trace(frame, event, _):
        nonlocal n_calls
        if not re.search(r"(access|transaction|calls|table|index)\.py$", frame.f_code.co_filename):
            return None
        n_calls += 1
        if n_calls == nth:
            signal.raise_signal(signal.SIGINT)

    for nth in itertools.count(1):
        model, n_calls = copy.deepcopy(start), 0
        sys.settrace(trace)
        try:
            model.support(PROBES[:1])
            model.partial_fit(rows, "y")
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        if model.n_samples_seen_ == 100:
            np.testing.assert_array_equal(answers(model), outcomes[0])
            model.partial_fit(rows, "y")
        np.testing.assert_array_equal(answers(model), outcomes[1])
        if n_calls < nth:
            break
    assert nth > 50
