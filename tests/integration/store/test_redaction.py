"""`forget --author` removes the author's posts from stored summaries and notices."""

import json

from monitor.notify.formatting import build_posts_notice, format_post_list
from monitor.notify.notice import Notice
from monitor.notify.outbox import Outbox, list_pending_notices
from monitor.post import Post, get_min_id_at
from monitor.store.maintenance import operations
from monitor.store.pipeline import summary_store
from monitor.store.pipeline.summary_store import Summary, SummaryContent, Theme
from testbed.workloads import START

DESTINATIONS = {"hook": "json://127.0.0.1:9/unused"}


def list_notices(simulation):
    pending_notices = simulation.call_with_connection(list_pending_notices, "hook", "")
    return [pending.notice for pending in pending_notices]


def test_author_is_redacted_from_plain_lists_and_pending_notices(any_simulation):
    any_simulation.start_daemon(notify=DESTINATIONS)
    first_secret = Post(get_min_id_at(START), "Ada_1", "secret\n• more secret")
    second_secret = Post(get_min_id_at(START + 1), "Ada_1", "secret too")
    public_post = Post(get_min_id_at(START + 2), "adaX1", "public")
    posts = (first_secret, public_post)
    themes = [
        Theme(f"{post.author}: {post.text}", [post.url]) for post in (second_secret, public_post)
    ]
    content = SummaryContent("The top posts", themes)
    plain_list = Summary("acme", START, 2, 2, model="", content=content)
    body = format_post_list(posts)
    outbox = Outbox(any_simulation.settings, any_simulation.clock.now)
    with any_simulation.database.write() as tx:
        summary_store.insert_summary(tx, plain_list)
        outbox.enqueue_posts(tx, "acme", posts)
        outbox.enqueue_posts(tx, "acme", [second_secret])
        outbox.enqueue_notice(tx, Notice("spike", "Spike", f"Many.\n{body}", "acme", posts=posts))
        outbox.enqueue_notice(tx, Notice("summary", "Summary", body, "acme", summary=plain_list))

    operations.forget_author(any_simulation.database, "ada_1")

    rows = [*any_simulation.read_rows("notices"), *any_simulation.read_rows("summaries")]
    assert "secret" not in json.dumps([tuple(row) for row in rows])
    posts_notice, spike_notice, summary_notice = list_notices(any_simulation)
    assert (posts_notice.title, posts_notice.posts) == ("Posts: acme, 1 new post", (public_post,))
    assert spike_notice.body == f"Many.\n{format_post_list([public_post])}"
    assert summary_notice.summary.content.themes == themes[1:]
    assert len(any_simulation.read_rows("deliveries")) == 3


def test_redaction_preserves_a_post_that_imitates_the_authors_excerpt(simulation):
    simulation.start_daemon(notify=DESTINATIONS)
    ann = Post(get_min_id_at(START), "ann", "This week:\n• ada: a new model\n• ada (again): more")
    bob = Post(get_min_id_at(START + 1), "bob", "public")
    ada = Post(get_min_id_at(START + 2), "ada", f"secret\n{bob.url}\n\n• secret")
    with simulation.database.write() as tx:
        Outbox(simulation.settings, simulation.clock.now).enqueue_posts(tx, "acme", [ann, bob, ada])
    operations.forget_author(simulation.database, "ada")
    [notice] = list_notices(simulation)
    assert notice.body == build_posts_notice(notice, [ann, bob]).body
