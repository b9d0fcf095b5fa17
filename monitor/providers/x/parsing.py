"""Builds posts and users from the X API's JSON, which has an old and a new set of field names."""

import json
import re
from collections.abc import Iterable
from typing import Any

from monitor.post import Author, Post, Preview
from monitor.providers.base import InvalidItem, Profile
from monitor.providers.json_fields import get_count, get_id, get_list, get_text, get_value
from monitor.providers.parsing import HANDLE, HASHTAG, WEB_URL, UserSchema, unescape_text

# Fields are free. Expansions are billed, so none is requested.
POST_FIELDS = (
    "article,author_id,conversation_id,entities,in_reply_to_user_id,lang,note_tweet,"
    "public_metrics,referenced_tweets"
)
USER_FIELDS = "created_at,description,location,protected,public_metrics"

_USER_SCHEMA = UserSchema(
    id="id",
    handle="username",
    followers="public_metrics.followers_count",
    following="public_metrics.following_count",
    post_count="public_metrics.tweet_count|public_metrics.post_count",
    created_at="created_at",
)
_REPOST_PREFIX = re.compile(r"RT @(\w{1,50}):", re.ASCII)


def validate_item(item: Any) -> InvalidItem | None:
    """Return an InvalidItem with the first required field that `item` lacks, if any."""
    post_id = get_id(item, "id")
    if not post_id:
        return InvalidItem("id", post_id)
    return None if isinstance(get_value(item, "text"), str) else InvalidItem("text", post_id)


def parse_post(item: Any, counted_at: int) -> Post:
    """Return the post in `item`. Of its author, the response has only the id."""
    post_id = get_id(item, "id")
    long_text = get_text(item, "note_tweet.text|note_post.text")
    text = long_text or unescape_text(get_text(item, "text"))
    referenced_ids = {
        get_text(reference, "type"): get_id(reference, "id")
        for reference in get_list(item, "referenced_tweets|referenced_posts")
    }
    urls = _list_entities(item, "urls")
    media = [url for url in urls if get_value(url, "media_key")]
    links = [url for url in urls if url not in media]
    repost_prefix = _REPOST_PREFIX.match(text) if "retweeted" in referenced_ids else None
    version_ids = get_list(item, "edit_history_tweet_ids|edit_history_post_ids")
    first_version_id = get_id({"id": version_ids[0]}, "id") if version_ids else 0
    metrics = get_value(item, "public_metrics")
    raw = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
    return Post(
        id=post_id,
        author="",
        author_id=get_id(item, "author_id"),
        text=text,
        lang=get_text(item, "lang"),
        likes=get_count(metrics, "like_count"),
        reposts=get_count(metrics, "retweet_count|repost_count"),
        replies=get_count(metrics, "reply_count"),
        quotes=get_count(metrics, "quote_count"),
        views=get_count(metrics, "impression_count"),
        counted_at=counted_at,
        conversation_id=get_id(item, "conversation_id"),
        is_reply="replied_to" in referenced_ids,
        reply_to_id=referenced_ids.get("replied_to", 0),
        reply_to_author=_parse_reply_to_author(item),
        is_repost="retweeted" in referenced_ids,
        reposted_id=referenced_ids.get("retweeted", 0),
        reposted_author=repost_prefix[1] if repost_prefix else "",
        quoted_id=referenced_ids.get("quoted", 0),
        first_version_id=0 if first_version_id == post_id else first_version_id,
        has_edit_history=bool(version_ids),
        links=_select_distinct(links, "unwound_url|expanded_url", WEB_URL),
        media=_select_distinct(media, "expanded_url", WEB_URL),
        hashtags=_select_distinct(_list_entities(item, "hashtags"), "tag", HASHTAG),
        mentions=_select_distinct(_list_entities(item, "mentions"), "username", HANDLE),
        article=_parse_preview([get_value(item, "article")], "preview_text"),
        card=_parse_preview(links, "description"),
        raw=raw.encode(errors="backslashreplace"),
    )


def parse_profile(user: Any) -> Profile:
    return _USER_SCHEMA.parse_profile(user)


def parse_author(user: Any) -> Author | None:
    """Return the author in `user`, or None if its id or handle is invalid."""
    profile = parse_profile(user)
    author = Author(get_id(user, "id"), profile.handle, profile.name, profile.follower_count)
    return author if author.id and HANDLE.fullmatch(author.handle) else None


def _list_entities(item: Any, kind: str) -> list[Any]:
    """Return the entities of the full text, followed by those of the truncated one."""
    long_path = f"note_tweet.entities.{kind}|note_post.entities.{kind}"
    return get_list(item, long_path) + get_list(item, f"entities.{kind}")


def _select_distinct(
    entities: Iterable[Any], path: str, pattern: re.Pattern[str]
) -> tuple[str, ...]:
    values = (get_text(entity, path) for entity in entities)
    return tuple(dict.fromkeys(filter(pattern.fullmatch, values)))


def _parse_preview(entities: Iterable[Any], description_path: str) -> Preview | None:
    """Return the preview of the first of `entities` that has a title."""
    for entity in entities:
        if title := get_text(entity, "title"):
            return Preview(title, get_text(entity, description_path))
    return None


def _parse_reply_to_author(item: Any) -> str:
    """Return the handle of the parent's author, which a reply has only among its mentions."""
    author_id = get_id(item, "in_reply_to_user_id")
    mentions = (
        mention
        for mention in _list_entities(item, "mentions")
        if author_id and get_id(mention, "id") == author_id
    )
    return next(iter(_select_distinct(mentions, "username", HANDLE)), "")
