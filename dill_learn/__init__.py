"""The Infinite Lattice Learner: incremental, any row order, bounded memory."""

import importlib
from typing import TYPE_CHECKING, Any

from dill_learn._core import environment as _environment  # noqa: F401  (before a cluster starts)

if TYPE_CHECKING:
    from dill_learn._dask.files import read
    from dill_learn._estimators import (
        Checkpoint,
        LatticeClassifier,
        LatticeRegressor,
        generations,
        load,
        remove_tag,
    )
    from dill_learn._format.errors import CheckpointError
    from dill_learn._grid import Grid
    from dill_learn._pyramid.layout import Pyramid
    from dill_learn.neighborhoods import AdaptiveRadius, KNearest, Radius

__version__ = "0.3.0"
__all__ = [
    "AdaptiveRadius",
    "Checkpoint",
    "CheckpointError",
    "Grid",
    "KNearest",
    "LatticeClassifier",
    "LatticeRegressor",
    "Pyramid",
    "Radius",
    "generations",
    "load",
    "read",
    "remove_tag",
]

# Names are imported when first used, so that `dill-learn --help` loads nothing heavy.
_HOMES = {
    "AdaptiveRadius": "neighborhoods",
    "Grid": "_grid",
    "KNearest": "neighborhoods",
    "Radius": "neighborhoods",
    "Checkpoint": "_estimators",
    "CheckpointError": "_format.errors",
    "generations": "_estimators",
    "read": "_dask.files",
    "load": "_estimators",
    "remove_tag": "_estimators",
    "LatticeClassifier": "_estimators",
    "LatticeRegressor": "_estimators",
    "Pyramid": "_pyramid.layout",
}
_MODULES = (
    "baselines",
    "cells",
    "evaluate",
    "mlflow",
    "neighborhoods",
    "plot",
    "projections",
    "serving",
    "similarities",
    "targets",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "_blank":  # Pickles call it.
        return importlib.import_module(f"{__name__}._core.lasting").blank
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
