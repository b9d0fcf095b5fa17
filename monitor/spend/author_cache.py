"""Fills in the authors of posts from stored data, for a provider that returns only their ids."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor.post import Author, Post
from monitor.store.archive import post_store
from monitor.store.db.database import Connection
from monitor.store.state import authors


def apply_known_authors(connection: Connection, posts: Sequence[Post]) -> list[Post]:
    """Return `posts` with each author that is cached, or that a stored copy of the post has."""
    anonymous_posts = [post for post in posts if post.author_id and not post.author]
    if not anonymous_posts:
        return list(posts)
    author_ids = {post.id: post.author_id for post in anonymous_posts}
    stored_authors = [
        Author(author_ids[post.id], post.author, post.author_name, post.followers)
        for post in post_store.get_posts(connection, author_ids)
        if post.author
    ]
    cached_authors = authors.get_authors(connection, set(author_ids.values()))
    return apply_authors(posts, [*stored_authors, *cached_authors])


def apply_authors(posts: Sequence[Post], known_authors: Iterable[Author]) -> list[Post]:
    authors_by_id = {author.id: author for author in known_authors}
    return [
        _apply_author(post, authors_by_id[post.author_id])
        if post.author_id in authors_by_id
        else post
        for post in posts
    ]


def _apply_author(post: Post, author: Author) -> Post:
    # A reply mentions its parent's author, unless both posts have the same author.
    is_thread = post.is_reply and not post.reply_to_author
    return replace(
        post,
        author=author.handle,
        author_name=author.name,
        followers=author.followers,
        reply_to_author=author.handle if is_thread else post.reply_to_author,
    )
