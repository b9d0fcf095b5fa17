"""Groups duplicate posts, so that each distinct text is classified once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b

from monitor.duplicates import normalize_preserving_subject
from monitor.labels import prompts
from monitor.post import Post
from monitor.store.archive.post_search import MatchedPost


@dataclass
class DuplicateGroup:
    """The matches that share one normalized text."""

    fingerprint: int
    post: Post  # the first post in the group
    text: str  # `post` as it appears in the prompt
    match_ids: list[int] = field(default_factory=list)


def group_duplicates(
    matches: Iterable[MatchedPost], parents: Mapping[int, Post], prompt_key: str
) -> list[DuplicateGroup]:
    """Group `matches` by fingerprint. `parents` has the posts that they reply to, by id.

    A fingerprint also covers `prompt_key`, so a stored classification is not reused after the
    model or the prompt changes.
    """
    groups: dict[int, DuplicateGroup] = {}
    for match in matches:
        text = prompts.format_post(match.post, parents.get(match.post.reply_to_id))
        fingerprint = _compute_fingerprint(f"{prompt_key}\n{normalize_preserving_subject(text)}")
        group = groups.setdefault(fingerprint, DuplicateGroup(fingerprint, match.post, text))
        group.match_ids.append(match.match_id)
    return list(groups.values())


def _compute_fingerprint(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)
