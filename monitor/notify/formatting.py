"""Formats posts for notices. The URL of each post is on its own line."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from monitor.notify.notice import Notice
from monitor.post import Post, format_content
from monitor.store.pipeline.label_store import PostLabels
from monitor.text import format_count, format_one_line, truncate_text


def format_excerpt(post: Post, max_length: int = 200) -> str:
    return format_one_line(f"{post.author or 'unknown'}: {post.text} {post.context}", max_length)


def format_post_list(
    posts: Sequence[Post],
    max_length: int = 200,
    post_labels: Mapping[int, PostLabels] = frozendict(),
) -> str:
    """Return a bulleted list with an excerpt, any labels and the URL of each of `posts`."""
    return "\n".join(
        f"• {format_excerpt(post, max_length)}{_format_labels(post_labels.get(post.id))}\n"
        f"{post.url}"
        for post in posts
    )


def build_posts_notice(
    notice: Notice, posts: Sequence[Post], omitted_count: int = 0, *, max_length: int | None = None
) -> Notice:
    """Return a copy of `notice` that forwards `posts`, each truncated to any `max_length`."""
    subject = ", ".join(name for name in (notice.watch, notice.alert) if name)
    description = format_count(len(posts), "new post")
    counts = {"posts": len(posts), "left_out": omitted_count}
    if likes_above := notice.counts.get("likes_above"):
        description = (
            f"{format_count(len(posts), 'post')} above {format_count(likes_above, 'like')}"
        )
        counts["likes_above"] = likes_above
    paragraphs = [
        _format_post(
            post, notice.post_labels.get(post.id), max_length, show_likes=bool(likes_above)
        )
        for post in posts
    ]
    if omitted_count:
        paragraphs.append(f"And {omitted_count:,} more, which are stored.")
    return replace(
        notice,
        title=f"Posts: {subject}, {description}",
        body="\n\n".join(paragraphs),
        counts=counts,
        posts=tuple(posts),
        post_labels={
            post.id: notice.post_labels[post.id] for post in posts if post.id in notice.post_labels
        },
    )


def _format_labels(post_labels: PostLabels | None) -> str:
    names = [*post_labels.labels, post_labels.sentiment] if post_labels else []
    return f" [{', '.join(filter(None, names))}]" if any(names) else ""


def _format_post(
    post: Post, post_labels: PostLabels | None, max_length: int | None, *, show_likes: bool
) -> str:
    content = format_content(post)
    if max_length is not None:
        content = truncate_text(content, max_length)
    likes = f", {format_count(post.likes, 'like')}" if show_likes else ""
    author = f"{post.author or 'unknown'} ({format_count(post.followers, 'follower')}{likes})"
    return f"• {author}{_format_labels(post_labels)}: {content}\n{post.url}"
