"""Appends and compaction on Spark's executors.

Every executor needs this package, pyarrow and pandas, and must reach the table where the driver
does. Iceberg's Spark runtime is not needed. Storage options travel in a broadcast variable, which
Spark does not log.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from varve._results import AppendPlan, AppendResult
from varve.table import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

__all__ = ["maintain", "write"]

Batches = Iterator[pa.RecordBatch]
TableOpener = Callable[[], Table]


@contextmanager
def _shared(spark: "SparkSession", table: Table) -> Iterator[TableOpener]:
    """What opens the table in the tasks of the jobs that run meanwhile."""
    context = getattr(spark, "sparkContext", None)
    if context is None:  # Spark Connect has none, so its tasks get no credentials.
        yield lambda: table
        return
    name = table.name
    open_lake = context.broadcast(table.lake._opener())
    try:
        yield lambda: open_lake.value().table(name)
    finally:
        open_lake.destroy()


def _write_partition(open_table: TableOpener, plan: AppendPlan, batches: Batches) -> Batches:
    from pyspark import TaskContext

    first = next(batches, None)
    if first is None:
        return
    task = TaskContext.get()
    assert task is not None
    rows = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    description = open_table().write_part(plan, task.partitionId(), rows)
    yield pa.record_batch({"description": [description]})


def write(
    frame: "DataFrame",
    table: Table,
    *,
    batch_id: str | None = None,
    maintain: bool | None = False,
    keep_ingest_time: bool = False,
) -> AppendResult:
    """Add all rows of `frame` in one durable commit, or none.

    Each Spark partition writes its own files, at least one for every chunk that it has rows of.
    Of two copies of a row, the one in the later partition counts as the later.

    Args:
        batch_id: Makes a retry safe: with an id that the table has seen, no job is run.
        maintain: Whether the driver maintains the table afterwards; None leaves it to the table.
        keep_ingest_time: As for `Table.append`.
    """
    plan = table.plan_append(batch_id=batch_id)
    descriptions = []
    if not plan.duplicate:
        # Spark hands over the result of one attempt for each partition. The files of all other
        # attempts, failed or speculative, are never committed.
        with _shared(frame.sparkSession, table) as opener:
            work = partial(_write_partition, opener, plan)
            written = frame.mapInArrow(work, "description string")
            descriptions = [row.description for row in written.collect()]
    return table.commit_parts(
        plan, descriptions, maintain=maintain, keep_ingest_time=keep_ingest_time
    )


def _compact_shards(open_table: TableOpener, count: int, batches: Batches) -> Batches:
    table = open_table()
    for batch in batches:
        for index in batch["id"].to_pylist():
            report = table.maintain(retention=False, expire=False, shard=(index, count))
            yield pa.record_batch({"report": [json.dumps(report)]})


def maintain(spark: "SparkSession", table: Table, *, shards: int | None = None) -> dict[str, Any]:
    """Do what `Table.maintain` does, with the executors compacting, and add up the counts.

    Each task commits for itself, so a failure keeps what was done and a retry does the rest.

    Args:
        shards: How many tasks share the partitions; by default one for each core of the cluster.
    """
    count = spark.sparkContext.defaultParallelism if shards is None else shards
    if count < 1:
        raise ValueError(f"shards must be at least 1, not {count}")

    # Retention comes first, so that nothing is merged only to be dropped.
    reports = [table.maintain(compact=False, expire=False)]
    tasks = spark.range(count, numPartitions=count)
    with _shared(spark, table) as opener:
        compacted = tasks.mapInArrow(partial(_compact_shards, opener, count), "report string")
        reports += [json.loads(row.report) for row in compacted.collect()]
    reports.append(table.maintain(retention=False, compact=False))
    return {
        name: sum(report[name] for report in reports) if type(value) is int else value
        for name, value in reports[0].items()
    }
