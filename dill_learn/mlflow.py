"""An MLflow flavour for estimators and their exports. It needs the extra `dill_learn[mlflow]`.

An estimator is logged as a checkpoint and an export as its file, so neither needs a pickle.
"""

import os
import sys
from pathlib import Path
from typing import Any

import dill_learn
from dill_learn import serving

__all__ = ["load_model", "log_model", "save_model"]

FLAVOR_NAME = "dill_learn"
_CHECKPOINT, _EXPORT = "model.zarr", "model.lattice"


def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a fitted estimator or a `serving.Predictor` to the active run, and return its info.

    `options` are those of `save_model`, and of `mlflow.models.Model.log`, such as
    `registered_model_name`.

    Parameters
    ----------
    model : estimator or Predictor
    name : str
        Its name in the run.
    **options

    Examples
    --------
    >>> import mlflow
    >>> from dill_learn import LatticeRegressor
    >>> from dill_learn.mlflow import load_model, log_model
    >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
    >>> with mlflow.start_run():
    ...     info = log_model(LatticeRegressor().fit(X, y))
    >>> load_model(info.model_uri).n_samples_seen_
    4
    """
    _require_model(model)
    log = _mlflow().models.Model.log
    return log(None, sys.modules[__name__], name=name, model=model, **options)


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    signature: Any = None,
    pip_requirements: list[str] | None = None,
    mlflow_model: Any = None,
) -> None:
    """Write an estimator or a `serving.Predictor` as an MLflow model, in a new or empty folder.

    Parameters
    ----------
    model : estimator or Predictor
    path : path
    signature : mlflow.models.ModelSignature, optional
    pip_requirements : list of str, optional
        By default, this version of dill_learn.
    mlflow_model : mlflow.models.Model, optional
        The description to add the flavours to.

    Examples
    --------
    >>> from dill_learn import LatticeRegressor
    >>> from dill_learn.mlflow import load_model, save_model
    >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
    >>> save_model(LatticeRegressor().fit(X, y), "model")
    >>> load_model("model").n_samples_seen_
    4
    """
    _require_model(model)
    mlflow, folder = _mlflow(), Path(path)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{path} is not empty.")
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(model, serving.Predictor):
        (folder / (data := _EXPORT)).write_bytes(model._content)
    else:
        model.save(folder / (data := _CHECKPOINT))
    requirements = pip_requirements or [f"dill_learn[mlflow]=={dill_learn.__version__}"]
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    python = ".".join(map(str, sys.version_info[:3]))
    (folder / "python_env.yaml").write_text(
        f"python: {python}\nbuild_dependencies: [pip]\ndependencies: [-r requirements.txt]\n"
    )
    described = mlflow_model or mlflow.models.Model()
    described.signature = signature
    described.add_flavor(FLAVOR_NAME, data=data, version=dill_learn.__version__)
    mlflow.pyfunc.add_to_model(described, __name__, data=data, python_env="python_env.yaml")
    described.save(str(folder / "MLmodel"))


def load_model(model_uri: str, *, trusted: Any = ()) -> Any:
    """The estimator, which can go on learning, or the `Predictor` that was logged.

    `trusted` is as for `dill_learn.load`.

    Parameters
    ----------
    model_uri : str
        A folder, or an MLflow URI such as "models:/returns/1".
    trusted : list, optional

    Examples
    --------
    >>> from dill_learn import LatticeRegressor
    >>> from dill_learn.mlflow import load_model, save_model
    >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
    >>> save_model(LatticeRegressor().fit(X, y), "model")
    >>> load_model("model").n_samples_seen_
    4
    """
    mlflow = _mlflow()
    folder = Path(mlflow.artifacts.download_artifacts(os.fspath(model_uri)))
    flavors = mlflow.models.Model.load(str(folder)).flavors
    if FLAVOR_NAME not in flavors:
        raise ValueError(f"{model_uri} was not logged by dill_learn.mlflow. It has {[*flavors]}.")
    return _opened(folder / flavors[FLAVOR_NAME]["data"], trusted)


def _opened(path: Path, trusted: Any = ()) -> Any:
    return serving.load(path) if path.is_file() else dill_learn.load(path, trusted=trusted)


def _load_pyfunc(path: str) -> Any:
    """`mlflow.pyfunc.load_model` calls this, and then the result's `predict`."""
    return _opened(Path(path))


def _require_model(model: Any) -> None:
    if not isinstance(model, serving.Predictor):
        if not isinstance(model, dill_learn.LatticeClassifier | dill_learn.LatticeRegressor):
            raise TypeError(
                "Expected a lattice estimator, or an export as dill_learn.serving.load gives it, "
                f"not {model!r:.80}."
            )
        _ = model.n_features_in_  # Raises if it is not fitted, before a run has been started.


def _mlflow() -> Any:
    try:
        import mlflow.pyfunc
    except ImportError as error:
        raise ImportError("This needs MLflow: pip install mlflow-skinny") from error
    return mlflow
