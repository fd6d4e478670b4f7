"""The worker's Prometheus metrics, beside those of the pipeline."""

from prometheus_client import Counter, Gauge

from driftline.adapters.live.prometheus import Metrics


class WorkerMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.lag = self._gauge("lag", "Offsets still to be processed.", "topic")
        self.restore_seconds = self._gauge("restore_seconds", "Time taken by the last restore.")
        self.dead_letters = self._counter("dead_letters", "Messages dead-lettered by this worker.")
        self.transactions = self._counter("transactions", "Transactions committed by this worker.")
        self.restores = self._counter("restores", "Times that this worker restored the shard.")
        self.outages = self._counter("outages", "Calls to the brokers that failed.")

    def _gauge(self, name: str, help: str, *labels: str) -> Gauge:
        return Gauge(f"driftline_{name}", help, ["shard", *labels], registry=self.registry)

    def _counter(self, name: str, help: str) -> Counter:
        return Counter(f"driftline_{name}", help, ["shard"], registry=self.registry)
