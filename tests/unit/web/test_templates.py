"""Static checks of the templates, which also reach branches that no other test renders.

mypy does not read templates, so these checks catch a renamed attribute or macro.
"""

from annotationlib import Format, get_annotations
from functools import cache
from pathlib import Path
from types import UnionType
from typing import get_args

import pytest
from jinja2 import nodes

from monitor.alerts.volume import PostTotal
from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.config.settings import Watch
from monitor.health.assessment import Health
from monitor.post import Post
from monitor.spend.statement import SpendTotal
from monitor.store.archive.post_search import MatchedPost
from monitor.store.archive.rankings import RankedItem
from monitor.store.archive.top_posts import TopLink
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.summary_store import Summary, Theme
from monitor.views import charts, status
from monitor.views.cost_breakdown import CostBreakdown
from monitor.views.dashboard import Dashboard, WatchTile
from monitor.views.html_report import Report, WatchSection
from monitor.views.incident_details import IncidentDetail, IncidentOverview
from monitor.views.post_content import PostContent, TextSegment
from monitor.views.post_listing import PostListing
from monitor.views.post_volume import Volume
from monitor.views.templating import create_environment
from monitor.views.threads import Thread
from monitor.views.topic_details import TopicDetail, TopicOverview
from monitor.views.watch_details import WatchActivity, WatchDetail
from monitor.views.watch_selections import WatchSelection
from monitor.web.pages import WatchListQuery
from monitor.web.parameters import PostQuery
from monitor.web.url_builder import UrlBuilder
from tests.support.harness import ACME

# The classes that each template variable can have.
VARIABLE_CLASSES = {
    "absolute_urls": [UrlBuilder],
    "activity": [WatchActivity],
    "budget": [status.BudgetStatus],
    "chart": [charts.Chart],
    "column": [charts.Column],
    "content": [PostContent],
    "costs": [CostBreakdown],
    "dashboard": [Dashboard],
    "detail": [WatchDetail, IncidentDetail, TopicDetail],
    "health": [Health],
    "incident": [Incident],
    "item": [RankedItem],
    "listing": [PostListing],
    "match": [MatchedPost],
    "overview": [IncidentOverview, TopicOverview],
    "post": [Post],
    "query": [WatchListQuery, PostQuery],
    "report": [Report],
    "section": [WatchSection],
    "segment": [TextSegment],
    "selected": [Post],
    "shape": [charts.Rectangle],
    "spend": [SpendTotal],
    "status": [status.Status, status.WatchStatus],
    "summary": [Summary],
    "theme": [Theme],
    "thread": [Thread],
    "tile": [WatchTile],
    "top_link": [TopLink],
    "total": [SpendTotal, PostTotal],
    "urls": [UrlBuilder],
    "volume": [Volume],
    "watch": [Watch],
    "watch_selection": [WatchSelection],
}
ENVIRONMENT = create_environment(build_settings({"watch": [ACME]}, Keys(Path(), {})), "monitor.web")
TEMPLATE_NAMES = ENVIRONMENT.list_templates(extensions=["html", "xml"])


@cache
def parse_template(name):
    source, _, _ = ENVIRONMENT.loader.get_source(ENVIRONMENT, name)
    return ENVIRONMENT.parse(source)


def get_attribute_types(cls):
    """Return the annotation of each field of `cls`, and None for its other attributes."""
    attribute_types = dict.fromkeys(name for base in cls.__mro__ for name in vars(base))
    for base in reversed(cls.__mro__):
        attribute_types |= get_annotations(base, format=Format.FORWARDREF)
    return attribute_types


def resolve_classes(node):
    """Return the classes that the expression `node` can have, or [] if they are unknown."""
    if isinstance(node, nodes.Name):
        return VARIABLE_CLASSES.get(node.name, [])
    if not isinstance(node, nodes.Getattr):
        return []
    annotations = [get_attribute_types(cls).get(node.attr) for cls in resolve_classes(node.node)]
    return [
        member
        for annotation in annotations
        for member in (get_args(annotation) if isinstance(annotation, UnionType) else [annotation])
        if isinstance(member, type) and member.__module__.startswith("monitor.")
    ]


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_template_uses_only_existing_attributes(name):
    for node in parse_template(name).find_all(nodes.Getattr):
        if classes := resolve_classes(node.node):
            exists = any(node.attr in get_attribute_types(cls) for cls in classes)
            assert exists, f"line {node.lineno}: {classes} has no attribute {node.attr}"


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_template_uses_only_existing_macros(name):
    template = parse_template(name)
    macro_names = {
        node.target: {
            macro.name for macro in parse_template(node.template.value).find_all(nodes.Macro)
        }
        for node in template.find_all(nodes.Import)
    }
    for node in template.find_all(nodes.Getattr):
        if isinstance(node.node, nodes.Name) and node.node.name in macro_names:
            assert node.attr in macro_names[node.node.name], f"line {node.lineno}"
