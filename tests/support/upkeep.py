"""A small sensor table on a disk, and ways to look at its files."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import varve

from support.engines import newest_metadata_file, read_metadata

SCHEMA = pa.schema({"device": pa.string(), "ts": pa.timestamp("us", "UTC"), "value": pa.float64()})
START = datetime(2024, 3, 1, tzinfo=UTC)

# Settings under which maintenance leaves only what the current snapshot needs.
KEEP_NOTHING = {"min_snapshots": 1, "max_snapshots": 1, "delete_grace": "0s"}


def create(warehouse, schema=SCHEMA, now=None, settings=None, **contract):
    lake = varve.Lake(warehouse, now=now, settings=settings)
    return lake.create_table("test.t", schema, time_column="ts", series_key="device", **contract)


def reopen(warehouse, now=None):
    return varve.Lake(warehouse, now=now).table("test.t")


def readings(minutes, value=1.0, device="a"):
    rows = [{"device": device, "ts": START + timedelta(minutes=n), "value": value} for n in minutes]
    return pa.Table.from_pylist(rows, SCHEMA)


def append_each(table, minutes, **options):
    return [table.append(readings([minute]), **options) for minute in minutes]


def folder_of(warehouse):
    return warehouse / "test" / "t"


def data_files(warehouse):
    return sorted((folder_of(warehouse) / "data").rglob("*.parquet"))


def all_files(warehouse):
    return {path for path in warehouse.rglob("*") if path.is_file()}


def snapshot_ids(warehouse):
    return [each["snapshot-id"] for each in read_metadata(folder_of(warehouse))["snapshots"]]


def commit_as_another_engine(warehouse, change):
    """Writes the next version, after `change` has edited the metadata."""
    newest = newest_metadata_file(folder_of(warehouse))
    metadata = json.loads(newest.read_text())
    change(metadata)
    number = int(newest.name[1:].partition(".")[0]) + 1
    newest.with_name(f"v{number}.metadata.json").write_text(json.dumps(metadata))
