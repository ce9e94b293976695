"""What the steps ask of an engine."""

import os
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from bench.dataset import Dataset
from bench.queries import Dialect

THREADS = len(os.sched_getaffinity(0))


class NotRunError(Exception):
    """The engine lacks what a measure needs."""


class Peer:
    """One engine with one table of readings, and one of assets, under `location`.

    Making it is never timed. `open` is, in a cold query.
    """

    version: str
    dialect: type[Dialect] = Dialect

    def __init__(self, dataset: Dataset, location: str, storage: Mapping[str, str]) -> None:
        self.dataset = dataset
        self.workload = dataset.workload
        self.location = location
        self.storage = dict(storage)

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

    def live_bytes(self) -> int:
        raise NotRunError("it does not tell its size")

    def import_csv(self, file: Path) -> int:
        """Loads a file into a new table, and counts the rows written."""
        raise NotRunError("it does not import")

    def query(self, sql: str) -> pa.Table:
        raise NotRunError("it has no SQL")

    def query_note(self) -> str:
        """How the last query was answered, if the engine tells."""
        return ""
