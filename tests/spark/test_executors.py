"""varve.spark: our writer and our compaction, on Spark's executors."""

import os
from contextlib import nullcontext

import pyarrow.compute as pc
import pytest
import varve.spark
from pyspark import TaskContext, cloudpickle
from support.seaweed import KEYS, SECRET, run_seaweed

ROWS = 40_000
PARTS = 4


def create(lake, name, dedup="none"):
    """Without dedup, a row that was written twice would show."""
    return lake.create_table(
        name,
        "device:string,ts:timestamptz,value:long",
        time_column="ts",
        series_key="device",
        chunk="day",
        dedup=dedup,
    )


def readings(spark, second="id * 7919 % 400000"):
    """Every Spark partition has rows of all five days, in no order."""
    return spark.range(ROWS, numPartitions=PARTS).selectExpr(
        "concat('d', id % 10) AS device",
        f"timestamp_seconds(1714521600 + {second}) AS ts",
        "id AS value",
    )


def assert_has_each_row_once(table):
    assert sorted(table.scan()["value"].to_pylist()) == list(range(ROWS))
    assert table.check()["ok"]


def test_two_executors_write_and_compact(spark, lake, name, tmp_path):
    def note_the_executor(batches):
        (tmp_path / f"executor-{os.getppid()}").touch()
        yield from batches

    table = create(lake, name)
    frame = readings(spark)
    frame = frame.mapInArrow(note_the_executor, frame.schema)

    result = varve.spark.write(frame, table, batch_id="load")
    assert (result.rows, result.files, len(table.history())) == (ROWS, 5 * PARTS, 1)
    assert len(list(tmp_path.glob("executor-*"))) == 2
    assert pc.count_distinct(table.scan()["_ingest_ts"]).as_py() == 1
    assert varve.spark.write(frame, table, batch_id="load").duplicate
    assert_has_each_row_once(table)

    report = varve.spark.maintain(spark, table)
    assert (report["files_rewritten"], report["files_written"]) == (5 * PARTS, 5)
    assert_has_each_row_once(table)
    totals = spark.sql(f"SELECT count(*), sum(value), count(DISTINCT _file) FROM {name}")
    assert tuple(totals.first()) == (ROWS, sum(range(ROWS)), 5)


def test_the_later_partition_wins(spark, lake, name):
    table = create(lake, name, "last")
    varve.spark.write(readings(spark, second="0"), table)

    assert sorted(table.scan()["value"].to_pylist()) == list(range(ROWS - 10, ROWS))


def test_a_task_that_dies_after_writing_its_files_doubles_nothing(
    spark, lake, name, warehouse, monkeypatch
):
    class Unlucky:
        """The table, for tasks of which one loses its process at the worst moment."""

        def __init__(self, table):
            self.table = table

        def write_part(self, plan, part, data):
            description = self.table.write_part(plan, part, data)
            if part == 1 and TaskContext.get().attemptNumber() == 0:
                os._exit(1)
            return description

    table = create(lake, name)
    monkeypatch.setattr(varve.spark, "_shared", lambda *_: nullcontext(lambda: Unlucky(table)))
    result = varve.spark.write(readings(spark), table)

    assert result.files == 5 * PARTS
    assert len(list(warehouse.joinpath(*name.split(".")).rglob("*.parquet"))) == 5 * PARTS + 5
    assert_has_each_row_once(table)


def test_a_job_that_fails_commits_nothing(spark, lake, name):
    table = create(lake, name)
    frame = readings(spark, second=f"nullif(id, {ROWS - 1})")

    with pytest.raises(Exception, match=r"varve\.errors\.InvalidError: .*\bts\b"):
        varve.spark.write(frame, table)
    assert table.history() == []
    assert varve.spark.write(frame.limit(0), table).snapshot_id == 0


def test_executors_get_keys_that_no_task_shows(spark, tmp_path, monkeypatch):
    tasks = []
    frame = readings(spark)
    map_in_arrow = type(frame).mapInArrow

    def record(self, work, schema):
        tasks.append(cloudpickle.dumps(work))
        return map_in_arrow(self, work, schema)

    monkeypatch.setattr(type(frame), "mapInArrow", record)
    with run_seaweed(tmp_path) as seaweed:
        options = KEYS | {"aws_endpoint": seaweed.endpoint}
        table = create(varve.Lake(f"s3://{seaweed.new_folder()}", storage_options=options), "p.t")
        varve.spark.write(frame, table)
        varve.spark.maintain(spark, table)
        assert_has_each_row_once(table)
    assert len(tasks) == 2 and not any(SECRET.encode() in task for task in tasks)
