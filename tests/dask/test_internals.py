"""Dask's undocumented names: each still exists, and only one module uses them."""

import ast
import importlib
from operator import attrgetter
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest

import dill_learn

PACKAGE = Path(dill_learn.__file__).parent
EXPRESSIONS = "dask.dataframe.dask_expr"
NAMES = {
    "dask._task_spec": "convert_legacy_graph execute_graph",
    EXPRESSIONS: "new_collection",
    f"{EXPRESSIONS}._expr": "Blockwise are_co_aligned Expr._parameters Expr._meta Expr._lower "
    "Expr._layer Expr._divisions Expr._name Expr._projection_columns Expr.deterministic_token "
    "Expr.simplify Expr.lower_completely Projection Filter Drop DropnaFrame Partitions Sample "
    "ResetIndex Assign",
    f"{EXPRESSIONS}._repartition": "Repartition",
    f"{EXPRESSIONS}._shuffle": "SetIndex SortValues Shuffle",
    "distributed": "Client._instances Scheduler._instances",
    "distributed.core": "ConnectionPool clean_exception",
    "distributed.protocol": "to_serialize",
    "distributed.protocol.pickle": "dumps",
    "distributed.scheduler": "TaskState.suspicious TaskState.exception_blame TaskState.run_spec "
    "TaskState.has_lost_dependencies TaskState.worker_restrictions TaskState.loose_restrictions "
    "TaskState.retries TaskState.exception TaskState.traceback TaskState.who_wants "
    "WorkerState.last_seen Scheduler.transitions Scheduler.get_who_has "
    "Scheduler.client_desires_keys Scheduler.client_releases_keys TaskState.exception_text",
    "distributed.shuffle._core": "P2PBarrierTask.block_fusion",
    "distributed.stealing": "fast_tasks",
    "distributed.utils": "sync",
    "distributed.utils_comm": "gather_from_workers",
}
ATTRIBUTES = {
    "client": "_refcount_lock.release preloads._preloads.append",
    "scheduler": "handlers worker_ttl total_nthreads",
    "worker": "handlers rpc state.tasks memory_manager.memory_limit monitor.get_process_memory",
}
DOCUMENTED = {
    "dask", "dask.array", "dask.core", "dask.dataframe", "dask.dataframe.utils", "dask.sizeof",
    "dask.highlevelgraph", "dask.task_spec", "dask.typing", "dask.utils", "distributed",
}  # fmt: skip


def each(table):
    return [(owner, name) for owner, names in table.items() for name in names.split()]


@pytest.mark.parametrize(("module", "name"), each(NAMES))
def test_a_name_is_still_there(module, name):
    attrgetter(name)(importlib.import_module(module))


def test_attributes_are_still_there(client):
    def missing(owner, value):
        absent = []
        for name in ATTRIBUTES[owner].split():
            try:
                attrgetter(name)(value)
            except AttributeError:
                absent.append(f"{owner}.{name}")
        return absent

    on_workers = client.run(lambda dask_worker: missing("worker", dask_worker)).popitem()[1]
    assert (
        missing("client", client) + missing("scheduler", client.cluster.scheduler) + on_workers
        == []
    )


def test_from_pandas_keeps_its_frame_as_data():
    from dill_learn._dask.internals import pandas_behind

    table = pd.DataFrame({"a": [1, 2]})
    given, assigned = pandas_behind(dd.from_pandas(table, npartitions=1).assign(b=1))
    assert given.equals(table) and assigned == {"b"}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


def test_only_one_module_uses_them():
    private = {"_instances", "_refcount_lock", "_preloads", "expr", "memory_manager"}
    for path in PACKAGE.rglob("*.py"):
        tree = ast.parse(path.read_text())
        used = {
            (module, name)
            for module, name in imports(tree)
            if module.partition(".")[0] in ("dask", "distributed") and module not in DOCUMENTED
        }
        if path.name == "internals.py":
            listed = {(module, name.partition(".")[0]) for module, name in each(NAMES)}
            assert used <= listed
        else:
            attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
            assert not used and not attributes & private, path
