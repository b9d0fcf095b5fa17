"""The database load of a daemon that finds no posts."""

from sqlalchemy import event

from monitor.times import HOUR


def test_idle_hour_runs_a_bounded_number_of_statements(simulation):
    simulation.start_daemon()
    simulation.run(60)
    statements = []
    event.listen(
        simulation.database.engine, "before_cursor_execute", lambda *call: statements.append(call)
    )
    simulation.run(HOUR, min_report_interval=30)
    assert 0 < len(statements) < 2950
