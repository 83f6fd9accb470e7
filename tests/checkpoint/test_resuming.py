"""`checkpoint=`: the same call goes on where it stopped, and nothing is learned twice."""

import contextlib
import itertools

import pytest

from dill_learn import Checkpoint, CheckpointError, LatticeRegressor, load
from dill_learn._engine import source, store
from tests.checkpoint.models import KINDS, assert_same, files, frame, new, rows

PART = 256

pytestmark = pytest.mark.filterwarnings("ignore:The model has .* already")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(source, "_PART_ROWS", PART)
    monkeypatch.setattr(store, "_COUPLED_ROWS", PART)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def often(tmp_path):
    return Checkpoint(tmp_path, every=0)


class Crash(Exception):
    pass


@contextlib.contextmanager
def stopped_after(n_rounds, error=Crash):
    rounds, original = itertools.count(), store.LocalStore.round

    def round_or_stop(*arguments):
        if next(rounds) == n_rounds:
            raise error
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
        patch.setattr(store.LocalStore, "round", round_or_stop)
        yield


def then_more(model):
    """Later planning shows whether the planner is the same too."""
    return model.partial_fit(*rows(7, 3000))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_call_stopped_twice_equals_a_straight_one(kind, method, often):
    data = rows(0, 8 * PART)
    for _ in range(2):
        with stopped_after(2):
            getattr(new(kind), method)(*data, checkpoint=often)
    assert 2 * PART < load(often.path).n_samples_seen_ < 8 * PART
    model = getattr(new(kind), method)(*data, checkpoint=often)
    straight = getattr(new(kind), method)(*data)
    assert_same(model, straight)
    assert_same(then_more(load(often.path)), then_more(straight))


@pytest.mark.parametrize("n_rounds", [0, 3])
@pytest.mark.parametrize("reload", [False, True])
def test_ctrl_c_saves_and_the_same_call_goes_on(kind, n_rounds, reload, tmp_path):
    model = new(kind).partial_fit(*rows(0), checkpoint=tmp_path)
    with stopped_after(n_rounds, KeyboardInterrupt):
        model.partial_fit(*rows(1, 8 * PART), checkpoint=tmp_path)
    assert_same(load(tmp_path), model)
    model = load(tmp_path) if reload else model
    model.partial_fit(*rows(1, 8 * PART), checkpoint=tmp_path)
    straight = new(kind).partial_fit(*rows(0)).partial_fit(*rows(1, 8 * PART))
    assert not (n_rounds and getattr(model._model.state.planner, "broken", False))
    assert_same(then_more(model), then_more(straight))


def test_after_a_fault_in_the_first_round_the_call_starts_from_the_checkpoint(kind, tmp_path):
    model = new(kind).partial_fit(*rows(0), checkpoint=tmp_path)
    with stopped_after(0):
        model.partial_fit(*rows(1, 900), checkpoint=tmp_path)
    model.partial_fit(*rows(1, 900), checkpoint=tmp_path)
    straight = new(kind).partial_fit(*rows(0)).partial_fit(*rows(1, 900))
    assert_same(then_more(model), then_more(straight))


def test_giving_up_a_stopped_call_tells_the_planner(often):
    with stopped_after(2):
        new("pyramid").fit(*rows(0, 8 * PART), checkpoint=often)
    model = load(often.path).partial_fit(*rows(1))
    assert model._model.state.planner.broken and model.n_samples_seen_ == 2 * PART + 300
    model.save(often.path)
    assert model.partial_fit(*rows(2), checkpoint=often).n_samples_seen_ == 2 * PART + 600
    with pytest.raises(CheckpointError, match="holds some of these rows"):
        model.partial_fit(*rows(0, 8 * PART), checkpoint=often)


def test_a_finished_call_does_nothing(kind, tmp_path):
    first = new(kind).fit(frame(0), "label", checkpoint=tmp_path)
    first.metadata_["note"] = 1
    first.save(tmp_path)
    before = files(tmp_path)
    again = new(kind, n_jobs=1, progress=False).fit(frame(0), "label", checkpoint=tmp_path)
    assert_same(again, first)
    assert again.metadata_ == {"note": 1} and files(tmp_path) == before
    with pytest.warns(UserWarning, match="learned these rows already"):
        assert_same(load(tmp_path).partial_fit(frame(0), "label", checkpoint=tmp_path), first)


@pytest.mark.parametrize("start", ["nothing", "fit", "fit without checkpoint", "another file"])
def test_a_script_run_again_learns_nothing_twice(kind, start, tmp_path):
    new(kind).fit(*rows(9)).save(tmp_path / "base")

    def script(checkpoint, n_months):
        model = load(tmp_path / "base") if start == "another file" else new(kind)
        if start.startswith("fit"):
            model.fit(*rows(9), checkpoint=checkpoint if start == "fit" else None)
        for month in range(n_months):
            model.partial_fit(*rows(month, 3 * PART), checkpoint=checkpoint)
        return model

    often = Checkpoint(tmp_path / "model", every=0)
    with stopped_after(7):
        script(often, 3)
    for n_months in (3, 3, 4):
        assert_same(script(often, n_months), script(None, n_months))


def test_a_script_that_is_behind_the_checkpoint_takes_its_model(tmp_path):
    new("pyramid").fit(*rows(0), checkpoint=tmp_path).partial_fit(*rows(1), checkpoint=tmp_path)
    with pytest.warns(UserWarning, match="learned these rows already"):
        model = new("pyramid").fit(*rows(0), checkpoint=tmp_path)
    assert model.n_samples_seen_ == 600
    for seed in (2, 1):
        assert model.partial_fit(*rows(seed), checkpoint=tmp_path).n_samples_seen_ == 900
    with pytest.raises(CheckpointError, match="another model"):
        new("pyramid").fit(*rows(1), checkpoint=tmp_path)


@pytest.mark.parametrize("finished", [False, True])
def test_changed_input_or_settings_are_reported(kind, finished, often):
    data = frame(0, 8 * PART)
    with contextlib.nullcontext() if finished else stopped_after(2):
        new(kind).fit(data, "label", checkpoint=often)
    before, edited = files(often.path), data.copy()
    edited.loc[5 * PART, "a"] += 1
    for model, X, weight, cause in [
        (new(kind), edited, None, "input has changed|count twice"),
        (new(kind), data[:-1], None, "input has changed|count twice"),
        (new(kind), data, [2] * len(data), "input has changed|count twice"),
        (new(kind), data.rename(columns={"a": "c"}), None, "other columns"),
        (new(kind, random_state=1), data, None, "random_state changed"),
        (new(kind, max_memory="9MB"), data, None, "max_memory changed"),
        (new(KINDS[kind == "pyramid"]), data, None, "layout.* changed"),
        (LatticeRegressor(), data, None, "another model"),
    ]:
        with pytest.raises(CheckpointError, match=cause):
            model.fit(X, "label", weight, checkpoint=often)
        assert not hasattr(model, "n_cells_")
    assert files(often.path) == before


def test_another_writers_learning_is_never_discarded(kind, tmp_path):
    new(kind).fit(*rows(0)).save(tmp_path)
    first, second = load(tmp_path), load(tmp_path)
    first.partial_fit(*rows(1), checkpoint=tmp_path)
    for model in (second, new(kind), new(kind).fit(*rows(5))):
        with pytest.raises(CheckpointError, match=r"load\(path\).partial_fit"):
            model.partial_fit(*rows(2), checkpoint=tmp_path)
    assert second.n_samples_seen_ == 300
    assert_same(load(tmp_path), first)


def test_a_refused_call_leaves_no_checkpoint(tmp_path):
    X, y = rows(0)
    with pytest.raises(ValueError, match="inconsistent"):
        new("pyramid").fit(X, y[1:], checkpoint=tmp_path / "model")
    with pytest.raises(ValueError, match="continuous"):
        new("pyramid").fit(X, y + 0.5, checkpoint=tmp_path / "model")
    with pytest.raises(ValueError, match="every must be"):
        Checkpoint(tmp_path, every="1h")
    assert not list(tmp_path.iterdir())


def test_by_default_a_short_call_saves_after_its_first_round_and_at_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr("dill_learn._estimators.resuming._LEAST_SECONDS", 1e6)
    new("pyramid").fit(*rows(0, 8 * PART), checkpoint=tmp_path)
    assert [load(tmp_path, generation=g).n_samples_seen_ for g in (1, 2)] == [PART, 8 * PART]
