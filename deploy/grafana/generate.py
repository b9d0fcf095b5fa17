"""Writes the dashboards. Edit this file, then run `make dashboards`."""

import json
from pathlib import Path

OUTPUT_DIRECTORY = Path(__file__).parent / "dashboards"
DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
WATCH = 'watch=~"$watch"'
SERIES_LABELS = "job, watch, client, purpose, provider"  # the labels that all replicas agree on
MODEL_PURPOSES = "model|labels"
GRID_WIDTH = 24

# Grafana's names for units.
USD = "currencyUSD"
PERCENT = "percentunit"
SECONDS = "s"
COUNT = "short"

LAST_VALUE = {"reduceOptions": {"calcs": ["lastNotNull"]}}
OPTIONS_BY_KIND = {
    "timeseries": {},
    "stat": LAST_VALUE | {"textMode": "value_and_name"},
    "bargauge": LAST_VALUE | {"orientation": "horizontal"},
}


def query_over_time(function, metric, labels, window):
    """Return PromQL for one value per series, merged across the replicas that report it."""
    aggregation = "sum" if function == "count" else function
    selector = f"tweetwatch_{metric}{{{labels}}}[{window}]"
    return f"{aggregation} by ({SERIES_LABELS}) ({function}_over_time({selector}))"


def query_increase(metric, labels, window):
    """Return PromQL for the increase of a counter that the database stores and never resets.

    increase() would extrapolate, and double-count increments made while a replica was on standby.
    """
    return " - ".join(query_over_time(name, metric, labels, window) for name in ("max", "min"))


def query_posts(*, by="", window="$__range"):
    return f"sum by ({by}) ({query_increase('posts_total', WATCH, window)})"


def query_spend(metric, labels, *, by="", window="$__range"):
    """Return PromQL for the increase of a spend counter over `window`.

    A series that is absent from some scrapes started at zero, so its first value is also spend.
    The exception is a renamed watch, whose totals move to new series while the old ones end.
    """
    scrape_count = f"sum by (job) (count_over_time(tweetwatch_post_price_credits[{window}]))"
    sample_count = query_over_time("count", metric, labels, window)
    is_new = f"{sample_count} < on (job) group_left () {scrape_count}"
    max_value = query_over_time("max", metric, "", window)
    ended_series = f"({max_value} > 0) unless on ({SERIES_LABELS}) tweetwatch_{metric}"
    last_value = query_over_time("max", metric, labels, window)
    from_zero = f"{last_value} and ({is_new}) unless on (job) ({ended_series})"
    return f"sum by ({by}) (({from_zero}) or ({query_increase(metric, labels, window)}))"


def query_gauge(metric, labels="", *, by=""):
    return f"max by ({by}) (tweetwatch_{metric}{{{labels}}})"


def query_rate_per_minute(metric, by):
    """Return PromQL for the rate of a per-process counter."""
    return f"60 * sum by ({by}) (rate(tweetwatch_{metric}[$__rate_interval]))"


def query_spend_and_budget(period):
    labels = f'scope="daemon", period="{period}"'
    cap = query_gauge("budget_dollars", labels)
    remaining = query_gauge("budget_remaining_dollars", labels)
    return {"spent": f"{cap} - {remaining}", "budget": cap}


def build_panel(kind, *, width, title, description, unit, queries):
    """Return a panel of type `kind`. `queries` maps each legend to its PromQL."""
    is_instant = kind != "timeseries"
    targets = [
        {
            "refId": chr(ord("A") + index),
            "expr": query,
            "legendFormat": legend,
            "instant": is_instant,
            "range": not is_instant,
        }
        for index, (legend, query) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATA_SOURCE,
        "gridPos": {"w": width, "h": 5 if kind == "stat" else 9},
        "interval": "15s",
        "fieldConfig": {
            "defaults": {"unit": unit, "min": 0, "color": {"mode": "palette-classic"}},
            "overrides": [],
        },
        "options": OPTIONS_BY_KIND[kind],
        "targets": targets,
    }


def build_spend_panel(label):
    query = query_spend("spend_dollars_total", WATCH, by=label)
    legend = "{{" + label + "}}"
    return build_panel(
        "bargauge",
        width=8,
        title=f"By {label}",
        description="Settled spend in the chosen time.",
        unit=USD,
        queries={legend: f"topk(12, {query})"},
    )


def query_hourly_spend(purposes):
    return query_spend("spend_dollars_total", f"{WATCH}, {purposes}", window="1h")


CREDITS = query_spend("credits_total", WATCH)
SPEND = [
    build_panel(
        "stat",
        width=6,
        title="Today",
        description="All watches, with calls in flight.",
        unit=USD,
        queries=query_spend_and_budget("day"),
    ),
    build_panel(
        "stat",
        width=6,
        title="This month",
        description="All watches, with calls in flight.",
        unit=USD,
        queries=query_spend_and_budget("month"),
    ),
    build_panel(
        "stat",
        width=6,
        title="Projection",
        description="This month's spend if no budget slowed polling.",
        unit=USD,
        queries={"projected": query_gauge("projected_month_dollars")},
    ),
    build_panel(
        "stat",
        width=6,
        title="At the provider",
        description="The balance, and calls that were sent and never answered.",
        unit=USD,
        queries={
            "balance": query_gauge("balance_dollars"),
            "unconfirmed {{kind}}": query_gauge("unconfirmed_dollars", by="kind"),
        },
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Posts against model",
        description="Spend in the hour before each point. The model's is an estimate, with labels.",
        unit=USD,
        queries={
            "posts": query_hourly_spend(f'purpose!~"{MODEL_PURPOSES}"'),
            "model": query_hourly_spend(f'purpose=~"{MODEL_PURPOSES}"'),
        },
    ),
    build_panel(
        "bargauge",
        width=6,
        title="Paid for empty searches",
        description="Their share of credits. Longer intervals lower it.",
        unit=PERCENT,
        queries={
            "empty": query_spend("credits_total", f'{WATCH}, purpose="empty"') + f" / {CREDITS}"
        },
    ),
    build_panel(
        "bargauge",
        width=6,
        title="Credits a new post",
        description="Against the floor, which is each post bought once.",
        unit=COUNT,
        queries={
            "paid": f"{CREDITS} / ({query_posts()} > 0)",
            "floor": query_gauge("post_price_credits"),
        },
    ),
    *map(build_spend_panel, ("watch", "client", "purpose")),
    build_panel(
        "timeseries",
        width=16,
        title="Hourly by provider",
        description="Settled spend in the hour before each point, for all watches.",
        unit=USD,
        queries={
            "{{provider}}": query_spend(
                "provider_spend_dollars_total", "", by="provider", window="1h"
            )
        },
    ),
    build_panel(
        "bargauge",
        width=8,
        title="By provider",
        description="Settled spend in the chosen time, for all watches.",
        unit=USD,
        queries={"{{provider}}": query_spend("provider_spend_dollars_total", "", by="provider")},
    ),
]
VOLUME = [
    build_panel(
        "timeseries",
        width=24,
        title="Unique posts against the threshold",
        description=(
            "In the detector's shortest window, or the rule's. "
            "A new watch has no level for an hour."
        ),
        unit=COUNT,
        queries={
            "{{watch}}": query_gauge("window_posts", WATCH, by="watch"),
            "{{watch}} alert level": query_gauge("window_alert_level", WATCH, by="watch"),
        },
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Posts an hour",
        description="Stored in the hour before each point.",
        unit=COUNT,
        queries={"{{watch}}": query_posts(by="watch", window="1h")},
    ),
    build_panel(
        "bargauge",
        width=6,
        title="Top watches",
        description="Posts in the chosen time.",
        unit=COUNT,
        queries={"{{watch}}": f"topk(10, {query_posts(by='watch')})"},
    ),
    build_panel(
        "bargauge",
        width=6,
        title="Toward the next summary",
        description="New posts since the last one.",
        unit=COUNT,
        queries={"{{watch}}": f"topk(10, {query_gauge('posts_due', WATCH, by='watch')})"},
    ),
]
REQUESTS_BY_PROVIDER = query_rate_per_minute("provider_requests_total", "provider")
FAILURES_BY_PROVIDER = query_rate_per_minute('provider_requests_total{outcome!="ok"}', "provider")
REQUESTS_BY_LATENCY = query_rate_per_minute("provider_request_seconds_bucket", "le")
HEALTH = [
    build_panel(
        "stat",
        width=6,
        title="Daemons",
        description="Exactly one should be active.",
        unit=COUNT,
        queries={"active": "sum(tweetwatch_active)", "healthy": "sum(tweetwatch_healthy)"},
    ),
    build_panel(
        "stat",
        width=6,
        title="Problems and gaps",
        description="`tweetwatch status` lists them.",
        unit=COUNT,
        queries={
            "problems": query_gauge("open_problems"),
            "gaps": f"sum({query_gauge('open_gaps', WATCH, by='watch')})",
        },
    ),
    build_panel(
        "stat",
        width=6,
        title="Late posts",
        description="The share of audited posts that polling had missed.",
        unit=PERCENT,
        queries={
            "late": query_gauge("audited_posts_total", 'result="late"')
            + f" / clamp_min(sum({query_gauge('audited_posts_total', by='result')}), 1)"
        },
    ),
    build_panel(
        "stat",
        width=6,
        title="Lag allowance",
        description="It widens when audits find late posts.",
        unit=SECONDS,
        queries={"allowance": query_gauge("lag_allowance_seconds")},
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Freshness",
        description="How far behind now each watch has been read.",
        unit=SECONDS,
        queries={"{{watch}}": query_gauge("cursor_age_seconds", WATCH, by="watch")},
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Verified",
        description="How long ago the provider was last known to have hidden nothing.",
        unit=SECONDS,
        queries={
            "{{watch}}": f"time() - {query_gauge('verified_timestamp_seconds', WATCH, by='watch')}"
        },
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Late posts by watch",
        description="The share of each watch's audited posts that polling had missed.",
        unit=PERCENT,
        queries={"{{watch}}": query_gauge("late_posts_ratio", WATCH, by="watch")},
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Provider requests",
        description="A minute, by provider and outcome.",
        unit=COUNT,
        queries={
            "{{provider}} {{outcome}}": query_rate_per_minute(
                "provider_requests_total", "provider, outcome"
            )
        },
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Provider errors",
        description="The share of each provider's requests that failed.",
        unit=PERCENT,
        queries={"{{provider}}": f"{FAILURES_BY_PROVIDER} / ({REQUESTS_BY_PROVIDER} > 0)"},
    ),
    build_panel(
        "timeseries",
        width=12,
        title="Provider in use",
        description="1 for the provider that is polled. A change is a failover or a return.",
        unit=COUNT,
        queries={"{{provider}} ({{role}})": query_gauge("provider_active", by="provider, role")},
    ),
    build_panel(
        "timeseries",
        width=8,
        title="Provider latency",
        description="The time within which 95% of requests were answered.",
        unit=SECONDS,
        queries={"95%": f"histogram_quantile(0.95, {REQUESTS_BY_LATENCY})"},
    ),
    build_panel(
        "timeseries",
        width=8,
        title="Deliveries",
        description="Attempts a minute, and notices waiting.",
        unit=COUNT,
        queries={
            "{{outcome}}": query_rate_per_minute("deliveries_total", "outcome"),
            "waiting for {{destination}}": query_gauge("deliveries_waiting", by="destination"),
        },
    ),
    build_panel(
        "timeseries",
        width=8,
        title="Model runs",
        description="A minute, by outcome.",
        unit=COUNT,
        queries={"{{outcome}}": query_rate_per_minute("model_runs_total", "outcome")},
    ),
]
ANNOTATIONS = [
    {
        "name": "Spikes",
        "iconColor": "red",
        "expr": query_gauge("spiking", WATCH, by="watch") + " > 0",
        "titleFormat": "Spike: {{watch}}",
    },
    {
        "name": "Topics",
        "iconColor": "purple",
        "expr": query_gauge("topics_open", WATCH, by="watch") + " > 0",
        "titleFormat": "Topic: {{watch}}",
    },
    {
        "name": "Fallback",
        "iconColor": "orange",
        "expr": query_gauge("provider_active", 'role="fallback"', by="provider") + " > 0",
        "titleFormat": "On the fallback {{provider}}",
    },
]
SUMMARY_ANNOTATIONS = [
    {
        "name": "Summaries",
        "iconColor": "blue",
        "expr": f"1000 * {query_gauge('summarized_timestamp_seconds', WATCH, by='watch')} > 0",
        "titleFormat": "Summary: {{watch}}",
        "useValueForTime": True,
    },
]


def assign_positions(panels):
    """Return `panels` with ids and grid positions, in rows from left to right."""
    positioned_panels = []
    x = 0
    y = 0
    for panel_id, panel in enumerate(panels, start=1):
        size = panel["gridPos"]
        positioned_panels.append(panel | {"id": panel_id, "gridPos": size | {"x": x, "y": y}})
        x += size["w"]
        if x == GRID_WIDTH:
            x = 0
            y += size["h"]
    return positioned_panels


def build_dashboard(name, panels, extra_annotations=()):
    watch_options = {
        "query": "label_values(tweetwatch_posts_total, watch)",
        "refresh": 2,  # whenever the time range changes
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }
    variables = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        {
            "name": "watch",
            "label": "Watch",
            "type": "query",
            "datasource": DATA_SOURCE,
            **watch_options,
        },
    ]
    return {
        "uid": f"tweetwatch-{name}",
        "title": f"tweetwatch: {name}",
        "tags": ["tweetwatch"],
        "schemaVersion": 42,
        "refresh": "1m",
        "time": {"from": "now-24h", "to": "now"},
        "templating": {"list": variables},
        "annotations": {
            "list": [
                {"datasource": DATA_SOURCE, "enable": True, **annotation}
                for annotation in (*ANNOTATIONS, *extra_annotations)
            ]
        },
        "panels": assign_positions(panels),
    }


DASHBOARDS = {
    "spend": build_dashboard("spend", SPEND),
    "volume": build_dashboard("volume", VOLUME, SUMMARY_ANNOTATIONS),
    "health": build_dashboard("health", HEALTH),
}

if __name__ == "__main__":
    for name, content in DASHBOARDS.items():
        (OUTPUT_DIRECTORY / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n")
