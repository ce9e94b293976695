"""Varve with its defaults."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import varve
import varve._sql  # Loads the SQL library now, as importing any other peer loads its own.

from bench.changes.rows import Selection, moment
from bench.dataset import Dataset
from bench.peers.peer import NotRunError, Peer
from bench.queries import Dialect

MISSING = re.compile(
    r"Function with name \w+ does not exist|syntax error at or near .MATERIALIZED."
)
NETWORK_LIBRARIES = ("libcurl.so.4", "libcrypto.so.3", "libexpat.so.1")


class Engine(Peer):
    version = varve.__version__

    def __init__(self, dataset: Dataset, location: str, storage: Mapping[str, str]) -> None:
        """Varve loads its network libraries on first use; Timelake's come with its import."""
        super().__init__(dataset, location, storage)
        for name in NETWORK_LIBRARIES if storage else ():
            ctypes.CDLL(name)

    def open(self) -> None:
        self.lake = varve.Lake(self.location, storage_options=self.storage)

    def create(self) -> None:
        self.table = self.lake.create_table(
            Dialect.table, self.workload.schema, time_column="ts", series_key=self.workload.keys
        )

    def add_assets(self, assets: pa.Table) -> None:
        self.lake.create_table(Dialect.assets, assets.schema).append(assets)

    def append(self, rows: pa.Table) -> None:
        failure = self.table.append(rows).maintenance_error
        if failure:
            raise RuntimeError(failure)

    def append_unmaintained(self, rows: pa.Table) -> None:
        self.table.append(rows, maintain=False)

    def settle(self) -> None:
        self.lake.finish_maintenance()

    def maintain(self) -> None:
        self.lake.table(Dialect.table).maintain()

    def reopen(self) -> None:
        self.table = self.lake.table(Dialect.table)

    def update(self, selection: Selection, value: float) -> None:
        start, end = moment(selection.start), moment(selection.end)
        self.table.update({"value": value}, series=selection.series, start=start, end=end)

    def delete(self, selection: Selection) -> None:
        start, end = moment(selection.start), moment(selection.end)
        self.table.delete(series=selection.series, start=start, end=end)

    def merge(self, selection: Selection, rows: pa.Table) -> None:
        self.table.merge(rows)

    def values(self) -> pa.ChunkedArray:
        return self.table.scan(["value"])["value"]

    def live_bytes(self) -> int:
        return int(self.lake.table(Dialect.table).info()["bytes"])

    def import_csv(self, file: Path) -> int:
        keys = self.workload.keys
        report = self.lake.import_files(Dialect.table, file, time_column="ts", series_key=keys)
        return int(report["tables"][0]["rows"])

    def store(self, name: str, keys: Sequence[str], rows: pa.Table) -> None:
        time = "ts" if keys else None
        table = self.lake.create_table(name, rows.schema, time_column=time, series_key=keys)
        table.append(rows)
        self.settle()
        table.maintain()

    def scan(self, name: str, columns: Sequence[str]) -> pa.Table:
        return self.lake.table(name).scan(columns)

    def forget_plans(self) -> None:
        self.lake.sql("USE default; SELECT 1")

    def route(self) -> str:
        return str(self.lake.sql_stats()["route"])

    def query(self, sql: str) -> pa.Table:
        try:
            return self.lake.sql(sql)
        except varve.Error as error:
            if missing := MISSING.search(str(error)):
                raise NotRunError(f"not in this build: {missing[0]}") from error
            raise

    def query_note(self) -> str:
        return "route {route}, {files_read} files, {rows_decoded} rows".format_map(
            self.lake.sql_stats()
        )
