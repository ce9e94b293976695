"""Writes manifests and manifest lists into a folder."""

import shutil
import sys
import tempfile
from pathlib import Path

import fastavro
from support.iceberg_samples import write_tables

folder = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as warehouse:
    write_tables(Path(warehouse))
    for number, path in enumerate(Path(warehouse).rglob("*.avro")):
        shutil.copyfile(path, folder / f"deflated-{number}")
        # Mutations reach the records only where they are not compressed.
        with path.open("rb") as source, (folder / f"plain-{number}").open("wb") as plain:
            reader = fastavro.reader(source)
            fastavro.writer(plain, reader.writer_schema, list(reader))
