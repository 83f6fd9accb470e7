"""`save` and `load`, and the hook through which a call saves as it learns."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from dill_learn._engine import learner
from dill_learn._engine.model import Model
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey
from dill_learn._estimators.journal import Saved, content_of, journal_of, mark_of, unfinished

if TYPE_CHECKING:
    from dill_learn._estimators.classifier import LatticeClassifier
    from dill_learn._estimators.regressor import LatticeRegressor

Learn = Callable[[Model, Source, Survey, learner.Settings, Sequence[learner.Watcher]], None]


@dataclass(frozen=True, repr=False)
class Checkpoint:
    """A place for `checkpoint=`, with options. A plain path or URL stands for the defaults.

    Parameters
    ----------
    path : path or URL
    every : float, optional
        Seconds of learning between saves; 0 saves after every round. By default, saves are
        spaced so that they take about a tenth of the time, and are at least 5 seconds apart.
    storage_options, trusted
        As for `load`. Classes among the estimator's own parameters are trusted already.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    every: float | None = None
    storage_options: Mapping[str, Any] | None = None
    trusted: Iterable[Any] = ()

    def __post_init__(self) -> None:
        if not (self.every is None or (isinstance(self.every, Real) and self.every >= 0)):
            raise ValueError(f"every must be None, or 0 or more seconds, not {self.every!r}.")

    def __repr__(self) -> str:
        # The storage options are left out, since they may hold a password.
        return f"Checkpoint({self.path!r}, every={self.every!r})"


class Persistent:
    """The estimators' side of checkpoints. Zarr is imported only when one is used."""

    if TYPE_CHECKING:

        @property
        def _fitted(self) -> Model: ...

    def save(
        self, path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write the model to a Zarr checkpoint, from which `load` can go on learning.

        A checkpoint that is there already stays whole until this one is, and is then kept as
        the previous generation. Any other folder with files in it is refused.

        Parameters
        ----------
        path : path or fsspec URL
            If the model is on a cluster, every worker must be able to write there.
        storage_options : dict, optional
            For the URL's file system, such as credentials. They are not saved.
        """
        from dill_learn._checkpoint import open_folder
        from dill_learn._estimators import snapshots

        model = self._fitted
        with snapshots.writer_for(open_folder(path, storage_options)) as writer:
            snapshots.write(writer, self, model)

    @property
    def _last_saved(self) -> Saved | None:
        """The checkpoint that this model was last saved to or loaded from."""
        saves = journal_of(self._fitted).saves
        return saves[-1] if saves else None

    @contextmanager
    def _learn_saving(
        self, model: Model, source: Source, checkpoint: Any
    ) -> Iterator[tuple[Model, Learn]]:
        """The model that a call goes on from, which may be the checkpoint's, and how it learns."""
        if checkpoint is None:
            yield model, _learn_noting
            return
        from dill_learn._estimators.resuming import resumable

        options = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        with resumable(self, model, source, options) as call:
            yield call.model, call.learn


def _learn_noting(
    model: Model,
    source: Source,
    found: Survey,
    settings: learner.Settings,
    watchers: Sequence[learner.Watcher],
) -> None:
    """Learn without a checkpoint, leaving a trace by which a later one can know the model."""
    if found.n_rows and unfinished(model):
        model.head.planner.interrupted()
    journal, before = journal_of(model), mark_of(model)
    try:
        learner.learn(model, source, found, settings, watchers)
    finally:
        if mark_of(model) != before:
            content = (journal.content + content_of(found.receipts)) % 2**64
            model.journal = replace(journal, content=content)


def load(
    path: str | os.PathLike[str],
    *,
    generation: int | str | None = None,
    trusted: Iterable[Any] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> "LatticeClassifier | LatticeRegressor":
    """Open a checkpoint, verifying every file, as an estimator that can predict and learn more.

    With an active `Client` the workers read the cells, however many there are. Otherwise the
    whole model is read into this process.

    Parameters
    ----------
    path : path or fsspec URL
    generation : int or "previous", optional
        An earlier save. By default, the latest.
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
    """
    from dill_learn._checkpoint import Trust, open_folder, open_generation
    from dill_learn._estimators import snapshots

    saved = open_generation(open_folder(path, storage_options), generation)
    snapshot = snapshots.Snapshot(saved, Trust(trusted))
    return snapshot.estimator(snapshot.model(on_cluster="distributed" in sys.modules))
