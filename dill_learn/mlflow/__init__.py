"""An MLflow flavour for estimators and their exports. It needs the extra `dill_learn[mlflow]`.

An estimator is logged as a checkpoint and an export as its file, so neither needs a pickle.
"""

from dill_learn.mlflow._flavor import FLAVOR_NAME as FLAVOR_NAME
from dill_learn.mlflow._flavor import _load_pyfunc as _load_pyfunc
from dill_learn.mlflow._flavor import load_model, log_model, save_model

__all__ = ["load_model", "log_model", "save_model"]
