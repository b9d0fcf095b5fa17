"""The `replay` and `snooze` commands."""

from collections.abc import Iterable
from datetime import tzinfo
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import print_json, print_stderr, print_stdout, print_table
from monitor.cli.topics import print_topic_replay
from monitor.config.fields import CountRule, parse_count_rule, parse_timezone
from monitor.config.loader import load_config
from monitor.config.settings import Sensitivity, Settings
from monitor.config.watch_alerts import create_builtin_spike_alert, get_alert
from monitor.errors import InputError, TweetwatchError, parse_option
from monitor.post import Post
from monitor.tabular.cell_values import DateOrder, DecimalMark
from monitor.tabular.count_series import SeriesFormat
from monitor.text import format_count, format_one_line
from monitor.times import format_duration, format_iso, format_timestamp, parse_duration
lazy from monitor.alerts.count_file import read_counts
lazy from monitor.alerts.detector import Firing
lazy from monitor.alerts.replay import iter_matching_posts, list_firings, load_full_history
lazy from monitor.alerts.thresholds import SPIKE_PARAMETERS, SpikeParameters
lazy from monitor.alerts.triggers import get_trigger
lazy from monitor.store.pipeline import alert_store, snooze_store, watch_store

app = typer.Typer()


@app.command(epilog="Example: tweetwatch replay --watch acme --sensitivity high")
def replay(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A CSV file of timestamp,value rows. With --topics, a JSON Lines export.",
            show_default=False,
        ),
    ] = None,
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    watch: Annotated[
        str | None, typer.Option("--watch", "-w", help="Use this watch's stored history instead.")
    ] = None,
    alert: Annotated[
        str | None,
        typer.Option("--alert", help="One of the watch's alerts, instead of its spike detector."),
    ] = None,
    topics: Annotated[
        bool, typer.Option("--topics", help="Run the topic detector instead.")
    ] = False,
    sensitivity: Annotated[Sensitivity | None, typer.Option()] = None,
    rule: Annotated[str | None, typer.Option(help='Such as "20 posts in 10 minutes".')] = None,
    time_column: Annotated[str | None, typer.Option(help="The header of FILE's times.")] = None,
    value_column: Annotated[str | None, typer.Option(help="The header of FILE's counts.")] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(help="How FILE writes dates such as 03/04/26.")
    ] = None,
    decimal_mark: Annotated[
        DecimalMark | None, typer.Option(help="How FILE writes numbers such as 1.250.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of FILE's local times.  [default: UTC]")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what the spike detector, the topic detector or an alert would have sent."""
    has_format_option = any((time_column, value_column, date_order, decimal_mark, timezone))
    if topics:
        if alert or rule or has_format_option:
            raise InputError("--topics can only be combined with --watch, --sensitivity and --json")
        print_topic_replay(file, config_path, watch, sensitivity, as_json=as_json)
        return
    if alert is not None and not watch:
        raise InputError("--alert needs --watch, to name the watch that defines the alert")
    if file and not watch:
        settings = Settings()
        zone = parse_option("--timezone", parse_timezone, timezone) if timezone else None
        series_format = SeriesFormat(time_column, value_column, date_order, decimal_mark, zone)
        counts = read_counts(file, series_format)
        trigger: CountRule | SpikeParameters = SPIKE_PARAMETERS[settings.spike.sensitivity]
    elif watch and not file:
        if has_format_option:
            raise InputError("the options for columns, dates, numbers and --timezone need FILE")
        config = load_config(config_path)
        settings = config.settings
        watch_settings = settings.get_watch(watch)
        alert_settings = (
            create_builtin_spike_alert(watch_settings)
            if alert is None
            else get_alert(watch_settings, alert)
        )
        if alert_settings.kind == "posts" and not (rule or sensitivity):
            _print_posts(
                iter_matching_posts(options.open_database(config), alert_settings),
                settings.timezone,
                as_json=as_json,
            )
            return
        counts = load_full_history(
            options.open_database(config), alert_settings, options.get_current_time()
        )
        trigger = get_trigger(alert_settings)
    else:
        raise InputError("give either a CSV file or --watch")
    if rule:
        trigger = parse_option("--rule", parse_count_rule, rule)
    elif sensitivity:
        trigger = SPIKE_PARAMETERS[sensitivity]
    firings = list_firings(counts, trigger)
    if as_json:
        print_json([_serialize_firing(firing) for firing in firings])
        return
    if firings:
        rows = (_format_firing_row(firing, settings.timezone) for firing in firings)
        print_table(["at", "posts", "window", "baseline"], rows)
    print_stderr(
        f"{format_count(len(firings), 'alert')} in {format_duration(counts.time_range.duration)}."
    )


def _print_posts(posts: Iterable[Post], timezone: tzinfo, *, as_json: bool) -> None:
    if as_json:
        print_json([_serialize_post(post) for post in posts])
        return
    rows = [
        [format_timestamp(post.created_at, timezone), post.author, format_one_line(post.text, 80)]
        for post in posts
    ]
    if rows:
        print_table(["at", "author", "text"], rows)
    print_stderr(f"{format_count(len(rows), 'stored post')} would have been sent.")


def _serialize_post(post: Post) -> dict[str, object]:
    return {
        "at": format_iso(post.created_at),
        "author": post.author,
        "text": post.text,
        "url": post.url,
    }


def _serialize_firing(firing: Firing) -> dict[str, object]:
    return {
        "at": format_iso(firing.fired_at),
        "posts": firing.post_count,
        "window_seconds": firing.window_seconds,
        "usual": firing.baseline,
    }


def _format_firing_row(firing: Firing, timezone: tzinfo) -> list[str]:
    return [
        format_timestamp(firing.fired_at, timezone),
        f"{firing.post_count:,}",
        format_duration(firing.window_seconds),
        f"{firing.baseline:,}",
    ]


@app.command(epilog="Example: tweetwatch snooze acme 2h")
def snooze(
    watch: Annotated[str, typer.Argument()],
    duration: Annotated[str, typer.Argument(help="The duration, such as 2h. 0 ends a snooze.")],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    alert: Annotated[
        str | None,
        typer.Option("--alert", help="Snooze only this alert. It can be a per-post alert."),
    ] = None,
) -> None:
    """Suppress a watch's Spike and Topic notices for a duration. Polling and summaries continue."""
    config = load_config(config_path)
    settings = config.settings
    watch_settings = settings.get_watch(watch)
    alert_settings = None if alert is None else get_alert(watch_settings, alert)
    subject = f"{watch}, {alert_settings.name}" if alert_settings else watch
    seconds = parse_option("duration", parse_duration, duration)
    now = options.get_current_time()
    until = now + seconds
    with options.open_database(config).write() as tx:
        watch_state = watch_store.get_states(tx).get(watch)
        if watch_state is None or (
            alert_settings
            and alert_store.get_alert_key(alert_settings) not in alert_store.get_states(tx)
        ):
            raise TweetwatchError(
                f"the daemon has not started on {subject} yet; start or reload it first"
            )
        if alert_settings:
            alert_store.snooze_alert(tx, alert_settings, until, now)
        else:
            watch_store.snooze_watch(tx, watch, until)
            if not seconds:
                snooze_store.end_snoozes(tx, watch, now)
    if alert_settings and alert_settings.kind == "spike" and watch_state.snoozed_until > until:
        subject = f"All of {watch}, with {alert_settings.name},"
        until = watch_state.snoozed_until
    elif not seconds:
        print_stdout(f"{subject} is no longer snoozed.")
        return
    print_stdout(f"{subject} is snoozed until {format_timestamp(until, settings.timezone)}.")
