"""`save`, and the hook through which a call saves as it learns."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import pandas as pd

from dill_learn._core.warn import warn
from dill_learn._engine.access import access_to
from dill_learn._engine.calls import Saver
from dill_learn._engine.journal import BATCH, ROWS, STATE, Saved, journal_of
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.transaction import Transaction, whole_model
from dill_learn._estimators.fitted import ModelHolder

_STATES = ("learned", "unlearned", "stopped", "doubtful")


@dataclass(frozen=True, repr=False)
class Checkpoint:
    """A place for `checkpoint=`, with options. A plain path or URL stands for the defaults.

    Parameters
    ----------
    path : path or URL
    every : float, optional
        Seconds of learning between saves; 0 saves after every round. By default, saves are
        spaced so that they take about a tenth of the time, and are at least 5 seconds apart.
    keep : int, optional
        How many of the latest generations to keep, beside the tagged ones. The checkpoint
        remembers this for later saves of any kind. At first it is 2.
    storage_options, trusted
        As for `load`. Classes among the estimator's own parameters are trusted already.

    Examples
    --------
    >>> from dill_learn import Checkpoint, LatticeRegressor, load
    >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
    >>> model = LatticeRegressor().fit(X, y, checkpoint=Checkpoint("model.zarr", keep=12))
    >>> load("model.zarr").n_samples_seen_
    4
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    every: float | None = None
    keep: int | None = None
    storage_options: Mapping[str, Any] | None = None
    trusted: Iterable[Any] = ()

    def __post_init__(self) -> None:
        if not (self.every is None or (isinstance(self.every, Real) and self.every >= 0)):
            raise ValueError(f"every must be None, or 0 or more seconds, not {self.every!r}.")
        if self.keep is not None:
            from dill_learn._checkpoint import check_keep

            check_keep(self.keep)
            object.__setattr__(self, "keep", int(self.keep))

    def __repr__(self) -> str:
        # The storage options are left out, since they may hold a password.
        keep = "" if self.keep is None else f", keep={self.keep!r}"
        return f"Checkpoint({self.path!r}, every={self.every!r}{keep})"


class Persistent(ModelHolder):
    """The estimators' side of checkpoints. Zarr is imported only when one is used."""

    def save(
        self,
        path: str | os.PathLike[str] | Checkpoint,
        *,
        tag: str | None = None,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Write the model to a Zarr checkpoint, from which `load` can go on learning.

        A checkpoint that is there already stays whole until this one is, and is then kept as
        the previous generation. Any other folder with files in it is refused. So is a
        checkpoint that another writer has saved to since this model was loaded from it.

        Parameters
        ----------
        path : path, fsspec URL or Checkpoint
            If the model is on a cluster, every worker must be able to write there.
        tag : str, optional
            A name for `load(path, generation=tag)`. The generation is kept for as long as it has
            one. A tag that is in use moves here, unless every call since `load` was a repeat.
        overwrite : bool
            Replace what another writer has saved meanwhile.
        storage_options : dict, optional
            For the URL's file system, such as credentials. They are not saved.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor, load
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> LatticeRegressor().fit(X, y).save("model.zarr", tag="first")
        >>> load("model.zarr", generation="first").n_samples_seen_
        4
        """
        from dill_learn._checkpoint import check_tag, open_folder
        from dill_learn._estimators import snapshots

        if tag is not None:
            check_tag(tag)
        options = path if isinstance(path, Checkpoint) else Checkpoint(path)
        folder = open_folder(options.path, storage_options or options.storage_options)
        with whole_model(self) as whole:
            model = self._required(whole)
            model.store = model.store.reachable()
            with snapshots.writer_for(folder) as writer:
                newest = snapshots.latest_if_whole(folder)
                if not overwrite:
                    snapshots.refuse_overwriting(newest, self, model)
                # A job that is run again may hold later rows now than when it set its tag.
                tagged = (
                    writer.tags.get(tag) if tag and journal_of(model).changed is False else None
                )
                if newest and tagged not in (None, newest.number):
                    warn(f"No rows were new, so the tag {tag!r} stays on generation {tagged}.")
                    tag = None
                snapshots.write(writer, self, model, tag, options.keep)

    @property
    def batches_(self) -> pd.DataFrame:
        """The batches that the model holds, and those that it has taken out, oldest first.

        The columns are `batch_id` (None without one), `rows` and `state`: "learned", "unlearned",
        "stopped" for a call that can go on, or "doubtful" if the model holds only some of its rows.
        """
        journal = journal_of(self._required(access_to(self).published))
        lines = pd.DataFrame(journal.lines[:, [BATCH, STATE, ROWS]].astype(int))
        rows = lines.groupby([0, 1])[2].sum()
        return pd.DataFrame(
            {
                "batch_id": pd.Series([journal.ids.get(n) for n, _ in rows.index], dtype=object),
                "rows": rows.to_numpy(),
                "state": [_STATES[state] for _, state in rows.index],
            }
        )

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
