"""The filter options that `posts`, `export` and `stats` share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from monitor.cli import options

Text = Annotated[
    list[str] | None,
    typer.Argument(
        help='A search in X syntax: words, "a phrase", #tag, OR, -word and parentheses.',
        show_default=False,
    ),
]
WholeWords = Annotated[
    bool,
    typer.Option("--words", help="Match the text as whole words, as a mute does."),
]
Authors = Annotated[
    list[str] | None,
    typer.Option("--author", help="Only this account's posts. Can be repeated."),
]
Label = Annotated[str, typer.Option(help="Only posts with this label.", show_default=False)]
Sentiments = Annotated[
    list[str] | None,
    typer.Option("--sentiment", help="Only positive, neutral or negative posts. Can be repeated."),
]
TopicId = Annotated[
    int | None,
    typer.Option("--topic", help="Only this topic's posts. `tweetwatch topics` lists the ids."),
]
Relevant = Annotated[
    bool | None,
    typer.Option(
        "--relevant/--irrelevant",
        help="Only posts that are, or are not, about the watch's subject. "
        "An unlabelled post counts as relevant.",
        show_default=False,
    ),
]
Muted = Annotated[
    bool,
    typer.Option("--muted/--no-muted", help="Include muted and irrelevant posts."),
]


@dataclass(frozen=True)
class FilterArguments:
    """The values of the filter options. Each field's annotation declares its option."""

    text: Text = None
    watches: options.Watches = None
    client: options.Client = None
    authors: Authors = None
    whole_words: WholeWords = False
    since: options.Since = None
    until: options.Until = None
    month: options.Month = None
    label: Label = ""
    sentiments: Sentiments = None
    relevant: Relevant = None
    topic_id: TopicId = None


def add_filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the first parameter of `command`, a `FilterArguments`, with one option per field.

    Typer reads options from a signature, and has no other way to share a group of them.
    """
    filter_parameters = inspect.signature(FilterArguments).parameters
    _, *command_parameters = inspect.signature(command).parameters.values()

    def run_command(**values: Any) -> None:
        command(FilterArguments(**{name: values.pop(name) for name in filter_parameters}), **values)

    parameters = [*filter_parameters.values(), *command_parameters]
    run_command.__name__ = command.__name__
    run_command.__doc__ = command.__doc__
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
