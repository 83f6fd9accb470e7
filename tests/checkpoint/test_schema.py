"""Checkpoints and pickles hold the documented schema, and nothing of the private classes."""

import copy
import dataclasses
import inspect
import pickle
import re
import shutil

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import dill_learn
from dill_learn import CheckpointError, Grid, LatticeRegressor, Pyramid, cells, load
from dill_learn._checkpoint import Trust, encode, open_folder, open_generation
from dill_learn._format import kinds
from dill_learn._format.kind import Kind
from dill_learn._pyramid.encoding.bins import Bins
from tests.checkpoint.keep_release_1 import RELEASE_1
from tests.checkpoint.models import KINDS, ROOT, answers, assert_same, new, rows, run

EVERY_KIND = (kinds.PREDICTOR, kinds.TRAINING, *kinds.TABLE)


def test_the_docs_list_exactly_the_kinds_and_their_fields():
    section = (ROOT / "docs" / "format.md").read_text().split("\n## Kinds")[1].split("\n## ")[0]
    listed = re.findall(r"^\| `(.+?)` \| (.*?) \| \S", section, re.M)
    assert sorted((name, sorted(fields.split(", "))) for name, fields in listed) == sorted(
        (kind.name, sorted(kind.all_fields)) for kind in EVERY_KIND
    )


@pytest.mark.parametrize("kind", kinds.TABLE, ids=lambda kind: kind.name)
def test_an_entry_fits_its_class(kind):
    assert f"{kind.cls.__module__}.{kind.cls.__qualname__}" == kind.path
    if not hasattr(kind.cls, "to_state"):
        assert set(inspect.signature(kind.cls).parameters) == set(kind.all_fields.values())


def test_what_the_table_has_forgotten_is_not_lost_in_silence(monkeypatch):
    entry = kinds.BY_NAME["sharpening"]
    short = Kind(entry.name, entry.path.removeprefix("dill_learn."), "power")
    model = new("pyramid").fit(*rows(0))
    monkeypatch.setitem(kinds.BY_PATH, entry.path, short)
    with pytest.raises(NotImplementedError, match="slope"):
        pickle.dumps(model)
    monkeypatch.delitem(kinds.BY_PATH, entry.path)
    for store in (pickle.dumps, lambda model: encode(model._model.state.plan)):
        with pytest.raises(NotImplementedError, match="PowerCalibrator is private"):
            store(model)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(RELEASE_1.glob("*.zarr")), ids=lambda path: path.stem)
def test_nothing_private_is_named(path):
    if path.stem == "pyramid-hosted-classifier":
        pytest.importorskip("sklearn", "1.8")  # An older one cannot run the cells' estimators.
    model = load(path)
    private = rb"dill_learn[\w.:]*[.:]_"
    assert not re.search(private, pickle.dumps(model))
    state, shard = model._model.state, model._model.store.shard
    assert not re.search(
        private, encode([model.get_params(), state.plan, state.planner, shard]).tree
    )


def test_a_private_class_can_be_renamed_with_its_attributes(tmp_path, monkeypatch):
    model = new("pyramid").fit(*rows(0))
    model.save(tmp_path)
    pickled, expected = pickle.dumps(model), answers(model)

    @dataclasses.dataclass(frozen=True)
    class Cuts:
        sources: np.ndarray
        thresholds: np.ndarray
        starts: np.ndarray

        def __len__(self):
            return len(self.sources)

        def __getattr__(self, name):
            return getattr(Bins(self.sources, self.thresholds, self.starts), name)

    Cuts.__module__, Cuts.__qualname__ = "dill_learn._core", "Cuts"
    digest = encode(model._model.plan).digest()
    monkeypatch.setattr("dill_learn._core.Cuts", Cuts, raising=False)
    monkeypatch.delattr(kinds.BY_NAME["bins"].path)
    entry = Kind("bins", "_core.Cuts", "sources edges=thresholds starts")
    monkeypatch.setitem(kinds.BY_NAME, entry.name, entry)
    monkeypatch.setitem(kinds.BY_PATH, entry.path, entry)
    for back in (load(tmp_path), pickle.loads(pickled)):
        assert type(back._model.plan.nested.ensembles[0].encoding.bins) is Cuts
        np.testing.assert_array_equal(answers(back), expected)
        assert encode(back._model.plan).digest() == digest


def test_the_predictor_is_read_without_the_sample_or_the_cells(tmp_path):
    model = new("pyramid").fit(*rows(0))
    model.save(tmp_path)
    for folder in (*tmp_path.glob("training-*"), *tmp_path.glob("shard-*")):
        shutil.rmtree(folder)
    found = open_generation(open_folder(tmp_path)).read(Trust(), ("predictor",))
    summary = open_generation(open_folder(tmp_path)).summary
    assert (summary["cells"], summary["nbytes"]) == (model.n_cells_, model.nbytes_)
    assert found["predictor"]["plan"].describe() == model.describe()["plan"]


def test_the_schema_is_read_without_the_heavy_libraries():
    script = """
        import sys, dill_learn._format.pickling
        print(sorted({"dask", "distributed", "sklearn", "zarr"} & sys.modules.keys()))
    """
    assert run(script, prelude="") == "[]\n"


def public_classes():
    for module in (dill_learn, *(getattr(dill_learn, name) for name in dill_learn._MODULES)):
        for cls in (getattr(module, name) for name in module.__all__):
            if hasattr(cls, "get_params") and not inspect.isabstract(cls):
                yield cls


@pytest.mark.parametrize("cls", list(dict.fromkeys(public_classes())))
def test_parameters_that_a_pickle_lacks_get_their_defaults(cls):
    parameters = inspect.signature(cls).parameters
    required = {name: 1 for name, p in parameters.items() if p.default is p.empty}
    old = cls.__new__(cls)
    vars(old).update(required)
    data = pickle.dumps(old)
    assert b"._" not in data
    assert pickle.loads(data).get_params() == cls(**required).get_params()


def test_parameters_that_a_checkpoint_lacks_get_their_defaults(tmp_path):
    model = new("pyramid").fit(*rows(0))
    del model.layout.replan
    model.get_params = lambda deep: {"cell": "vector", "layout": model.layout}
    model.save(tmp_path)
    assert repr(clone(load(tmp_path))) == repr(new("pyramid"))


@pytest.mark.parametrize("kind", [*KINDS, "estimators"])
def test_copies_learn_on_their_own(kind, tmp_path):
    model = new(kind).partial_fit(*rows(0))
    joblib.dump(model, tmp_path / "model")
    twins = [copy.deepcopy(model), joblib.load(tmp_path / "model", mmap_mode="r")]
    twins += [pickle.loads(pickle.dumps(model, protocol)) for protocol in (0, 5)]
    before = answers(model)
    for twin in twins:
        twin.partial_fit(*rows(1, 50))
    np.testing.assert_array_equal(answers(model), before)
    model.partial_fit(*rows(1, 50))
    for twin in twins:
        assert_same(twin, model)


def test_a_pickle_of_a_newer_format_is_refused():
    state = new("pyramid").fit(*rows(0)).__getstate__()
    state["_packed"]["format"] += 1
    with pytest.raises(CheckpointError, match=r"newer format.*Upgrade"):
        new("pyramid").__setstate__(state)


@pytest.mark.parametrize("layout", [Pyramid(n_lattices=1, sample_size=60), Grid(2.0)], ids=repr)
def test_a_built_in_cell_inside_an_estimator_keeps_what_it_has_learned(layout, tmp_path):
    model = LatticeRegressor(cell=make_pipeline(cells.RBF(5, random_state=0)), layout=layout)
    expected = answers(model.fit(*rows(0, 100)))
    model.save(tmp_path)
    np.testing.assert_array_equal(answers(load(tmp_path)), expected)
