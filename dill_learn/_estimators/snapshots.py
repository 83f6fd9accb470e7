"""An estimator as one generation of a checkpoint, and back."""

import json
import reprlib
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from dill_learn._checkpoint import (
    CheckpointError,
    Folder,
    Generation,
    Record,
    ShardWriter,
    Trust,
    Writer,
    encode,
    latest,
)
from dill_learn._checkpoint.folder import token
from dill_learn._engine.journal import Journal, Saved, journal_of
from dill_learn._engine.model import Model
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import LocalStore, Store
from dill_learn._estimators.routing import requests_of
from dill_learn._format import parts
from dill_learn._format.errors import parsing
from dill_learn._format.format_2.completion import complete

_PIECE_BYTES = 2**27
_NOTE_CHARACTERS = 1000


_WRITERS: dict[tuple[int, str], Writer] = {}  # By thread and place.
# An estimator knows its own saves by this, even one that it never saw the end of.
_TOKENS: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()


@contextmanager
def writer_for(folder: Folder) -> Iterator[Writer]:
    """The right to write. A thread that has it already, as from a load to a save, keeps it."""
    key = threading.get_ident(), folder.location
    if key in _WRITERS:
        yield _WRITERS[key]
        return
    with Writer(folder) as _WRITERS[key]:
        try:
            yield _WRITERS[key]
        finally:
            del _WRITERS[key]


def latest_if_whole(folder: Folder) -> Generation | None:
    """None for a damaged checkpoint too, which a save may be about to repair."""
    try:
        return latest(folder)
    except CheckpointError:
        return None


def refuse_overwriting(generation: Generation | None, estimator: Any, model: Model) -> None:
    """Refuse if this, the latest generation, came after the model was loaded or saved there."""
    if generation is None or generation.summary.get("writer", "") == _TOKENS.get(estimator):
        return
    location = generation.folder.location
    for save in journal_of(model).saves:
        if save.location == location and save.latest not in (None, generation.version):
            raise CheckpointError(
                f"Generation {generation.number} was saved to {location} by another writer since "
                "this model was loaded or saved, and would be lost. Nothing was saved. Make your "
                "change again on the latest model, as in load(path).partial_fit(...).save(path). "
                "To replace that model on purpose, pass overwrite=True to save."
            )


def own_code(estimator: Any) -> list[Any]:
    """The classes and functions in an estimator's parameters, which its user plainly trusts."""
    return list(encode([type(estimator), estimator.get_params(deep=False)]).named.values())


def _records(estimator: Any, model: Model) -> dict[str, dict[str, Any]]:
    """All but the cells. The predictor's record can be read without the sample."""
    state = parts.split(model.state)
    return {
        "predictor": {
            "estimator": type(estimator),
            "parameters": estimator.get_params(deep=False),
            "requests": requests_of(estimator),
            "metadata": vars(estimator).get("metadata_", {}),
            "predictor": state["predictor"],
        },
        "training": {"training": state["training"], "journal": journal_of(model)},
    }


def plain_notes(metadata: dict[Any, Any]) -> dict[str, Any]:
    """Notes as JSON, for listings. Any other value, or a long one, becomes a short text."""
    return {str(name): _plain(value) for name, value in metadata.items()}


def _plain(value: Any) -> Any:
    with suppress(TypeError, ValueError):
        text = json.dumps(value, allow_nan=False, default=_scalar)
        if len(text) <= _NOTE_CHARACTERS:
            return json.loads(text)
    return reprlib.repr(value)


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def write(
    writer: Writer, estimator: Any, model: Model, tag: str | None = None, keep: int | None = None
) -> None:
    state, (cells, nbytes) = _records(estimator, model), model.size()
    summary = {
        "rows": model.state.n_rows,
        "cells": cells,
        "nbytes": nbytes,
        "notes": plain_notes(state["predictor"]["metadata"]),
        "partial": journal_of(model).stopped,
        "content": journal_of(model).content,
        "writer": _TOKENS.setdefault(estimator, token()),
    }
    save = partial(writer.save, state, summary=summary, tag=tag, keep=keep)
    store = model.store
    if isinstance(store, LocalStore):
        generation = save(partial(_write_pieces, store.shard))
    else:
        from dill_learn._dask import ClusterStore

        assert isinstance(store, ClusterStore)
        generation = save(store.map)  # No cell passes through this process.
        # The workers are running this code already, so reading it back needs no one's leave.
        names = {name for record in generation.shards for name in record.names}
        trust = Trust(own_code(estimator)).including(names)
        store.rebase(generation.loaders(trust), generation.folder.location)
    _note(model, generation, generation)
    writer.tidy()


def _write_pieces(shard: Shard, write_shard: ShardWriter) -> list[Record]:
    """A large local model is saved as several shards, so that small workers can load it."""
    n_pieces = 1 << (shard.nbytes // _PIECE_BYTES).bit_length()
    if n_pieces == 1:
        return [write_shard(shard, 0, 1)]
    return [write_shard(shard.piece(i, n_pieces), i, n_pieces) for i in range(n_pieces)]


def _note(model: Model, generation: Generation, newest: Generation | None) -> None:
    location, rows = generation.folder.location, model.state.n_rows
    saved = Saved(
        location,
        generation.time,
        generation.number,
        rows,
        generation.version,
        newest.version if newest else None,
    )
    model.journal = journal_of(model).noting(saved)


class Snapshot:
    """A generation whose state has been read. Its cells are read on request."""

    @parsing("The checkpoint's predictor or training state")
    def __init__(self, generation: Generation, trust: Trust) -> None:
        self._generation, self._trust = generation, trust
        self.saved = generation.read(trust)
        self.metadata: dict[str, Any] = {**self.saved["metadata"]}
        self.without_cells = Model(parts.join(self.saved), LocalStore(), self.saved["journal"])
        if not isinstance(self.saved["journal"], Journal):
            raise TypeError("it has no journal")

    def model(self, on_cluster: bool, newest: Generation | None) -> Model:
        """The whole model. With `on_cluster`, the active client's workers hold it, if any.

        newest : the checkpoint's latest generation, which a save of this model may replace.
        """
        store: Store | None = None
        if on_cluster:
            from dill_learn._dask import loaded

            loaders = partial(self._generation.loaders, self._trust)
            store = loaded(loaders, self._generation.folder.location)
        store = store or LocalStore(self._generation.loader(0, 1, self._trust)())
        model = Model(self.without_cells.state, store, self.without_cells.journal)
        with parsing("The checkpoint's model"):
            complete(model)
        _note(model, self._generation, newest)
        return model
