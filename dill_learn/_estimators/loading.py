"""A checkpoint as an estimator: whole, for an update, or without its cells."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dill_learn._engine.model import Model
from dill_learn._engine.store import LocalStore
from dill_learn._estimators.classifier import LatticeClassifier
from dill_learn._estimators.regressor import LatticeRegressor
from dill_learn._estimators.routing import restore_requests
from dill_learn._format import parts
from dill_learn._format.errors import CheckpointError, mismatch, parsing
from dill_learn._format.names import Trust


def load(
    path: str | os.PathLike[str],
    *,
    generation: int | str | None = None,
    trusted: Iterable[Any] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> LatticeClassifier | LatticeRegressor:
    """Open a checkpoint, verifying every file, as an estimator that can predict and learn more.

    With an active `Client` the workers read the cells, however many there are. Otherwise the
    whole model is read into this process.

    Parameters
    ----------
    path : path or fsspec URL
    generation : int, str or "previous", optional
        An earlier save, by number or tag. "previous" is the model before the last call or save.
    trusted : list of classes, functions or their dotted names
        Code from outside the allow-list that the checkpoint may use, such as your own cell.
    storage_options : dict, optional
        For the URL's file system, such as credentials.

    Raises
    ------
    FileNotFoundError
        If nothing has been saved there.
    CheckpointError
        If a file is damaged, the format is newer, or a type is not trusted.

    Examples
    --------
    >>> from dill_learn import LatticeRegressor, load
    >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
    >>> LatticeRegressor().fit(X, y).save("model.zarr")
    >>> load("model.zarr").partial_fit([[5]], [30]).n_samples_seen_
    5
    """
    from dill_learn._checkpoint import open_folder, open_generation
    from dill_learn._estimators import snapshots

    folder = open_folder(path, storage_options)
    newest = None if generation is None else snapshots.latest_if_whole(folder)
    saved = open_generation(folder, generation)
    snapshot = snapshots.Snapshot(saved, Trust(trusted))
    model = snapshot.model("distributed" in sys.modules, saved if generation is None else newest)
    return _estimator(snapshot.saved, model)


@contextmanager
def loaded_for_update(
    path: str, generation: int | str | None = None
) -> Iterator[LatticeClassifier | LatticeRegressor]:
    """`load`, with every other writer refused until the block ends, so that no update is lost."""
    from dill_learn._checkpoint import open_folder, open_generation
    from dill_learn._estimators import snapshots

    folder = open_folder(path)
    open_generation(folder, generation)  # A wrong path gets the error of `load`, and no lock.
    with snapshots.writer_for(folder):
        yield load(path, generation=generation)


@dataclass
class _WithoutCells(Model):
    saved_size: tuple[int, int] = (0, 0)

    def size(self) -> tuple[int, int]:
        return self.saved_size


def load_to_describe(path: str) -> LatticeClassifier | LatticeRegressor:
    """An estimator that can only say what it is: neither its cells nor its sample are read."""
    from dill_learn._checkpoint import open_folder, open_generation

    generation = open_generation(open_folder(path))
    if not generation.summary:  # In format 1, only the cells tell their size.
        return load(path)
    saved = generation.read(Trust(), ("predictor",))
    with parsing("The checkpoint's predictor"):
        state = parts.join(saved | {"training": {"planner": None}})
        size = generation.summary["cells"], generation.summary["nbytes"]
    return _estimator(saved, _WithoutCells(state, LocalStore(), saved_size=size))


@parsing("The checkpoint's estimator")
def _estimator(saved: dict[str, Any], model: Model) -> LatticeClassifier | LatticeRegressor:
    kind = saved["estimator"]
    if not issubclass(kind, LatticeClassifier | LatticeRegressor):
        raise CheckpointError(f"The checkpoint holds a {kind.__name__}, not a lattice.")
    try:
        estimator = kind(**saved["parameters"])
        restore_requests(estimator, saved.get("requests", {}))
    except TypeError as error:
        raise mismatch(kind.__name__, error) from error
    estimator._model, estimator.metadata_ = model, saved["metadata"]
    return estimator
