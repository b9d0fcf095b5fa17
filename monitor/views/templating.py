"""The Jinja environment of the pages and the report. All stored text is escaped."""

import re
from functools import partial

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from monitor.config.settings import Settings
from monitor.text import format_count, format_one_line, format_usd, strip_controls
from monitor.times import format_duration, format_iso
from monitor.views import formatters, post_content
from monitor.views.charts import Rectangle


def create_environment(settings: Settings, *packages: str) -> Environment:
    """Return an environment that loads the shared templates and those of `packages`.

    An undefined variable or attribute raises an error when the template is rendered.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, "monitor.views")]),
        autoescape=True,
        finalize=_strip_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    zone = settings.timezone
    environment.filters |= {
        "display_url": post_content.format_display_url,
        "change": formatters.format_change,
        "client_title": settings.get_client_title,
        "compact": formatters.format_compact_number,
        "date": partial(formatters.format_date, zone=zone),
        "dollars": format_usd,
        "duration": _format_spaced_duration,
        "iso": format_iso,
        "one_line": format_one_line,
        "datetime": partial(formatters.format_datetime, zone=zone),
        "number": formatters.format_number,
        "percent": formatters.format_percent,
        "period": partial(formatters.format_period, zone=zone),
        "plural": format_count,
        "post_content": post_content.parse_post_content,
        "rectangle": _format_rectangle,
        "watch_title": settings.get_watch_title,
    }
    # The report has no internal links. The web app sets `urls` to a `UrlBuilder`.
    environment.globals |= {"zone": str(zone), "urls": None}
    return environment


def _strip_control_characters(value: object) -> object:
    """Return `value` without control characters. A bidi override would reorder later text."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return strip_controls(value)
    return value


def _format_rectangle(shape: Rectangle) -> Markup:
    """Return the SVG element of `shape`. A Jinja macro is too slow for a large report."""
    return Markup(
        f'<rect class="{escape(shape.kind)}" x="{shape.x:.2f}%" width="{shape.width:.2f}%" '
        f'y="{shape.y:.2f}%" height="{shape.height:.2f}%"/>'
    )


def _format_spaced_duration(seconds: float) -> str:
    """Return a duration with spaces between its units, such as "1h 30m"."""
    return re.sub(r"(?<=[a-z])(?=[0-9])", " ", format_duration(seconds))
