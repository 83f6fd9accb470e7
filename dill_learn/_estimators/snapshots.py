"""An estimator as one generation of a checkpoint, and back."""

import sys
from functools import partial
from typing import Any

from dill_learn._checkpoint import (
    CheckpointError,
    Folder,
    Generation,
    Record,
    ShardWriter,
    Trust,
    Writer,
    encode,
    mismatch,
)
from dill_learn._engine.model import Model
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import LocalStore, Store
from dill_learn._estimators.classifier import LatticeClassifier
from dill_learn._estimators.journal import Saved, journal_of
from dill_learn._estimators.regressor import LatticeRegressor
from dill_learn._format import parts

_PIECE_BYTES = 2**27


def writer_for(folder: Folder) -> Writer:
    def needed() -> set[int]:
        # Unless this module has been used, no cluster has anything to read from a checkpoint.
        saving = sys.modules.get("dill_learn._dask.saving")
        return saving.needed_generations(folder) if saving else set()

    return Writer(folder, needed)


def own_code(estimator: Any) -> list[Any]:
    """The classes and functions in an estimator's parameters, which its user plainly trusts."""
    return list(encode([type(estimator), estimator.get_params(deep=False)]).named.values())


def _records(estimator: Any, model: Model) -> dict[str, dict[str, Any]]:
    """All but the cells. The predictor's record can be read without the sample."""
    head, (cells, nbytes) = parts.split(model.head), model.size()
    return {
        "predictor": {
            "estimator": type(estimator),
            "parameters": estimator.get_params(deep=False),
            "metadata": vars(estimator).get("metadata_", {}),
            "size": {"cells": cells, "nbytes": nbytes},
            "predictor": head["predictor"],
        },
        "training": {"training": head["training"], "journal": journal_of(model)},
    }


def write(writer: Writer, estimator: Any, model: Model) -> None:
    head = _records(estimator, model)
    store = model.store
    if isinstance(store, LocalStore):
        generation = writer.save(head, partial(_write_pieces, store.shard))
    else:
        from dill_learn._dask import saving

        assert isinstance(store, saving.ClusterStore)
        generation = saving.save(writer, head, store, Trust(own_code(estimator)))
    _note(model, generation)
    writer.tidy()


def _write_pieces(shard: Shard, write_shard: ShardWriter) -> list[Record]:
    """A large local model is saved as several shards, so that small workers can load it."""
    n_pieces = 1 << (shard.nbytes // _PIECE_BYTES).bit_length()
    if n_pieces == 1:
        return [write_shard(shard, 0, 1)]
    return [write_shard(shard.piece(i, n_pieces), i, n_pieces) for i in range(n_pieces)]


def _note(model: Model, generation: Generation) -> None:
    location, rows = generation.folder.location, model.head.n_rows
    saved = Saved(location, generation.time, generation.number, rows, generation.sha256)
    model.journal = journal_of(model).noting(saved)


class Snapshot:
    """A generation whose head has been read. Its cells are read on request."""

    def __init__(self, generation: Generation, trust: Trust) -> None:
        self._generation, self._trust = generation, trust
        self._saved = generation.read(trust)
        self.metadata: dict[str, Any] = self._saved["metadata"]
        self.without_cells = Model(parts.join(self._saved), LocalStore(), self._saved["journal"])

    def model(self, on_cluster: bool) -> Model:
        """The whole model. With `on_cluster`, the active client's workers hold it, if any."""
        store: Store | None = None
        if on_cluster:
            from dill_learn._dask import saving

            store = saving.load(self._generation, self._trust)
        store = store or LocalStore(self._generation.loader(0, 1, self._trust)())
        model = Model(self.without_cells.head, store, self.without_cells.journal)
        _note(model, self._generation)
        return model

    def estimator(self, model: Model) -> LatticeClassifier | LatticeRegressor:
        kind = self._saved["estimator"]
        if not issubclass(kind, LatticeClassifier | LatticeRegressor):
            raise CheckpointError(f"The checkpoint holds a {kind.__name__}, not a lattice.")
        try:
            estimator = kind(**self._saved["parameters"])
        except TypeError as error:
            raise mismatch(kind.__name__, error) from error
        estimator._model, estimator.metadata_ = model, self.metadata
        return estimator
