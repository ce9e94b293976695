"""PyIceberg with a SQLite catalog, appending to daily partitions. It has no compaction."""

from pathlib import Path

import pyarrow as pa
import pyiceberg
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import DayTransform

from bench.changes.rows import Selection
from bench.peers.peer import Peer


class Engine(Peer):
    version = pyiceberg.__version__

    def catalog(self) -> SqlCatalog:
        return SqlCatalog(
            "bench",
            uri=f"sqlite:///{self.location}/catalog.db",
            warehouse=f"file://{self.location}",
        )

    def create(self) -> None:
        Path(self.location).mkdir(parents=True)
        catalog = self.catalog()
        catalog.create_namespace("bench")
        self.table = catalog.create_table("bench.readings", self.workload.schema)
        with self.table.update_spec() as spec:
            spec.add_field("ts", DayTransform(), "day")

    def append(self, rows: pa.Table) -> None:
        self.table.append(rows)

    def reopen(self) -> None:
        self.table = self.catalog().load_table("bench.readings")

    def update(self, selection: Selection, value: float) -> None:
        """It has no update."""
        rows = self.table.scan(selection.condition()).to_arrow()
        at = rows.column_names.index("value")
        self.merge(selection, rows.set_column(at, "value", pa.repeat(value, len(rows))))

    def delete(self, selection: Selection) -> None:
        self.table.delete(selection.condition())

    def merge(self, selection: Selection, rows: pa.Table) -> None:
        """Its `upsert` builds a term for each row; this gives the same table far sooner."""
        self.table.overwrite(rows, selection.condition())

    def values(self) -> pa.ChunkedArray:
        return self.table.scan(selected_fields=("value",)).to_arrow()["value"]
