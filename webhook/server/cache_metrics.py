"""Metrics on the watches, read off them at each scrape."""

from collections.abc import Iterator

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from webhook.cluster.watch import Watches


class CacheMetrics(Collector):
    """A Prometheus collector for the size and health of each watched table."""

    def __init__(self, watches: Watches) -> None:
        self._watches = watches

    def collect(self) -> Iterator[Metric]:
        by = ["resource"]
        objects = GaugeMetricFamily("podrank_cache_objects", "Objects in the cache.", labels=by)
        fresh = GaugeMetricFamily("podrank_cache_fresh", "0 while the cache is unsynced or stale.", labels=by)
        lists = CounterMetricFamily("podrank_cache_lists", "Full lists begun.", labels=by)
        failures = CounterMetricFamily("podrank_watch_failures", "Lists and watches that failed.", labels=by)
        for watch in self._watches.all:
            resource = [watch.kind.resource]
            objects.add_metric(resource, len(watch.table))
            fresh.add_metric(resource, watch.fresh)
            lists.add_metric(resource, watch.lists)
            failures.add_metric(resource, watch.failures)
        yield from (objects, fresh, lists, failures)
