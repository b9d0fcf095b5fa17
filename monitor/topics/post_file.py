"""Reads the posts that `replay FILE --topics` runs the detector on."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from monitor.errors import InputError
from monitor.store.pipeline.topic_store import CandidatePost
from monitor.tabular.files import read_text

_MAX_FILE_MB = 200


class _ExportedPost(BaseModel):
    id: int
    created_at: datetime
    author: str
    text: str
    muted: bool = False


def read_posts(path: Path) -> list[CandidatePost]:
    """Return the distinct unmuted posts of a JSON Lines export. A naive time is read as UTC."""
    posts = {}
    for line_number, line in enumerate(read_text(path, _MAX_FILE_MB).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            post = _ExportedPost.model_validate_json(line)
        except ValidationError as error:
            detail = error.errors()[0]
            reason = ": ".join([*map(str, detail["loc"]), detail["msg"]])
            raise InputError(
                f"{path}, line {line_number}: {reason}; each line must be a JSON object with id, "
                "created_at, author and text, as `tweetwatch export` writes"
            ) from None
        if not post.muted:
            created_at = post.created_at.replace(tzinfo=post.created_at.tzinfo or UTC)
            posts[post.id] = CandidatePost(
                post.id, int(created_at.timestamp()), post.author.lower(), post.text
            )
    return list(posts.values())
