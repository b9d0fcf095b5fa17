"""Trial labelling, labelling of history, and the cost of irrelevant posts."""

from monitor.labels import waste
from monitor.simulation.model import ModelReply
from monitor.store.archive import match_updates, post_search
from monitor.store.archive.match_updates import Classification
from monitor.times import ALL_TIME, MINUTE
from testbed.cli_harness import WATCH
from tests.support.harness import ACME

ABOUT = "Acme, the issue tracker"


def test_trial_prints_classifications_at_a_recorded_cost(cli):
    cli.publish_posts([-30], "acme is down")
    cli.publish_posts([-20], "acme algebra")
    cli.write_config()
    stdout = cli.run("try", "acme", "--about", ABOUT, "--label", "outage=it is down").stdout
    assert stdout.index("[negative, outage]") < stdout.index("[irrelevant]")
    assert "Relevant: 1 of 2 posts." in stdout
    spend = {row["purpose"]: row["model_usd"] for row in cli.run_json("spend")["rows"]}
    assert spend["labels"] > 0


def test_trial_without_a_model_key_spends_nothing(cli):
    del cli.env["ANTHROPIC_API_KEY"]
    assert "labels need a model" in cli.run("try", "acme", "--about", ABOUT, status=2).stderr
    assert not list(cli.directory.glob("*.db"))


def test_history_labelling_resumes_after_a_failure(cli):
    cli.publish_posts(range(-400, -300, 20), "acme algebra")
    cli.publish_posts([-200], "acme is down")
    cli.write_config()
    cli.run("run", "--once")
    cli.write_config(f'{WATCH}about = "{ABOUT}"')
    assert "This labels 6 posts, for about $0.0" in cli.run("label", "acme", status=2).stderr
    assert not cli.fake_services.model.requests

    cli.fake_services.model.queued_replies.append(ModelReply(error=(401, "invalid x-api-key")))
    assert "Labelled 0 of 6 posts" in cli.run("label", "acme", "-y", status=1).stderr
    assert "Labelled 6 posts" in cli.run("label", "acme", "--since", "7d", "-y").stdout
    stdout = cli.run("spend").stdout
    assert "acme: 5 of 6 labelled posts were irrelevant, and cost $0.0008" in stdout
    assert stdout.split()[-3:] == ["-algebra", "5", "0"]
    assert cli.list_notices() == []


def test_suggested_exclusions_remove_mostly_irrelevant_posts(any_simulation):
    simulation = any_simulation
    simulation.start_daemon(ACME)
    irrelevant = [
        *simulation.publish_posts(range(1, 21), "the acme algebra homework"),
        *simulation.publish_posts(range(21, 25), "acme rocks", author="SpamBot"),
        *simulation.publish_posts(range(25, 28), "acme cartoon"),
    ]
    simulation.publish_posts([30], "acme tracks my algebra homework")
    simulation.publish_posts([31, 32], "acme homework rocks, no cartoon")
    simulation.run(3 * MINUTE)
    irrelevant_ids = {post.id for post in irrelevant}
    matches = post_search.find_posts(simulation.database, post_search.PostFilter())
    classifications = {
        match.match_id: Classification(is_relevant=match.post.id not in irrelevant_ids)
        for match in matches
    }
    with simulation.database.write() as tx:
        match_updates.set_classifications(tx, classifications)
    simulation.start_daemon(ACME | {"about": ABOUT})

    (report,) = waste.compute_waste(
        simulation.database, simulation.settings, ["acme", "gone"], ALL_TIME
    )
    assert (report.labelled, report.irrelevant, report.credits) == (30, 27, 27 * 15)
    assert report.exclusions == [
        waste.Exclusion(term="-algebra", irrelevant=20, relevant=1),
        waste.Exclusion(term="-from:spambot", irrelevant=4, relevant=0),
    ]
