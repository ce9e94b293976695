"""delta-rs, with zstd files in daily partitions, through one open table."""

import deltalake
import pyarrow as pa

from bench.changes.rows import Selection, moment
from bench.peers.peer import Peer

ZSTD = deltalake.WriterProperties(compression="ZSTD")


def with_days(rows: pa.Table) -> pa.Table:
    return rows.append_column("day", rows["ts"].cast(pa.timestamp("us")).cast(pa.date32()))


def condition(selection: Selection, alias: str = "") -> str:
    """It names the partitions, as the manual advises."""
    first, last = moment(selection.start), moment(selection.end - 1)
    return (
        f"{alias}day BETWEEN '{first.date()}' AND '{last.date()}' AND {selection.condition(alias)}"
    )


class Engine(Peer):
    version = deltalake.__version__

    def create(self) -> None:
        schema = self.workload.schema.append(pa.field("day", pa.date32()))
        self.table = deltalake.DeltaTable.create(self.location, schema, partition_by=["day"])

    def append(self, rows: pa.Table) -> None:
        deltalake.write_deltalake(
            self.table, with_days(rows), mode="append", writer_properties=ZSTD
        )

    def reopen(self) -> None:
        self.table = deltalake.DeltaTable(self.location)

    def update(self, selection: Selection, value: float) -> None:
        self.table.update(
            new_values={"value": value}, predicate=condition(selection), writer_properties=ZSTD
        )

    def delete(self, selection: Selection) -> None:
        self.table.delete(condition(selection), writer_properties=ZSTD)

    def merge(self, selection: Selection, rows: pa.Table) -> None:
        same = [f"t.{name} = s.{name}" for name in (*self.workload.keys, "ts", "day")]
        predicate = " AND ".join([condition(selection, "t."), *same])
        merger = self.table.merge(with_days(rows), predicate, "s", "t", writer_properties=ZSTD)
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def values(self) -> pa.ChunkedArray:
        return self.table.to_pyarrow_table(columns=["value"])["value"]
