"""What `/metrics` gives to Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_TEXTS = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter(
            "tfbert_requests",
            "Requests to the model. Status 499 is a client that left.",
            ("route", "status"),
            registry=self.registry,
        )
        self.seconds = Histogram(
            "tfbert_request_seconds",
            "From a request's start to its answer.",
            ("route",),
            buckets=_SECONDS,
            registry=self.registry,
        )
        self.batch_texts = Histogram(
            "tfbert_batch_texts", "Texts in a shared batch.", buckets=_TEXTS, registry=self.registry
        )
        self.queue = Gauge(
            "tfbert_queue_requests",
            "Requests arriving, waiting or at work.",
            registry=self.registry,
        )
        self.truncated = Counter(
            "tfbert_truncated_texts", "Texts cut at max_length.", registry=self.registry
        )
