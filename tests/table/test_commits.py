"""Commits from several processes and handles, judged by PyIceberg where it can."""

import subprocess
import sys

import pyarrow as pa
import pytest
import varve
from pyiceberg.table import StaticTable

SCHEMA = pa.schema([("device", pa.string()), ("ts", pa.timestamp("us")), ("value", pa.int64())])

WRITER = """
import sys
import pyarrow as pa
import varve

warehouse, device, count, batch_prefix = sys.argv[1:]
table = varve.Lake(warehouse).table("plant.sensor")
print("ready", flush=True)
sys.stdin.read()
for i in range(int(count)):
    row = pa.table({"device": [device], "ts": pa.array([i], pa.timestamp("us")), "value": [i]})
    table.append(row, batch_id=f"{batch_prefix}{i}" if batch_prefix else None, maintain=False)
"""


def create(warehouse, **contract):
    lake = varve.Lake(str(warehouse))
    return lake.create_table(
        "plant.sensor", schema=SCHEMA, time_column="ts", series_key=["device"], **contract
    )


def row(value):
    return pa.table({"device": ["a"], "ts": [0], "value": [value]}, schema=SCHEMA)


def iceberg_table(table):
    return StaticTable.from_metadata(table.info()["metadata_location"])


def race(warehouse, processes, count, batch_prefix=""):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, str(warehouse), f"d{i}", str(count), batch_prefix],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for i in range(processes)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
        writer.stdout.close()
    assert [writer.wait() for writer in writers] == [0] * processes


def test_six_processes_lose_no_commit(tmp_path):
    table = create(tmp_path)
    race(tmp_path, processes=6, count=40)

    expected = sorted((f"d{i}", value) for i in range(6) for value in range(40))
    theirs = iceberg_table(table)
    for rows in (table.scan(), theirs.scan().to_arrow()):
        assert sorted((r["device"], r["value"]) for r in rows.to_pylist()) == expected
    assert [s.sequence_number for s in theirs.snapshots()] == list(range(1, 241))
    assert theirs.current_snapshot().summary["total-records"] == "240"
    # The attempts that lost left nothing behind.
    assert len(list(tmp_path.rglob("*.avro"))) == 2 * 240
    assert len(list(tmp_path.rglob("data/*/*.parquet"))) == 240


def test_racing_senders_of_one_batch_add_it_once(tmp_path):
    table = create(tmp_path)
    race(tmp_path, processes=3, count=20, batch_prefix="gateway/")

    stored = iceberg_table(table).scan().to_arrow()
    assert sorted(stored["value"].to_pylist()) == list(range(20))
    assert len(list(tmp_path.rglob("data/*/*.parquet"))) == 20


def test_a_stale_handle_does_not_write_to_a_recreated_table(tmp_path):
    stale = create(tmp_path)
    stale.append(row(1))
    varve.Lake(str(tmp_path)).drop_table("plant.sensor")
    fresh = create(tmp_path)
    fresh.append(row(2))

    with pytest.raises(varve.Error, match="dropped"):
        stale.append(row(3))
    assert iceberg_table(fresh).scan().to_arrow()["value"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("contract", "partitions"),
    [({"chunk": "year"}, ["year"]), ({"chunk": "hour", "buckets": 4}, ["hour", "bucket[4]"])],
)
def test_pyiceberg_prunes_by_our_partitions(tmp_path, contract, partitions):
    table = create(tmp_path, **contract)
    devices = [f"d{i}" for i in range(12)]
    table.append(pa.table({"device": devices, "ts": [-1] * 12, "value": range(12)}, schema=SCHEMA))

    theirs = iceberg_table(table)
    assert [str(field.transform) for field in theirs.spec().fields] == partitions
    for value, device in enumerate(devices):
        scan = theirs.scan(row_filter=f"device = '{device}' and ts < '1970-01-01T00:00:00'")
        assert scan.to_arrow()["value"].to_pylist() == [value]
