"""`save`, and the hook through which a call saves as it learns."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from dill_learn._engine.calls import Saver
from dill_learn._engine.journal import Saved, journal_of
from dill_learn._engine.learner import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.transaction import Transaction, whole_model
from dill_learn._estimators.fitted import Fitted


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


class Persistent(Fitted):
    """The estimators' side of checkpoints. Zarr is imported only when one is used."""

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

        with whole_model(self) as whole:
            model = self._required(whole)
            model.store = model.store.reachable()
            with snapshots.writer_for(open_folder(path, storage_options)) as writer:
                snapshots.write(writer, self, model)

    @property
    def _last_saved(self) -> Saved | None:
        """The checkpoint that this model was last saved to or loaded from."""
        saves = journal_of(self._fitted).saves
        return saves[-1] if saves else None

    def _saver(
        self, checkpoint: Any, transaction: Transaction, source: Source, settings: Settings
    ) -> AbstractContextManager[Saver | None]:
        """The saver of a call. If the checkpoint has gone on from the draft, it takes its place."""
        if checkpoint is None:
            return nullcontext()
        from dill_learn._estimators.resuming import saver_for

        options = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        return saver_for(self, transaction, source, settings, options)
