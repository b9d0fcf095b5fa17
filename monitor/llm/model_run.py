"""The token usage, cost and outcome of one prompt to the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

lazy from claude_agent_sdk import ResultMessage

from monitor.errors import TweetwatchError
from monitor.llm import api_errors
from monitor.llm.prices import get_token_price
from monitor.logs import redact_secrets
from monitor.text import format_one_line

# A dataclass evaluates its annotations. The alias keeps that from triggering the lazy import.
type _OptionalResult = ResultMessage | None

CACHE_WRITE_FACTOR = 1.25  # multiplier of the input token price
_CACHE_READ_FACTOR = 0.1


class ModelError(TweetwatchError):
    """A failed run. It is fatal if an immediate retry in the same conversation cannot help."""

    def __init__(self, message: str, *, needs_user: bool = False, is_timeout: bool = False) -> None:
        super().__init__(redact_secrets(message))
        self.needs_user = needs_user
        self.is_fatal = needs_user or is_timeout


@dataclass
class ModelRun:
    """The processing of one prompt, which can take several API requests."""

    model: str
    cap_micros: float = math.inf  # a request that starts above this cost is interrupted
    input_tokens: int = 0
    output_tokens: int = 0
    context_tokens: int = 0  # input plus output tokens of the latest request
    cost_micros: int = 0  # estimated during the run, then replaced by the SDK's figure
    open_stream_count: int = 0
    was_refused: bool = False
    result: _OptionalResult = None

    def record_event(self, event: Mapping[str, Any]) -> None:
        """Add the usage reported by `event`, a streaming event of the Messages API."""
        if event["type"] == "message_start":
            self._record_input_usage(event["message"]["usage"])
            self.open_stream_count += 1
        elif event["type"] == "message_delta":
            token_count = event["usage"]["output_tokens"]
            self._add_cost(output_tokens=token_count)
            self.output_tokens += token_count
            self.context_tokens += token_count
            self.open_stream_count -= 1
            self.was_refused = event["delta"].get("stop_reason") == "refusal"

    @property
    def is_cost_known(self) -> bool:
        """False after a timeout or a broken stream, which are under-reported but may be billed."""
        if self.result is None or self.open_stream_count:
            return False
        is_unanswered = _is_api_error(self.result) and not self.result.api_error_status
        return self.was_refused or not is_unanswered

    @property
    def was_interrupted(self) -> bool:
        return self.result is not None and self.result.subtype == "error_during_execution"

    def get_error(self, credentials: Mapping[str, str]) -> ModelError | None:
        """Return the error of the finished run, or None if it succeeded."""
        if self.result is None:
            return ModelError("the Claude Agent SDK ended without a result")
        if not _is_api_error(self.result):
            return None
        text = format_one_line(self.result.result or "", 300)
        status = self.result.api_error_status or 0
        diagnosis = api_errors.diagnose_api_error(status, text, credentials)
        if diagnosis:
            message = f"{diagnosis.message} (HTTP {status}, {self.model})."
            return ModelError(message, needs_user=diagnosis.needs_user)
        return ModelError(f"{self.model} failed: {text}")

    def _record_input_usage(self, usage: Mapping[str, Any]) -> None:
        uncached = usage["input_tokens"]
        cache_read = usage.get("cache_read_input_tokens") or 0
        cache_written = usage.get("cache_creation_input_tokens") or 0
        self.context_tokens = uncached + cache_read + cache_written
        self.input_tokens += self.context_tokens
        billed_tokens = (
            uncached + _CACHE_READ_FACTOR * cache_read + CACHE_WRITE_FACTOR * cache_written
        )
        self._add_cost(input_tokens=billed_tokens)

    def _add_cost(self, *, input_tokens: float = 0, output_tokens: int = 0) -> None:
        price = get_token_price(self.model, self.context_tokens)
        self.cost_micros += price.get_request_cost(input_tokens, output_tokens)


def _is_api_error(result: ResultMessage) -> bool:
    """The SDK reports an API error as `is_error` with the subtype "success"."""
    return result.is_error and result.subtype == "success"
