"""A table with rollups, beside a model of its rows that plain DuckDB judges answers by."""

import shutil
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import varve
from pyiceberg.catalog.sql import SqlCatalog

from support.engines import local_path, newest_metadata_file
from support.sql_rows import rows_of

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
START = datetime(2026, 3, 1, tzinfo=UTC)

SCHEMA = pa.schema(
    {
        "device": pa.string(),
        "metric": pa.string(),
        "ts": pa.timestamp("us", "UTC"),
        "value": pa.float64(),
        "code": pa.int32(),
    }
)


class Site:
    """The table plant.sensor, on a clock that the test moves."""

    def __init__(self, folder, now=START + 10 * DAY, **contract):
        self.folder = folder
        self.rows = {}
        self.judge = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        self.judge.execute("SET TimeZone = 'UTC'; CREATE SCHEMA plant")
        self.set_clock(now)
        contract.setdefault("dedup", "last")
        self.lake.create_table(
            "plant.sensor", SCHEMA, time_column="ts", series_key=["device", "metric"], **contract
        )

    def set_clock(self, now):
        self.now = now
        self.lake = varve.Lake(self.folder, settings={"threads": 2}, now=now)

    @property
    def table(self):
        return self.lake.table("plant.sensor")

    def append(self, rows, maintain=False):
        """Rows are tuples of the columns, and the last two may be left out."""
        rows = [dict(zip(SCHEMA.names, row, strict=False)) for row in rows]
        self.rows |= {(row["device"], row["metric"], row["ts"]): row for row in rows}
        return self.table.append(pa.Table.from_pylist(rows, SCHEMA), maintain=maintain)

    def forget(self, is_gone):
        self.rows = {key: row for key, row in self.rows.items() if not is_gone(row)}

    def sql(self, query):
        return [tuple(row.values()) for row in self.lake.sql(query).to_pylist()]

    def roll_up(self, name, width, columns, settings=""):
        self.lake.sql(
            f"CREATE MATERIALIZED ROLLUP plant.{name} AS "
            f"SELECT time_bucket(INTERVAL '{width}', ts) AS bucket, {columns} "
            f"FROM plant.sensor GROUP BY ALL {settings}"
        )

    def refresh(self, name):
        return self.lake.sql(f"REFRESH MATERIALIZED ROLLUP plant.{name}").to_pylist()[0]

    def expected(self, query):
        self.judge.register("given", pa.Table.from_pylist(list(self.rows.values()), SCHEMA))
        self.judge.execute("CREATE OR REPLACE VIEW plant.sensor AS FROM given")
        return rows_of(self.judge.execute(query).to_arrow_table(), ordered=False)

    def check(self, query):
        """Asserts the judge's answer, and returns the query's statistics."""
        answer = self.lake.sql(query)
        stats = self.lake.sql_stats()
        assert rows_of(answer, ordered=False) == self.expected(query), query
        return stats

    def route(self, query):
        return self.check(query)["route"]

    def explain(self, query):
        return self.sql(f"EXPLAIN {query}")[-1][1]

    def as_another_engine(self, change, name="sensor"):
        """Lets `change` commit through a PyIceberg table."""
        newest = newest_metadata_file(self.folder / "plant" / name)
        number = int(newest.name[1:].partition(".")[0])
        catalog = SqlCatalog("other", uri="sqlite://", warehouse=self.folder.as_uri())
        catalog.create_namespace("plant")
        theirs = catalog.register_table(f"plant.{name}", newest.as_uri())
        change(theirs)
        if theirs.metadata_location != newest.as_uri():
            published = newest.with_name(f"v{number + 1}.metadata.json")
            shutil.move(local_path(theirs.metadata_location), published)
        self.set_clock(self.now)
