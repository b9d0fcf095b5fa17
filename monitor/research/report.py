"""Markdown output for research answers. Model output and post text are escaped."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from monitor.llm.post_format import remove_links
from monitor.notify.formatting import format_excerpt
from monitor.post import Post
from monitor.research.researcher import Answer
from monitor.text import escape_markdown, format_one_line
from monitor.times import format_timestamp

_MAX_TITLE_LENGTH = 500


def format_research_report(answers: Sequence[Answer], zone: tzinfo) -> str:
    paragraphs = [paragraph for answer in answers for paragraph in _iter_paragraphs(answer, zone)]
    return "\n\n".join(paragraphs) + "\n"


def _iter_paragraphs(answer: Answer, zone: tzinfo) -> Iterator[str]:
    yield f"# {escape_markdown(format_one_line(answer.question, _MAX_TITLE_LENGTH))}"
    yield escape_markdown(remove_links(answer.text))
    if answer.stop_reason:
        yield f"Incomplete, because {answer.stop_reason}."
    if answer.sources:
        yield "## Sources"
        yield "\n".join(
            _format_source(number, post, zone) for number, post in answer.sources.items()
        )
    yield f"Written by {answer.run.model}."


def _format_source(number: int, post: Post, zone: tzinfo) -> str:
    text = escape_markdown(remove_links(format_excerpt(post)))
    return f"- \\[{number}\\] {format_timestamp(post.created_at, zone)}, {text} <{post.url}>"
