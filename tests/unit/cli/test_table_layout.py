"""Column alignment of printed tables."""

import io
import sys

import pytest

from monitor.cli.output import print_table


@pytest.mark.parametrize("is_terminal", [False, True])
def test_table_aligns_wide_characters_without_parsing_markup(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setenv("TERM", "dumb")
    print_table(["label", "posts"], [["東京", "7"], ["[red]x", "1,000"]])
    assert stream.getvalue().splitlines() == ["label   posts", "東京        7", "[red]x  1,000"]
