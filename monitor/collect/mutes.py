"""Applies a watch's mute rules. Muted posts are stored, but excluded from summaries and spikes."""

from functools import lru_cache

from monitor.config.settings import Mute
from monitor.post import Post
from monitor.query.word_matching import WordMatcher

_compile_words = lru_cache(maxsize=256)(WordMatcher)


def is_muted(post: Post, mute: Mute) -> bool:
    return (
        post.author.lower() in mute.authors
        or post.reposted_author.lower() in mute.authors
        or (mute.replies and post.is_reply and not _is_self_reply(post))
        or (mute.reposts and post.is_repost)
        or post.followers < (mute.followers_below or 0)
        or (bool(mute.words) and _compile_words(mute.words).matches_post(post))
    )


def _is_self_reply(post: Post) -> bool:
    return bool(post.author) and post.reply_to_author.lower() == post.author.lower()
