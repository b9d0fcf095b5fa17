"""Splitting of posts into text and link segments."""

import pytest

from monitor.post import Post, QuotedPost
from monitor.views import post_content


def test_short_links_are_kept_if_target_count_differs():
    post = Post(
        id=1, author="a", text="https://t.co/a, https://t.co/b.", links=("https://x.example/",)
    )
    content = post_content.parse_post_content(post)
    assert [segment.href for segment in content.segments if segment.href] == [
        "https://t.co/a",
        "https://t.co/b",
    ]
    assert [segment.text for segment in content.attachments] == ["x.example"]


@pytest.mark.parametrize(
    "target", ["https://bank.example@real.example/", r"https://real.example\@bank.example"]
)
def test_display_url_starts_with_real_host(target):
    [attachment] = post_content.parse_post_content(
        Post(id=1, author="a", text="", links=(target,))
    ).attachments
    assert attachment.text.partition("/")[0] == "real.example"


def test_a_quoted_line_that_looks_like_a_label_is_kept():
    quoted = QuotedPost(author="bo", text="one\nlink: two\nthree", media=("https://p.example/a",))
    post = Post(id=1, author="a", text="", quoted=quoted)
    content = post_content.parse_post_content(post).quote.content
    assert "".join(segment.text for segment in content.segments) == quoted.text
    assert [attachment.href for attachment in content.attachments] == list(quoted.media)
