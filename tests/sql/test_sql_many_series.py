"""Tables with few rows in each of many series, whose keys are handled many at a time."""

import random
import subprocess
import sys

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve

HOUR = 3_600_000_000
KEYS = {
    "short": lambda i: f"m{i}",
    "long": lambda i: f"a-prefix-of-over-sixteen-bytes/{i * 7919 % 10007}",
    "odd": lambda i: (
        [None, "", "\0", "a\0"][i] if i < 4 else "x" * (i % 20) + f"\0{i}"[i % 9 > 0 :]
    ),
    "number": lambda i: i - 3000,
}
QUERIES = [
    "SELECT k, count(*), sum(v), min(ts), arg_max(v, ts) FROM {} GROUP BY k",
    "SELECT k, date_trunc('hour', ts), avg(v), max(v) FROM {} GROUP BY ALL",
    "SELECT k, count(v) FROM {} WHERE v > 3 AND ts > '1970-01-01 00:50:00' GROUP BY k",
    "SELECT k, ts, v FROM {} WHERE k >= (SELECT max(k) FROM {} WHERE v = 5)",
    "SELECT k, arg_max_null(v, ts), max(ts) FROM {} GROUP BY k",
    "SELECT k, arg_max_null(v, ts) FROM {} WHERE ts < '1970-01-01 01:50:00' GROUP BY k",
    "SELECT k, v + 1 FROM {}",
    "SELECT count(*) FROM {} WHERE k IS NOT NULL",
]


def rows_of(table):
    return sorted(map(repr, zip(*(column.to_pylist() for column in table.columns), strict=True)))


@pytest.mark.parametrize("kind", KEYS)
def test_answers_match_duckdb_on_the_surviving_rows(lake, kind):
    rng = random.Random(kind)
    key_type = pa.int64() if kind == "number" else pa.string()
    schema = pa.schema({"k": key_type, "ts": pa.timestamp("us"), "v": pa.int64()})
    table = lake.create_table("a.t", schema, time_column="ts", series_key=["k"])
    model = {}
    for step in [0, 1, 2, 3, 1]:  # Files that follow one another within hours, and a resent one.
        times = range(step * HOUR * 2 // 3, (step + 1) * HOUR * 2 // 3, HOUR // 3)
        rows = {
            (KEYS[kind](i), time): rng.choice([None, *range(9)])
            for i in rng.sample(range(6000), 5000)
            for time in rng.sample(times, rng.randint(1, 2))
        }
        batch = pa.table([*zip(*rows, strict=True), list(rows.values())], schema=schema)
        table.append(batch, maintain=False)
        model |= rows

    oracle = duckdb.connect()
    oracle.register("t", pa.table([*zip(*model, strict=True), list(model.values())], schema=schema))
    some = ", ".join("?" * 20)
    named = [KEYS[kind](i) for i in [1, 2, *rng.sample(range(4, 6000), 18)]]
    for query, parameters in [
        *((q, []) for q in QUERIES),
        (f"SELECT k, ts, v FROM {{}} WHERE k IN ({some})", named),
    ]:
        expected = oracle.execute(query.replace("{}", "t"), parameters).to_arrow_table()
        assert rows_of(lake.sql(query.replace("{}", "a.t"), parameters)) == rows_of(expected), query


def test_groups_of_many_series_need_no_memory_for_each(tmp_path):
    schema = pa.schema({"k": pa.int64(), "ts": pa.timestamp("us")})
    table = varve.Lake(tmp_path).create_table("a.t", schema, time_column="ts", series_key=["k"])
    for time in range(3):
        table.append(pa.table([range(100_000), [time] * 100_000], schema=schema), maintain=False)

    frugal = varve.Lake(tmp_path, settings={"memory-limit": "2MiB"})
    answer = frugal.sql("SELECT k, count(*) AS n FROM a.t GROUP BY k")
    assert sorted(answer["k"].to_pylist()) == list(range(100_000))
    assert set(answer["n"].to_pylist()) == {3}


def test_a_row_group_holds_a_bounded_number_of_series(lake, tmp_path):
    schema = pa.schema({"k": pa.int64(), "ts": pa.timestamp("us")})
    table = lake.create_table("a.t", schema, time_column="ts", series_key=["k"])
    table.append(pa.table([range(100_000), [0] * 100_000], schema=schema))
    (file,) = tmp_path.glob("**/data/**/*.parquet")
    metadata = pq.read_metadata(file)
    sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
    assert sum(sizes) == 100_000
    assert 16_384 < max(sizes) <= 32_768


def test_nested_columns_and_nulls_cross_duckdbs_chunks(lake):
    def maybe(value):
        return rng.choice([value, value, None])

    rng = random.Random(1)
    point = pa.struct({"a": pa.int32(), "b": pa.struct({"c": pa.string(), "d": pa.bool_()})})
    schema = pa.schema(
        {
            "k": pa.string(),
            "ts": pa.timestamp("us"),
            "flag": pa.bool_(),
            "one": point,
            "several": pa.list_(point),
            "pairs": pa.map_(pa.string(), pa.list_(pa.int64())),
        }
    )

    def make_point(i):
        return maybe({"a": maybe(i), "b": maybe({"c": maybe(str(i)), "d": maybe(i % 3 == 0)})})

    rows = [
        {
            "k": None if i < 5 else f"{i // 3:05}",
            "ts": i,
            "flag": maybe(i % 5 == 0),
            "one": make_point(i),
            "several": maybe([make_point(i + j) for j in range(i % 3)]),
            "pairs": maybe([(str(j), maybe([i, j])) for j in range(i % 4)]),
        }
        for i in range(7001)
    ]
    given = pa.Table.from_pylist(rows, schema)
    lake.create_table("a.t", schema, time_column="ts", series_key=["k"]).append(given)
    answer = lake.sql(f"SELECT {', '.join(schema.names)} FROM a.t ORDER BY ts")
    assert answer.to_pylist() == given.to_pylist()


COMPACTION = """
import re, sys, varve

def peak_mib():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

table = varve.Lake(sys.argv[1], settings={"memory-limit": "96MiB", "threads": 2}).table("a.t")
before = peak_mib()
table.maintain()
print(peak_mib() - before, table.info()["files"], table.info()["rows"])
"""


def test_compacting_many_files_of_many_series_keeps_to_the_memory_limit(lake):
    schema = pa.schema({"k": pa.string(), "ts": pa.timestamp("us")})
    table = lake.create_table("a.t", schema, time_column="ts", series_key=["k"])
    keys = pa.array(f"meter-{i:07}" for i in range(200_000))
    for time in range(16):
        times = pa.repeat(pa.scalar(time, pa.timestamp("us")), len(keys))
        table.append(pa.table([keys, times], schema=schema), maintain=False)

    output = subprocess.check_output([sys.executable, "-c", COMPACTION, lake.location])
    grown_mib, files, rows = map(float, output.split())
    assert (files, rows) == (1, 3_200_000)
    assert grown_mib < 96
