"""ClickHouse through chDB: a ReplacingMergeTree with time-series codecs, read with FINAL."""

import time
from collections.abc import Sequence

import chdb
import chdb.session
import pyarrow as pa

from bench.peers.peer import THREADS, Peer
from bench.queries import GAP, WindowDialect, where
from bench.workloads.workload import SECOND, TIME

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
# Its tables for `analyst` hold no copies, and the queries expect the nulls of standard SQL.
ANALYST_SETTINGS = SETTINGS | {"final": 0, "join_use_nulls": 1, "group_by_use_nulls": 1}
TYPES = {
    pa.string(): "LowCardinality(String)",
    pa.int32(): "Int32",
    pa.int64(): "Int64",
    pa.float64(): "Float64",
    TIME: "DateTime64(6, 'UTC')",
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
        settings = ANALYST_SETTINGS if self.dataset.name == "analyst" else SETTINGS
        self.session.query("SET " + ", ".join(f"{k} = {v}" for k, v in settings.items()))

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

    def store(self, name: str, keys: Sequence[str], rows: pa.Table) -> None:
        columns = []
        for field in rows.schema:
            kind = TYPES[field.type]
            kind = f"Nullable({kind})" if rows[field.name].null_count else kind
            columns.append(f"{field.name} {kind} CODEC({'Delta, ' * (field.name == 'ts')}ZSTD(1))")
        order = ", ".join([*keys, "ts"] if keys else rows.column_names[:1])
        self.session.query("CREATE DATABASE IF NOT EXISTS bench")
        self.session.query(
            f"CREATE TABLE {name} ({', '.join(columns)}) ENGINE = MergeTree ORDER BY ({order})"
        )
        self.session.query(f"INSERT INTO {name} SELECT * FROM Python(rows)")
        self.session.query(f"OPTIMIZE TABLE {name} FINAL")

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
