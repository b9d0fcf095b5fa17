"""The tags that commands print after a post's heading."""

lazy from monitor.store.archive.post_search import MatchedPost


def list_tags(match: MatchedPost) -> list[str]:
    tags = ["muted"] if match.matches_mute else []
    if match.is_relevant is False:
        tags.append("irrelevant")
    tags += filter(None, [match.sentiment, *match.labels])
    if match.is_corrected:
        tags.append("corrected")
    if match.unlabelled_reason and not match.matches_mute:
        tags.append(f"unlabelled: {match.unlabelled_reason.description}")
    return tags
