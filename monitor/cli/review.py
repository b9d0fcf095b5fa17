"""The `correct` and `review` commands."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.label import get_labelled_watch
from monitor.cli.output import print_post, print_stdout
from monitor.cli.post_tags import list_tags
from monitor.config.loader import load_config
from monitor.config.settings import Settings, Watch
from monitor.errors import InputError
from monitor.post import MAX_POST_ID, Sentiment
from monitor.suggestions import format_suggestion
from monitor.text import format_count, format_one_line
lazy from monitor.store.archive import match_updates, post_store, review_store
lazy from monitor.store.archive.classification import Review
lazy from monitor.store.archive.post_search import MatchedPost
lazy from monitor.store.db.database import Database
lazy from monitor.store.pipeline import label_store

app = typer.Typer()

_POST_REFERENCE = re.compile(r"(?:\S+/(?:status|statuses|posts)/)?([0-9]{1,19})(?:[/?#]\S*)?")
_SENTIMENT_KEYS: dict[str, Sentiment] = {"+": "positive", "=": "neutral", "-": "negative"}
_LABEL_KEYS = "123456789ABCDEFGHIJK"  # one for each of a watch's at most 20 labels
_ACCEPT_KEYS = ("y", "\r", "\n")
_NO_LABELS = "none"


@app.command(epilog="Example: tweetwatch correct https://x.com/ada/status/2140 --label bug")
def correct(
    post: Annotated[str, typer.Argument(help="A post's id or link.")],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    watch: Annotated[
        str | None, typer.Option("--watch", "-w", help="Needed if several watches have the post.")
    ] = None,
    relevant: Annotated[
        bool | None, typer.Option("--relevant/--irrelevant", help="Set its relevance.")
    ] = None,
    sentiment: Annotated[Sentiment | None, typer.Option(help="Set its sentiment.")] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", help=f'Replace its labels. Can be repeated, or "{_NO_LABELS}".'),
    ] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove its correction and classification.")
    ] = False,
) -> None:
    """Correct a post's classification. Without options, show it."""
    has_changes = relevant is not None or bool(sentiment or labels)
    if clear and has_changes:
        raise InputError("--clear cannot be combined with a correction")
    if relevant is False and (sentiment or labels):
        raise InputError("an irrelevant post has no sentiment or labels; leave those options out")
    config = load_config(config_path)
    database = options.open_database(config)
    match = _find_match(database, config.settings, _parse_post_id(post), watch)
    if clear and not match.review:
        raise InputError(f"the post has no correction in {match.watch}")
    if clear:
        match = _save_review(database, match, None)
    elif relevant is False:
        match = _save_review(database, match, Review(is_relevant=False))
    elif has_changes:
        previous = match.review or Review(is_relevant=True)
        watch_settings = config.settings.get_watch(match.watch)
        new_review = Review(
            is_relevant=True,
            sentiment=sentiment or previous.sentiment,
            labels=_parse_labels(labels, watch_settings) if labels else previous.labels,
        )
        match = _save_review(database, match, new_review)
    print_post(match.post, config.settings.timezone, match.watch, list_tags(match))
    if match.is_relevant is None:
        print_stdout("It has no classification. `tweetwatch label` labels stored posts.")


@app.command(epilog="Example: tweetwatch review acme -n 50")
def review(
    watch: Annotated[str, typer.Argument()],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    since: options.Since = "7d",
    until: options.Until = None,
    limit: options.Limit = 20,
) -> None:
    """Confirm or correct the classifications of a random sample of posts, with single keys."""
    config = load_config(config_path)
    watch_settings = get_labelled_watch(config.settings, watch)
    if not sys.stdin.isatty():
        raise InputError("review needs a terminal; in a script, use `tweetwatch correct`")
    database = options.open_database(config)
    time_range = options.parse_period(config.settings, since, until)
    sample = review_store.sample_unreviewed(database, watch, time_range, limit)
    if not sample:
        print_stdout(f"{watch} has no unreviewed posts in that time.")
        return
    saved: list[MatchedPost] = []
    try:
        for number, match in enumerate(sample, start=1):
            print_stdout(f"\nPost {number} of {len(sample)}")
            _print_parent(database, match)
            print_post(match.post, config.settings.timezone, tags=list_tags(match))
            if answer := _ask_review(match, watch_settings):
                saved.append(_save_review(database, match, answer))
    except KeyboardInterrupt, EOFError:
        pass  # each answer is already saved
    corrected_count = sum(match.is_corrected for match in saved)
    print_stdout(
        f"\nReviewed {format_count(len(saved), 'post')}, and corrected {corrected_count:,}. "
        f"`tweetwatch label {quote(watch)} --evaluate` measures the model against your reviews."
    )


def _parse_post_id(reference: str) -> int:
    match = _POST_REFERENCE.fullmatch(reference.strip())
    if not match or int(match[1]) > MAX_POST_ID:
        raise InputError(
            f"{format_one_line(reference, 80)!r} is not a post's id or link; "
            "write it like https://x.com/ada/status/2140125984383303715"
        )
    return int(match[1])


def _parse_labels(names: Sequence[str], watch: Watch) -> tuple[str, ...]:
    if list(names) == [_NO_LABELS] and _NO_LABELS not in watch.labels:
        return ()
    for name in names:
        if name not in watch.labels:
            known_names = ", ".join(watch.labels) or "none"
            hint = format_suggestion(name, watch.labels) or f"; it has {known_names}"
            raise InputError(f"--label: the watch {watch.name} has no label {name!r}{hint}")
    return tuple(sorted(set(names)))


def _find_match(
    database: Database, settings: Settings, post_id: int, watch: str | None
) -> MatchedPost:
    """Return the only match of `post_id` in `watch`, or in any labelled watch for None."""
    stored = review_store.list_post_matches(database, post_id)
    if not stored:
        raise InputError(f"the post {post_id} is not stored")
    watches = [get_labelled_watch(settings, watch)] if watch else settings.watch
    labelled_names = {candidate.name for candidate in watches if candidate.is_labelled}
    matches = [match for match in stored if match.watch in labelled_names]
    if len(matches) == 1:
        return matches[0]
    names = ", ".join(match.watch for match in matches or stored)
    if matches:
        raise InputError(f"the post is in the watches {names}; name one with --watch")
    remedy = f"not in {watch}" if watch else "and a watch needs `about` or `labels` for corrections"
    raise InputError(f"the post is stored in {names}, {remedy}")


def _save_review(database: Database, match: MatchedPost, new_review: Review | None) -> MatchedPost:
    """Store `new_review`, and return the updated `match`."""
    with database.write() as tx:
        match_updates.set_review(tx, match.match_id, new_review, options.get_current_time())
        label_store.record_revision(tx, match.watch, match.match_id)
    stored = review_store.list_post_matches(database, match.post.id)
    return next((other for other in stored if other.match_id == match.match_id), match)


def _print_parent(database: Database, match: MatchedPost) -> None:
    with database.read() as connection:
        parents = post_store.get_posts(connection, [match.post.reply_to_id])
    for parent in parents:
        print_stdout(f"In reply to @{parent.author}: {format_one_line(parent.text, 280)}")


def _ask_review(match: MatchedPost, watch: Watch) -> Review | None:
    """Return the user's review, or None if the post is skipped. Raises EOFError to quit."""
    label_by_key = dict(zip(_LABEL_KEYS, watch.labels, strict=False))
    choices = [f"{key} {name}" for key, name in (_SENTIMENT_KEYS | label_by_key).items()]
    print_stdout("  ".join(["Enter accept", "i irrelevant", *choices, "s skip", "q quit"]))
    classification = match.classification
    answer = (
        Review(classification.is_relevant, classification.sentiment, classification.labels)
        if classification
        else None
    )
    while True:
        key = typer.getchar()
        if key == "q":
            raise EOFError
        if key == "s":
            return None
        if key == "i":
            return Review(is_relevant=False)
        if key in _ACCEPT_KEYS:
            return answer
        if key in _SENTIMENT_KEYS or key in label_by_key:
            toggled = {label_by_key[key]} if key in label_by_key else set()
            current = replace(answer, is_relevant=True) if answer else Review(is_relevant=True)
            answer = replace(
                current,
                sentiment=_SENTIMENT_KEYS.get(key, current.sentiment),
                labels=tuple(sorted(toggled ^ set(current.labels or ()))),
            )
            print_stdout(f"[{', '.join([answer.sentiment or 'relevant', *(answer.labels or ())])}]")
