"""Config loading: defaults, inheritance and error messages."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.config.file_warnings import find_file_warnings
from monitor.config.keys import Keys
from monitor.config.loader import build_settings, create_query_config, load_config
from monitor.errors import InputError
from monitor.query.query_warnings import find_query_warnings
from monitor.query.syntax import parse_query
from monitor.setup.config_review import iter_settings_warnings
from monitor.tabular.account_list import read_accounts
from monitor.times import parse_duration, parse_timestamp
from testbed.programs import ROOT
from tests.support.files import collect_input_errors
from tests.support.files import save_file as save_file

WATCH = '[[watch]]\nname = "a"\nquery = "acme"\n'
ALERT = '[[watch.alert]]\nname = "x"\n'
RELEASED_CONFIGS = ROOT / "tests" / "released_configs"


def test_minimal_config_uses_defaults(save_file, tmp_path):
    loaded = load_config(save_file("\ufeff" + WATCH.replace("\n", "\r\n"))).settings
    assert loaded.database == f"sqlite:///{tmp_path}/tweetwatch.db"
    assert loaded.budget.daily_cap_usd == 2.5
    assert loaded.watch[0].interval == 300
    assert loaded.watch[0].summary.threshold == 25


def test_all_errors_are_reported_at_once(save_file):
    config = save_file(f"""
        timezone = "Europe/Pariss"
        [budget]
        montly_usd = 5
        [summary]
        threshold = 0
        [notify]
        ops = "${{UNSET_URL}}"
        bad = "nonsense://secret-token"
        [[watch]]
        name = "a"
        query = '"open (a since:2020-01-01'
        intervall = "5m"
        notify = ["opps"]
        [[watch]]
        name = "a"
        query = "{"語" * 160}"
        interval = 5
        [[watch]]
        accounts = ["not a handle"]
    """)
    expected = [
        "did you mean 'Europe/Paris'",
        "did you mean 'monthly_usd'",
        "summary.threshold",
        "UNSET_URL is not set",
        "notify.bad: Apprise cannot use",
        "quotation mark is never closed",
        "remove the since:",
        "did you mean 'interval'",
        "did you mean 'ops'",
        "2 watches are named 'a'",
        "526 bytes",
        "'5' is not a duration",
        "number 3: name: it is required",
        "'not a handle' is not a handle",
    ]
    messages = collect_input_errors(load_config, config, resolve_destinations=True)
    assert [sum(text in message for message in messages) for text in expected] == [1] * len(
        messages
    )
    assert "secret-token" not in str(messages)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (WATCH.replace("acme", "café").encode("cp1252"), "line 3: this is not UTF-8"),
        (WATCH.replace('"acme"', "“acme”"), "plain quotation marks"),
        (WATCH.replace("[[watch]]", "[watch]"), "two brackets"),
        (f"```toml\n{WATCH}```", "remove the lines of ```"),
        (WATCH + 'threshold = "15"', "threshold: write it without quotation marks"),
        (WATCH.replace('"a"', '"a\xa0b"'), "non-breaking space"),
        (WATCH + 'timezone = "UTC"', "top of the file"),
        (WATCH + "[budget]\ndaily_usd = 0.001", "too small for one request"),
        (WATCH + "[budget]\nmonthly_usd = nan", "monthly_usd"),
        (WATCH + "[client.typo]\nmonthly_usd = 5", "no watch has client"),
        (WATCH + 'accounts = ["a"]', "either a query, or accounts"),
        ("", "there is no [[watch]]"),
        ('[[watch]]\nname = "a"\naccounts = "ada"\naccounts_file = "~$list.csv"', "cannot read"),
        (f'database = "postgresql://u:p@ss@host/db"\n{WATCH}', "write @ as %40"),
        (f'database = "postgresql://u:p@host:54x/db"\n{WATCH}', "cannot be read"),
        (WATCH * 5001, "limit is 5,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_invalid_config_error_names_the_cause(save_file, content, expected):
    assert expected in "\n".join(collect_input_errors(load_config, save_file(content)))


def test_watch_overrides_global_summary_settings(save_file):
    shared = '[summary]\nthreshold = 9\nlanguage = "German"\n'
    overrides = 'threshold = 3\n[watch.summary]\nmodel = "m"'
    summary = load_config(save_file(shared + WATCH + overrides)).settings.watch[0].summary
    assert (summary.threshold, summary.language, summary.model) == (3, "German", "m")


def test_most_specific_setting_takes_precedence(save_file):
    config = save_file("""
        summary = { threshold = 9, language = "German", model = "shared" }
        defaults = { interval = "15m", threshold = 50, notify = "ops", mute = { replies = true } }
        client.acme = { interval = "1m", language = "French", monthly_usd = 5 }
        notify.ops = { url = "json://127.0.0.1", client = false }
        watch = [
            { name = "plain", query = "a" },
            { name = "inherits", query = "b", client = "acme" },
            { name = "own", query = "c", client = "acme", interval = "2m", mute.words = "ad" },
        ]
    """)
    plain, inherits, overrides = load_config(config).settings.watch
    assert [watch.interval for watch in (plain, inherits, overrides)] == [900, 60, 120]
    assert [watch.summary.language for watch in (plain, overrides)] == ["German", "French"]
    assert (overrides.summary.threshold, overrides.summary.model, overrides.notify) == (
        50,
        "shared",
        ("ops",),
    )
    assert (overrides.mute.replies, overrides.mute.words) == (True, ("ad",))
    assert overrides.budget.daily_cap_usd is None


def test_client_title_sets_no_budget(save_file):
    loaded = load_config(
        save_file(f'client.acme.title = "Acme Corp"\n{WATCH}client = "acme"')
    ).settings
    assert loaded.get_client_title("acme") == "Acme Corp"
    assert loaded.get_watch_title("a") == "a"
    assert loaded.client["acme"].daily_cap_usd is None


def test_inherited_error_is_reported_once_at_its_source(save_file):
    config = save_file("""
        defaults = { interval = "soon", notify = "nobody" }
        client.acme = { threshold = 0 }
        watch = [{ name = "a", query = "a", client = "acme" }, { name = "b", query = "b" }]
    """)
    locations = [message.split(": ")[1] for message in collect_input_errors(load_config, config)]
    assert locations == ["defaults", "defaults.interval", "client.acme.summary.threshold"]


def test_watch_does_not_inherit_combined_digests(save_file):
    text = f'digest = "sunday 8:00"\nclient.acme.digest = ["Mon 09:00", "17:30"]\n{WATCH}'
    loaded = load_config(save_file(f'{text}client = "acme"')).settings
    times = [*loaded.digest, *loaded.client["acme"].digest]
    assert [(digest.weekday, str(digest.time_of_day)) for digest in times] == [
        (6, "08:00:00"),
        (0, "09:00:00"),
        (None, "17:30:00"),
    ]
    assert loaded.watch[0].summary.digest == ()


@pytest.mark.parametrize(
    ("raw_value", "trigger"),
    [("each", "each"), ("Spike", "spike"), ("5 posts in 15 minutes", (5, 900))],
)
def test_alert_trigger_is_parsed(save_file, raw_value, trigger):
    config = save_file(f'{WATCH}{ALERT}authors = "@Ada"\nwhen = "{raw_value}"')
    (alert,) = load_config(config).settings.watch[0].alert
    assert alert.when == trigger
    assert alert.authors == ("ada",)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (f'{ALERT}label = "outage"', "alert 'x': label: the watch has no label 'outage'; add it"),
        (f'labels.outage = "down"\n{ALERT}label = "outtage"', "did you mean 'outage'"),
        (f'{ALERT}sentiment = "negative"', "the watch is not labelled"),
        (f'about = "Acme"\n{ALERT}sentiment = "angry"', "'neutral' or 'negative'"),
        (f'{ALERT}when = "often"', "watch 'a': alert 'x': when: 'often' is not a trigger"),
        (f"{ALERT}words = []", "leave it out"),
        (f'{ALERT}words = " "', "words: it is empty"),
        (f'{ALERT}notify = "pagr"', "there is no destination 'pagr'"),
        (f'{ALERT}interval = "1m"', "put it directly under [[watch]]"),
        (f"{ALERT}follower_above = 5", "did you mean 'followers_above'"),
        (ALERT + ALERT, "2 alerts are named 'x'"),
        ("[[watch.alert]]", "alert number 1: name: it is required"),
        ('[watch.alert]\nname = "x"', "[[watch.alert]], with two brackets"),
        ('[[alert]]\nname = "x"', "write [[watch.alert]]"),
        ('labels = ["bug"]', "labels: write each with its meaning"),
        ('labels."bug report" = "reports a bug"', "without spaces"),
        ("".join(f'labels.l{n} = "x"\n' for n in range(21)), "limit of 20"),
        ('about = ""', "about: it is empty"),
        ('digest = "Mo 09:00"', '"Mon 09:00"'),
        ('digest = "Month 09:00"', '"Mon 09:00"'),
        ('[defaults]\nabout = "Acme"', "set it on each watch"),
    ],
    ids=lambda value: value[-20:],
)
def test_alert_or_label_error_names_the_remedy(save_file, lines, expected):
    (message,) = collect_input_errors(load_config, save_file(WATCH + lines))
    assert expected in message


@pytest.mark.parametrize("table", [ALERT, "[defaults]\n", "[client.globex]\n"])
def test_route_to_destination_of_another_client_is_rejected(save_file, table):
    other_watch = WATCH.replace('"a"', '"b"') + 'client = "acme"\n'
    notify = 'notify.theirs = { url = "json://127.0.0.1", client = "acme" }\n'
    config = save_file(f'{notify}{other_watch}{WATCH}client = "globex"\n{table}notify = "theirs"')
    (message,) = collect_input_errors(load_config, config)
    assert "'theirs' belongs to the client 'acme'" in message


@pytest.mark.parametrize("name", ["cafe\u0301", "हिन्दी", "東京", "R&D 2.0"])
def test_name_accepts_any_script(save_file, name):
    assert name in load_config(save_file(WATCH.replace('"a"', f'"{name}"'))).settings.watches


def test_loading_without_destinations_needs_no_secrets(save_file):
    config = save_file(f'heartbeat = "${{UNSET}}"\n[notify]\nops = "${{UNSET}}"\n{WATCH}')
    assert load_config(config).settings.heartbeat is None


@pytest.mark.parametrize("separator", [",", ", ", " ", ";", "\\n"])
def test_multiple_urls_in_one_destination_are_rejected(save_file, separator):
    urls = f"json://127.0.0.1/hook{separator}tgram://123456789:secret_token/111"
    config = save_file(f'[notify]\nboth = "{urls}"\n{WATCH}')
    (message,) = collect_input_errors(load_config, config, resolve_destinations=True)
    assert "notify.both: this holds several URLs" in message
    assert "secret_token" not in message


def test_missing_client_error_shows_valid_toml(save_file):
    watch = f'{WATCH}client = "acme"\n'
    entry = '"acme chat" = { url = "${CHAT}", kinds = ["spike"] }'
    (message,) = collect_input_errors(load_config, save_file(f"[notify]\n{entry}\n{watch}"))
    lines = re.findall(r"write (.*? })", message.replace("NAME", "acme"))
    corrected = [
        load_config(save_file(f"[notify]\n{line}\n{watch}")).settings.notify for line in lines
    ]
    assert [notify["acme chat"].client for notify in corrected] == ["acme", None]
    assert {notify["acme chat"].kinds for notify in corrected} == {("spike",)}
    assert {notify["acme chat"].url for notify in corrected} == {"${CHAT}"}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('"json://host/secret"', 'chat = { url = "ITS URL", client = false }'),
        ('{ url = "json://host/secret", client = true }', "client = false for yours"),
        ('{ url = "json://host/secret", client = "" }', "is not a name"),
        ('{ url = "json://host/secret", client = "gone" }', "if the client has left"),
    ],
)
def test_invalid_client_error_omits_the_url(save_file, entry, expected):
    config = save_file(f'[notify]\nchat = {entry}\n{WATCH}client = "acme"')
    message = "\n".join(collect_input_errors(load_config, config, resolve_destinations=True))
    assert expected in message
    assert "secret" not in message.replace(str(config), "")


def test_idle_cost_above_budget_produces_a_warning(save_file):
    (warning,) = iter_settings_warnings(
        load_config(
            save_file(
                WATCH
                + 'interval = "10s"\n[provider]\nname = "twitterapi"\nbase_url = "http://localhost"'
            )
        ).settings
    )
    assert "at least $38.88 a month" in warning


def test_duration_formats_are_parsed():
    seconds = {"90s": 90, "1h 30m": 5400, "1.5 Hours": 5400, "2 weeks": 1209600}
    assert {text: parse_duration(text) for text in seconds} == seconds


@pytest.mark.parametrize(
    ("text", "hours_ago"),
    [
        ("2 hours ago", 2),
        ("today", 13),
        ("yesterday", 37),
        ("9:00", 4),
        ("2027-01-04", 13),
        ("2027-01-04 11:00", 2),
        ("2027-01-04T11:00Z", 1),
    ],
)
def test_timestamp_formats_are_parsed(text, hours_ago):
    now = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()
    assert parse_timestamp(text, now, ZoneInfo("Europe/Paris")) == now - hours_ago * 3600


TOKENS = [*'"()-,;\n@#:/ .9', "OR", "a", "handle", "x.com/", "2027-01-01", "1h", "from:"]
SYNTAX = st.lists(st.sampled_from(TOKENS) | st.characters(codec="utf-8")).map("".join)
TOP_KEYS = ["watch", "notify", "client", "defaults", "summary", "budget", "database", "timezone"]
INNER_KEYS = ["name", "query", "url", "accounts", "digest", "kinds", "alert", "label", "labels"]
KEYS = st.sampled_from([*TOP_KEYS, *INNER_KEYS])
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | SYNTAX,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)
many_examples = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=200
)


@many_examples
@given(SYNTAX)
def test_parsers_raise_only_input_errors(save_file, text):
    with suppress(ValueError):
        assert all(find_query_warnings(parse_query(text)))
    for parse in (
        parse_query,
        parse_duration,
        lambda raw_value: parse_timestamp(raw_value, 1.8e9, UTC),
    ):
        with suppress(ValueError):
            assert parse(text) is not None
    with suppress(InputError):
        assert read_accounts(save_file(text))


@many_examples
@given(VALUES, VALUES)
def test_build_settings_raises_only_input_errors(tmp_path, top, watch):
    table = {"watch": [watch], **(top if isinstance(top, dict) else {"notify": top})}
    with suppress(InputError):
        assert build_settings(table, Keys(tmp_path, {})).watch


def test_warnings_cover_queries_and_client_names(save_file):
    second = WATCH.replace('"a"', '"b"').replace("acme", "down or out")
    config = save_file(f'{WATCH}client = "globex"\n{second}client = "globx"\n[client.globex]')
    query_warning, client_warning = iter_settings_warnings(load_config(config).settings)
    assert "write OR" in query_warning
    assert "mistyped" in client_warning


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_config_is_read_in_windows_encodings(save_file, encoding):
    config = save_file(WATCH.replace("acme", "café").replace("\n", "\r\n").encode(encoding))
    assert load_config(config).settings.watch[0].query == "café"


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("agency", ["acme OR @acme", "initech OR hooli", "globex lang:en"]),
        ("analyst", ["from:example_news", "from:example_dev"]),
        ("outages", ['acme (down OR outage OR "not working" OR broken)']),
        ("smallest", ['"agent sdk" claude']),
    ],
)
def test_released_example_config_has_no_warnings(monkeypatch, name, terms):
    for variable in ("SLACK_URL", "PAGER_URL", "MAIL_URL"):
        monkeypatch.setenv(variable, "json://127.0.0.1/unused")
    config = load_config(RELEASED_CONFIGS / f"{name}.toml", resolve_destinations=True)
    assert [term for watch in config.settings.watch for term in watch.terms] == terms
    assert [*iter_settings_warnings(config.settings), *find_file_warnings(config)] == []


def test_query_config_error_omits_the_watch_name():
    assert collect_input_errors(create_query_config, "(acme") == (
        "query: a parenthesis is never closed",
    )
