"""The web server as a process."""

from testbed.programs import find_free_port, wait_until


def test_web_command_serves_without_api_keys(cli):
    cli.write_config()
    cli.publish_posts([-100])
    cli.run("run", "--once")
    cli.env = {"PATH": cli.env["PATH"], "HOME": cli.env["HOME"]}
    port = find_free_port()
    server = cli.start_daemon("web", "--listen", f"127.0.0.1:{port}", wait=False)
    assert len(wait_until(lambda: cli.fetch_path("/api/v1/posts", port)).json()["items"]) == 1
    assert "--listen" in cli.run("web", "--listen", f"127.0.0.1:{port}", status=1).stderr
    cli.stop_daemon(server)


def test_web_demo_serves_simulated_month_from_temporary_directory(cli):
    cli.env["TMPDIR"] = str(cli.directory)
    port = find_free_port()
    demo = cli.start_daemon("demo", "--web", "--listen", f"127.0.0.1:{port}", wait=False)
    overview = wait_until(lambda: cli.fetch_path("/?since=30d", port)).text
    assert "Polling works, and this period has no gaps" in overview
    assert "A simulated month" in overview
    assert "sign-in is failing" in cli.fetch_path("/incidents/1", port).text
    cli.stop_daemon(demo)
    assert list(cli.directory.glob("tweetwatch-demo-*")) == []
