"""Validates each alert against its watch."""

from collections import Counter
from collections.abc import Iterator

from monitor.config.raw_table import RawTable, ensure_list, filter_tables, get_section
from monitor.suggestions import format_suggestion


def find_alert_errors(table: RawTable) -> Iterator[str]:
    for watch in filter_tables(table.get("watch")):
        location = f"watch {watch.get('name')!r}"
        alerts = filter_tables(watch.get("alert"))
        name_counts = Counter(str(alert["name"]) for alert in alerts if "name" in alert)
        for name, count in name_counts.items():
            if count > 1:
                yield f"{location}: {count} alerts are named {name!r}; give each its own name"
        for alert in alerts:
            for error in _find_label_filter_errors(alert, watch):
                yield f"{location}: alert {alert.get('name')!r}: {error}"


def _find_label_filter_errors(alert: RawTable, watch: RawTable) -> Iterator[str]:
    if "sentiment" in alert and not (watch.get("about") or watch.get("labels")):
        yield 'sentiment: the watch is not labelled; give it about = "what it is about"'
    labels = get_section(watch, "labels")
    for label in map(str, ensure_list(alert.get("label", []))):
        if label not in labels:
            remedy = f'; add it to the watch, as in labels = {{ {label} = "when it applies" }}'
            hint = format_suggestion(label, labels) or remedy
            yield f"label: the watch has no label {label!r}{hint}"
