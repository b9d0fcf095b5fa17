"""Config reloads of a daemon process."""

import signal

from monitor.store.db.database import Database
from testbed.cli_harness import WATCH
from testbed.programs import wait_until
from tests.support.harness import get_sorted_ids


def has_collected(cli, posts):
    return cli.get_metric("posts_total") >= len(posts)


def test_a_rejected_config_has_no_effect_until_it_is_corrected(cli):
    cli.write_config()
    daemon = cli.start_daemon()
    second = WATCH.replace("acme", "globex")
    cli.write_config(WATCH + second + "intervall = 3", port=cli.port)
    daemon.send_signal(signal.SIGHUP)
    assert (
        "did you mean 'interval'" in wait_until(lambda: cli.list_notices("Problem"))[0]["message"]
    )
    assert cli.get_metric("config_last_reload_successful") == 0
    posts = cli.publish_posts([0.5])
    wait_until(lambda: has_collected(cli, posts))

    cli.write_config(WATCH + second, port=cli.port)
    daemon.send_signal(signal.SIGHUP)
    posts += cli.publish_posts([0.1, 1]) + cli.publish_posts([2], "globex")
    wait_until(lambda: has_collected(cli, posts) and cli.list_notices("Resolved"))
    assert cli.get_post_ids() == get_sorted_ids(posts)
    assert cli.get_metric("config_last_reload_successful") == 1


def test_the_reload_command_prints_the_daemons_result(cli):
    cli.write_config()
    cli.start_daemon()
    two_watches = WATCH + WATCH.replace("acme", "globex")
    cli.write_config(two_watches, port=cli.port)
    expected_output = f"The daemon accepted {cli.directory / 'tweetwatch.toml'}, with 2 watches.\n"
    assert cli.run("reload").stdout == expected_output
    wait_until(lambda: 'tweetwatch_open_gaps{watch="globex"}' in cli.fetch_path("/metrics").text)

    cli.write_config(two_watches)  # on another port
    stderr = cli.run("reload", status=2).stderr
    assert "a change to listen needs a restart" in stderr
    assert "not accepted" in stderr


def test_the_reload_command_explains_why_no_reload_happened(cli):
    cli.write_config(WATCH + "intervall = 3")
    stderr = cli.run("reload", status=2).stderr
    assert "did you mean 'interval'" in stderr
    assert "not accepted" in stderr

    cli.write_config()
    assert "A change to `database` needs a restart" in cli.run("reload", status=1).stderr
    Database(f"sqlite:///{cli.directory}/test.db").engine.dispose()
    assert "no daemon answered within 1s" in cli.run("reload", "--wait=1s", status=1).stderr
