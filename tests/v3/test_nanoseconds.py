"""Time columns in nanoseconds. Expected values come from integer arithmetic."""

from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from support.command import Command
from support.engines import duckdb_select, pyiceberg_open, read_metadata

HOUR = 3600 * 10**9
START = 473352 * HOUR  # 2024-01-01
TIMES = [START + hour * HOUR + step for hour in range(1, 50, 3) for step in (-1, 0, 1, 999)]


def sample(times=TIMES, zone="UTC"):
    columns = {"device": ["d"] * len(times), "ts": pa.array(times, pa.timestamp("ns", zone))}
    return pa.table(columns | {"value": [float(n) for n in range(len(times))]})


def numbers(column):
    return sorted(column.cast(pa.int64()).to_pylist())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "ts,v\n2024-01-01T00:00:00.000000{}Z,1\n"),
        ("a.csv", "ts,v\n1704067200000000{},1\n"),
        ("a.csv", "ts,v\n1704067200.000000{},1\n"),
        ("a.jsonl", '{{"ts":"2024-01-01 00:00:00.000000{}","v":1}}\n'),
        ("a.lp", "t v=1 1704067200000000{}\n"),
        ("a.parquet", None),
    ],
)
@pytest.mark.parametrize("nanos", [0, 120])
def test_only_real_nanoseconds_make_such_a_column(tmp_path, lake, folder, name, text, nanos):
    if text:
        (tmp_path / name).write_text(text.format(f"{nanos:03}"))
    else:
        pq.write_table(sample([START + nanos]), tmp_path / name)
    Command(tmp_path)("import", "a" if name == "a.lp" else "a.t", tmp_path / name)
    times = lake.table("a.t").scan(["time" if name == "a.lp" else "ts"])[0]
    assert numbers(times) == [START + nanos if nanos else START // 1000]
    assert read_metadata(folder)["format-version"] == (3 if nanos else 2)


def test_arrow_schemas(lake, create):
    assert lake.create_table("a.said", sample().schema).schema.field("ts").type.unit == "us"
    assert lake.create_table("a.coarse", sample([START])).schema.field("ts").type.unit == "us"
    for table in (create(sample()), lake.create_table("a.v3", sample().schema, iceberg_version=3)):
        table.append(sample())
        assert numbers(table.scan()["ts"]) == TIMES
    with pytest.raises(varve.Error, match="version 3"):
        lake.table("a.said").add_column("fine", "timestamp_ns")


def test_other_engines(create, folder):
    create(sample(zone=None)).append(sample(zone=None))
    assert numbers(pyiceberg_open(folder).scan().to_arrow()["ts"]) == TIMES
    assert numbers(duckdb_select(folder, "ts")[0]) == TIMES


@pytest.mark.parametrize("kind", ["TIMESTAMPTZ", "TIMESTAMP"])
@pytest.mark.parametrize("routing", ["true", "false"])
def test_sql(lake, kind, routing):
    lake.sql(
        f"CREATE TABLE a.t (device STRING, ts {kind}_NS, value DOUBLE) "
        "WITH (time_column = 'ts', series_key = 'device')"
    )
    lake.table("a.t").append(sample())
    lake.sql(f"SET varve.aggregate_routing = {routing}; SET varve.filter_pushdown = {routing}")

    hours = Counter(time // HOUR * HOUR // 1000 for time in TIMES)
    for bucket in ("time_bucket(INTERVAL 1 hour, ts)", "date_trunc('hour', ts)"):
        result = lake.sql(f"SELECT {bucket}, count(*) FROM a.t GROUP BY 1 ORDER BY 1")
        assert dict(zip(numbers(result[0]), result[1].to_pylist(), strict=True)) == hours
    for condition, holds in {
        f"ts > {kind} '2024-01-01 01:00:00'": lambda time: time > START + HOUR,
        f"ts < {kind} '2024-01-01 01:00:00'": lambda time: time < START + HOUR,
        "ts = '2024-01-01 01:00:00.000000001'": lambda time: time == START + HOUR + 1,
        f"ts < now()::{kind} - INTERVAL 1 hour": lambda time: True,
        "hour(ts) = 0": lambda time: time // HOUR % 24 == 0,
        f"ts::{kind} = '2024-01-01 01:00:00'": lambda time: 0 <= time - START - HOUR < 1000,
    }.items():
        found = lake.sql(f"SELECT ts FROM a.t WHERE {condition}")[0]
        assert numbers(found) == [time for time in TIMES if holds(time)], condition
    last = lake.sql("SELECT last(ts, value), counter_diff(ts, value) FROM a.t").to_pylist()
    assert list(last[0].values()) == [len(TIMES) - 1] * 2
    assert numbers(lake.sql("SELECT ts FROM latest('a.t')")[0]) == TIMES[-1:]


def test_rollups(lake, create):
    table = create(sample())
    table.append(sample(TIMES[::2]))
    query = "SELECT time_bucket(INTERVAL 1 hour, ts) bucket, device, count(*) n FROM a.t"
    query += " GROUP BY ALL"
    lake.sql(f"CREATE MATERIALIZED ROLLUP a.hourly AS {query}")
    table.append(sample(TIMES[1::2]))
    lake.sql("REFRESH MATERIALIZED ROLLUP a.hourly")

    hours = Counter(time // HOUR * HOUR for time in TIMES)
    stored = lake.sql("SELECT bucket, n FROM a.hourly ORDER BY 1")
    assert dict(zip(numbers(stored[0]), stored[1].to_pylist(), strict=True)) == hours
    assert "reads a.hourly" in str(lake.sql(f"EXPLAIN ANALYZE {query}").to_pylist())
    assert lake.sql(f"{query} ORDER BY 1")["n"] == stored["n"]
    assert lake.table("a.hourly").check()["ok"]


@pytest.mark.parametrize(("kind", "zone"), [("timestamptz_ns", "UTC"), ("timestamp_ns", None)])
def test_an_update_does_not_round_times_unasked(lake, create, kind, zone):
    table = create(f"device:string,ts:{kind},value:double")
    table.append(sample([START, START + 2001], zone))
    with pytest.raises(varve.InvalidError, match="would lose the nanoseconds"):
        lake.sql('UPDATE a.t SET ts = "TS" + INTERVAL 1 HOUR')
    lake.sql("UPDATE a.t SET ts = ts + to_hours(?) WHERE value = ?", [1, 0])
    lake.sql(f"UPDATE a.t SET ts = make_timestamp_ns(epoch_ns(ts) + {HOUR})")
    assert numbers(table.scan()["ts"]) == [START + HOUR + 2001, START + 2 * HOUR]
    lake.sql(f"UPDATE a.t SET ts = (ts - INTERVAL 1 HOUR)::{kind}")
    assert numbers(table.scan()["ts"]) == [START + 2000, START + HOUR]


def test_columns_that_an_append_adds_keep_their_nanoseconds(create):
    table = create("device:string,ts:timestamptz_ns,value:double")
    rows = sample().append_column("sent", sample()["ts"])
    table.append(rows.set_column(2, "value", pa.nulls(len(rows))), add_columns=True)
    assert numbers(table.scan()["sent"]) == TIMES
