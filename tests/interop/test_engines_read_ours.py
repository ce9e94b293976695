"""PyIceberg and DuckDB's iceberg extension read our tables."""

from datetime import timedelta
from uuid import UUID

import pyarrow as pa
import pytest
import varve
from pyiceberg.expressions import EqualTo, GreaterThan, IsNaN, IsNull, LessThan
from pyiceberg.table import StaticTable
from support.engines import duckdb_scan, pyiceberg_open, rows_of
from support.type_samples import NESTED, PRIMITIVES, START


def write(warehouse, data, **contract):
    table = varve.Lake(warehouse).create_table("test.t", data.schema, **contract)
    table.append(data)
    return warehouse / "test" / "t"


def one_file_per_value(warehouse, arrow_type, values):
    times = [START + timedelta(hours=hour) for hour in range(len(values))]
    data = pa.table({"ts": times, "n": range(len(values)), "v": pa.array(values, arrow_type)})
    return data, write(warehouse, data, time_column="ts", chunk="hour")


def numbers(table):
    return sorted(table["n"].to_pylist())


@pytest.mark.parametrize("name", [*PRIMITIVES, *NESTED])
def test_every_type_keeps_its_values(tmp_path, name):
    arrow_type, values = (PRIMITIVES | NESTED)[name]
    data, folder = one_file_per_value(tmp_path, arrow_type, [*values, None])
    table = pyiceberg_open(folder)

    assert str(table.schema().find_type("v")).partition("<")[0] == name
    # PyIceberg turns a null list of structs into an empty one, in its own tables too.
    judged = data.slice(0, 3) if name == "list" else data
    assert rows_of(table.scan(LessThan("n", len(judged))).to_arrow(), data.schema) == rows_of(
        judged
    )

    from_duckdb = duckdb_scan(folder).sort_by("n")["v"]
    if name == "uuid":
        assert from_duckdb.to_pylist() == [*(str(UUID(bytes=value)) for value in values), None]
    else:
        assert from_duckdb.to_pylist() == data["v"].to_pylist()
        assert from_duckdb.type == (pa.binary() if name == "fixed[2]" else arrow_type)


def sql_literal(name, value):
    if name == "uuid":
        return f"'{UUID(bytes=value)}'"
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    return f"'{value}'"


@pytest.mark.parametrize("name", PRIMITIVES)
def test_filters_find_their_rows_by_our_bounds(tmp_path, name):
    arrow_type, values = PRIMITIVES[name]
    _, folder = one_file_per_value(tmp_path, arrow_type, [*values, None])
    table = pyiceberg_open(folder)
    middle = values[1]
    cases = [
        (LessThan, "<", [0]),
        (EqualTo, "=", [n for n in range(3) if values[n] == middle]),
        (GreaterThan, ">", [n for n in range(3) if values[n] > middle]),
    ]

    for predicate, operator, expected in cases:
        assert numbers(duckdb_scan(folder, f"v {operator} {sql_literal(name, middle)}")) == expected
        scan = table.scan(predicate("v", UUID(bytes=middle) if name == "uuid" else middle))
        # The two long strings have the same bounds, and pyarrow cannot compare UUIDs.
        if name != "string":
            assert len(scan.plan_files()) == len(expected)
        if name != "uuid":
            assert numbers(scan.to_arrow()) == expected
    assert numbers(duckdb_scan(folder, "v IS NULL")) == [3]
    assert len(table.scan(IsNull("v")).plan_files()) == 1


def test_nan_and_zero_are_found(tmp_path):
    _, folder = one_file_per_value(tmp_path, pa.float64(), [float("nan"), -0.0, 0.0, 1.0])
    table = pyiceberg_open(folder)

    assert (
        numbers(table.scan(IsNaN("v")).to_arrow())
        == numbers(duckdb_scan(folder, "isnan(v)"))
        == [0]
    )
    assert numbers(table.scan(EqualTo("v", 0.0)).to_arrow()) == [1, 2]
    assert numbers(duckdb_scan(folder, "v = 0")) == [1, 2]


@pytest.mark.parametrize("chunk", ["hour", "day", "month", "year"])
def test_partitions_prune_on_both_sides_of_1970(tmp_path, chunk):
    times = [START + timedelta(hours=hours) for hours in (-9000, 1.999, 2, 9000)]
    data = pa.table({"event-time": times, "n": range(4)})
    folder = write(tmp_path, data, time_column="event-time", chunk=chunk)
    table = pyiceberg_open(folder)
    transform = table.spec().fields[0].transform.transform(table.schema().find_type("event-time"))

    for n, moment in enumerate(times):
        scan = table.scan(EqualTo("event-time", moment))
        assert [task.file.partition[0] for task in scan.plan_files()] == [transform(moment)]
        assert numbers(scan.to_arrow()) == [n]
        # DuckDB prunes days and months before 1970 wrongly, in PyIceberg's tables too.
        if moment.year >= 1970 or chunk in ("hour", "year"):
            assert numbers(duckdb_scan(folder, f"\"event-time\" = '{moment}'")) == [n]
    assert numbers(duckdb_scan(folder)) == [0, 1, 2, 3]


def test_buckets_are_icebergs(tmp_path):
    devices = [f"pump-{n}" for n in range(20)]
    data = pa.table({"device": devices, "ts": [START] * 20, "n": range(20)})
    folder = write(tmp_path, data, time_column="ts", series_key=["device"], buckets=4)
    table = pyiceberg_open(folder)

    assert len(table.scan().plan_files()) == 4
    for n, device in enumerate(devices):
        assert numbers(table.scan(EqualTo("device", device)).to_arrow()) == [n]
        assert numbers(duckdb_scan(folder, f"device = '{device}'")) == [n]


def test_many_commits_with_merged_manifests(tmp_path):
    schema = pa.schema({"ts": pa.timestamp("us", "UTC"), "n": pa.int64()})
    table = varve.Lake(tmp_path).create_table("test.t", schema, time_column="ts")
    folder = tmp_path / "test" / "t"
    assert pyiceberg_open(folder).scan().to_arrow().num_rows == duckdb_scan(folder).num_rows == 0

    for n in range(40):
        table.append({"ts": [START + timedelta(hours=n)], "n": [n]}, maintain=False)
    theirs = pyiceberg_open(folder)

    assert numbers(theirs.scan().to_arrow()) == numbers(duckdb_scan(folder)) == list(range(40))
    assert theirs.current_snapshot().summary["total-records"] == "40"
    assert numbers(theirs.scan(snapshot_id=theirs.snapshots()[2].snapshot_id).to_arrow()) == [
        0,
        1,
        2,
    ]


def test_without_masks_resent_rows_are_visible_until_the_query_drops_them(tmp_path):
    first = pa.table({"device": ["a"], "ts": [START], "n": [1]})
    folder = write(tmp_path, first, time_column="ts", series_key=["device"], mask_replaced=False)
    table = varve.Lake(tmp_path).table("test.t")
    table.append({"device": ["a"], "ts": [START], "n": [2]}, maintain=False)
    newest = "row_number() OVER (PARTITION BY device, ts ORDER BY _ingest_ts DESC) = 1"

    theirs = StaticTable.from_metadata(table.info()["metadata_location"])
    assert numbers(theirs.scan().to_arrow()) == numbers(duckdb_scan(folder)) == [1, 2]
    assert numbers(duckdb_scan(folder, f"true QUALIFY {newest}")) == numbers(table.scan()) == [2]
