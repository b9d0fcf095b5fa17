"""Path resolution and decoding for user-supplied text files."""

import json
import os
from pathlib import Path

from monitor.errors import InputError


def resolve_path(raw_path: str, directory: Path) -> Path:
    """Return `raw_path` with `~` expanded, relative to `directory` unless it is absolute."""
    # Path.expanduser raises on a name like "~$list.csv".
    return directory / os.path.expanduser(raw_path)  # noqa: PTH111


def read_text(path: Path, limit_mb: int, *, errors: str = "strict") -> str:
    """Return the content of `path`, with line endings normalized to `\\n`.

    Accepts UTF-8, and the UTF-16 that PowerShell and Excel write. `errors` is passed to
    `bytes.decode`. Raises InputError if the file is unreadable, binary or exceeds `limit_mb`.
    """
    limit_bytes = limit_mb * 2**20
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
        if len(content) > limit_bytes:
            raise InputError(f"{path} is larger than the limit of {limit_mb} MB")
        text = content.decode(json.detect_encoding(content), errors)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line_number}: this is not UTF-8 text; save the file as UTF-8"
        ) from None
    if "\0" in text:
        raise InputError(f"{path} contains NUL bytes, so it is not text; save it as UTF-8 text")
    return text.replace("\r\n", "\n").replace("\r", "\n")
