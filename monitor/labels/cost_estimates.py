"""Estimates labelling cost in micros, from token counts measured by `benchmarks.labels`."""

import math

from monitor.config.settings import Watch
from monitor.labels import prompts
from monitor.labels.classifier import MAX_BATCH_POSTS
from monitor.labels.labeller import ROUND_INTERVAL_SECONDS
from monitor.llm.prices import get_token_price
from monitor.times import DAY

_BYTES_PER_TOKEN = 4
_REQUEST_OVERHEAD_TOKENS = 280  # added to the system prompt by the SDK and the output schema
_THINKING_TOKENS = 100
_INPUT_TOKENS_PER_POST = 42
_OUTPUT_TOKENS_PER_POST = 5


def estimate_daily_cost(watch: Watch, model: str, posts_per_day: float) -> float:
    """Assume one request per round with posts. Duplicates and muted posts lower the real cost."""
    if not watch.is_labelled:
        return 0
    round_count = DAY / max(watch.interval, ROUND_INTERVAL_SECONDS)
    nonempty_fraction = 1 - math.exp(-posts_per_day / round_count)
    request_count = max(round_count * nonempty_fraction, posts_per_day / MAX_BATCH_POSTS)
    return _estimate_cost(watch, model, posts_per_day, request_count)


def estimate_history_cost(watch: Watch, model: str, post_count: int) -> float:
    return _estimate_cost(watch, model, post_count, math.ceil(post_count / MAX_BATCH_POSTS))


def _estimate_cost(watch: Watch, model: str, post_count: float, request_count: float) -> float:
    overhead_tokens = (
        _REQUEST_OVERHEAD_TOKENS
        + len(prompts.build_system_prompt(watch).encode()) / _BYTES_PER_TOKEN
    )
    input_tokens = request_count * overhead_tokens + post_count * _INPUT_TOKENS_PER_POST
    output_tokens = request_count * _THINKING_TOKENS + post_count * _OUTPUT_TOKENS_PER_POST
    price = get_token_price(model, overhead_tokens)
    return price.input * input_tokens + price.output * output_tokens
