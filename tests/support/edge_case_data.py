"""A multi-client database with edge cases for page rendering. All timestamps are fixed."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count

from starlette.testclient import TestClient

from monitor.config.fields import Address
from monitor.config.loader import load_config
from monitor.providers.twitterapi import SCHEMA
from monitor.simulation.clock import SimulatedClock
from monitor.simulation.fake_post import FakePost
from monitor.store.archive import post_search, post_store
from monitor.store.archive.match_updates import Classification, set_classifications
from monitor.store.db.database import Database
from monitor.store.ingest import gaps, sources
from monitor.store.pipeline import incident_store, summary_store, watch_store
from monitor.store.pipeline.summary_store import Summary, SummaryContent, Theme
from monitor.store.state import ledger, problems, stored_values
from monitor.times import DAY, HOUR, MINUTE
from monitor.web import app
from monitor.web.access_control import AccessPolicy
from monitor.web.app_state import AppState
from monitor.web.server import Server


def to_timestamp(month, day, hour=0):
    return int(datetime(2026, month, day, hour, tzinfo=UTC).timestamp())


STARTED_AT = to_timestamp(1, 1)
NOW = to_timestamp(4, 3, 12)
INCIDENT_START = to_timestamp(3, 10, 14)
INCIDENT_POST_COUNT = 208
MARKUP = "<script>document.title = 'run'</script><img src=http://127.0.0.1:9/x> ]]> &amp;"
SPECIAL_CHARACTER_NAME = "R&D + 東京"
ARABIC = "Acme خدمة متوقفة منذ الصباح، هل من حل؟"
CONFIG = f"""
[client.first]
title = "First & <b>Sons</b>"

[[watch]]
name = "acme"
title = "Acme <i>Notes</i>"
query = "acme"
client = "first"
about = "Acme, the notes app"
labels = {{ outage = "says it is down" }}

[[watch]]
name = "{SPECIAL_CHARACTER_NAME}"
title = "{"Donaudampfschifffahrtsgesellschaft" * 2}"
accounts = ["lab"]
client = "first"

[[watch]]
name = "globex"
query = "globex"
client = "second"
"""


class EdgeCaseDataset:
    def __init__(self, directory, database_url=None, extra_config=""):
        self.config_path = directory / "tweetwatch.toml"
        url = database_url or "sqlite:///test.db"
        top_level = f'database = "{url}"\ntimezone = "Europe/Berlin"'
        self.config_path.write_text(f"{top_level}\n{extra_config}\n{CONFIG}")
        self.config = load_config(self.config_path)
        self._serials = count()
        self._posts = []
        self._matches = []

    def create_app_state(self):
        return AppState(self.config, SimulatedClock(NOW))

    def create_client(self, password="", **options):
        web_app = app.create_app(
            self.create_app_state(), AccessPolicy(Address("127.0.0.1", 0), password)
        )
        return TestClient(web_app, base_url="http://127.0.0.1:9465", **options)

    def populate_database(self):
        self.database = Database(self.config.settings.database)
        with self.database.write() as self._tx:
            self._register_watches()
            self._add_ordinary_posts()
            self._add_edge_case_posts()
            self._insert_incident()
            post_store.insert_posts(self._tx, self._posts)
            post_store.insert_matches(self._tx, self._matches)
            self._insert_operational_state()
        self._label_posts()
        return self

    def _register_watches(self):
        settings = self.config.settings
        watch_store.register_watches(self._tx, settings, STARTED_AT)
        sources.register_sources(self._tx, settings, STARTED_AT)
        loaded_sources = sources.load_sources(self._tx, settings, STARTED_AT)
        sources.save_sources(
            self._tx, [source._replace(cursor=NOW, checked_at=NOW) for source in loaded_sources]
        )

    def _add_post(
        self, created_at, text, author=None, *, watches=("acme",), is_muted=False, likes=0, **extra
    ):
        serial = next(self._serials)
        fake_post = FakePost(
            created_at, author or f"user{serial}", text, serial, likes=likes, extra=extra
        )
        post = SCHEMA.parse_post(fake_post.as_json(), created_at + 5 * MINUTE)
        self._posts.append(post)
        self._matches += [
            post_store.Match(watch=name, post_id=post.id, is_muted=is_muted, is_notifiable=False)
            for name in watches
        ]
        return post

    def _add_ordinary_posts(self):
        for day in range(1, 21):
            self._add_post(to_timestamp(2, day, 9), f"acme in February, day {day}")
            self._add_post(to_timestamp(3, day, 9), f"globex secret {day}", watches=["globex"])
        for day in range(1, 9):
            self._add_post(
                to_timestamp(3, day, 10), f"acme tip number {day}", "loud", likes=9000 + day
            )
            self._add_post(
                to_timestamp(3, day, 11), f"Win a free acme licence https://t.co/{day}", likes=8000
            )
        self._add_post(to_timestamp(3, 2), "acme giveaway", is_muted=True)
        self._add_post(
            to_timestamp(3, 3),
            "acme research, shared",
            "lab",
            watches=["acme", SPECIAL_CHARACTER_NAME],
        )

    def _add_edge_case_posts(self):
        start = NOW - HOUR
        author = {"userName": "W" * 15, "name": MARKUP * 3, "followers": 123_456_789}
        self.markup_post = self._add_post(start, f"acme {MARKUP} {'unbroken' * 25}", likes=10**7)
        self._add_post(start + 1, "acme \u202ereversed\x1b[31m \uffff Z" + "\u0353\u0351" * 40)
        self._add_post(start + 2, ARABIC, lang="ar")
        self._add_post(
            start + 3, "acmeが落ちています。https://example.com/状況 を見てください 🙏🏽", lang="ja"
        )
        self.long_post = self._add_post(
            start + 4, "acme, at length.\n\n" + "A line.\n" * 300 + "The end"
        )
        quoted = {"id": "5", "text": "שלום, זה ציטוט.", "author": {"userName": "quoted"}}
        picture = {"media": [{"media_url_https": "https://pictures.example/1.jpg"}]}
        fake_post = FakePost(start + 5, "", "acme: read https://t.co/a first https://t.co/b")
        fake_post.extra = {
            "author": author,
            "quoted_tweet": quoted,
            "entities": {"urls": [{"expanded_url": "https://www.example.com/the/story"}]},
            "extendedEntities": picture,
        }
        self.root_post = SCHEMA.parse_post(fake_post.as_json(), NOW)
        self._posts.append(self.root_post)
        self._matches.append(
            post_store.Match("acme", self.root_post.id, is_muted=False, is_notifiable=False)
        )
        self.reply_post = self._add_post(
            start + 6,
            "acme, in reply",
            conversationId=str(self.root_post.id),
            inReplyToId=str(self.root_post.id),
            inReplyToUsername=self.root_post.author,
        )

    def _insert_incident(self):
        for index in range(INCIDENT_POST_COUNT):
            self._add_post(INCIDENT_START + index * 17, f"acme is down, report {index}")
        self.incident = incident_store.Incident(
            watch="acme",
            opened_at=INCIDENT_START + 4 * MINUTE,
            started_at=INCIDENT_START,
            ended_at=INCIDENT_START + HOUR,
            window_seconds=5 * MINUTE,
            unique_count=13,
            is_resolved=True,
        )
        incident_store.save_incident(self._tx, self.incident)
        for index, headline in enumerate(["It is down", "Still down"]):
            since = INCIDENT_START + index * 30 * MINUTE
            self._insert_summary(headline, since, since + 30 * MINUTE, incident_id=self.incident.id)
        self._insert_summary("The end of February", to_timestamp(2, 28, 8), to_timestamp(3, 1, 8))
        self._insert_summary("The end of March", to_timestamp(3, 31, 7), to_timestamp(4, 1, 7))
        self._insert_summary(f"Markup {MARKUP}", NOW - 2 * HOUR, NOW)

    def _insert_summary(self, headline, since, until, incident_id=None):
        theme = Theme(text=f"Theme {MARKUP}", links=[self.markup_post.url, "javascript:alert(1)"])
        summary = Summary(
            watch="acme",
            created=until,
            posts=104,
            posts_read=80,
            model="simulated",
            content=SummaryContent(headline=headline, themes=[theme], tone="negative"),
            since=since,
            until=until,
            incident_id=incident_id,
        )
        summary_store.insert_summary(self._tx, summary)

    def _insert_operational_state(self):
        """Insert a heartbeat, a gap, a problem, an open incident and ledger entries."""
        stored_values.ALIVE_AT.write(self._tx, NOW)
        gap = gaps.Gap(
            watch="acme",
            term=self.config.settings.watches["acme"].query,
            since=NOW - 2 * DAY,
            until=NOW - DAY,
            cause=gaps.GapCause.BUDGET,
        )
        gaps.insert_gaps(self._tx, [gap])
        detail = f"Run `tweetwatch doctor`. It said {MARKUP}"
        problem = problems.Problem(
            key="x", title="globex is refused", detail=detail, watch="globex"
        )
        problems.save_problem(self._tx, problem)
        started_at = NOW - HOUR
        incident_store.save_incident(
            self._tx,
            incident_store.Incident(
                watch="acme", opened_at=started_at, started_at=started_at, ended_at=NOW
            ),
        )
        entries = [
            ledger.LedgerEntry(
                hour=hour, watch=watch, client=client, purpose="new", settled=micros, unconfirmed=0
            )
            for hour in (INCIDENT_START, NOW)
            for watch, client, micros in [("acme", "first", 2_340_000), ("globex", "second", 150)]
        ]
        ledger.book_entries(self._tx, entries)

    def _label_posts(self):
        classifications = {}
        for match in post_search.find_posts(
            self.database, post_search.PostFilter(watches=("acme",))
        ):
            if "down" in match.post.text:
                classifications[match.match_id] = Classification(
                    True, "negative", labels=("outage",)
                )
            elif "tip" in match.post.text:
                classifications[match.match_id] = Classification(True, "positive")
        with self.database.write() as tx:
            set_classifications(tx, classifications)


@contextmanager
def run_server(app_state, password=""):
    """Yield the URL of a real server on loopback."""
    server = Server(app_state, AccessPolicy(Address("127.0.0.1", 0), password))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()
