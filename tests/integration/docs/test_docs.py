"""Checks that the manual matches the code."""

import re
import tomllib

import pytest
from typer.main import get_command

from monitor.cli.main import app
from monitor.config import settings
from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.spend.money import Purpose
from monitor.store.ingest.gaps import GapCause
from testbed.programs import ROOT

DOCS = ROOT / "docs"
EXAMPLES = sorted((DOCS / "examples").glob("*.toml"))
SECTIONS = {
    "Top level": settings.Settings,
    "`[[watch]]`": settings.Watch,
    "`[[watch.alert]]`": settings.Alert,
    "`mute`": settings.Mute,
    "`[budget]`": settings.DaemonBudget,
    "`[summary]`": settings.Summary,
    "`[spike]`": settings.Spike,
    "`[topics]`": settings.Topics,
    "`[labelling]`": settings.Labelling,
    "`[notify]`": settings.Destination,
    "`[ask]`": settings.Ask,
    "`[provider]`": settings.PrimaryProvider,
}
TABLES = {"client", "defaults", *(heading.strip("`[]") for heading in SECTIONS)}


@pytest.mark.parametrize(("heading", "model"), SECTIONS.items(), ids=SECTIONS)
def test_every_setting_is_documented_with_its_default(heading, model):
    section = (DOCS / "configuration.md").read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \| ?(.*?) ?\|", section, re.MULTILINE))
    documented_elsewhere = TABLES if model is settings.Settings else set()
    assert rows.keys() == model.model_fields.keys() - documented_elsewhere
    required = {name: "x" for name, field in model.model_fields.items() if field.is_required()}
    for name, cell in rows.items():
        if re.fullmatch("`[^`]+`", cell):
            documented = model(**required, **tomllib.loads(f"{name} = {cell.strip('`')}"))
            assert getattr(documented, name) == model.model_fields[name].default, name


@pytest.mark.parametrize(
    ("page", "names"),
    [("commands", get_command(app).commands), ("cost", Purpose), ("guarantees", GapCause)],
)
def test_every_command_and_enum_value_is_documented(page, names):
    text = (DOCS / f"{page}.md").read_text()
    assert [name for name in names if f"`{name}" not in text] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_config_is_valid(example):
    urls = dict.fromkeys(["SLACK_URL", "PAGER_URL", "MAIL_URL"], "json://127.0.0.1/unused")
    keys = Keys(example.parent, urls)
    assert build_settings(
        tomllib.loads(example.read_text()), keys, resolve_destinations=True
    ).notify


def test_links_between_pages_resolve():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            anchors = [heading.lower().replace(" ", "-").strip("`[]") for heading in headings]
            assert not anchor or anchor in anchors, target
