"""What release 1 stored opens whole: its checkpoints, and its pickles."""

import gzip
import io
import json
import pickle
import pkgutil
import shutil

import dask.dataframe as dd
import joblib
import numpy as np
import pytest
from sklearn.base import clone

from dill_learn import CheckpointError, load
from dill_learn._format.encode import FORMAT
from tests.checkpoint.keep import answers, rows, table
from tests.checkpoint.keep_release_1 import RELEASE_1, inputs, results
from tests.checkpoint.models import run

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore:The model was coarsened",
    "ignore:.*has learned these rows already",
)

EXPECTED = json.loads((RELEASE_1 / "expected.json").read_text())
LATTICES = [name for name in EXPECTED if not name.startswith("baseline")]
# The first row of the last call, where it is not 80.
LAST_CALL = {"pyramid-dated": 400, "pyramid-generations": 200, "pyramid-atlases": 200}


def pickled(name):
    return gzip.decompress((RELEASE_1 / f"{name}.pkl.gz").read_bytes())


def opened(name, form, tmp_path):
    """The model, and a copy of its checkpoint."""
    path = shutil.copytree(RELEASE_1 / f"{name}.zarr", tmp_path / "model")
    return load(path) if form == "checkpoint" else pickle.loads(pickled(name)), path


def assert_answers(name, model, expected):
    found = results(name, model)
    for method in expected.keys() - {"rows"}:
        if np.asarray(expected[method]).dtype.kind == "U":
            assert found[method] == expected[method]
        else:
            np.testing.assert_allclose(found[method], expected[method], rtol=0, atol=1e-6)


def formats_in(path):
    """Of the root, the last manifest, and each record that it lists."""

    def body(folder):
        return json.loads((folder / "zarr.json").read_text())["attributes"]["dill_learn"]

    manifest = body(max(path.glob("generation-*")))
    records = [manifest["predictor"], manifest["training"], *manifest["shards"]]
    return {
        b["format"] for b in (body(path), manifest, *(body(path / r["folder"]) for r in records))
    }


@pytest.mark.parametrize("form", ["checkpoint", "pickle"])
@pytest.mark.parametrize("name", LATTICES)
def test_a_model_predicts_as_it_did_and_goes_on(name, form, tmp_path):
    if name == "pyramid-hosted-classifier":
        pytest.importorskip("sklearn", "1.8")  # An older one cannot run the cells' estimators.
    model, path = opened(name, form, tmp_path)
    n_rows = EXPECTED[name]["rows"]
    assert_answers(name, model, EXPECTED[name])
    assert (model.n_samples_seen_, model.metadata_) == (n_rows, {"source": name, "month": 3})

    last = inputs(name, model, LAST_CALL.get(name, 80), 40)
    if name == "pyramid-unlearned":
        with pytest.raises(CheckpointError, match="holds some of these rows"):
            model.partial_fit(*last, checkpoint=path)
    elif name != "pyramid-stopped":  # The journal knows the last call.
        assert model.partial_fit(*last, checkpoint=path).n_samples_seen_ == n_rows

    model.save(path)
    assert formats_in(path) == {FORMAT}
    twins = [load(path), pickle.loads(pickle.dumps(model))]
    for one in (model, *twins):
        assert_answers(name, one, EXPECTED[name])
        one.partial_fit(*inputs(name, one, 500, 30))
        assert (one.n_samples_seen_, one.metadata_["source"]) == (n_rows + 30, name)
    after = results(name, model)
    assert after != {method: EXPECTED[name].get(method) for method in after}
    for twin in twins:
        assert_answers(name, twin, after)


@pytest.mark.parametrize("form", ["checkpoint", "pickle"])
def test_the_call_that_was_stopped_resumes(form, tmp_path):
    model, path = opened("pyramid-stopped", form, tmp_path)
    frames = [table(80 + 20 * k, 20).drop(columns="label") for k in range(3)]
    lazy = dd.from_map(lambda k: frames[k], range(3), meta=frames[0][:0])
    assert model.n_samples_seen_ == 120
    assert model.partial_fit(lazy, "amount", checkpoint=path).n_samples_seen_ == 140
    assert load(path).n_samples_seen_ == 140


def test_a_script_of_release_1_that_is_run_again_learns_nothing_twice(tmp_path):
    model, path = opened("pyramid-stopped", "checkpoint", tmp_path)
    with pytest.warns(UserWarning, match="learned these rows already"):
        again = clone(model).partial_fit(
            table(0, 80).drop(columns="label"), "amount", checkpoint=path
        )
    assert again.n_samples_seen_ == 120


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - LATTICES))
def test_a_baseline_predicts_as_it_did_and_goes_on(name):
    model = joblib.load(io.BytesIO(pickled(name)))
    assert_answers(name, model, EXPECTED[name])
    assert model.partial_fit(*inputs(name, model, 120, 30)).n_samples_seen_ == 150


def test_unfitted_estimators_have_every_parameter_of_today():
    for model in pickle.loads(pickled("unfitted")):
        assert repr(clone(model)) == repr(model)
        assert model.fit(*rows(model, 0, 60)).n_samples_seen_ == 60


def test_a_pickle_opens_where_nothing_has_been_imported(tmp_path):
    paths = [tmp_path / name for name in LATTICES]
    for path in paths:
        path.write_bytes(pickled(path.name))
    script = """
        import joblib, pickle, sys
        for load in (pickle.load, joblib.load):
            assert all(load(open(path, "rb")).n_cells_ for path in sys.argv[1:])
    """
    run(script, *paths, prelude="")


@pytest.mark.parametrize(
    "path",
    [
        "_estimators.persistence:Checkpoint",
        "_estimators.classifier:LatticeClassifier",
        "_estimators.regressor:LatticeRegressor",
        "_grid.layout:Grid",
        "_pyramid.layout:Pyramid",
    ],
)
def test_public_classes_are_still_where_its_pickles_look(path):
    public = pkgutil.resolve_name(f"dill_learn:{path.partition(':')[2]}")
    assert pkgutil.resolve_name(f"dill_learn.{path}") is public


def test_a_hosted_cell_that_release_1_saved_without_its_weights_is_fitted_again():
    # Release 1's answers before the save, from cells.RBF(5) in a Pyramid. It could not reopen it.
    expected = [
        2.4555299981519645,
        1.6483941820322368,
        2.072162553086643,
        2.4941436877352516,
        2.0409866522092104,
        1.6775611344946584,
        1.9049248476948457,
        2.044319874020347,
    ]
    model = load(RELEASE_1.with_name("release-1-hosted-cell.zarr"))
    np.testing.assert_allclose(answers(model), expected, rtol=0, atol=1e-6)
