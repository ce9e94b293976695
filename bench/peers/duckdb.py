"""DuckDB. It writes one sorted Parquet file, and it queries the files of Varve's warehouse.

For the `analyst` workload it has a database of its own.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import fastavro
import pyarrow as pa

from bench.dataset import Dataset
from bench.peers.peer import THREADS, Peer
from bench.queries import WindowDialect

DELETED = 2


def read_avro(location: str) -> list[Any]:
    with open(location.removeprefix("file://"), "rb") as file:
        return list(fastavro.reader(file))


def live_files(table: Path) -> list[list[str]]:
    """The data files of an Iceberg table's current snapshot, by partition."""
    version = (table / "metadata" / "version-hint.text").read_text().strip()
    metadata = json.loads((table / "metadata" / f"v{version}.metadata.json").read_text())
    snapshots = {each["snapshot-id"]: each for each in metadata["snapshots"]}
    partitions = defaultdict(list)
    for manifest in read_avro(snapshots[metadata["current-snapshot-id"]]["manifest-list"]):
        for entry in read_avro(manifest["manifest_path"]):
            if entry["status"] != DELETED:
                file = entry["data_file"]
                partitions[str(file["partition"])].append(file["file_path"].removeprefix("file://"))
    return list(partitions.values())


def scan(partitions: list[list[str]]) -> str:
    files = [file for partition in partitions for file in partition]
    return f"SELECT * FROM read_parquet({files}, hive_partitioning = false)"


class DuckDialect(WindowDialect):
    table = "readings"
    assets = "assets"

    def micros(self, time: str) -> str:
        return f"epoch_us({time})"

    def bucket(self, width: int) -> str:
        """Several times as fast as time_bucket, which takes a TIMESTAMPTZ through ICU."""
        return f"make_timestamp(epoch_us(ts) // {width} * {width})"

    def latest_all(self) -> str:
        """Copies of a row are equal here, so this needs no dedup."""
        return f"""SELECT {self.keys}, max(ts), arg_max_null({self.value}, ts)
            FROM copies GROUP BY {self.keys}"""

    def latest_one(self) -> str:
        return f"SELECT ts, {self.value} FROM copies WHERE {self.one} ORDER BY ts DESC LIMIT 1"


class Engine(Peer):
    version = duckdb.__version__
    dialect = DuckDialect

    def __init__(self, dataset: Dataset, location: str, storage: Mapping[str, str]) -> None:
        super().__init__(dataset, location, storage)
        tables = Path(location) / "bench"
        self.views = self.plan_views(tables) if tables.exists() else {}

    def plan_views(self, tables: Path) -> dict[str, str]:
        """One file holds no copies, so only partitions with several are deduplicated."""
        partitions = live_files(tables / "readings")
        parts = []
        if clean := [files for files in partitions if len(files) == 1]:
            parts.append(scan(clean))
        if mixed := [files for files in partitions if len(files) > 1]:
            key = ", ".join(self.workload.keys)
            newest = f"row_number() OVER (PARTITION BY {key}, ts ORDER BY _ingest_ts DESC) = 1"
            parts.append(f"{scan(mixed)} QUALIFY {newest}")
        return {
            "readings": " UNION ALL ".join(parts),
            "copies": scan(partitions),
            "assets": scan(live_files(tables / "assets")),
        }

    def open(self) -> None:
        database = ":memory:"
        if own_tables := self.dataset.name == "analyst":
            Path(self.location).mkdir(exist_ok=True)
            database = f"{self.location}/tables.duckdb"
        self.connection = duckdb.connect(
            database,
            config={
                "threads": THREADS,
                "autoinstall_known_extensions": False,
                "preserve_insertion_order": own_tables,
                "temp_directory": f"{self.location}.spill",
            },
        )
        self.connection.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true")
        for name, select in self.views.items():
            self.connection.execute(f"CREATE VIEW {name} AS {select}")

    def close(self) -> None:
        self.connection.close()

    def store(self, name: str, keys: Sequence[str], rows: pa.Table) -> None:
        self.connection.register("input", rows)
        self.connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS bench; CREATE TABLE {name} AS FROM input; CHECKPOINT"
        )

    def write_sorted(self, source: str) -> int:
        order = ", ".join([*self.workload.keys, "ts"])
        Path(self.location).mkdir(parents=True, exist_ok=True)
        self.connection.execute(
            f"""COPY (FROM {source} ORDER BY {order})
            TO '{self.location}/readings.parquet' (COMPRESSION zstd)"""
        )
        return int(self.connection.fetchall()[0][0])

    def append(self, rows: pa.Table) -> None:
        self.connection.register("input", rows)
        self.write_sorted("input")

    def import_csv(self, file: Path) -> int:
        return self.write_sorted(f"read_csv('{file}')")

    def query(self, sql: str) -> pa.Table:
        """`execute` would copy the rows once more."""
        rows = self.connection.sql(sql)
        return pa.table({}) if rows is None else rows.to_arrow_table()
