"""Learning in one process, on copies of the cells that a call reaches."""

import numpy as np

from dill_learn._core.jit import Floats1, Keys1, Rows1
from dill_learn._engine.batch import Batch
from dill_learn._grid import blending
from dill_learn._grid.space import Sites
from dill_learn._grid.tables import CellTable, lessons_of, support_of
from dill_learn._grid.trainer import Trainer, stamp_of
from dill_learn.cells import Vector


class Staging:
    """Holds the changed cells and tally apart, so that a refusal leaves the model as it was."""

    def __init__(self, trainer: Trainer, source: CellTable, tally: Floats1, budget: int) -> None:
        self.trainer, self.source, self.budget = trainer, source, budget
        self.cells, self.tally = trainer.runner.new_table(), tally.copy()
        self._n_cells, self._other_bytes = len(source), source.model_bytes
        self._pending = np.zeros((0, 0))

    def learn(self, rows: Batch, sites: Sites) -> None:
        """Learn a run of whole batches."""
        rules, cells = self.trainer.rules, self._borrow(sites.keys)
        if type(rules.cell) is Vector and rules.max_rounds == 1:
            gains = rules.targets._gains(sites.starts, sites.similarity)
            if gains is not None:
                return self._learn_vectors(rows, sites, cells, gains)
        for start in range(0, len(rows), rules.batch_size):
            stop = min(start + rules.batch_size, len(rows))
            items = slice(sites.starts[start], sites.starts[stop])
            part = Sites(
                sites.starts[start : stop + 1] - sites.starts[start],
                sites.keys[items],
                sites.similarity[items],
                sites.features[start:stop],
            )
            self._learn_batch(rows.slice(start, stop), part, cells[items])

    def finish(self) -> None:
        if not (np.isfinite(self.cells.values).all() and np.isfinite(self.tally).all()):
            raise self.trainer.diverged()

    def _borrow(self, keys: Keys1) -> Rows1:
        """Each key's row here. Room is checked before any is taken."""
        cells, had = self.cells, len(self.cells)
        rows = cells.index.insert(keys)
        theirs = self.source.find(cells.keys[had:])
        known = np.flatnonzero(theirs >= 0)
        self._n_cells += len(theirs) - len(known)
        self._check_room()
        cells.catch_up()
        before = cells.model_bytes
        cells.assign(had + known, self.source, theirs[known])
        self._other_bytes -= cells.model_bytes - before
        return rows

    def _check_room(self) -> None:
        model_bytes = self._other_bytes + self.cells.model_bytes
        self.trainer.check_room(self._n_cells, model_bytes, self.budget)

    def _learn_batch(self, batch: Batch, sites: Sites, rows: Rows1) -> None:
        trainer, runner, cells = self.trainer, self.trainer.runner, self.cells
        task = trainer.task(batch, sites.starts, sites.similarity, self.tally)
        owners = sites.owners()
        lessons = lessons_of(cells, rows, owners, sites.features, task.weight, trainer.rules.seed)
        runner.begin(cells, lessons, stamp_of(batch))
        errors: list[float] = []
        while not errors or trainer.repeats(errors):
            outputs = runner.answer(cells, rows, owners, sites.features)
            targets, error = trainer.targets(task, support_of(cells.sums, rows), outputs)
            runner.teach(cells, lessons, targets, stamp_of(batch))
            errors.append(error)
        if cells.model_bytes:
            self._check_room()

    def _learn_vectors(self, batch: Batch, sites: Sites, rows: Rows1, gains: Floats1) -> None:
        trainer, table = self.trainer, self.cells.sums
        if len(self._pending) < len(table):
            self._pending = np.zeros((len(table), 1 + trainer.n_outputs))
        sound = blending.learn_vectors(
            table,
            self._pending,
            self.tally,
            rows,
            sites.starts,
            sites.similarity,
            gains,
            trainer.wanted(batch),
            np.ascontiguousarray(batch.weight),
            stamp_of(batch),
            trainer.rules.batch_size,
            trainer.borrows,
        )
        if not sound:
            raise trainer.diverged()
