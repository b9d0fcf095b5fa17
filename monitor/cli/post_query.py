"""Resolves the filter options of `posts`, `export` and `stats` against the database."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from monitor.cli import options
from monitor.cli.filters import FilterArguments
from monitor.cli.output import print_warnings
from monitor.config.loader import load_config
from monitor.config.settings import Settings
from monitor.store.db.database import Database
from monitor.times import TimeRange
from monitor.views.filters import FilterOptions, PostSelection, build_post_selection
from monitor.views.missing_data import describe_missing_posts


class PostQuery(NamedTuple):
    settings: Settings
    database: Database
    selection: PostSelection

    def warn_about_missing_posts(self, time_range: TimeRange | None = None) -> None:
        """Print the gaps within `time_range`, which defaults to the selection's range."""
        with self.database.read() as connection:
            warnings = describe_missing_posts(
                connection,
                self.settings,
                self.selection.watch_selection,
                time_range or self.selection.time_range,
                options.get_current_time(),
            )
            print_warnings(warnings)


def build_post_query(
    config_path: Path, arguments: FilterArguments, *, include_muted: bool
) -> PostQuery:
    values = {name: value for name, value in asdict(arguments).items() if value is not None}
    values["text"] = " ".join(arguments.text or ())
    filter_options = FilterOptions(**values, include_muted=include_muted)
    config = load_config(config_path)
    database = options.open_database(config)
    with database.read() as connection:
        selection = build_post_selection(
            connection, config.settings, filter_options, options.get_current_time(), prefix="--"
        )
    return PostQuery(settings=config.settings, database=database, selection=selection)
