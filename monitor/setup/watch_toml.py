"""Renders a watch's table as TOML. JSON strings and lists are also valid TOML."""

import json
import re

from monitor.config.raw_table import RawTable, filter_tables, get_section


def render_watch(watch: RawTable) -> str:
    values = {key: value for key, value in watch.items() if key not in ("labels", "alert")}
    sections = [_render_section("[[watch]]", values)]
    if labels := get_section(watch, "labels"):
        sections.append(_render_section("[watch.labels]", labels))
    sections += (
        _render_section("[[watch.alert]]", alert) for alert in filter_tables(watch.get("alert"))
    )
    return "\n".join(sections)


def _render_section(header: str, table: RawTable) -> str:
    lines = [f"{_render_key(key)} = {_render_value(value)}\n" for key, value in table.items()]
    return "".join([f"{header}\n", *lines])


def _render_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _render_value(key)


def _render_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
