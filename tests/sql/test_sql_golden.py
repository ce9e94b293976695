"""Runs the scripts in golden/, and compares what each statement gives with the lines below it.

Those lines start with "-->". VARVE_UPDATE_GOLDEN=1 rewrites them; read the difference.
"""

import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
import varve

MARK = "-->"


def outcome(lake, statement):
    try:
        table = lake.sql(statement)
    except varve.Error as error:
        first_line = str(error).splitlines()[0].replace(lake.location, "WAREHOUSE")
        return [f"{type(error).__name__}: {first_line}"]
    if "explain_key" in table.column_names:
        return table["explain_value"][-1].as_py().splitlines()
    rows = [table.column_names, *zip(*(column.to_pylist() for column in table), strict=True)]
    return [" | ".join(map(str, row)) for row in rows if row]


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("golden").glob("*.sql")), ids=lambda path: path.stem
)
def test_script(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lake = varve.Lake("warehouse", now=datetime(2024, 6, 1, tzinfo=UTC))
    written = []
    statement = ""
    for line in path.read_text().splitlines():
        if line.startswith(MARK):
            continue
        written.append(line)
        statement += line + "\n"
        if line.endswith(";"):
            written.extend(f"{MARK} {result}".rstrip() for result in outcome(lake, statement))
            statement = ""
    if os.environ.get("VARVE_UPDATE_GOLDEN"):
        path.write_text("\n".join(written) + "\n")
    assert written == path.read_text().splitlines()
