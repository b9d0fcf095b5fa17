"""Runs health rules, and announces each problem when it opens, daily, and when it resolves."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.health.rule import HealthRule
from monitor.logs import redact_secrets
from monitor.notify.notice import IncidentState, Notice
from monitor.notify.outbox import Outbox
from monitor.store.db.database import Connection, Database
from monitor.store.state import failures, problems
from monitor.store.state.problems import Problem
from monitor.times import DAY, format_duration


class HealthChecker:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        outbox: Outbox,
        clock: Clock,
        rules: Sequence[HealthRule],
    ) -> None:
        self._database = database
        self._settings = settings
        self._outbox = outbox
        self._clock = clock
        self._rules = rules

    def run(self) -> None:
        now = int(self._clock.now())
        with self._database.read() as connection:
            open_problems = problems.list_open_problems(connection).values()
            is_provider_down = failures.is_search_down(connection)
            problems_by_rule = {
                rule: list(rule.find_problems(connection, self._settings, now))
                for rule in self._rules
                if not (rule.is_suppressed_in_outage and is_provider_down)
            }
        for rule, current in problems_by_rule.items():
            stored = [problem for problem in open_problems if problem.rule == rule.name]
            self._reconcile_problems(rule, stored, current, now)

    def _reconcile_problems(
        self, rule: HealthRule, stored: Iterable[Problem], current: Iterable[Problem], now: int
    ) -> None:
        resolved = {problem.key: problem for problem in stored}
        for detected in current:
            problem = replace(detected, rule=rule.name, detail=redact_secrets(detected.detail))
            previous = resolved.pop(problem.key, None)
            if previous is None or _should_announce_again(rule, previous, problem, now):
                self._announce_problem(problem, previous, now)
        for problem in resolved.values():
            self._resolve_problem(problem, now)

    def _announce_problem(self, problem: Problem, previous: Problem | None, now: int) -> None:
        problem = replace(
            problem, opened_at=previous.opened_at if previous else now, announced_at=now
        )
        body = problem.detail
        if previous:
            body += f"\nIt has lasted {format_duration(now - previous.opened_at)}."
        with self._database.write() as tx:
            problems.save_problem(tx, problem)
            self._enqueue_notice(tx, problem, f"Problem: {problem.title}", body, IncidentState.OPEN)

    def _resolve_problem(self, problem: Problem, now: int) -> None:
        body = f"It is over, after {format_duration(now - problem.opened_at)}."
        with self._database.write() as tx:
            problems.delete_problem(tx, problem)
            self._enqueue_notice(
                tx, problem, f"Resolved: {problem.title}", body, IncidentState.RESOLVED
            )

    def _enqueue_notice(
        self, tx: Connection, problem: Problem, title: str, body: str, state: IncidentState
    ) -> None:
        incident = f"problem:{problem.key}:{problem.opened_at}"
        notice = Notice("problem", title, body, problem.watch, incident=incident, state=state)
        self._outbox.enqueue_notice(tx, notice, excluded_destination=problem.destination)


def _should_announce_again(rule: HealthRule, previous: Problem, problem: Problem, now: int) -> bool:
    if problem.title != previous.title or now - previous.announced_at >= DAY:
        return True
    return rule.should_announce_detail_change and problem.detail != previous.detail
