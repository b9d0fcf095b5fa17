"""Builds a Prometheus metric family from its samples."""

from collections.abc import Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily


def build_metric(
    name: str, description: str, samples: Mapping[Any, float] | float, *labels: str
) -> Metric:
    """Return a counter if `name` ends in `_total`, and otherwise a gauge.

    The keys of `samples` are the values of `labels`: a string for one label, or a tuple for
    several.
    """
    metric_class = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = metric_class(f"tweetwatch_{name}", description, labels=labels)
    samples_by_labels = samples if isinstance(samples, Mapping) else {(): samples}
    for label_values, sample in samples_by_labels.items():
        metric.add_metric(
            [label_values] if isinstance(label_values, str) else label_values, float(sample)
        )
    return metric
