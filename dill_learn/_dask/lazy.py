"""Lazy answers: collections that line up with the one that was asked about."""

from typing import Any

import dask.array as da
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef
from distributed import futures_of

from dill_learn._core.warn import warn
from dill_learn._dask import internals, settings
from dill_learn._dask.alignment import check_collection
from dill_learn._dask.answers import Asking, Predicting
from dill_learn._dask.blocks import is_frame, whole_rows
from dill_learn._dask.cluster import Cluster, active_client
from dill_learn._dask.graph import PREFIX, Graph
from dill_learn._dask.source import empty_like
from dill_learn._engine.outputs import ResultSpec
from dill_learn._engine.store import Store


def lazy_answer(store: Store, spec: ResultSpec, X: Any) -> Any:
    """The answer for each row of a collection, from the cells as they are now."""
    check_collection("X", X)
    table = empty_like(X)
    if table is not None:
        for note in spec.reader.features(table).notes:
            warn(note)
    client = active_client() or next((f.client for f in futures_of(X) if f.client), None)
    asking = Asking.of(store, None if client is None else Cluster(client))
    task = _Task(asking, Predicting(spec, settings.size("task-size")))
    return internals.mapped(X, task) if is_frame(X) else _array(whole_rows(X), task)


class _Task:
    """A question put to one version of a model. It is opaque to Dask, which never hashes it."""

    prefix = f"{PREFIX}predict"

    def __init__(self, asking: Asking, job: Predicting) -> None:
        self.asking, self.job = asking, job

    def __dask_tokenize__(self) -> str:
        return self.asking.token

    def empty(self, index: Any) -> Any:
        return self.job.close(index, [])

    def tasks(self, name: str, blocks: list[Any], keys: list[Any]) -> dict[Any, Any]:
        graph = Graph(name)
        self.asking.add_to(graph, self.job, [TaskRef(key) for key in blocks], keys)
        return graph.tasks


def _array(X: Any, task: _Task) -> da.Array:
    spec, name = task.job.spec, f"{task.prefix}-{task.asking.token}"
    widths = () if spec.columns is None else ((len(spec.columns),),)
    keys = [(name, i, *(0 for _ in widths)) for i in range(X.numblocks[0])]
    tasks = task.tasks(name, list(flatten(X.__dask_keys__())), keys)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[X])
    return da.Array(graph, name, (X.chunks[0], *widths), meta=spec.nothing())
