"""A small archive for command tests: two clients, two watches and two posts."""

from testbed.cli_harness import WATCH

UNSAFE_TEXT = (
    '=HYPERLINK("x") acme \x1b]0;title\x07 \x9b2J [bold]日本語[/bold], "quoted"\nsecond line'
)
_WATCHES = f"""
{WATCH}client = "a"

[[watch]]
name = "people"
accounts = ["ada", "gone"]
client = "b"
"""


def collect_sample_posts(cli):
    """Write the config, collect two posts with `run --once`, and return them, oldest first."""
    cli.write_config(_WATCHES)
    posts = cli.publish_posts([-300], UNSAFE_TEXT, likes=50)
    posts += cli.publish_posts([-200], "acme is fine", "ada")
    cli.run("run", "--once")
    return posts
