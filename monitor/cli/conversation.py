"""Terminal input and output for the `ask` command."""

import asyncio
import signal
import sys
import threading
from pathlib import Path

from monitor.cli import options
from monitor.cli.output import print_stderr, print_stdout
from monitor.config.settings import Settings
from monitor.errors import TweetwatchError
from monitor.llm.model_run import ModelError
from monitor.llm.model_runner import ModelRunner
from monitor.providers.price import CREDITS_PER_USD
from monitor.research.report import format_research_report
from monitor.research.researcher import Answer, Researcher
from monitor.research.toolbox import Toolbox
from monitor.spend.money import MICROS_PER_USD
from monitor.text import format_count, format_usd


async def run_conversation(
    settings: Settings,
    runner: ModelRunner,
    toolbox: Toolbox,
    question: str | None,
    output_path: Path | None,
) -> None:
    researcher = Researcher(
        settings,
        toolbox,
        on_text=lambda text: print_stdout(text, end=""),
        on_tool=lambda call: print_stderr(f"\n→ {call}"),
    )
    answers: list[Answer] = []
    try:
        async with researcher.open_conversation(runner, options.get_current_time()):
            if question:
                answers.append(await _answer_question(researcher, question))
            else:
                await _answer_stdin_questions(researcher, answers)
    finally:
        if output_path and answers:
            output_path.write_text(
                format_research_report(answers, settings.timezone), encoding="utf-8"
            )
            print_stderr(f"Wrote {output_path}.")
    if question and answers[0].stop_reason:
        raise TweetwatchError("the answer is incomplete")


async def _answer_stdin_questions(researcher: Researcher, answers: list[Answer]) -> None:
    while question := await _read_question():
        try:
            answers.append(await _answer_question(researcher, question))
        except ModelError as error:
            if error.is_fatal:
                raise
            print_stderr(f"error: {error}")


async def _answer_question(researcher: Researcher, question: str) -> Answer:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, lambda: loop.create_task(researcher.interrupt_answer()))
    answer = await researcher.answer_question(question)
    print_stdout("\n")
    for number, post in answer.sources.items():
        print_stdout(f"[{number}] {post.url}")
    if answer.stop_reason:
        print_stderr(f"Stopped, because {answer.stop_reason}.")
    run = answer.run
    data_cost = format_usd(answer.credits / CREDITS_PER_USD)
    print_stderr(
        f"{run.model}, {run.input_tokens:,} tokens in and {run.output_tokens:,} out, "
        f"{format_count(len(answer.tool_names), 'tool call')}, "
        f"{answer.duration:.1f} s. Model: about {format_usd(run.cost_micros / MICROS_PER_USD)}. "
        f"Data: {format_count(answer.credits, 'credit')} ({data_cost})."
    )
    return answer


async def _read_question() -> str | None:
    """Return the next non-blank line of stdin, or None at the end of input or on Ctrl-C."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()
    loop.add_signal_handler(signal.SIGINT, lines.put_nowait, "")

    def enqueue_line() -> None:
        loop.call_soon_threadsafe(lines.put_nowait, _read_line())

    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        # A daemon thread, since one that waits for a line would keep the process from exiting.
        threading.Thread(target=enqueue_line, daemon=True).start()
        line = await lines.get()
        if not line:
            return None
        if line.strip():
            return line.strip()


def _read_line() -> str:
    # Unbuffered, so that the thread holds no lock that the interpreter needs to exit.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stdin:
        return stdin.readline().decode(errors="replace")
