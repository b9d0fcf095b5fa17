"""Search in X's syntax, through the API, the posts page and the commands."""

import json

import pytest

from monitor.post import Post, Preview, QuotedPost, get_min_id_at
from monitor.store.archive import post_store
from tests.integration.web.test_app import fetch_all_items, run_command
from tests.support.edge_case_data import NOW, EdgeCaseDataset

TEXTS = [
    "wheelchair lost at the gate",
    "disabled passenger, lost again",
    "wheelchair giveaway #airline @acmehelp $ACMES",
    "Our #AI, says @Acme's chief. $ACME is up 5%",
    "İNDİRİM: otra CAÍDA, ΒΛΆΒΗ, ЁЛКА",
    "gate lost? #障害報告 mail@acme.example",
    "look https://t.co/xyz #障害",
]
EXPECTED_INDEXES = {
    "wheelchair OR disabled": [0, 1, 2],
    "wheelchair -giveaway": [0],
    "(wheelchair OR disabled) lost": [0, 1],
    "lost -(gate OR wheelchair)": [1],
    "wheelchair giveaway OR disabled": [1, 2],
    "-lost -#ai": [2, 4, 6],
    "gate lost": [0, 5],
    '"gate lost"': [5],
    "“the gate”": [0],
    '"the gat"': [],
    'lost -"gate lost"': [0, 1],
    "wheelch": [0, 2],
    "#AI": [3],
    "#障害": [6],
    "@acme": [3],
    "$acme": [3],
    "5%": [3],
    "w_eelchair": [],
    "indirim caida βλαβη елка": [4],
    '"ÓTRA caida"': [4],
    "prize shop.example/sale": [6],
    '"big prize" winners': [6],
    "quotes OR card OR jpg OR xyz": [],
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database()


def test_search_operators_select_the_expected_posts(tmp_path, database_url):
    dataset = EdgeCaseDataset(tmp_path, database_url).populate_database()
    attachments = {
        "quoted": QuotedPost(author="bo", text="a big prize"),
        "card": Preview("Winners"),
        "links": ("https://shop.example/sale",),
        "media": ("https://pictures.example/1.jpg",),
    }
    posts = [
        Post(get_min_id_at(NOW + index), "ada", text, **(attachments if "look" in text else {}))
        for index, text in enumerate(TEXTS)
    ]
    with dataset.database.write() as tx:
        post_store.insert_posts(tx, posts)
        post_store.insert_matches(
            tx, [post_store.Match("acme", post.id, False, False) for post in posts]
        )
    client = dataset.create_client()

    def find_indexes(query):
        parameters = {"q": query, "since": "1m"}
        items = client.get("/api/v1/posts", params=parameters).json()["items"]
        assert client.get("/api/v1/stats", params=parameters).json()["posts"] == len(items)
        return sorted(TEXTS.index(item["text"]) for item in items)

    assert {query: find_indexes(query) for query in EXPECTED_INDEXES} == EXPECTED_INDEXES


@pytest.mark.parametrize(
    ("query", "expected_message"),
    [
        ('"lost bag', "a quotation mark is never closed"),
        ("(lost OR late", "a parenthesis is never closed"),
        ("lost OR", "OR needs a term on each side"),
        ("lost min_faves:10", "the operator min_faves: is not supported"),
        ("-from:ada", "use the author filter"),
        ('lost ""', "there is nothing to search for"),
        ("a " * 51, "more than 50 terms"),
    ],
)
def test_invalid_search_gets_a_message(dataset, query, expected_message):
    client = dataset.create_client()
    for path in ("/api/v1/posts", "/posts"):
        response = client.get(path, params={"q": query})
        assert response.status_code == 400
        assert expected_message in response.text


def test_repeated_author_or_sentiment_means_any_of_them(dataset):
    client = dataset.create_client()
    items = fetch_all_items(client, "/api/v1/posts", author=["loud", "@LAB"], watch="acme")
    assert sorted(item["author"] for item in items) == ["lab"] + ["loud"] * 8
    parameters = {"sentiment": ["positive", "negative"], "by": "sentiment"}
    assert client.get("/api/v1/stats", params=parameters).json()["rows"] == [
        {"sentiment": "negative", "posts": 208},
        {"sentiment": "positive", "posts": 8},
    ]
    form = client.get("/posts?author=loud&author=lab").text
    assert 'name="author" value="loud"' in form
    assert 'name="author" value="lab"' in form


def test_command_arguments_form_one_search(dataset):
    arguments = ["tip", "OR", "research -licence", "--author=loud", "--author=lab", "-w", "acme"]
    rows = map(json.loads, run_command(dataset, "export", *arguments).splitlines())
    assert sorted(row["author"] for row in rows) == ["lab"] + ["loud"] * 8
