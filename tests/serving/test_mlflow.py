"""Logging to and loading from a real local MLflow store."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import dill_learn
from dill_learn import LatticeRegressor, serving
from tests.serving.models import fitted, mixed

mlflow = pytest.importorskip("mlflow")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


@pytest.mark.parametrize("export", [False, True])
def test_a_logged_model_comes_back(export, exported):
    model, X = fitted("counts")
    model = serving.load(exported("counts")) if export else model
    with mlflow.start_run():
        info = dill_learn.mlflow.log_model(model, "claims", registered_model_name="claims")
    loaded = dill_learn.mlflow.load_model(info.model_uri)
    assert type(loaded) is type(model)
    for own in (loaded, mlflow.pyfunc.load_model("models:/claims/1")):
        np.testing.assert_allclose(own.predict(X), model.predict(X), rtol=1e-12)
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
