"""Writes table metadata files into a folder."""

import shutil
import sys
import tempfile
from pathlib import Path

from support.iceberg_samples import write_tables

with tempfile.TemporaryDirectory() as warehouse:
    write_tables(Path(warehouse))
    for number, path in enumerate(Path(warehouse).rglob("*.metadata.json")):
        shutil.copyfile(path, Path(sys.argv[1]) / f"metadata-{number}")
