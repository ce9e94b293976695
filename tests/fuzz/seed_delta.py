"""Writes a commit and a checkpoint by delta-rs into a folder, and a commit with a vector."""

import json
import shutil
import sys
import tempfile
from datetime import date
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

ROWS = pa.table({"day": [date(2024, 5, 1)], "n": [1], "parts": [{"items": [1.5]}]})
VECTOR = {
    "storageType": "i",
    "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000005c8Xg00000",
    "sizeInBytes": 34,
    "cardinality": 1,
}

folder = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as table:
    write_deltalake(table, ROWS, partition_by=["day", "n"])
    DeltaTable(table).create_checkpoint()
    for path in Path(table, "_delta_log").glob("0*"):
        shutil.copyfile(path, folder / path.suffix[1:])

add = {"add": {"path": "a%20b", "size": 1, "deletionVector": VECTOR}}
(folder / "vector").write_text((folder / "json").read_text() + "\n" + json.dumps(add))
