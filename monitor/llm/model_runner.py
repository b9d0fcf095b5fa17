"""Runs the model, reserving the maximum cost before each run and settling it afterwards."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError
lazy from claude_agent_sdk import ClaudeSDKClient, ClaudeSDKError, ResultMessage, StreamEvent

from monitor import telemetry
from monitor.llm.model_run import ModelError, ModelRun
from monitor.llm.prices import get_token_price
from monitor.llm.sandbox import open_sandbox
from monitor.spend.ledger import Ledger, Payers
from monitor.spend.money import MICROS_PER_USD, Purpose, to_micros
from monitor.store.db.database import Database
from monitor.text import format_one_line

_MAX_OVERHEAD_TOKENS = 2000  # tokens that the SDK adds to a prompt
_UNREPORTED_TOKENS = 20_000  # allowance for tool results and history in an interrupted request
_MAX_STRUCTURED_TURNS = 2  # the second turn lets the model correct invalid output


class ModelRunner:
    def __init__(
        self,
        database: Database,
        ledger: Ledger,
        credentials: Mapping[str, str],
        timeout: float = 90,
    ) -> None:
        self._database = database
        self._ledger = ledger
        self._credentials = credentials
        self.timeout = timeout  # seconds per request

    @property
    def is_available(self) -> bool:
        return bool(self._credentials)

    def request_structured_output[Output: BaseModel](
        self,
        model: str,
        system_prompt: str,
        prompt: str,
        schema: type[Output],
        payers: Payers,
        purpose: Purpose = Purpose.MODEL,
    ) -> Output:
        """Return the response to `prompt` as an instance of `schema`, and charge `payers`."""
        output = asyncio.run(
            self._run_one_shot(model, system_prompt, prompt, schema, payers, purpose)
        )
        try:
            return schema.model_validate(output)
        except ValidationError:
            raise ModelError(f"{model} returned output that does not match the schema") from None

    @asynccontextmanager
    async def open_session(
        self, model: str, system_prompt: str, *, is_one_shot: bool, **options: Any
    ) -> AsyncIterator[ModelSession]:
        """Start a sandboxed SDK process. `options` override fields of ClaudeAgentOptions."""
        sandbox = open_sandbox(
            self._credentials, model, system_prompt, self.timeout, is_one_shot=is_one_shot
        )
        try:
            with sandbox as sandbox_options:
                async with ClaudeSDKClient(replace(sandbox_options, **options)) as client:
                    yield ModelSession(client, self._database, self._ledger, self._credentials)
        except Exception as error:
            # The SDK raises a bare Exception when its subprocess does not respond.
            is_from_sdk = isinstance(error, ClaudeSDKError | OSError) or type(error) is Exception
            if not is_from_sdk:
                raise
            cause = format_one_line(str(error), 300)
            raise ModelError(f"the Claude Agent SDK could not run: {cause}") from None

    async def _run_one_shot(
        self,
        model: str,
        system_prompt: str,
        prompt: str,
        schema: type[BaseModel],
        payers: Payers,
        purpose: Purpose,
    ) -> object:
        # The byte count is an upper bound on the token count.
        token_count = len(system_prompt.encode()) + len(prompt.encode()) + _MAX_OVERHEAD_TOKENS
        max_request_cost = get_token_price(model, token_count).get_request_cost(token_count)
        run = ModelRun(model)
        async with self.open_session(
            model,
            system_prompt,
            is_one_shot=True,
            max_turns=_MAX_STRUCTURED_TURNS,
            output_format={"type": "json_schema", "schema": schema.model_json_schema()},
            max_budget_usd=max_request_cost / MICROS_PER_USD,
        ) as session:
            await session.send_prompt(
                prompt,
                run,
                max_cost_micros=_MAX_STRUCTURED_TURNS * max_request_cost,
                payers=payers,
                purpose=purpose,
                timeout=_MAX_STRUCTURED_TURNS * self.timeout,
            )
        return run.result.structured_output if run.result else None


class ModelSession:
    def __init__(
        self,
        client: ClaudeSDKClient,
        database: Database,
        ledger: Ledger,
        credentials: Mapping[str, str],
    ) -> None:
        self.client = client
        self._credentials = credentials
        self._database = database
        self._ledger = ledger
        self._settled_micros = 0  # the SDK reports the cumulative cost of the session

    async def send_prompt(
        self,
        prompt: str,
        run: ModelRun,
        *,
        max_cost_micros: int,
        payers: Payers,
        timeout: float,
        purpose: Purpose = Purpose.MODEL,
        on_text: Callable[[str], None] | None = None,
    ) -> None:
        """Send `prompt`, and record its usage and result in `run`.

        Raises ModelError if the run fails, but not if a cap or an interrupt stops it.
        """
        with self._database.write() as tx:
            reservation = self._ledger.reserve_cost(tx, max_cost_micros, payers, purpose)
        try:
            async with asyncio.timeout(timeout):
                await self._stream_response(prompt, run, on_text)
        except TimeoutError:
            telemetry.MODEL_RUNS.labels("failed").inc()
            message = f"{run.model} did not finish within {timeout:.0f} s"
            raise ModelError(message, is_timeout=True) from None
        if run.result:
            session_cost = max(self._settled_micros, to_micros(run.result.total_cost_usd or 0))
            run.cost_micros = session_cost - self._settled_micros
            self._settled_micros = session_cost
        # If the cost is unknown, the whole reservation stays in the ledger as unconfirmed.
        if run.is_cost_known or run.was_interrupted or run.cost_micros > max_cost_micros:
            unconfirmed_micros = (
                _estimate_interrupted_cost(run, prompt) if run.was_interrupted else 0
            )
            confirmed = self._ledger.split_cost(run.cost_micros, payers, purpose)
            unconfirmed = self._ledger.split_cost(unconfirmed_micros, payers, purpose)
            with self._database.write() as tx:
                self._ledger.settle_reservation(tx, reservation, confirmed, unconfirmed)
        error = run.get_error(self._credentials)
        telemetry.MODEL_TOKENS.labels("input").inc(run.input_tokens)
        telemetry.MODEL_TOKENS.labels("output").inc(run.output_tokens)
        telemetry.MODEL_RUNS.labels("failed" if error else "ok").inc()
        if error:
            raise error

    async def _stream_response(
        self, prompt: str, run: ModelRun, on_text: Callable[[str], None] | None
    ) -> None:
        await self.client.query(prompt)
        async for message in self.client.receive_response():
            if isinstance(message, StreamEvent):
                if message.event["type"] == "message_start" and run.cost_micros >= run.cap_micros:
                    await self.client.interrupt()
                run.record_event(message.event)
                text = message.event.get("delta", {}).get("text")
                if on_text and text:
                    on_text(text)
            elif isinstance(message, ResultMessage):
                run.result = message


def _estimate_interrupted_cost(run: ModelRun, prompt: str) -> int:
    token_count = run.context_tokens + len(prompt.encode()) + _UNREPORTED_TOKENS
    return get_token_price(run.model, token_count).get_request_cost(token_count)
