"""Tombstones of forgotten authors, which keep their posts from being stored again.

A tombstone holds keyed hashes of the handle and of the account ids that were seen with it, so it
still applies after the account changes its handle.
"""

import hmac
import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection

from monitor.post import Post
from monitor.store.state.stored_values import StoredValue


@dataclass(frozen=True)
class _Tombstones:
    key: str = ""  # random, so that hashes cannot be compared between databases
    id_hashes_by_handle_hash: dict[str, list[str]] = field(default_factory=dict)

    def compute_hash(self, name: str) -> str:
        return hmac.digest(self.key.encode(), name.encode(), "sha256")[:16].hex()

    def hash_handle(self, handle: str) -> str:
        return self.compute_hash(f"@{handle.lower()}")


_TOMBSTONES = StoredValue("forgotten_authors", _Tombstones, _Tombstones())


def add_tombstone(tx: Connection, handle: str, author_ids: Iterable[int]) -> None:
    tombstones = _TOMBSTONES.read(tx)
    tombstones = replace(tombstones, key=tombstones.key or secrets.token_hex(16))
    entries = dict(tombstones.id_hashes_by_handle_hash)
    handle_hash = tombstones.hash_handle(handle)
    id_hashes = {tombstones.compute_hash(str(author_id)) for author_id in author_ids}
    entries[handle_hash] = sorted(id_hashes.union(entries.get(handle_hash, ())))
    _TOMBSTONES.write(tx, replace(tombstones, id_hashes_by_handle_hash=entries))


def remove_tombstone(tx: Connection, handle: str) -> bool:
    """Remove the tombstone of `handle`, and return whether there was one."""
    tombstones = _TOMBSTONES.read(tx)
    entries = dict(tombstones.id_hashes_by_handle_hash)
    if entries.pop(tombstones.hash_handle(handle), None) is None:
        return False
    _TOMBSTONES.write(tx, replace(tombstones, id_hashes_by_handle_hash=entries))
    return True


def load_predicate(connection: Connection) -> Callable[[str, int], bool]:
    """Return a function that tells whether a handle or an account id has a tombstone."""
    tombstones = _TOMBSTONES.read(connection)
    entries = tombstones.id_hashes_by_handle_hash
    id_hashes = set[str]().union(*entries.values())

    def is_forgotten(handle: str, author_id: int) -> bool:
        return bool(entries) and (
            tombstones.hash_handle(handle) in entries
            or tombstones.compute_hash(str(author_id)) in id_hashes
        )

    return is_forgotten


def filter_posts(connection: Connection, posts: Sequence[Post]) -> list[Post]:
    """Return `posts` without forgotten authors' posts, reposts of them, or quoted content."""
    is_forgotten = load_predicate(connection)
    return [
        remove_quoted_content(post)
        if post.quoted and is_forgotten(post.quoted.author, post.quoted.author_id)
        else post
        for post in posts
        if not is_forgotten(post.author, post.author_id)
        and not is_forgotten(post.reposted_author, 0)
    ]


def remove_quoted_content(post: Post) -> Post:
    """Return `post` with only the id of the post that it quotes, in its raw JSON too."""
    quoted_id = str(post.quoted_id)

    def replace_with_stub(item: dict[str, Any]) -> dict[str, Any]:
        ids: dict[str, Any] = {key: item[key] for key in ("id", "id_str") if key in item}
        return ids if quoted_id in map(str, ids.values()) else item

    try:
        item = json.loads(post.raw, object_hook=replace_with_stub) if post.quoted_id else {}
    except ValueError:
        item = {}  # the quoted post cannot be located, so none of the JSON is kept
    raw = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
    return replace(post, quoted=None, raw=raw.encode(errors="backslashreplace"))
