"""PyIceberg with a SQLite catalog, appending to daily partitions. It has no compaction."""

from pathlib import Path

import pyarrow as pa
import pyiceberg
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import DayTransform

from bench.peers.peer import Peer


class Engine(Peer):
    version = pyiceberg.__version__

    def create(self) -> None:
        Path(self.location).mkdir(parents=True)
        catalog = SqlCatalog(
            "bench",
            uri=f"sqlite:///{self.location}/catalog.db",
            warehouse=f"file://{self.location}",
        )
        catalog.create_namespace("bench")
        self.table = catalog.create_table("bench.readings", self.workload.schema)
        with self.table.update_spec() as spec:
            spec.add_field("ts", DayTransform(), "day")

    def append(self, rows: pa.Table) -> None:
        self.table.append(rows)
