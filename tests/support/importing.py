"""Imports text through the command, and reads the tables back with pyarrow or by SQL."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from support.paths import ROOT


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


class Importer:
    def __init__(self, varve, folder):
        self.varve = varve
        self.folder = folder

    def write(self, content, name="in.csv"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(self, content, *flags, name="in.csv", table="a.t"):
        """The report of an import that succeeds."""
        return self.varve.json("import", table, self.write(content, name), *flags)

    def error(self, content, *flags, name="in.csv", table="a.t"):
        return self.varve.error("import", table, self.write(content, name), *flags)

    def stored(self, table="a.t"):
        """What pyarrow finds in the table's data files, without the ingest time."""
        files = sorted((self.varve.warehouse / table.replace(".", "/") / "data").rglob("*.parquet"))
        parts = [pq.ParquetFile(file).read() for file in files]
        rows = pa.concat_tables(parts, promote_options="default")
        return rows.select([name for name in rows.column_names if name != "_ingest_ts"])

    def select(self, query):
        return json.loads(self.varve("sql", query, "--format", "json"))


def notes(report):
    return "\n".join(report["notes"])


def export(name):
    """The smallest form of some program's export."""
    return (ROOT / "tests" / "import" / "exports" / name).read_text()
