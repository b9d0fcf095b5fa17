"""Keys and other secrets, from the environment and from `.env`."""

import pytest

from monitor.config.keys import Keys
from monitor.errors import InputError
from monitor.logs import redact_secrets
from monitor.providers.registry import DEFAULT_SPEC
from tests.support.files import collect_input_errors
from tests.support.files import save_file as save_file


@pytest.mark.parametrize(
    "content", ["{}=key", "\ufeff{} = 'key'\r\n", '# c\nexport {}="key" # mine', "{}_FILE=secret"]
)
def test_key_is_read_from_each_dotenv_syntax(save_file, tmp_path, content):
    save_file(content.format("XQUIK_API_KEY"), ".env")
    save_file("key\r\n", "secret")
    assert Keys(tmp_path, {}).get_provider_key(DEFAULT_SPEC) == "key"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "https://xquik.com"),
        ("\n{}: hunter2", "line 2"),
        ("{}=“hunter2”", "paste it again"),
        ("{0}=a\n{0}=hunter2", "set twice"),
    ],
)
def test_invalid_key_error_omits_the_key(save_file, tmp_path, content, expected):
    save_file(content.format("XQUIK_API_KEY"), ".env")
    (message,) = collect_input_errors(lambda: Keys(tmp_path, {}).get_provider_key(DEFAULT_SPEC))
    assert expected in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("lines", "environment"),
    [
        ("TOKEN=t0ken\nHOOK=jsons://hooks.example/${TOKEN}", {}),
        ('HOOK="jsons://${HOST}/${TOKEN}"\nTOKEN=t0ken\nHOST=hooks.example', {}),
        ("HOOK=jsons://hooks.example/${TOKEN}\nTOKEN=old", {"TOKEN": "t0ken"}),
        ("HOOK=jsons://hooks.example/${TOKEN}\nTOKEN_FILE=secret", {}),
        ("HOOK=jsons://hooks.example/${TOKEN:-t0ken}", {}),
        ("HOOK=${HOOK:-jsons://hooks.example/t0ken}\nFOR_ANOTHER_PROGRAM=${UNSET}", {}),
    ],
)
def test_dotenv_variable_is_expanded(save_file, tmp_path, lines, environment):
    save_file(lines.encode("utf-16"), ".env")
    save_file("t0ken\n", "secret")
    keys = Keys(tmp_path, environment)
    assert keys.expand_variables("${HOOK}") == "jsons://hooks.example/t0ken"
    assert list(keys.list_warnings()) == []


def test_nested_secret_is_redacted_from_logs(save_file, tmp_path):
    save_file("TOKEN=the-inner-token\nHOOK=jsons://hooks.example/${TOKEN}", ".env")
    Keys(tmp_path, {}).get_secret("HOOK")
    assert redact_secrets("refused the-inner-token") == "refused [secret]"


@pytest.mark.parametrize(
    "raw_value", ["pa$$word", "$2b$12$ABC", "end$", "a${b", "a${}b", "a${x9!}b", "'a${TOKEN}b'"]
)
def test_dollar_sign_in_secret_is_preserved(save_file, tmp_path, raw_value):
    save_file(f"TOKEN=t0ken\nPASSWORD={raw_value}", ".env")
    keys = Keys(tmp_path, {})
    assert keys.get_secret("PASSWORD") == raw_value.strip("'")
    assert list(keys.list_warnings()) == []


@pytest.mark.parametrize(
    ("lines", "environment"),
    [
        ("HOOK=hunter2/$TOKEN", {}),
        ("HOOK=hunter2/%TOKEN%", {}),
        ("HOOK=hunter2/${token}", {}),
        ("", {"HOOK": "hunter2/${TOKEN}"}),
    ],
)
def test_unexpanded_reference_produces_a_warning(save_file, tmp_path, lines, environment):
    save_file(f"TOKEN=t0ken\n{lines}", ".env")
    keys = Keys(tmp_path, environment)
    assert "t0ken" not in keys.get_secret("HOOK")
    (warning,) = keys.list_warnings()
    assert warning.startswith("HOOK contains an unexpanded variable")
    assert "hunter2" not in warning


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("\nHOOK=hunter2/${TOKN}", "line 2: HOOK uses ${TOKN}, which is not set"),
        ("HOOK=hunter2/${A}\nA=${HOOK}", "line 2: A uses ${HOOK}, which is a circular reference"),
    ],
)
def test_unresolvable_variable_error_names_the_line(save_file, tmp_path, lines, expected):
    save_file(lines, ".env")
    (message,) = collect_input_errors(Keys(tmp_path, {}).get_secret, "HOOK")
    assert expected in message
    assert "hunter2" not in message


def test_missing_key_error_mentions_env_txt(save_file, tmp_path):
    save_file("XQUIK_API_KEY=key", ".env.txt")
    assert (
        "rename .env.txt"
        in collect_input_errors(Keys(tmp_path, {}).get_provider_key, DEFAULT_SPEC)[0]
    )


def test_named_env_file_replaces_the_default_and_must_exist(tmp_path):
    (tmp_path / ".env").write_text("XQUIK_API_KEY=secret\n")
    environment = {"TWEETWATCH_ENV_FILE": "web.env"}
    with pytest.raises(InputError, match=r"web\.env, which is not a file"):
        Keys(tmp_path, environment)
    (tmp_path / "web.env").write_text("TWEETWATCH_WEB_PASSWORD=password\n")
    keys = Keys(tmp_path, environment)
    assert keys.get_value("TWEETWATCH_WEB_PASSWORD") == "password"
    assert not keys.has_value("XQUIK_API_KEY")
