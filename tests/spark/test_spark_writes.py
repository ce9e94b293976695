"""Spark's own Iceberg writer and Varve take turns on one table."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

DAY = datetime(2024, 5, 1, tzinfo=UTC)


def reading(device, hour, value):
    return {"device": device, "ts": DAY + timedelta(hours=hour), "value": value}


def values(table):
    return sorted(table.scan()["value"].to_pylist())


def spark_values(spark, name):
    return sorted(row.value for row in spark.table(name).collect())


@pytest.mark.parametrize(
    ("mode", "version"), [("copy-on-write", 2), ("merge-on-read", 2), ("merge-on-read", 3)]
)
def test_appends_and_deletes_in_turns(spark, lake, name, mode, version):
    table = lake.create_table(
        name,
        "device:string,ts:timestamptz,value:long",
        time_column="ts",
        series_key="device",
        chunk="day",
        iceberg_version=version,
        auto_maintain=False,
        properties={"write.delete.mode": mode},
    )
    table.append([reading("a", 0, 1), reading("a", 1, 2), reading("b", 30, 3)])

    spark.sql(
        f"""INSERT INTO {name} VALUES
        ('b', TIMESTAMP '2024-05-02 06:00:00', 30, current_timestamp()),
        ('c', TIMESTAMP '2024-05-01 00:00:00', 4, current_timestamp()),
        ('c', TIMESTAMP '2024-05-01 01:00:00', 5, current_timestamp())"""
    )
    assert values(table) == [1, 2, 4, 5, 30]

    table.append([reading("d", 0, 6)])
    spark.sql(f"DELETE FROM {name} WHERE value IN (2, 4)")
    assert values(table) == [1, 5, 6, 30]
    assert sorted(table.latest()["value"].to_pylist()) == [1, 5, 6, 30]
    summary = spark.table(f"{name}.snapshots").orderBy("committed_at").collect()[-1].summary
    assert ("added-delete-files" in summary) == (mode == "merge-on-read")

    table.append([reading("a", 1, 7)])
    assert table.maintain()["files_rewritten"] > 0
    assert values(table) == spark_values(spark, name) == [1, 5, 6, 7, 30]
    assert table.check()["ok"]


def test_a_partitioned_table_of_sparks_is_adopted(spark, lake, name):
    spark.sql(
        f"""CREATE TABLE {name} (device string, ts timestamp, value long) USING iceberg
        PARTITIONED BY (bucket(2, device), months(ts))
        TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"""
    )

    def insert(first):
        """Four devices by 25 times, over five days."""
        spark.sql(
            f"""INSERT INTO {name} SELECT concat('d', id % 4),
            timestamp_seconds({DAY.timestamp():.0f} + id * 4000), {first} + id FROM range(100)"""
        )

    insert(0)
    spark.sql(f"DELETE FROM {name} WHERE value = 7")
    lake.adopt(name, series_key="device", chunk="day", dedup="last")
    table = lake.table(name)
    assert values(table) == [n for n in range(100) if n != 7]

    insert(1000)
    table.append([reading("d0", 0, 5000)], maintain=False)
    expected = [*range(1001, 1100), 5000]
    assert values(table) == expected
    table.maintain()
    assert values(table) == spark_values(spark, name) == expected
    assert table.check()["ok"]


def test_a_replaced_and_renamed_table_is_read_and_written(spark, lake, name):
    schema = "device:string,ts:timestamptz,value:double"
    table = lake.create_table(f"{name}_old", schema, time_column="ts", series_key="device")
    first = table.append([reading("a", 0, 1), reading("b", 0, 2)]).snapshot_id
    retyped = [{"ts": DAY.replace(tzinfo=None), "value": 3}]
    lake.replace_table(table.name, "ts:timestamp,value:long", retyped, time_column="ts")
    assert spark_values(spark, table.name) == [3]
    assert spark.table(f"{table.name}.files").count() == 1
    lake.replace_table(table.name, "value:string", [{"value": "x"}])
    lake.rename_table(table.name, name)
    spark.sql(f"INSERT INTO {name} VALUES ('y')")
    assert spark_values(spark, name) == values(lake.table(name)) == ["x", "y"]
    earlier = spark.sql(f"SELECT value FROM {name} VERSION AS OF {first}")
    assert sorted(row.value for row in earlier.collect()) == [1, 2]


def test_icebergs_own_parser_reads_a_view(spark, lake, name, warehouse):
    for sql in "SELECT 1", "SELECT 2":
        lake.create_view(name, sql, {"n": pa.list_(pa.int32())}, comment="Two", replace=True)
    text = warehouse.joinpath(*name.split("."), "metadata/v2.metadata.json").read_text()
    view = spark._jvm.org.apache.iceberg.view.ViewMetadataParser.fromJson(text)
    assert view.currentVersion().representations()[0].sql() == "SELECT 2"
    assert (view.schema().columns()[0].name(), view.properties()["comment"]) == ("n", "Two")
