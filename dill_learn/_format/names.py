"""The names of classes and functions in a checkpoint, and which of them may be loaded."""

import functools
import importlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from dill_learn._format.errors import CheckpointError

# Estimators may come from these packages.
_PACKAGES = ("dill_learn", "sklearn", "lightgbm", "xgboost")
# Anything defined in these modules may be used: they hold the parts of fitted estimators.
_PARTS = (
    "dill_learn.baselines",
    "dill_learn.cells",
    "dill_learn.neighborhoods",
    "dill_learn.projections",
    "dill_learn.similarities",
    "dill_learn.targets",
    "sklearn._loss",
    "sklearn.calibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor",
    "sklearn.feature_selection._mutual_info",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.gaussian_process.kernels",
    "sklearn.linear_model._sgd_fast",
    "sklearn.metrics._dist_metrics",
    "sklearn.model_selection._split",
    "sklearn.neighbors._ball_tree",
    "sklearn.neighbors._kd_tree",
    "sklearn.neural_network._stochastic_optimizers",
    "sklearn.tree._tree",
    "sklearn.utils._bunch",
    "sklearn.utils._encode",
)
_OTHERS = frozenset(
    [f"builtins.{name}" for name in ("bool", "dict", "float", "int", "list", "object", "str")]
    + [f"collections.{name}" for name in ("Counter", "OrderedDict", "defaultdict", "deque")]
    + ["functools.partial", "lightgbm.Booster", "xgboost.Booster"]
    + ["sklearn.preprocessing._function_transformer._identity"]
)
_NOT_MODULES = frozenset({"__main__", "_build_utils", "_cli", "conftest", "externals", "tests"})


def _lookup(start: Any, path: Iterable[str]) -> Any:
    return functools.reduce(lambda parent, name: getattr(parent, name, None), path, start)


def _module_of(thing: Any) -> str:
    if isinstance(thing, np.ufunc):
        return "numpy" if getattr(np, thing.__name__, None) is thing else "scipy.special"
    module = getattr(thing, "__module__", None) or ""
    return "sklearn._loss._loss" if module == "_loss" else module  # As Cython names it.


def name_of(thing: Any) -> str:
    """The shortest dotted name of a class or function, which outlives moves of private files."""
    name = getattr(thing, "__qualname__", None) or thing.__name__
    if name.endswith("<lambda>"):
        raise CheckpointError(
            "A lambda cannot be saved, since a checkpoint holds no code. Use a named function."
        )
    parts = _module_of(thing).split(".")
    for length in range(1, len(parts)):
        package = ".".join(parts[:length])
        if _lookup(sys.modules.get(package), name.split(".")) is thing:
            return f"{package}.{name}"
    return ".".join([*parts, name])


def _imported(name: str) -> Any:
    """What a dotted name refers to, or None."""
    parts = name.split(".")
    for length in range(len(parts) - 1, 0, -1):
        module = ".".join(parts[:length])
        try:
            return _lookup(importlib.import_module(module), parts[length:])
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
    return None


def _may_import(name: str) -> bool:
    parts = name.split(".")
    if parts[:-1] in (["numpy"], ["scipy", "special"]):
        return True
    return name in _OTHERS or (parts[0] in _PACKAGES and not _NOT_MODULES.intersection(parts))


def _is_allowed(thing: Any) -> bool:
    """Judged by where a thing was defined, since any module also holds what it has imported."""
    if isinstance(thing, np.ufunc):
        return True
    module = _module_of(thing)
    if callable(thing) and any(f"{module}.".startswith(f"{part}.") for part in _PARTS):
        return True
    if not isinstance(thing, type):
        return False
    if module == "numpy":
        return issubclass(thing, np.generic)
    from sklearn.base import BaseEstimator  # A model of built-in cells never gets this far.

    return issubclass(thing, BaseEstimator) and module.split(".")[0] in _PACKAGES


class Trust:
    """The allow-list, with the classes, functions and dotted names that the user added."""

    def __init__(self, trusted: Iterable[Any] = ()) -> None:
        self._trusted: dict[str, Any] = {}
        alone = isinstance(trusted, str | type) or not isinstance(trusted, Iterable)
        for item in [trusted] if alone else trusted:
            if isinstance(item, str):
                self._trusted.setdefault(item, None)
            elif callable(item) and hasattr(item, "__name__"):
                self._trusted[name_of(item)] = item
            else:
                raise TypeError(f"trusted holds classes, functions or their names, not {item!r}.")

    def including(self, things: Iterable[Any]) -> "Trust":
        wider = Trust(things)
        for name, thing in self._trusted.items():
            wider._trusted[name] = wider._trusted.get(name) or thing
        return wider

    def resolve(self, names: Iterable[str]) -> dict[str, Any]:
        """What each name refers to. Nothing is imported from outside the allow-list."""
        found = {name: self._one(name) for name in names}
        refused = sorted(name for name, thing in found.items() if thing is None)
        if refused:
            raise CheckpointError(
                f"The checkpoint uses {', '.join(refused)}, which dill_learn does not know. "
                "Loading runs their code. If you trust that code and the checkpoint's author, "
                f"pass trusted={refused!r}, or the classes themselves."
            )
        return found

    def _one(self, name: str) -> Any:
        if self._trusted.get(name) is not None:
            return self._trusted[name]
        for given in self._trusted:  # The user may have given a longer name for the same thing.
            ends = [(n.split(".")[0], n.split(".")[-1]) for n in (given, name)]
            if given != name and ends[0] == ends[1]:
                thing = self._trusted[given] or _imported(given)
                if thing is not None and thing is _imported(name):
                    return thing
        if name not in self._trusted and not _may_import(name):
            return None
        thing = _imported(name)
        if thing is None:
            raise CheckpointError(
                f"The checkpoint uses {name}, which cannot be imported here. Install the package "
                "that it was saved with, or pass the class itself in trusted=[...]."
            )
        return thing if name in self._trusted or name in _OTHERS or _is_allowed(thing) else None
