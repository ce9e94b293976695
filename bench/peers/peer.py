"""What the steps ask of an engine."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from bench.changes.rows import Selection
from bench.dataset import Dataset
from bench.queries import Dialect
from bench.workloads.workload import Workload

THREADS = len(os.sched_getaffinity(0))


class NotRunError(Exception):
    """The engine lacks what a measure needs."""


class Peer:
    """One engine with one table of readings, and one of assets, under `location`; or with
    the tables of the `analyst` workload.

    Making it is never timed. `open` is, in a cold query.
    """

    version: str
    dialect: type[Dialect] = Dialect

    def __init__(self, dataset: Dataset, location: str, storage: Mapping[str, str]) -> None:
        self.dataset = dataset
        self.location = location
        self.storage = dict(storage)

    @property
    def workload(self) -> Workload:
        return self.dataset.workload

    def open(self) -> None:
        """Connects to the engine, or starts it."""

    def close(self) -> None:
        """Stops whatever would outlive the process."""

    def create(self) -> None:
        """Makes the empty table of readings."""

    def add_assets(self, assets: pa.Table) -> None:
        """Stores the assets, if the engine is going to be queried."""

    def append(self, rows: pa.Table) -> None:
        """Commits rows, with whatever upkeep the engine does by default."""
        raise NotRunError("it does not append")

    def append_unmaintained(self, rows: pa.Table) -> None:
        raise NotRunError("its upkeep cannot be put off")

    def settle(self) -> None:
        """Waits for the work that appends left to the background."""

    def maintain(self) -> None:
        """Compacts the table fully."""

    def reopen(self) -> None:
        """Opens the table of readings that another process made."""
        raise NotRunError("it does not change rows")

    def update(self, selection: Selection, value: float) -> None:
        raise NotImplementedError

    def delete(self, selection: Selection) -> None:
        raise NotImplementedError

    def merge(self, selection: Selection, rows: pa.Table) -> None:
        """Upserts rows that lie within the selection, and include all that it has."""
        raise NotImplementedError

    def values(self) -> pa.ChunkedArray:
        raise NotImplementedError

    def live_bytes(self) -> int:
        raise NotRunError("it does not tell its size")

    def import_csv(self, file: Path) -> int:
        """Loads a file into a new table, and counts the rows written."""
        raise NotRunError("it does not import")

    def store(self, name: str, keys: Sequence[str], rows: pa.Table) -> None:
        """Makes a table, in the best state for queries, of rows sorted by `keys` and then `ts`.

        Without keys it is a small table with no order.
        """
        raise NotRunError("it has no tables of its own")

    def select(self, name: str, columns: Sequence[str]) -> pa.Table:
        return self.query(f"SELECT {', '.join(columns)} FROM {name}")

    def scan(self, name: str, columns: Sequence[str]) -> pa.Table:
        """A whole table, by the quickest way."""
        return self.select(name, columns)

    def query(self, sql: str) -> pa.Table:
        raise NotRunError("it has no SQL")

    def forget_plans(self) -> None:
        """For an engine that would know a query again whatever its comments."""

    def route(self) -> str:
        """The name of the way that the last query took, if the engine has several."""
        return ""

    def query_note(self) -> str:
        """How the last query was answered, if the engine tells."""
        return ""
