"""The files under deploy/, each checked by the program that reads it."""

import filecmp
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from testbed.cli_harness import COMMAND, WATCH
from testbed.programs import HTTP_CLIENT, ROOT, find_free_port, find_program, wait_until

DEPLOY = ROOT / "deploy"
DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in (DEPLOY / "grafana/dashboards").glob("*.json")
}
COMPOSE_SECRETS = """
POSTGRES_PASSWORD=a
GRAFANA_PASSWORD=b
TWEETWATCH_WEB_PASSWORD=c
TWITTERAPI_IO_API_KEY=d
"""
# The events that the test with a live daemon does not cause: a series, and the result's labels.
SYNTHETIC_ANNOTATIONS = {
    "Topics": ('tweetwatch_topics_open{watch="acme"}', '{watch="acme"}'),
    "Fallback": ('tweetwatch_provider_active{provider="x",role="fallback"}', '{provider="x"}'),
}
NOBODY_ID = 65534  # the UID and GID of `nobody`
GRAFANA_VARIABLES = {
    "$watch": ".*",
    "$__range": "5m",
    "$__rate_interval": "1m",
}


def run_program(program, *arguments, **options):
    result = subprocess.run(
        [find_program(program), *arguments], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name", ["tweetwatch.service", "tweetwatch-web.service"])
def test_the_unit_is_valid_and_hardened(tmp_path, name):
    unit = tmp_path / name
    text = (DEPLOY / "systemd" / name).read_text()
    unit.write_text(text.replace("/opt/tweetwatch/bin/tweetwatch", COMMAND))
    run_program("systemd-analyze", "verify", "--recursive-errors=no", unit)
    report = run_program("systemd-analyze", "security", "--offline=true", unit)
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) <= 2.0


def test_the_installed_command_finds_the_services_keys_from_any_directory(cli, tmp_path):
    """`make try-systemd` does this under systemd, with every command that needs a key."""
    cli.write_config()
    lines = [f"{name}={cli.env.pop(name)}\n" for name in cli.fake_services.environment]
    (cli.directory / ".env").write_text("".join(lines))
    script = (DEPLOY / "systemd/tweetwatch").read_text()
    script = script.replace("/opt/tweetwatch/bin/tweetwatch", COMMAND)
    script = script.replace("/etc/tweetwatch", str(cli.directory))
    working_directory = tmp_path / "elsewhere"
    working_directory.mkdir()
    run_program("sh", "-c", script, "tweetwatch", "try", "acme", cwd=working_directory, env=cli.env)
    assert cli.run_json("spend")["credits"] == cli.provider.billed_credits > 0


def test_the_rules_pass_their_unit_tests():
    assert "SUCCESS" in run_program(
        "promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yml"
    )


def test_the_prometheus_config_is_valid():
    assert "SUCCESS" in run_program(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"
    )


def test_every_alert_rule_has_a_unit_test():
    rules = (DEPLOY / "prometheus/rules.yml").read_text()
    tests = (DEPLOY / "prometheus/rules_test.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tests))


@pytest.mark.parametrize(
    ("file", "env"),
    [("compose.yaml", COMPOSE_SECRETS), ("compose.demo.yaml", "")],
)
def test_compose_publishes_only_on_loopback(tmp_path, file, env):
    local_files = shutil.ignore_patterns("*.whl", ".env")
    directory = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=local_files)
    arguments = ["--file", directory / file, "config", "--format", "json"]
    (directory / ".env").write_text(env)
    project = json.loads(run_program("docker-compose", *arguments))
    services = project["services"]
    if file == "compose.yaml":
        (network,) = project["networks"]["default"]["ipam"]["config"]
        assert services["web"]["environment"]["TWEETWATCH_TRUSTED_PROXIES"] == network["gateway"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert services["tweetwatch"]["read_only"]
    assert services["web"]["read_only"]
    assert services["web"]["environment"]["TWEETWATCH_WEB_PASSWORD"]
    assert "TWITTERAPI_IO_API_KEY" not in services["web"]["environment"]

    (directory / ".env").write_text("")
    result_without_passwords = subprocess.run(
        [find_program("docker-compose"), *arguments], capture_output=True
    )
    was_refused = result_without_passwords.returncode != 0
    assert was_refused == bool(env)


def test_the_dashboards_equal_the_generator_output():
    assert runpy.run_path(DEPLOY / "grafana/generate.py")["DASHBOARDS"] == DASHBOARDS


@contextmanager
def run_server(directory, program, *arguments):
    command = [find_program(program), *arguments]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def run_alertmanager(directory, cli):
    """Run Alertmanager on the example config with the fake webhook, and yield its address."""
    address = f"127.0.0.1:{find_free_port()}"
    example = (DEPLOY / "prometheus/alertmanager.yml").read_text()
    config = example.replace("127.0.0.1:5001", cli.fake_services.address)
    (directory / "alertmanager.yml").write_text(config)
    with run_server(
        directory,
        "prometheus-alertmanager",
        "--config.file=alertmanager.yml",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
        "--storage.path=alertmanager-data",
    ):
        yield address


@contextmanager
def run_prometheus(directory, cli, alertmanager_address):
    """Run Prometheus on the example config, scraping every second, and yield its address."""
    address = f"127.0.0.1:{find_free_port()}"
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus/rules.yml")]
    alert_targets = [{"targets": [alertmanager_address]}]
    config["alerting"] = {"alertmanagers": [{"static_configs": alert_targets}]}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{cli.port}"]}]
    (directory / "prometheus.yml").write_text(yaml.dump(config))
    with run_server(
        directory,
        "prometheus",
        "--config.file=prometheus.yml",
        f"--web.listen-address={address}",
        "--storage.tsdb.path=prometheus-data",
    ):
        yield address


def has_data(address, query):
    for name, value in GRAFANA_VARIABLES.items():
        query = query.replace(name, value)
    try:
        reply = HTTP_CLIENT.get(f"http://{address}/api/v1/query", params={"query": query}).json()
    except httpx.TransportError, ValueError:  # Prometheus is still starting
        return False
    assert reply["status"] == "success", reply
    return any(series["value"][1] != "NaN" for series in reply["data"]["result"])


def list_dashboard_queries():
    for dashboard in DASHBOARDS.values():
        for panel in dashboard["panels"]:
            yield from (target["expr"] for target in panel["targets"])
        for annotation in dashboard["annotations"]["list"]:
            if annotation["name"] not in SYNTHETIC_ANNOTATIONS:
                yield annotation["expr"]


@pytest.mark.parametrize("name", SYNTHETIC_ANNOTATIONS)
def test_annotation_marks_only_the_time_of_its_event(tmp_path, name):
    series, expected_labels = SYNTHETIC_ANNOTATIONS[name]
    assert f"`{series.partition('{')[0]}`" in (ROOT / "docs/metrics.md").read_text()
    (query,) = {
        annotation["expr"].replace("$watch", ".*")
        for dashboard in DASHBOARDS.values()
        for annotation in dashboard["annotations"]["list"]
        if annotation["name"] == name
    }
    samples = [{"labels": expected_labels, "value": 1}]
    test = {
        "interval": "1m",
        "input_series": [{"series": series, "values": "0 1 0"}],
        "promql_expr_test": [
            {"expr": query, "eval_time": f"{minute}m", "exp_samples": expected_samples}
            for minute, expected_samples in enumerate([[], samples, []])
        ],
    }
    (tmp_path / "test.yml").write_text(yaml.dump({"tests": [test]}))
    run_program("promtool", "test", "rules", tmp_path / "test.yml")


def test_a_spike_reaches_a_webhook_through_alertmanager_and_every_panel_has_data(cli, tmp_path):
    def list_alerts():
        return [body for path, body in cli.fake_services.webhook_requests if path == "/alerts"]

    cli.write_config(WATCH + 'client = "a"\nspike = { rule = "10 posts in 1m" }', threshold=5)
    cli.start_daemon()
    with (
        run_alertmanager(tmp_path, cli) as alertmanager_address,
        run_prometheus(tmp_path, cli, alertmanager_address) as address,
    ):
        wait_until(lambda: has_data(address, "count_over_time(tweetwatch_posts_total[1m]) > 2"))
        for n in range(15):
            cli.publish_posts([n / 5], author=f"user{n}")
        assert wait_until(list_alerts, 90)[0]["commonLabels"] == {
            "alertname": "TweetwatchSpike",
            "severity": "warning",
            "watch": "acme",
        }
        assert [query for query in list_dashboard_queries() if not has_data(address, query)] == []

    metrics_text = cli.fetch_path("/metrics").text
    run_program("promtool", "check", "metrics", input=metrics_text)
    exported_metrics = set(re.findall(r"# TYPE (\w+)", metrics_text))
    documented_metrics = set(
        re.findall(r"`(tweetwatch_\w+)", (ROOT / "docs/metrics.md").read_text())
    )
    rule_metrics = set(re.findall(r"tweetwatch_\w+", (DEPLOY / "prometheus/rules.yml").read_text()))
    assert documented_metrics == exported_metrics
    assert rule_metrics <= exported_metrics


def build_unprivileged_command(command):
    """Run `command` as `nobody` with CAP_DAC_READ_SEARCH, since Python may be private to root."""
    return [
        find_program("setpriv"),
        f"--reuid={NOBODY_ID}",
        f"--regid={NOBODY_ID}",
        "--clear-groups",
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search",
        *command,
    ]


def test_a_summary_works_without_root_and_with_a_read_only_home(cli):
    cli.write_config()
    cli.publish_posts([-100])
    cli.run("run", "--once")
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(cli.directory, directory, dirs_exist_ok=True)
        home = Path(directory, "home")
        home.mkdir(0o555)
        command = [COMMAND, "summarize", "acme"]
        if os.geteuid() == 0:
            for path in (Path(directory), *Path(directory).glob("test.db*")):
                os.chown(path, NOBODY_ID, NOBODY_ID)
            command = build_unprivileged_command(command)
        env = cli.env | {"HOME": str(home)}
        result = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
        assert "Simulated summary" in result.stdout, result.stderr
        assert list(home.iterdir()) == []


def test_a_wheel_contains_the_migrations_and_the_templates(tmp_path, cli):
    run_program(
        sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT
    )
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "unpacked", "zip")
    cli.env["PYTHONPATH"] = str(tmp_path / "unpacked")
    program = "import monitor.store.db.migrations as m; print(m.get_migrations_directory())"
    migrations_directory = run_program(sys.executable, "-c", program, env=cli.env, cwd=tmp_path)
    assert migrations_directory.strip() == str(tmp_path / "unpacked/monitor/_migrations")
    cli.write_config()
    cli.run("run", "--once")
    cli.run("report")
    for directory in ("monitor/views/templates", "monitor/web/templates"):
        assert filecmp.dircmp(ROOT / directory, tmp_path / "unpacked" / directory).left_only == []
