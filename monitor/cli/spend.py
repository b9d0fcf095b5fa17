"""The `spend` command."""

import shlex
import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal, cast

import typer

from monitor.cli import options
from monitor.cli.output import print_json, print_stdout, print_table
from monitor.config.loader import load_config
from monitor.errors import InputError
from monitor.providers.price import CREDITS_PER_USD
from monitor.text import format_count, format_usd
from monitor.times import TimeRange, format_iso, format_timestamp
lazy from monitor.labels import waste
lazy from monitor.labels.waste import Waste
lazy from monitor.spend.statement import DIMENSIONS, Dimension, SpendTotal
lazy from monitor.views.export import write_csv
lazy from monitor.views.spend_rows import AccountCost, rank_accounts_by_cost, to_spend_rows
lazy from monitor.views.watch_selections import select_billed_watches

app = typer.Typer()

_ACCOUNT_COLUMNS = ["account", "posts", "credits"]

Dimensions = Annotated[
    str,
    typer.Option(help="Any of day, watch, client, purpose and provider, with commas between them."),
]
Accounts = Annotated[
    int,
    typer.Option(min=0, max=10**9, help="List this many of the costliest accounts instead."),
]


@app.command(epilog="Example: tweetwatch spend --month 2027-01 --by client --format csv")
def spend(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    month: options.Month = None,
    since: options.Since = None,
    until: options.Until = None,
    by: Dimensions = "purpose",
    watch: Annotated[str | None, typer.Option("--watch", "-w", help="Only this watch.")] = None,
    client: options.Client = None,
    accounts: Accounts = 0,
    output_format: Annotated[Literal["table", "json", "csv"], typer.Option("--format")] = "table",
    as_json: options.AsJson = False,
) -> None:
    """Show a breakdown of spending. By default it covers this month."""
    config = load_config(config_path)
    settings = config.settings
    timezone = settings.timezone
    dimensions = _parse_dimensions(by)
    time_range = options.parse_month_or_period(
        settings, month, since, until
    ) or options.parse_month(settings, "this")
    database = options.open_database(config)
    with database.read() as connection:
        watch_selection = select_billed_watches(
            connection, settings, None if watch is None else [watch], client
        )
        breakdown = watch_selection.get_spend_breakdown(
            connection, time_range, dimensions, timezone
        )
        costs = (
            rank_accounts_by_cost(connection, settings, watch_selection, time_range, accounts)
            if accounts
            else []
        )
    total = sum(breakdown.values(), SpendTotal())
    rows: list[dict[str, Any]]
    if accounts:
        columns = _ACCOUNT_COLUMNS
        rows = [cost._asdict() for cost in costs]
    else:
        columns = [*dimensions, *total.as_dict()]
        rows = to_spend_rows(breakdown, dimensions)

    period = _serialize_period(time_range)
    if as_json or output_format == "json":
        waste_by_watch = waste.compute_waste(
            database, settings, watch_selection.watches, time_range
        )
        print_json({**period, **total.as_dict(), "rows": rows, "irrelevant": waste_by_watch})
    elif output_format == "csv":
        write_csv(sys.stdout, [*columns, *period], (row | period for row in rows))
    elif accounts:
        _print_accounts(costs)
    else:
        start = format_timestamp(time_range.start, timezone)
        end = format_timestamp(time_range.end, timezone)
        print_stdout(f"From {start} to {end}\n")
        _print_breakdown(breakdown, dimensions, total)
        for watch_waste in waste.compute_waste(
            database, settings, watch_selection.watches, time_range
        ):
            _print_waste(watch_waste)


def _parse_dimensions(raw_value: str) -> list[Dimension]:
    dimensions = list(dict.fromkeys(raw_value.replace(",", " ").split()))
    for dimension in dimensions:
        if dimension not in DIMENSIONS:
            raise InputError(f"--by: {dimension!r} is not one of {', '.join(DIMENSIONS)}")
    return cast("list[Dimension]", dimensions)


def _serialize_period(time_range: TimeRange) -> dict[str, str]:
    return {"since": format_iso(time_range.start), "until": format_iso(time_range.end)}


def _print_accounts(costs: Sequence[AccountCost]) -> None:
    lines = [[f"@{cost.account}", f"{cost.posts:,}", f"{cost.credits:,}"] for cost in costs]
    print_table(_ACCOUNT_COLUMNS, lines)


def _print_breakdown(
    breakdown: dict[tuple[str, ...], SpendTotal], dimensions: Sequence[str], total: SpendTotal
) -> None:
    lines = []
    for names, subtotal in breakdown.items():
        labels = [name or "(none)" for name in names]
        lines.append([*labels, *_format_amounts(subtotal)])
    if dimensions:
        blanks = ["" for _ in dimensions[1:]]
        lines.append(["total", *blanks, *_format_amounts(total)])
    headers = [*dimensions, "credits", "unconfirmed", "model, estimated", "in all"]
    print_table(headers, lines, text_column_count=len(dimensions))


def _print_waste(waste: Waste) -> None:
    if not waste.irrelevant:
        return
    print_stdout(
        f"\n{waste.watch}: {waste.irrelevant:,} of {format_count(waste.labelled, 'labelled post')} "
        f"were irrelevant, and cost {format_usd(waste.credits / CREDITS_PER_USD)}."
    )
    if waste.exclusions is None:
        print_stdout(
            f"To see what its query could exclude, add --watch {shlex.quote(waste.watch)}."
        )
    elif waste.exclusions:
        lines = [
            [entry.term, f"{entry.irrelevant:,}", f"{entry.relevant:,}"]
            for entry in waste.exclusions
        ]
        print_table(["add to the query", "irrelevant posts saved", "relevant posts lost"], lines)


def _format_amounts(total: SpendTotal) -> list[str]:
    return [
        f"{total.confirmed_credits:,}",
        f"{total.unconfirmed_credits:,}",
        format_usd(total.model_usd),
        format_usd(total.usd),
    ]
