"""What topics, labels and spikes add to a summary, and the sizes of its themes."""

import re

import pytest

from monitor.simulation.model import is_label_request
from monitor.times import HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET
from tests.support.post_volume import generate_burst
from tests.support.summaries import build_summary_reply, run_summary
from tests.support.summaries import model as model
from tests.support.topics import WATCH, PostPublisher


def extract_prompt(request):
    content = request["messages"][0]["content"]
    return content if isinstance(content, str) else "\n".join(block["text"] for block in content)


def test_new_topic_resets_the_spacing_across_a_restart(simulation):
    publisher = PostPublisher(simulation)
    publisher.publish_routine(HOUR)
    publisher.publish(generate_burst(15 * MINUTE, 15, 10 * MINUTE), "wheelchair")
    simulation.start_daemon(WATCH, summary={"threshold": 5, "min_spacing": "4h"})
    for minute in (14, 35, 55):
        simulation.run_until(minute * MINUTE, min_report_interval=180)
        simulation.restart_daemon()
    (topic_notice,) = simulation.list_notices("Topic")
    first, second = simulation.list_notices("Summary")
    assert first.created_at < START + 15 * MINUTE
    assert abs(second.created_at - topic_notice.created_at) <= 3 * MINUTE


def test_spike_sample_favours_its_topic_and_sizes_the_theme(simulation, model):
    def cite_topic_lines(request):
        model.requests.append(request)
        numbers = re.findall(r"^(\d+)\|.* website$", extract_prompt(request), re.MULTILINE)
        return build_summary_reply(themes=[{"text": "It fails", "posts": list(map(int, numbers))}])

    model.generate_reply = cite_topic_lines
    publisher = PostPublisher(simulation)
    publisher.publish_routine(HOUR)
    publisher.publish(generate_burst(MINUTE, 500, 15 * MINUTE))
    publisher.publish(generate_burst(6 * MINUTE, 200, 10 * MINUTE), "website")
    simulation.start_daemon(
        WATCH | {"spike": {"rule": "50 posts in 10 minutes"}},
        summary={"threshold": 705},
        budget=LARGE_BUDGET,
    )
    simulation.run_until(24 * MINUTE, min_report_interval=180)
    (request,) = model.requests
    prompt = extract_prompt(request)
    post_lines = re.findall(r"^\d+\|.*", prompt, re.MULTILINE)
    assert "spiking, since 2027-03-01 00:0" in prompt
    assert re.search(r"^Rising topic: website.*; \d+ posts since", prompt, re.MULTILINE)
    assert sum(line.endswith("website") for line in post_lines) > 0.6 * len(post_lines)
    (notice,) = simulation.list_notices("Summary")
    (theme,) = notice.details["summary"]["content"]["themes"]
    assert theme["posts"] == pytest.approx(200, rel=0.15)
    assert f"• It fails (an estimated {theme['posts']} posts)" in notice.body


def test_theme_size_is_exact_if_every_post_was_read(simulation, model):
    themes = [{"text": "Logins fail", "posts": [3, 1]}, {"text": "Uncited", "posts": []}]
    model.default_reply = build_summary_reply(themes=themes)
    run_summary(simulation)
    lines = simulation.list_notices()[0].body.splitlines()
    assert {"• Logins fail (2 posts)", "• Uncited"} <= set(lines)


def test_prompt_includes_about_labels_and_sentiment(simulation, model):
    simulation.publish_posts([10], "acme outage since noon")
    simulation.publish_posts([20], "I love acme")
    labelling = {"about": "Acme, the airline", "labels": {"outage": "reports an outage"}}
    simulation.start_daemon(ACME | labelling, summary={"threshold": 2})
    simulation.run_until(3 * MINUTE)
    (request,) = (request for request in model.requests if not is_label_request(request))
    assert {
        "About: Acme, the airline",
        "Posts by label: outage 1",
        "Posts by sentiment: positive 1, negative 1",
    } <= set(extract_prompt(request).splitlines())
