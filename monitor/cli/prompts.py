"""The prompts of `init`. An invalid answer prints the error and repeats the prompt."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import typer

from monitor.cli.output import print_stderr
from monitor.config.apprise_services import validate_destination_url
from monitor.config.fields import parse_name, parse_provider_name, parse_timezone
from monitor.config.keys import MODEL_KEY_VARIABLE
from monitor.errors import InputError
from monitor.providers.registry import SPECS
from monitor.query.query_warnings import count_plain_words, find_query_warnings, is_sentence
from monitor.query.syntax import parse_query
from monitor.tabular.account_list import read_accounts
from monitor.tabular.files import resolve_path
from monitor.tabular.handles import parse_handle

NOTIFY_URL = "NOTIFY_URL"
_MIN_AMBIGUOUS_WORDS = 3
_SECRET_PROMPTS = {
    **{
        spec.key_variable: f"{spec.title} key, from {spec.dashboard_url}" for spec in SPECS.values()
    },
    MODEL_KEY_VARIABLE: "Anthropic key, for drafts, labels and written summaries",
    NOTIFY_URL: "Apprise URL for notices, such as a Slack webhook",
}


class SourceAnswer(NamedTuple):
    """What to watch. Exactly one field is set."""

    query: str | None = None
    accounts: str | None = None
    accounts_file: Path | None = None
    description: str | None = None


def ask_source() -> SourceAnswer:
    return _ask_until_valid(
        "What to watch (a sentence, an X search, @handles, or a file of handles)", _parse_source
    )


def ask_query_terms() -> tuple[list[str], list[str], list[str]]:
    """Return the names, the handles and the excluded words of a query."""
    while True:
        names = _ask_list("Names or phrases to find", str)
        handles = _ask_list("Handles whose mentions to find", parse_handle)
        if names or handles:
            return names, handles, _ask_list("Words to exclude", str)
        print_stderr("give at least one name or handle")


def ask_name() -> str:
    return _ask_until_valid("A name for this watch", parse_name, "main")


def ask_budget() -> float:
    return _ask_until_valid("Monthly budget in dollars", _parse_budget, "25")


def ask_timezone() -> str:
    return _ask_until_valid("Time zone", parse_timezone, "UTC").key


def ask_provider(default: str) -> str:
    return _ask_until_valid("Provider", parse_provider_name, default)


def ask_secret(variable: str) -> str:
    def validate_secret(answer: str) -> str:
        if answer and variable == NOTIFY_URL:
            validate_destination_url(answer)
        return answer

    return _ask_until_valid(
        f"{_SECRET_PROMPTS[variable]} (Enter to skip)", validate_secret, "", hide_input=True
    )


def _ask_until_valid[T](
    question: str,
    parse: Callable[[str], T],
    default: str | None = None,
    *,
    hide_input: bool = False,
) -> T:
    while True:
        try:
            return parse(
                typer.prompt(
                    question, default, hide_input=hide_input, show_default=bool(default)
                ).strip()
            )
        except (ValueError, InputError) as error:
            print_stderr("\n".join(error.args))


def _ask_list(question: str, parse_item: Callable[[str], str]) -> list[str]:
    def parse_items(answer: str) -> list[str]:
        items = (item.strip(' "') for item in answer.split(","))
        return [parse_item(item) for item in items if item]

    return _ask_until_valid(
        f"{question}, with commas between them (Enter for none)", parse_items, ""
    )


def _parse_source(answer: str) -> SourceAnswer:
    if answer.lower().endswith((".csv", ".txt", ".tsv", ".json", "following.js", ".xlsx")):
        read_accounts(file := resolve_path(answer, Path()))
        return SourceAnswer(accounts_file=file)
    if (handles := answer.replace(",", " ").split()) and all(
        word.startswith("@") for word in handles
    ):
        return SourceAnswer(accounts=" ".join(map(parse_handle, handles)))
    if is_sentence(answer):
        return SourceAnswer(description=answer)
    if warnings := list(find_query_warnings(parse_query(answer))):
        raise ValueError(*warnings)
    if count_plain_words(answer) >= _MIN_AMBIGUOUS_WORDS and typer.confirm(
        "Is that a description, rather than the words that a post must contain?"
    ):
        return SourceAnswer(description=answer)
    return SourceAnswer(query=answer)


def _parse_budget(answer: str) -> float:
    if not (amount := answer.strip("$ ")).replace(".", "", 1).isdecimal() or float(amount) < 1:
        raise ValueError("write a number of dollars, at least 1")
    return float(amount)
