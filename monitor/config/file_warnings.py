"""Warnings about the `.env` file and the account lists of a valid config."""

from collections.abc import Iterator

from monitor.config.loader import Config
from monitor.tabular.account_list import read_account_list
from monitor.tabular.files import resolve_path


def find_file_warnings(config: Config) -> Iterator[str]:
    yield from config.keys.list_warnings()
    files = [(watch.accounts_file, watch.accounts_column) for watch in config.settings.watch]
    for file, column_name in dict.fromkeys(files):
        if file:
            path = resolve_path(file, config.keys.directory)
            yield from read_account_list(path, column_name).warnings
