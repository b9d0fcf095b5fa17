"""Incidents that the daemon detects, on their page and in the API."""

import re

import pytest

from monitor.times import MINUTE, format_iso
from tests.support.harness import ACME
from tests.support.web_client import create_simulation_client

OUTAGE_ALERT = {"name": "outage", "words": ["down"], "when": "5 posts in 10 minutes"}


@pytest.fixture
def posts(simulation):
    """25 complaints by 24 authors, among 10 positive posts."""
    complaints = simulation.publish_posts(range(600, 648, 2), "acme down")
    complaints += simulation.publish_posts([650], "down again, acme", complaints[0].author)
    simulation.publish_posts(range(601, 641, 4), "I love acme")
    return complaints


def test_first_alert_is_the_time_of_the_notice(simulation, posts):
    simulation.start_daemon(ACME | {"interval": "4m", "alert": [OUTAGE_ALERT]})
    simulation.run_until(20 * MINUTE)
    notice = simulation.list_notices("Spike: acme, outage")[0]
    [incident] = [row for row in simulation.read_rows("incidents") if row.alert]
    assert notice.created_at - incident.started_at == 2 * MINUTE
    client = create_simulation_client(simulation)
    assert "First alert</dt><dd>2m<" in client.get(f"/incidents/{incident.id}").text
    api_incident = client.get(f"/api/v1/incidents/{incident.id}").json()
    assert api_incident["first_alert"] == format_iso(notice.created_at)


def test_named_alert_shows_only_matching_posts(simulation, posts):
    watch = ACME | {"spike": {"enabled": False}}
    simulation.start_daemon(watch | {"alert": [OUTAGE_ALERT]})
    simulation.run_until(20 * MINUTE)
    client = create_simulation_client(simulation)
    pages = [client.get("/incidents/1", params={"page": number}).text for number in (1, 2)]
    assert "Matched</dt><dd>25 posts<small>of 35 posts" in pages[0]
    matched_sections = [page.split('id="matched"')[1].split('id="top"')[0] for page in pages]
    listed_ids = re.findall(r'id="post-(\d+)"', "".join(matched_sections))
    assert listed_ids == [str(post.id) for post in posts]
    assert "love" not in "".join(pages)
    assert "24 posts in" in client.get("/incidents").text
    api_incident = client.get("/api/v1/incidents/1").json()
    assert (api_incident["posts"], api_incident["alert_posts"]) == (35, 24)

    simulation.start_daemon(watch)
    page = create_simulation_client(simulation).get("/incidents/1").text
    assert "no longer in the config" in page
    assert "Total</dt><dd>35 posts" in page
