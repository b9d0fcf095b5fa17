"""Output files, which are written atomically and are overwritten only with --force."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from monitor.errors import InputError

Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


def check_output_path(file: Path, force: bool) -> None:
    if not file.parent.is_dir():
        raise InputError(f"--output: the directory {file.parent} does not exist")
    if file.exists() and not file.is_file():
        raise InputError(f"--output: {file} is not a regular file")
    if file.exists() and not force:
        raise InputError(f"{file} already exists; add --force to replace it")


@contextmanager
def write_atomically(file: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `file` if the block succeeds."""
    target = file.resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".tweetwatch-") as directory:
        temporary_path = Path(directory) / target.name
        yield temporary_path
        temporary_path.replace(target)
