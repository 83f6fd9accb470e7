"""What the server tells Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector

from dill_learn._server.reloading import WatchedExport

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)


class Metrics(Collector):
    """No label holds anything that a client sent."""

    def __init__(self, export: WatchedExport) -> None:
        self._export = export
        self.registry = registry = CollectorRegistry()
        self._requests = Counter(
            "dill_learn_requests", "Requests to /predict.", ["status"], registry=registry
        )
        self._rows = Counter("dill_learn_rows", "Rows answered.", registry=registry)
        self._seconds = Histogram(
            "dill_learn_request_seconds", "Time to answer.", buckets=_SECONDS, registry=registry
        )
        self._answered = self._requests.labels(200)
        ProcessCollector(registry=registry)
        registry.register(self)

    def answered(self, n_rows: int, seconds: float) -> None:
        self._answered.inc()
        self._rows.inc(n_rows)
        self._seconds.observe(seconds)

    def failed(self, status: int) -> None:
        self._requests.labels(status).inc()

    def collect(self) -> Iterator[Metric]:
        loads = CounterMetricFamily("dill_learn_loads", "Exports read.", labels=["outcome"])
        loads.add_metric(["loaded"], self._export.n_loaded)
        loads.add_metric(["refused"], self._export.n_refused)
        yield loads
        version = {"sha256": self._export.current.version}
        yield InfoMetricFamily("dill_learn_model", "The export in use.", version)
