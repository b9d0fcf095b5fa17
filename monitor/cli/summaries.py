"""The `summaries` command."""

import typer

from monitor.cli import options
from monitor.cli.output import print_json, print_stderr, print_stdout, print_warnings
from monitor.config.loader import load_config
from monitor.times import ALL_TIME, format_timestamp
lazy from monitor.store.pipeline.summary_store import list_newest
lazy from monitor.summaries import formatting
lazy from monitor.views.missing_data import describe_missing_coverage

app = typer.Typer()


@app.command(epilog="Example: tweetwatch summaries --watch acme --since 7d")
def summaries(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    watch: options.Watches = None,
    client: options.Client = None,
    since: options.Since = None,
    until: options.Until = None,
    month: options.Month = None,
    limit: options.Limit = 5,
    as_json: options.AsJson = False,
) -> None:
    """Show the stored summaries that cover a period."""
    config = load_config(config_path)
    settings = config.settings
    database = options.open_database(config)
    watch_selection = options.select_watches(database, settings, watch, client)
    time_range = options.parse_month_or_period(settings, month, since, until) or ALL_TIME
    with database.read() as connection:
        results = [
            row.summary
            for row in list_newest(
                connection,
                watch_selection.watch_filter,
                time_range,
                limit,
                client=watch_selection.digest_client,
            )
        ]
        warnings = describe_missing_coverage(
            connection, settings, watch_selection, time_range, options.get_current_time()
        )
    if as_json:
        print_json([summary.to_json() for summary in results])
    elif results:
        for summary in reversed(results):
            notice = formatting.build_summary_notice(summary, settings.timezone)
            written_at = format_timestamp(summary.created, settings.timezone)
            print_stdout(f"{written_at}  {notice.title}\n{notice.body}\n")
    else:
        print_stderr("No summary was found. `tweetwatch summarize` makes one now.")
    print_warnings(warnings)
