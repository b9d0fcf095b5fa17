"""The structured fields that webhooks receive in addition to the text of a notice."""

from dataclasses import asdict
from typing import Any

from monitor.notify.notice import IncidentState, Notice
from monitor.post import Post
from monitor.store.pipeline.label_store import PostLabels
from monitor.store.pipeline.summary_store import Summary
from monitor.times import format_iso


def build_incident_fields(notice: Notice) -> dict[str, str]:
    if not notice.incident:
        return {}
    state = IncidentState.RESOLVED if notice.is_resolution else IncidentState.OPEN
    return {"incident": notice.incident, "state": state.value}


def build_json_fields(notice: Notice) -> dict[str, Any]:
    return {
        "kind": notice.kind,
        "watch": notice.watch or None,
        "client": notice.client or None,
        "alert": notice.alert or None,
        "counts": notice.counts,
        "posts": [
            _serialize_post(post, notice.post_labels.get(post.id, PostLabels()))
            for post in notice.posts
        ],
        "summary": _serialize_summary(notice.summary) if notice.summary else None,
        "terms": notice.terms,
        **build_incident_fields(notice),
    }


def _serialize_post(post: Post, post_labels: PostLabels) -> dict[str, Any]:
    return {
        "id": str(post.id),  # JavaScript would round a number this large
        "created_at": format_iso(post.created_at),
        "author": post.author,
        "followers": post.followers,
        "url": post.url,
        "text": post.text,
        "context": post.context,
        "lang": post.lang,
        "links": post.links,
        "media": post.media,
        "likes": post.likes,
        "reposts": post.reposts,
        "replies": post.replies,
        "views": post.views,
        "is_reply": post.is_reply,
        "is_repost": post.is_repost,
        "first_version_id": str(post.first_version_id) if post.first_version_id else None,
        "labels": post_labels.labels,
        "sentiment": post_labels.sentiment or None,
    }


def _serialize_summary(summary: Summary) -> dict[str, Any]:
    return asdict(summary.content) | {"model": summary.model or None}
