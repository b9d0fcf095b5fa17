"""Adds alerts, voices and digests, numbers the incidents, and records what each summary covers."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Int = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_alerts()
    _add_voices()
    _add_detectors()
    _number_incidents()
    _extend_summaries()
    _add_digests()


def _add_alerts() -> None:
    """A watch's spikes and its forwarding go on where they were. -1 meant not forwarding."""
    op.create_table(
        "alerts",
        sa.Column("watch", sa.Text(), primary_key=True),
        sa.Column("alert", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("started", Int, nullable=False),
        sa.Column("forwarded_to", Int, nullable=False),
        sa.Column("snoozed_since", Int, nullable=False),
        sa.Column("snoozed_until", Int, nullable=False),
    )
    op.execute("INSERT INTO alerts SELECT watch, '', 'spike', 0, 0, 0, 0 FROM watches")
    op.execute(
        "INSERT INTO alerts SELECT watch, '', 'posts', 0, forwarded_to, 0, 0"
        " FROM watches WHERE forwarded_to != -1"
    )
    op.execute("ALTER TABLE watches DROP COLUMN forwarded_to")


def _add_voices() -> None:
    """Earlier posts count as a voice each. That errs toward quiet, and ages out in four weeks."""
    op.create_table(
        "voices",
        sa.Column("watch", sa.Text(), primary_key=True),
        sa.Column("alert", sa.Text(), primary_key=True),
        sa.Column("minute", Int, primary_key=True, autoincrement=False),
        sa.Column("voices", Int, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute("INSERT INTO voices SELECT watch, '', minute, posts FROM counts")


def _add_detectors() -> None:
    op.create_table(
        "detectors",
        sa.Column("watch", sa.Text(), primary_key=True),
        sa.Column("alert", sa.Text(), primary_key=True),
        sa.Column("counted_to", Int, nullable=False),
        sa.Column("judged_to", Int, nullable=False),
        sa.Column("checked_at", Int, nullable=False),
        sa.Column("filed", Int, nullable=False),
        sa.Column("awaits_backlog", sa.Boolean(), nullable=False),
        sa.Column("window_seconds", Int, nullable=False),
        sa.Column("window_level", sa.Double(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("known_since", Int, nullable=False),
    )
    op.execute(
        "INSERT INTO detectors"
        " SELECT watch, '', (SELECT coalesce(max(id), 0) FROM matches), judged_to,"
        " 0, 0, FALSE, 0, 0, '', 0 FROM watches"
    )
    op.execute("ALTER TABLE watches DROP COLUMN judged_to")


def _number_incidents() -> None:
    op.execute("CREATE TABLE unnumbered AS SELECT * FROM incidents")
    op.drop_table("incidents")
    numbers = ("at", "began", "ended", "alerted_at", "seconds", "posts", "usual", "peak")
    op.create_table(
        "incidents",
        sa.Column("id", Int, primary_key=True),
        sa.Column("watch", sa.Text(), nullable=False),
        sa.Column("alert", sa.Text(), nullable=False),
        *(sa.Column(name, Int, nullable=False) for name in numbers),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.Column("over", sa.Boolean(), nullable=False),
    )
    op.create_index("incidents_by_watch", "incidents", ["watch", "began"])
    op.create_index("incidents_ongoing", "incidents", ["over"])
    kept = 'watch, at, began, alerted_at, seconds, posts, usual, peak, announced, "over"'
    op.execute(
        f"INSERT INTO incidents (alert, ended, {kept})"
        f" SELECT '', last_at + 60, {kept} FROM unnumbered ORDER BY at, watch"
    )
    op.drop_table("unnumbered")


def _extend_summaries() -> None:
    for name in ("since", "until", "incident_id"):
        op.add_column("summaries", sa.Column(name, Int))
    op.execute(
        "UPDATE summaries SET incident_id = (SELECT max(id) FROM incidents"
        " WHERE incidents.watch = summaries.watch"
        " AND summaries.created BETWEEN incidents.at AND incidents.ended + 1800)"
    )
    for kind in ("summarized", "listed"):
        for name in (f"{kind}_spacing", f"{kind}_alert_at"):
            op.add_column("watches", sa.Column(name, Int, nullable=False, server_default="0"))
        # A spike from before the latest summary has been told of.
        op.execute(f"UPDATE watches SET {kind}_alert_at = {kind}_at")


def _add_digests() -> None:
    op.create_table(
        "digests",
        sa.Column("client", sa.Text(), primary_key=True),
        sa.Column("started", Int, nullable=False),
        sa.Column("covered_to", Int, nullable=False),
        sa.Column("waiting_since", Int, nullable=False),
    )
