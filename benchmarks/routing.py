"""What one round costs as the shards grow, and a projection from that to 1,000 workers.

    python -m benchmarks.routing [--shards 16 64 256]

The graph is that of a cluster with a worker for each shard, and a span for each worker. Two real
workers run it, beside a scheduler in a process of its own. Bytes are those of the bundles that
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
from dill_learn._engine.feed import Feed, Loader
from dill_learn._engine.learning import surveying
from dill_learn._engine.shard import Shard

SPAN_ROWS = 2000
# What the projection takes for granted: the longest span, in partitions of a million rows.
PARTS, PART_ROWS, MAIL_BYTES, BYTES_A_SECOND = 16, 1_000_000, 250e6, 1e9


class Cost(NamedTuple):
    """Seconds are CPU time."""

    tasks: int
    mail_bytes: int
    client_bytes: int
    scheduler_seconds: float
    client_seconds: float
    worker_seconds: float


class Pretending(Cluster):
    """Reports many workers. Pins are loose, so the tasks of absent ones run on the real ones."""

    n_workers = 1
    tasks = 0

    def members(self) -> list[WorkerInfo]:
        return [WorkerInfo(f"absent-{k}", 1, 0, "running", 0.0) for k in range(self.n_workers)]

    def submit(self, graph: Graph, wanted: Any, priority: int = 0) -> Any:
        self.tasks += len(graph.tasks)
        return super().submit(graph, wanted, priority)


def routed_bytes(dask_scheduler: Any) -> int:
    return dask_scheduler.plugins["tally"].nbytes


class Tally(SchedulerPlugin):
    name, nbytes = "tally", 0

    def transition(self, key: Any, start: str, finish: str, *_: Any, **details: Any) -> None:
        if finish == "memory" and key[0] == "lattice-collect":
            self.nbytes += details.get("nbytes", 0)


def _clocks(client: Client) -> tuple[float, float, float]:
    workers = sum(client.run(time.process_time).values())
    return client.run_on_scheduler(time.process_time), time.process_time(), workers


def one_round(client: Client, estimator: Any, n: int, parts: int = 1) -> Cost:
    """With `n` workers, each of whose spans has this many partitions."""
    state, cluster = estimator._model.state, Pretending(client)
    cluster.n_workers = n
    source = source_of(generated(n * SPAN_ROWS, SPAN_ROWS // parts), None, None)
    found = surveying.survey(estimator._model, state.reader, source, estimator._settings())
    feed = Feed(source, Loader(found.reader, state.classes), found.receipts, 0)
    shards = Shards.loading(cluster, [Shard] * n, Lineage())
    with dask.config.set({"dill_learn.task-rows": SPAN_ROWS}):
        direct = rounds.DirectRounds(state.plan, Spans(feed, cluster, state.plan), shards)
    client.register_plugin(Tally())
    client.run_on_scheduler(gc.collect)
    cluster.tasks, started = 0, _clocks(client)
    with socket_bytes() as moved:
        _, stop = direct.next(shards, 0)
    seconds = [now - then for now, then in zip(_clocks(client), started, strict=True)]
    direct.close()
    assert stop == feed.n_rows
    mail_bytes = client.run_on_scheduler(routed_bytes)
    client.unregister_scheduler_plugin(Tally.name)
    return Cost(cluster.tasks, mail_bytes, sum(moved.values()), *seconds)


def graph_tasks(n: int) -> int:
    """The tasks of such a round, counted without running it."""
    graph = Graph()
    routing.deliver(graph, [graph.add("route", int) for _ in range(n)], [*map(str, range(n))])
    return len(graph.tasks) + 2 * n


def run(client: Client, counts: list[int], parts: int = 1) -> dict[int, Cost]:
    model = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=2, replan=False))
    model.fit(partition(0, 10_000), "target")
    one_round(client, model, 2)  # Everything is imported on first use.
    return {n: one_round(client, model, n, parts) for n in counts}


def seconds_a_row() -> float:
    """What a worker spends on a row, at the defaults."""
    model = LatticeClassifier(n_jobs=1, progress=False).fit(partition(0, 250_000), "target")
    rows, started = partition(1, PART_ROWS), time.process_time()
    model.partial_fit(rows, "target")
    return (time.process_time() - started) / PART_ROWS


def project(n: int, cost: Cost, row_seconds: float) -> None:
    """As if nothing overlapped: workers wait for the client, then the scheduler, then the
    messages."""
    central = (cost.scheduler_seconds + cost.client_seconds) / n
    # All the workers' time is charged to their requests, of which only half left a process.
    request = 2 * cost.worker_seconds / n**2
    summing = PARTS * PART_ROWS * row_seconds + MAIL_BYTES / BYTES_A_SECOND
    print(
        f"\nA projection, not a measurement. From {n} workers with {PARTS} partitions a span: "
        f"{central * 1e3:.1f} ms a worker\nin the scheduler and the client, {request * 1e3:.2f} ms "
        f"a request, and {row_seconds * 1e6:.2f} µs a row.\n"
    )
    print("| Workers | Tasks a round | Summing | Coordinating | Requests | Million rows a second |")
    print("|--:|--:|--:|--:|--:|--:|")
    rates = {}
    for w in (100, 1000):
        rates[w] = w * PARTS * PART_ROWS / (summing + w * (central + request))
        seconds = " | ".join(f"{s:.1f} s" for s in (summing, w * central, w * request))
        print(f"| {w:,} | {graph_tasks(w):,} | {seconds} | {rates[w] / 1e6:,.0f} |")
    print(f"\n1,000 workers would be {rates[1000] / rates[100]:.1f} times as fast as 100.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shards", type=int, nargs="+", default=[16, 64, 256])
    with separate_cluster(2, "4GB") as client:
        costs = run(client, parser.parse_args().shards, PARTS)
    print("| Shards | Tasks | Between workers | Through the client | Scheduler CPU | Client CPU |")
    print("|--:|--:|--:|--:|--:|--:|")
    for n, cost in costs.items():
        sizes = f"{cost.mail_bytes / 1e6:.1f} MB | {cost.client_bytes / 1e6:.2f} MB"
        seconds = f"{cost.scheduler_seconds:.2f} s | {cost.client_seconds:.2f} s"
        print(f"| {n} | {cost.tasks:,} | {sizes} | {seconds} |")
    project(max(costs), costs[max(costs)], seconds_a_row())
