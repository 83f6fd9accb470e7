"""The Infinite Lattice Learner: one pass, any row order, bounded memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dill_learn._checkpoint import CheckpointError
    from dill_learn._estimators import Checkpoint, LatticeClassifier, LatticeRegressor, load
    from dill_learn._pyramid import Pyramid

__version__ = "0.1.0"
__all__ = [
    "Checkpoint",
    "CheckpointError",
    "LatticeClassifier",
    "LatticeRegressor",
    "Pyramid",
    "load",
]

# Names are imported when first used, so that `dill-learn --help` loads nothing heavy.
_HOMES = {
    "Checkpoint": "_estimators",
    "CheckpointError": "_checkpoint",
    "load": "_estimators",
    "LatticeClassifier": "_estimators",
    "LatticeRegressor": "_estimators",
    "Pyramid": "_pyramid",
}
_MODULES = ("baselines", "cells", "evaluate", "neighborhoods", "plot")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
