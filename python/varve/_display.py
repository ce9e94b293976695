"""How notebooks show lakes and tables."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any


def html_table(caption: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def row_html(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(row_html("td", row) for row in rows)
    return f"<table><caption>{escape(caption)}</caption>{row_html('th', header)}{body}</table>"


def table_html(info: Mapping[str, Any]) -> str:
    contract = info["contract"]
    roles = dict.fromkeys(contract.get("series_key") or (), "series key")
    roles[contract.get("time_column")] = "time"

    caption = f"{info['name']}: {info['rows']:,} stored rows in {info['files']:,} files"
    if info.get("oldest_time"):
        caption += f", {info['oldest_time']} to {info['newest_time']}"
    rows = [(each["name"], each["type"], roles.get(each["name"], "")) for each in info["schema"]]
    return html_table(caption, ("column", "type", "role"), rows)
