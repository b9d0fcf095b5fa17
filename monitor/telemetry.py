"""In-process metrics, which reset on restart. Those read from the database are in `metrics/`."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()


def _create_counter(name: str, description: str, label: str, label_values: str) -> Counter:
    counter = Counter(f"tweetwatch_{name}", description, [label], registry=REGISTRY)
    for (
        value
    ) in label_values.split():  # a series that starts at zero lets rate() see its first event
        counter.labels(value)
    return counter


REQUESTS = Counter(
    "tweetwatch_provider_requests",
    "Requests to each provider.",
    ["provider", "outcome"],
    registry=REGISTRY,
)
SEARCHES = _create_counter("searches", "Pages of search results fetched.", "result", "empty posts")
RETURNED_POSTS = _create_counter(
    "returned_posts", "Posts that searches returned.", "kind", "new repeat"
)
MODEL_RUNS = _create_counter("model_runs", "Runs of the model.", "outcome", "ok failed")
MODEL_TOKENS = _create_counter(
    "model_tokens", "Model input and output tokens.", "direction", "input output"
)
DELIVERIES = _create_counter(
    "deliveries", "Attempts to deliver a notice.", "outcome", "sent failed"
)
REQUEST_LATENCY = Histogram(
    "tweetwatch_provider_request_seconds",
    "Provider response time.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
    registry=REGISTRY,
)
RELOAD_OK = Gauge(
    "tweetwatch_config_last_reload_successful",
    "0 while the config on disk is rejected.",
    registry=REGISTRY,
)
RELOAD_OK.set(1)
