"""A workload at one size and seed: generated once into a file that every worker maps."""

import mmap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bench.sizes import SIZES
from bench.workloads import WORKLOADS
from bench.workloads.workload import Shape, Workload

GENERATION = 1
"""Raise this when a generator changes, so that files made earlier are not used."""


def read_through(path: Path) -> None:
    """Brings an input into the page cache, so that the first engine to use it pays no more than the
    rest. Mapping is not enough: a load from a cold mapping was three times as slow."""
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass


@dataclass(frozen=True)
class Dataset:
    folder: Path
    name: str
    size: str
    seed: int

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def shape(self) -> Shape:
        return self.workload.shapes[self.size]

    @property
    def label(self) -> str:
        return f"{self.name}, {self.size}"

    @property
    def arrow_file(self) -> Path:
        return self.folder / f"{self.name}-{self.size}-{self.seed}-v{GENERATION}.arrow"

    @property
    def csv_file(self) -> Path:
        return self.arrow_file.with_suffix(".csv")

    def generate(self) -> None:
        """Writes one record batch for each five minutes, unless the file is there."""
        if self.arrow_file.exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.arrow_file.with_suffix(".partial")
        devices = self.workload.devices(self.shape)
        rng = np.random.default_rng(self.seed)
        with pa.ipc.new_file(partial, self.workload.schema) as writer:
            for rows in self.workload.generate(self.shape, devices, rng):
                writer.write_table(rows)
        partial.rename(self.arrow_file)

    def generate_csv(self) -> None:
        """Writes the first batches as text, up to the size's bytes, unless the file is there."""
        if self.csv_file.exists():
            return
        partial = self.csv_file.with_suffix(".partial")
        schema = self.workload.schema
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        with (
            pa.OSFile(str(partial), "w") as file,
            pyarrow.csv.CSVWriter(file, schema, write_options=options) as writer,
        ):
            for batch in self.batches():
                writer.write_batch(batch)
                if file.tell() >= SIZES[self.size].csv_bytes:
                    break
        partial.rename(self.csv_file)

    def batches(self) -> list[pa.RecordBatch]:
        """The batches in arrival order. Their pages are mapped now, before any clock starts."""
        read_through(self.arrow_file)
        with self.arrow_file.open("rb") as file:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            mapped = mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ)
        reader = pa.ipc.open_file(pa.py_buffer(mapped))
        return [reader.get_batch(i) for i in range(reader.num_record_batches)]
