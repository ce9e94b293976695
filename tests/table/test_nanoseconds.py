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
    Command(tmp_path / "warehouse")("import", "a" if name == "a.lp" else "a.t", tmp_path / name)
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
def test_changes_keep_the_nanoseconds_of_moved_times(lake, create, kind, zone):
    table = create(f"device:string,ts:{kind},value:double")
    table.append(sample([START + 2001], zone))
    lake.sql("INSERT INTO a.t SELECT device, ts + INTERVAL 1 DAY, value FROM a.t")
    lake.sql("UPDATE a.t SET ts = ts - to_hours(?)", [1])
    assert numbers(table.scan()["ts"]) == [START - HOUR + 2001, START + 23 * HOUR + 2001]

    lake.sql(f"CREATE TABLE a.coarse (ts {kind[:-3]}) WITH (time_column = 'ts')")
    with pytest.raises(varve.InvalidError, match="ts"):
        lake.sql("INSERT INTO a.coarse SELECT ts + INTERVAL 1 HOUR FROM a.t")


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Australia/Lord_Howe"])
@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_intervals_move_nanoseconds_as_duckdb_moves_microseconds(lake, kind, zone):
    """The times step through month ends and changes of the clock, in both directions."""
    lake.sql(f"SET TimeZone = '{zone}'")
    found = lake.sql(f"""
        WITH times AS (
            SELECT make_timestamp(us)::{kind} AS coarse,
                   make_timestamp_ns(us * 1000 + 999)::{kind}_NS AS fine
            FROM (SELECT epoch_us(day) + n * 1799999999 AS us FROM range(-100, 100) r(n),
                  unnest(['1969-12-31', '2024-01-31', '2024-02-29', '2024-03-31', '2024-04-07',
                          '2024-09-27', '2024-10-06', '2024-10-27']::DATE[]) d(day)))
        SELECT count(*), count(*) FILTER (
            (epoch_ns(fine + step), epoch_ns(step + fine), epoch_ns(fine - step)) IS DISTINCT FROM
            (epoch_ns(coarse + step) + 999, epoch_ns(step + coarse) + 999,
             epoch_ns(coarse - step) + 999))
        FROM times, unnest(['1 us', '25 hours', '1 day', '1 month', '13 months 1 day 2 hours',
                            '1 month -1 day', '1 day -90 minutes', NULL]::INTERVAL[]) s(step)""")
    assert [column[0].as_py() for column in found.columns] == [12800, 0]


@pytest.mark.parametrize("bucket", ["ts::DATE", "date_trunc('day', ts)"])
def test_days_of_nanosecond_times_are_those_of_the_sessions_zone(lake, create, bucket):
    create("device:string,ts:timestamptz_ns,value:double")
    lake.sql("""INSERT INTO a.t VALUES ('a', '2024-03-10 14:59:59.999999999', 1),
                ('a', '2024-03-10 15:00', 2), ('a', '2024-03-11 01:00', 4);
                SET TimeZone = 'Asia/Tokyo'""")
    sums = lake.sql(f"SELECT day({bucket}), sum(value) FROM a.t GROUP BY {bucket} ORDER BY 1")
    assert [column.to_pylist() for column in sums.columns] == [[10, 11], [1, 6]]
    sums = lake.sql(f"SELECT sum(value), {bucket} FROM a.t GROUP BY 2 ORDER BY 2")
    assert (sums[0].to_pylist(), lake.sql_stats()["route"]) == ([1, 6], "aggregate")


def test_times_out_of_range_are_refused(lake):
    for step in ["300 YEAR", "100000 YEAR", "2000000000 DAY", "2000000000 HOUR"]:
        with pytest.raises(varve.InvalidError, match="between 1677 and 2262"):
            lake.sql(f"SELECT TIMESTAMP_NS '2024-01-01' + INTERVAL {step}")
    endless = lake.sql("SELECT (TIMESTAMP_NS 'infinity' - INTERVAL 1 DAY)::VARCHAR")
    assert endless[0].to_pylist() == ["infinity"]
    for kind in ["TIMESTAMP_S", "TIMESTAMP_MS"]:
        far = lake.sql(f"SELECT year({kind} '2024-01-01' + INTERVAL 300 YEAR)")
        assert far[0].to_pylist() == [2324]


@pytest.mark.parametrize("day", ["1969-12-31", "2024-03-31"])
@pytest.mark.parametrize("kind", ["timestamp_ns", "timestamptz_ns"])
def test_the_last_nanosecond_of_a_day_stays_in_it(lake, create, kind, day):
    create(f"device:string,ts:{kind},value:double")
    lake.sql(f"INSERT INTO a.t VALUES ('a', '{day} 23:59:59.999999999', 1)")
    for query in [
        f"SELECT {kind} '{day} 23:59:59.999999999'::DATE",
        "SELECT ts::DATE, count(*) FROM a.t GROUP BY 1",
        "SELECT ts::DATE, median(value) FROM a.t GROUP BY 1",
        f"SELECT ts::DATE FROM a.t WHERE ts::DATE = '{day}'",
        "SELECT ts::TIMESTAMP::DATE FROM a.t",
    ]:
        assert [str(found) for found in lake.sql(query)[0].to_pylist()] == [day], query
    clock = "TIME" if kind == "timestamp_ns" else "TIMETZ"
    shown = lake.sql(f"SELECT ts::{clock}::VARCHAR FROM a.t")[0][0].as_py()
    assert shown.startswith("23:59:59.999999")


def test_columns_that_an_append_adds_keep_their_nanoseconds(create):
    table = create("device:string,ts:timestamptz_ns,value:double")
    rows = sample().append_column("sent", sample()["ts"])
    table.append(rows.set_column(2, "value", pa.nulls(len(rows))), add_columns=True)
    assert numbers(table.scan()["sent"]) == TIMES
