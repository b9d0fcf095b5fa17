"""Routing of notices to destinations, including across config changes."""

import sqlite3
from contextlib import closing, suppress
from copy import deepcopy
from itertools import count

import pytest
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.errors import InputError
from monitor.notify.delivery_worker import DeliveryWorker
from monitor.notify.notice import IncidentState, Notice
from monitor.notify.outbox import Outbox
from monitor.notify.routing import route_notice
from monitor.post import Post
from monitor.setup.sample_notices import SampleSender
from monitor.simulation.clock import SimulatedClock
from monitor.store.db.database import Database
from monitor.store.outbox import notice_store
from monitor.store.tables import outbox
from monitor.times import HOUR, MINUTE
from testbed.programs import ROOT
from testbed.workloads import START
from tests.support.notification_services import services as services

KINDS = ["summary", "spike", "posts", "budget", "problem"]


def build_destination(host, client=False, **options):
    return {"url": f"json://{host}.example/", "client": client, **options}


def build_watch(name, **options):
    return {"name": name, "query": name, **options}


AGENCY = {
    "notify": {
        "ops": build_destination("ops"),
        "phone": build_destination("phone", kinds=["spike"]),
        "pager": {"url": "pagerduty://routing@key", "client": False},
        "a": build_destination("a", "a"),
        "b": build_destination("b", "b", kinds=["spike", "budget"]),
    },
    "watch": [
        build_watch("of-a", client="a"),
        build_watch("of-b", client="b", notify=["b"]),
        build_watch("also-of-b", client="b"),
        build_watch("own"),
    ],
}


class RoutingHarness:
    """An outbox and its delivery workers, with a config that can be replaced."""

    def __init__(self, directory, database):
        self.clock = SimulatedClock(START)
        self.database = database
        self._keys = Keys(directory, {})

    def load_config(self, table):
        self.settings = build_settings(deepcopy(table), self._keys)
        self.outbox = Outbox(self.settings, self.clock.now)

    def enqueue_notice(self, notice):
        with self.database.write() as tx:
            self.outbox.enqueue_notice(tx, notice)

    def deliver_pending(self):
        for name in self.settings.notify:
            DeliveryWorker(self.database, self.settings, name, self.clock).deliver_pending()

    def count_pending(self):
        with self.database.read() as connection:
            return notice_store.count_pending(connection)


@pytest.fixture
def harness(tmp_path):
    harness = RoutingHarness(tmp_path, Database(f"sqlite:///{tmp_path}/test.db"))
    harness.load_config(AGENCY)
    yield harness
    harness.database.engine.dispose()


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("summary", {"watch": "of-a"}, {"ops", "a"}),
        ("spike", {"watch": "of-a"}, {"ops", "phone", "pager", "a"}),
        ("spike", {"watch": "of-b"}, {"b"}),
        ("summary", {"watch": "own"}, {"ops"}),
        ("budget", {"watch": "of-b"}, {"ops", "b"}),
        ("budget", {"client": "b"}, {"ops", "b"}),
        ("budget", {"client": "a"}, {"ops"}),
        ("budget", {}, {"ops"}),
        ("problem", {}, {"ops", "pager"}),
        ("posts", {"watch": "own"}, {"ops"}),
        ("posts", {"watch": "of-a", "destinations": ("pager", "phone", "b")}, {"pager"}),
    ],
)
def test_notice_is_routed_to_expected_destinations(harness, kind, fields, expected):
    harness.enqueue_notice(Notice(kind, "title", "text", **fields))
    assert set(harness.count_pending()) == expected


def test_on_call_service_accepts_configured_kinds(harness):
    pager = {"url": "opsgenie://key", "kinds": ["summary"]}
    harness.load_config({"notify": {"pager": pager}, "watch": [build_watch("own")]})
    assert route_notice(harness.settings, Notice("summary", "title", "text", "own")) == ["pager"]


def test_incident_of_removed_watch_resolves_at_original_destinations(harness, services):
    harness.enqueue_notice(Notice("spike", "Spike", "text", "of-b", "incident", IncidentState.OPEN))
    harness.load_config(
        AGENCY | {"watch": [build_watch("of-a", client="a"), build_watch("new", client="b")]}
    )
    harness.enqueue_notice(
        Notice("spike", "Resolved", "text", "of-b", "incident", IncidentState.RESOLVED)
    )
    harness.deliver_pending()
    assert services.list_titles("b") == ["Spike", "Resolved"]
    assert len(services.requests) == 2


def test_pending_notices_are_withheld_when_a_destination_changes_client(harness, services):
    harness.enqueue_notice(Notice("summary", "theirs", "text", "of-a"))
    harness.enqueue_notice(Notice("summary", "another's", "text", "also-of-b"))
    harness.enqueue_notice(Notice("budget", "the operator's", "text", "of-a"))
    harness.load_config(
        AGENCY | {"notify": AGENCY["notify"] | {"ops": build_destination("new", "a")}}
    )
    harness.deliver_pending()
    assert harness.count_pending() == {"ops": 2}
    harness.clock.time += HOUR
    harness.deliver_pending()
    assert services.list_titles("new") == ["theirs"]
    assert harness.count_pending() == {}


@pytest.mark.parametrize(("owner", "expected"), [(False, 4), ("mine", 3), ("other", 0)])
def test_migrated_pending_notices_reach_only_their_client(tmp_path, services, owner, expected):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript((ROOT / "tests/fixtures/format-0001.sql").read_text())
        old.executescript("UPDATE watches SET client = 'mine' WHERE watch = 'acme'")
    harness = RoutingHarness(tmp_path, Database(f"sqlite:///{tmp_path}/old.db"))
    watches = [build_watch("acme", client="mine"), build_watch("rival", client="other")]
    harness.load_config({"notify": {"ops": build_destination("ops", owner)}, "watch": watches})
    harness.deliver_pending()
    harness.database.engine.dispose()
    kinds = [title.partition(":")[0] for title in services.list_titles("ops")]
    assert kinds == ["Spike", "Summary", "Resolved", "Problem"][:expected]


def test_sample_reaches_client_or_pager_only_if_named(harness, services):
    default_sender = SampleSender(harness.settings)
    assert [finding.check for finding in default_sender.send_samples()] == ["destination ops"]
    assert len(list(default_sender.iter_skip_messages())) == 4
    assert all(
        finding.ok for finding in SampleSender(harness.settings, ["a", "phone"]).send_samples()
    )
    hosts = [request.url for request in services.requests]
    assert hosts == ["ops.example/", "a.example/", "phone.example/"]


def test_sample_suggests_a_name_for_an_unknown_destination(harness):
    with pytest.raises(InputError, match="did you mean 'pager'"):
        SampleSender(harness.settings, ["pagr"])


CLIENTS = ["a", "b"]
WATCHES = ["w1", "w2", "w3"]
NAMES = ["a", "b", "chat"]  # two equal client names, which must not affect routing
OPTIONAL_NAMES = st.none() | st.lists(st.sampled_from(NAMES), unique=True, min_size=1)


@st.composite
def generate_config(draw):
    """Generate a config in which each URL's host names its audience. Some omit `client`."""
    owners = {name: draw(st.sampled_from([*CLIENTS, None])) for name in WATCHES}
    owners = {name: owners[name] for name in draw(st.sets(st.sampled_from(WATCHES), min_size=2))}
    clients = sorted(set(owners.values()) - {None})
    notify = {}
    for name in NAMES:
        audience = draw(st.sampled_from([*clients, False]))
        notify[name] = build_destination(audience or "operator", audience)
        if draw(st.booleans()):
            notify[name]["kinds"] = KINDS
    if draw(st.integers(0, 9)) == 9:
        del notify["chat"]["client"]
    watches = []
    for name, client in owners.items():
        allowed = [
            candidate for candidate in NAMES if notify[candidate].get("client") in (False, client)
        ]
        drawn_names = draw(OPTIONAL_NAMES)
        options = {"notify": sorted(set(drawn_names) & set(allowed))} if drawn_names else {}
        watches.append(
            build_watch(name, client=client, **options) if client else build_watch(name, **options)
        )
    return {"notify": notify, "watch": watches}


EVENTS = st.tuples(st.sampled_from([*KINDS, "resolved"]), st.sampled_from(WATCHES), OPTIONAL_NAMES)
ROUNDS = st.tuples(
    generate_config(),
    st.lists(EVENTS, min_size=4, max_size=8),
    st.sampled_from([None, MINUTE, HOUR]),
)


@settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=20
)
@given(rounds=st.lists(ROUNDS, min_size=2, max_size=3))
def test_no_notice_reaches_another_client(harness, services, rounds):
    with harness.database.write() as tx:
        for table in (outbox.notices, outbox.deliveries, outbox.receipts, outbox.forwarded_posts):
            tx.execute(table.delete())
    harness.load_config({"watch": [build_watch("w1")]})
    services.accepted.clear()
    serial = count(1)
    owner_of_incident = {}
    for config, events, delay in rounds:
        with suppress(InputError):  # as in a reload, an invalid config leaves the old one active
            harness.load_config(config)
        for kind, name, destinations in events:
            current = harness.settings.watches.get(name)
            owner = current.client if current else None
            if kind == "resolved" and current is None:
                owner = owner_of_incident.get(name)
            if kind in ("spike", "resolved"):
                owner_of_incident[name] = owner
            enqueue_event(
                harness,
                kind,
                name,
                f"<of {owner}>",
                destinations and tuple(destinations),
                next(serial),
            )
        if delay:
            harness.clock.time += delay
            harness.deliver_pending()
    harness.deliver_pending()
    for audience in CLIENTS:
        received = str(services.list_bodies(f"{audience}."))
        event(f"{audience} was sent something: {f'<of {audience}>' in received}")
        assert [other for other in [None, *CLIENTS] if f"<of {other}>" in received] in (
            [],
            [audience],
        )


def enqueue_event(harness, kind, name, marker, destinations, serial):
    """Put `marker` in the title too, since a catch-up notice lists only titles."""
    if kind == "posts":
        with harness.database.write() as tx:
            posts = [Post(id=2**60 + serial, author="ada", text=marker)]
            harness.outbox.enqueue_posts(tx, name, posts, alert=marker, destinations=destinations)
    elif kind == "resolved":
        harness.enqueue_notice(
            Notice("spike", marker, marker, name, f"spike:{name}", IncidentState.RESOLVED)
        )
    elif kind == "spike":
        harness.enqueue_notice(
            Notice(
                kind,
                marker,
                marker,
                name,
                f"spike:{name}",
                IncidentState.OPEN,
                destinations=destinations,
            )
        )
    else:
        harness.enqueue_notice(Notice(kind, marker, marker, name, destinations=destinations))
