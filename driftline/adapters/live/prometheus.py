"""Prometheus metrics: the numbers in each pipeline's status, and the adapter's own."""

from collections.abc import Iterable, Mapping

import msgspec
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Gauge,
    ProcessCollector,
    Summary,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from driftline.pipeline.status import Status

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_COUNTS = {
    "predictions",
    "labels",
    "drifts",
    "retrains",
    "rejected_fits",
    "failed_fits",
    "expired_rows",
    "unmatched_labels",
    "evicted_keys",
    "sampled_out_rows",
    "repeated_rows",
    "repeated_labels",
}


class Metrics:
    """An adapter adds metrics of its own to `registry`."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.fit_seconds = Summary(
            "driftline_fit_seconds", "Time taken by background fits.", registry=self.registry
        )
        self.snapshot_bytes = Gauge(
            "driftline_snapshot_bytes", "Size of the last snapshot.", registry=self.registry
        )

    def exposition(self, statuses: Mapping[int, Status]) -> bytes:
        """The text that Prometheus reads, given each shard's status."""
        return generate_latest(_Statuses(statuses)) + generate_latest(self.registry)


class _Statuses:
    def __init__(self, statuses: Mapping[int, Status]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterable[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for shard, status in self._statuses.items():
            for key, value in msgspec.structs.asdict(status).items():
                if isinstance(value, int | float):
                    family = families.setdefault(key, _family(key))
                    family.add_metric([str(shard)], value)
        return families.values()


def _family(key: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if key in _COUNTS else GaugeMetricFamily
    return kind(f"driftline_{key}", f"{key.replace('_', ' ').capitalize()}.", labels=["shard"])
