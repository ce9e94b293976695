"""Other Iceberg engines, as judges of our tables and as writers of tables for us to read."""

import functools
import json
import shutil
import time
from pathlib import Path

import duckdb
import duckdb_extensions
import fastavro
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable


def local_path(location):
    return Path(location.removeprefix("file://"))


def newest_metadata_file(folder):
    files = (folder / "metadata").glob("v*.metadata.json")
    return max(files, key=lambda path: int(path.name[1:].partition(".")[0]))


def read_metadata(folder):
    return json.loads(newest_metadata_file(folder).read_text())


def current_manifest_list(folder):
    metadata = read_metadata(folder)
    snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in metadata["snapshots"]}
    return local_path(snapshots[metadata["current-snapshot-id"]]["manifest-list"])


def read_avro(path):
    """The header's properties and the records."""
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        return reader.metadata, list(reader)


def current_manifests(folder):
    _, records = read_avro(current_manifest_list(folder))
    return [local_path(record["manifest_path"]) for record in records]


def rewrite_avro(path, change=lambda schema, records: None, codec="null"):
    """Writes the file again with fastavro, one record a block, after `change` has edited it."""
    header, records = read_avro(path)
    schema = json.loads(header["avro.schema"])
    change(schema, records)
    kept = {name: value for name, value in header.items() if not name.startswith("avro.")}
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, codec=codec, metadata=kept, sync_interval=1)


def pyiceberg_open(folder):
    return StaticTable.from_metadata(str(newest_metadata_file(folder)))


def pyiceberg_create(warehouse, schema, **options):
    """A table of PyIceberg's, in the folder where we look for `test.t`."""
    catalog = SqlCatalog("test", uri="sqlite://", warehouse=warehouse.as_uri())
    catalog.create_namespace("test")
    location = (warehouse / "test" / "t").as_uri()
    return catalog.create_table("test.t", schema, location=location, **options)


def pyiceberg_publish(table):
    """Gives the table's current metadata the file name that the path catalog looks for."""
    source = local_path(table.metadata_location)
    number = int(source.name.partition("-")[0]) + 1
    shutil.copyfile(source, source.with_name(f"v{number}.metadata.json"))


def wait_for_timelake(folder):
    """Its head shows that a table is Timelake's, and is written after the call has returned."""
    deadline = time.monotonic() + 30
    while not (folder / "metadata" / "timelake-head").exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@functools.cache
def _duckdb():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name in ("avro", "iceberg"):
        duckdb_extensions.import_extension(name, con=connection)
        connection.load_extension(name)
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def duckdb_scan(folder, where="true"):
    return _duckdb().sql(f"FROM iceberg_scan('{folder}') WHERE {where}").to_arrow_table()


def rows_of(table, schema=None):
    """Rows in a form that compares exactly, NaN included, whatever their order."""
    if schema is not None:
        table = table.select(schema.names).cast(schema)
    return sorted(repr(row) for row in table.to_pylist())


def duckdb_select(folder, columns):
    return _duckdb().sql(f"SELECT {columns} FROM iceberg_scan('{folder}')").to_arrow_table()
