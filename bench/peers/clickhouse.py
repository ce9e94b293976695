"""ClickHouse through chDB: a ReplacingMergeTree with time-series codecs, read with FINAL."""

import time

import chdb
import chdb.session
import pyarrow as pa

from bench.peers.peer import THREADS, Peer
from bench.queries import GAP, WindowDialect, where
from bench.workloads.workload import SECOND

LOW_CARDINALITY = 10_000
SETTINGS = {
    "max_threads": THREADS,
    "max_insert_threads": THREADS,
    "final": 1,
    "do_not_merge_across_partitions_select_final": 1,
    "use_query_cache": 0,
    "use_query_condition_cache": 0,
    "session_timezone": "'UTC'",
    "output_format_arrow_compression_method": "'none'",
}


class ClickHouseDialect(WindowDialect):
    """Signals are worked out over arrays, which ClickHouse does faster than over windows."""

    def bucket(self, width: int) -> str:
        return f"toDateTime64(toStartOfInterval(ts, INTERVAL {width // SECOND} SECOND), 0)"

    def previous(self, column: str) -> str:
        return f"lag(toNullable({column})) OVER (PARTITION BY {self.keys} ORDER BY ts)"

    def first_and_last(self) -> tuple[str, str]:
        return f"argMin({self.value}, ts)", f"argMax({self.value}, ts)"

    def latest_all(self) -> str:
        """The tuple keeps a null, which argMax would skip."""
        return f"""SELECT {self.keys}, max(ts), argMax(tuple({self.value}), ts).1
            FROM {self.table} GROUP BY {self.keys}"""

    def line_rows(self, line: str) -> str:
        """Unlike a join, IN uses the primary key."""
        members = (
            f"{self.device} IN (SELECT {self.device} FROM {self.assets} WHERE line = '{line}')"
        )
        return f"FROM {self.table} {where(members, self.gauge)}"

    def over_arrays(self, expression: str, condition: str) -> str:
        point = f"(toUnixTimestamp64Micro(ts), assumeNotNull({self.value}))"
        return f"""WITH arraySort(groupArray({point})) AS points, points.1 AS t, points.2 AS v
            SELECT {self.keys}, {expression} FROM {self.table}
            {where(condition, f"{self.value} IS NOT NULL")} GROUP BY {self.keys}"""

    def time_weighted(self) -> str:
        area = "arraySum((x, span) -> x * span, arrayPopBack(v), arrayPopFront(arrayDifference(t)))"
        return self.over_arrays(f"{area} / (t[-1] - t[1])", self.gauge)

    def counter(self) -> str:
        increase = "arraySum((x, step) -> if(step < 0, x, step), v, arrayDifference(v))"
        return self.over_arrays(increase, self.counters)

    def gaps(self) -> str:
        spans = "arrayDifference(arraySort(groupArray(toUnixTimestamp64Micro(ts))))"
        return f"""SELECT {self.keys}, arrayCount(span -> span > {GAP}, {spans})
            FROM {self.table} {where(self.gauge)} GROUP BY {self.keys}"""


class Engine(Peer):
    version = f"{chdb.engine_version} (chDB {chdb.__version__})"
    dialect = ClickHouseDialect

    def open(self) -> None:
        self.session = chdb.session.Session(self.location)
        self.session.query("SET " + ", ".join(f"{k} = {v}" for k, v in SETTINGS.items()))

    def close(self) -> None:
        self.session.close()

    def column_type(self, field: pa.Field) -> str:
        if field.name in self.workload.keys:
            few = self.dataset.shape.devices < LOW_CARDINALITY
            return f"{'LowCardinality(String)' if few else 'String'} CODEC(ZSTD(1))"
        if field.name == "ts":
            return "DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1))"
        if field.type == pa.int32():
            return "Int32 CODEC(ZSTD(1))"
        return f"{'Nullable(Float64)' if self.workload.has_nulls else 'Float64'} CODEC(ZSTD(1))"

    def create(self) -> None:
        columns = ", ".join(f"{f.name} {self.column_type(f)}" for f in self.workload.schema)
        self.session.query("CREATE DATABASE bench")
        self.session.query(
            f"""CREATE TABLE bench.readings ({columns}) ENGINE = ReplacingMergeTree
            PARTITION BY toDate(ts) ORDER BY ({", ".join(self.workload.keys)}, ts)"""
        )

    def add_assets(self, assets: pa.Table) -> None:
        self.session.query(
            "CREATE TABLE bench.assets ENGINE = MergeTree ORDER BY line "
            "SETTINGS allow_nullable_key = 1 AS SELECT * FROM Python(assets)"
        )

    def append(self, rows: pa.Table) -> None:
        self.session.query("INSERT INTO bench.readings SELECT * FROM Python(rows)")

    def number(self, sql: str) -> int:
        return int(self.query(sql)[0][0].as_py())

    def settle(self) -> None:
        while self.number("SELECT count() FROM system.merges"):
            time.sleep(0.02)

    def maintain(self) -> None:
        self.session.query("OPTIMIZE TABLE bench.readings FINAL")

    def live_bytes(self) -> int:
        return self.number(
            "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'readings'"
        )

    def query(self, sql: str) -> pa.Table:
        stream = self.session.query(sql, "ArrowStream").bytes()
        return pa.ipc.open_stream(stream).read_all() if stream else pa.table({})
