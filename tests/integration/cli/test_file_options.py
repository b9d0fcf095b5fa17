"""The command options that resolve an ambiguous input file."""

import tomllib


def test_replay_applies_the_format_options(cli):
    rows = [f"02/01/2027 {hour:02}:00;7;{'1.250' if hour == 20 else 2}" for hour in range(24)]
    (cli.directory / "volume.csv").write_text("\n".join(["Zeit;Likes;Anzahl", *rows]))
    options = "--time-column Zeit --value-column Anzahl --date-order dmy --decimal-mark ,"
    alerts = cli.run_json("replay", "volume.csv", *options.split(), "--timezone", "Europe/Berlin")
    assert [alert["at"] for alert in alerts] == ["2027-01-02T19:00:00Z"]


def test_init_writes_accounts_column(cli):
    (cli.directory / "people.csv").write_text("Username,Twitter\njsmith,ada")
    cli.run("init", "--accounts-file", "people.csv", "--accounts-column", "Twitter", "--yes")
    (watch,) = tomllib.loads((cli.directory / "tweetwatch.toml").read_text())["watch"]
    assert watch["accounts_column"] == "Twitter"


def test_file_options_are_rejected_with_a_watch(cli):
    cli.write_config()
    result = cli.run("replay", "--watch", "acme", "--timezone", "Europe/Berlin", status=2)
    assert "need FILE" in result.stderr
