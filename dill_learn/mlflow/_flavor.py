"""Writing a model as an MLflow folder, and reading it back."""

import copy
import os
import sys
from pathlib import Path
from typing import Any

import dill_learn
from dill_learn import serving
from dill_learn.mlflow import _environment as environment
from dill_learn.mlflow._pyfunc import PyfuncModel, methods_of
from dill_learn.mlflow._signature import signature_for

FLAVOR_NAME = "dill_learn"
_MODULE = "dill_learn.mlflow"
_CHECKPOINT, _EXPORT = "model.zarr", "model.lattice"


def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a fitted estimator or a `serving.Predictor` to the active run, and return its info.

    Parameters
    ----------
    model : estimator or Predictor
    name : str
        Its name in the run.
    **options
        Those of `save_model`, and of `mlflow.models.Model.log`, such as `registered_model_name`.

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
    _require_model(model, options.get("pyfunc_predict_fn", "predict"))
    log = _mlflow().models.Model.log
    return log(None, sys.modules[_MODULE], name=name, model=model, **options)


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    signature: Any = None,
    input_example: Any = None,
    pyfunc_predict_fn: str = "predict",
    pip_requirements: Any = None,
    extra_pip_requirements: Any = None,
    conda_env: Any = None,
    code_paths: list[str] | None = None,
    metadata: dict[str, Any] | None = None,
    mlflow_model: Any = None,
) -> None:
    """Write an estimator or a `serving.Predictor` as an MLflow model, in a new or empty folder.

    The folder holds a copy of this library, so it is served where only its requirements are
    installed. The options mean what they do in `mlflow.sklearn`.

    Parameters
    ----------
    model : estimator or Predictor
        The cells of a model on a cluster pass through this process.
    path : path
    signature : mlflow.models.ModelSignature or False, optional
        By default it has the columns of `input_example`, and parameters that choose the method.
    input_example : a few rows, optional
    pyfunc_predict_fn : str
        The method that MLflow's `predict` calls, such as "predict_proba".
    pip_requirements, extra_pip_requirements : list of str, or a file's path, optional
        In place of the default ones, or beside them. Those are the packages that this library and
        the model's cells need, as they are installed here.
    conda_env : dict or path, optional
    code_paths : list of paths, optional
        Your own modules that the model's cells come from.
    metadata : dict, optional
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
    _require_model(model, pyfunc_predict_fn)
    mlflow, folder = _mlflow(), Path(path)
    from mlflow.models.utils import _save_example

    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{path} is not empty.")
    names = _code_names(model)
    files = environment.files(
        names, pip_requirements, extra_pip_requirements, conda_env, code_paths
    )
    folder.mkdir(parents=True, exist_ok=True)
    described = mlflow_model or mlflow.models.Model()
    example = _save_example(described, input_example, str(folder))
    described.signature = signature_for(PyfuncModel(model, pyfunc_predict_fn), signature, example)
    if metadata is not None:
        described.metadata = metadata
    data = _write(model, folder)
    places = environment.write(folder, files, code_paths)
    described.add_flavor(
        FLAVOR_NAME,
        data=data,
        version=dill_learn.__version__,
        method=pyfunc_predict_fn,
        trusted=names,
    )
    mlflow.pyfunc.add_to_model(described, _MODULE, data=data, **places)
    described.model_size_bytes = sum(p.stat().st_size for p in folder.rglob("*") if p.is_file())
    described.save(str(folder / "MLmodel"))


def _write(model: Any, folder: Path) -> str:
    if isinstance(model, serving.Predictor):
        (folder / _EXPORT).write_bytes(model._content)
        return _EXPORT
    # MLflow's folder is on this machine alone, and is soon deleted. A copy is in this process, and
    # saving it leaves the model its own checkpoint to recover from.
    copy.deepcopy(model).save(folder / _CHECKPOINT)
    return _CHECKPOINT


def _code_names(model: Any) -> list[str]:
    """Of the classes and functions in an estimator's parameters that are not this library's."""
    if isinstance(model, serving.Predictor):
        return []
    from dill_learn._estimators.snapshots import own_code
    from dill_learn._format.names import name_of

    return sorted(
        name for name in map(name_of, own_code(model)) if not name.startswith("dill_learn.")
    )


def load_model(model_uri: str, dst_path: str | None = None, *, trusted: Any = ()) -> Any:
    """The estimator, which can go on learning, or the `Predictor` that was logged.

    It is loaded into this process. Learning from a Dask collection moves it to the cluster.

    Parameters
    ----------
    model_uri : str
        A folder, or an MLflow URI such as "models:/returns/1".
    dst_path : str, optional
        A folder to download it to.
    trusted : list, optional
        As for `dill_learn.load`.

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
    folder = Path(mlflow.artifacts.download_artifacts(os.fspath(model_uri), dst_path=dst_path))
    flavors = mlflow.models.Model.load(str(folder)).flavors
    if FLAVOR_NAME not in flavors:
        raise ValueError(f"{model_uri} was not logged by dill_learn.mlflow. It has {[*flavors]}.")
    if trusted:
        environment.search_code_last(folder)
    return _opened(folder / flavors[FLAVOR_NAME]["data"], trusted)


def _load_pyfunc(path: str) -> PyfuncModel:
    """`mlflow.pyfunc.load_model` calls this. It runs whatever code a model's folder names, so the
    model's own list of classes is trusted too."""
    folder = Path(path).parent
    flavor = _mlflow().models.Model.load(str(folder)).flavors[FLAVOR_NAME]
    environment.search_code_last(folder)
    model = _opened(Path(path), flavor.get("trusted", ()))
    return PyfuncModel(model, flavor.get("method", "predict"))


def _opened(path: Path, trusted: Any) -> Any:
    if path.is_file():
        return serving.load(path)
    from dill_learn._dask.cluster import without_client

    with without_client():  # Workers may not see this machine's disk.
        return dill_learn.load(path, trusted=trusted)


def _require_model(model: Any, method: str) -> None:
    """Raises before a run has been started, or a folder made."""
    if not isinstance(model, serving.Predictor):
        if not isinstance(model, dill_learn.LatticeClassifier | dill_learn.LatticeRegressor):
            raise TypeError(
                "Expected a lattice estimator, or an export as dill_learn.serving.load gives it, "
                f"not {model!r:.80}."
            )
        _ = model.n_features_in_  # Raises if it is not fitted.
    if method not in methods_of(model):
        raise ValueError(f"pyfunc_predict_fn must be one of {methods_of(model)}, not {method!r}.")


def _mlflow() -> Any:
    try:
        import mlflow.pyfunc
    except ImportError as error:
        raise ImportError("This needs MLflow: pip install mlflow-skinny") from error
    return mlflow
