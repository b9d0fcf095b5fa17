"""The requests that each service receives for each kind of notice."""

import email
import email.policy
import html
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
from aiosmtpd.controller import Controller

from monitor.config.apprise_services import ON_CALL_SERVICES, create_service, get_class_name
from monitor.notify.formatting import build_posts_notice, format_post_list
from monitor.notify.notice import IncidentState, Notice
from monitor.notify.sender import Sender
from monitor.post import Post
from monitor.store.pipeline.summary_store import Summary, SummaryContent, Theme
from testbed.programs import find_free_port
from tests.support.notification_services import services as services

pytestmark = pytest.mark.usefixtures("services")

LINK = "https://video.example/@maker/clip_1?a=1&b=_2_"
PICTURE = "https://pbs.twimg.com/media/a_b.jpg"
HOSTILE = "@everyone <!channel> <@123> <at>bo</at> **loud** [click](https://evil.example) \x1b[2J"
POST = Post(
    id=2102339642456186724,
    author="ada_b_1",
    text=f"{HOSTILE} {LINK} the end",
    followers=1234,
    media=(PICTURE,),
)
POST_LIST = format_post_list([POST])
SPIKE = Notice(
    "spike", "Spike: my_watch", POST_LIST, "my_watch", "spike:my watch:1", IncidentState.OPEN
)
RESOLVED = replace(SPIKE, title="Resolved: my_watch", state=IncidentState.RESOLVED)
POSTS_TEMPLATE = Notice("posts", "", "", "my_watch")
NOTICES = {
    "summary": Notice("summary", "Summary: my_watch", POST_LIST),
    "long summary": Notice("summary", "Summary: my_watch", POST_LIST + f"\n• {'語' * 150}" * 500),
    "spike": SPIKE,
    "posts": build_posts_notice(POSTS_TEMPLATE, [POST]),
    "budget": Notice("budget", "Budget: my_watch", POST_LIST),
    "problem": replace(SPIKE, kind="problem", title="Problem: my_watch"),
    "resolved": RESOLVED,
}

MENTION = r"@everyone|@123"
MARKDOWN = r"(?<!\\)(\*|<at|<!|\[click)"
TAG = r"<(?!/?b>)"


@dataclass(frozen=True)
class Service:
    url: str
    extract_text: Callable[[dict], str | None]  # from a request's body
    max_length: int | None  # in characters, as Apprise declares it
    forbidden_pattern: str = "\x1b"  # matches text that the service treats as a mention or markup
    is_html: bool = False


def extract_card_text(body):
    return body["attachments"][0]["content"]["body"][-1]["text"]


def extract_slack_text(body):
    assert body["mrkdwn"] is False
    return body["attachments"][0]["text"]


def extract_discord_text(body):
    assert body["allowed_mentions"] == {"parse": [], "users": [], "roles": []}
    return body["embeds"][0]["description"] if "embeds" in body else body["content"]


def build_extractor(name):
    return lambda body: body.get(name)


SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
DISCORD = f"discord://{'1' * 24}/{'t' * 64}"
TELEGRAM = "tgram://123456789:abcdefg_hijklmnop/111"
SERVICES = {
    "slack": Service(SLACK, extract_slack_text, 35_000, f"{MENTION}|<", is_html=True),
    "slack markdown": Service(
        f"{SLACK}?format=markdown", extract_slack_text, 35_000, f"{MENTION}|<", is_html=True
    ),
    "discord": Service(DISCORD, extract_discord_text, 2000, f"{MENTION}|{MARKDOWN}"),
    "discord markdown": Service(
        f"{DISCORD}?format=markdown", extract_discord_text, 2000, f"{MENTION}|{MARKDOWN}"
    ),
    "telegram": Service(TELEGRAM, build_extractor("text"), 4096, f"{MENTION}|{TAG}", is_html=True),
    "telegram markdown": Service(
        f"{TELEGRAM}?format=markdown",
        build_extractor("text"),
        4096,
        f"{MENTION}|{TAG}",
        is_html=True,
    ),
    "mattermost": Service(
        "mmost://chat.example/3ccdd113474722377935511fc85d3dd4",
        build_extractor("text"),
        4000,
        rf"{MENTION}|{MARKDOWN}|(?<!\(<)https://\S*@",
    ),
    "rocket.chat": Service(
        "rocket://web/token@chat.example", build_extractor("text"), 1000, f"{MENTION}|{MARKDOWN}"
    ),
    "zulip": Service(
        f"zulip://bot@org/{'a' * 32}", build_extractor("content"), 10_000, f"{MENTION}|{MARKDOWN}"
    ),
    "teams": Service(
        "workflow://teams.example/id/sig", extract_card_text, 1000, f"{MENTION}|{MARKDOWN}"
    ),
    "google chat": Service(
        "gchat://space/key/token", build_extractor("text"), 4000, rf"{MENTION}|<|(?<!\\)\*"
    ),
    "matrix": Service(
        "matrix://bot:password@matrix.example/!room", build_extractor("body"), 65_000, MENTION
    ),
    "ntfy": Service("ntfy://ntfy.example/topic?mode=private", build_extractor("message"), 4095),
    "pushover": Service(f"pover://{'u' * 30}@{'a' * 30}", build_extractor("message"), 1024),
    "pagerduty": Service("pagerduty://routing@key", lambda body: body["payload"]["summary"], 1024),
    "opsgenie": Service("opsgenie://key/#red/#blue", build_extractor("description"), 15_000),
    "jira": Service("jira://key", build_extractor("description"), 15_000),
    "json": Service("json://hook.example/", build_extractor("message"), None),
    "form": Service("form://hook.example/", build_extractor("message"), None),
}
RESOLVED_WITHOUT_TEXT = ("pagerduty", "opsgenie", "jira")


def send_notices(url, *notices):
    sender = Sender(url)
    for notice in notices:
        for recipient in sender.recipients:
            remaining = notice
            while remaining:
                message = sender.pack_message(remaining)
                sender.send_message(message, recipient)
                unsent_posts = remaining.posts[len(message.posts) :]
                remaining = unsent_posts and replace(notice, posts=unsent_posts, counts={})


def list_texts(services, service):
    extracted = (service.extract_text(request.body) for request in services.accepted)
    return [text for text in extracted if text]


def build_posts(count, length):
    text = ("word " * length)[: length - 1] + "z"
    return [replace(POST, id=POST.id + n, text=text, media=()) for n in range(count)]


def is_resolve_request(request):
    if "pagerduty" in request.url:
        closing = {"event_action": "resolve", "dedup_key": SPIKE.incident}
        return closing.items() <= request.body.items()
    return (
        request.url.endswith("/v2/alerts/spike%3Amy%20watch%3A1/close?identifierType=alias")
        and request.headers["Authorization"] == "GenieKey key"
    )


@pytest.mark.parametrize("kind", NOTICES)
@pytest.mark.parametrize("name", SERVICES)
def test_notice_is_delivered_escaped_within_the_size_limit(services, name, kind):
    service = SERVICES[name]
    send_notices(service.url, NOTICES[kind])
    if kind == "resolved" and name in RESOLVED_WITHOUT_TEXT:
        (request,) = services.accepted
        assert is_resolve_request(request)
        return
    (text,) = list_texts(services, service)
    plain_text = html.unescape(text) if service.is_html else text
    assert NOTICES[kind].title.partition(":")[0] in str(services.accepted[-1].body)
    assert not re.search(f"{service.forbidden_pattern}|\x1b", text)
    assert {LINK, POST.url} <= set(re.findall(r"https://[^\s>]+", plain_text))
    assert "the end" in plain_text
    if kind == "posts":
        assert PICTURE in plain_text
        assert "1,234 followers" in plain_text
    if service.max_length:
        assert len(text) <= service.max_length
    if kind == "long summary":
        omitted = re.search(r"and (\d+) more lines", plain_text)
        assert plain_text.count("語" * 150) + (int(omitted[1]) if omitted else 0) == 500


@pytest.mark.parametrize(("count", "length"), [(5, 225), (1, 280), (2, 850)])
@pytest.mark.parametrize("name", SERVICES)
def test_forwarded_posts_are_not_truncated(services, name, count, length):
    service = SERVICES[name]
    posts = build_posts(count, length)
    send_notices(service.url, build_posts_notice(POSTS_TEMPLATE, posts))
    texts = list_texts(services, service)
    assert "".join(texts).count(posts[0].text) == count
    assert re.findall(r"status/(\d+)", "".join(texts)) == [str(post.id) for post in posts]
    assert max(map(len, texts)) <= (service.max_length or 10**6)


@pytest.mark.parametrize("name", ["pushover", "teams", "pagerduty", "discord", "json"])
def test_omitted_posts_are_counted_in_the_first_message(services, name):
    send_notices(
        SERVICES[name].url,
        build_posts_notice(POSTS_TEMPLATE, build_posts(120, 225), omitted_count=7),
    )
    texts = list_texts(services, SERVICES[name])
    omitted = int(re.search(r"And (\d+) more", texts[0])[1])
    assert ("".join(texts).count("/status/"), omitted) == (120, 7)


def test_truncated_post_keeps_its_url(services):
    post = replace(POST, text=f"{LINK} " * 100)
    send_notices(SERVICES["pushover"].url, build_posts_notice(POSTS_TEMPLATE, [post]))
    (text,) = list_texts(services, SERVICES["pushover"])
    assert 950 < len(text) <= 1024
    assert text.endswith(f"…\n{POST.url}")
    assert set(re.findall(r"https://\S+", text)) == {LINK, POST.url}


def test_size_is_measured_in_the_unit_of_the_service(services):
    notice = build_posts_notice(POSTS_TEMPLATE, [replace(POST, text="語" * 1500)])
    send_notices(DISCORD, notice)
    send_notices(SERVICES["ntfy"].url, notice)
    discord, ntfy = (request.body for request in services.accepted)
    assert "語" * 1500 in discord["content"]
    assert 4000 < len(ntfy["message"].encode()) <= 4095


@pytest.mark.parametrize(
    ("name", "link", "forbidden_pattern"),
    [
        ("zulip", "https://a.example/@**all**", r"@\*\*all"),
        ("teams", "https://a.example/<at>bo</at>", "<at>"),
        ("discord", "https://a.example/[click](https://evil.example)", r"(?<!\\)\[click"),
        ("google chat", "https://a.example/<users/all>", "<users"),
        ("matrix", "https://a.example/@room", "@room"),
    ],
)
def test_markup_inside_a_link_is_escaped(services, name, link, forbidden_pattern):
    send_notices(SERVICES[name].url, Notice("summary", "Summary: a", link))
    (text,) = list_texts(services, SERVICES[name])
    assert not re.search(forbidden_pattern, text)


@pytest.mark.parametrize("name", ["opsgenie", "jira"])
def test_alert_is_closed_after_a_restart(services, name):
    send_notices(SERVICES[name].url, SPIKE)
    send_notices(SERVICES[name].url, RESOLVED)
    opened, closed = services.accepted
    assert opened.body["alias"] == SPIKE.incident
    assert is_resolve_request(closed)


def test_incident_for_a_past_spike_is_resolved_immediately(services):
    send_notices(SERVICES["pagerduty"].url, Notice("spike", "Spike: a, in the past", "It is over."))
    opened, closed = services.list_bodies("events.pagerduty.com")
    assert [opened["event_action"], closed["event_action"]] == ["trigger", "resolve"]
    assert opened["dedup_key"] == closed["dedup_key"]


@pytest.mark.parametrize(
    "url",
    [
        "firehydrant://made-up/key",
        "goalerts://goalert.example/11111111-1111-4111-8111-111111111111",
        "ilert://madeupkey",
        "incidentio://madeuptoken/01GW2G3V0S59R238FAHPDS1R66",
        "pagertree://int_madeup12345",
        "signl4://madeup",
        "splunk://route@madeup",
        "squadcast://madeupkey",
        "teampager://1234567890/tpwh_madeup",
    ],
)
def test_other_on_call_services_resolve_by_incident_id(services, url):
    assert get_class_name(create_service(url)) in ON_CALL_SERVICES
    spike = replace(SPIKE, incident="spike-1")
    send_notices(url, spike, replace(spike, state=IncidentState.RESOLVED))
    opened, closed = (f"{request.url} {request.body}" for request in services.accepted)
    assert "spike-1" in opened
    assert "spike-1" in closed
    assert re.search("resolve|close|recovery", closed, re.IGNORECASE)


def test_matrix_logs_in_once(services):
    sender = Sender(f"{SERVICES['matrix'].url}/!other")
    for recipient in sender.recipients * 3:
        sender.send_message(SPIKE, recipient)
    assert sum("/login" in request.url for request in services.requests) == 1
    assert len(list_texts(services, SERVICES["matrix"])) == 6


def test_json_webhook_receives_structured_fields(services):
    content = SummaryContent(
        headline="All is well", themes=[Theme(text="Praise", links=[POST.url])]
    )
    stored_summary = Summary(
        "my_watch", created=0, posts=9, posts_read=5, model="m", content=content
    )
    summary = replace(
        NOTICES["summary"], client="acme", counts={"posts": 9}, summary=stored_summary
    )
    send_notices("json://hook.example/", summary, NOTICES["posts"], SPIKE, RESOLVED)
    summary, posts, spike, resolved = services.list_bodies("hook.example")
    assert [summary["kind"], summary["client"]] == ["summary", "acme"]
    assert summary["counts"] == {"posts": 9}
    assert summary["summary"]["themes"] == [
        {"text": "Praise", "links": [POST.url], "posts": None, "estimated": False}
    ]
    assert [posts["watch"], posts["client"], posts["summary"]] == ["my_watch", None, None]
    expected = {"id": str(POST.id), "text": POST.text, "followers": 1234, "media": [PICTURE]}
    assert expected.items() <= posts["posts"][0].items()
    assert "incident" not in posts
    assert [spike["incident"], spike["state"]] == [SPIKE.incident, "open"]
    assert [resolved["incident"], resolved["state"]] == [SPIKE.incident, "resolved"]


def test_webhook_url_keys_take_precedence(services):
    send_notices("json://hook.example/?:message=summary&:kind=ticket", SPIKE)
    (body,) = services.list_bodies("hook.example")
    assert "the end" in body["summary"]
    assert body["kind"] == "ticket"


def test_read_timeout_exceeds_the_apprise_default(services):
    services.get_status_code = lambda request: time.sleep(4.2) or 200
    send_notices("json://hook.example/", SPIKE)
    assert len(services.requests) == 1


def test_email_is_untruncated_plain_text():
    received = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Inbox(), hostname="127.0.0.1", port=find_free_port())
    server.start()
    try:
        url = f"mailto://127.0.0.1:{server.port}?from=a@example.com&to=b@example.com"
        send_notices(url, *NOTICES.values())
    finally:
        server.stop()
    for message, notice in zip(received, NOTICES.values(), strict=True):
        body = message.get_body()
        assert message["subject"] == notice.title
        assert body.get_content_type() == "text/plain"
        assert body.get_content().splitlines() == notice.body.replace("\x1b", "").splitlines()
