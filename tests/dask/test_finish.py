"""What a planner sees of the cells at the end of a call."""

import numpy as np

from dill_learn._engine.shard import Shard
from dill_learn._pyramid.planner import PyramidPlanner
from tests.dask.support import classifier, frame_of


def test_finish_fetches_copies_of_the_cells_of_all_rows(anywhere, monkeypatch):
    planned = classifier().fit(frame_of(4).compute(), "y")
    tables = Shard.join(planned._model.store.shards()).tables
    wanted = {name: np.append(table.keys[::3], np.uint64(5)) for name, table in tables.items()}
    seen = []

    def finish(planner, plan, context):
        seen.append((context.fetch(wanted), context))
        for table in context.fetch(wanted).tables.values():
            table.sums[:] = 0
        return planner, plan

    monkeypatch.setattr(PyramidPlanner, "finish", finish)
    model = planned.empty_copy().partial_fit(frame_of(4), "y")
    ((cells, context),) = seen
    assert (context.rows_before, context.new_rows) == (0, 2000)
    for name, table in tables.items():
        for found in (cells.tables[name], model._model.store.fetch(wanted).tables[name]):
            assert len(found) == len(table.keys[::3])
            np.testing.assert_allclose(found.sums[found.find(wanted[name][:-1])], table.values[::3])
