"""Logging to and loading from a real local MLflow store."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.exceptions import NotFittedError

import dill_learn
from dill_learn import CheckpointError, LatticeClassifier, LatticeRegressor, Pyramid, serving
from dill_learn._engine.store import LocalStore
from dill_learn.mlflow import load_model, log_model, save_model
from tests.serving.models import fitted, mixed

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # It is read on import.
mlflow = pytest.importorskip("mlflow")

SMALL = {"cell": "vector", "layout": Pyramid(n_lattices=2, effort="fast")}
VISITS = pd.DataFrame(
    {
        "sent": pd.date_range("2025-06-01", periods=600, freq="h", tz="America/New_York"),
        "zip": pd.Categorical(["01234", "00017", None] * 200),
        "size": [1.0, 2, 3, None, 5] * 120,
    }
)
BUSY = (VISITS.sent.dt.hour.between(9, 12) | (VISITS.zip == "00017")).to_numpy()


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.fixture(scope="module")
def classifier():
    return LatticeClassifier(**SMALL).fit(VISITS, BUSY).tune_threshold(VISITS, BUSY, precision=0.6)


def served(path, body, content_type="application/json"):
    """What `mlflow models serve` answers."""
    from mlflow.pyfunc import scoring_server

    loaded, body = (
        mlflow.pyfunc.load_model(path),
        body if isinstance(body, str) else json.dumps(body),
    )
    reply = scoring_server.invocations(
        body, content_type, loaded, loaded.metadata.get_input_schema()
    )
    return json.loads(reply.response)["predictions"]


@pytest.mark.parametrize("export", [False, True])
def test_a_logged_model_comes_back(export, exported):
    model, X = fitted("counts")
    model = serving.load(exported("counts")) if export else model
    with mlflow.start_run():
        info = dill_learn.mlflow.log_model(model, "claims", registered_model_name="claims")
    loaded = dill_learn.mlflow.load_model(info.model_uri)
    assert type(loaded) is type(model)
    for served in (loaded, mlflow.pyfunc.load_model("models:/claims/1")):
        np.testing.assert_allclose(served.predict(X), model.predict(X), rtol=1e-12)
    if not export:
        assert loaded.partial_fit(mixed(9, 1)[0], np.ones(9)).n_samples_seen_ == 8009


def test_a_signature_is_kept_and_mistakes_are_named(exported, tmp_path):
    model, X = fitted("words")
    X, save = X.dropna(), dill_learn.mlflow.save_model
    signature = mlflow.models.infer_signature(X.astype({"text": object}), model.predict(X))
    save(model, "saved", signature=signature)
    assert mlflow.pyfunc.load_model("saved").metadata.signature == signature
    with pytest.raises(FileExistsError):
        save(model, "saved")
    with pytest.raises(TypeError, match=r"serving\.load"):
        save(str(exported("words")), "other")
    with pytest.raises(NotFittedError):
        dill_learn.mlflow.log_model(LatticeRegressor())
    assert mlflow.active_run() is None


@pytest.mark.parametrize("described", ["not at all", "by an example", "by a signature"])
def test_every_form_of_request_gives_the_models_probabilities(classifier, described):
    options = {"input_example": VISITS[:9]} if described == "by an example" else {}
    if described == "by a signature":
        options["signature"] = mlflow.models.infer_signature(VISITS.astype({"zip": object}))
    save_model(classifier, "m", pyfunc_predict_fn="predict_proba", **options)
    rows = VISITS[6:12]
    plain = rows.assign(sent=rows.sent.map(pd.Timestamp.isoformat)).astype(object)
    plain = plain.where(plain.notna(), None)
    answers = [
        served("m", {"dataframe_records": plain.to_dict("records")}),
        served("m", {"dataframe_split": plain.to_dict("split")}),
        served("m", {"inputs": plain.to_dict("records")}),
        served("m", {"inputs": plain.to_dict("list")}),
        served("m", {"instances": plain.to_dict("records")}),
        served("m", plain.to_csv(index=False), "text/csv"),
        mlflow.pyfunc.load_model("m").predict(rows.astype({"zip": object})),
    ]
    for answer in answers:
        np.testing.assert_allclose(answer, classifier.predict_proba(rows))


def test_a_request_can_choose_the_method(classifier):
    save_model(classifier, "classifier")
    loaded = mlflow.pyfunc.load_model("classifier")
    assert (loaded.predict(VISITS) == classifier.predict(VISITS)).all()
    assert loaded.get_raw_model().threshold_ == classifier.threshold_ != 0.5
    found = loaded.predict(VISITS, {"predict_method": "predict_proba"})
    np.testing.assert_allclose(found, classifier.predict_proba(VISITS))
    with pytest.raises(ValueError, match="predict_method must be one of"):
        loaded.predict(VISITS, {"predict_method": "save"})
    regressor = LatticeRegressor(**SMALL).fit(VISITS, BUSY * 10.0 + np.arange(600) % 7)
    save_model(regressor, "regressor")
    loaded = mlflow.pyfunc.load_model("regressor")
    found = loaded.predict(VISITS, {"predict_method": "predict_interval", "coverage": 0.5})
    np.testing.assert_allclose(found, regressor.predict_interval(VISITS, 0.5))
    found = loaded.predict(VISITS, {"predict_method": "predict_quantiles", "quantiles": [0.3]})
    np.testing.assert_allclose(found, regressor.predict_quantiles(VISITS, [0.3]))
    found = loaded.predict(VISITS[:3], {"predict_method": "contributions"})
    pd.testing.assert_frame_equal(found, regressor.contributions(VISITS[:3]))


def requirements(folder):
    return [
        line.partition("==")[0] for line in Path(folder, "requirements.txt").read_text().split()
    ]


def test_requirements_are_as_in_other_flavours_and_never_name_this_library(classifier):
    Path("wanted.txt").write_text("numpy\n")
    save_model(classifier, "given", pip_requirements="wanted.txt", metadata={"team": "risk"})
    assert requirements("given") == ["mlflow", "numpy"]
    assert mlflow.models.Model.load("given").metadata == {"team": "risk"}
    X = np.linspace(0, 1, 200)[:, None]
    boosted = LatticeRegressor(cell=LGBMRegressor(n_estimators=2, verbose=-1)).fit(X, X[:, 0])
    save_model(boosted, "boosted", extra_pip_requirements=["tabulate"])
    mlflow.models.update_model_requirements("boosted", "add", ["requests"])
    assert {"numba", "zarr", "lightgbm", "tabulate", "requests"} < set(requirements("boosted"))
    assert {"mlflow", "mlflow-skinny"} & set(requirements("boosted")) == {"mlflow-skinny"}
    conda = Path(mlflow.pyfunc.get_model_dependencies("boosted", format="conda")).read_text()
    assert "lightgbm" in conda and "dill" not in conda + " ".join(requirements("boosted"))


def test_a_model_brings_the_library_and_the_users_own_cell(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "own_cell.py").write_text(
        "from sklearn.linear_model import Ridge\nclass Own(Ridge): ..."
    )
    sys.path.append(str(source))
    X = np.linspace(0, 1, 200)[:, None]
    model = LatticeRegressor(cell=__import__("own_cell").Own()).fit(X, X[:, 0])
    with pytest.warns(UserWarning, match="'own_cell'.*code_paths"):
        save_model(model, "without")
    save_model(model, "m", code_paths=[source / "own_cell.py"])
    with pytest.raises(CheckpointError, match="trusted"):
        load_model("m")
    script = (
        "import mlflow.pyfunc; model = mlflow.pyfunc.load_model('m').get_raw_model(); "
        "import dill_learn; print(dill_learn.__file__, type(model.cell).__name__)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    library, cell = printed.stdout.split() or pytest.fail(printed.stderr)
    assert Path(library).resolve().is_relative_to(tmp_path / "m" / "code") and cell == "Own"
    first = sys.path[0]
    np.testing.assert_allclose(mlflow.pyfunc.load_model("m").predict(X), model.predict(X))
    assert sys.path[0] == first


def test_workers_never_see_the_folder_of_a_clusters_model(client, monkeypatch):
    from dill_learn._dask import ClusterStore

    frame = dd.from_pandas(VISITS.assign(busy=BUSY), npartitions=2)
    model = LatticeClassifier(**SMALL).fit(frame, "busy")
    with monkeypatch.context() as patch, mlflow.start_run():
        for name in ("rebase", "from_loaders"):  # They are how workers come to read a checkpoint.
            patch.setattr(ClusterStore, name, lambda *_: pytest.fail("A worker was given a path."))
        loaded = load_model(log_model(model).model_uri)
    assert isinstance(model._fitted.store, ClusterStore)
    assert isinstance(loaded._fitted.store, LocalStore)
    np.testing.assert_allclose(loaded.predict_proba(VISITS), model.predict_proba(VISITS))
    more = dd.from_pandas(VISITS.assign(busy=~BUSY), npartitions=2)
    assert loaded.partial_fit(more, "busy").n_samples_seen_ == 1200
