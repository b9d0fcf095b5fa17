"""Measures ingest throughput against a plain poller, and the database size per post."""

import json
import random

import httpx
from sqlalchemy import Text, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from benchmarks.measurement import (
    ACME_WATCH,
    UNTHROTTLED_CONFIG,
    create_temporary_directory,
    measure_seconds,
)
from monitor.providers.base import PAGE_SIZE
from monitor.simulation.fake_post import FakePost
from monitor.simulation.runner import Simulation
from monitor.times import HOUR, MINUTE
from testbed import text_corpus, workloads
from testbed.workloads import START

POST_COUNT = 6000
POSTS_PER_SECOND = 6
PADDING_FIELD_COUNT = 84


class Base(DeclarativeBase):
    pass


class PlainPost(Base):
    __tablename__ = "posts"
    id: Mapped[str] = mapped_column(primary_key=True)
    author: Mapped[str]
    text: Mapped[str]
    created_at: Mapped[str]
    raw: Mapped[str] = mapped_column(Text)


def measure_ingest():
    fake_posts = generate_padded_posts()
    responses = {}
    run_tweetwatch(fake_posts, responses)  # caches the responses, so that generation is not timed
    tweetwatch_seconds, database_bytes = run_tweetwatch(fake_posts, responses)
    pages = [
        json.dumps(
            {"tweets": [fake_post.as_json() for fake_post in fake_posts[start : start + PAGE_SIZE]]}
        ).encode()
        for start in range(0, POST_COUNT, PAGE_SIZE)
    ]
    with create_temporary_directory() as directory:
        plain_seconds = measure_seconds(lambda: run_plain_poller(directory, pages))
    print(
        f"ingest: {POST_COUNT / tweetwatch_seconds:,.0f} posts a second; "
        f"plain httpx and ORM merge {POST_COUNT / plain_seconds:,.0f} "
        f"({plain_seconds / tweetwatch_seconds:.1f} times)"
    )
    response_bytes = sum(map(len, pages))
    print(
        f"storage: {database_bytes / POST_COUNT:,.0f} bytes "
        f"for a post of {response_bytes / POST_COUNT:,.0f}"
    )


def generate_padded_posts():
    """Return posts of 5.6 KB that compress to 2.2 KB, as captured ones do."""
    rng = random.Random(1)
    fields = [workloads.generate_name(rng, 4, 6) for _ in range(PADDING_FIELD_COUNT)]

    def build_padding():
        return {
            f"profile_{field}_value": f"https://example.com/{rng.randbytes(7).hex()}"
            for field in fields
        }

    return [
        FakePost(
            created_at=START + index / POSTS_PER_SECOND,
            author=post.author,
            text=f"acme {post.text}",
            serial=index,
            extra={"more": build_padding()},
        )
        for index, post in enumerate(text_corpus.generate_posts(POST_COUNT, rng)[0])
    ]


def run_tweetwatch(fake_posts, responses):
    """Return the elapsed seconds and the database's bytes. `responses` caches bodies by URL."""
    with create_temporary_directory() as directory:
        simulation = Simulation(directory, START, fake_posts)
        provider_handler = simulation.transport.handler

        def handle_request(request):
            if request.url not in responses:
                responses[request.url] = provider_handler(request).content
            return httpx.Response(200, content=responses[request.url])

        simulation.transport.handler = handle_request
        simulation.start_with_config({"watch": [dict(ACME_WATCH)], **UNTHROTTLED_CONFIG})
        seconds = measure_seconds(lambda: simulation.run(20 * MINUTE, min_report_interval=HOUR))
        assert len(simulation.list_stored_matches()) == POST_COUNT
        simulation.database.engine.dispose()  # checkpoints the write-ahead log
        return seconds, simulation.database.file.stat().st_size


def run_plain_poller(directory, pages):
    engine = create_engine(f"sqlite:///{directory}/plain.db")
    Base.metadata.create_all(engine)
    responses = iter(pages)
    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=next(responses)))
    client = httpx.Client(transport=transport)
    for _ in pages:
        with Session(engine) as session, session.begin():
            for item in client.get("http://provider.invalid").json()["tweets"]:
                post = PlainPost(
                    id=item["id"],
                    author=item["author"]["userName"],
                    text=item["text"],
                    created_at=item["createdAt"],
                    raw=json.dumps(item),
                )
                session.merge(post)
