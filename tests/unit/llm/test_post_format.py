"""Sanitizing of model output."""

import pytest

from monitor.llm.post_format import remove_links


@pytest.mark.parametrize(
    "link",
    [
        "詳細はhttps://evil.example/x",
        "_https:/\x01/evil.example",
        "evil.example/login",
        "www.evil.example",
    ],
)
def test_links_are_removed_from_model_output(link):
    assert "evil" not in remove_links(link)
