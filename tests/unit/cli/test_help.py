"""The help text of the commands."""

from typer.main import get_command

from monitor.cli.main import app


def test_every_command_has_an_example():
    for name, command in get_command(app).commands.items():
        assert f"Example: tweetwatch {name}" in command.epilog
