"""Other engines read a table whose types, series key or chunk have changed."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import varve
from support.delta_readers import delta_rs, duckdb_delta
from support.engines import duckdb_scan, duckdb_select, pyiceberg_open, rows_of

START = datetime(2026, 1, 1, tzinfo=UTC)


def row(device, hour, value, **more):
    return {
        "device": device,
        "site": "x",
        "ts": START + timedelta(hours=hour),
        "value": value,
    } | more


@pytest.fixture
def table(lake):
    schema = "device:string,site:string,ts:timestamptz,value:long"
    table = lake.create_table("a.t", schema, time_column="ts", series_key="device", buckets=2)
    table.append([row("a", 0, 1), row("b", 0, 2), row("a", 30, 3)])
    table.append([row("a", 0, 4)])
    return table


def test_after_each_change(table, tmp_path):
    folder = tmp_path / "warehouse" / "a" / "t"
    table.publish_delta()
    tagged = [row("a", 0, 5, rack="7"), row("a", 0, 6, rack="8")]
    for change, total in [
        (lambda: table.widen_column("value", "double"), 9),
        (lambda: table.append([row("b", 0, 0.5)]), 7.5),
        (lambda: table.adapt(tagged, tags="rack"), 7.5),
        (lambda: table.append(tagged), 18.5),
        (lambda: table.alter(series_key="site,rack,device", chunk="month"), 18.5),
        (lambda: table.alter(chunk="day"), 18.5),
    ]:
        change()
        ours = table.scan()
        assert sum(ours["value"].to_pylist()) == total
        for theirs in [
            pyiceberg_open(folder).scan().to_arrow(),
            pyiceberg_open(folder)
            .scan("value > 0 and ts > '2025-01-01T00:00:00+00:00'")
            .to_arrow(),
            duckdb_scan(folder, "value > 0 AND ts > '2025-01-01'"),
            delta_rs(folder, "value > 0"),
            duckdb_delta(folder),
        ]:
            assert rows_of(theirs, ours.schema) == rows_of(ours)
    with pytest.raises(varve.InvalidError, match="published for Delta"):
        table.widen_column("ts", "timestamptz_ns")


def test_nanoseconds(lake, tmp_path):
    """Without a zone, since DuckDB has no timestamptz_ns."""
    schema = "device:string,site:string,ts:timestamp,value:long"
    table = lake.create_table("a.t", schema, time_column="ts", series_key="device")
    table.append([row("a", 0, 1), row("b", 0, 2), row("a", 30, 3)])
    table.append([row("a", 0, 4)])
    folder = tmp_path / "warehouse" / "a" / "t"
    start = int(START.timestamp()) * 10**9
    late = {"device": ["a"], "ts": pa.array([start + 1], pa.timestamp("ns", "UTC")), "value": [5]}
    expected = [start, start, start + 30 * 3600 * 10**9]
    for change in [lambda: table.adapt(late), lambda: table.append(late)]:
        change()
        theirs = pyiceberg_open(folder).scan("value > 0").to_arrow()
        assert sorted(theirs["ts"].cast(pa.int64()).to_pylist()) == expected
        assert sorted(duckdb_select(folder, "epoch_ns(ts) AS t")["t"].to_pylist()) == expected
        expected.insert(2, start + 1)
