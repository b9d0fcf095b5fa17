"""A fake of Anthropic's Messages API, for use with the real SDK.

By default it labels posts by keyword. Set `FakeModel.classifier` to override that.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from monitor.text import split_words

KEY = "simulated-model-key"
Block = dict[str, Any]
_OUTPUT_TOKENS = 150
_BYTES_PER_TOKEN = 4
_TRUNCATED_EVENT_COUNT = 3
_THINKING_TOKENS = 100
_BYTES_PER_CLASSIFICATION_TOKEN = 3  # numbers and quotation marks make more tokens than prose does
_OFF_TOPIC_WORDS = r"algebra|equations?|regression|giveaway|airdrop|unrelated"
_NEGATIVE_WORDS = r"down|broken|outage|bugs?|crash\w*|slow|not working|errors?"
_POSITIVE_WORDS = r"love|great|fast|thanks|recommend"
_MIN_KEYWORD_LENGTH = 3
_STOP_WORDS = {"the", "and", "says", "asks", "what", "that", "reports", "for", "about", "with"}
# The number and the text of a post's line, in a request's JSON.
_POST_LINE = re.compile(r"\\n(\d+)\|(?:[^|]*\|){5}([\w ,.'?!#-]+)")


@dataclass
class ModelReply:
    """One scripted reply."""

    text: str = ""
    tool_calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    error: tuple[int, str] | None = None
    input_tokens: int | None = None
    output_tokens: int = _OUTPUT_TOKENS
    is_truncated: bool = False  # the stream ends prematurely
    should_hang: bool = False
    is_refusal: bool = False


class FakeModel:
    def __init__(self) -> None:
        self.queued_replies: deque[ModelReply] = deque()
        self.default_reply: ModelReply | None = None
        self.requests: deque[dict[str, Any]] = deque(maxlen=1000)
        # Maps a post's text to a classification such as "off" or "negative outage"; "" omits it.
        self.classifier: Callable[[str], str] | None = None

    def generate_reply(self, request: dict[str, Any]) -> ModelReply:
        self.requests.append(request)
        if self.queued_replies:
            return self.queued_replies.popleft()
        if self.default_reply:
            return self.default_reply
        return (
            self._classify_posts(request)
            if is_label_request(request)
            else _generate_fallback_reply(request)
        )

    def _classify_posts(self, request: dict[str, Any]) -> ModelReply:
        instructions = _extract_text(request["system"])
        classifications = []
        for number, text in extract_posts_to_label(request).items():
            classification = (
                self.classifier(text)
                if self.classifier
                else _classify_by_keywords(text, instructions)
            )
            if classification:
                classifications.append(f"{number} {classification}")
        tokens = (
            _THINKING_TOKENS + len(json.dumps(classifications)) // _BYTES_PER_CLASSIFICATION_TOKEN
        )
        return ModelReply(
            tool_calls=[("StructuredOutput", {"verdicts": classifications})], output_tokens=tokens
        )


def is_label_request(request: dict[str, Any]) -> bool:
    tools = request.get("tools", [])
    return any("verdicts" in tool["input_schema"].get("properties", {}) for tool in tools)


def extract_posts_to_label(request: dict[str, Any]) -> dict[int, str]:
    """Return the text of each post in a labelling `request`, keyed by its number."""
    prompt = _extract_text(request["messages"][0]["content"])
    lines = re.findall(r"^(\d+)\|[^|]*\|(.*)", prompt, re.MULTILINE)
    return {int(number): text for number, text in lines}


def _extract_text(content: str | list[Block]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text", "") for block in content)


def _classify_by_keywords(text: str, instructions: str) -> str:
    """Apply each label whose name or description shares a non-subject keyword with `text`."""
    subject = re.search(r"^Subject: (.*)", instructions, re.MULTILINE)
    if subject and _has_any(text, _OFF_TOPIC_WORDS):
        return "off"
    sentiment = "neutral"
    if _has_any(text, _NEGATIVE_WORDS):
        sentiment = "negative"
    elif _has_any(text, _POSITIVE_WORDS):
        sentiment = "positive"
    keywords = _extract_keywords(text) - _extract_keywords(subject[1] if subject else "")
    definitions = re.findall(r"^- ((\S+): .*)", instructions, re.MULTILINE)
    labels = [name for definition, name in definitions if keywords & _extract_keywords(definition)]
    return " ".join([sentiment, *labels])


def _has_any(text: str, pattern: str) -> bool:
    return re.search(rf"\b({pattern})\b", text, re.IGNORECASE) is not None


def _extract_keywords(text: str) -> set[str]:
    return {word for word in split_words(text) if len(word) >= _MIN_KEYWORD_LENGTH} - _STOP_WORDS


def _generate_fallback_reply(request: dict[str, Any]) -> ModelReply:
    tools = {tool["name"]: tool for tool in request.get("tools", [])}
    last_message = json.dumps(request["messages"][-1])
    if "StructuredOutput" not in tools:
        if "tool_result" in last_message or not tools:
            return ModelReply("This answer is simulated. The post with the most reach is [1].")
        return ModelReply(tool_calls=[("mcp__tweetwatch__search_posts", {"limit": 5})])
    if "alerts" in tools["StructuredOutput"]["input_schema"]["properties"]:
        return ModelReply(tool_calls=[("StructuredOutput", _draft_watch(request))])
    if "headline" not in tools["StructuredOutput"]["input_schema"]["properties"]:
        return ModelReply(tool_calls=[("StructuredOutput", {"ok": True})])
    posts = _POST_LINE.findall(json.dumps(request["messages"]))
    summary = {
        "headline": "Simulated summary: a fake model wrote this, not Claude",
        "themes": [
            {"text": f"Someone says: {text}", "posts": [int(number)]} for number, text in posts[:3]
        ],
        "tone": "mixed",
        "change": "",
    }
    return ModelReply(tool_calls=[("StructuredOutput", summary)])


def _draft_watch(request: dict[str, Any]) -> dict[str, Any]:
    """Return a fixed draft whose query is the description's last capitalized word, or "acme"."""
    description = _extract_text(request["messages"][0]["content"]).partition("Description: ")[2]
    names = re.findall(r"(?<= )[A-Z]\w+", description.partition("\n")[0])
    subject = names[-1] if names else "Acme"
    return {
        "name": subject.lower(),
        "query": subject.lower(),
        "about": f"{subject}, the product",
        "labels": [
            {"name": "bug", "description": "reports that something is broken or lost"},
            {"name": "lead", "description": "asks what to buy, or what it costs"},
        ],
        "alerts": [{"name": "bugs and leads", "label": ["bug", "lead"], "when": "each"}],
    }


def encode_stream(reply: ModelReply, request: dict[str, Any]) -> bytes:
    """Return `reply` encoded as server-sent events."""
    events = list(_iter_events(reply, request))
    sent_events = events[:_TRUNCATED_EVENT_COUNT] if reply.is_truncated else events
    lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in sent_events)
    return "".join(lines).encode()


def _iter_events(reply: ModelReply, request: dict[str, Any]) -> Iterator[Block]:
    message_count = len(request["messages"])
    tokens = reply.input_tokens or len(json.dumps(request)) // _BYTES_PER_TOKEN
    message = {
        "id": f"msg_{message_count}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": {"input_tokens": tokens, "output_tokens": 1},
    }
    yield {"type": "message_start", "message": message}
    for index, (start, delta) in enumerate(_iter_blocks(reply, message_count)):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if reply.tool_calls else "end_turn"
    stop = {"stop_reason": "refusal" if reply.is_refusal else reason}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply.output_tokens}}
    yield {"type": "message_stop"}


def _iter_blocks(reply: ModelReply, message_count: int) -> Iterator[tuple[Block, Block]]:
    """Yield the start payload and the delta payload of each content block."""
    if reply.text:
        yield {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
    for index, (name, arguments) in enumerate(reply.tool_calls):
        call_id = f"toolu_{message_count}_{index}"
        start = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        yield start, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
