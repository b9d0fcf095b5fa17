"""Helpers for tests that parse input files."""

import pytest

from monitor.errors import InputError


@pytest.fixture
def save_file(tmp_path):
    def write_file(content, name="file"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


def collect_input_errors(read, *arguments, **options):
    with pytest.raises(InputError) as exception_info:
        read(*arguments, **options)
    return exception_info.value.args
