"""Settings inheritance: [summary], [spike] and [topics], then [defaults], the client, the watch."""

from monitor.config.raw_table import RawTable, filter_tables, get_section
from monitor.config.settings import Defaults, Summary

# Summary keys that are also valid directly in a watch, a client or [defaults].
INLINE_SUMMARY_KEYS = tuple(key for key in Summary.model_fields if key != "enabled")
# A client's `digest` covers all of its watches together, so they do not inherit it.
_CLIENT_INLINE_KEYS = tuple(key for key in INLINE_SUMMARY_KEYS if key != "digest")


def apply_inheritance(table: RawTable) -> None:
    """Copy inherited settings into [defaults], each client and each watch of `table`, in place."""
    global_settings = {name: get_section(table, name) for name in ("summary", "spike", "topics")}
    table.setdefault("defaults", {})
    defaults = get_section(table, "defaults")
    _merge_parent_settings(defaults, global_settings, INLINE_SUMMARY_KEYS)
    clients = get_section(table, "client")
    for name in clients:
        _merge_parent_settings(get_section(clients, name), defaults, _CLIENT_INLINE_KEYS)
    for watch in filter_tables(table.get("watch")):
        client = get_section(clients, str(watch["client"])) if "client" in watch else {}
        _merge_parent_settings(watch, client or defaults, INLINE_SUMMARY_KEYS)


def _merge_parent_settings(child: RawTable, parent: RawTable, inline_keys: tuple[str, ...]) -> None:
    """Merge `parent` into `child`. Tables merge by key; other values, even lists, do not merge."""
    if isinstance(child.get("summary", {}), dict):
        inline = {key: child.pop(key) for key in inline_keys if key in child}
        child["summary"] = inline | get_section(child, "summary")
    for key in Defaults.model_fields.keys() & parent.keys():
        if isinstance(child.get(key), dict):
            child[key] = get_section(parent, key) | child[key]
        else:
            child.setdefault(key, parent[key])
