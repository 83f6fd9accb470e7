"""What one round costs as the shards grow, with a span of rows for each shard.

    python -m benchmarks.routing [--shards 4 16 64 256]

The graph is that of a cluster with a worker for each shard. Two real workers run it, beside a
scheduler in a process of its own, whose CPU time is reported. Bytes are those of the results that
would pass between workers there.
"""

import argparse
import gc
import time
from typing import Any, NamedTuple

import dask
from distributed import Client, SchedulerPlugin

from benchmarks.clusters import generated, partition, separate_cluster, socket_bytes
from dill_learn import LatticeClassifier, Pyramid
from dill_learn._dask import rounds, routing, source_of
from dill_learn._dask.cluster import Cluster
from dill_learn._dask.graph import Graph
from dill_learn._dask.scheduler_plugin import WorkerInfo
from dill_learn._dask.shards import Lineage, Shards
from dill_learn._dask.spans import Spans
from dill_learn._engine import learner
from dill_learn._engine.feed import Feed, Loader
from dill_learn._engine.shard import Shard

SPAN_ROWS = 2000


class Cost(NamedTuple):
    tasks: int
    mail_bytes: int
    client_bytes: int
    scheduler_seconds: float


class Pretending(Cluster):
    """Reports many workers. Pins are loose, so the tasks of absent ones run on the real ones."""

    n_workers = 1
    tasks = 0

    def members(self) -> list[WorkerInfo]:
        addresses = [f"tcp://127.0.0.1:{k + 1}" for k in range(self.n_workers)]
        return [WorkerInfo(address, 1, 0, "running", 0.0) for address in addresses]

    def submit(self, graph: Graph, wanted: Any, priority: int = 0) -> Any:
        self.tasks += len(graph.tasks)
        return super().submit(graph, wanted, priority)


def routed_bytes(dask_scheduler: Any) -> int:
    """The bytes of every bundle that has been sorted out for another worker."""
    return dask_scheduler.plugins["tally"].nbytes


class Tally(SchedulerPlugin):
    name, nbytes = "tally", 0

    def transition(self, key: Any, start: str, finish: str, *_: Any, **details: Any) -> None:
        if finish == "memory" and key[0] == "lattice-sort":
            self.nbytes += details.get("nbytes", 0)


def one_round(client: Client, estimator: Any, n: int) -> Cost:
    head, cluster = estimator._model.head, Pretending(client)
    cluster.n_workers = n
    source = source_of(generated(n * SPAN_ROWS, SPAN_ROWS), None, None)
    found = learner.survey(estimator._model, head.reader, source, estimator._settings())
    feed = Feed(source, Loader(found.reader, head.classes), found.receipts, 0)
    shards = Shards.loading(cluster, [Shard] * n, Lineage())
    direct = rounds.Direct(head.plan, Spans(feed, cluster, head.plan), shards)
    client.register_plugin(Tally())
    client.run_on_scheduler(gc.collect)
    cluster.tasks, started = 0, client.run_on_scheduler(time.process_time)
    with socket_bytes() as moved:
        _, stop = direct.next(shards, 0)
    seconds = client.run_on_scheduler(time.process_time) - started
    direct.close()
    assert stop == feed.n_rows
    mail_bytes = client.run_on_scheduler(routed_bytes)
    client.unregister_scheduler_plugin(Tally.name)
    return Cost(cluster.tasks, mail_bytes, sum(moved.values()), seconds)


def graph_tasks(n: int) -> int:
    """The tasks of such a round, counted without running it."""
    graph = Graph()
    routing.deliver(graph, [graph.add("route", int) for _ in range(n)], [*map(str, range(n))])
    return len(graph.tasks) + 2 * n


def run(client: Client, counts: list[int]) -> dict[int, Cost]:
    model = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=2, replan=False))
    model.fit(partition(0, 10_000), "target")
    with dask.config.set({"dill_learn.task-rows": 1}):
        one_round(client, model, 2)  # Everything is imported on first use.
        return {n: one_round(client, model, n) for n in counts}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shards", type=int, nargs="+", default=[4, 16, 64, 256])
    with separate_cluster(2, "4GB") as client:
        costs = run(client, parser.parse_args().shards)
    print("| Shards | Tasks | Between workers | Through the client | Scheduler CPU |")
    print("|--:|--:|--:|--:|--:|")
    for n, (tasks, sent, own, seconds) in costs.items():
        print(f"| {n} | {tasks:,} | {sent / 1e6:.1f} MB | {own / 1e6:.2f} MB | {seconds:.2f} s |")
    print("\nTasks for", ", ".join(f"{n:,} workers: {graph_tasks(n):,}" for n in (100, 1000)))
