"""Timelake with its defaults, in the spellings that its last-value index answers."""

from collections.abc import Sequence
from importlib.metadata import version

import pyarrow as pa
import pyarrow.compute as pc
import timelake

from bench.peers.peer import THREADS, Peer
from bench.queries import Dialect, WindowDialect
from bench.workloads.workload import DAY


class TimelakeDialect(WindowDialect):
    time_weighted = Dialect.time_weighted
    chart = Dialect.chart

    def epoch(self) -> str:
        return "TIMESTAMP '1970-01-01 00:00:00'"

    def latest_all(self) -> str:
        return f"""SELECT {self.keys}, ts, {self.value}
            FROM (SELECT *, row_number() OVER (PARTITION BY {self.keys} ORDER BY ts DESC) AS rank
                FROM {self.table})
            WHERE rank = 1"""


class Engine(Peer):
    version = version("timelake")
    dialect = TimelakeDialect

    def open(self) -> None:
        self.instead: dict[str, str] = {}
        settings = {"datafusion.execution.target_partitions": str(THREADS)}
        self.lake = timelake.Lake(self.location, self.storage, settings)

    def create(self) -> None:
        self.table = self.lake.create_table(
            Dialect.table, self.workload.schema, "ts", self.workload.keys, chunk="day", dedup=True
        )

    def add_assets(self, assets: pa.Table) -> None:
        self.lake.create_table(Dialect.assets, assets.schema).append(assets)

    def append(self, rows: pa.Table) -> None:
        failure = self.table.append(rows).get("maintenance_error")
        if failure:
            raise RuntimeError(failure)

    def append_unmaintained(self, rows: pa.Table) -> None:
        self.table.append(rows, maintain=False)

    def maintain(self) -> None:
        self.lake.table(Dialect.table).maintain()

    def live_bytes(self) -> int:
        return self.lake.table(Dialect.table).info()["bytes"]

    def store(self, name: str, keys: Sequence[str], rows: pa.Table) -> None:
        """A day at a time: one large append takes it gigabytes, and much longer."""
        if not keys:
            self.lake.create_table(name, rows.schema).append(rows)
            return
        table = self.lake.create_table(name, rows.schema, "ts", keys, chunk="day", dedup=True)
        days = pc.divide(rows["ts"].cast(pa.int64()), DAY)
        for day in pc.unique(days):
            table.append(rows.filter(pc.equal(days, day)), maintain=False)
        table.maintain()

    def query(self, sql: str) -> pa.Table:
        """Its time_weighted_mean can fail on files that overlap; then a window does the work."""
        self.last = sql
        try:
            return self.lake.sql(self.instead.get(sql, sql))
        except RuntimeError as error:
            if "runs that overlap in time" not in str(error):
                raise
        self.instead[sql] = WindowDialect(self.dataset).text("time_weighted")
        return self.lake.sql(self.instead[sql])

    def query_note(self) -> str:
        return "by a window, as time_weighted_mean failed" if self.last in self.instead else ""
