"""delta-rs, appending zstd files to daily partitions through one open table."""

import deltalake
import pyarrow as pa

from bench.peers.peer import Peer


class Engine(Peer):
    version = deltalake.__version__

    def create(self) -> None:
        schema = self.workload.schema.append(pa.field("day", pa.date32()))
        self.table = deltalake.DeltaTable.create(self.location, schema, partition_by=["day"])

    def append(self, rows: pa.Table) -> None:
        days = rows["ts"].cast(pa.timestamp("us")).cast(pa.date32())
        deltalake.write_deltalake(
            self.table,
            rows.append_column("day", days),
            mode="append",
            writer_properties=deltalake.WriterProperties(compression="ZSTD"),
        )
