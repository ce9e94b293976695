"""Spark reads our tables through its Hadoop catalog."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from pyspark.sql import functions
from support import resent
from support.type_samples import NESTED, PRIMITIVES, START

TYPES = {name: sample for name, sample in (PRIMITIVES | NESTED).items() if name != "time"}
COLUMNS = {name: f"c{index}" for index, name in enumerate(TYPES)}
DAY = datetime(2024, 5, 1, tzinfo=UTC)


def as_spark_has_it(name):
    values = TYPES[name][1]
    return [str(UUID(bytes=value)) for value in values] if name == "uuid" else values


def create_all_types(lake, name, **settings):
    """One file for each of the three values, and one for null."""
    columns = {"ts": [START + timedelta(hours=hour) for hour in range(4)], "n": range(4)}
    for type_name, (arrow_type, values) in TYPES.items():
        columns[COLUMNS[type_name]] = pa.array([*values, None], arrow_type)
    data = pa.table(columns)
    lake.create_table(name, data.schema, time_column="ts", chunk="hour", **settings).append(data)
    return data


@pytest.mark.parametrize("version", [2, 3])
def test_every_type_keeps_its_values(spark, lake, name, version):
    data = create_all_types(lake, name, iceberg_version=version)
    whole = spark.table(name).toArrow().sort_by("n")
    # Without nested columns Spark takes its vectorised reader.
    flat = spark.table(name).drop(*(COLUMNS[n] for n in NESTED)).toArrow().sort_by("n")

    for type_name, column in COLUMNS.items():
        expected = data[column].to_pylist()
        if type_name == "uuid":
            expected = [*as_spark_has_it("uuid"), None]
        assert whole[column].to_pylist() == expected, type_name
        assert type_name in NESTED or flat[column].to_pylist() == expected, type_name


def literal(type_name, value):
    if type_name == "timestamp":
        return functions.expr(f"TIMESTAMP_NTZ '{value}'")
    if type_name == "float":
        return functions.lit(value).cast("float")
    return functions.lit(value)


@pytest.mark.parametrize("type_name", [name for name in TYPES if name in PRIMITIVES])
def test_filters_find_their_rows_by_our_bounds(spark, lake, type_name):
    name = "test.filters"
    if name not in lake.tables():
        create_all_types(lake, name)
    values = as_spark_has_it(type_name)
    column, middle = functions.col(COLUMNS[type_name]), literal(type_name, values[1])
    cases = {
        "<": (column < middle, [0]),
        "=": (column == middle, [n for n in range(3) if values[n] == values[1]]),
        ">": (column > middle, [n for n in range(3) if values[n] > values[1]]),
        "null": (column.isNull(), [3]),
    }

    if type_name == "uuid":
        # Iceberg's Java library orders UUIDs as signed numbers; see the test of its own files.
        del cases[">"]
        cases["high"] = (column == values[2], [2])

    query = None
    for label, (condition, _) in cases.items():
        one = spark.table(name).where(condition).select(functions.lit(label), "n")
        query = one if query is None else query.union(one)
    expected = [(label, n) for label, (_, numbers) in cases.items() for n in numbers]
    assert sorted(map(tuple, query.coalesce(1).collect())) == sorted(expected)


@pytest.mark.parametrize("codec", ["zstd", "lz4", "snappy", "gzip", "none"])
def test_every_encoding_of_a_large_file(spark, lake, name, codec):
    rows = range(30_000)
    data = pa.table(
        {
            "device": [f"d{n // 7000}" for n in rows],
            "ts": [DAY + timedelta(seconds=n) for n in rows],
            "smooth": [20 + n**0.5 / 7 if n % 11 else None for n in rows],
            "single": pa.array([20 + n**0.5 / 7 for n in rows], pa.float32()),
            "counter": [n * 1000 + n % 7 if n % 13 else None for n in rows],
            "small": pa.array([n * 3 for n in rows], pa.int32()),
            "day": [date(1970, 1, 1) + timedelta(days=n) for n in rows],
            "price": pa.array([Decimal(n) / 100 for n in rows], pa.decimal128(12, 2)),
            "path": [f"/plant/line/{n:09}" if n % 17 else None for n in rows],
            "flag": [n % 3 == 0 for n in rows],
        }
    )
    settings = {"write.parquet.compression-codec": "uncompressed" if codec == "none" else codec}
    table = lake.create_table(
        name, data.schema, time_column="ts", series_key="device", properties=settings
    )
    table.append(data)

    seen = spark.table(name).select(*data.schema.names).toArrow()
    assert seen.cast(data.schema).sort_by("ts").equals(data)


def test_changed_columns_year_chunks_and_buckets(spark, lake, name):
    table = lake.create_table(
        name,
        "device:string,ts:timestamptz,a:int,gone:string",
        time_column="ts",
        series_key="device",
        chunk="year",
        buckets=4,
    )
    table.append([{"device": "x", "ts": DAY, "a": 1, "gone": "old"}])
    table.rename_column("a", "b")
    table.widen_column("b", "long")
    table.drop_column("gone")
    table.add_column("a", "string")
    table.add_column("gone", "string")
    table.append([{"device": "y", "ts": DAY, "b": 2**40, "a": "new", "gone": "back"}])

    query = f"SELECT device, b, a, gone FROM {name} WHERE device IN ('x', 'y') AND b > 0"
    assert sorted(map(tuple, spark.sql(query).collect())) == [
        ("x", 1, None, None),
        ("y", 2**40, "new", "back"),
    ]


def test_the_view_gives_the_rows_of_every_rule(spark, lake):
    for rule, ingest_time in resent.CASES:
        name = f"test.view_{rule}_{int(ingest_time)}"
        table, expected = resent.create_filled(lake, name, rule, ingest_time)
        spark.sql(table.view_sql("spark", name="a`b", catalog="lake"))

        seen = spark.table("`a``b`").toArrow()
        assert seen.schema.names == table.schema.names
        assert resent.comparable(seen) == resent.comparable(expected), (rule, ingest_time)


def test_spark_misses_high_uuids_in_its_own_files_too(spark, lake, name):
    low, _, high = as_spark_has_it("uuid")
    table = lake.create_table(name, "id:uuid")
    spark.sql(f"INSERT INTO {name} VALUES ('{high}')")

    assert table.scan()["id"].to_pylist() == [UUID(high)]
    assert spark.table(name).where(f"id > '{low}'").collect() == []


def test_spark_agrees_after_each_commit_of_a_load_with_resent_rows(spark, lake, name):
    table = lake.create_table(name, resent.SCHEMA, time_column="ts", series_key=[resent.KEY])
    sent = []
    for rows in resent.stream(seed=1, commits=12):
        table.append(pa.Table.from_pylist(rows, resent.SCHEMA))
        sent += rows
        expected = resent.comparable(resent.deduplicate(sent, "last"))
        assert resent.comparable(spark.table(name).toArrow()) == expected
        assert resent.comparable(table.scan()) == expected


@pytest.mark.parametrize(("rule", "version"), [("last", 2), ("merge", 3)])
def test_masks_and_deletes_need_no_view(spark, lake, name, rule, version):
    table = resent.create(lake, name, rule, iceberg_version=version)
    staged, appended = resent.fill(table)
    rows = resent.deduplicate(appended + staged, rule)
    assert spark.table(f"{name}.delete_files").collect()
    assert resent.comparable(spark.table(name).toArrow()) == resent.comparable(rows)

    table.delete(series={resent.KEY: "a"})
    left = [row for row in rows if row[resent.KEY] != "a"]
    assert resent.comparable(spark.table(name).toArrow()) == resent.comparable(left)
