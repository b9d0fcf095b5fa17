"""The `init` command, without a terminal."""

import tomllib

import pytest


def read_config(cli):
    return tomllib.loads((cli.directory / "tweetwatch.toml").read_text())


def test_init_fits_the_interval_to_the_budget(cli):
    handles = [f"account_{index}" for index in range(300)]
    (cli.directory / "people.csv").write_text("\n".join(["handle", *handles]))
    result = cli.run("init", "--accounts-file", "people.csv", "--budget", "10")
    assert "a month in all" in result.stdout
    assert read_config(cli)["watch"][0]["interval"] == "45m"
    assert "warning" not in cli.run("check").stdout


def test_init_writes_secrets_only_to_a_private_dotenv(cli):
    cli.run("init", "--query", "acme", "--notify", "json://127.0.0.1/secret")
    assert "secret" not in (cli.directory / "tweetwatch.toml").read_text()
    assert (cli.directory / ".env").stat().st_mode & 0o777 == 0o600
    assert "warning" not in cli.run("check").stdout


def test_init_does_not_overwrite_a_config(cli):
    cli.run("init", "--query", "acme")
    assert "already exists" in cli.run("init", "--query", "globex", status=2).stderr
    assert read_config(cli)["watch"][0]["query"] == "acme"


def test_init_warns_about_skipped_rows_of_a_json_list(cli):
    (cli.directory / "people.json").write_text('["ada", null, "bo"]')
    result = cli.run("init", "--accounts-file", "people.json")
    assert "skipped 1 row without a handle" in result.stderr


@pytest.mark.parametrize("arguments", [(), ("--provider", "")])
@pytest.mark.parametrize(
    ("keys", "expected_provider"),
    [
        ({}, "xquik"),
        ({"SOCIALDATA_API_KEY": "made-up-key"}, "socialdata"),
        ({"SOCIALDATA_API_KEY": "made-up-key", "XQUIK_API_KEY": "made-up-key"}, "xquik"),
        ({"TWITTERAPI_IO_API_KEY": "made-up-key"}, "xquik"),
    ],
)
def test_init_without_a_provider_name_selects_a_live_provider_by_key(
    cli, arguments, keys, expected_provider
):
    cli.env = keys
    cli.run("init", "--query", "acme", *arguments)
    assert read_config(cli)["provider"] == {"name": expected_provider}


def test_init_without_a_provider_name_compares_the_live_providers(cli):
    cli.env = {}
    lines = cli.run("init", "--query", "acme").stdout.splitlines()
    compared_providers = [line.partition(":")[0] for line in lines if ": about $" in line]
    assert compared_providers == ["xquik", "socialdata", "x"]


def test_init_provider_option_overrides_the_keys(cli):
    cli.env = {"XQUIK_API_KEY": "made-up-key"}
    result = cli.run("init", "--query", "acme", "--provider", "socialdata")
    assert read_config(cli)["provider"] == {"name": "socialdata"}
    assert "SOCIALDATA_API_KEY=\n" in (cli.directory / ".env").read_text()
    assert "Next: put SOCIALDATA_API_KEY" in result.stdout


def test_init_rejects_an_unknown_provider(cli):
    result = cli.run("init", "--query", "acme", "--provider", "xquick", status=2)
    assert "--provider: 'xquick' is not a provider" in result.stderr
    assert not (cli.directory / "tweetwatch.toml").exists()


def test_init_rejects_a_provider_that_the_environment_would_override(cli):
    cli.env = {"TWEETWATCH_PROVIDER": "xquik"}
    result = cli.run("init", "--query", "acme", "--provider", "socialdata", status=2)
    assert "TWEETWATCH_PROVIDER is xquik" in result.stderr
