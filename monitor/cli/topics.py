"""The `topics` command, and the output of `replay --topics`."""

from collections.abc import Sequence
from datetime import tzinfo
from pathlib import Path

import typer

from monitor.cli import options
from monitor.cli.output import (
    format_sparkline,
    print_json,
    print_stderr,
    print_table,
    print_warnings,
)
from monitor.config.loader import load_config
from monitor.config.settings import Sensitivity, Settings
from monitor.errors import InputError
from monitor.text import format_count
from monitor.times import ALL_TIME, format_duration, format_timestamp
lazy from monitor.store.pipeline.topic_store import BUCKET_SECONDS, Topic, list_topics
lazy from monitor.topics.post_file import read_posts
lazy from monitor.topics.replay import load_stored_posts, replay_topics
lazy from monitor.views.missing_data import describe_missing_coverage
lazy from monitor.views.topic_details import sum_buckets, to_topic_record

app = typer.Typer()
_MAX_SPARKLINE_LENGTH = 12
_HEADERS = ("began", "terms", "over time", "lasted", "posts", "authors", "baseline")


@app.command("topics", epilog="Example: tweetwatch topics --watch acme --since 7d")
def print_topics(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    watch: options.Watches = None,
    client: options.Client = None,
    since: options.Since = None,
    until: options.Until = None,
    month: options.Month = None,
    limit: options.Limit = 20,
    as_json: options.AsJson = False,
) -> None:
    """Show what people began to talk about in a period, newest first."""
    config = load_config(config_path)
    settings = config.settings
    database = options.open_database(config)
    watch_selection = options.select_watches(database, settings, watch, client)
    time_range = options.parse_month_or_period(settings, month, since, until) or ALL_TIME
    with database.read() as connection:
        topics = list_topics(connection, watch_selection.watch_filter, time_range, limit)
        warnings = describe_missing_coverage(
            connection, settings, watch_selection, time_range, options.get_current_time()
        )
    if as_json:
        print_json([to_topic_record(topic) for topic in topics])
    elif topics:
        rows = [
            [str(topic.id), topic.watch, *_format_row(topic, settings.timezone)] for topic in topics
        ]
        print_table(["id", "watch", *_HEADERS], rows, text_column_count=5)
        print_stderr("`tweetwatch posts --topic ID` shows a topic's posts.")
    else:
        print_stderr("No topic was found.")
    print_warnings(warnings)


def print_topic_replay(
    file: Path | None,
    config_path: Path,
    watch_name: str | None,
    sensitivity: Sensitivity | None,
    *,
    as_json: bool,
) -> None:
    """Print the topics that the detector finds in `file`, or in a watch's stored posts."""
    if file and not watch_name:
        settings = Settings()
        posts = read_posts(file)
    elif watch_name and not file:
        config = load_config(config_path)
        settings = config.settings
        watch = settings.get_watch(watch_name)
        sensitivity = sensitivity or watch.topic_sensitivity
        posts = load_stored_posts(options.open_database(config), watch.name)
    else:
        raise InputError("with --topics, give either a JSON Lines export or --watch")
    topics = list(replay_topics(posts, sensitivity or settings.spike.sensitivity))
    if as_json:
        print_json([_to_replay_record(topic) for topic in topics])
        return
    if topics:
        rows = [_format_row(topic, settings.timezone) for topic in topics]
        print_table(_HEADERS, rows, text_column_count=3)
    print_stderr(f"{format_count(len(topics), 'topic')} in {format_count(len(posts), 'post')}.")


def _to_replay_record(topic: Topic) -> dict[str, object]:
    record = to_topic_record(topic)
    del record["id"], record["watch"]
    return record


def _format_row(topic: Topic, zone: tzinfo) -> Sequence[str]:
    buckets_per_bar = -(-len(topic.bucket_counts) // _MAX_SPARKLINE_LENGTH)
    return [
        format_timestamp(topic.started_at, zone),
        topic.title,
        format_sparkline(sum_buckets(topic, buckets_per_bar * BUCKET_SECONDS)),
        format_duration(topic.time_range.duration) if topic.is_ended else "ongoing",
        f"{topic.post_count:,}",
        f"{topic.author_count:,}",
        f"{topic.baseline_count:,.1f}",
    ]
