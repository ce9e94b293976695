"""Odd series in a lake, and the same rows in DuckDB's own tables to judge by."""

import os
import random
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import varve

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "2")))

# The clocks of Berlin change on the second day.
START = int(datetime(2025, 3, 29, tzinfo=UTC).timestamp())
TIME = pa.timestamp("us", "UTC")
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "site": pa.string(),
        "k": pa.int32(),
        "ts": TIME,
        "v": pa.float64(),
        "f": pa.float32(),
        "n": pa.int32(),
        "big": pa.int64(),
        "d": pa.decimal128(9, 2),
        "note": pa.string(),
        "ok": pa.bool_(),
        "tags": pa.list_(pa.int32()),
    }
)
KEYS = {"a": ["site", "k"], "b": ["site", "k"], "ties": ["site"], "lone": []}


def make_rows(rng, first_id, count, step):
    def maybe(value):
        return None if rng.random() < 0.3 else value

    sites = ["north"] * 6 + ["", "south", "south", None, "a\0b"]
    odd = [float("nan"), float("inf"), float("-inf"), 1e18, -0.0]
    return [
        {
            "id": first_id + i,
            "site": rng.choice(sites),
            "k": rng.choice([1, 1, 1, 2, None, rng.randrange(300)]),
            "ts": (START + rng.randrange(0, 4 * 86400, step)) * 1_000_000,
            "v": maybe(rng.choice(odd) if rng.random() < 0.004 else rng.randrange(800) / 8),
            "f": maybe(rng.randrange(-80, 80) / 4),
            "n": rng.randrange(-9, 9) if rng.random() < 0.02 else None,
            "big": rng.choice([2**63 - 1, 2**62, 7, 0]),
            "d": maybe(Decimal(rng.randrange(-9999, 9999)) / 100),
            "note": maybe("x" * rng.randrange(40)),
            "ok": maybe(rng.random() < 0.9),
            "tags": maybe([i] * (i % 3)),
        }
        for i in range(count)
    ]


class World:
    """Tables under a tiny memory limit, so that reads have many batches and parts.

    The judge has them as DuckDB's own tables. It is not the `duckdb` package, whose as-of joins
    match null keys.
    """

    def __init__(self, folder, seed):
        rng = random.Random(seed)
        self.folder = folder
        self.lake = varve.Lake(folder / "lake", settings={"memory-limit": "3MiB", "threads": 2})
        self.lake.sql("SET memory_limit = '1GiB'")
        self.judge = varve.Lake(folder / "judge")
        self.run("SET TimeZone = 'UTC'")
        for name, keys in KEYS.items():
            self.fill(rng, name, keys, {"dedup": "none"} if seed % 2 else {"dedup_key": ["id"]})
        self.rng = random.Random(seed)
        self.run("DELETE FROM a WHERE id % 17 = 0")
        if seed % 2:
            self.lake.table("b").maintain()
        self.tell_judge("drawn", make_rows(rng, 0, 300, 30))
        self.judge.sql(
            "CREATE TEMP TABLE marks AS "
            "SELECT id, site, k::BIGINT AS k, if(id % 9 = 0, NULL, ts) AS ts FROM drawn"
        )
        marks = self.judge.sql("FROM marks")
        self.lake.create_table("marks", marks.schema).append(marks)
        self.run(
            "CREATE TEMP TABLE picked AS FROM marks WHERE NOT contains(site, "
            "chr(0)) OR site IS NULL; "
            "CREATE TEMP TABLE shouted (id LONG, site TEXT COLLATE NOCASE, k INT, ts TIMESTAMPTZ); "
            "INSERT INTO shouted SELECT id, upper(site), k, ts FROM picked"
        )

    def tell_judge(self, name, rows):
        path = self.folder / f"{name}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), path)
        self.judge.sql(f"CREATE TEMP TABLE {name} AS FROM '{path}'")

    def fill(self, rng, name, keys, ties):
        dedup = ties if name == "ties" else {"dedup": "last"}
        table = self.lake.create_table(
            name, SCHEMA, time_column="ts", series_key=keys, chunk="day", **dedup
        )
        kept = {}
        for commit in range(3):
            rows = make_rows(
                rng, commit * 10_000, 1200 if keys else 300, 600 if name == "ties" else 30
            )
            table.append(pa.Table.from_pylist(rows, SCHEMA), maintain=False)
            identity = ["id"] if name == "ties" else [*keys, "ts"]
            kept.update({tuple(row[column] for column in identity): row for row in rows})
        self.tell_judge(name, list(kept.values()))

    def run(self, statement):
        self.lake.sql(statement)
        self.judge.sql(statement)

    def check(self, query, route="window", parameters=None):
        answer = self.lake.sql(query, parameters)
        taken = self.lake.sql_stats()["route"]
        expected = self.judge.sql(query, parameters)
        assert_same(answer, expected, query)
        assert route in (None, taken), self.lake.sql(f"EXPLAIN {query}", parameters)[1][-1]
        return answer

    def explain(self, query):
        return self.lake.sql(f"EXPLAIN {query}")[1][-1].as_py()

    def check_switched_off_too(self, query, route="window", switch="window_routing"):
        answer = self.check(query, route)
        self.lake.sql(f"SET varve.{switch} = false")
        try:
            assert self.check(query, "scan").schema == answer.schema, query
        finally:
            self.lake.sql(f"RESET varve.{switch}")


def assert_same(answer, expected, query):
    """The first column must tell the rows apart."""
    answer = answer.select(
        [i for i, name in enumerate(answer.column_names) if name != "_ingest_ts"]
    )
    assert answer.num_rows == expected.num_rows, query
    orders = [pc.sort_indices(table.column(0)) for table in (answer, expected)]
    for ours, theirs in zip(answer.columns, expected.columns, strict=True):
        ours, theirs = ours.take(orders[0]), theirs.take(orders[1])
        assert ours.type == theirs.type, query
        assert ours.is_null().equals(theirs.is_null()), query
        if pa.types.is_floating(ours.type):
            np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy(), 1e-7, 1e-7, True, query)
        else:
            assert ours.equals(theirs), query


FILTERS = [
    "true",
    "true",
    "f > -9",
    "ts >= '2025-03-30 11:00'",
    "id < 0",
    "ok OR n IS NOT NULL",
    "f * f > k",
]
