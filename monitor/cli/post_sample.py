"""Classifies and prints a sample of posts that are not stored, for `try` and `init`."""

from collections.abc import Sequence
from datetime import tzinfo

from monitor.cli.output import print_post, print_stdout
from monitor.cli.post_tags import list_tags
from monitor.config.settings import Watch
from monitor.errors import TweetwatchError
from monitor.labels.classifier import Classifier
from monitor.llm.model_runner import ModelRunner
from monitor.post import Post
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database
from monitor.text import format_count


def classify_sample(
    database: Database, runner: ModelRunner, model: str, watch: Watch, posts: Sequence[Post]
) -> tuple[list[MatchedPost], TweetwatchError | None]:
    """Return `posts` with their classifications, and the model's error if it failed.

    The error is returned, not raised, so that a page that was already billed is still printed.
    """
    matches = [
        MatchedPost(match_id=index, watch="", is_muted=False, post=post)
        for index, post in enumerate(posts)
    ]
    if not watch.is_labelled:
        return matches, None
    classifier = Classifier(database, runner, model, watch, payers={})
    try:
        classifications = classifier.classify_matches(matches)
    except TweetwatchError as error:
        return matches, error
    for index, classification in classifications.items():
        matches[index] = matches[index]._replace(
            is_muted=not classification.is_relevant,
            is_relevant=classification.is_relevant,
            sentiment=classification.sentiment or "",
            labels=classification.labels,
        )
    return matches, None


def print_sample(matches: Sequence[MatchedPost], watch: Watch, timezone: tzinfo) -> None:
    """Print `matches` in reverse order, followed by the number that are relevant."""
    for match in reversed(matches):
        tags = f"[{', '.join(list_tags(match)) or 'not classified'}]"
        print_post(match.post, timezone, tags if watch.is_labelled else "")
    flags = [match.is_relevant for match in matches if match.is_relevant is not None]
    if flags:
        print_stdout(f"Relevant: {sum(flags)} of {format_count(len(flags), 'post')}.")
