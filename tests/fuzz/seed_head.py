"""Writes a small head into a folder: as JSON, as a binary head, and as the body of one."""

import base64
import json
import struct
import sys
from pathlib import Path

import pyarrow as pa

PARTS = [("s3://b/t/data/a.parquet", 900, b"footer PAR1"), ("s3://b/t/metadata/m.avro", 4, b"Obj1")]
UUID, METADATA, LAST_VALUES = "0198", b'{"format-version":2}', b"VarveLV1" + bytes(120)


def sized(data):
    return struct.pack("<Q", len(data)) + data


def text(data):
    return base64.b64encode(data).decode()


body = sized(UUID.encode()) + struct.pack("<3Q", 7, 5, 99) + sized(METADATA) + sized(LAST_VALUES)
body += struct.pack("<Q", len(PARTS))
for location, size, data in PARTS:
    body += sized(location.encode()) + struct.pack("<Q", size) + sized(data)

document = {
    "varve-head": 1,
    "checksum": "0" * 16,
    "table-uuid": UUID,
    "version": 7,
    "sequence-number": 5,
    "version-tag": 99,
    "metadata": text(METADATA),
    "last-values": text(LAST_VALUES),
    "parts": [{"location": at, "file-size": size, "bytes": text(data)} for at, size, data in PARTS],
}

folder = Path(sys.argv[1])
packed = pa.compress(body, "zstd", asbytes=True)
(folder / "body").write_bytes(body)
(folder / "binary").write_bytes(b"VarveHd1" + struct.pack("<2Q", 0, len(body)) + packed)
(folder / "json").write_text(json.dumps(document, separators=(",", ":")))
